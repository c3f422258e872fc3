"""Reads and writes ZooKeeper. kazoo blocks, so each visit runs in a thread and has a session of its own."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, TypeVar

from kazoo.client import KazooClient
from kazoo.exceptions import KazooException, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError

from pulsar_operator.admin.ledgers import read_ledger
from pulsar_operator.api import znodes
from pulsar_operator.api.actions import CreateNodes, DeleteNode, MetadataAction, SetNode, SetVoters
from pulsar_operator.api.ledgers import Survey
from pulsar_operator.api.names import ZOOKEEPER_PORT
from pulsar_operator.api.observation import Metadata, Node, ZooKeeperServer

# A server that has just started, on a busy node, can take several seconds over its first session.
TIMEOUT_SECONDS = 10
T = TypeVar("T")


class ZooKeeperError(Exception):
    pass


async def server_state(ip: str) -> ZooKeeperServer | None:
    """None unless the server is part of a quorum."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS / 3):
            reader, writer = await asyncio.open_connection(ip, ZOOKEEPER_PORT)
            try:
                writer.write(b"mntr")
                answer = (await reader.read()).decode(errors="replace")
            finally:
                writer.close()
    except OSError:
        return None
    figures = dict(
        re.findall(r"^zk_(server_state|synced_followers|synced_non_voting_followers)\t(\w+)", answer, re.MULTILINE)
    )
    if "server_state" not in figures:
        return None
    voting = int(figures.get("synced_followers", 0)) - int(figures.get("synced_non_voting_followers", 0))
    return ZooKeeperServer(figures["server_state"] == "leader", voting)


async def _visit(ip: str, work: Callable[[Any], T]) -> T:
    def in_session() -> T:
        # With no retries, a server that stops answering fails the pending call instead of holding the thread.
        host = f"[{ip}]" if ":" in ip else ip
        client = KazooClient(f"{host}:{ZOOKEEPER_PORT}", timeout=TIMEOUT_SECONDS, connection_retry={"max_tries": 0})
        try:
            client.start(TIMEOUT_SECONDS)
            return work(client)
        except (KazooException, KazooTimeoutError) as error:
            raise ZooKeeperError(f"ZooKeeper at {ip}: {error!r}") from None
        finally:
            client.stop()
            client.close()

    return await asyncio.to_thread(in_session)


def _children(client: Any, path: str) -> list[str]:
    try:
        return list(client.get_children(path))
    except NoNodeError:
        return []


def _nodes(client: Any, paths: list[str]) -> dict[str, Node]:
    found = {}
    for path, pending in [(path, client.get_async(path)) for path in paths]:
        with suppress(NoNodeError):
            data, stat = pending.get()
            found[path] = Node(data or b"", stat.version, stat.mzxid, datetime.fromtimestamp(stat.last_modified, UTC))
    return found


def _leaves(client: Any, path: str, branch: str, leaf: str) -> Iterator[list[str]]:
    """The ledger znodes under `path`, one directory at a time. Emptied directories can stay behind."""
    children = _children(client, path)
    if leaves := [f"{path}/{child}" for child in children if re.fullmatch(leaf, child)]:
        yield leaves
    for child in children:
        if re.fullmatch(branch, child):
            yield from _leaves(client, f"{path}/{child}", branch, leaf)


async def read_metadata(ip: str) -> Metadata:
    def read(client: Any) -> Metadata:
        clusters = _children(client, znodes.CLUSTERS)
        kept = [
            znodes.INSTANCE_ID,
            znodes.RECOVERY_DELAY,
            znodes.RACKS,
            znodes.VOTERS,
            znodes.DYNAMIC_SETTINGS,
            *map(znodes.isolation_policies, clusters),
            *(f"{znodes.CLUSTERS}/{name}" for name in clusters),
        ]
        writable = [f"{znodes.WRITABLE}/{name}" for name in _children(client, znodes.WRITABLE) if name != "readonly"]
        nodes = _nodes(client, writable + kept)
        voters = nodes.pop(znodes.VOTERS).data.decode()
        return Metadata(
            instance_id=nodes[znodes.INSTANCE_ID].data.decode() if znodes.INSTANCE_ID in nodes else None,
            clusters=frozenset(clusters),
            cookies=frozenset(_children(client, znodes.COOKIES)),
            writable={PurePosixPath(path).name: nodes.pop(path).modified for path in writable if path in nodes},
            read_only=frozenset(_children(client, znodes.READ_ONLY)),
            under_replicated=any(_leaves(client, znodes.UNDER_REPLICATED, "[0-9a-f]{4}", r"urL\d+")),
            has_auditor=bool(client.exists(znodes.AUDITOR)),
            voters=voters.count(":participant"),
            voters_version=int(voters.rpartition("version=")[2], 16),
            nodes=nodes,
        )

    return await _visit(ip, read)


async def count_ledgers(ip: str, survey: Survey) -> None:
    def scan(client: Any) -> None:
        client.sync(znodes.LEDGERS)
        for paths in _leaves(client, znodes.LEDGERS, r"\d+", r"L\d+"):
            survey.count(read_ledger(path, node.data) for path, node in _nodes(client, paths).items())

    await _visit(ip, scan)


def _create(client: Any, nodes: dict[str, bytes]) -> None:
    parents = {str(parent) for path in nodes for parent in PurePosixPath(path).parents if parent.name}
    existing = _nodes(client, [*parents, *nodes])
    if znodes.INSTANCE_ID in existing:
        raise ZooKeeperError("the metadata exists already")
    transaction = client.transaction()
    for path in sorted(parents.union(nodes).difference(existing)):
        transaction.create(path, nodes.get(path, b""))
    _commit(transaction)


def _commit(transaction: Any) -> None:
    if failures := [result for result in transaction.commit() if isinstance(result, Exception)]:
        raise ZooKeeperError(f"the transaction was rolled back: {set(map(repr, failures))}")


async def write(ip: str, action: MetadataAction) -> None:
    def perform(client: Any) -> None:
        match action:
            case CreateNodes(nodes):
                _create(client, nodes)
            case SetNode(path, data, version):
                client.set(path, data, version)
            case DeleteNode(path, only_with):
                transaction = client.transaction()
                transaction.check(only_with or path, -1)
                transaction.delete(path)
                _commit(transaction)
            case SetVoters(servers, version):
                client.reconfig(None, None, ",".join(servers), version)

    await _visit(ip, perform)
