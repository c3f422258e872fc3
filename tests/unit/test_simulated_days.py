import itertools
import math
import random

import pytest

from benchmarks import day as benchmark
from lab.simulator import Scenario, predict_surge, simulate, topic_names, two_peaks
from lab.simulator.scenario import DAY, HOUR
from pulsar_operator.api.autoscale import Autoscale, Schedule
from pulsar_operator.api.load import Cause
from pulsar_operator.scaling.capacity import TARGET

LIMIT = 10_000
TOPICS = 24
MINUTE = 60
# Each lets one broker carry LIMIT messages a second.
DISPATCH, CPU = {"dispatch_limit": LIMIT}, {"cpu_limit": 2 * LIMIT}
seeds = pytest.mark.parametrize("seed", range(3))
ceilings = pytest.mark.parametrize("ceiling", [DISPATCH, CPU], ids=["dispatch", "cpu"])


def run(seed, minutes, rate, ceiling=DISPATCH, policy=None, **changes):
    """`rate` is in brokers' worth of messages. The seed also decides which topics share a bundle."""
    usual = {
        "policy": Autoscale(**{"min": 2, "max": 10} | (policy or {})),
        "seconds": minutes * MINUTE,
        "rate": lambda time: LIMIT * rate(time),
        "topics": topic_names(TOPICS, f"events{seed}"),
        "bundles": 64,
        "brokers": 2,
        "seed": seed,
        "noise": 0.05,
        "permit_noise": 0.05,
    }
    return simulate(Scenario(**usual | ceiling | changes))


def level(rate):
    return lambda _: rate


def surge(before, after, start=5 * MINUTE, end=math.inf):
    return lambda time: after if start <= time < end else before


def turns(counts):
    rises = [after > before for before, after in itertools.pairwise(counts)]
    return sum(one != other for one, other in itertools.pairwise(rises))


def causes(outcome):
    return set().union(*(moment.causes for moment in outcome.moments))


@pytest.mark.parametrize(("seed", "ceiling"), [(0, DISPATCH), (1, CPU)])
def test_the_count_follows_a_day_with_two_peaks(seed, ceiling):
    day = run(seed, DAY / MINUTE, two_peaks(5.5), ceiling)
    assert [day.at(hour * HOUR).count for hour in (6, 16, 23.5)] == [2, 2, 2]
    assert 6 <= day.at(19 * HOUR).count <= 8
    assert turns(day.counts) == 3
    assert day.seconds_behind(30) <= MINUTE
    assert day.moves < 6 * TOPICS


def test_a_cpu_bound_day_costs_at_most_a_quarter_more_than_with_foresight():
    scenario = benchmark.day(7, *benchmark.CEILINGS["CPU"])
    outcome = simulate(scenario)
    assert outcome.broker_hours <= 1.25 * sum(benchmark.foreseen_counts(scenario)) / HOUR
    assert (turns(outcome.counts), outcome.seconds_behind(30)) == (3, 0)


@seeds
@ceilings
def test_a_surge_is_met_in_at_most_two_steps(seed, ceiling):
    outcome = run(seed, 15, surge(1, 3.5), ceiling)
    assert outcome.at(5 * MINUTE + 30).count > 2
    assert len(outcome.counts) <= 3
    assert 4 <= outcome.last.count <= 7
    assert max(moment.lag_seconds for moment in outcome.between(11 * MINUTE, math.inf)) < 30
    assert outcome.moves <= 1.5 * TOPICS


def test_the_backlog_falls_as_soon_as_the_new_brokers_are_ready():
    prediction = predict_surge(topic_names(24), 32, Autoscale(min=1, max=8), 2, 600, 300, 2000, 40)
    assert prediction.brokers == 4
    assert prediction.seconds_to_decide <= 15
    assert prediction.seconds_to_fall == prediction.seconds_to_decide + 40


@pytest.mark.parametrize(("seed", "period"), [(0, 1), (1, 4), (2, 10), (3, 18)])
@ceilings
def test_a_square_wave_shorter_than_the_patience_causes_no_flapping(seed, ceiling, period):
    outcome = run(seed, 90, lambda time: 3.2 if time / MINUTE % period >= period / 2 else 0.6, ceiling)
    assert max(outcome.counts) > 2
    assert turns(outcome.counts) <= 1
    assert outcome.moves <= 2 * TOPICS
    assert outcome.seconds_behind(30) <= 2 * MINUTE


@pytest.mark.parametrize(("seed", "period"), [(0, 24), (1, 40)])
def test_a_longer_square_wave_teaches_patience(seed, period):
    outcome = run(seed, 6 * period, lambda time: 3.2 if time / MINUTE % period >= period / 2 else 0.6)
    assert turns(outcome.counts) >= 1
    assert len({moment.count for moment in outcome.between(3 * period * MINUTE, math.inf)}) == 1


@seeds
@ceilings
def test_skewed_topics_are_spread_and_then_left_alone(seed, ceiling):
    weights = [1 / rank for rank in range(2, TOPICS + 2)]
    random.Random(seed).shuffle(weights)
    outcome = run(seed, 60, surge(1, 3.3), ceiling, weights=weights)
    assert outcome.last.count <= 6
    assert turns(outcome.counts) <= 1
    assert outcome.moves <= 2 * TOPICS
    assert max(moment.lag_seconds for moment in outcome.between(15 * MINUTE, math.inf)) < 30


@seeds
@ceilings
def test_a_hot_bundle_is_split_and_buys_no_broker(seed, ceiling):
    outcome = run(seed, 15, surge(0.5, 1.3), ceiling, bundles=1)
    assert outcome.splits in (1, 2)
    assert outcome.counts == [2]
    assert Cause.HOT_BUNDLE in causes(outcome)
    assert outcome.last.backlog < 100


@seeds
@ceilings
def test_a_hot_partition_is_named_and_buys_no_broker(seed, ceiling):
    outcome = run(seed, 15, surge(0.5, 1.7), ceiling, weights=[100] + [1] * (TOPICS - 1))
    assert outcome.counts == [2]
    named = [moment.causes == {Cause.HOT_PARTITION} for moment in outcome.between(8 * MINUTE, math.inf)]
    assert sum(named) > 0.8 * len(named)
    assert outcome.moves <= TOPICS


@seeds
@pytest.mark.parametrize("affected", [1, TOPICS])
@pytest.mark.parametrize(("speed", "cause"), [(0, Cause.NO_CONSUMER), (200, Cause.SLOW_CONSUMER)])
def test_a_dead_or_slow_consumer_buys_no_broker(seed, affected, speed, cause):
    def consumer_limit(topic, time):
        return speed if topic < affected and time > 2 * MINUTE else math.inf

    outcome = run(seed, 40, level(1.2), (DISPATCH, CPU)[seed % 2], consumer_limit=consumer_limit)
    assert outcome.counts == [2]
    assert outcome.moves == 0
    assert outcome.last.causes == {cause}


@seeds
def test_a_dead_consumer_does_not_hide_a_surge(seed):
    outcome = run(seed, 12, surge(1, 3.3), consumer_limit=lambda topic, _: math.inf if topic else 0)
    assert outcome.last.count in (4, 5)
    assert outcome.last.causes == {Cause.NO_CONSUMER}


@seeds
@ceilings
def test_slow_bookies_that_fill_direct_memory_buy_no_broker(seed, ceiling):
    outcome = run(seed, 15, level(1.2), ceiling, slow_bookies=lambda time: time > 5 * MINUTE)
    assert outcome.counts == [2]
    assert outcome.moves == 0
    assert (outcome.last.reason, outcome.last.causes - {Cause.UNKNOWN}) == ("BookiesSlow", {Cause.BOOKIES})


@seeds
def test_producers_that_fill_the_cpu_buy_brokers_without_any_backlog(seed):
    outcome = run(seed, 25, surge(1, 7), CPU, consumer_limit=lambda *_: 0)
    assert Cause.BROKERS not in causes(outcome)
    assert 5 <= outcome.last.count <= 6
    assert sum(outcome.last.arrivals) == pytest.approx(7 * LIMIT, rel=0.05)


@seeds
@ceilings
def test_a_limit_that_all_brokers_share_stops_the_adding_until_it_is_lifted(seed, ceiling):
    lifted = 15 * MINUTE
    shared = surge(math.inf, 1.2 * LIMIT, 0, lifted)
    outcome = run(seed, 70, surge(1, 1.6, 2 * MINUTE), ceiling, shared_limit=shared)
    held = outcome.between(8 * MINUTE, lifted)
    assert {moment.reason for moment in held} == {"NotHelping"}
    assert max(outcome.counts) == held[0].count <= 5
    assert (outcome.last.reason, round(outcome.last.backlog)) == ("Steady", 0)
    assert outcome.last.count <= 3


@seeds
def test_brokers_are_added_again_once_a_shared_limit_is_gone(seed):
    def rate(time):
        return 1.6 if time < 10 * MINUTE else 6

    outcome = run(seed, 25, rate, shared_limit=surge(math.inf, 1.2 * LIMIT, 0, 10 * MINUTE))
    assert outcome.at(9 * MINUTE).reason == "NotHelping"
    assert outcome.last.count >= 7
    assert outcome.last.lag_seconds < 30


@seeds
@ceilings
@pytest.mark.parametrize("room", [2, 3])
def test_a_lack_of_room_is_reported_as_that_and_the_brokers_that_exist_are_balanced(seed, ceiling, room):
    nodes_come = 14 * MINUTE
    outcome = run(seed, 30, surge(1, 3.6, 2 * MINUTE), ceiling, room=surge(math.inf, room, 0, nodes_come))
    waiting = outcome.at(nodes_come - 10)
    assert waiting.reason == "NoRoom"
    assert "NotHelping" not in outcome.reasons
    assert len(waiting.arrivals) == room
    assert max(waiting.arrivals) < 1.35 * min(waiting.arrivals)
    assert outcome.last.lag_seconds < 30


@seeds
def test_a_shared_limit_is_found_even_if_some_added_brokers_have_no_room(seed):
    outcome = run(seed, 12, level(1.8), shared_limit=level(0.8 * LIMIT), room=level(3))
    assert len(outcome.counts) == 2
    assert outcome.last.reason == "NotHelping"


@seeds
def test_producers_that_take_up_what_was_added_are_no_sign_of_a_shared_limit(seed):
    outcome = run(seed, 15, lambda time: 2.3 if time < 50 else 5.5, CPU)
    assert "NotHelping" not in outcome.reasons
    assert outcome.last.lag_seconds < 30


@seeds
def test_the_cpu_that_a_drained_backlog_took_buys_no_broker_afterwards(seed):
    away = surge(math.inf, 0, MINUTE, 5 * MINUTE)
    outcome = run(seed, 14, level(2), CPU, brokers=4, consumer_limit=lambda _, time: away(time))
    assert outcome.last.lag_seconds < 1
    assert outcome.counts == [4]


@seeds
def test_a_gap_in_the_data_never_removes_a_broker(seed):
    gap = 5 * MINUTE, 40 * MINUTE
    silent = range(4) if seed else [1]
    outcome = run(
        seed, 60, level(0.5), brokers=4, is_silent=lambda broker, time: broker in silent and gap[0] < time < gap[1]
    )
    assert outcome.at(gap[1] + 9 * MINUTE).count == 4
    assert outcome.at(20 * MINUTE).reason == "NoData"
    assert outcome.counts == [4, 3, 2]


@seeds
def test_short_gaps_do_not_keep_idle_brokers_for_ever(seed):
    outcome = run(seed, 25, level(0.5), brokers=4, is_silent=lambda broker, time: not broker and time % 300 < 40)
    assert outcome.counts == [4, 3, 2]


@seeds
def test_a_silent_broker_is_not_taken_for_an_empty_one(seed):
    outcome = run(seed, 8, surge(1, 4.2), brokers=3, noise=0, is_silent=lambda broker, _: broker == 0)
    heard = sum(outcome.last.arrivals[1:]) / LIMIT
    assert outcome.last.count == math.ceil(heard / TARGET) + 1


@seeds
def test_a_shared_limit_is_found_and_its_end_noticed_beside_a_silent_broker(seed):
    shared = surge(math.inf, 1.2 * LIMIT, 0, 10 * MINUTE)
    rate = surge(2.1, 7, 10 * MINUTE)
    outcome = run(seed, 20, rate, brokers=3, shared_limit=shared, is_silent=lambda broker, _: broker == 0)
    held = outcome.at(9 * MINUTE)
    assert held.reason == "NotHelping"
    assert outcome.last.count > held.count


@seeds
def test_scheduled_brokers_carry_load_by_the_time_given(seed):
    peak = Schedule(cron="0 2 * * *", time_zone="Europe/Berlin", duration="30m", min=6)
    outcome = run(seed, 130, surge(0.5, 4.2, HOUR, 1.5 * HOUR), policy={"schedules": [peak]})
    before = outcome.at(HOUR - MINUTE)
    assert outcome.at(HOUR - 6 * MINUTE).count == 2
    assert len(before.arrivals) == 6
    assert min(before.arrivals) > 0.6 * max(before.arrivals)
    assert outcome.counts == [2, 6, 5, 4, 3, 2]
    assert outcome.seconds_behind(5) == 0


@seeds
@ceilings
def test_recommend_reports_a_count_and_changes_nothing(seed, ceiling):
    outcome = run(seed, 12, surge(1, 2.8), ceiling, policy={"mode": "Recommend"})
    assert (outcome.counts, outcome.moves, outcome.splits) == ([2], 0, 0)
    recommended = [moment.recommended for moment in outcome.between(6 * MINUTE, math.inf)]
    assert 4 <= min(recommended) <= max(recommended) <= 6
    assert recommended == sorted(recommended)


def test_a_recommendation_outlasts_a_short_lull():
    outcome = run(0, 30, surge(0.3, 2.8, MINUTE, 4 * MINUTE), policy={"mode": "Recommend", "min": 1})
    assert (outcome.at(10 * MINUTE).recommended, outcome.at(10 * MINUTE).reason) == (4, "ScaleOut")
    assert (outcome.last.recommended, outcome.last.reason, outcome.counts) == (1, "ScaleIn", [2])


@seeds
@ceilings
def test_brokers_leave_one_at_a_time_and_only_while_the_rest_can_carry_the_load(seed, ceiling):
    outcome = run(seed, 60, level(2), ceiling, brokers=7)
    assert outcome.counts in ([7, 6, 5, 4, 3], [7, 6, 5, 4])
    departures = [now.time for before, now in itertools.pairwise(outcome.moments) if now.count < before.count]
    assert departures[0] >= 10 * MINUTE
    assert min(after - before for before, after in itertools.pairwise(departures)) >= 2 * MINUTE
    assert outcome.seconds_behind(5) == 0


def test_the_maximum_holds_and_is_reported():
    outcome = run(0, 8, surge(1, 5, MINUTE), policy={"max": 3})
    assert (outcome.counts, outcome.last.reason) == ([2, 3], "AtMaximum")
