"""ZooKeeper's tree as a file, and back. Its format is a promise: gzip, a JSON header, then [path, base64] a line.

ZooKeeper's own snapshot needs its admin server, which lets anyone in, and brings back sessions and the old voters.
"""

import base64
import gzip
import json
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .common import OWN_ZNODES, RESTORED

FORMAT = 1
INSTANCE_ID = "/ledgers/INSTANCEID"
LONG_IDS = "/ledgers/idgen-long"
BEGUN = f"{OWN_ZNODES}/begun"
PRODUCER_NAMES, PRODUCER_NAME_MARGIN = "/counters/producer-name", 5000
BATCH_NODES, BATCH_BYTES = 500, 512 << 10
READS_IN_FLIGHT = 100
ID_EPOCH = 1_767_225_600

Znode = tuple[str, bytes]


def _top(client: Any) -> list[str]:
    """Ledgers come last, so that each which a topic names has been made by the time that they are read."""
    paths = {f"/{name}" for name in client.get_children("/")} - {"/zookeeper", OWN_ZNODES}
    return sorted(paths, key=lambda path: (path == "/ledgers", path))


def _walk(client: Any, paths: list[str]) -> Iterator[Znode]:
    """Parents first, and without what belongs to a session."""
    from kazoo.exceptions import NoNodeError

    for start in range(0, len(paths), READS_IN_FLIGHT):
        for path, pending in [(path, client.get_async(path)) for path in paths[start : start + READS_IN_FLIGHT]]:
            try:
                data, stat = pending.get()
                children = client.get_children(path) if stat.numChildren else []
            except NoNodeError:
                continue
            if not stat.ephemeralOwner:
                yield path, data or b""
                yield from _walk(client, [f"{path}/{child}" for child in children])


def dump(client: Any, file: Path, header: dict[str, str]) -> None:
    client.sync("/")
    # ZooKeeper numbers children by how many were ever made, and `cversion` counts their deletions too.
    drawn = (stat.cversion + stat.numChildren) // 2 if (stat := client.exists(PRODUCER_NAMES)) else 0
    with gzip.open(file, "wt", compresslevel=6) as lines:
        print(json.dumps({"format": FORMAT, "producerNames": drawn, **header}), file=lines)
        for path, data in _walk(client, _top(client)):
            print(json.dumps([path, base64.b64encode(data).decode()]), file=lines)


def header_of(file: Path) -> dict[str, Any]:
    """It reads all of the file, so that a damaged one is refused before anything is loaded."""
    with gzip.open(file, "rt") as lines:
        header = dict(json.loads(lines.readline()))
    if header.get("format") != FORMAT:
        raise ValueError("it is from a newer operator")
    if (INSTANCE_ID, header["instanceId"].encode()) not in [node for node in _nodes(file) if node[0] == INSTANCE_ID]:
        raise ValueError("it lacks the instance id")
    return header


def _nodes(file: Path) -> Iterator[Znode]:
    with gzip.open(file, "rt") as lines:
        lines.readline()
        yield from ((path, base64.b64decode(data)) for path, data in map(json.loads, lines))


def _batches(nodes: Iterable[Znode]) -> Iterator[list[Znode]]:
    batch: list[Znode] = []
    size = 0
    for path, data in nodes:
        if batch and (len(batch) == BATCH_NODES or size + len(path) + len(data) > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append((path, data))
        size += len(path) + len(data)
    yield batch


def _create(client: Any, nodes: list[Znode], *to_delete: str) -> None:
    transaction = client.transaction()
    for path, data in nodes:
        transaction.create(path, data)
    for path in to_delete:
        transaction.delete(path)
    if failure := next((result for result in transaction.commit() if isinstance(result, Exception)), None):
        raise failure


def _skip_ledger_ids(client: Any) -> int:
    """Bookies hold ledgers that the snapshot has not counted. So ids go on in a range that only the clock leads to."""
    client.ensure_path(LONG_IDS)
    used = (int(name.removeprefix("HOB-")) for name in client.get_children(LONG_IDS))
    high_bits = max(int(time.time() - ID_EPOCH) // 60, max(used, default=0) + 1)
    client.create(f"{LONG_IDS}/HOB-{high_bits:010}")
    return high_bits << 32


def _skip_producer_names(client: Any, count: int) -> None:
    """Each broker draws a number for them. With deduplication, a name that came again would inherit a sequence."""
    client.ensure_path(PRODUCER_NAMES)
    paths = [f"{PRODUCER_NAMES}/skipped-{number}" for number in range(BATCH_NODES)]
    for _ in range(0, count, BATCH_NODES):
        _create(client, [(path, b"") for path in paths], *paths)


def load(client: Any, file: Path, header: dict[str, Any]) -> None:
    """Into a ZooKeeper without an instance id. Every process waits for that, so it comes last."""
    client.create(f"{OWN_ZNODES}/loading", ephemeral=True, makepath=True)
    if client.exists(INSTANCE_ID):
        return
    if _top(client) and not client.exists(BEGUN):
        raise ValueError("ZooKeeper is not empty")
    client.ensure_path(BEGUN)
    for left_by_an_earlier_try in _top(client):
        client.delete(left_by_an_earlier_try, recursive=True)
    last_ledger = -1
    for batch in _batches(node for node in _nodes(file) if node[0] != INSTANCE_ID):
        _create(client, batch)
        ledgers = (path for path, _ in batch if re.fullmatch(r"/ledgers[/\d]+L\d+", path))
        last_ledger = max([last_ledger, *(int(re.sub(r"\D", "", path)) for path in ledgers)])
    _skip_producer_names(client, header["producerNames"] + PRODUCER_NAME_MARGIN)
    hold = header | {"lastLedger": last_ledger, "firstLedger": _skip_ledger_ids(client), "held": True}
    hold["loaded"] = time.time()
    _create(client, [(RESTORED, json.dumps(hold).encode()), (INSTANCE_ID, header["instanceId"].encode())], BEGUN)
