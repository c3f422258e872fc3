"""`spec.brokers.autoscale`, and what the status says about it."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Literal
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, ConfigDict, Field

from pulsar_operator.api.fields import Model, checked, duration_between, rule, validations

MAX_BROKERS = 200
MAX_SCHEDULES = 32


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


class Schedule(Model):
    cron: Annotated[
        str,
        Field(max_length=128),
        checked(
            r"self.matches('^\\s*([-*,/#0-9A-Za-z]+\\s+){4}[-*,/#0-9A-Za-z]+\\s*$')",
            "write minute, hour, day, month and weekday, such as 0 12 * * mon-fri; the zone goes into timeZone",
        ),
        AfterValidator(_cron),
    ]
    """When the peak begins, such as `0 12 * * mon-fri`. The brokers start five minutes earlier."""
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_time_zone)] = "UTC"
    """Such as `Europe/Berlin`."""
    duration: Annotated[str, *duration_between("1m", "31d")]
    """How long the peak lasts, such as `90m` or `2h30m`."""
    min: int = Field(ge=1, le=MAX_BROKERS)
    """The fewest brokers meanwhile."""


class Autoscale(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("self.min <= self.max", "min cannot exceed max: lower min or raise max", ".min"),
            rule(
                "!has(self.schedules) || self.schedules.all(schedule, schedule.min <= self.max)",
                "a schedule's min cannot exceed max: lower it or raise max",
                ".schedules",
            ),
        )
    )
    min: int = Field(ge=1, le=MAX_BROKERS)
    """The fewest brokers."""
    max: int = Field(ge=1, le=MAX_BROKERS)
    """The most brokers."""
    backlog_seconds: int = Field(30, ge=1, le=86400)
    """How far consumers may lag: a subscription's backlog divided by its arrival rate."""
    schedules: list[Schedule] = Field(default_factory=list, max_length=MAX_SCHEDULES)
    """Known peaks."""
    mode: Literal["Auto", "Recommend"] = "Auto"
    """`Recommend` only reports, and leaves the count to `replicas`."""
    scale_in_after: Annotated[str, *duration_between("10s", "7d")] = "10m"
    """How long fewer brokers must have been enough before one is removed."""


class Backlog(Model):
    topic: str
    """The topic, or its partition."""
    subscription: str
    """The subscription's name."""
    cause: str
    """Why it lags, as one word."""
    messages: int
    """The backlog, estimated from its entries."""
    seconds: int | None = None
    """The backlog divided by the arrival rate. Absent while nothing arrives or leaves."""


class AutoscaleStatus(Model):
    replicas: int
    """The brokers that should run now."""
    recommended: int
    """The brokers that the load and the schedules call for, within `min` and `max`."""
    reason: str
    """The last decision, as one word."""
    message: str
    """The last decision, and the figures behind it."""
    time: str = Field(json_schema_extra={"format": "date-time"})
    """When these figures were taken. The metrics have the current ones."""
    cause: str | None = None
    """The cause of the worst backlog."""
    backlogs: list[Backlog] | None = None
    """The subscriptions that lag most."""
    demand: int | None = None
    """Messages a second that clients publish and could receive. Each 16 KiB counts as one more."""
    capacity: int | None = None
    """What one broker was seen to carry at most, in the unit of `demand`."""
    stuck_at: int | None = None
    """Set while added brokers do not help: what all brokers then delivered, in the unit of `demand`."""
