"""Starts a broker under a DNS name made from its address, which a wildcard certificate can cover."""

import os
import re
import socket
import time
from contextlib import suppress

from .common import POLL_SECONDS, any_address, await_metadata, begin, give_up, launch, write_conf

PATIENCE_SECONDS = 90


def own_name(ip: str, domains: list[str]) -> str:
    candidates = [f"{re.sub('[.:]', '-', ip)}.{domain}" for domain in domains]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for name in candidates:
            with suppress(OSError):
                if ip in {address[4][0] for address in socket.getaddrinfo(f"{name}.", None)}:
                    return name
        time.sleep(5 * POLL_SECONDS)
    return give_up(
        "NoDnsName", os.environ["POD_NAME"], f"the cluster's DNS must resolve {' or '.join(candidates)} to {ip}"
    )


def main() -> None:
    begin()
    host = own_name(os.environ["POD_IP"], os.environ["DOMAINS"].split(","))
    listener = os.environ["LISTENER"]
    write_conf(
        "broker.conf",
        {
            "advertisedAddress": host,
            # The second one serves `kubectl port-forward`.
            "advertisedListeners": f"internal:{listener.format(host)},localhost:{listener.format('localhost')}",
            "bindAddress": any_address(),
        },
    )
    # A broker that finds its cluster missing from a namespace's list deletes the topics there.
    await_metadata(lambda client, _: client.get(f"/admin/clusters/{os.environ['CLUSTER_NAME']}"))
    launch("broker")


if __name__ == "__main__":
    main()
