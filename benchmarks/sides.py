"""The two ways to install Pulsar that the benchmarks compare."""

import json
import os
from pathlib import Path
from typing import Any

import click

from lab.client import admin_secret
from lab.kubectl import apply, kubectl, run

NAMESPACE = "benchmark"
# Both sides default to 3 ZooKeeper servers, 4 bookies, 3 brokers, 1 auto-recovery pod and quorum 2/2/2.
PODS = 11
PATIENCE = 900
CHART_TIERS = ("zookeeper", "bookkeeper", "autorecovery", "broker", "proxy", "oxia", "function_worker")
_EXTENSIONS = "org.apache.pulsar.broker.loadbalance.extensions"
EXTENSIBLE = {
    "loadManagerClassName": f"{_EXTENSIONS}.ExtensibleLoadManagerImpl",
    "loadBalancerLoadSheddingStrategy": f"{_EXTENSIONS}.scheduler.TransferShedder",
}

chart_option = click.option(
    "--chart", type=click.Path(exists=True, path_type=Path), help="The Apache chart: a folder or archive."
)


def install_with_operator(**spec: Any) -> dict[str, str]:
    resource = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster", "metadata": {"name": "pulsar"}}
    apply(NAMESPACE, {**resource, "spec": {"version": os.environ["PULSAR_VERSION"], **spec}})
    kubectl(NAMESPACE, "wait", "--for=create", "secret/pulsar-admin")
    return admin_secret(NAMESPACE, "pulsar")


def chart_tier(**keys: object) -> dict[str, Any]:
    """With the memory limit that the operator gives a broker or a bookie."""
    return {"resources": {"limits": {"memory": "2Gi"}}, "configData": {key: str(value) for key, value in keys.items()}}


def install_with_chart(chart: Path, release: str = "pulsar", **tiers: dict[str, Any]) -> dict[str, str]:
    domain = kubectl(NAMESPACE, "exec", "client", "--", "cat", "/etc/resolv.conf").split(" svc.")[1].split()[0]
    values = {
        "clusterDomain": domain,
        "fullnameOverride": release,
        "defaultPulsarImageRepository": os.environ["PULSAR_REPOSITORY"],
        "defaultPulsarImageTag": os.environ["PULSAR_VERSION"],
        "components": {"proxy": False, "toolset": False},
        "affinity": {"anti_affinity": False},
        "victoria-metrics-k8s-stack": {"enabled": False},
        **{tier: {"podMonitor": {"enabled": False}} | tiers.get(tier, {}) for tier in CHART_TIERS},
    }
    run("helm", "install", release, str(chart), "--namespace", NAMESPACE, "--values=-", stdin=json.dumps(values))
    host = f"{release}-broker.{NAMESPACE}.svc.{domain}"
    return {"serviceUrl": f"pulsar://{host}:6650", "webServiceUrl": f"http://{host}:8080"}
