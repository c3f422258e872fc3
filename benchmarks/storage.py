"""Times a roll of four bookies and the repair of a lost disk, for the operator and the Apache Helm chart."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from benchmarks.figures import CHART, OPERATOR, record
from benchmarks.first_message import last_pod_ready
from benchmarks.rolls import OPEN, client_pod, roll, settle_with
from benchmarks.sides import NAMESPACE, PATIENCE, chart_option, install_with_chart
from lab.client import ClientPod
from lab.kubectl import CommandError, get, install_operator, kubectl, until

ROLL = "Roll 4 bookies"
LOSER = "pulsar-bookie-1"
STORED_TOPICS, STORED_MESSAGES, MESSAGE_BYTES = 16, 32, 1 << 20
GIVE_UP_SECONDS = 120
# Prints how many ledgers name a bookie, and how many are marked for copying.
COUNT = """
import json, sys
from kazoo.client import KazooClient
client = KazooClient("localhost")
client.start()
def leaves(path):
    children = [f"{path}/{child}" for child in (client.get_children(path) if client.exists(path) else [])]
    return [leaf for child in children for leaf in ([child] if "L" in child.rpartition("/")[2] else leaves(child))]
named = sum(sys.argv[1].encode() in client.get(path)[0] for path in leaves("/ledgers/00"))
print(json.dumps([named, len(leaves("/ledgers/underreplication/ledgers"))]))
"""


def ledgers_of(bookie_id: str) -> tuple[int, int]:
    named, marked = json.loads(
        kubectl(NAMESPACE, "exec", "pulsar-zookeeper-0", "--", "python3", "-c", COUNT, bookie_id)
    )
    return named, marked


def lose_disks(side: str, client: ClientPod, connection: dict[str, str], bookie_id: Callable[[], str]) -> None:
    """The clock stops when no ledger names the old disks and the pod is Ready."""
    client.call("flood", connection, topic="kept", producers=STORED_TOPICS, count=STORED_MESSAGES, size=MESSAGE_BYTES)
    old, first_marked, start = bookie_id(), None, time.monotonic()
    ledgers, _ = ledgers_of(old)
    names = (claim["metadata"]["name"] for claim in get(NAMESPACE, "pvc")["items"])
    kubectl(NAMESPACE, "delete", "pvc", *(name for name in names if name.endswith(LOSER)), "--wait=false")
    kubectl(NAMESPACE, "delete", "pod", LOSER)
    repaired, copied = None, None
    while time.monotonic() - start < GIVE_UP_SECONDS:
        time.sleep(1)
        # A ledger can be deleted during the count, and the pod is absent for a moment.
        with suppress(CommandError, KeyError):
            named, marked = ledgers_of(old)
            first_marked = first_marked or (marked and time.monotonic())
            copied = copied or (not named and time.monotonic())
            if copied and get(NAMESPACE, "pod", LOSER)["status"]["containerStatuses"][0]["ready"]:
                repaired = time.monotonic() - start
                break
    restarts = get(NAMESPACE, "pod", LOSER)["status"]["containerStatuses"][0]["restartCount"]
    record("A lost disk is repaired", "s", repaired, side)
    record("A lost disk, copying", "s", copied - first_marked if copied and first_marked else None, side)
    record("A lost disk, on it", "ledgers", ledgers, side)
    record("A lost disk, its pod", "restarts", restarts, side)


def measure_operator() -> None:
    def bookie_id() -> str:
        return str(get(NAMESPACE, "pulsarcluster/pulsar")["status"]["bookies"]["members"][1])

    with client_pod() as client:
        connection, rolled = settle_with(security=OPEN), {"jvmOptions": ["-Drolled=true"]}
        roll(ROLL, OPERATOR, client, connection, lambda: settle_with(security=OPEN, bookies=rolled))
        lose_disks(OPERATOR, client, connection, bookie_id)


def measure_chart(chart: Path) -> None:
    def restart() -> None:
        kubectl(NAMESPACE, "rollout", "restart", "statefulset/pulsar-bookie")
        kubectl(NAMESPACE, "rollout", "status", "statefulset/pulsar-bookie", f"--timeout={PATIENCE}s")

    with client_pod() as client:
        connection = install_with_chart(chart)
        until(last_pod_ready, "every pod to be Ready", PATIENCE, pause=3)
        roll(ROLL, CHART, client, connection, restart)
        lose_disks(CHART, client, connection, lambda: f"{LOSER}.")


@click.command(help=__doc__)
@chart_option
def main(chart: Path | None) -> None:
    install_operator()
    measure_operator()
    if chart:
        measure_chart(chart)


if __name__ == "__main__":
    main()
