"""Work that is repeated in the background, one run at a time, so that nobody waits for it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from pulsar_operator.controllers.cluster_log import ClusterLog

log = ClusterLog(__name__)
T = TypeVar("T")

# A reading takes up at most a fifth of the time, however much there is to read.
REST = 4
RETRY_SECONDS = 5


class Reading(Generic[T]):
    def __init__(self, clock: Callable[[], datetime], wake: Callable[[], None], rest: int = REST) -> None:
        self._clock, self._wake, self._rest = clock, wake, rest
        self.latest: T | None = None
        self.failure: str | None = None
        self._task: asyncio.Task[None] | None = None
        self._ended: datetime | None = None
        self._took = timedelta()

    async def _renew(self, read: Callable[[], Awaitable[T]]) -> None:
        began = self._clock()
        try:
            self.latest, self.failure = await read(), None
        except Exception as error:
            log.warning("work in the background failed: %s", error)
            self.latest, self.failure = None, str(error)
        self._task, self._ended, self._took = None, self._clock(), self._clock() - began
        self._wake()

    def ask(self, read: Callable[[], Awaitable[T]], pause: timedelta) -> None:
        if not self._task and (not self._ended or self._clock() - self._ended >= max(pause, self._rest * self._took)):
            self._task = asyncio.create_task(self._renew(read))

    def drop(self) -> None:
        if self._task:
            self._task.cancel()
        self.latest = self.failure = self._task = self._ended = None


def job(clock: Callable[[], datetime]) -> Reading[None]:
    """For work that has no result, and needs no rest."""
    return Reading(clock, lambda: None, rest=0)


async def wait_at_most(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def repeat(
    step: Callable[[], Awaitable[float | None]], due: asyncio.Event, after_failure: Callable[[], None] = lambda: None
) -> None:
    """`step` returns the seconds until the next one, or None to wait until `due` is set."""
    while True:
        due.clear()
        try:
            pause = await step()
        except Exception:
            log.exception("work in the background failed")
            after_failure()
            pause = RETRY_SECONDS
        await wait_at_most(due, pause)
