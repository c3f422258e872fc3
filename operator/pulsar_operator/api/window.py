"""A time that comes again: a known peak, or a maintenance window."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from pulsar_operator.api.fields import Model, checked, duration, duration_between

MAX_WINDOWS = 32


def _cron(text: str) -> str:
    try:
        CronSim(text, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{error}: write minute, hour, day, month and weekday, such as 0 12 * * mon-fri") from None
    return text


@cache
def _time_zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _time_zone(text: str) -> str:
    if not (name := _time_zones().get(text.strip().lower())):
        raise ValueError("write the name of a time zone, such as Europe/Berlin or UTC")
    return name


class Window(Model):
    cron: Annotated[
        str,
        Field(max_length=128),
        checked(
            r"self.matches('^\\s*([-*,/#0-9A-Za-z]+\\s+){4}[-*,/#0-9A-Za-z]+\\s*$')",
            "write minute, hour, day, month and weekday, such as 0 12 * * mon-fri; the zone goes into timeZone",
        ),
        AfterValidator(_cron),
    ]
    """When it begins, such as `0 12 * * mon-fri`."""
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_time_zone)] = "UTC"
    """Such as `Europe/Berlin`."""
    duration: Annotated[str, *duration_between("1m", "31d")]
    """How long it lasts, such as `90m` or `2h30m`."""

    def start(self, now: datetime) -> datetime | None:
        """The start of the window that is open, or else of the next one."""
        earliest = (now - duration(self.duration)).astimezone(ZoneInfo(self.time_zone))
        # In the hour that is repeated when clocks go back, the next start by the clock can lie in the past.
        starts = (start.astimezone(UTC) for start in CronSim(self.cron, earliest))
        return next((start for start in starts if start.timestamp() > earliest.timestamp()), None)
