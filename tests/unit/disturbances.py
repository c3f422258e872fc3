"""What can befall the operator at work. A disturbance is a function that is given the world before the work begins."""

import asyncio
import random
from contextlib import nullcontext, suppress

import pytest

from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.api.observation import OBSERVED_KINDS
from pulsar_operator.kube.client import ApiError
from tests.unit.world import TICK_SECONDS

SEEDS = range(2)


def undisturbed(world):
    pass


def crash_after(count):
    return lambda world: setattr(world.kube, "crash_after", count)


def crash_points(writes):
    """An Event or the status changes nothing that a crash could leave half done."""
    return [n for n, (_, kind, _) in enumerate(writes, 1) if kind not in ("Event", "PulsarCluster")]


async def crashes(world, work):
    """Does `work`. Returns the world as a crash after each write would have left it, with a new operator."""
    wrecks = []

    def note_wreck():
        if len(world.kube.writes) in crash_points(world.kube.writes):
            wrecks.append(world.copy())

    world.kube.after_write = note_wreck
    await work(world)
    for wreck in wrecks:
        wreck.kube.after_write = lambda: None
        wreck.restart_operator()
        wreck.advance(TICK_SECONDS)
        wreck.step()
    return wrecks


async def _despite_conflicts(one_pass):
    try:
        with suppress(ZooKeeperError):
            await one_pass
    except ApiError as error:
        assert error.is_stale


async def pass_on(world, stale):
    """One pass that reads these kinds from those earlier states."""
    world.kube.stale = stale
    await _despite_conflicts(world.controller.reconcile((world.namespace, "orders")))
    world.kube.stale = {}


def stale_reads(seed):
    """Some passes see all kinds, or only a few, as they were up to six passes ago."""

    def disturb(world):
        chance, states = random.Random(seed), []

        async def run_pass(key):
            states.append(dict(world.kube.objects))
            kinds = chance.sample(["PulsarCluster", *OBSERVED_KINDS], chance.choice([0, 0, 1, 3, 10]))
            await pass_on(world, dict.fromkeys(kinds if len(states) < 60 else (), chance.choice(states[-7:])))

        world.run_pass = run_pass

    return disturb


class _Hesitant:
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


class _HesitantPulsar(_Hesitant):
    def brokers(self, *access):
        return nullcontext(_Hesitant(self._target.brokers, self._chance))

    def topics(self, connection):
        return nullcontext(_Hesitant(self._target.topics, self._chance))


def second_operator(seed, passes=30):
    """It ignores the Lease, and each of its passes lasts while the first makes several. After the last, it stops."""

    def disturb(world):
        chance, begun = random.Random(seed), []
        second = world.new_operator(_Hesitant(world.kube, chance), _HesitantPulsar(world.pulsar, chance))
        world.rivals.append(second)

        async def rival_pass(key):
            await _despite_conflicts(second.reconcile(key))
            if memory := second.memories.get(key):
                await memory.traffic.step()
            if len(begun) == passes:
                second.stop()

        async def run_pass(key):
            if not begun or (begun[-1].done() and len(begun) < passes):
                begun.append(asyncio.create_task(rival_pass(key)))
            for _ in range(0 if begun[-1].done() else chance.choice([20, 60, 200])):
                await asyncio.sleep(0)
            for each in (each for each in begun if each.done()):
                each.result()
            await _despite_conflicts(world.controller.reconcile(key))

        world.run_pass = run_pass

    return disturb


acting_on_the_past = pytest.mark.parametrize("disturbance", [stale_reads, second_operator])
