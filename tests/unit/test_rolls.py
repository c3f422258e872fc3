import pytest

from tests.unit.world import is_ready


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
