"""Floods of large messages beside a client of small ones, for the operator and the Apache Helm chart."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks.figures import CHART, OPERATOR, record
from benchmarks.first_message import last_pod_ready
from benchmarks.rolls import OPEN, client_pod, settle_with
from benchmarks.sides import NAMESPACE, PATIENCE, chart_option, chart_tier, install_with_chart
from lab.client import ClientPod
from lab.flood import Flood, stall
from lab.kubectl import get, install_operator, kubectl, until
from pulsar_operator.api.fields import amount
from pulsar_operator.sizing.budget import Frame

MB = 10**6
SECONDS, OUTAGE_SECONDS, STALL_SECONDS, FAULT_AT = 45, 95, 20, 15
# Enough that no producer is done before the end.
OUTAGE_BYTES = 11 << 30
MAX_MESSAGE_SIZE = "10Mi"
WIDE = {"ensemble": 3, "write": 3, "ack": 2}
# Each ledger's id comes from a znode that is made and deleted again, so this counts deleted ledgers too.
LEDGERS_MADE = """
from kazoo.client import KazooClient
client = KazooClient("localhost")
client.start()
found = client.exists("/ledgers/idgen")
print((found.cversion + found.numChildren) // 2 if found else 0)
"""
Event = tuple[float, Callable[[], object]]


def _claim(kind: str, pod: str) -> str:
    names = (claim["metadata"]["name"] for claim in get(NAMESPACE, "pvc")["items"])
    return str(next(name for name in names if name.endswith(pod) and kind in name))


def _restarts() -> int:
    pods = get(NAMESPACE, "pods")["items"]
    return sum(each["restartCount"] for pod in pods for each in pod["status"].get("containerStatuses", []))


def _ledgers_made() -> int:
    return int(kubectl(NAMESPACE, "exec", "pulsar-zookeeper-0", "--", "python3", "-c", LEDGERS_MADE))


def _stalled_journals() -> list[Event]:
    claims = (_claim("journal", f"pulsar-bookie-{n}") for n in range(2))
    return [(FAULT_AT, partial(stall, NAMESPACE, claim, STALL_SECONDS)) for claim in claims]


def _outage() -> list[Event]:
    claims = [_claim("data", f"pulsar-zookeeper-{n}") for n in range(3)]
    kill = partial(kubectl, NAMESPACE, "delete", "pod", "pulsar-bookie-2", "--force", "--grace-period=0")
    return [(FAULT_AT, kill), *((0, partial(stall, NAMESPACE, claim, OUTAGE_SECONDS - 10, 0.25)) for claim in claims)]


@dataclass
class Side:
    name: str
    client: ClientPod
    connection: dict[str, str]
    await_calm: Callable[[], object]
    reads_back: bool

    def measure(
        self, case: str, size: int, events: list[Event], seconds: int = SECONDS, since: int = 10, **options: Any
    ) -> None:
        flood = Flood(self.client, self.connection, f"run-{time.time_ns()}", size, **options)
        restarts, ledgers = _restarts(), _ledgers_made()
        outcome = flood.run(seconds, *events)
        figures = {
            ("p99 of small messages", "s"): outcome.p99(since),
            ("failed", "messages"): outcome.failed,
            ("large messages", "MB/s"): outcome.flood_bytes(0, seconds) / seconds / MB,
            ("made", "ledgers"): _ledgers_made() - ledgers,
            ("containers", "restarts"): _restarts() - restarts,
        }
        figures |= {("lost", "messages"): flood.lost(outcome)} if self.reads_back else {}
        for (title, unit), value in figures.items():
            record(f"Flood, {case}: {title}", unit, value, self.name)
        self.await_calm()
        flood.delete()

    def measure_floods(self) -> None:
        self.measure("quiet", 1000, [], most_bytes=MB)
        for megabytes in (5, 10):
            self.measure(f"{megabytes} MB", megabytes * MB, [])
            self.measure(f"{megabytes} MB, stall", megabytes * MB, _stalled_journals())

    def measure_outage(self) -> None:
        self.measure("outage", 10 * MB, _outage(), OUTAGE_SECONDS, FAULT_AT + 60, most_bytes=OUTAGE_BYTES)


def measure_operator() -> None:
    def is_calm() -> bool:
        return bool(get(NAMESPACE, "pulsarcluster/pulsar")["status"]["guard"]["state"] == "Watching")

    with client_pod() as client:
        spec: dict[str, Any] = {"security": OPEN, "maxMessageSize": MAX_MESSAGE_SIZE}
        side = Side(OPERATOR, client, settle_with(**spec), lambda: until(is_calm, "the guard to let go"), True)
        side.measure_floods()
        settle_with(**spec, quorum=WIDE)
        side.measure_outage()


def measure_chart(chart: Path) -> None:
    frame = Frame(int(amount(MAX_MESSAGE_SIZE)))
    tiers = {
        "bookkeeper": chart_tier(nettyMaxFrameSizeBytes=frame.bytes),
        "broker": chart_tier(maxMessageSize=frame.message_bytes),
    }
    with client_pod() as client:
        await_pods = partial(until, last_pod_ready, "every pod to be Ready", PATIENCE, 3)
        side = Side(CHART, client, install_with_chart(chart, "pulsar", **tiers), await_pods, False)
        await_pods()
        side.measure_floods()
        quorum = dict(
            zip(("bookkeeperEnsemble", "bookkeeperWriteQuorum", "bookkeeperAckQuorum"), WIDE.values(), strict=True)
        )
        client.call(
            "admin", side.connection, path="/admin/v2/namespaces/public/default/persistence", method="POST", body=quorum
        )
        side.measure_outage()


@click.command(help=__doc__)
@chart_option
def main(chart: Path | None) -> None:
    install_operator()
    measure_operator()
    if chart:
        measure_chart(chart)


if __name__ == "__main__":
    main()
