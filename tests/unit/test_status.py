import dataclasses

import pytest

from tests.unit.world import ENVIRONMENT, World


async def test_ready_waits_for_a_published_message():
    world = World()
    world.pulsar.publishes = False
    await world.declare().settle()
    assert world.status["brokers"]["ready"] == "3/3"
    assert world.condition("Ready")["reason"] == "PublishFailed"
    assert "CanPublish" not in world.events()


async def test_a_clean_start_raises_no_warning(world):
    assert sorted(world.events()) == ["CanPublish", "MetadataInitialised"]


@pytest.mark.parametrize(
    ("frozen", "holding", "reason"),
    [
        (["bookie-0"], {"Ready", "Degraded", "Reconciling"}, "CanPublish"),
        (["zookeeper-0"], {"Ready", "Degraded", "Reconciling"}, "CanPublish"),
        (["bookie-0", "bookie-1", "bookie-2"], {"Reconciling"}, "TooFewBookies"),
        (["zookeeper-0", "zookeeper-1"], {"Reconciling"}, "NoZooKeeperQuorum"),
    ],
)
async def test_conditions_follow_what_is_down(world, frozen, holding, reason):
    world.frozen = {f"orders-{name}" for name in frozen}
    await world.settle()
    assert (world.holding(), world.condition("Ready")["reason"]) == (holding, reason)
    assert world.deleted("Pod") == []
    world.frozen = set()
    await world.settle()
    assert world.holding() == {"Ready"}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"image": "missing"}, "cannot pull missing"),
        (
            {"bookies": {"journal": {"storageClassName": "typo"}}},
            "spec.bookies.journal.storageClassName: the storage class typo",
        ),
        ({"brokers": {"resources": {"requests": {"cpu": 64}}}}, "cannot be scheduled: 0/3 nodes"),
        ({"bookies": {"jvmOptions": ["-Xcrash"]}}, "kubectl logs --previous orders-bookie-0"),
        ({"maxMessageSize": "64Mi"}, "The smallest limit that works is"),
        ({"brokers": {"config": {"a": {"b": "hunter2"}}}}, "spec.brokers.config: a must be a string"),
        ({"brokers": {"config": {"PULSAR_PREFIX_a": 1}}}, "without PULSAR_PREFIX_"),
        ({"zookeeper": {"config": {"server.4": "x"}}}, "remove server.4"),
        ({"bookies": {"config": {"bookiePort ": 1}}}, "may hold only letters"),
        ({"bookies": {"config": {"journalMaxMemorySizeMb": "1Gi"}}}, "journalMaxMemorySizeMb must be a whole number"),
        ({"autoRecovery": {"config": {"lostBookieRecoveryDelay": "5m"}}}, "whole number of seconds"),
        ({"brokers": {"resources": {"requests": {"memory": "4Gi"}, "limits": {"memory": "2Gi"}}}}, "lower it to 2Gi"),
    ],
)
async def test_what_blocks_bring_up_is_named(spec, named):
    world = await World().declare(spec).settle()
    assert world.condition("Ready")["status"] == "False"
    assert named in world.condition("Ready")["message"]
    assert "hunter2" not in str(world.status)


async def test_a_policy_that_nothing_enforces_is_reported():
    world = World()
    world.pulsar.enforces_policies = False
    await world.declare().settle()
    assert world.condition("StorageIsolated")["reason"] == "NotEnforced"
    assert "NotEnforced" in world.events()


@pytest.mark.parametrize("serves_others", [True, False])
async def test_a_cluster_in_the_operators_namespace_is_refused_if_it_serves_others(serves_others):
    environment = dataclasses.replace(ENVIRONMENT, serves_other_namespaces=serves_others)
    world = await World("operators", environment).declare().settle()
    assert world.holding() == ({"Stalled"} if serves_others else {"Ready"})
    assert bool(world.kube.all("Pod")) != serves_others


@pytest.mark.parametrize(
    ("kind", "name"), [("Secret", "orders-admin"), ("Secret", "orders-keys"), ("ConfigMap", "orders-identity")]
)
async def test_someone_elses_object_of_the_same_name_is_left_alone(kind, name):
    world = World()
    theirs = world.kube.put({"kind": kind, "metadata": {"name": name}, "data": {"password": "eA=="}})
    await world.declare().settle()
    assert world.condition("Stalled")["reason"] == "NameTaken"
    assert world.kube.objects[kind, name] == theirs
