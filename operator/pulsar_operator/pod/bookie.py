"""Starts a bookie as whoever its disks say it is. Only disks that say nothing need the operator."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .common import (
    POLL_SECONDS,
    RESTORED,
    SCRATCH,
    VOLUMES,
    await_metadata,
    begin,
    give_up,
    launch,
    read_document,
    say,
    write_conf,
)
from .newer_ledgers import NO_COLLECTION, rejoin

OFFER = Path("/opt/pulsar-operator/offer/identity")
COOKIE = "current/VERSION"
# It outlives the container, but not the pod.
REFUSED = SCRATCH.with_name("refused-offer")
MIB = 1 << 20
SWEEP_SECONDS = 20


def port_of(bookie_id: str) -> int:
    return int(bookie_id.rpartition("-")[2])


def stored_identity(disks: list[Path], pod: str, instance_id: str) -> str | None:
    """The newest identity that is whole: losing any one disk, even the journal, loses acknowledged entries."""
    found = []
    for disk in disks:
        ids = set()
        for directory in disk.iterdir():
            if directory.name != "lost+found" and (directory / COOKIE).is_file():
                cookie = (directory / COOKIE).read_text()
                if cookie and (instance_id not in cookie or directory.name.rpartition("-")[0] != pod):
                    give_up(
                        "ForeignData",
                        pod,
                        f"{directory} holds another bookie's or another cluster's data, which was left untouched. "
                        "Bind the volumes that belong together, or give this bookie empty ones",
                    )
                ids.add(directory.name)
        found.append(ids)
    return max(set.intersection(*found), key=port_of, default=None)


def has_run(disks: list[Path], bookie_id: str) -> bool:
    return any(path.name != "VERSION" for disk in disks for path in (disk / bookie_id).glob("current/*"))


def choose_identity(disks: list[Path], pod: str, instance_id: str, cookies: list[str], offer: Callable[[], str]) -> str:
    stored = stored_identity(disks, pod, instance_id)
    if stored and stored in cookies and has_run(disks, stored):
        return stored
    say("the disks hold no whole identity: waiting for the operator to offer one")
    while not (offered := offer()):
        time.sleep(POLL_SECONDS)
    bookie_id, state = offered.split()
    if state == "used" and bookie_id == stored:
        return bookie_id
    if state == "used" or has_run(disks, bookie_id):
        REFUSED.write_text(offered)
        give_up("DiskLost", bookie_id, "a disk has lost this bookie's data; the pod starts again under a new identity")
    for disk in disks:
        # A first start that died between its cookies on disk and the one in ZooKeeper could never start again.
        (disk / bookie_id / COOKIE).unlink(missing_ok=True)
    return bookie_id


def next_offer() -> str:
    """Giving up over the same one again would only cost the kubelet's back-off."""
    offer = OFFER.read_text()
    return "" if REFUSED.exists() and REFUSED.read_text() == offer else offer


def file_sizes(disks: list[Path]) -> dict[str, str]:
    """Taken from the disks and not from the spec, so that growing a volume restarts nothing."""

    def smallest_mib(kind: str) -> int:
        return min(shutil.disk_usage(disk).total for disk in disks if disk.name.startswith(kind)) // MIB

    log_bytes = min(max(smallest_mib("ledgers") // 64, 16), 1024) * MIB
    return {
        "journalMaxSizeMB": str(min(max(smallest_mib("journal") // 16, 32), 2048)),
        "logSizeLimit": str(log_bytes),
        "minUsableSizeForIndexFileCreation": str(log_bytes),
    }


def leftovers(disks: list[Path], bookie_id: str) -> list[Path]:
    """What earlier identities left on the disks that were not lost."""
    own = (path for disk in disks for path in disk.glob(f"{bookie_id.rpartition('-')[0]}-[0-9][0-9][0-9][0-9]"))
    return [path for path in own if port_of(path.name) < port_of(bookie_id)]


def sweep(disks: list[Path], bookie_id: str, cookies: list[str]) -> None:
    """The operator deletes a cookie once no ledger names it. Metadata that lacks this bookie's own proves nothing."""
    if bookie_id in cookies:
        for path in leftovers(disks, bookie_id):
            if path.name not in cookies:
                say(f"removing {path}, which no ledger names")
                shutil.rmtree(path)


def read_cookies(client: Any, instance_id: str) -> tuple[str, list[str]]:
    return instance_id, client.get_children("/ledgers/cookies")


def drop_registration(client: Any, bookie_id: str) -> None:
    """That of a process that died stays until its session expires, and a new one that finds it there shuts down."""
    for parent in ("/ledgers/available", "/ledgers/available/readonly"):
        if client.exists(f"{parent}/{bookie_id}"):
            client.delete(f"{parent}/{bookie_id}")


def sweep_in_background(disks: list[Path], bookie_id: str, instance_id: str) -> None:
    if not leftovers(disks, bookie_id) or os.fork():
        return
    try:
        while leftovers(disks, bookie_id):
            time.sleep(SWEEP_SECONDS)
            found, cookies = await_metadata(read_cookies)
            sweep(disks, bookie_id, cookies if found == instance_id else [])
    finally:
        os._exit(0)


def main() -> None:
    begin()
    pod, disks = os.environ["POD_NAME"], [VOLUMES / disk for disk in os.environ["DISKS"].split(",")]
    instance_id, restored = await_metadata(lambda client, found: (found, read_document(client, RESTORED)))
    stored, keeps_everything = stored_identity(disks, pod, instance_id), restored.get("held")
    if restored and stored and has_run(disks, stored):
        rejoin([disk / stored for disk in disks], disks[0] / stored / COOKIE, restored)
    # Only now, since rejoining can bring this bookie's cookie back.
    cookies = await_metadata(read_cookies)[1]
    bookie_id = choose_identity(disks, pod, instance_id, cookies, next_offer)

    def directories(kind: str) -> str:
        return ",".join(str(disk / bookie_id) for disk in disks if disk.name.startswith(kind))

    write_conf(
        "bookkeeper.conf",
        {
            "bookieId": bookie_id,
            "bookiePort": str(port_of(bookie_id)),
            "advertisedAddress": f"{pod}.{os.environ['DOMAINS']}",
            "journalDirectories": directories("journal"),
            "ledgerDirectories": directories("ledgers"),
            **file_sizes(disks),
        },
        forced=NO_COLLECTION if keeps_everything else "",
    )
    await_metadata(lambda client, _: drop_registration(client, bookie_id))
    if not keeps_everything:
        sweep_in_background(disks, bookie_id, instance_id)
    launch("bookie")


if __name__ == "__main__":
    main()
