"""`replay` and `unsubscribe`. Each shows what it would do, and asks."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import click
from yarl import URL

from pulsar_operator.admin import cursors
from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.cursors import Outlook
from pulsar_operator.admin.resources import Resources, subscription_of
from pulsar_operator.api.declared import ResourceKey, cluster_of, path_of
from pulsar_operator.api.fields import MIB, Object
from pulsar_operator.api.guard import TOPIC_SCHEME
from pulsar_operator.api.names import GROUP, Component, Names
from pulsar_operator.api.observation import secret_data
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.replay import LATEST, Position, read_target
from pulsar_operator.cli.kubectl import Kubectl
from pulsar_operator.cli.reach import Reach, ReachError

Confirm = Callable[[str], bool]


@dataclass(frozen=True)
class Subscription:
    kubectl: Kubectl
    """In the cluster's namespace."""
    cluster: str
    topic: str
    name: str
    declared_by: Object | None


def find(kubectl: Kubectl, cluster: str | None, topic: str, name: str) -> Subscription:
    """A topic without a slash is a PulsarTopic here, by either of its names, or else one in public/default."""
    topic, name = topic.strip().removeprefix(TOPIC_SCHEME), name.strip()
    if not re.fullmatch(r"([^/]+/[^/]+/)?[^/]+", topic):
        raise click.BadParameter("give the name of a PulsarTopic, or TENANT/NAMESPACE/TOPIC", param_hint="TOPIC")
    declared = [
        each for each in kubectl.objects("get", f"pulsartopics.{GROUP}") if cluster in (None, cluster_of(each)[1])
    ]
    found = [each for each in declared if topic in (each["metadata"]["name"], path_of(each))]
    found = found or [each for each in declared if path_of(each).endswith(f"/{topic}")]
    if len({(cluster_of(each), path_of(each)) for each in found}) > 1:
        raise click.BadParameter(
            f"name one of {', '.join(each['metadata']['name'] for each in found)}", param_hint="TOPIC"
        )
    if not found:
        path = topic if "/" in topic else f"public/default/{topic}"
        return Subscription(kubectl, kubectl.cluster(cluster)["metadata"]["name"], path, name, None)
    (namespace, cluster), listed = cluster_of(found[0]), found[0]["spec"].get("subscriptions", [])
    declared_by = found[0] if any(each["name"] == name for each in listed) else None
    return Subscription(kubectl.in_namespace(namespace), cluster, path_of(found[0]), name, declared_by)


@asynccontextmanager
async def _admin(subscription: Subscription) -> AsyncIterator[Resources]:
    kubectl, names = subscription.kubectl, Names(subscription.cluster, "", "")
    selector = ",".join(map("=".join, names.selector(Component.BROKER).items()))
    (secret,), listed = await asyncio.gather(
        asyncio.to_thread(kubectl.objects, "get", "secret", names.admin_secret),
        asyncio.to_thread(kubectl.objects, "get", "pods", f"--selector={selector}"),
    )
    connection, pods = secret_data(secret), {pod.ip: pod.name for pod in map(Pod, listed) if pod.ip and pod.ready}
    port, reach = URL(connection["webServiceUrl"].decode()).port or 0, Reach(kubectl)
    try:
        async with AsyncExitStack() as stack:
            ports = await asyncio.gather(*(stack.enter_async_context(reach.tunnel(pod, port)) for pod in pods.values()))
            api = await stack.enter_async_context(Resources(dict(zip(pods, ports, strict=True))))
            api.use(connection)
            api.brokers = [*pods]
            yield api
    except ReachError as error:
        raise click.ClickException(f"a broker cannot be reached: {error}") from None
    except BrokerError as error:
        raise click.ClickException(f"{error} {error.reason}") from None


async def _partitions(api: Resources, subscription: Subscription) -> int:
    if (partitions := await api.partitions(subscription.topic)) is None:
        raise click.BadParameter(f"{subscription.topic} does not exist in {subscription.cluster}", param_hint="TOPIC")
    return partitions


async def _outlooks(
    api: Resources, subscription: Subscription, paths: list[str], at: Position | datetime
) -> dict[str, Outlook]:
    found = await asyncio.gather(*(cursors.outlook(api, path, subscription.name, at) for path in paths))
    if not any(found):
        known = ", ".join(sorted((await api.stored(subscription.topic))[0])) or "none"
        raise click.BadParameter(f"those of {subscription.topic} are: {known}", param_hint="SUBSCRIPTION")
    outlooks = {path: each for path, each in zip(paths, found, strict=True) if each}
    backlog = sum(each.backlog for each in outlooks.values())
    consumers = max(each.consumers for each in outlooks.values())
    click.echo(
        f"{subscription.name} on {subscription.topic} has a backlog of {backlog} entries, and {consumers} consumers."
    )
    return outlooks


async def _reach(api: Resources, outlooks: dict[str, Outlook], time: datetime) -> str:
    short = [path for path, each in outlooks.items() if not each.reaches and each.afterwards]
    if not short and any(each.reaches for each in outlooks.values()):
        return f"What is stored reaches back to {time:%F %T %Z}."
    if not short:
        return "The topic holds no message."
    oldest = max(await asyncio.gather(*(cursors.oldest_time(api, path) for path in short))).astimezone(UTC)
    return (
        f"What is stored does NOT reach back to {time:%F %T %Z}, but only to {oldest:%F %T %Z}. "
        "Any older message has left the retention."
    )


async def replay(subscription: Subscription, to: str, confirm: Confirm) -> None:
    async with _admin(subscription) as api:
        try:
            target = read_target(to, datetime.now(UTC))
            paths = cursors.partition_paths(subscription.topic, await _partitions(api, subscription), target)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--to") from None
        outlooks = await _outlooks(api, subscription, paths, target.at)
        if target.is_message and not outlooks[paths[0]].reaches:
            raise click.BadParameter(f"{paths[0]} holds no message with that id", param_hint="--to")
        again = sum(max(each.afterwards - each.backlog + each.skipped, 0) for each in outlooks.values())
        skipped = sum(each.skipped for each in outlooks.values())
        entries = sum(each.afterwards for each in outlooks.values())
        size = sum(each.bytes_afterwards for each in outlooks.values())
        click.echo(f"It would have {entries} entries, of about {size / MIB:.1f} MiB. A batch is one entry.")
        click.echo(f"{again} would be delivered again" + f", and up to {skipped} SKIPPED unread" * bool(skipped) + ".")
        if isinstance(target.at, datetime):
            click.echo(await _reach(api, outlooks, target.at.astimezone(UTC)))
        if confirm("Move it?"):
            await asyncio.gather(*(cursors.move(api, path, subscription.name, target.at) for path in outlooks))
            click.echo("Moved. Its consumers reconnect by themselves.")


async def unsubscribe(subscription: Subscription, force: bool, confirm: Confirm) -> None:
    async with _admin(subscription) as api:
        paths = cursors.partition_paths(subscription.topic, await _partitions(api, subscription))
        outlooks = await _outlooks(api, subscription, paths, LATEST)
        if resource := subscription.declared_by:
            raise click.ClickException(f"{ResourceKey.of(resource)} would create it again: remove it there first")
        if any(each.consumers for each in outlooks.values()) and not force:
            raise click.ClickException("stop its consumers, or give --force; they may then subscribe again")
        click.echo(f"{sum(each.backlog for each in outlooks.values())} entries would be DROPPED unread.")
        if confirm("Remove it?"):
            suffix = f"{subscription_of(subscription.name)}?force={str(force).lower()}"
            await asyncio.gather(*(api.delete(path, suffix) for path in outlooks))
            click.echo("Removed.")
