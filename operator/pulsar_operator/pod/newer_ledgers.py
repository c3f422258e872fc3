"""After a restore, a bookie has ledgers that the metadata lacks. It counts them, and keeps them until told not to."""

import json
import os
import struct
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from .common import RESTORED, await_metadata, say

# Suspending compaction would not do: any round of garbage collection drops the ledgers that ZooKeeper does not list.
NO_COLLECTION = f"""gcWaitTime={100 * 365 * 24 * 3600 * 1000}
minorCompactionInterval=-1
majorCompactionInterval=-1
entryLocationCompactionInterval=-1
isForceGCAllowWhenNoSpace=false
"""
HEADER_BYTES = 1024
CLOCK_SKEW_SECONDS = 3600
# Of a record that lists a finished log's ledgers: its length, -1, -2 and their number.
LIST_HEAD = struct.Struct(">iqqi")
ENTRY_HEAD = struct.Struct(">iq")


def sizes_in(log: Path) -> Iterator[tuple[int, int]]:
    """Ledger ids and bytes, from the list at the end of a finished entry log, or else entry by entry."""
    with log.open("rb") as file:
        if list_offset := int.from_bytes(file.read(16)[8:]):
            file.seek(list_offset)
            while len(head := file.read(LIST_HEAD.size)) == LIST_HEAD.size:
                yield from struct.iter_unpack(">qq", file.read(16 * LIST_HEAD.unpack(head)[-1]))
            return
        file.seek(HEADER_BYTES)
        while len(head := file.read(ENTRY_HEAD.size)) == ENTRY_HEAD.size:
            length, ledger = ENTRY_HEAD.unpack(head)
            if length < 8:
                return
            yield ledger, length + 4
            file.seek(length - 8, os.SEEK_CUR)


def count(directories: list[Path], restored: dict[str, Any]) -> dict[str, int]:
    since, sizes = datetime.fromisoformat(restored["time"]).timestamp() - CLOCK_SKEW_SECONDS, Counter[int]()
    for log in (log for directory in directories for log in directory.glob("current/*.log")):
        try:
            for ledger, size in sizes_in(log) if log.stat().st_mtime >= since else ():
                if restored["lastLedger"] < ledger < restored["firstLedger"]:
                    sizes[ledger] += size
        except (struct.error, OSError, ValueError):
            say(f"{log} could be read only in part")
    return {"ledgers": len(sizes), "bytes": sizes.total()}


def rejoin(directories: list[Path], cookie: Path, restored: dict[str, Any]) -> None:
    """Once after a restore. A bookie that joined after the snapshot would not start without its cookie."""
    bookie_id = directories[0].name
    report, stored_cookie = f"{RESTORED}/{bookie_id}", f"/ledgers/cookies/{bookie_id}"
    if cookie.stat().st_mtime > restored["loaded"] or await_metadata(lambda client, _: client.exists(report)):
        return
    found = count(directories, restored)

    def write(client: Any, _: str) -> None:
        for path, data in ((stored_cookie, cookie.read_bytes()), (report, json.dumps(found).encode())):
            if not client.exists(path):
                client.create(path, data)

    await_metadata(write)
