"""Reads topics' statistics, and reads and sets publish rates."""

import re
from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import quote

from pulsar_operator.admin.broker import READ_SECONDS, BrokerApi, decode, topic_path
from pulsar_operator.api.guard import Rate, is_topic
from pulsar_operator.api.stats import TopicDetails

T = TypeVar("T")

# Heartbeats belong to their broker, and Pulsar's own topics to whichever it chooses.
CLIENTS_BUNDLE = re.compile(r"(?!pulsar/system/|pulsar/[^/]+:\d+/|sla-monitor/)[^/]+/[^/]+/0x\w+")


def topics_by_bundle(answer: bytearray, shape: type[T]) -> dict[str, dict[str, T]]:
    statistics = decode(answer, dict[str, dict[str, dict[str, dict[str, shape]]]])  # type: ignore[valid-type]
    return {
        name: kinds.get("persistent", {}) | kinds.get("non-persistent", {})
        for namespace, bundles in statistics.items()
        for span, kinds in bundles.items()
        if CLIENTS_BUNDLE.fullmatch(name := f"{namespace}/{span}")
    }


def _rate_path(target: str) -> str:
    return f"admin/v2/{topic_path(target) if is_topic(target) else 'namespaces/' + quote(target)}/publishRate"


class Topics(BrokerApi):
    async def topics(self, ip: str, shape: type[T]) -> dict[str, T]:
        """Decoding only `Intake` is several times quicker than all of `Topic`."""
        by_bundle = topics_by_bundle(await self.call("GET", ip, "admin/v2/broker-stats/topics", READ_SECONDS), shape)
        return {name: topic for topics in by_bundle.values() for name, topic in topics.items()}

    async def publish_rate(self, ips: Sequence[str], target: str, is_global: bool = False) -> Rate | None:
        """A topic's global policy holds in all clusters, beneath its local one."""
        answer = await self.call_owner("GET", ips, _rate_path(target) + "?isGlobal=true" * is_global, READ_SECONDS)
        return Rate.model_validate(decode(answer, dict[str, int])) if answer else None

    async def set_publish_rate(self, ips: Sequence[str], target: str, rate: Rate | None) -> None:
        await self.call_owner("POST" if rate else "DELETE", ips, _rate_path(target), READ_SECONDS, rate and rate.dump())

    async def look(self, ips: Sequence[str], topic: str, consumers: bool) -> TopicDetails:
        """This loads the topic."""
        query = f"subscriptionBacklogSize=false&excludePublishers=true&excludeConsumers={str(not consumers).lower()}"
        return decode(
            await self.call_owner("GET", ips, f"admin/v2/{topic_path(topic)}/stats?{query}", READ_SECONDS), TopicDetails
        )
