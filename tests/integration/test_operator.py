import json
import os
import re
import select
import socket
import socketserver
import threading
import urllib.parse
from contextlib import suppress

import pytest

from lab.kubectl import get, kubectl, run, until
from lab.metrics import LEADING, PASSES, WRITES
from tests.integration.conftest import NOWHERE, declare

CHILDREN = "statefulsets,deployments,services,networkpolicies,poddisruptionbudgets,configmaps,secrets"


def condition(namespace, name, cluster="orders"):
    conditions = get(namespace, f"pulsarcluster/{cluster}")["status"].get("conditions", [])
    return next((found for found in conditions if found["type"] == name), {"message": "", "status": "", "reason": ""})


def await_message(namespace, name, pattern, cluster="orders"):
    until(
        lambda: re.search(pattern, condition(namespace, name, cluster)["message"]), f"{name} to say {pattern}", 60, 0.3
    )


def children(namespace):
    def essence(child):
        spec = {key: value for key, value in child.get("spec", {}).items() if not key.startswith("clusterIP")}
        return spec, child.get("data") if child["kind"] == "ConfigMap" else sorted(child.get("data", {}))

    found = get(namespace, CHILDREN, "--selector=pulsar-operator.dev/cluster")["items"]
    return {f"{child['kind']}/{child['metadata']['name']}": essence(child) for child in found}


def brokers(namespace):
    return [
        deployment["spec"]["replicas"]
        for deployment in get(namespace, "deployments", "-l", "app.kubernetes.io/component=broker")["items"]
    ]


def test_a_settled_cluster_is_not_written_to_and_edited_or_deleted_children_are_repaired(namespace, start_operator):
    operator = start_operator()
    # Values that the API server respells or drops must not look like drift.
    limits = {"cpu": 0.5, "memory": "0.5Gi"}
    secure = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    sidecar = {
        "name": "agent",
        "image": "agent",
        "resources": {"limits": limits},
        "securityContext": secure,
        "stdin": False,
    }
    template = {
        "spec": NOWHERE["podTemplate"]["spec"] | {"containers": [sidecar], "tolerations": [], "hostNetwork": False}
    }
    declare(
        namespace,
        bookies={"podTemplate": template, "journal": {"size": "1.5Gi"}, "resources": {"limits": {"memory": "8G"}}},
    )
    await_message(namespace, "Reconciling", "cannot be scheduled")

    def is_quiet():
        writes, passes = operator.metric(WRITES), operator.metric(PASSES)
        until(lambda: operator.metric(PASSES) >= passes + 3, "three more passes", pause=0.3)
        return writes == operator.metric(WRITES)

    until(is_quiet, "passes that write nothing", 60)
    before = children(namespace)
    kubectl(
        namespace,
        "delete",
        "service/orders-broker",
        "secret/orders-admin",
        "pdb/orders-bookie",
        "statefulset/orders-zookeeper",
    )
    kubectl(namespace, "scale", "statefulset/orders-bookie", "--replicas=1")
    kubectl(namespace, "set", "image", "deployment/orders-autorecovery", "autorecovery=other")
    kubectl(namespace, "patch", "networkpolicy/orders-bookie", "--type=merge", '-p={"spec":{"ingress":[{}]}}')
    kubectl(namespace, "patch", "service/orders-bookie", '-p={"spec":{"selector":{"extra":"label"}}}')
    kubectl(namespace, "label", "service/orders-zookeeper", "pulsar-operator.dev/cluster-")
    files = next(name for name in before if name.startswith("ConfigMap/orders-broker"))
    kubectl(namespace, "patch", files, '-p={"data":{"broker.conf":"x=1"}}')
    with suppress(TimeoutError):
        until(lambda: children(namespace) == before, "the repair", 60)
    assert children(namespace) == before
    until(is_quiet, "passes that write nothing", 60)

    kubectl(namespace, "scale", "pulsarcluster/orders", "--replicas=5")
    until(lambda: brokers(namespace) == [5], "five brokers")

    kubectl(namespace, "delete", "pulsarcluster/orders")
    until(
        lambda: children(namespace).keys() == {"ConfigMap/orders-identity", "Secret/orders-keys"},
        "only what is kept to remain",
    )
    assert len(get(namespace, "persistentvolumeclaims")["items"]) == 11


def test_causes_are_named_and_one_bad_resource_stalls_no_other(namespace, start_operator):
    start_operator()
    declare(namespace, "typo", brokers={"podTemplate": {"spec": {"nodeSelektor": {}}}})
    declare(namespace, "root", zookeeper={"podTemplate": {"spec": {"securityContext": {"runAsNonRoot": False}}}})
    declare(namespace, "disks", bookies={"journal": {"storageClassName": "absent"}})
    await_message(namespace, "Stalled", "Kubernetes refused Deployment typo-broker.*nodeSelektor", "typo")
    await_message(namespace, "Stalled", "root-zookeeper.*violates PodSecurity", "root")
    await_message(namespace, "Stalled", "spec.bookies.journal.storageClassName: the storage class absent", "disks")

    declare(namespace, "disks", bookies={"journal": {"storageClassName": "standard"}})

    def is_cured():
        claims = get(namespace, "persistentvolumeclaims", "-l", "pulsar-operator.dev/cluster=disks")["items"]
        return [claim["spec"]["storageClassName"] for claim in claims] == ["standard"] * 11

    until(is_cured, "the claims to be replaced")
    until(lambda: condition(namespace, "Stalled", "disks")["status"] == "False", "the stall to end")


def test_one_operator_leads_and_the_other_takes_over(namespace, start_operator):
    first = start_operator()
    until(lambda: first.metric(LEADING), "the first to lead")
    second = start_operator()
    declare(namespace)
    await_message(namespace, "Reconciling", "cannot be scheduled")
    assert (second.metric(LEADING), second.metric(PASSES)) == (0, 0)

    first.process.kill()
    declare(namespace, brokers={"replicas": 2})
    until(lambda: brokers(namespace) == [2], "the second to take over")
    second.stop()
    assert second.process.returncode == 0
    assert not get(namespace, "lease/pulsar-operator")["spec"].get("holderIdentity")


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes to the API server while `server.is_open`."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            other = {self.request: upstream, upstream: self.request}
            while self.server.is_open:
                for source in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)


@pytest.fixture
def relay(tmp_path):
    config = json.loads(run("kubectl", "config", "view", "--minify", "--flatten", "--output=json"))
    cluster = config["clusters"][0]["cluster"]
    url = urllib.parse.urlsplit(cluster["server"])
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.is_open, server.daemon_threads = (url.hostname, url.port), True, True
        cluster["server"] = f"https://127.0.0.1:{server.server_address[1]}"
        cluster["insecure-skip-tls-verify"] = bool(cluster.pop("certificate-authority-data"))
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        server.environment = os.environ | {"KUBECONFIG": str(tmp_path / "kubeconfig")}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.is_open = False
        server.shutdown()


def test_it_stands_down_in_an_api_outage_and_catches_up_afterwards(namespace, relay, start_operator):
    operator = start_operator(relay.environment)
    declare(namespace)
    await_message(namespace, "Reconciling", "cannot be scheduled")

    relay.is_open = False
    until(lambda: not operator.metric(LEADING), "the operator to stand down")
    declare(namespace, brokers={"replicas": 1})
    assert operator.read("/healthz")
    relay.is_open = True
    until(lambda: brokers(namespace) == [1], "the edit that it missed")
    assert operator.process.poll() is None
