"""Each change ends as it would undisturbed: after a crash, on stale reads, and beside a second operator.

No event is ever delivered in these tests, so every run is also one in which all events are dropped.
"""

from collections import Counter

import pytest

from pulsar_operator.api.observation import CLAIM
from tests.unit.disturbances import SEEDS, acting_on_the_past, crashes
from tests.unit.fake_kube import merge
from tests.unit.outcome import outcome
from tests.unit.test_restore import SNAPSHOT, backup, reasons, without_zookeeper
from tests.unit.world import LEAN, World, settled

EXPANDABLE = {"storageClassName": "expandable"}
SINGLE_COPIES = {"quorum": {"ensemble": 1, "write": 1, "ack": 1}, "bookies": {"replicas": 3}}


async def bring_up():
    return World().declare()


async def lose_a_disk():
    world = await settled()
    world.storage.add(*world.record.bookies[:2])
    world.delete_claims("journal-orders-bookie-1")
    return world


async def restore():
    return (await without_zookeeper(**LEAN)).declare(backup(snapshot=SNAPSHOT) | LEAN)


def edit(name, before, after):
    async def scenario():
        world = await settled(merge(LEAN, before))
        for bookie in world.record.bookies:
            world.storage.add(bookie)
        return world.declare(merge(LEAN, after))

    return pytest.param(scenario, id=name)


every_scenario = pytest.mark.parametrize(
    "scenario",
    [
        bring_up,
        lose_a_disk,
        restore,
        edit("upgrade", {}, {"version": "4.2.4", "bookies": {"replicas": 2}}),
        edit("scale-in", {"bookies": {"replicas": 3}}, {"bookies": {"replicas": 2}}),
        edit(
            "replacement",
            SINGLE_COPIES,
            merge(SINGLE_COPIES, {"bookies": {"replicas": 2, "replace": ["orders-bookie-0-3181"]}}),
        ),
        edit("growth", {"bookies": {"ledgers": EXPANDABLE}}, {"bookies": {"ledgers": EXPANDABLE | {"size": "1Ti"}}}),
        edit("new-zookeeper-disks", {}, {"zookeeper": {"data": {"size": "20Gi"}}}),
    ],
)


async def to_the_end(world):
    await world.settle()
    is_done = "Reconciling" not in world.holding() and not world.is_disturbed
    return world if is_done else await world.finish(every=6)


def assert_ends_alike(disturbed, calm, when):
    assert calm.holding() == {"Ready"} | ({"Degraded"} if "Restored" in reasons(calm) else set())
    assert (disturbed.holding(), reasons(disturbed)) == (calm.holding(), reasons(calm)), when
    assert outcome(disturbed) == outcome(calm), when
    assert disturbed.pulsar.initialisations == 1
    assert disturbed.disks == calm.disks, when
    assert set(disturbed.deleted(CLAIM)) <= set(calm.deleted(CLAIM)), when
    assert not Counter(disturbed.deleted("Pod")) - Counter(calm.deleted("Pod")), when


@every_scenario
async def test_a_crash_after_any_write_converges(scenario):
    calm = await scenario()
    wrecks = await crashes(calm, to_the_end)
    assert wrecks
    for wreck in wrecks:
        when = f"after write {len(wreck.kube.writes)}: {wreck.kube.writes[-1]}"
        assert_ends_alike(await to_the_end(wreck), calm, when)


@every_scenario
@acting_on_the_past
async def test_acting_on_the_past_converges(scenario, disturbance):
    calm = await to_the_end(await scenario())
    for seed in SEEDS:
        world = await scenario()
        disturbance(seed)(world)
        assert_ends_alike(await to_the_end(world), calm, f"with seed {seed}")
