"""`brokers.autoscale`, from the spec to the pods, the status, Events and metrics."""

import json
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from prometheus_client import REGISTRY

from pulsar_operator.api import znodes
from pulsar_operator.api.names import PAUSED_ANNOTATION
from pulsar_operator.plan.roll import Roll
from tests.unit.world import World, settled

CEILING = 1000
DECLARED = {"dispatchThrottlingRateInMsg": str(CEILING)}


def spec(replicas=None, **autoscale):
    policy = {"min": 2, "max": 6} | autoscale
    return {"brokers": {"replicas": replicas, "autoscale": policy, "config": {"dispatchThrottlingRateInMsg": CEILING}}}


async def running(**fields):
    """Two brokers, a third full, with the history forgotten."""
    world = await settled(spec(**fields))
    world.brokers.ceiling = CEILING
    world.brokers.load(bundles=24, rate=30)
    await world.run(45, every=15)
    assert (world.brokers.spread(), world.status["autoscale"]["reason"]) == ([12, 12], "Steady")
    world.kube.writes.clear()
    return world


def offer(world, messages):
    for stream in world.brokers.streams:
        stream.rate = messages / len(world.brokers.streams)


async def surge(world, messages=3200, seconds=90):
    offer(world, messages)
    return await (await world.run(seconds)).settle()


def backlog(world):
    return sum(stream.backlog for stream in world.brokers.streams)


def metric(name, **labels):
    labels |= {"cluster_namespace": "shop", "cluster": "orders"}
    return REGISTRY.get_sample_value(f"pulsar_operator_{name}", labels)


def written(world):
    return {kind for _, kind, _ in world.kube.writes}


async def test_a_surge_adds_brokers_in_one_step_and_they_take_the_load():
    world = await surge(await running())
    assert world.brokers.spread() == [6, 6, 6, 6]
    assert (world.status["autoscale"]["replicas"], metric("brokers_wanted")) == (4, 4)
    assert metric("demand") == pytest.approx(2 * 3200, rel=0.01)
    assert world.events().count("ScaleOut") == 1
    assert len(world.brokers.moves) == 12
    assert backlog(await world.run(120, every=10)) < 3200
    assert world.holding() == {"Ready"}


@pytest.mark.parametrize("silent_from_the_start", [True, False])
async def test_a_silent_broker_does_not_block_a_second_scale_out(silent_from_the_start):
    world = await running(max=12)
    silent = min(world.broker_names())
    if silent_from_the_start:
        world.brokers.silent.add(silent)
    offer(world, 3200)
    await world.until(lambda: len(world.broker_names()) > 2, every=5)
    first = len((await world.settle()).broker_names())
    world.brokers.silent.add(silent)
    await surge(world, 7200, seconds=60)
    assert (len(world.broker_names()) > first) == silent_from_the_start
    await world.run(120, every=10)
    assert len(world.broker_names()) > first


async def test_the_autoscaler_works_on_the_old_revision_while_a_roll_is_held(monkeypatch):
    world = await running(scaleInAfter="30s")
    [old] = (deployment["metadata"]["name"] for deployment in world.kube.all("Deployment", "broker"))
    monkeypatch.setattr("pulsar_operator.plan.rolls.roll_storage", lambda *_: Roll(holds_others=True))
    await world.declare({"brokers": spec(scaleInAfter="30s")["brokers"] | {"jvmOptions": ["-Da=1"]}}).settle()
    await surge(world, seconds=60)
    assert world.brokers.spread() == [6, 6, 6, 6]
    assert {pod["owner"] for pod in world.kube.all("Pod", "broker")} == {old}
    offer(world, 720)
    await (await world.run(240, every=10)).settle()
    assert (world.brokers.spread(), world.brokers.stopped_loaded) == ([12, 12], [])
    assert {pod["owner"] for pod in world.kube.all("Pod", "broker")} == {old}


@pytest.mark.parametrize("replaced", [0, 1])
async def test_bundles_are_rebalanced_while_a_roll_is_held(monkeypatch, replaced):
    world = await running()
    old = world.broker_names()
    world.declare({"brokers": spec()["brokers"] | {"jvmOptions": ["-Da=1"]}})
    await world.until(lambda: len(old - world.broker_names()) == replaced)
    monkeypatch.setattr("pulsar_operator.plan.rolls.roll_storage", lambda *_: Roll(holds_others=True))
    await (await world.run(150, every=15)).settle()
    before = world.broker_names()
    for bundle in world.brokers.bundles:
        bundle.topics[min(bundle.topics)].rate = 100 if bundle.owner == min(before & old) else 10
    await world.run(120)
    assert "MovingBundles" in world.events()
    assert (world.broker_names(), backlog(world)) == (before, pytest.approx(0, abs=50))


async def test_a_bundle_is_split_within_seconds_for_an_added_broker_that_got_none():
    world = await running()
    world.brokers.load(bundles=2, topics=8, rate=30)
    await world.declare(spec(min=3)).settle()
    assert world.brokers.spread() == [0, 1, 1]
    offer(world, 2400)
    await world.until(lambda: world.status["autoscale"]["reason"] != "Steady", every=5)
    await world.run(15)
    assert min(world.brokers.spread()) > 0
    assert backlog(world) < 30 * 2400
    assert len(world.broker_names()) == 3


async def test_no_more_than_max_are_added():
    world = await surge(await running(max=3), 5000)
    assert len(world.broker_names()) == 3
    assert world.status["autoscale"]["reason"] == "AtMaximum"
    assert "AtMaximum" in world.events()


async def test_a_backlog_that_backlog_seconds_allows_adds_nothing():
    world = await surge(await running(backlogSeconds=3600))
    assert backlog(world) > 30 * 3200
    assert len(world.broker_names()) == 2


@pytest.mark.parametrize(("after", "left"), [("30s", 2), ("10m", 4)])
async def test_brokers_are_emptied_and_removed_once_scale_in_after_has_passed(after, left):
    world = await running(scaleInAfter=after)
    await surge(world, seconds=60)
    assert len(world.broker_names()) == 4
    offer(world, 720)
    await (await world.run(240, every=10)).settle()
    assert world.brokers.spread() == [24 // left] * left
    assert world.brokers.stopped_loaded == []
    assert world.events().count("ScaleIn") == 4 - left


async def test_a_dead_consumer_is_named_and_adds_nothing():
    world = await running()
    [(topic, stream)] = world.brokers.bundles[0].topics.items()
    stream.has_consumer, stream.rate = False, 5000
    await world.run(120, every=10)
    [worst] = world.status["autoscale"]["backlogs"]
    assert (worst["topic"], worst["subscription"], worst["cause"]) == (topic, "billing", "NoConsumer")
    assert metric("subscription_backlog_messages", topic=topic, subscription="billing", cause="NoConsumer") > 500_000
    assert world.events().count("BacklogNoConsumer") == 1
    assert (len(world.broker_names()), world.brokers.moves) == (2, [])
    assert len(world.kube.writes) <= 4


async def test_slow_bookies_are_named_and_add_nothing():
    world = await running()
    world.pulsar.bookie_milliseconds = 500
    await surge(world)
    assert (world.status["autoscale"]["reason"], len(world.broker_names())) == ("BookiesSlow", 2)


async def test_a_hot_bundle_is_split_and_spread_before_any_broker_is_added():
    world = await running()
    world.brokers.load(bundles=1, topics=16)
    await surge(world, 1400)
    assert world.brokers.splits
    assert "SplittingBundle" in world.events()
    assert len(world.broker_names()) == 2
    assert min(world.brokers.spread()) > 0


@pytest.mark.parametrize("room", ["room_on_nodes", "room_in_quota"])
async def test_brokers_that_find_no_room_are_reported_and_the_rest_share_the_load(room):
    world = await running()
    setattr(world, room, 3)
    await surge(world)
    assert world.status["autoscale"]["reason"] == "NoRoom"
    assert world.events().count("NoRoom") == 1
    assert world.brokers.spread() == [8, 8, 8]
    assert "Degraded" not in world.holding()


async def test_recommend_only_reports():
    world = await running(replicas=2, mode="Recommend")
    await surge(world)
    assert (world.status["autoscale"]["replicas"], world.status["autoscale"]["recommended"]) == (2, 4)
    assert "Recommendation" in world.events()
    assert (written(world), world.brokers.moves, world.brokers.settings) == ({"PulsarCluster", "Event"}, [], DECLARED)


async def test_while_paused_a_surge_changes_nothing():
    world = await running()
    await world.declare(spec(), annotations={PAUSED_ANNOTATION: "true"}).settle()
    assert world.brokers.settings == DECLARED
    world.kube.writes.clear()
    await surge(world)
    assert world.status["autoscale"]["recommended"] > 2
    assert (written(world) - {"Event"}, world.brokers.moves) == ({"PulsarCluster"}, [])


async def test_a_settled_cluster_is_not_written_to_even_after_a_restart():
    world = await running()
    offer(world, 900)
    await world.run(300, every=30)
    world.restart_operator()
    await world.run(60, every=30)
    assert world.kube.writes == []


@pytest.mark.parametrize(
    "upset", [World.restart_operator, lambda world: None, World.delete_resource], ids=["restart", "apply", "delete"]
)
async def test_the_count_survives(upset):
    world = await surge(await running(), seconds=40)
    assert len(world.broker_names()) == 4
    upset(world)
    await world.declare(spec(replicas=3)).settle()
    assert len(world.ready_brokers()) == 4


@pytest.mark.parametrize("config", [{}, {"a": 1}])
async def test_switching_it_on_keeps_the_count_even_without_replicas(config):
    world = await settled({"brokers": {"replicas": 5}})
    await world.declare({"brokers": {"autoscale": {"min": 1, "max": 8}, "config": config}}).settle()
    assert (len(world.ready_brokers()), world.record.brokers) == (5, 5)


async def test_the_shedder_is_held_in_mode_auto_and_the_users_values_come_back(world):
    own = {"loadBalancerSheddingEnabled": "true", "defaultNumberOfNamespaceBundles": "8"}
    world.pulsar.set(znodes.DYNAMIC_SETTINGS, json.dumps(own).encode())
    await world.declare({"brokers": {"autoscale": {"min": 2, "max": 8}}}).settle()
    assert world.brokers.settings == {
        "loadBalancerSheddingEnabled": "false",
        "loadBalancerAutoUnloadSplitBundlesEnabled": "false",
        "defaultNumberOfNamespaceBundles": "32",
    }
    await world.declare().settle()
    assert (world.brokers.settings, world.record.overridden, world.record.brokers) == (own, None, None)
    assert ("autoscale" in world.status, metric("brokers_wanted")) == (False, None)


@pytest.mark.parametrize(("most", "bundles"), [(3, 16), (20, 128)])
async def test_a_new_clusters_default_namespace_has_bundles_for_max(most, bundles):
    world = await World().declare(spec(max=most)).settle()
    assert world.brokers.document("/admin/policies/public/default")["bundles"]["numBundles"] == bundles


async def test_bookie_memory_is_checked_against_max(world):
    before = world.pod_uids()
    await world.declare(spec(max=200)).settle()
    assert "Stalled" in world.holding()
    assert "from 200 brokers" in world.condition("Stalled")["message"]
    assert world.pod_uids() == before


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("cron", "61 12 * * *"),
        ("cron", "0 12 * * someday"),
        ("timeZone", "Europe/Atlantis"),
        ("timeZone", "../UTC"),
        ("duration", "soon"),
        ("duration", "5s"),
    ],
)
async def test_a_bad_schedule_is_refused_by_name(field, value):
    schedule = {"cron": "0 12 * * *", "duration": "1h", "min": 4, field: value}
    world = await World().declare(spec(schedules=[schedule])).settle()
    assert world.holding() == {"Stalled"}
    assert f"spec.brokers.autoscale.schedules.0.{field}:" in world.condition("Stalled")["message"]


@pytest.mark.parametrize(
    ("cron", "zone", "duration"),
    [("{0:%M} {0:%H} * * *", "Asia/Kolkata", "90m"), (" {0:%M}  {0:%H} * jan-DEC {0:%a} ", "asia/kolkata ", "1h30m")],
)
async def test_scheduled_brokers_carry_load_by_the_time_given_and_leave_afterwards(cron, zone, duration):
    world = await running()
    peak = (world.kube.now + timedelta(minutes=20)).astimezone(ZoneInfo("Asia/Kolkata"))
    schedule = {"cron": cron.format(peak), "timeZone": zone, "duration": duration, "min": 3}
    world.declare(spec(schedules=[schedule], scaleInAfter="10s"))
    for minutes, spread in [(10, [12, 12]), (7, [8, 8, 8]), (90, [8, 8, 8]), (5, [12, 12])]:
        world.advance(60 * minutes)
        await (await world.run(30, every=10)).settle()
        assert world.brokers.spread() == spread
