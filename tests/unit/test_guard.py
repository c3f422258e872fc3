"""The guard, with the real controller, against producers that share one queue."""

import asyncio
import json
import random
from datetime import timedelta

import pytest

from pulsar_operator.api import znodes
from pulsar_operator.api.guard import Rate
from pulsar_operator.guard.throttle import fair_share
from pulsar_operator.kube.client import ApiError
from tests.unit.disturbances import SEEDS, acting_on_the_past, crash_after, crash_points, pass_on, undisturbed
from tests.unit.fake_overload import MB
from tests.unit.outcome import outcome
from tests.unit.world import settled

NAMESPACE, BYSTANDER = "shop/uploads", "persistent://shop/uploads/orders"
KEY = "maxPublishRatePerTopicInBytes"
ROLL = {"bookies": {"jvmOptions": ["-Drolled=true"]}}


class Scene:
    def __init__(self, world):
        self.world, self.load, self.waits = world, world.pulsar.topics, []
        self._is_woken = True

    def _wake(self):
        self._is_woken = True

    async def run(self, seconds):
        """The guard steps each second, and a pass follows when it asks for one, and now and then."""
        world = self.world
        for second in range(seconds):
            world.advance(1)
            self.load.flow(1)
            self.waits.append(self.load.wait)
            if self._is_woken or second % 20 == 0 or not world.controller.memories:
                self._is_woken = False
                await world.reconcile()
                world.step()
            for memory in [each for operator in world.operators for each in operator.memories.values()]:
                memory.guard._wake = self._wake
                await memory.guard.step()
            for _ in range(12):
                await asyncio.sleep(0)
        return self

    def restart_operator(self):
        self.world.controller.stop()
        self.world.restart_operator()

    @property
    def guard(self):
        return self.world.status["guard"]

    @property
    def is_restored(self):
        return ("ConfigMap", "orders-guard") not in self.world.kube.objects and not self.load.not_compacting


@pytest.fixture
async def scene():
    made = await Scene(await settled()).run(10)
    made.load.add_bystander()
    yield made
    made.world.controller.stop()


async def test_a_flood_is_capped_within_seconds_and_keeps_most_of_its_throughput(scene):
    topics = scene.load.flood()
    await scene.run(8)
    assert (scene.guard["state"], scene.guard["scope"], scene.guard["topics"]) == ("Capping", "Namespace", topics)
    assert scene.world.condition("Degraded")["reason"] == "Overload"
    assert "chunks" in scene.guard["message"]
    await scene.run(22)
    stored = scene.load.stored
    await scene.run(600)
    assert sorted(scene.waits[-600:])[-30] < 1.5
    assert scene.load.stored - stored > 0.7 * 600 * scene.load.capacity
    assert scene.world.events().count("GuardCapping") == 1


async def test_the_cap_narrows_to_the_topics_and_the_users_rates_come_back(scene):
    (first, second, *_) = topics = scene.load.flood()
    theirs = {NAMESPACE: Rate(messages=900), first: Rate(messages=7, size=500 * MB), second: Rate(size=MB)}
    theirs[topics[4]] = Rate(messages=5, size=37 + 128 * MB)
    scene.load.rates, scene.load.global_rates = dict(theirs), {topics[3]: Rate(messages=11)}
    await scene.run(40)
    assert scene.guard["scope"] == "Topic"
    assert (scene.load.rates[NAMESPACE], scene.load.rates[second]) == (theirs[NAMESPACE], theirs[second])
    assert [scene.load.rates[topic].messages for topic in topics[:5]] == [7, -1, 900, 11, 5]
    assert len(scene.load.not_compacting) == 4
    scene.load.stop_flood()
    await scene.run(150)
    assert (scene.load.rates, scene.is_restored, scene.guard) == (theirs, True, {"state": "Watching"})
    assert "GuardReleased" in scene.world.events()


async def test_a_rate_that_is_set_by_hand_meanwhile_is_the_one_that_comes_back(scene):
    first = scene.load.flood()[0]
    await scene.run(40)
    scene.load.rates[first] = Rate(size=300 * MB)
    await scene.run(35)
    assert scene.load.cap(first) < 30 * MB
    scene.load.stop_flood()
    await scene.run(150)
    assert scene.load.rates == {first: Rate(size=300 * MB)}


async def test_partitions_are_capped_through_their_topic(scene):
    scene.load.producers |= {f"persistent://a/b/large-partition-{n}": each for n, each in enumerate(_take_flood(scene))}
    await scene.run(40)
    assert list(scene.load.rates) == ["persistent://a/b/large"]
    assert scene.waits[-1] < 0.5


def _take_flood(scene):
    return [scene.load.producers.pop(name) for name in scene.load.flood()]


@pytest.mark.parametrize(
    ("refuses", "scope"),
    [(lambda target: "://" in target and 500, "Namespace"), (lambda target: 500, "Cluster")],
    ids=["sick bookies", "sick brokers"],
)
async def test_the_cap_is_as_narrow_as_the_clusters_state_allows(scene, refuses, scope):
    scene.world.declare({"brokers": {"config": {KEY: 900 * MB}}})
    scene.load.refuses = refuses
    scene.load.flood()
    await scene.run(45)
    assert (scene.guard["scope"], scene.waits[-1] < 0.5) == (scope, True)
    scene.load.stop_flood()
    await scene.run(150)
    assert (scene.load.rates, scene.world.brokers.settings, scene.is_restored) == ({}, {KEY: str(900 * MB)}, True)


async def assert_a_trip_leaves_no_trace(disturb, when, restarts=False, seconds_to_let_go=170):
    """Returns the writes."""
    scene = await Scene(await settled()).run(3)
    world, kube = scene.world, scene.world.kube
    scene.load.add_bystander()
    theirs = {NAMESPACE: Rate(messages=900), scene.load.flood(2)[0]: Rate(size=500 * MB)}
    scene.load.rates, scene.load.not_compacting = dict(theirs), {kube.all("Pod", "bookie")[0]["status"]["podIP"]}
    suspended, before, pods = set(scene.load.not_compacting), outcome(world, exact=True), world.pod_uids()
    kube.on_crash = scene.restart_operator
    disturb(world)
    await scene.run(30)
    assert scene.waits[-1] < 1.5, when
    if restarts:
        scene.restart_operator()
    scene.load.stop_flood()
    await scene.run(seconds_to_let_go)
    for operator in world.operators:
        operator.stop()
    assert (scene.load.rates, scene.load.not_compacting, world.brokers.settings) == (theirs, suspended, {}), when
    assert (outcome(world, exact=True), world.pod_uids(), scene.guard) == (before, pods, {"state": "Watching"}), when
    return kube.writes


async def test_a_crash_after_any_write_still_ends_with_the_users_rates():
    for n in crash_points(await assert_a_trip_leaves_no_trace(undisturbed, "undisturbed")):
        await assert_a_trip_leaves_no_trace(crash_after(n), f"after write {n}")


@acting_on_the_past
@pytest.mark.parametrize("restarts", [False, True], ids=["in one life", "across a restart"])
@pytest.mark.parametrize("seed", SEEDS)
async def test_acting_on_the_past_still_ends_with_the_users_rates(disturbance, restarts, seed):
    """A guard that starts takes over what it reads. One that sees the flood late also lets go late."""
    await assert_a_trip_leaves_no_trace(disturbance(seed), f"with seed {seed}", restarts, seconds_to_let_go=200)


async def test_an_operator_that_first_reads_a_time_before_the_flood_still_lifts_the_caps(scene):
    before = dict(scene.world.kube.objects)
    scene.load.flood()
    await scene.run(30)
    scene.load.stop_flood()
    scene.load.queued = 0
    scene.restart_operator()
    await pass_on(scene.world, {"ConfigMap": before})
    await scene.run(170)
    assert (scene.load.rates, scene.is_restored) == ({}, True)


async def test_a_record_that_another_operator_deletes_is_written_again(scene):
    theirs = {scene.load.flood()[0]: Rate(size=500 * MB)}
    scene.load.rates = dict(theirs)
    await scene.run(30)
    del scene.world.kube.objects["ConfigMap", "orders-guard"]
    scene.load.stop_flood()
    await scene.run(170)
    assert (scene.load.rates, scene.is_restored) == (theirs, True)


async def test_a_flood_that_harms_nobody_is_left_alone(scene):
    del scene.load.producers[BYSTANDER]
    scene.load.flood()
    await scene.run(60)
    assert scene.waits[-1] > 3
    assert scene.world.kube.writes == []


async def test_full_throughput_without_a_queue_is_left_alone(scene):
    scene.load.flood(wish=12.4 * MB)
    await scene.run(120)
    assert scene.world.kube.writes == []


async def test_a_calm_cluster_costs_no_call_to_a_broker(scene):
    await scene.run(60)
    assert scene.load.calls == 0


async def test_a_slow_disk_is_not_blamed_on_the_busiest_topic_for_ever(scene):
    (busiest,) = scene.load.flood(1, wish=20 * MB, size=1000)
    scene.load.disk_seconds = 2
    await scene.run(30)
    assert scene.load.cap(busiest) < 20 * MB
    await scene.run(100)
    for _ in range(20):
        await scene.run(30)
        assert (scene.load.rates, scene.guard["state"]) == ({}, "SlowStorage")
    assert "journal" in scene.guard["message"]
    scene.load.flood()
    await scene.run(15)
    assert scene.guard["state"] == "Capping"


async def test_an_edit_that_may_cure_slow_storage_does_not_wait(scene):
    scene.load.disk_seconds = 2
    await scene.run(30)
    before = scene.world.pod_uids()
    scene.world.declare(ROLL)
    await scene.run(60)
    assert (scene.guard["state"], scene.world.pod_uids() != before) == ("SlowStorage", True)


async def test_rolls_and_scale_in_wait_but_only_for_a_quarter_of_an_hour(scene):
    scene.load.flood()
    await scene.run(10)
    before = scene.world.pod_uids()
    scene.world.declare({"bookies": ROLL["bookies"] | {"replicas": 3}, "brokers": {"replicas": 2}})
    await scene.run(14 * 60)
    assert scene.world.pod_uids() == before
    await scene.run(120)
    await scene.world.finish()
    assert (len(scene.world.broker_names()), len(scene.world.record.bookies)) == (2, 3)
    assert not scene.load.not_compacting


async def test_auto_recovery_is_held_back_but_copies_do_not_wait_beyond_a_quarter_of_an_hour(scene):
    scene.load.flood()
    await scene.run(60)
    assert scene.load.recovery_holds == 0
    scene.world.pulsar.under_replicated = True
    await scene.run(7 * 60)
    assert "auto-recovery is held back" in scene.world.condition("Degraded")["message"]
    scene.restart_operator()
    voters, scene.world.pulsar.voters = scene.world.pulsar.voters, 0
    await scene.run(5)
    scene.world.pulsar.voters = voters
    await scene.run(7 * 60)
    assert scene.load.recovery_holds == 1
    await scene.run(90)
    assert (scene.load.recovery_holds, scene.guard["state"]) == (0, "Capping")


async def test_auto_recovery_pauses_until_the_time_given(scene):
    until = scene.world.kube.now + timedelta(seconds=60)
    scene.world.declare({"autoRecovery": {"pausedUntil": f" {until:%F %T}z\n"}})
    await scene.run(50)
    assert scene.load.recovery_holds == 1
    await scene.run(12)
    assert scene.load.recovery_holds == 0


@pytest.mark.parametrize(
    ("until", "cure"), [("2999-01-01T00:00Z", "earlier time"), ("2020-02-30T00:00Z", "that exist")]
)
async def test_a_pause_that_cannot_be_meant_is_refused(scene, until, cure):
    scene.world.declare({"autoRecovery": {"pausedUntil": until}})
    await scene.run(3)
    assert "spec.autoRecovery.pausedUntil" in (message := scene.world.condition("Stalled")["message"])
    assert (cure in message, scene.load.recovery_holds) == (True, 0)


async def test_limits_hold_with_the_guard_off_and_go_with_their_entries(scene):
    limits = [
        {"bytesPerSecond": "50M"},
        {"namespace": f"{NAMESPACE}\n", "bytesPerSecond": "4M"},
        {"topic": "shop/uploads/large-0-partition-3", "bytesPerSecond": "1M"},
        {"topic": "persistent://shop/uploads/large-1", "bytesPerSecond": "9M"},
        {"topic": "missing", "bytesPerSecond": "1M"},
    ]
    scene.load.refuses = lambda target: "missing" in target and 404
    scene.load.rates = {NAMESPACE: Rate(messages=900)}
    scene.world.declare({"guard": {"enabled": False, "limits": limits}})
    topics = [*scene.load.flood(3), "persistent://other/namespace/topic"]
    await scene.run(5)
    assert [scene.load.cap(topic) / MB for topic in topics] == pytest.approx([1, 4, 4, 50], 0.001)
    assert scene.guard == {"state": "Off", "pendingLimits": ["persistent://public/default/missing"]}
    scene.world.kube.writes.clear()
    await scene.run(100)
    assert scene.world.kube.writes == []
    scene.load.stop_flood()
    scene.world.declare()
    await scene.run(100)
    assert (scene.load.rates, scene.world.brokers.settings, scene.is_restored) == (
        {NAMESPACE: Rate(messages=900)},
        {},
        True,
    )


@pytest.mark.parametrize(
    "edit", [{"spec": {"guard": {"enabled": False}}}, {"annotations": {"pulsar-operator.dev/paused": "true"}}]
)
async def test_switching_it_off_or_pausing_lets_go_at_once(scene, edit):
    scene.load.flood()
    await scene.run(30)
    scene.world.declare(**edit)
    await scene.run(15)
    assert (scene.load.rates, scene.load.not_compacting, scene.guard) == ({}, set(), {"state": "Off"})


async def test_a_limit_loosens_no_rate_of_the_users_and_shields_no_topic_from_the_guard(scene):
    scene.world.pulsar.set(znodes.DYNAMIC_SETTINGS, json.dumps({KEY: str(70 * MB)}).encode())
    limits = [{"bytesPerSecond": "500M"}, {"topic": f"{NAMESPACE}/large-0", "bytesPerSecond": "60M"}]
    scene.world.declare({"guard": {"limits": limits}})
    topics = scene.load.flood(60, size=MB)
    await scene.run(40)
    assert (scene.world.brokers.settings, scene.guard["scope"]) == ({KEY: str(70 * MB)}, "Namespace")
    assert scene.load.cap(topics[0]) < 3 * MB


async def test_without_its_config_map_it_caps_through_the_brokers_setting(scene, monkeypatch):
    create, tries = scene.world.kube.create, []

    async def within_quota(manifest):
        if manifest["kind"] == "ConfigMap":
            tries.append(manifest)
            raise ApiError(403, "exceeded quota")
        return await create(manifest)

    monkeypatch.setattr(scene.world.kube, "create", within_quota)
    scene.load.flood()
    await scene.run(60)
    assert (scene.guard["scope"], scene.load.rates, scene.waits[-1] < 0.5) == ("Cluster", {}, True)
    assert len(tries) < 30


@pytest.mark.parametrize("status", [None, 500], ids=["policies", "the brokers' setting"])
async def test_a_refused_edit_leaves_the_guard_on(scene, status):
    scene.load.refuses = lambda target: status
    scene.world.declare({"bookies": {"resources": {"limits": {"memory": "128Mi"}}}})
    scene.load.flood()
    await scene.run(30)
    assert ("Stalled" in scene.world.holding(), scene.waits[-1] < 0.5) == (True, True)


@pytest.mark.parametrize("seed", range(20))
def test_the_fair_share_spends_the_budget(seed):
    chance = random.Random(seed)
    others = [10 ** chance.uniform(0, 8) for _ in range(chance.randrange(30))]
    budget, culprits = 10 ** chance.uniform(4, 9), chance.randint(1, 9)
    cap = fair_share(budget, others, culprits)
    assert culprits * cap + sum(min(rate, cap) for rate in others) == pytest.approx(budget)
