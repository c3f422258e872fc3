"""Known peaks."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from pulsar_operator.api.autoscale import Schedule
from pulsar_operator.api.fields import duration

# Time for a node to be added, a broker to start, and its JVM to warm up under load.
LEAD = timedelta(minutes=5)


def _is_on(schedule: Schedule, now: datetime) -> bool:
    earliest = (now - duration(schedule.duration)).astimezone(ZoneInfo(schedule.time_zone))
    # In the hour that is repeated when clocks go back, the next start by the clock can lie in the past.
    starts = (start.astimezone(UTC) for start in CronSim(schedule.cron, earliest))
    start = next((start for start in starts if start.timestamp() > earliest.timestamp()), None)
    return bool(start and start - LEAD <= now)


def scheduled_brokers(schedules: list[Schedule], now: datetime) -> int:
    return max((schedule.min for schedule in schedules if _is_on(schedule, now)), default=0)
