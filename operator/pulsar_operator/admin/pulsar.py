"""All calls to a running Pulsar, behind one object that a test can replace."""

import asyncio

import aiohttp

from pulsar_operator.admin import bookie, broker, zookeeper
from pulsar_operator.admin.brokers import Brokers
from pulsar_operator.admin.canary import Canary
from pulsar_operator.admin.resources import Resources
from pulsar_operator.admin.topics import Topics
from pulsar_operator.api.observation import Verdict
from pulsar_operator.api.stats import BookieSample

ISOLATION_TIMEOUT_SECONDS = 3


async def is_unreachable(ip: str, port: int) -> Verdict:
    """Some network plugins drop a forbidden connection, and others refuse it."""
    try:
        async with asyncio.timeout(ISOLATION_TIMEOUT_SECONDS):
            _, writer = await asyncio.open_connection(ip, port)
    except OSError:
        return Verdict(True)
    writer.close()
    return Verdict(False)


class Pulsar:
    server_state = staticmethod(zookeeper.server_state)
    read_metadata = staticmethod(zookeeper.read_metadata)
    write_metadata = staticmethod(zookeeper.write)
    count_ledgers = staticmethod(zookeeper.count_ledgers)
    can_publish = staticmethod(broker.can_publish)
    brokers = Brokers
    topics = Topics
    resources = Resources
    canary = Canary
    disk_use = staticmethod(bookie.disk_use)
    set_read_only = staticmethod(bookie.set_read_only)
    is_compacting = staticmethod(bookie.is_compacting)
    set_compacting = staticmethod(bookie.set_compacting)
    recovery_hold = zookeeper.RecoveryHold
    is_unreachable = staticmethod(is_unreachable)

    def __init__(self) -> None:
        # Samples are most of a settled operator's work, and a session for each would add a third to it.
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True, limit=0))

    async def bookie_sample(self, ip: str) -> BookieSample | None:
        return await bookie.sample(ip, session=self._session)

    async def aclose(self) -> None:
        await self._session.close()
