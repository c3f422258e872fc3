"""Starts auto-recovery once the bookies have had their chance to start: an auditor takes every absent one for lost."""

import time
from contextlib import suppress

from kazoo.exceptions import KazooException

from .common import POLL_SECONDS, begin, launch, metadata, say, write_conf

PATIENCE_SECONDS = 60


def main() -> None:
    begin()
    with metadata() as (client, _), suppress(KazooException):
        say("waiting a while for the bookies and for the first ledger")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            known, *present = (
                set(client.get_children(f"/ledgers/{path}")) for path in ("cookies", "available", "available/readonly")
            )
            if known <= set().union(*present) and client.exists("/ledgers/idgen"):
                break
            time.sleep(10 * POLL_SECONDS)
    write_conf("bookkeeper.conf", {})
    launch("autorecovery")


if __name__ == "__main__":
    main()
