"""Tenants, namespaces, topics, policies and permissions in the admin API. Each is known by its path."""

import asyncio
import random
from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote_plus

from pulsar_operator.admin.broker import Answer, BrokerError, decode, tolerating
from pulsar_operator.admin.topics import Topics
from pulsar_operator.api.declared import is_topic_path
from pulsar_operator.api.fields import Object
from pulsar_operator.api.guard import TOPIC_SCHEME
from pulsar_operator.api.replay import Position
from pulsar_operator.api.stats import Outflow
from pulsar_operator.render.policies import ENDPOINTS, QUOTA_TYPES, TTL

CALL_SECONDS = 20
PARALLEL_CALLS = 32
_ROOTS = ("tenants", "namespaces", "persistent")


def _policy(path: str, field: str) -> str:
    endpoint = ENDPOINTS[field].of_topic if is_topic_path(path) else ENDPOINTS[field].of_namespace
    return f"/{endpoint}?backlogQuotaType={QUOTA_TYPES[field]}" if field in QUOTA_TYPES else f"/{endpoint}"


def subscription_of(name: str) -> str:
    return f"/subscription/{quote(name, safe='')}"


class Resources(Topics):
    # Calls come in bursts, and after a start every cluster has one.
    KEEP_ALIVE_SECONDS = 2
    brokers: Sequence[str] = ()
    """The addresses to call."""

    def __init__(self, tunnels: Mapping[str, int] | None = None) -> None:
        """It gets its connection from `use`."""
        super().__init__({}, tunnels)
        self._turns = asyncio.Semaphore(PARALLEL_CALLS)

    async def _ask(self, method: str, url: str, body: object = None, subject: str = "") -> Answer:
        if not self.brokers:
            raise BrokerError("no broker is Ready")
        async with self._turns:
            ips = random.sample(self.brokers, len(self.brokers))
            return await self.call_owner(method, ips, f"admin/v2/{url}", CALL_SECONDS, body, subject)

    async def ask(self, method: str, path: str, suffix: str = "", body: object = None) -> Answer:
        return await self._ask(method, f"{_ROOTS[path.count('/')]}/{quote(path)}{suffix}", body, path)

    async def read(self, path: str, suffix: str = "") -> Any:
        """None for what is unset, or does not exist."""
        with tolerating(HTTPStatus.NOT_FOUND):
            return decode(answer, object) if (answer := await self.ask("GET", path, suffix)) else None
        return None

    async def create(self, path: str, suffix: str = "", body: object = None) -> None:
        """Someone else may have been first."""
        with tolerating(HTTPStatus.CONFLICT):
            await self.ask("PUT", path, suffix, body)

    async def delete(self, path: str, suffix: str = "") -> None:
        with tolerating(HTTPStatus.NOT_FOUND):
            await self.ask("DELETE", path, suffix)

    async def _listed(self, url: str) -> list[str]:
        with tolerating(HTTPStatus.NOT_FOUND):
            return [name.removeprefix(TOPIC_SCHEME) for name in decode(await self._ask("GET", url), list[str])]
        return []

    async def tenants(self) -> list[str]:
        return await self._listed("tenants")

    async def namespaces(self, tenant: str) -> list[str]:
        return await self._listed(f"namespaces/{quote(tenant)}")

    async def topics_in(self, namespace: str) -> list[str]:
        """Partitions, and the partitioned topics themselves."""
        url = f"persistent/{quote(namespace)}"
        return [*await self._listed(url), *await self._listed(f"{url}/partitioned")]

    async def partitions(self, topic: str) -> int | None:
        """None if there is no such topic. This loads none."""
        found = await self.read(topic, "/partitions")
        return found and int(found["partitions"])

    async def create_topic(self, topic: str, partitions: int) -> None:
        # Each peer declares its own: our token there can create nothing.
        await self.create(topic, *(("/partitions?createLocalTopicOnly=true", partitions) if partitions else ()))

    async def subscribe(self, topic: str, name: str, start: Position) -> None:
        await self.create(topic, subscription_of(name), start.message_id)

    async def delete_topic(self, topic: str) -> None:
        if (partitions := await self.partitions(topic)) is not None:
            await self.delete(topic, f"{'/partitions' if partitions else ''}?force=true")

    async def stored(self, topic: str) -> tuple[set[str], dict[str, str]]:
        """The subscriptions that every partition has, and the properties of a topic without partitions.

        They are read from ZooKeeper, which loads no topic.
        """
        info: Object = decode(await self.ask("GET", topic, "/internal-info"), Object)
        parts = info["partitions"].values() if "partitions" in info else [info]
        cursors = ({unquote_plus(name) for name in part.get("cursors") or ()} for part in parts)
        return set.intersection(*cursors), info.get("properties") or {}

    async def outflow(self, topic: str) -> Outflow:
        """This loads the topic."""
        query = "subscriptionBacklogSize=false&excludePublishers=true&excludeConsumers=true"
        return decode(await self.ask("GET", topic, f"/stats?{query}"), Outflow)

    async def prepare_policies(self, namespace: str) -> None:
        """Gives their topic an owner. A broker that had to look it up would load every topic of its bundle."""
        await self.policy(f"{namespace}/__change_events", TTL)

    async def policy(self, path: str, field: str) -> object:
        if field in QUOTA_TYPES:
            return (await self.read(path, "/backlogQuotaMap") or {}).get(QUOTA_TYPES[field])
        return await self.read(path, _policy(path, field))

    async def set_policy(self, path: str, field: str, body: object) -> None:
        """None removes it."""
        if body is not None and field == TTL and is_topic_path(path):
            await self.ask("POST", path, f"/{TTL}?{TTL}={body}")
        else:
            await self.ask("DELETE" if body is None else "POST", path, _policy(path, field), body)

    async def grants(self, namespace: str) -> dict[tuple[str, str], frozenset[str]]:
        """By path and role, for the namespace and its topics."""
        stored = (await self.read(namespace) or {}).get("auth_policies", {})
        paths = {name.removeprefix(TOPIC_SCHEME): roles for name, roles in stored.get("destination_auth", {}).items()}
        paths[namespace] = stored.get("namespace_auth", {})
        return {(path, role): frozenset(actions) for path, roles in paths.items() for role, actions in roles.items()}

    async def grant(self, path: str, role: str, actions: Iterable[str]) -> None:
        """With no actions it revokes."""
        suffix, body = f"/permissions/{quote(role, safe='')}", sorted(actions)
        await (self.ask("POST", path, suffix, body) if body else self.delete(path, suffix))
