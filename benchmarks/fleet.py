"""Measures the operator's memory, idle CPU and reaction time with many PulsarClusters, whose pods a quota refuses."""

import json
import statistics
import time

import click

from lab.kubectl import (
    apply,
    create_namespace,
    delete_namespace,
    get,
    install_operator,
    kubectl,
    operator_metrics,
    until,
)
from lab.metrics import PASSES, WRITES, total

NAMESPACE = "fleet"
IDLE_SECONDS = 60
EDITS = 20


def all_observed() -> bool:
    return all(cluster["status"]["observedGeneration"] > 0 for cluster in get(NAMESPACE, "pulsarclusters")["items"])


def seconds_to_react(name: str) -> float:
    start = time.monotonic()
    kubectl(NAMESPACE, "scale", f"pulsarcluster/{name}", "--replicas=2")
    kubectl(NAMESPACE, "wait", "--for=jsonpath={.status.observedGeneration}=2", f"pulsarcluster/{name}")
    return time.monotonic() - start


@click.command(help=__doc__)
@click.option("--clusters", default=200, show_default=True, type=click.IntRange(min=EDITS))
def main(clusters: int) -> None:
    install_operator()
    create_namespace(NAMESPACE)
    try:
        quota = {"hard": {"pods": 0, "persistentvolumeclaims": 0}}
        apply(NAMESPACE, {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": quota})
        resource = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster", "spec": {"version": "4.0.7"}}
        manifests = "".join(json.dumps(resource | {"metadata": {"name": f"c{n}"}}) for n in range(clusters))
        start = time.monotonic()
        kubectl(NAMESPACE, "create", "--filename=-", stdin=manifests)
        until(all_observed, "every cluster to have its children", 900, pause=3)
        click.echo(f"children of {clusters} clusters created in {time.monotonic() - start:.0f} s")
        time.sleep(IDLE_SECONDS)

        before = operator_metrics()
        time.sleep(IDLE_SECONDS)
        after = operator_metrics()
        cpu, passes, writes = (
            total(after, name) - total(before, name) for name in ("process_cpu_seconds_total", PASSES, WRITES)
        )
        click.echo(f"resident memory {total(after, 'process_resident_memory_bytes') / 2**20:.0f} MiB")
        click.echo(
            f"idle for {IDLE_SECONDS} s: {cpu / IDLE_SECONDS:.2f} cores, {passes:.0f} passes, {writes:.0f} writes"
        )
        times = [seconds_to_react(f"c{n}") for n in range(EDITS)]
        click.echo(f"edit to status: median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
    finally:
        delete_namespace(NAMESPACE)


if __name__ == "__main__":
    main()
