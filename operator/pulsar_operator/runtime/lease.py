"""Leader election on a Lease. Expiry is judged by each process's own clock, so clocks need not agree."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import OPERATOR
from pulsar_operator.kube.client import ApiError, Kube

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, kube: Kube, namespace: str, holder: str, seconds: int = 30) -> None:
        self._kube, self._namespace, self._holder, self._seconds = kube, namespace, holder, seconds
        self._version: str | None = None
        self._version_since = 0.0
        self._deadline = 0.0

    async def _take(self) -> bool:
        started = time.monotonic()
        lease = await self._kube.get("Lease", self._namespace, OPERATOR)
        spec: Object = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": self._seconds,
            "renewTime": f"{datetime.now(UTC):%FT%T.%fZ}",
        }
        if not lease:
            await self._kube.create(
                {"kind": "Lease", "metadata": {"name": OPERATOR, "namespace": self._namespace}, "spec": spec}
            )
        else:
            if lease["metadata"]["resourceVersion"] != self._version:
                self._version, self._version_since = lease["metadata"]["resourceVersion"], time.monotonic()
            expired = time.monotonic() - self._version_since > lease["spec"].get("leaseDurationSeconds", 0)
            if (lease["spec"].get("holderIdentity") or self._holder) != self._holder and not expired:
                return False
            await self._kube.replace(lease | {"spec": spec})
        # The leader stops well before another may start.
        self._deadline = started + self._seconds * 2 / 3
        return True

    async def acquire(self) -> None:
        while True:
            try:
                if await self._take():
                    return
            except ApiError as error:
                log.log(logging.DEBUG if error.status == 409 else logging.WARNING, "cannot take the Lease: %s", error)
            await asyncio.sleep(self._seconds / 15)

    async def hold(self) -> None:
        """Returns when the Lease can no longer be counted on."""
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    await asyncio.sleep(self._seconds / 10)
                    with suppress(ApiError):
                        if not await self._take():
                            return

    async def release(self) -> None:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(3):
                lease = await self._kube.get("Lease", self._namespace, OPERATOR)
                if lease and lease["spec"].get("holderIdentity") == self._holder:
                    await self._kube.replace(lease | {"spec": {}})
