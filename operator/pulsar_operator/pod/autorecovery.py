"""Starts auto-recovery once the bookies have had their chance to start: an auditor takes every absent one for lost."""

import time
from typing import Any

from .common import await_metadata, begin, launch, read_document, say, write_conf

PATIENCE_SECONDS = 60


def await_bookies(client: Any, _: str) -> None:
    say("waiting a while for the bookies and for the first ledger")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        known, writable, read_only = (
            client.get_children(f"/ledgers/{path}") for path in ("cookies", "available", "available/readonly")
        )
        if set(known) <= {*writable, *read_only} and client.exists("/ledgers/idgen"):
            return
        time.sleep(1)


def placement_repair(client: Any, _: str) -> dict[str, str]:
    """While other zones are away, all copies go into one. With a single rack, the repair would mark every ledger."""
    racks = {entry.get("rack") for group in read_document(client, "/bookies").values() for entry in group.values()}
    repair = {
        "repairedPlacementPolicyNotAdheringBookieEnabled": "true",
        "auditorPeriodicPlacementPolicyCheckInterval": "900",
    }
    return repair if len(racks) > 1 else {}


def main() -> None:
    begin()
    await_metadata(await_bookies)
    write_conf("bookkeeper.conf", await_metadata(placement_repair))
    launch("autorecovery")


if __name__ == "__main__":
    main()
