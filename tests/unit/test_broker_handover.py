"""Brokers that come and go under load."""

import json
from collections import Counter

import pytest

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Move
from pulsar_operator.api.names import JOINED_ANNOTATION, LEAVING_ANNOTATION, PAUSED_ANNOTATION
from pulsar_operator.api.observation import OBSERVED_KINDS
from pulsar_operator.kube.client import ApiError
from pulsar_operator.plan import handover
from pulsar_operator.plan.roll import Roll
from tests.unit.disturbances import SEEDS, acting_on_the_past, pass_on, undisturbed
from tests.unit.outcome import outcome
from tests.unit.world import World, settled

EDITED = {"brokers": {"config": {"a": 1}}}
HOLDS = {"loadBalancerSheddingEnabled": "false", "loadBalancerAutoUnloadSplitBundlesEnabled": "false"}
OWN_SETTINGS = {"loadBalancerSheddingEnabled": "true", "maxTopicsPerNamespace": "7"}
OWN_POLICIES = {"gold": {"namespaces": ["shop/gold"], "primary": ["gold-.*"], "secondary": []}}
ROOMS = ["room_on_nodes", "room_in_quota"]
BAD_OPTIONS = ["-Xcrash", "-Xhang", "-Xmute"]


@pytest.fixture
def busy(world):
    world.brokers.load()
    assert world.brokers.spread() == [4, 4, 4]
    return world


def brokers(**fields):
    return {"brokers": fields}


def annotated(world, key):
    pods = (pod["metadata"] for pod in world.kube.all("Pod", "broker"))
    return {pod["name"] for pod in pods if key in pod["annotations"]} & world.broker_names()


def leaving(world):
    return annotated(world, LEAVING_ANNOTATION)


def watch(world, figure):
    """Its value after each step."""
    values, earlier = [], world.after_step
    world.after_step = lambda: (earlier(), values.append(figure()))
    return values


def times_moved(world):
    return Counter(move.bundle for move in world.brokers.moves)


def give_own_values(world):
    world.pulsar.set(znodes.DYNAMIC_SETTINGS, json.dumps(OWN_SETTINGS).encode())
    world.pulsar.set(znodes.isolation_policies("orders"), json.dumps(OWN_POLICIES).encode())


def has_own_values(world):
    return (world.brokers.settings, world.brokers.policies, world.record.overridden) == (
        OWN_SETTINGS,
        OWN_POLICIES,
        None,
    )


def assert_at_rest(world, spread):
    assert world.brokers.spread() == spread
    assert world.brokers.stopped_loaded == []
    assert world.holding() == {"Ready"}
    assert len(world.kube.all("Deployment", "broker")) == 1
    assert (leaving(world), world.brokers.cordoned()) == (set(), set())


@pytest.mark.parametrize("stops_slowly", [False, True])
async def test_a_roll_moves_each_bundle_once_and_runs_one_extra_broker(busy, stops_slowly):
    old, busy.stops_slowly = busy.broker_names(), stops_slowly
    ready, present = watch(busy, lambda: len(busy.ready_brokers())), watch(busy, lambda: len(busy.broker_names()))
    await busy.declare(EDITED).settle()
    assert_at_rest(busy, [4, 4, 4])
    assert busy.broker_names().isdisjoint(old)
    assert list(times_moved(busy).values()) == [1] * 12
    assert (min(ready), max(present)) == (3, 4)
    assert busy.events().count("EmptyingBroker") == 3


async def test_a_broker_is_cordoned_before_its_first_bundle_leaves(busy):
    busy.declare(EDITED)
    await busy.until(lambda: leaving(busy))
    assert busy.brokers.cordoned() == leaving(busy)
    assert busy.brokers.moves == []


@pytest.mark.parametrize("room", ROOMS)
async def test_without_room_each_broker_is_emptied_and_then_replaced(busy, room):
    old, busy.stops_slowly = busy.broker_names(), True
    setattr(busy, room, 3)
    ready, holding = watch(busy, lambda: len(busy.ready_brokers())), watch(busy, busy.holding)
    await busy.declare(EDITED).run(60)
    await busy.settle()
    assert_at_rest(busy, [4, 4, 4])
    assert busy.broker_names().isdisjoint(old)
    assert min(ready) == 2
    assert not any("Stalled" in conditions for conditions in holding)
    assert busy.events().count("NoRoom") == 1


@pytest.mark.parametrize("room", ROOMS)
async def test_a_request_that_no_node_can_fit_costs_no_broker(busy, room):
    old = busy.broker_names()
    setattr(busy, room, 3)
    await busy.declare(brokers(resources={"requests": {"cpu": 64}})).run(900, every=60)
    assert (busy.ready_brokers(), busy.brokers.moves) == (old, [])
    assert busy.holding() == {"Ready", "Stalled"}
    assert busy.brokers.settings == {}


@pytest.mark.parametrize(("room", "fitting"), [("room_on_nodes", 3), ("room_in_quota", 3), ("room_on_nodes", 4)])
async def test_a_roll_goes_ahead_while_more_brokers_are_wanted_than_fit(busy, room, fitting):
    setattr(busy, room, 3)
    old = busy.broker_names()
    await busy.declare(brokers(replicas=5)).settle()
    ready = watch(busy, lambda: len(busy.ready_brokers()))
    await busy.declare(brokers(replicas=5, config={"a": 1})).reconcile()
    setattr(busy, room, fitting)
    await busy.run(200, every=20)
    assert old <= busy.ready_brokers()
    await busy.run(200, every=20)
    await busy.settle()
    assert busy.broker_names().isdisjoint(old)
    assert (len(busy.ready_brokers()), busy.brokers.stopped_loaded, min(ready)) == (fitting, [], fitting - 1)
    assert min(busy.brokers.spread()) > 0
    setattr(busy, room, 5)
    assert len((await busy.settle()).ready_brokers()) == 5


@pytest.mark.parametrize("option", BAD_OPTIONS)
async def test_a_bad_revision_takes_no_load_and_a_revert_removes_it(busy, option):
    old = busy.broker_names()
    await busy.declare(brokers(jvmOptions=[option])).settle()
    await busy.run(280, every=140)
    bad = busy.broker_names() - old
    assert len(bad) == 1
    assert busy.brokers.cordoned() == bad
    assert busy.brokers.settings == {}
    exposed = watch(busy, lambda: bad & busy.ready_brokers() - busy.brokers.cordoned())
    await busy.declare().settle()
    assert_at_rest(busy, [4, 4, 4])
    assert (busy.broker_names(), busy.brokers.moves, any(exposed)) == (old, [], False)


@pytest.mark.parametrize("option", BAD_OPTIONS)
async def test_a_bad_revision_does_not_block_scale_out(busy, option):
    await busy.declare(brokers(jvmOptions=[option], replicas=6)).settle()
    await (await busy.run(150, every=150)).settle()
    assert [owned for owned in busy.brokers.spread() if owned] == [2] * 6
    assert len(busy.brokers.cordoned()) == 1
    assert len(busy.broker_names()) == 7


@pytest.mark.parametrize("moves", [0, 4, 8])
async def test_a_revert_in_mid_roll_stops_only_emptied_brokers(busy, moves):
    [deployment] = busy.kube.all("Deployment", "broker")
    ready = watch(busy, lambda: len(busy.ready_brokers()))
    await busy.declare(EDITED).until(lambda: leaving(busy) and len(busy.brokers.moves) == moves)
    await busy.declare().settle()
    assert_at_rest(busy, [4, 4, 4])
    assert {pod["owner"] for pod in busy.kube.all("Pod", "broker")} == {deployment["metadata"]["name"]}
    assert min(ready) == 3


@pytest.mark.parametrize("option", BAD_OPTIONS)
async def test_a_bad_edit_in_mid_roll_takes_no_load_and_a_revert_removes_it(busy, option):
    ready = watch(busy, lambda: len(busy.ready_brokers()))
    await busy.declare(EDITED).until(lambda: busy.brokers.moves)
    good = busy.broker_names()
    await busy.declare(brokers(jvmOptions=[option])).settle()
    assert busy.brokers.cordoned() == busy.broker_names() - good != set()
    assert {move.destination for move in busy.brokers.moves} <= good
    await busy.declare().settle()
    assert_at_rest(busy, [4, 4, 4])
    assert min(ready) == 3


async def test_added_brokers_are_filled(busy):
    await busy.declare(brokers(replicas=6)).settle()
    assert_at_rest(busy, [2] * 6)
    assert list(times_moved(busy).values()) == [1] * 6


async def test_brokers_leave_one_at_a_time_and_the_emptied_one_is_stopped(busy):
    await busy.declare(brokers(replicas=6)).settle()
    busy.brokers.moves.clear()
    leavers = watch(busy, lambda: len(leaving(busy)))
    await busy.declare().settle()
    assert_at_rest(busy, [4, 4, 4])
    assert max(leavers) == 1
    assert list(times_moved(busy).values()) == [1] * 6
    assert len({pod["spec"]["nodeName"] for pod in busy.kube.all("Pod", "broker")}) == 3


async def test_a_scale_in_can_be_called_off_after_the_broker_was_emptied(busy):
    before = busy.broker_names()
    await busy.declare(brokers(replicas=2)).until(lambda: busy.brokers.moves)
    assert busy.brokers.spread() == [0, 6, 6]
    await busy.declare().settle()
    assert_at_rest(busy, [4, 4, 4])
    assert busy.broker_names() == before
    assert annotated(busy, "controller.kubernetes.io/pod-deletion-cost") == set()


async def test_to_no_broker_and_back(busy):
    await busy.declare(brokers(replicas=0)).settle()
    assert (busy.broker_names(), busy.brokers.moves, busy.brokers.settings) == (set(), [], {})
    assert busy.condition("Reconciling")["reason"] == "Settled"
    busy.brokers.stopped_loaded.clear()
    await busy.declare().settle()
    assert_at_rest(busy, [4, 4, 4])


@pytest.mark.parametrize("trouble", ["silent", "unmovable"])
async def test_a_broker_that_cannot_be_emptied_is_stopped_in_the_end(busy, trouble):
    old = busy.broker_names()
    getattr(busy.brokers, trouble).add(min(old))
    await busy.declare(EDITED).run(200)
    await busy.settle()
    assert busy.broker_names().isdisjoint(old)
    assert busy.brokers.stopped_loaded == [min(old)]
    assert busy.holding() == {"Ready"}


@pytest.mark.parametrize("trouble", ["silent", "unmovable"])
async def test_a_broker_that_cannot_be_filled_is_left_as_it_is(busy, trouble):
    busy.brokers.load(bundles=48)
    old = busy.broker_names()
    await busy.declare(brokers(replicas=4)).until(lambda: busy.broker_names() - old)
    getattr(busy.brokers, trouble).update(busy.broker_names() - old)
    await busy.run(300, every=30)
    assert_at_rest(busy, [0, 16, 16, 16])
    assert len(busy.brokers.failed_moves) <= 12


async def begin_emptying(world):
    await world.declare(brokers(replicas=2)).until(lambda: leaving(world))
    assert world.brokers.moves == []


async def test_an_operator_that_restarts_goes_on_emptying(busy):
    await begin_emptying(busy)
    busy.advance(60)
    busy.restart_operator()
    assert_at_rest(await busy.settle(), [6, 6])


@pytest.mark.parametrize("restarts", [True, False], ids=["operator down", "API server down"])
async def test_an_outage_does_not_count_as_time_spent_emptying(busy, restarts):
    await begin_emptying(busy)
    busy.advance(3600)
    if restarts:
        busy.restart_operator()
    assert_at_rest(await busy.settle(), [6, 6])


async def test_a_broker_whose_bundles_keep_coming_back_is_stopped_after_ten_minutes(busy, monkeypatch):
    async def undone(move, ips):
        return True

    monkeypatch.setattr(busy.brokers, "move", undone)
    await begin_emptying(busy)
    await busy.run(handover.EMPTYING_PATIENCE_SECONDS - 30, every=30)
    assert len(busy.broker_names()) == 3
    await busy.run(60, every=30)
    assert len(busy.broker_names()) == 2


async def test_one_missed_reading_is_not_silence(busy):
    await begin_emptying(busy)
    busy.advance(60)
    busy.brokers.misses.update(leaving(busy))
    assert_at_rest(await busy.settle(), [6, 6])


async def test_a_long_pause_does_not_count_as_time_spent_emptying(busy):
    await begin_emptying(busy)
    await busy.declare(brokers(replicas=2), annotations={PAUSED_ANNOTATION: "true"}).settle()
    busy.advance(3600)
    assert_at_rest(await busy.declare(brokers(replicas=2)).settle(), [6, 6])


async def test_a_restarted_broker_is_filled_again(busy):
    name = min(busy.broker_names())
    busy.restarts[name] += 1
    busy.step()
    assert busy.brokers.spread() == [0, 6, 6]
    await busy.settle()
    assert busy.brokers.spread() == [4, 4, 4]
    assert annotated(busy, JOINED_ANNOTATION) == busy.broker_names()


async def test_the_cordon_never_covers_every_broker():
    world = await settled(brokers(replicas=1))
    world.brokers.load()
    old, world.room_on_nodes = world.broker_names(), 1
    covered = watch(world, lambda: world.ready_brokers() and world.ready_brokers() <= world.brokers.cordoned())
    leavers = watch(world, lambda: leaving(world))
    await world.declare(brokers(replicas=1, config={"a": 1})).run(60)
    await world.settle()
    assert old in leavers
    assert not any(covered)
    assert (world.broker_names() & old, world.brokers.spread()) == (set(), [12])


@pytest.mark.parametrize("spec", [EDITED, brokers(replicas=4), brokers(replicas=2)])
async def test_the_shedder_is_held_during_moves_and_the_users_values_come_back(busy, spec):
    give_own_values(busy)
    await busy.declare(spec).settle()
    assert busy.brokers.moves
    assert all(settings == OWN_SETTINGS | HOLDS for settings in busy.brokers.settings_at_moves)
    assert has_own_values(busy)


@pytest.mark.parametrize(
    ("spec", "annotations"),
    [(EDITED, {PAUSED_ANNOTATION: "true"}), (brokers(resources={"limits": {"memory": "256Mi"}}), {})],
    ids=["paused", "refused"],
)
async def test_an_operator_that_does_not_steer_holds_nothing_back(busy, spec, annotations):
    give_own_values(busy)
    await busy.declare(EDITED).until(lambda: busy.brokers.moves)
    assert (busy.brokers.settings, len(busy.brokers.policies)) == (OWN_SETTINGS | HOLDS, 2)
    busy.kube.writes.clear()
    await busy.declare(spec, annotations=annotations).settle()
    assert has_own_values(busy)
    assert not {kind for _, kind, _ in busy.kube.writes} & {"Pod", "Deployment"}
    assert len(busy.brokers.moves) == 4


async def test_a_revision_that_kubernetes_rejects_holds_nothing_back(busy):
    def reject_deployments(obj):
        if obj["kind"] == "Deployment":
            raise ApiError(422, "invalid")
        return obj

    busy.kube.webhook = reject_deployments
    await busy.declare(EDITED).settle()
    assert (busy.condition("Stalled")["reason"], busy.brokers.settings) == ("Rejected", {})


def revisions(world):
    return Counter(world.kube.objects["Pod", name]["owner"] for name in world.broker_names())


def edited(replicas):
    return brokers(replicas=replicas, config={"a": 1})


def hold(monkeypatch):
    monkeypatch.setattr("pulsar_operator.plan.rolls.roll_storage", lambda *_: Roll(holds_others=True))


async def roll_until(world, replaced):
    """Returns the old Deployment's name."""
    [old] = revisions(world)
    await world.declare(EDITED).until(lambda: revisions(world)[old] == 3 - replaced)
    return old


async def test_brokers_come_and_go_while_kubernetes_rejects_the_new_deployment(busy):
    [old] = revisions(busy)

    def reject_others(obj):
        if obj["kind"] == "Deployment" and obj["metadata"]["name"] != old:
            raise ApiError(422, "invalid")
        return obj

    busy.kube.webhook = reject_others
    await busy.declare(EDITED).settle()
    reasons = watch(busy, lambda: busy.condition("Stalled")["reason"])
    assert (await busy.declare(edited(6)).settle()).brokers.spread() == [2] * 6
    assert (await busy.declare(edited(4)).settle()).brokers.spread() == [3] * 4
    assert set(reasons) == {"Rejected"}
    busy.kube.webhook = lambda obj: obj
    assert_at_rest(await busy.settle(), [3] * 4)
    assert old not in revisions(busy)


@pytest.mark.parametrize("replaced", [0, 1])
async def test_brokers_are_added_while_kubernetes_refuses_the_new_pods(busy, monkeypatch, replaced):
    old, sync = await roll_until(busy, replaced), busy._sync_deployment

    def refuse_new_pods(deployment):
        name = deployment["metadata"]["name"]
        if name == old or "broker" not in name or deployment["spec"]["replicas"] <= revisions(busy)[name]:
            sync(deployment)
        elif not deployment["status"].get("conditions"):
            refusal = {"type": "ReplicaFailure", "message": "denied by a policy"}
            busy.kube.put(deployment | {"status": {"conditions": [refusal]}})

    monkeypatch.setattr(busy, "_sync_deployment", refuse_new_pods)
    await busy.declare(edited(6)).settle()
    assert (busy.brokers.spread(), revisions(busy)[old]) == ([2] * 6, 6 - replaced)
    monkeypatch.undo()
    present = watch(busy, lambda: len(busy.broker_names()))
    assert_at_rest(await busy.settle(), [2] * 6)
    assert (revisions(busy)[old], max(present)) == (0, 7)


@pytest.mark.parametrize("replaced", [0, 1])
async def test_brokers_come_and_go_on_the_old_revision_while_a_roll_is_held(busy, monkeypatch, replaced):
    old = await roll_until(busy, replaced)
    hold(monkeypatch)
    await busy.settle()
    busy.advance(3 * 24 * 3600)
    for count in (6, 4):
        await busy.declare(edited(count)).settle()
        assert (busy.brokers.spread(), revisions(busy)[old]) == ([12 // count] * count, count - replaced)
        assert busy.brokers.settings == {}
    monkeypatch.undo()
    assert_at_rest(await busy.settle(), [3] * 4)
    assert old not in revisions(busy)


async def test_to_no_broker_and_back_while_a_roll_is_held(busy, monkeypatch):
    [old] = revisions(busy)
    hold(monkeypatch)
    assert revisions(await busy.declare(edited(0)).settle()) == {}
    assert revisions(await busy.declare(edited(3)).settle()) == {old: 3}


async def test_brokers_without_room_stay_pending_while_a_roll_is_held(busy, monkeypatch):
    await roll_until(busy, 1)
    hold(monkeypatch)
    busy.room_on_nodes = 4
    await busy.declare(edited(6)).settle()
    assert (busy.brokers.spread(), len(busy.broker_names())) == ([3] * 4, 6)


async def test_a_held_revert_adds_brokers_of_the_revision_that_works(busy, monkeypatch):
    [good] = revisions(busy)
    await busy.declare(brokers(jvmOptions=["-Xmute"])).settle()
    hold(monkeypatch)
    await busy.declare(brokers(replicas=6)).settle()
    assert (revisions(busy), busy.brokers.spread()) == ({good: 6}, [2] * 6)


async def test_a_crash_after_any_write_of_a_roll_loses_nothing():
    world = await settled(brokers(replicas=1))
    world.brokers.load()
    give_own_values(world)

    async def roll(crash_after):
        world.kube.writes.clear()
        world.brokers.moves.clear()
        world.kube.crash_after = crash_after
        await world.declare(brokers(replicas=1, config={"a": crash_after or 0})).settle()
        assert_at_rest(world, [12])
        assert has_own_values(world)
        assert list(times_moved(world).values()) == [1] * 12
        return len(world.kube.writes)

    for n in range(1, await roll(None) + 1):
        await roll(n)


async def rolled(disturb):
    world = await settled()
    world.brokers.load()
    give_own_values(world)
    disturb(world)
    return await (await world.declare(EDITED).settle()).finish()


def removed(world):
    return {(kind, name) for verb, kind, name in world.kube.writes if verb == "delete"}


@acting_on_the_past
async def test_a_roll_that_acts_on_the_past_loses_nothing(disturbance):
    """Two operators can both move a bundle, so the moves are not counted."""
    calm = await rolled(undisturbed)
    for seed in SEEDS:
        world = await rolled(disturbance(seed))
        assert_at_rest(world, [4, 4, 4])
        assert has_own_values(world), seed
        assert (outcome(world), removed(world)) == (outcome(calm), removed(calm)), seed


async def test_a_pass_that_saw_any_moment_of_a_finished_roll_leaves_no_hold_behind(busy):
    give_own_values(busy)
    moments = watch(busy, lambda: dict(busy.kube.objects))
    await busy.declare(EDITED).settle()
    for n, moment in enumerate(list(moments)):
        await pass_on(busy, dict.fromkeys(OBSERVED_KINDS, moment))
        assert has_own_values(await busy.settle()), n
        assert_at_rest(busy, [4, 4, 4])


@pytest.mark.parametrize(("manager", "transfers"), [("Extensible", True), ("Modular", False)])
async def test_the_load_manager_decides_how_a_bundle_is_moved(manager, transfers):
    config = {"loadManagerClassName": f"org.apache.pulsar.broker.loadbalance.{manager}LoadManagerImpl"}
    world = await World().declare(brokers(config=config)).settle()
    assert world.brokers.transfers is transfers


async def test_steps_that_are_asked_for_during_a_reading_are_not_reported_as_done(busy, monkeypatch):
    await begin_emptying(busy)
    await busy.reconcile()
    traffic, sample = busy.controller.memories["shop", "orders"].traffic, busy.brokers.sample
    bundle = busy.brokers.bundles[0]
    steps = [Move(bundle.name, min(bundle.topics), bundle.owner, bundle.owner)]

    async def interrupted(ip):
        traffic.relocate(steps)
        return await sample(ip)

    monkeypatch.setattr(busy.brokers, "sample", interrupted)
    traffic.relocate(steps)
    await traffic.step()
    assert traffic.relocating


async def test_the_cluster_is_not_settled_before_an_added_broker_has_joined(world):
    world.declare({"brokers": {"replicas": 4}})
    for _ in range(30):
        await world.reconcile()
        world.step()
        annotations = [pod["metadata"]["annotations"] for pod in world.kube.all("Pod", "broker")]
        has_joined = sum("pulsar-operator.dev/joined" in each for each in annotations) == 4
        assert has_joined or "Reconciling" in world.holding()
    assert has_joined
