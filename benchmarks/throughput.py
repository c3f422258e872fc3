"""Publishing and draining at three message sizes, for the operator's derived settings and the chart tuned by hand."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from benchmarks.figures import CHART, OPERATOR, record
from benchmarks.rolls import OPEN, client_pod, settle_with
from benchmarks.sides import PATIENCE, chart_option, chart_tier, install_with_chart
from lab.client import ClientPod
from lab.kubectl import install_operator

# Each size, and a steady rate that leaves both sides room.
CASES = {"100 B": (100, 1000), "10 KB": (10_000, 500), "1 MB": (1_000_000, 20)}
TOPICS = [f"throughput-{n}" for n in range(6)]
WARM_UP_SECONDS, FLAT_OUT_SECONDS, STEADY_SECONDS = 40, 6, 8
# Both sides run at once, so each is as small as a quorum of 2/2/2 allows.
SMALL = {
    "security": OPEN | {"networkPolicy": {"enabled": False}},
    "zookeeper": {"replicas": 1},
    "bookies": {"replicas": 2},
    "brokers": {"replicas": 1},
    "autoRecovery": {"replicas": 0},
}
_G1 = "-XX:+UseG1GC -XX:MaxGCPauseMillis=10 -XX:+ParallelRefProcEnabled -XX:+PerfDisableSharedMem"
TUNED: dict[str, dict[str, Any]] = {
    "zookeeper": {"replicaCount": 1},
    "autorecovery": {"replicaCount": 0},
    "broker": {"replicaCount": 1}
    | chart_tier(PULSAR_MEM="-Xms640m -Xmx640m -XX:MaxDirectMemorySize=1g", PULSAR_GC=_G1),
    "bookkeeper": {"replicaCount": 2}
    | chart_tier(
        PULSAR_MEM="-Xms512m -Xmx512m -XX:MaxDirectMemorySize=1g",
        PULSAR_GC=_G1,
        dbStorage_writeCacheMaxSizeMb=256,
        dbStorage_readAheadCacheMaxSizeMb=256,
    ),
}


@dataclass(frozen=True)
class Side:
    client: ClientPod
    connection: dict[str, str]

    def call(self, action: str, **arguments: Any) -> Any:
        return self.client.call(action, self.connection, "throughput_program", topics=TOPICS, **arguments)

    def measure(self, size: int, rate: int, seconds: int = FLAT_OUT_SECONDS) -> tuple[float, float, float]:
        steady = self.call("publish", size=size, seconds=STEADY_SECONDS, rate=rate)
        flat_out = self.call("publish", size=size, seconds=seconds)
        # Brokers would answer from their caches.
        self.client.call("admin", self.connection, path="/admin/v2/namespaces/public/default/unload", method="PUT")
        draining = self.call("drain", size=size, count=steady["count"] + flat_out["count"])
        return flat_out["rate"], draining, 1000 * steady["p99"]


@click.command(help=__doc__)
@chart_option
@click.option("--rounds", default=5, show_default=True)
def main(chart: Path | None, rounds: int) -> None:
    install_operator()
    # Without a request, it would starve whenever a side's pod on its node is busy.
    with client_pod(cpu="500m") as client:
        sides = {CHART: Side(client, install_with_chart(chart, "apache", **TUNED))} if chart else {}
        sides[OPERATOR] = Side(client, settle_with(**SMALL))
        for side in sides.values():
            client.call("first_message", side.connection, seconds=PATIENCE)
        for side in sides.values():
            side.measure(*CASES["100 B"], WARM_UP_SECONDS)
        for case, (size, rate) in CASES.items():
            # In turns, since the machine's speed drifts by more than the sides differ.
            turns = [{name: side.measure(size, rate) for name, side in sides.items()} for _ in range(rounds)]
            titles = (("publishing", "messages/s"), ("draining", "messages/s"), (f"p99 at {rate} a second", "ms"))
            for column, (title, unit) in enumerate(titles):
                for name in sides:
                    record(f"{case}: {title}", unit, statistics.median(turn[name][column] for turn in turns), name)
            click.echo(f"each round: {turns}")


if __name__ == "__main__":
    main()
