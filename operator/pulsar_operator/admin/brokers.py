"""Reads the brokers' load, and moves and splits their bundles."""

import asyncio
import logging
import math
import time
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec
from yarl import URL

from pulsar_operator.admin.broker import READ_SECONDS, BrokerError, decode, topic_path
from pulsar_operator.admin.topics import CLIENTS_BUNDLE, Topics, topics_by_bundle
from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.names import dashed
from pulsar_operator.api.stats import BrokerSample, SubscriptionDetails, Topic

log = logging.getLogger(__name__)

UNLOAD_SECONDS = 65
MOVE_TRIES = 4
CLAIM_PAUSE_SECONDS = 0.05


class _Metrics(msgspec.Struct):
    metrics: dict[str, Any]


class _Ownership(msgspec.Struct):
    is_active: bool


def _share(figures: dict[str, Any], name: str, whole: float | None) -> float | None:
    value = figures.get(name)
    return value / whole if whole and isinstance(value, int | float) and math.isfinite(value) and value >= 0 else None


def sample_of(owned: bytearray, topics: bytearray, metrics: bytearray) -> BrokerSample:
    by_bundle = topics_by_bundle(topics, Topic)
    figures = {name: value for group in decode(metrics, list[_Metrics]) for name, value in group.metrics.items()}
    # A bundle that was just split is still listed for a moment.
    active = (name for name, ownership in decode(owned, dict[str, _Ownership]).items() if ownership.is_active)
    return BrokerSample(
        owned=frozenset(filter(CLIENTS_BUNDLE.fullmatch, active)),
        topics=by_bundle,
        refresh=zlib.crc32(topics),
        cpu=_share(figures, "brk_lb_cpu_usage", 100),
        # What is in use, not what the pool keeps from an earlier burst.
        direct_memory=_share(figures, "brk_default_pool_used", figures.get("jvm_max_direct_memory")),
        uptime=time.time() - (_share(figures, "jvm_start_time", 1000) or time.time()),
    )


class Brokers(Topics):
    def __init__(self, connection: dict[str, bytes], cluster_name: str, transfers: bool) -> None:
        """`transfers` is true under the Extensible load manager, which can give a bundle to a named broker."""
        super().__init__(connection)
        self._cluster_name, self._transfers = cluster_name, transfers
        self._warm: set[str] = set()
        self._warming = asyncio.Lock()

    async def sample(self, ip: str) -> BrokerSample:
        owned = f"brokers/{self._cluster_name}/{quote(await self.broker_id(ip), safe=':')}/ownedNamespaces"
        paths = (owned, "broker-stats/topics", "broker-stats/metrics")
        return sample_of(*[await self.call("GET", ip, f"admin/v2/{path}", READ_SECONDS) for path in paths])

    async def details(self, ip: str, topic: str) -> dict[str, SubscriptionDetails]:
        return (await self.look([ip], topic, consumers=False)).subscriptions

    async def _claim(self, ip: str, topic: str) -> str | None:
        """The owner's dashed address. Under the Modular manager, this broker takes the bundle if nobody has it."""
        with suppress(BrokerError):
            answer = await self.call("GET", ip, f"lookup/v2/topic/{topic_path(topic)}?authoritative=true", READ_SECONDS)
            urls = decode(answer, dict[str, str | None])
            return (URL(urls.get("httpUrlTls") or urls.get("httpUrl") or "").host or "").partition(".")[0]
        return None

    async def _hand_over(self, move: Move, owner: str, destination: str) -> None:
        unload = f"admin/v2/namespaces/{quote(move.bundle)}/unload"
        if self._transfers:
            query = f"destinationBroker={quote(await self.broker_id(destination))}"
            await self.call("PUT", owner, f"{unload}?{query}", UNLOAD_SECONDS)
            return
        # The Modular manager's destinationBroker is a hint that any second client can beat, and that never expires.
        unloading = asyncio.create_task(self.call("PUT", owner, unload, UNLOAD_SECONDS))
        try:
            while not (await asyncio.wait([unloading], timeout=CLAIM_PAUSE_SECONDS))[0]:
                await self._claim(destination, move.topic)
            unloading.result()
        finally:
            unloading.cancel()

    async def _move(self, move: Move, ips: dict[str, str]) -> bool:
        destination, by_label = ips[move.destination], {dashed(ip): ip for ip in ips.values()}
        for tries_left in range(MOVE_TRIES, -1, -1):
            owner = by_label.get(await self._claim(destination, move.topic) or "")
            if owner == destination or not tries_left:
                break
            try:
                if not owner:
                    raise BrokerError("its owner is not known")
                await self._hand_over(move, owner, destination)
            except BrokerError as error:
                log.info("moving %s: %s", move.bundle, error)
                await asyncio.sleep(0.2)
        if owner == destination:
            # This loads the topic, sooner than its clients would after their back-off.
            with suppress(BrokerError):
                await self.details(destination, move.topic)
        return owner == destination

    async def move(self, move: Move, ips: dict[str, str]) -> bool:
        """`ips` has every broker's address, by pod. Returns whether the destination owns the bundle."""
        self._warm &= ips.keys()
        # A JVM takes a second over its first topic, so only one bundle's clients should wait for that.
        async with self._warming:
            if move.destination not in self._warm:
                self._warm.add(move.destination)
                return await self._move(move, ips)
        return await self._move(move, ips)

    async def split(self, split: Split, ip: str) -> bool:
        """Both halves stay where they are, so no client notices."""
        path = f"admin/v2/namespaces/{quote(split.bundle)}/split?splitAlgorithmName=specified_positions_divide"
        try:
            await self.call("PUT", ip, path, UNLOAD_SECONDS, [split.position])
        except BrokerError as error:
            log.info("splitting %s: %s", split.bundle, error)
            return False
        return True
