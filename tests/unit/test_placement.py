import zlib
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.load import BrokerLoad, Bundle, Load, Traffic
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.placement import LEAST_PART, MOVES_AT_ONCE, Placement

NOW = datetime(2026, 1, 5, tzinfo=UTC)
CAPACITY = Capacity(messages_out=1000)
few = settings(max_examples=80)
bundle_rates = st.lists(st.integers(0, 400), min_size=1, max_size=3)
layouts = st.lists(st.lists(bundle_rates, max_size=6), min_size=2, max_size=4)


def bundle(name, rates, moved_at=None):
    busy = {f"persistent://{name}-{n}": Traffic(messages_out=rate) for n, rate in enumerate(rates) if rate}
    demand = Traffic.total(list(busy.values()))
    return Bundle(name, len(rates), f"persistent://{name}-0", busy, demand, demand, [], moved_at)


def broker(bundles):
    return BrokerLoad({each.name: each for each in bundles}, 0, None, True, None, None, ())


def load_of(layout, moved_at=None):
    """For each broker its bundles, and for each bundle its topics' rates."""
    owned = [[bundle(f"a/b/{b}.{n}", rates, moved_at) for n, rates in enumerate(own)] for b, own in enumerate(layout)]
    return Load(NOW, {f"broker-{b}": broker(bundles) for b, bundles in enumerate(owned)})


def placement(load, starting=0):
    return Placement(load, CAPACITY, list(load.brokers), starting)


def moved(load, moves):
    """Fails on a bundle that moves twice, or from a broker that does not own it."""
    assert len({move.bundle for move in moves}) == len(moves)
    owned = {name: dict(each.bundles) for name, each in load.brokers.items()}
    for move in moves:
        assert move.source != move.destination
        owned[move.destination][move.bundle] = owned[move.source].pop(move.bundle)
    return replace(load, brokers={name: broker(bundles.values()) for name, bundles in owned.items()})


def totals(load):
    return [sum(map(CAPACITY.weight, each.bundles.values())) for each in load.brokers.values()]


@few
@given(layouts)
def test_emptying_leaves_nothing_and_skips_brokers_that_do_not_answer(layout):
    load = load_of(layout)
    moves = Placement(load, CAPACITY, [*list(load.brokers)[1:], "silent"]).empty("broker-0")
    assert not moved(load, moves).brokers["broker-0"].bundles


@few
@given(layouts)
def test_filling_gives_only_to_the_newcomer_and_comes_to_an_end(layout):
    load, newcomer = load_of([*layout, []]), f"broker-{len(layout)}"
    heaviest = max(totals(load))
    for _ in range(3):
        moves = placement(load).fill([newcomer])
        assert {move.destination for move in moves} <= {newcomer}
        load = moved(load, moves)
    assert not moves
    assert max(totals(load)) <= heaviest + 1e-9


@few
@given(layouts)
def test_relief_narrows_the_spread_so_bundles_never_go_in_circles(layout):
    load = load_of(layout)
    moves = [step for step in placement(load).relieve(list(load.brokers)) if isinstance(step, Move)]
    before, after = totals(load), totals(moved(load, moves))
    assert max(after) <= max(before) + 1e-9
    assert not moves or sum(total**2 for total in after) < sum(total**2 for total in before)


@few
@given(layouts, st.data())
def test_a_stuck_bundle_is_left_alone(layout, data):
    load = load_of([*layout, [[1]]])
    names = [name for each in load.brokers.values() for name in each.bundles]
    load = replace(load, stuck=data.draw(st.frozensets(st.sampled_from(names))))
    plan = placement(load)
    steps = [*plan.relieve(list(load.brokers)), *plan.fill(["broker-1"]), *plan.empty("broker-0")]
    assert load.stuck.isdisjoint(step.bundle for step in steps)


@few
@given(st.lists(st.integers(510, 900), min_size=2, max_size=12))
def test_a_split_falls_between_topics_and_near_the_middle_of_the_load(rates):
    load = load_of([[rates], []])
    [split] = placement(load).relieve(["broker-0"])
    topics = load.brokers["broker-0"].bundles[split.bundle].busy_topics
    below = sum(rate.messages_out for name, rate in topics.items() if zlib.crc32(name.encode()) < split.position)
    assert LEAST_PART * sum(rates) <= below < sum(rates)
    assert abs(below - sum(rates) / 2) <= max(rates) / 2


def test_a_bundle_is_not_split_for_the_crumbs_beside_a_hot_partition():
    assert placement(load_of([[[3000, 5, 5]], []])).relieve(["broker-0"]) == []


def test_a_bundle_that_is_too_coarse_to_move_is_split():
    [step] = placement(load_of([[[300, 300], [300, 300]], [[600]]])).relieve(["broker-0"])
    assert isinstance(step, Split)


def test_a_bundle_rests_after_a_move():
    layout = [[[200]] * 6, []]
    assert len(placement(load_of(layout)).relieve(["broker-0"])) == 3
    assert placement(load_of(layout, moved_at=NOW)).relieve(["broker-0"]) == []


def test_a_part_is_kept_for_brokers_that_are_starting():
    load = load_of([[[100]] * 12, []])
    assert [len(placement(load, starting).fill(["broker-1"])) for starting in (0, 1, 2)] == [6, 4, 3]


def test_idle_topics_are_shared_out_ahead_of_a_peak():
    moves = placement(load_of([[[0]] * 9, [], []])).fill(["broker-1", "broker-2"])
    assert Counter(move.destination for move in moves) == {"broker-1": 3, "broker-2": 3}


def test_a_large_broker_is_emptied_in_batches():
    load = load_of([[[1]] * 50, []])
    assert len(Placement(load, CAPACITY, ["broker-1"]).empty("broker-0")) == MOVES_AT_ONCE


def test_a_partition_never_counts_for_more_than_one_broker():
    def needed(rates):
        return CAPACITY.brokers_for(list(load_of([[rates]]).brokers.values()), 0.85)

    assert [needed([5000]), needed([500] * 3), needed([100] * 50)] == [1, 3, 6]
