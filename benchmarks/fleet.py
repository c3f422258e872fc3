"""The operator's memory, idle CPU and reaction time with many settled PulsarClusters. It needs the rig's programs."""

import asyncio
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import yaml

from benchmarks.figures import record, record_settled
from lab.fleet.api_server import api_server, isolate
from lab.fleet.clusters import DOMAIN, NODES, SimulatedCluster, eventually, names_of
from lab.fleet.endpoints import Endpoints
from lab.kubectl import ROOT, run
from lab.metrics import total
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import OPERATOR, Component
from pulsar_operator.kube.client import connected

INSTALL = ROOT / "manifests/install.yaml"
AT_ONCE = 16
EDITS, UNREACHABLE = 200, 20
# Until then, passes are more frequent.
SETTLING_SECONDS = 180
RATES = itertools.count(1000)


@contextmanager
def operator(scratch: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [f"{sys.prefix}/bin/{OPERATOR}", f"--dns-domain={DOMAIN}"]
    (deployment,) = (each for each in yaml.safe_load_all(INSTALL.read_text()) if each["kind"] == "Deployment")
    shipped = {each["name"]: each["value"] for each in deployment["spec"]["template"]["spec"]["containers"][0]["env"]}
    with (
        (scratch / "operator.log").open("w") as log,
        subprocess.Popen(command, stderr=log, env=shipped | os.environ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


async def metrics() -> str:
    page: bytes = await asyncio.to_thread(lambda: urllib.request.urlopen("http://127.0.0.1:8080/metrics").read())
    return page.decode()


def highest_memory(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


async def idle(title: str, seconds: int, pid: int) -> None:
    before = await metrics()
    await asyncio.sleep(seconds)
    record_settled(title, before, await metrics(), seconds)
    record(f"{title}: highest resident memory", "MiB", highest_memory(pid))


async def edits(title: str, clusters: list[SimulatedCluster]) -> None:
    times = []
    for cluster in random.Random(1).choices(clusters, k=EDITS):
        began = time.monotonic()
        await cluster.edit(next(RATES))
        times.append(time.monotonic() - began)
        await asyncio.sleep(0.1)
    record(f"{title}, median", "s", statistics.median(times))
    record(f"{title}, p99", "s", statistics.quantiles(times, n=100, method="inclusive")[-1])


async def for_each(clusters: list[SimulatedCluster], step: Callable[[SimulatedCluster], Awaitable[object]]) -> None:
    for start in range(0, len(clusters), AT_ONCE):
        await asyncio.gather(*map(step, clusters[start : start + AT_ONCE]))


async def grow(scratch: Path, clusters: list[SimulatedCluster], spec: Object) -> None:
    """The operator is off while the pods are made, or it would spend the cores on watching that."""
    await for_each(clusters, lambda cluster: cluster.declare(spec))
    with operator(scratch):
        await for_each(clusters, SimulatedCluster.await_workloads)
    await for_each(clusters, SimulatedCluster.make_pods)
    with operator(scratch):
        await for_each(clusters, SimulatedCluster.await_settled)


async def restart(title: str, count: int) -> None:
    async def has_seen_all() -> bool:
        with suppress(OSError):
            return total(await metrics(), "pulsar_operator_condition", type="Ready") >= count
        return False

    began = time.monotonic()
    await eventually(has_seen_all, seconds=300 + count)
    record(f"{title}: from a restart until all were seen", "s", time.monotonic() - began)


async def watch(scratch: Path, endpoints: Endpoints, clusters: list[SimulatedCluster], seconds: int) -> None:
    title = f"{len(clusters)} clusters"
    with operator(scratch) as process:
        await restart(title, len(clusters))
        await asyncio.sleep(SETTLING_SECONDS)
        await idle(title, seconds, process.pid)
        await edits(f"{title}: an edit reaches ZooKeeper", clusters)
        endpoints.silent = set(range(UNREACHABLE))
        await edits(f"{title}: the same, as {UNREACHABLE} others turn unreachable", clusters[UNREACHABLE:])
        await edits(f"{title}: the same, while they stay so", clusters[UNREACHABLE:])
        endpoints.silent = set()


async def measure(scratch: Path, sizes: list[int], spec: Object, seconds: int) -> None:
    endpoints = Endpoints(scratch)
    await endpoints.start()
    async with connected() as kube:
        clusters = [SimulatedCluster(kube, endpoints, number) for number in range(max(sizes))]
        for earlier, count in itertools.pairwise([0, *sizes]):
            await grow(scratch, clusters[earlier:count], spec)
            await watch(scratch, endpoints, clusters[:count], seconds)


@click.command(help=__doc__)
@click.option("--clusters", multiple=True, default=[200], show_default=True, type=click.IntRange(2 * UNREACHABLE, 4000))
@click.option("--seconds", default=600, show_default=True, help="How long to watch; 200 clusters rest for 600 s.")
@click.option("--autoscale", is_flag=True, help="Give every cluster an autoscaler.")
@click.option("--home", type=Path, hidden=True)
def main(clusters: tuple[int, ...], seconds: int, autoscale: bool, home: Path | None) -> None:
    if not home:
        sys.exit(isolate())
    names = list(map(names_of, range(max(clusters))))
    spec = {"version": "4.0.7", **({"brokers": {"autoscale": {"min": 3, "max": 10}}} if autoscale else {})}
    with api_server(home, [each.host(Component.BROKER) for each in names]):
        places = [("Namespace", name) for name in (OPERATOR, *(each.namespace for each in names))]
        places += [("Node", f"node{number}") for number in range(NODES)]
        manifests = (
            json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}) for kind, name in places
        )
        run("kubectl", "create", "--filename=-", stdin="".join(manifests))
        asyncio.run(measure(home, sorted(clusters), spec, seconds))


if __name__ == "__main__":
    main()
