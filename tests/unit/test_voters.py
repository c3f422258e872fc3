"""ZooKeeper's size. The fake fails a test in which two voters change at once, or the new ones have no quorum."""

from tests.unit.world import CLAIM, settled


def servers(count):
    return {"zookeeper": {"replicas": count}}


async def test_three_to_five_to_three_to_five_goes_one_voter_at_a_time_and_restarts_nothing(world):
    before = world.pod_uids()
    for count in (5, 3, 5):
        await world.declare(servers(count)).finish()
        assert sum("zookeeper" in claim["metadata"]["name"] for claim in world.kube.all(CLAIM)) == count
    assert world.pulsar.voter_changes == [4, 5, 4, 3, 4, 5]
    assert before.items() <= world.pod_uids().items()


async def test_from_one_to_three_the_clients_learn_of_the_others():
    world = await settled(servers(1))
    await world.declare(servers(3)).finish()
    assert all("orders-zookeeper-2." in str(pod["spec"]["containers"]) for pod in world.kube.all("Pod"))
    assert (world.pulsar.initialisations, world.holding()) == (1, {"Ready"})


async def test_a_server_that_has_not_copied_the_data_gets_no_vote_and_a_revert_removes_it(world):
    world.frozen = {"orders-zookeeper-3"}
    await world.declare(servers(5)).run(600, every=60)
    assert "orders-zookeeper-3 has not copied" in world.condition("Reconciling")["message"]
    await world.declare().finish()
    assert (world.pulsar.voter_changes, world.deleted(CLAIM)) == ([], ["data-orders-zookeeper-3"])


async def test_a_dead_voter_may_leave_but_no_other_while_it_is_dead():
    world = await settled(servers(5))
    world.frozen = {"orders-zookeeper-0"}
    world.step()
    await world.declare(servers(3)).settle()
    assert world.pulsar.voter_changes == []
    world.frozen = {"orders-zookeeper-4"}
    await world.finish()
    assert world.pulsar.voter_changes == [4, 3]


async def test_the_only_server_gets_new_disks_by_way_of_three():
    world = await settled(servers(1))
    before = world.pod_uids()
    await world.declare({"zookeeper": {"replicas": 1, "replace": world.status["zookeeper"]["members"]}}).finish()
    assert world.pulsar.voter_changes == [2, 3, 2, 1]
    assert before.keys() - dict(before.items() & world.pod_uids().items()).keys() == {"orders-zookeeper-0"}


async def test_a_full_disk_is_replaced_only_while_the_others_have_a_quorum(world):
    world.reports = {f"data-orders-zookeeper-{n}": "DiskFull" for n in (0, 1)}
    await world.run(600, every=60)
    assert (world.deleted(CLAIM), world.condition("Stalled")["reason"]) == ([], "DiskFull")
    del world.reports["data-orders-zookeeper-0"]
    await world.settle()
    await world.finish()
    assert (world.deleted(CLAIM), world.holding()) == (["data-orders-zookeeper-1"], {"Ready"})
