from dataclasses import replace
from datetime import UTC, datetime

import pytest

from pulsar_operator.api.load import Cause, Probe
from pulsar_operator.api.stats import (
    BookieSample,
    BrokerSample,
    Consumer,
    Requests,
    Subscription,
    SubscriptionDetails,
    Topic,
)
from pulsar_operator.health.bookies import trouble
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.diagnosis import REFRESHES_KEPT, diagnose, probe_result
from pulsar_operator.scaling.reading import Reader
from pulsar_operator.scaling.strain import find_strain, needs_a_closer_look

NOW = datetime(2026, 1, 5, tzinfo=UTC)
NAMES = ("persistent://public/default/orders", "billing")
BUNDLE = "public/default/0x00000000_0xffffffff"
NOTHING_FOUND = Probe(NOW, 0, None)
FREE, FULL = Consumer(available_permits=900), Consumer(available_permits=0)
BLOCKED = Consumer(available_permits=900, blocked_consumer_on_unacked_msgs=True)


def topic(*consumers, rate_in=100, backlog_size=0, name=NAMES[1], **changes):
    """A minute behind, and losing ground."""
    usual = {"msg_backlog": 6000, "msg_rate_out": 50, "consumers": list(consumers), "type": "Shared"}
    subscription = Subscription(**usual | changes)
    return Topic(
        msg_rate_in=rate_in,
        msg_throughput_in=rate_in * 1000,
        msg_rate_out=subscription.msg_rate_out,
        msg_throughput_out=subscription.msg_rate_out * 1000,
        subscriptions={name: subscription},
        backlog_size=backlog_size,
    )


def after(*refreshes, probe=NOTHING_FOUND, is_fresh=True):
    lag = None
    for each in refreshes:
        lag = diagnose(NAMES, each, 30, lag, probe, is_fresh)
    return lag


def details(delayed=0, throttled=0):
    return SubscriptionDetails(
        msg_backlog=6000,
        msg_delayed=delayed,
        dispatch_throttled_msg_events_by_topic_limit=0,
        dispatch_throttled_bytes_events_by_topic_limit=0,
        dispatch_throttled_msg_events_by_subscription_limit=throttled,
        dispatch_throttled_bytes_events_by_subscription_limit=0,
    )


def read(*refreshes):
    load = None
    for n, each in enumerate(refreshes):
        sample = BrokerSample(frozenset([BUNDLE]), {BUNDLE: {NAMES[0]: each}}, n)
        load = Reader(NOW, 30, 5, {}).read({"broker": sample}, load)
    return load


SYMPTOMS = {
    "free permits": (topic(FREE), Cause.BROKERS),
    "nobody connected": (topic(), Cause.NO_CONSUMER),
    "no permits": (topic(FULL), Cause.SLOW_CONSUMER),
    "permits overdrawn by a batch": (topic(Consumer(available_permits=-40)), Cause.SLOW_CONSUMER),
    "Shared goes around one slow consumer": (topic(FULL, FREE, FREE), Cause.BROKERS),
    "Shared with mostly slow consumers": (topic(FULL, FULL, FREE), Cause.SLOW_CONSUMER),
    "Key_Shared waits for one slow consumer": (topic(FULL, FREE, FREE, type="Key_Shared"), Cause.SLOW_CONSUMER),
    "Key_Shared waits for one blocked consumer": (topic(BLOCKED, FREE, FREE, type="Key_Shared"), Cause.UNACKNOWLEDGED),
    "a Failover standby's permits do not count": (topic(FULL, FREE, FREE, type="Failover"), Cause.SLOW_CONSUMER),
    "Failover with room": (topic(FREE, FREE, type="Failover"), Cause.BROKERS),
    "blocked consumer": (topic(BLOCKED), Cause.UNACKNOWLEDGED),
    "blocked subscription": (topic(FREE, blocked_subscription_on_unacked_msgs=True), Cause.UNACKNOWLEDGED),
    "delivered but not acknowledged": (topic(FREE, unacked_messages=5000), Cause.UNACKNOWLEDGED),
    "Exclusive, delivered but not acknowledged": (
        topic(FREE, type="Exclusive", number_of_entries_since_first_not_acked_message=5000),
        Cause.UNACKNOWLEDGED,
    ),
    "Exclusive, behind one old hole": (
        topic(
            FREE,
            type="Exclusive",
            number_of_entries_since_first_not_acked_message=5000,
            total_non_contiguous_deleted_messages_range=1,
        ),
        Cause.BROKERS,
    ),
    "much redelivery": (topic(FREE, msg_rate_redeliver=30), Cause.REDELIVERY),
    "a little redelivery": (topic(FREE, msg_rate_redeliver=2), Cause.BROKERS),
}


@pytest.mark.parametrize(("stats", "cause"), SYMPTOMS.values(), ids=SYMPTOMS)
def test_each_symptom_has_its_cause(stats, cause):
    assert after(stats, stats, stats).cause is cause


def test_brokers_are_blamed_only_after_two_refreshes_and_a_probe():
    stats = topic(FREE)
    assert after(stats).cause is Cause.UNKNOWN
    assert after(stats, stats, is_fresh=False).cause is Cause.UNKNOWN
    assert after(stats, stats, probe=None).cause is Cause.UNKNOWN
    assert after(stats, stats).cause is Cause.BROKERS


def test_one_sample_of_permits_decides_nothing():
    free, full = topic(FREE), topic(FULL)
    assert after(full).cause is Cause.UNKNOWN
    assert after(*[free] * REFRESHES_KEPT, full).cause is Cause.BROKERS
    assert after(*[full] * REFRESHES_KEPT, free, free).cause is Cause.SLOW_CONSUMER


def test_a_probe_finds_delayed_messages():
    probe = probe_result(details(delayed=5000), None, NOW)
    assert after(topic(FREE), topic(FREE), probe=probe).cause is Cause.DELAYED
    assert probe_result(details(delayed=100), None, NOW).cause is None


def test_a_rate_limit_counts_only_while_it_throttles():
    first = probe_result(details(throttled=7), None, NOW)
    assert after(topic(FREE), topic(FREE), probe=first).cause is Cause.RATE_LIMIT
    assert probe_result(details(throttled=9), first, NOW).cause is Cause.RATE_LIMIT
    assert probe_result(details(throttled=7), first, NOW).cause is None


def test_entries_are_counted_as_the_messages_in_them():
    lag = after(topic(Consumer(available_permits=900, avg_messages_per_entry=100), msg_backlog=60))
    assert (lag.messages, lag.seconds) == (6000, 60)


def test_without_a_consumer_the_batch_size_follows_from_the_bytes():
    assert after(topic(msg_backlog=60, backlog_size=6_000_000)).messages == 6000


def test_messages_on_their_way_are_no_backlog():
    assert after(topic(FREE, msg_backlog=20, rate_in=0.1)) is None
    assert after(topic(FREE, msg_backlog=6000, rate_in=50_000)) is None


def test_a_short_backlog_is_pressing_only_while_it_grows_quickly():
    def pressing(first, second, rate_out):
        return after(*(topic(FREE, msg_backlog=count, msg_rate_out=rate_out) for count in (first, second))).pressing

    assert pressing(250, 500, rate_out=50)
    assert not pressing(495, 500, rate_out=99)
    assert not pressing(750, 500, rate_out=50)


def test_compaction_is_no_client():
    assert read(topic(name="__compaction")).brokers["broker"].lags == []


def test_only_consumers_that_would_take_more_count_as_demand():
    def demand(stats):
        return read(stats, stats).brokers["broker"].demand.messages_out

    assert [demand(topic(FREE)), demand(topic(FULL)), demand(topic(msg_rate_out=0))] == [100, 50, 0]


def test_a_cause_that_stays_unknown_stops_being_urgent():
    assert needs_a_closer_look(read(topic(FREE)))
    assert needs_a_closer_look(read(*[topic()] * REFRESHES_KEPT, topic(FREE)))
    assert not needs_a_closer_look(read(*[topic(FREE)] * REFRESHES_KEPT))
    assert not needs_a_closer_look(read(topic(FREE, rate_in=0, msg_rate_out=0)))


def bookie(done, milliseconds, in_progress=0, pushes_back=False):
    return BookieSample(Requests(done, milliseconds, in_progress), Requests(0, 0, 0), pushes_back)


@pytest.mark.parametrize(
    ("before", "later", "found"),
    [
        (bookie(10, 90_000), bookie(110, 90_500), None),
        (bookie(10, 50), bookie(20, 5050), "takes 500 ms for a write"),
        (bookie(10, 50, 3), bookie(10, 50, 9), "finishes no write"),
        (bookie(10, 50), bookie(10, 50), None),
        (bookie(1000, 900_000), bookie(1, 5), None),
        (bookie(1, 5, pushes_back=True), bookie(2, 9, pushes_back=True), "has stopped reading from brokers"),
        (bookie(1, 5), None, "does not report its metrics"),
    ],
    ids=["slow long ago", "slow", "hung", "idle", "restarted", "pushing back", "silent"],
)
def test_a_bookie_is_judged_on_the_time_between_two_samples(before, later, found):
    assert trouble(before, later) == found


@pytest.mark.parametrize(("rates", "is_limited"), [((95, 90, 20), True), ((20, 25, 20), False)])
def test_bursts_at_the_dispatch_limit_prove_it_to_be_the_ceiling_only_if_the_broker_gets_near_it(rates, is_limited):
    load, probes = None, {NAMES: Probe(NOW, 0, None, 5, at_broker_limit=True)}
    for n, rate in enumerate(rates):
        topics = {NAMES[0]: topic(FREE, rate_in=100, msg_rate_out=rate, msg_backlog=6000 + n)}
        load = Reader(NOW, 30, 5, probes).read({"broker": BrokerSample(frozenset([BUNDLE]), {BUNDLE: topics}, n)}, load)
    strain = find_strain(replace(load, slow_bookies={}), Capacity(messages_out=100), 30, None)
    assert (strain.short, strain.at_dispatch_limit) == (["broker"], is_limited)
