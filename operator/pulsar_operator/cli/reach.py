"""Ways into a cluster's pods that need only a kubeconfig, and that no NetworkPolicy closes."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from pulsar_operator.admin.broker import LOOPBACK
from pulsar_operator.cli.kubectl import Kubectl

MOST_PROCESSES = 32
PIPE = asyncio.subprocess.PIPE


class ReachError(Exception):
    pass


async def _complaint(process: asyncio.subprocess.Process) -> ReachError:
    assert process.stderr
    return ReachError((await process.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2][:200])


class Reach:
    def __init__(self, kubectl: Kubectl) -> None:
        self._kubectl = kubectl
        self.turns = asyncio.Semaphore(MOST_PROCESSES)
        """For callers to take, so that a large cluster does not start hundreds of processes at once."""

    @asynccontextmanager
    async def _running(self, *arguments: str) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(*self._kubectl.command(*arguments), stdout=PIPE, stderr=PIPE)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def output(self, *arguments: str) -> str:
        async with self._running(*arguments) as process:
            assert process.stdout
            text = await process.stdout.read()
            if await process.wait():
                raise await _complaint(process)
        return text.decode(errors="replace")

    @asynccontextmanager
    async def tunnel(self, pod: str, port: int) -> AsyncIterator[int]:
        """Yields a port on this machine's loopback address."""
        async with self._running("port-forward", f"--address={LOOPBACK}", f"pod/{pod}", f":{port}") as process:
            assert process.stdout
            if not (match := re.search(rb":(\d+) ->", await process.stdout.readline())):
                raise await _complaint(process)
            yield int(match[1])
