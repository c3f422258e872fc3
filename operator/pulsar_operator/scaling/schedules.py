"""Known peaks."""

from datetime import datetime, timedelta

from pulsar_operator.api.autoscale import Schedule

# Time for a node to be added, a broker to start, and its JVM to warm up under load.
LEAD = timedelta(minutes=5)


def _is_on(schedule: Schedule, now: datetime) -> bool:
    start = schedule.start(now)
    return bool(start and start - LEAD <= now)


def scheduled_brokers(schedules: list[Schedule], now: datetime) -> int:
    return max((schedule.min for schedule in schedules if _is_on(schedule, now)), default=0)
