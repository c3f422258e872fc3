"""How many passes run at once."""

import asyncio
import time

from pulsar_operator.controllers.background import wait_at_most

WORKERS = 32
GLANCE_SECONDS = 0.1
BUSY = 0.3
"""Of one core."""


class Workers:
    """While the process is busy, more passes would only hold more memory. While they wait, others may start."""

    def __init__(self, while_busy: int) -> None:
        self._while_busy, self._running = while_busy, 0
        self._line, self._left = asyncio.Lock(), asyncio.Event()

    async def _stays_idle(self) -> bool:
        used = time.process_time()
        self._left.clear()
        await wait_at_most(self._left, GLANCE_SECONDS)
        return not self._left.is_set() and time.process_time() - used < BUSY * GLANCE_SECONDS

    async def __aenter__(self) -> None:
        async with self._line:
            while self._running >= self._while_busy:
                if await self._stays_idle() and self._running < WORKERS:
                    break
            self._running += 1

    async def __aexit__(self, *_: object) -> None:
        self._running -= 1
        self._left.set()
