import asyncio

import pytest

from pulsar_operator.controllers import cluster, lookout
from pulsar_operator.controllers.traffic import Pace
from tests.unit.test_convergence import add_own_certificate
from tests.unit.world import settled

KEY = ("shop", "orders")


async def resting(monkeypatch, spec=None):
    """As one of hundreds, and unchanged for an hour."""
    monkeypatch.setattr(cluster, "REST_SECONDS_PER_CLUSTER", 600)
    monkeypatch.setattr(lookout, "LOOK_SECONDS", 0.001)
    world, woken = add_own_certificate(await settled()), asyncio.Event()
    await (await world.declare(spec).settle()).run(3600, every=120)
    memory = world.controller.memories[KEY]
    memory.last_change, memory.lookout._wake = memory.last_change - 3600, woken.set
    return world, await world.controller.reconcile(KEY), woken


@pytest.mark.parametrize("change", ["a bookie turns read-only", "copies are missing", "a certificate is renewed"])
async def test_what_no_watch_reports_ends_a_rest(monkeypatch, change):
    world, pause, woken = await resting(monkeypatch, {"proxy": {"tlsSecretName": "own-certificate"}})
    await asyncio.sleep(0.05)
    assert (pause, woken.is_set()) == (600, False)
    if "read-only" in change:
        world.pulsar.register(world.record.bookies[0].id, read_only=True)
    elif "copies" in change:
        world.pulsar.under_replicated = True
    else:
        add_own_certificate(world)
    await asyncio.wait_for(woken.wait(), 30)


async def test_a_cluster_with_an_autoscaler_never_rests(monkeypatch):
    _, pause, _ = await resting(monkeypatch, {"brokers": {"autoscale": {"min": 3, "max": 4}}})
    assert pause == cluster.RESYNC_SECONDS


def test_a_crowd_of_calm_clusters_slows_no_reading_of_an_eager_one():
    pace, readers = Pace(), [asyncio.Event() for _ in range(201)]
    pauses = [pace.pause(reader, False, 5) for reader in readers[1:]]
    assert (pauses[0], pauses[-1], pace.pause(readers[0], True, 1)) == (5, 20, 1)
    for reader in readers[2:]:
        pace.leave(reader)
    assert pace.pause(readers[1], False, 5) == 5


async def test_a_listing_finds_an_edit_only_until_a_pass_has_seen_it(world):
    def is_missed():
        resource = world.kube.objects["PulsarCluster", KEY[1]]
        return world.controller.has_missed(KEY, resource["metadata"]["resourceVersion"])

    world.declare({"brokers": {"config": {"dispatchThrottlingRateInMsg": 1000}}})
    assert is_missed()
    await world.settle()
    assert not is_missed()
