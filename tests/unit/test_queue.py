import asyncio
import time
from collections import Counter
from contextlib import suppress

import pytest

from pulsar_operator.controllers.background import repeat
from pulsar_operator.runtime import queue as queue_module
from pulsar_operator.runtime import workers
from pulsar_operator.runtime.queue import WorkQueue
from pulsar_operator.runtime.tasks import ending_new_tasks


@pytest.fixture
async def run(monkeypatch):
    monkeypatch.setattr(queue_module, "DEBOUNCE_SECONDS", 0.001)
    tasks = []

    def start(reconcile, **options):
        queue = WorkQueue(**options)
        tasks.append(asyncio.create_task(queue.run(reconcile)))
        return queue

    yield start
    for task in tasks:
        task.cancel()


async def test_events_during_a_pass_cause_exactly_one_more(run):
    started, passes = asyncio.Event(), []

    async def reconcile(key):
        passes.append(key)
        started.set()
        await asyncio.sleep(0.01)
        return 1000

    queue = run(reconcile)
    queue.wake(("a", "a"))
    await started.wait()
    for _ in range(50):
        queue.wake(("a", "a"))
    await asyncio.sleep(0.5)
    assert len(passes) == 2


async def test_a_hanging_or_failing_cluster_stalls_no_other_and_no_event_is_needed(run):
    passes, done = Counter(), asyncio.Event()

    async def reconcile(key):
        passes[key[1]] += 1
        if min(passes["good"], passes["failing"]) >= 3:
            done.set()
        if key[1] == "hanging":
            await asyncio.Future()
        if key[1] == "failing":
            raise KeyError
        return None if key[1] == "gone" else 0.001

    queue = run(reconcile)
    for name in ("hanging", "failing", "gone", "good"):
        queue.add(("shop", name))
    await asyncio.wait_for(done.wait(), 30)
    assert (passes["hanging"], passes["gone"]) == (1, 1)


async def test_slow_resources_take_no_worker_from_quick_ones(run, monkeypatch):
    monkeypatch.setattr(queue_module, "SLOW_SECONDS", 0.01)
    passes, hanging, served = Counter(), asyncio.Event(), asyncio.Event()

    async def reconcile(key):
        passes[key] += 1
        if key == ("quick",):
            served.set()
        elif passes[key] > 1:
            hanging.set()
            await asyncio.Future()
        await asyncio.sleep(0.02)
        return 0.001

    monkeypatch.setattr(queue_module, "WORKERS", 1)
    queue = run(reconcile, working=1)
    queue.add(("slow",))
    await hanging.wait()
    queue.add(("quick",))
    await asyncio.wait_for(served.wait(), 30)


@pytest.mark.parametrize(("cpu", "at_once"), [(lambda: 10 * time.monotonic(), 2), (lambda: 0, 4)], ids=["busy", "idle"])
async def test_passes_that_only_wait_let_others_start_up_to_a_limit(run, monkeypatch, cpu, at_once):
    monkeypatch.setattr(workers, "WORKING_SECONDS", 0.001)
    monkeypatch.setattr(time, "process_time", cpu)
    started, answered = asyncio.Queue(), asyncio.Event()

    async def reconcile(key):
        started.put_nowait(key)
        await answered.wait()

    queue = run(reconcile, working=2)
    for number in range(9):
        queue.add((str(number),))
    async with asyncio.timeout(30):
        first = {await started.get() for _ in range(at_once)}
        await asyncio.sleep(0.05)
        assert started.empty()
        answered.set()
        assert len(first | {await started.get() for _ in range(9 - at_once)}) == 9


async def test_an_event_does_not_wait_for_routine_passes(run, monkeypatch):
    monkeypatch.setattr(queue_module, "WORKERS", 1)
    started = asyncio.Queue()

    async def reconcile(key):
        started.put_nowait(key)
        return 3600 if key == ("edited",) else await asyncio.Future()

    queue = run(reconcile, working=1)
    async with asyncio.timeout(30):
        for key in (("edited",), ("routine",)):
            queue.add(key)
            assert await started.get() == key
        queue.wake(("edited",))
        assert await started.get() == ("edited",)


@pytest.mark.parametrize("ticks", range(4))
async def test_an_event_as_the_lease_is_lost_keeps_nothing_running(monkeypatch, ticks):
    monkeypatch.setattr(queue_module, "DEBOUNCE_SECONDS", 0)
    queue, due = WorkQueue(), asyncio.Event()

    async def step(*_):
        return 3600

    tasks = [asyncio.create_task(queue.run(step)), asyncio.create_task(repeat(step, due))]
    queue.add(("a",))
    await asyncio.sleep(0.01)
    queue.wake(("a",))
    due.set()
    for _ in range(ticks):
        await asyncio.sleep(0)
    for task in tasks:
        task.cancel()
    assert not (await asyncio.wait(tasks, timeout=10))[1]


async def test_a_pass_that_swallows_its_cancellation_still_ends_with_the_lease():
    queue, begun, earlier = WorkQueue(), asyncio.Event(), asyncio.all_tasks()

    async def reconcile(key):
        begun.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        return 3600

    async with asyncio.timeout(30), ending_new_tasks():
        running = asyncio.create_task(queue.run(reconcile))
        queue.add(("a",))
        await begun.wait()
    assert (running.cancelled(), asyncio.all_tasks()) == (True, earlier)
