"""Reads and writes ZooKeeper. kazoo blocks, so each visit runs in a thread and has a session of its own."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterator, Sequence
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
HOLD_SESSION_SECONDS = 30
T = TypeVar("T")


class ZooKeeperError(Exception):
    pass


def _figure(answer: str, *names: str) -> float:
    """Each metrics provider has its own spelling."""
    found = re.search(rf"\nzk_(?:{'|'.join(map(re.escape, names))})\t([0-9.E]+)\n", answer)
    return float(found[1]) if found else 0


def server_of(answer: str) -> ZooKeeperServer | None:
    if not (state := re.search(r"^zk_server_state\t(\w+)", answer, re.MULTILINE)):
        return None
    return ZooKeeperServer(
        is_leader=state[1] == "leader",
        synced_followers=int(_figure(answer, "synced_followers") - _figure(answer, "synced_non_voting_followers")),
        outstanding=_figure(answer, "outstanding_requests"),
        znodes=_figure(answer, "znode_count"),
        ledger_writes=_figure(answer, 'write_per_namespace_count{key="ledgers"}', "cnt_ledgers_write_per_namespace"),
        syncs=_figure(answer, "fsynctime_count", "cnt_fsynctime"),
        sync_milliseconds=_figure(answer, "fsynctime_sum", "sum_fsynctime"),
    )


async def server_state(ip: str, port: int = ZOOKEEPER_PORT) -> ZooKeeperServer | None:
    """None unless the server is part of a quorum."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS / 3):
            reader, writer = await asyncio.open_connection(ip, port)
            try:
                writer.write(b"mntr")
                if port != ZOOKEEPER_PORT:
                    # A tunnel passes on the end of the answer a second late, unless both directions have ended.
                    writer.write_eof()
                return server_of((await reader.read()).decode(errors="replace"))
            finally:
                writer.close()
    except OSError:
        return None


def _address(ip: str, port: int = ZOOKEEPER_PORT) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


def _end(client: Any) -> None:
    client.stop()
    client.close()


async def _visit(ip: str, work: Callable[[Any], T], port: int = ZOOKEEPER_PORT, seconds: float = TIMEOUT_SECONDS) -> T:
    def in_session() -> T:
        # With no retries, a server that stops answering fails the pending call instead of holding the thread.
        client = KazooClient(_address(ip, port), timeout=TIMEOUT_SECONDS, connection_retry={"max_tries": 0})
        try:
            client.start(seconds)
            return work(client)
        except (KazooException, KazooTimeoutError) as error:
            raise ZooKeeperError(f"ZooKeeper at {ip}: {error!r}") from None
        finally:
            _end(client)

    return await asyncio.to_thread(in_session)


class RecoveryHold:
    """Switches auto-recovery off with a znode that goes with this session, and so with an operator that dies."""

    def __init__(self, ips: Sequence[str]) -> None:
        self._client = KazooClient(",".join(map(_address, ips)), timeout=HOLD_SESSION_SECONDS)

    def _renew(self) -> None:
        try:
            self._client.start(TIMEOUT_SECONDS)
            if not self._client.exists_async(znodes.RECOVERY_OFF).get(timeout=TIMEOUT_SECONDS):
                self._client.create_async(znodes.RECOVERY_OFF, ephemeral=True, makepath=True).get(
                    timeout=TIMEOUT_SECONDS
                )
        except (KazooException, KazooTimeoutError) as error:
            raise ZooKeeperError(f"auto-recovery could not be held back: {error!r}") from None

    async def renew(self) -> None:
        """A znode that a person has put there stays theirs."""
        await asyncio.to_thread(self._renew)

    def release(self) -> None:
        threading.Thread(target=_end, args=[self._client], daemon=True).start()


def _listings(client: Any, *paths: str) -> list[list[str]]:
    """The children of each. All are asked for at once, since each wait for an answer costs more than the request."""
    found: list[list[str]] = []
    for pending in [client.get_children_async(path) for path in paths]:
        try:
            found.append(pending.get())
        except NoNodeError:
            found.append([])
    return found


def _children(client: Any, path: str) -> list[str]:
    return _listings(client, path)[0]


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


async def read_metadata(ip: str, port: int = ZOOKEEPER_PORT, seconds: float = TIMEOUT_SECONDS) -> Metadata:
    def read(client: Any) -> Metadata:
        auditor = client.exists_async(znodes.AUDITOR)
        clusters, available, read_only, cookies = _listings(
            client, znodes.CLUSTERS, znodes.WRITABLE, znodes.READ_ONLY, znodes.COOKIES
        )
        kept = [
            znodes.INSTANCE_ID,
            znodes.RECOVERY_DELAY,
            znodes.RACKS,
            znodes.VOTERS,
            znodes.DYNAMIC_SETTINGS,
            znodes.BACKUP,
            znodes.RESTORED,
            *map(znodes.isolation_policies, clusters),
            *(f"{znodes.CLUSTERS}/{name}" for name in clusters),
        ]
        writable = [f"{znodes.WRITABLE}/{name}" for name in available if name != "readonly"]
        nodes = _nodes(client, writable + kept)
        if znodes.RESTORED in nodes:
            nodes |= _nodes(client, [f"{znodes.RESTORED}/{name}" for name in _children(client, znodes.RESTORED)])
        voters = nodes.pop(znodes.VOTERS).data.decode()
        return Metadata(
            instance_id=nodes[znodes.INSTANCE_ID].data.decode() if znodes.INSTANCE_ID in nodes else None,
            clusters=frozenset(clusters),
            cookies=frozenset(cookies),
            writable={PurePosixPath(path).name: nodes.pop(path).modified for path in writable if path in nodes},
            read_only=frozenset(read_only),
            under_replicated=sum(map(len, _leaves(client, znodes.UNDER_REPLICATED, "[0-9a-f]{4}", r"urL\d+"))),
            has_auditor=bool(auditor.get()),
            voters=voters.count(":participant"),
            voters_version=int(voters.rpartition("version=")[2], 16),
            nodes=nodes,
        )

    return await _visit(ip, read, port, seconds)


async def count_ledgers(ip: str, survey: Survey, port: int = ZOOKEEPER_PORT, seconds: float = TIMEOUT_SECONDS) -> None:
    def scan(client: Any) -> None:
        client.sync(znodes.LEDGERS)
        for paths in _leaves(client, znodes.LEDGERS, r"\d+", r"L\d+"):
            survey.count(read_ledger(path, node.data, node.modified_at) for path, node in _nodes(client, paths).items())

    await _visit(ip, scan, port, seconds)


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
