from datetime import datetime

import pytest

from pulsar_operator.api.autoscale import Schedule
from pulsar_operator.scaling.schedules import scheduled_brokers


def berlin(cron, duration="1h", brokers=5):
    return Schedule(cron=cron, time_zone="Europe/Berlin", duration=duration, min=brokers)


def at(time, *schedules):
    return scheduled_brokers(list(schedules), datetime.fromisoformat(f"{time}Z"))


@pytest.mark.parametrize(
    ("time", "brokers"), [("10:54:59", 0), ("10:55:00", 5), ("11:00:00", 5), ("11:59:59", 5), ("12:00:00", 0)]
)
def test_it_holds_from_five_minutes_before_the_peak_to_its_end(time, brokers):
    assert at(f"2026-01-05T{time}", berlin("0 12 * * *")) == brokers


def test_the_largest_of_overlapping_schedules_wins():
    schedules = berlin("0 12 * * *", "3h", 4), berlin("0 13 * * *", "30m", 9)
    assert [at(f"2026-01-05T{time}", *schedules) for time in ("11:30", "12:15", "13:00", "15:00")] == [4, 9, 4, 0]


def test_a_friday_peak_lasts_into_saturday_and_saturday_has_none():
    evenings = berlin("0 23 * * mon-fri", "4h")
    assert [at(time, evenings) for time in ("2026-01-10T01:00", "2026-01-10T23:00")] == [5, 0]


def test_the_lead_reaches_back_over_midnight():
    assert at("2026-01-04T22:57", berlin("0 0 * * mon")) == 5


@pytest.mark.parametrize(("day", "noon"), [("03-28", 11), ("03-29", 10), ("10-24", 10), ("10-25", 11)])
def test_noon_follows_the_clocks(day, noon):
    assert [hour for hour in range(24) if at(f"2026-{day}T{hour:02}:30", berlin("0 12 * * *"))] == [noon]


def test_a_peak_in_the_skipped_hour_begins_when_the_clocks_have_jumped():
    assert [hour for hour in range(6) if at(f"2026-03-29T{hour:02}:20", berlin("30 2 * * *"))] == [1]


def test_a_peak_in_the_repeated_hour_happens_once():
    times = [f"{hour:02}:{minute:02}" for hour in range(4) for minute in range(0, 60, 10)]
    on = [time for time in times if at(f"2026-10-25T{time}", berlin("30 2 * * *", "20m"))]
    assert on == ["00:30", "00:40"]


@pytest.mark.parametrize(("day", "end"), [("03-29", "03:00"), ("10-25", "02:00")])
def test_a_duration_is_real_time_while_the_clocks_change(day, end):
    night = berlin("0 0 * * *", "4h")
    before = f"{int(end[:2]) - 1:02}:59"
    assert [at(f"2026-{day}T{time}", night) for time in (before, end)] == [5, 0]
