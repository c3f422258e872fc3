"""Makes sure that no work outlives the Lease."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

INSIST_SECONDS = 0.1


@asynccontextmanager
async def ending_new_tasks() -> AsyncIterator[None]:
    """One cancellation is not enough: aiohttp takes it for its own time limit if that expires at the same moment."""
    earlier = asyncio.all_tasks()
    try:
        yield
    finally:
        while running := asyncio.all_tasks() - earlier:
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=INSIST_SECONDS)
