from datetime import timedelta

import pytest

from pulsar_operator.api import znodes
from tests.unit.fake_kube import merge
from tests.unit.world import is_ready, settled


def restarted(world, before):
    return {name.split("-")[1] for name, uid in before.items() if world.pod_uids().get(name) != uid}


@pytest.mark.parametrize(
    ("spec", "tiers"),
    [
        ({"brokers": {"config": {"a": 1}}}, {"broker"}),
        ({"bookies": {"config": {"a": 1}}}, {"bookie"}),
        ({"zookeeper": {"config": {"a": 1}}}, {"zookeeper"}),
        ({"brokers": {"replicas": 9}, "bookies": {"replicas": 7}, "autoRecovery": {"replicas": 2}}, set()),
        ({"bookies": {"resources": {"limits": {"memory": "2048Mi"}, "requests": {"cpu": 0.25}}}}, set()),
    ],
)
async def test_only_what_changed_restarts(world, spec, tiers):
    before = world.pod_uids()
    await world.declare(spec, labels={"team": "shop"}).settle()
    assert restarted(world, before) == tiers


async def test_tiers_roll_in_order_one_pod_at_a_time_with_the_leader_last(world):
    world.declare({"version": "4.2.4"})
    order = []
    for _ in range(100):
        await world.reconcile()
        world.step()
        updated = {
            pod["spec"]["containers"][0]["name"]
            for pod in world.kube.all("Pod")
            if "4.2.4" in pod["spec"]["containers"][0]["image"]
        }
        order += sorted(updated - set(order))
        brokers = world.kube.all("Pod", "broker")
        assert sum(map(is_ready, brokers)) >= 3
        assert len(brokers) <= 4
    assert order == ["zookeeper", "bookie", "autorecovery", "broker"]
    assert [name.removeprefix("orders-") for name in world.deleted("Pod")] == [
        *(f"zookeeper-{n}" for n in (1, 0, 2)),
        *(f"bookie-{n}" for n in (3, 2, 1, 0)),
    ]
    assert world.most_storage_pods_down == 1
    assert world.holding() == {"Ready"}


async def test_no_bookie_restarts_while_copies_are_missing(world):
    world.pulsar.under_replicated = True
    await world.declare({"bookies": {"config": {"a": 1}}}).settle()
    assert world.deleted("Pod") == []
    assert "short of copies" in world.condition("Reconciling")["message"]
    world.pulsar.under_replicated = False
    await world.settle()
    assert len(world.deleted("Pod")) == 4


async def test_no_old_broker_stops_for_a_new_one_that_cannot_publish(world):
    before = world.pod_uids()
    world.pulsar.publishes = False
    await world.declare({"brokers": {"config": {"a": 1}}}).settle()
    assert restarted(world, before) == set()
    assert "cannot publish" in world.condition("Reconciling")["message"]


async def test_a_hand_edit_of_a_stateful_set_is_undone_and_restarts_nothing(world):
    live = world.kube.objects["StatefulSet", "orders-bookie"]
    containers = [live["spec"]["template"]["spec"]["containers"][0] | {"image": "other"}]
    world.kube.edit("StatefulSet", "orders-bookie", {"spec": {"template": {"spec": {"containers": containers}}}})
    world.step()
    await world.settle()
    assert world.kube.objects["StatefulSet", "orders-bookie"]["spec"] == live["spec"]
    assert world.deleted("Pod") == []


@pytest.mark.parametrize("value", ["true", "True", " TRUE\n"])
async def test_while_paused_only_status_is_written(world, value):
    del world.kube.objects["Service", "orders-broker"]
    await world.declare({"version": "4.2.4"}, annotations={"pulsar-operator.dev/paused": value}).settle()
    assert {kind for _, kind, _ in world.kube.writes} == {"PulsarCluster"}
    assert world.condition("Reconciling")["reason"] == "Paused"


async def test_a_bad_edit_does_not_spread_to_pods_that_are_down_for_another_reason(world):
    await world.declare({"image": "missing"}).settle()
    before = world.pod_uids()
    world.crashing = {
        uid for name, uid in before.items() if name.endswith(("zookeeper-0", "bookie-0")) or "broker" in name
    }
    await world.settle()
    assert restarted(world, before) == set()


async def test_an_edit_that_may_be_the_cure_does_not_wait_for_storage_to_heal(world):
    before = world.pod_uids()
    world.pulsar.under_replicated = True
    await world.declare({tier: {"config": {"a": 1}} for tier in ("bookies", "autoRecovery", "brokers")}).settle()
    assert restarted(world, before) == {"autorecovery", "broker"}


async def test_no_broker_takes_larger_messages_before_every_bookie_does(world):
    before = world.pod_uids()
    world.pulsar.under_replicated = True
    await world.declare({"maxMessageSize": "8Mi", "brokers": {"replicas": 4}}).settle()
    assert restarted(world, before) == set()
    assert len(world.ready_brokers()) == 4
    assert len({pod["owner"] for pod in world.kube.all("Pod", "broker")}) == 1


async def test_while_tls_is_being_switched_the_service_keeps_the_old_ports(world):
    def ports():
        return {port["port"] for port in world.kube.objects["Service", "orders-broker"]["spec"]["ports"]}

    await world.declare({"security": {"tls": {"enabled": False}}, "brokers": {"jvmOptions": ["-Xcrash"]}}).settle()
    assert ports() == {6650, 8080, 6651, 8443}
    await world.declare({"security": {"tls": {"enabled": False}}}).settle()
    assert ports() == {6650, 8080}


async def test_a_webhook_that_rewrites_images_causes_no_loop_and_blocks_no_roll(world):
    def use_mirror(obj):
        for container in obj.get("spec", {}).get("template", {}).get("spec", {}).get("containers", []):
            container["image"] = f"mirror/{container['image']}"
        return obj

    world.kube.webhook = use_mirror
    await world.declare({"version": "4.2.4"}).settle()
    assert world.holding() == {"Ready"}
    assert {pod["spec"]["containers"][0]["image"] for pod in world.kube.all("Pod")} == {
        "mirror/apachepulsar/pulsar:4.2.4"
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"config": {"gcWaitTime": 1, "password": "hunter2"}}, "gcWaitTime, password"),
        ({"jvmOptions": ["-Da=hunter2"]}, "JVM flags"),
        ({"resources": {"requests": {"cpu": "300m"}}}, "resources"),
        ({"podTemplate": {"spec": {"priorityClassName": "high"}}}, "the pod template"),
    ],
)
async def test_a_restart_gives_its_reason_but_no_value(world, change, reason):
    await world.declare({"bookies": change}).settle()
    messages = {
        event["message"].partition(": ")[2] for event in world.kube.all("Event") if event["reason"] == "Restarting"
    }
    assert messages == {reason}


async def test_no_bookie_restarts_that_an_ensemble_needs(world):
    for bookie in world.record.bookies[:2]:
        world.pulsar.register(bookie.id, read_only=True)
    world.after_step = lambda: [
        world.pulsar.register(b.id, True) for b in world.record.bookies[:2] if b.id in world.storage.writable()
    ]
    await world.declare({"bookies": {"config": {"a": 1}}}).settle()
    assert sorted(world.deleted("Pod")) == ["orders-bookie-0", "orders-bookie-1"]
    assert "only 2 bookies are writable" in world.condition("Reconciling")["message"]
    assert budget(world, "bookie") == 0


async def test_recovery_is_held_off_for_the_roll_alone():
    impatient = {"autoRecovery": {"config": {"lostBookieRecoveryDelay": 0}}}
    world, delays = await settled(impatient), set()

    def note_delay():
        if len(world.storage.registered()) < 4:
            delays.add(world.pulsar.nodes[znodes.RECOVERY_DELAY].data)

    world.after_step = note_delay
    await world.declare(impatient | {"bookies": {"config": {"a": 1}}}).settle()
    assert (delays, world.pulsar.nodes[znodes.RECOVERY_DELAY].data) == ({b"300"}, b"0")


def budget(world, component):
    return world.kube.objects["PodDisruptionBudget", f"orders-{component}"]["spec"]["maxUnavailable"]


async def test_no_eviction_while_copies_are_missing_though_every_pod_is_ready(world):
    assert (budget(world, "bookie"), budget(world, "zookeeper")) == (1, 1)
    world.pulsar.under_replicated = True
    await world.settle()
    assert (budget(world, "bookie"), budget(world, "zookeeper")) == (0, 1)
    assert "drain has to wait" in world.condition("Degraded")["message"]
    world.pulsar.under_replicated = False
    await world.settle()
    assert budget(world, "bookie") == 1


async def test_evictions_are_refused_a_pass_before_a_restart(world):
    await world.declare({"bookies": {"config": {"a": 1}}}).until(lambda: budget(world, "bookie") == 0)
    assert world.deleted("Pod") == []


def tonight(world):
    start = world.kube.now + timedelta(hours=5)
    return {"maintenanceWindows": [{"cron": f"{start.minute} {start.hour} * * *", "duration": "1h"}]}


@pytest.mark.parametrize(
    "change",
    [
        {"version": "4.2.4"},
        {"brokers": {"config": {"a": 1}}},
        {"autoRecovery": {"config": {"a": 1}}},
        {"bookies": {"ledgers": {"storageClassName": "nvme"}}},
        {"zookeeper": {"data": {"size": "20Gi"}}},
    ],
    ids=str,
)
async def test_what_repairs_nothing_waits_for_the_window_while_scaling_goes_on(world, change):
    before, spec = world.pod_uids(), merge(tonight(world) | change, {"brokers": {"replicas": 4}})
    await world.declare(spec).settle()
    await world.run(4 * 3600, every=1800)
    assert (restarted(world, before), len(world.ready_brokers()), world.holding()) == (set(), 4, {"Ready"})
    assert "maintenance window at" in world.condition("Reconciling")["message"]
    assert (budget(world, "bookie"), budget(world, "zookeeper")) == (1, 1)
    world.advance(3600)
    await world.finish()
    assert restarted(world, before)
    assert world.condition("Reconciling")["reason"] == "Settled"


@pytest.mark.parametrize(("tier", "component"), [("bookies", "bookie"), ("brokers", "broker")])
async def test_a_repair_does_not_wait_for_the_window(world, tier, component):
    world.crashing = {world.kube.all("Pod", component)[0]["metadata"]["uid"]}
    world.step()
    await world.declare(tonight(world) | {tier: {"config": {"a": 1}}}).settle()
    assert world.holding() == {"Ready"}
    assert all(map(is_ready, world.kube.all("Pod")))


async def test_a_revocation_does_not_wait_for_the_window(world):
    before = world.pod_uids()
    await world.declare(tonight(world) | {"security": {"authentication": {"adminTokenRevision": "2"}}}).finish()
    assert restarted(world, before) == {"broker"}


async def test_drains_stay_gated_while_the_spec_is_refused(world):
    world.pulsar.under_replicated = True
    await world.declare({"version": "9.0.0"}).settle()
    assert budget(world, "bookie") == 0
    world.pulsar.under_replicated = False
    await world.settle()
    assert budget(world, "bookie") == 1


async def test_a_bookie_that_has_no_node_yet_does_not_count_as_a_spare():
    world = await settled({"bookies": {"replicas": 2}})
    await world.declare(
        {"bookies": {"replicas": 3, "journal": {"storageClassName": "typo"}, "config": {"a": 1}}}
    ).settle()
    assert world.deleted("Pod") == []


async def test_no_other_tier_moves_while_a_bookie_is_stopping(world):
    before = world.pod_uids()
    world.declare({tier: {"config": {"a": 1}} for tier in ("bookies", "autoRecovery", "brokers")})
    await world.reconcile()
    world.step()
    world.kube.edit("Pod", "orders-bookie-3", {"metadata": {"deletionTimestamp": world.kube.now.isoformat()}})
    await world.reconcile()
    world.step()
    assert restarted(world, before) == {"bookie"}
    assert len(world.broker_names()) == 3
