"""The work queue: one pass for each resource at a time, with duplicates merged, back-off and a resync."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from prometheus_client import Counter, Histogram

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.zookeeper import ZooKeeperError
from pulsar_operator.controllers.background import wait_at_most
from pulsar_operator.kube.client import ApiError
from pulsar_operator.runtime.workers import Workers

log = logging.getLogger(__name__)
PASSES = Histogram("pulsar_operator_pass_seconds", "How long a pass over one resource took")
FAILURES = Counter("pulsar_operator_pass_failures", "Passes that ended in an error")

WORKERS = 32
SLOW_SECONDS = 2
PASS_TIMEOUT_SECONDS = 60
MAX_BACKOFF_SECONDS = 30
# One change brings a burst of events.
DEBOUNCE_SECONDS = 0.2


Key = TypeVar("Key", bound=tuple[str, ...])


class WorkQueue(Generic[Key]):
    def __init__(self, working: int = WORKERS) -> None:
        self._working = working
        self._due: dict[Key, asyncio.Event] = {}
        self._new: asyncio.Queue[Key] = asyncio.Queue()
        self._workers = WeakValueDictionary[object, Workers]()
        self.lane: Callable[[Key], object] = lambda _: None
        """Each lane has its own workers: for events, for routine passes, and for resources whose last pass was slow."""

    def wake(self, key: Key) -> None:
        if key in self._due:
            self._due[key].set()
        self.add(key)

    def add(self, key: Key) -> None:
        """Take up a resource that is not known yet."""
        if key not in self._due:
            self._due[key] = asyncio.Event()
            self._new.put_nowait(key)

    async def run(self, reconcile: Callable[[Key], Awaitable[float | None]]) -> None:
        async with asyncio.TaskGroup() as loops:
            while True:
                loops.create_task(self._serve(await self._new.get(), reconcile))

    def _workers_for(self, key: Key, last_took: float) -> Workers:
        # After a start, every resource has events.
        is_woken = bool(last_took) and self._due[key].is_set()
        kind = "slow" if last_took > SLOW_SECONDS else "woken" if is_woken else "routine"
        most = min(2 * self._working, WORKERS) if kind == "routine" else WORKERS
        return self._workers.setdefault((self.lane(key), kind), Workers(self._working, most))

    async def _serve(self, key: Key, reconcile: Callable[[Key], Awaitable[float | None]]) -> None:
        due, backoff, took = self._due[key], DEBOUNCE_SECONDS, 0.0
        while True:
            try:
                async with self._workers_for(key, took).turn(), asyncio.timeout(PASS_TIMEOUT_SECONDS):
                    due.clear()
                    started = time.monotonic()
                    try:
                        pause = await reconcile(key)
                    finally:
                        took = time.monotonic() - started
                PASSES.observe(took)
                backoff = DEBOUNCE_SECONDS
            except Exception as error:
                _report(key, error)
                pause = backoff = min(2 * backoff, MAX_BACKOFF_SECONDS)
            if pause is None and not due.is_set():
                del self._due[key]
                return
            await asyncio.sleep(DEBOUNCE_SECONDS)
            await wait_at_most(due, (pause or 0) * random.uniform(0.8, 1))


def _report(key: tuple[str, ...], error: Exception) -> None:
    if isinstance(error, ApiError) and error.is_stale:
        return
    FAILURES.inc()
    expected = isinstance(error, ApiError | BrokerError | ZooKeeperError | TimeoutError)
    log.warning("%s: the pass failed: %r", "/".join(key), error, exc_info=not expected)
