"""Stores a snapshot of ZooKeeper at each interval, and tells the operator in a znode. On request it loads one first."""

import json
import os
import re
import time
import zlib
from pathlib import Path
from typing import Any

from . import snapshots
from .bucket import Bucket, BucketError
from .common import BACKUP, RESTORED, SCRATCH, ask_zookeeper, await_metadata, begin, give_up, read_document, say

FILE = SCRATCH / "snapshot.gz"
RETRY_SECONDS = 30


def name_at(instance_id: str, seconds: float) -> str:
    """A cluster that is made again under the same name has another id, and so deletes none of its predecessor's."""
    return f"{instance_id[:8]}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(seconds))}"


def expired(names: list[str], instance_id: str, before: float) -> list[str]:
    ours = (name for name in names if re.fullmatch(rf"{instance_id[:8]}-\d{{8}}T\d{{6}}Z", name))
    return [name for name in ours if name < name_at(instance_id, before)]


def report(news: dict[str, str | None]) -> None:
    def write(client: Any, _: str) -> None:
        client.ensure_path(BACKUP)
        client.set(BACKUP, json.dumps(read_document(client, BACKUP) | news).encode())

    await_metadata(write)


def back_up(bucket: Bucket, keep_seconds: int) -> None:
    instance_id, restored = await_metadata(lambda client, found: (found, read_document(client, RESTORED)))
    # First, so that storage which is out of reach costs ZooKeeper nothing.
    earlier, now = bucket.oldest(instance_id[:8]), time.time()
    header = {"snapshot": name_at(instance_id, now), "time": time.strftime("%FT%TZ", time.gmtime(now))}

    def dump(client: Any) -> bool:
        snapshots.dump(client, FILE, header | {"instanceId": instance_id})
        return True

    if not ask_zookeeper(dump):
        raise ValueError("ZooKeeper stopped answering")
    snapshots.header_of(FILE)
    bucket.put(header["snapshot"], FILE)
    say(f"stored {header['snapshot']}, of {FILE.stat().st_size} bytes")
    report({**header, "failure": None})
    # Until a restore is accepted, an earlier snapshot may still be wanted.
    for name in [] if restored.get("held") else expired(earlier, instance_id, now - keep_seconds):
        bucket.delete(name)


def restore(bucket: Bucket, name: str, instance_id: str) -> None:
    bucket.get(name, FILE)
    header = snapshots.header_of(FILE) | {"snapshot": name}
    if instance_id not in ("any", header["instanceId"]):
        raise ValueError("it is of another cluster than the bookies' disks")

    def load(client: Any) -> bool:
        snapshots.load(client, FILE, header)
        return True

    say(f"loading {name}, once ZooKeeper has a quorum")
    while not ask_zookeeper(load):
        time.sleep(1)


def main() -> None:
    begin()
    settings = os.environ
    bucket = Bucket(settings["BUCKET_URL"], settings["FOLDER"], settings["REGION"], Path(settings["CREDENTIALS"]))
    if name := settings.get("RESTORE"):
        try:
            restore(bucket, name, settings["INSTANCE_ID"])
        except (BucketError, OSError, EOFError, ValueError, KeyError, zlib.error) as error:
            give_up("SnapshotUnusable", name, f"spec.backup.restore.snapshot: {name} cannot be restored: {error}")
    while True:
        began, pause = time.monotonic(), int(settings["EVERY_SECONDS"])
        try:
            back_up(bucket, int(settings["KEEP_SECONDS"]))
        except (BucketError, OSError, ValueError) as error:
            say(f"the backup failed: {error}")
            report({"failure": str(error)})
            pause = min(pause, RETRY_SECONDS)
        # However large the tree is, ZooKeeper is left alone for half of the time.
        took = time.monotonic() - began
        time.sleep(max(pause - took, took))


if __name__ == "__main__":
    main()
