"""Publishing and draining at three message sizes, for the operator's derived settings and the chart tuned by hand."""

from functools import partial
from pathlib import Path

import click

from benchmarks.figures import CHART, OPERATOR, record
from benchmarks.first_message import last_pod_ready
from benchmarks.rolls import OPEN, client_pod, settle_with
from benchmarks.sides import PATIENCE, chart_option, chart_tier, install_with_chart
from lab.client import ClientPod
from lab.kubectl import install_operator, until

# Each size, and a steady rate that leaves both sides room.
CASES = {"100 B": (100, 1000), "10 KB": (10_000, 500), "1 MB": (1_000_000, 20)}
TOPICS = 6
WARM_UP_SECONDS, SECONDS = 60, 15
_G1 = "-XX:+UseG1GC -XX:MaxGCPauseMillis=10 -XX:+ParallelRefProcEnabled -XX:+PerfDisableSharedMem"
TUNED = {
    "broker": chart_tier(PULSAR_MEM="-Xms640m -Xmx640m -XX:MaxDirectMemorySize=1g", PULSAR_GC=_G1),
    "bookkeeper": chart_tier(
        PULSAR_MEM="-Xms512m -Xmx512m -XX:MaxDirectMemorySize=1g",
        PULSAR_GC=_G1,
        dbStorage_writeCacheMaxSizeMb=256,
        dbStorage_readAheadCacheMaxSizeMb=256,
    ),
}


def measure(side: str, client: ClientPod, connection: dict[str, str]) -> None:
    topics = [f"throughput-{n}" for n in range(TOPICS)]
    call = partial(client.call, connection=connection, program="throughput_program", topics=topics)

    def drain(size: int, *published: dict[str, float]) -> float:
        # Brokers would answer from their caches.
        for topic in topics:
            client.call("admin", connection, path=f"/admin/v2/persistent/public/default/{topic}/unload", method="PUT")
        return float(call("drain", size=size, count=sum(each["count"] for each in published)))

    drain(100, call("publish", size=100, seconds=WARM_UP_SECONDS))
    for name, (size, rate) in CASES.items():
        flat_out = call("publish", size=size, seconds=SECONDS)
        steady = call("publish", size=size, seconds=SECONDS, rate=rate)
        record(f"{name}: publishing", "messages/s", flat_out["rate"], side)
        record(f"{name}: draining a backlog", "messages/s", drain(size, flat_out, steady), side)
        record(f"{name}: p99 at {rate} a second", "ms", 1000 * steady["p99"], side)


@click.command(help=__doc__)
@chart_option
def main(chart: Path | None) -> None:
    install_operator()
    with client_pod() as client:
        measure(OPERATOR, client, settle_with(security=OPEN))
    if chart:
        with client_pod() as client:
            connection = install_with_chart(chart, **TUNED)
            until(last_pod_ready, "every pod to be Ready", PATIENCE, pause=3)
            measure(CHART, client, connection)


if __name__ == "__main__":
    main()
