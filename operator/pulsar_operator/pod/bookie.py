"""Starts a bookie as whoever its disks say it is. Only disks that say nothing need the operator."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from .common import POLL_SECONDS, VOLUMES, await_metadata, begin, give_up, launch, say, write_conf

OFFER = Path("/opt/pulsar-operator/offer/identity")
COOKIE = "current/VERSION"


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
        give_up("DiskLost", bookie_id, "a disk has lost this bookie's data; the pod starts again under a new identity")
    for disk in disks:
        # A first start that died between its cookies on disk and the one in ZooKeeper could never start again.
        (disk / bookie_id / COOKIE).unlink(missing_ok=True)
    return bookie_id


def main() -> None:
    begin()
    pod, disks = os.environ["POD_NAME"], [VOLUMES / disk for disk in os.environ["DISKS"].split(",")]
    instance_id, cookies = await_metadata(lambda client, found: (found, client.get_children("/ledgers/cookies")))
    bookie_id = choose_identity(disks, pod, instance_id, cookies, OFFER.read_text)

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
        },
    )
    launch("bookie")


if __name__ == "__main__":
    main()
