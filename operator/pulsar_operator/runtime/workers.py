"""How many passes run at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

WORKING_SECONDS = 0.4


class Workers:
    """More working passes would only hold more memory. One that takes longer is waiting, and lets another start."""

    def __init__(self, working: int, most: int) -> None:
        self._all, self._working = asyncio.Semaphore(most), asyncio.Semaphore(working)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._all:
            await self._working.acquire()
            with ExitStack() as place:
                place.callback(self._working.release)
                place.callback(asyncio.get_running_loop().call_later(WORKING_SECONDS, place.close).cancel)
                yield
