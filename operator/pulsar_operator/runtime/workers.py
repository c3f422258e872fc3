"""How many passes run at once."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

WORKING_SECONDS = 0.4
BUSY_CORES = 0.7


async def _leave_when_idle(place: ExitStack) -> None:
    while True:
        began, used = time.monotonic(), time.process_time()
        await asyncio.sleep(WORKING_SECONDS)
        if time.process_time() - used < BUSY_CORES * (time.monotonic() - began):
            place.close()
            return


class Workers:
    """More working passes would only hold more memory. One that lasts beside spare CPU lets another start."""

    def __init__(self, working: int, most: int) -> None:
        self._all, self._working = asyncio.Semaphore(most), asyncio.Semaphore(working)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._all:
            await self._working.acquire()
            with ExitStack() as place:
                place.callback(self._working.release)
                place.callback(asyncio.create_task(_leave_when_idle(place)).cancel)
                yield
