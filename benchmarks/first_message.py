"""Times apply to first acknowledged message, and to every pod Ready, for the operator and the Apache Helm chart."""

import json
import os
import statistics
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

import click

from lab.client import ClientPod, admin_secret
from lab.kubectl import apply, create_namespace, delete_namespace, get, install_operator, kubectl, run, until

NAMESPACE = "benchmark"
# Both sides default to 3 ZooKeeper servers, 4 bookies, 3 brokers, 1 auto-recovery pod and quorum 2/2/2.
PODS = 11
PATIENCE = 900
CHART_TIERS = ("zookeeper", "bookkeeper", "autorecovery", "broker", "proxy", "oxia", "function_worker")
Install = Callable[[], dict[str, str]]


def install_with_operator() -> dict[str, str]:
    resource = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster", "metadata": {"name": "pulsar"}}
    apply(NAMESPACE, {**resource, "spec": {"version": os.environ["PULSAR_VERSION"]}})
    kubectl(NAMESPACE, "wait", "--for=create", "secret/pulsar-admin")
    return admin_secret(NAMESPACE, "pulsar")


def install_with_chart(chart: Path) -> dict[str, str]:
    domain = kubectl(NAMESPACE, "exec", "client", "--", "cat", "/etc/resolv.conf").split(" svc.")[1].split()[0]
    values = {
        "clusterDomain": domain,
        "defaultPulsarImageRepository": os.environ["PULSAR_REPOSITORY"],
        "defaultPulsarImageTag": os.environ["PULSAR_VERSION"],
        "components": {"proxy": False, "toolset": False},
        "affinity": {"anti_affinity": False},
        "victoria-metrics-k8s-stack": {"enabled": False},
        **{tier: {"podMonitor": {"enabled": False}} for tier in CHART_TIERS},
    }
    run("helm", "install", "pulsar", str(chart), "--namespace", NAMESPACE, "--values=-", stdin=json.dumps(values))
    return {"serviceUrl": f"pulsar://pulsar-broker.{NAMESPACE}.svc.{domain}:6650"}


def last_pod_ready() -> float | None:
    times = [
        datetime.fromisoformat(condition["lastTransitionTime"]).timestamp()
        for pod in get(NAMESPACE, "pods", "--field-selector=metadata.name!=client")["items"]
        for condition in pod["status"].get("conditions", [])
        if (condition["type"], condition["status"]) == ("Ready", "True") and "job-name" not in pod["metadata"]["labels"]
    ]
    return max(times) if len(times) >= PODS else None


def measure(install: Install) -> tuple[float, float]:
    create_namespace(NAMESPACE, pod_security="privileged")
    try:
        client = ClientPod(NAMESPACE)
        start = time.time()
        client.call("first_message", install(), seconds=PATIENCE)
        first_message = time.time() - start
        return first_message, until(last_pod_ready, "every pod to be Ready", PATIENCE, pause=3) - start
    finally:
        delete_namespace(NAMESPACE)


@click.command(help=__doc__)
@click.option("--chart", type=click.Path(exists=True, path_type=Path), help="The Apache chart: a folder or archive.")
@click.option("--runs", default=3, show_default=True)
def main(chart: Path | None, runs: int) -> None:
    install_operator()
    sides: dict[str, Install] = {"operator": install_with_operator}
    if chart:
        sides["chart"] = partial(install_with_chart, chart)
    results: dict[str, list[tuple[float, float]]] = {side: [] for side in sides}
    for number in range(1, runs + 1):
        for side, install in sides.items():
            first_message, all_ready = measure(install)
            results[side].append((first_message, all_ready))
            click.echo(
                f"run {number}  {side:8}  first message {first_message:4.0f} s  every pod Ready {all_ready:4.0f} s"
            )
    if chart:
        for column, name in enumerate(("first message", "every pod Ready")):
            ours, theirs = (statistics.median(row[column] for row in results[side]) for side in sides)
            click.echo(f"median, {name}: {ours:.0f} s against {theirs:.0f} s, {theirs / ours:.1f} times faster")


if __name__ == "__main__":
    main()
