"""Bookie scale-in. World itself fails a test in which a last copy is deleted."""

import pytest

from pulsar_operator.api import znodes
from tests.unit.world import CLAIM, settled

PAUSED = {"annotations": {"pulsar-operator.dev/paused": "true"}}


def replicas(count):
    return {"bookies": {"replicas": count}}


async def stuck_emptying(world):
    """The last of four bookies is read-only, and its ledger does not move."""
    leaver = world.record.bookies[3]
    world.storage.add(leaver, topic="persistent://shop/orders/lonely")
    world.storage.copies = False
    await world.declare(replicas(3)).run(30, every=3)
    assert leaver.id in world.pulsar.children(znodes.READ_ONLY)
    return leaver


async def test_from_twelve_to_ten_the_emptied_bookies_are_the_ones_removed():
    world = await settled(replicas(12))
    bookies = world.record.bookies
    for bookie in bookies:
        world.storage.add(bookie)
    await world.declare(replicas(10)).finish()
    assert world.record.bookies == bookies[:10]
    assert [name.rpartition("-")[2] for name in world.deleted(CLAIM)] == ["11", "11", "10", "10"]
    assert set(world.pulsar.children(znodes.COOKIES)) == set(world.racks["default"]) == {b.id for b in bookies[:10]}
    assert not world.kube.all("Pod", "copier")
    assert "DiskLost" not in world.events()


async def test_a_bookie_that_comes_back_is_a_new_one(world):
    old = world.record.bookies[3]
    await world.declare(replicas(3)).finish()
    await world.declare(replicas(4)).finish()
    assert world.record.bookies[3].port > old.port
    assert world.holding() == {"Ready"}


async def test_no_disk_goes_on_a_timeout_and_the_ledgers_in_the_way_are_named(world):
    await stuck_emptying(world)
    await world.run(30 * 86400, every=86400)
    assert "persistent://shop/orders/lonely" in world.condition("Reconciling")["message"]
    assert (world.deleted(CLAIM), world.holding()) == ([], {"Ready", "Reconciling"})


@pytest.mark.parametrize(
    ("spec", "metadata"),
    [({}, {}), (replicas(3), PAUSED), ({"version": "9.0.0"}, {})],
    ids=["revert", "pause", "refusal"],
)
async def test_it_is_called_off(world, spec, metadata):
    leaver = await stuck_emptying(world)
    await world.declare(spec, **metadata).settle()
    assert leaver.id in world.storage.writable()
    assert not world.kube.all("Pod", "copier")


async def test_it_takes_writes_again_while_too_few_others_do(world):
    leaver = await stuck_emptying(world)
    world.frozen = {"orders-bookie-0", "orders-bookie-1"}
    await world.settle()
    assert leaver.id in world.storage.writable()
    world.frozen, world.storage.copies = set(), True
    await world.finish()
    assert len(world.record.bookies) == 3


async def test_a_scan_from_before_a_restart_proves_nothing(world):
    leaver = world.record.bookies[3]
    world.storage.copies, world.pulsar.under_replicated = False, False
    await world.declare(replicas(3)).until(lambda: world.pulsar.children(znodes.READ_ONLY))
    world.pulsar.under_replicated = True
    await world.run(30, every=3)
    assert "is empty" in world.condition("Reconciling")["message"]
    world.pulsar.under_replicated = False
    world.pulsar.register(leaver.id)
    world.storage.add(leaver)
    await world.settle()
    await world.run(30, every=3)
    assert world.deleted(CLAIM) == []
    assert f"{znodes.COOKIES}/{leaver.id}" in world.pulsar.nodes


async def test_once_its_cookie_is_gone_neither_a_pause_nor_a_revert_makes_it_writable(world):
    leaver = world.record.bookies[3]
    await world.declare(replicas(3)).until(lambda: f"{znodes.COOKIES}/{leaver.id}" not in world.pulsar.nodes, every=3)
    await world.declare(replicas(3), **PAUSED).settle()
    assert leaver.id in world.pulsar.children(znodes.READ_ONLY)
    await world.declare().finish()
    assert world.record.bookies[3].port > leaver.port
    assert world.holding() == {"Ready"}


async def test_it_is_refused_below_the_quorum_or_a_wider_ledger(world):
    await world.declare(replicas(1)).settle()
    assert "needs 2 bookies" in world.condition("Stalled")["message"]
    world.storage.add(*world.record.bookies, topic="persistent://shop/orders/wide")
    await world.declare(replicas(3)).run(15, every=3)
    assert "orders/wide" in world.condition("Stalled")["message"]
    assert len(world.storage.writable()) == 4


async def test_it_is_refused_if_the_data_would_not_fit(world):
    world.storage.used = {bookie.pod: 0.7 for bookie in world.record.bookies}
    world.storage.add(world.record.bookies[3], length=35 * 2**30)
    await world.declare(replicas(3)).settle()
    assert world.condition("Stalled")["reason"] == "DataWouldNotFit"
    assert len(world.storage.writable()) == 4


async def test_a_bookie_that_never_started_just_goes(world):
    world.frozen = {"orders-bookie-4"}
    await world.declare(replicas(5)).settle()
    await world.declare().settle()
    assert (len(world.kube.all("Pod", "bookie")), world.holding()) == (4, {"Ready"})


async def test_a_roll_goes_on_beside_it_and_leaves_the_leaver_alone(world):
    await stuck_emptying(world)
    await world.declare({"bookies": {"replicas": 3, "config": {"a": 1}}}).settle()
    assert sorted(world.deleted("Pod")) == [f"orders-bookie-{n}" for n in range(3)]


async def test_no_roll_or_drain_leaves_one_zone_to_write_to_while_another_zones_bookie_is_emptied(world):
    """Bookies 0 and 3 share a zone."""
    leaver = world.record.bookies[2]
    world.storage.add(leaver)
    world.storage.copies, spec = False, {"bookies": {"replace": [leaver.id]}}
    await world.declare(spec).until(lambda: world.pulsar.children(znodes.READ_ONLY), every=3)
    spec["bookies"]["config"] = {"gcWaitTime": 1000}
    await world.declare(spec).run(200)
    assert world.deleted("Pod") == ["orders-bookie-3"]
    assert world.kube.objects["PodDisruptionBudget", "orders-bookie"]["spec"]["maxUnavailable"] == 0
    world.storage.copies = True
    assert (await world.finish()).holding() == {"Ready"}
