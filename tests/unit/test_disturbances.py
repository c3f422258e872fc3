"""Each change ends as it would undisturbed: after a crash, on stale reads, and beside a second operator.

No event is ever delivered in these tests, so every run is also one in which all events are dropped.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import pytest

from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api.observation import CLAIM, OBSERVED_KINDS
from pulsar_operator.kube.client import ApiError
from tests.unit.fake_kube import merge
from tests.unit.outcome import outcome
from tests.unit.world import LEAN, World, settled

EXPANDABLE = {"storageClassName": "expandable"}
SINGLE_COPIES = {"quorum": {"ensemble": 1, "write": 1, "ack": 1}, "bookies": {"replicas": 3}}
SEEDS = range(2)


async def bring_up(disturb):
    world = World()
    disturb(world)
    return await (await world.declare().settle()).finish()


async def lose_a_disk(disturb):
    world = await settled()
    disturb(world)
    world.storage.add(*world.record.bookies[:2])
    world.delete_claims("journal-orders-bookie-1")
    await world.settle()
    return await world.finish()


def edit(name, before, after):
    async def scenario(disturb):
        world = await settled(merge(LEAN, before))
        for bookie in world.record.bookies:
            world.storage.add(bookie)
        disturb(world)
        await world.declare(merge(LEAN, after)).settle()
        return await world.finish(every=6)

    return pytest.param(scenario, id=name)


every_scenario = pytest.mark.parametrize(
    "scenario",
    [
        bring_up,
        lose_a_disk,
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


def crash_after(count):
    return lambda world: setattr(world.kube, "crash_after", count)


def stale_reads(seed):
    """Some passes see all kinds, or only a few, as they were up to six passes ago."""

    def disturb(world):
        chance, states = random.Random(seed), []

        async def run_pass(key):
            states.append(dict(world.kube.objects))
            kinds = chance.sample(["PulsarCluster", *OBSERVED_KINDS], chance.choice([0, 0, 1, 3, 10]))
            world.kube.stale = dict.fromkeys(kinds if len(states) < 60 else (), chance.choice(states[-7:]))
            with suppress(ZooKeeperError):
                await despite_conflicts(world.controller.reconcile(key))
            world.kube.stale = {}

        world.run_pass = run_pass

    return disturb


async def despite_conflicts(one_pass):
    try:
        await one_pass
    except ApiError as error:
        assert error.is_stale


class Hesitant:
    """It lets other tasks run before each call."""

    def __init__(self, target, chance):
        self._target, self._chance = target, chance

    def __getattr__(self, name):
        if not asyncio.iscoroutinefunction(method := getattr(self._target, name)):
            return method

        async def call(*arguments, **options):
            for _ in range(self._chance.choice([0, 1, 5, 40])):
                await asyncio.sleep(0)
            return await method(*arguments, **options)

        return call


def second_operator(seed):
    """It ignores the Lease, and each of its passes lasts while the first makes several."""

    def disturb(world):
        chance, first = random.Random(seed), world.controller
        world.restart_operator()
        second, world.controller, passes = world.controller, first, []
        second._kube, second._pulsar = Hesitant(world.kube, chance), Hesitant(world.pulsar, chance)

        async def quietly(controller, key):
            with suppress(ZooKeeperError):
                await despite_conflicts(controller.reconcile(key))

        async def run_pass(key):
            if not passes or (passes[-1].done() and len(passes) < 30):
                passes.append(asyncio.create_task(quietly(second, key)))
            for _ in range(chance.choice([20, 60, 200])):
                await asyncio.sleep(0)
            for each in (each for each in passes if each.done()):
                each.result()
            await quietly(first, key)

        world.run_pass = run_pass

    return disturb


def assert_ends_alike(disturbed, undisturbed, when):
    assert undisturbed.holding() == {"Ready"}
    assert outcome(disturbed) == outcome(undisturbed), when
    assert disturbed.pulsar.initialisations == 1
    assert disturbed.disks == undisturbed.disks, when
    assert set(disturbed.deleted(CLAIM)) <= set(undisturbed.deleted(CLAIM)), when
    assert not Counter(disturbed.deleted("Pod")) - Counter(undisturbed.deleted("Pod")), when


@every_scenario
async def test_a_crash_after_any_write_converges(scenario):
    undisturbed = await scenario(lambda _: None)
    # An Event or the status changes nothing that a crash could leave half done.
    for n, write in enumerate(undisturbed.kube.writes, 1):
        if write[1] not in ("Event", "PulsarCluster"):
            assert_ends_alike(await scenario(crash_after(n)), undisturbed, f"after write {n}: {write}")


@every_scenario
@pytest.mark.parametrize("disturbance", [stale_reads, second_operator])
async def test_acting_on_the_past_converges(scenario, disturbance):
    undisturbed = await scenario(lambda _: None)
    for seed in SEEDS:
        assert_ends_alike(await scenario(disturbance(seed)), undisturbed, f"with seed {seed}")
