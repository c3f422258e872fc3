"""These tests need a real API server. Their Pulsar pods ask for a node that does not exist, so no JVM starts."""

import socket
import subprocess
import sys
import urllib.request
import uuid
from contextlib import ExitStack

import pytest

from lab.kubectl import ROOT, apply, create_definitions, create_namespace, kubectl, run, uninstall_operator, until
from lab.metrics import total

NOWHERE = {"podTemplate": {"spec": {"nodeSelector": {"no-such": "node"}}}}
TIERS = ("zookeeper", "bookies", "autoRecovery", "brokers")


def resource(spec=None, name="orders"):
    header = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster", "metadata": {"name": name}}
    return header | {"spec": {"version": "4.0.7", **(spec or {})}}


def declare(namespace, name="orders", **spec):
    apply(namespace, resource(spec | {tier: NOWHERE | spec.get(tier, {}) for tier in TIERS}, name))


@pytest.fixture(scope="session", autouse=True)
def definition():
    uninstall_operator()
    run("kubectl", "delete", "--ignore-not-found", "--filename", f"{ROOT}/crds")
    create_definitions("\n---\n".join(each.read_text() for each in (ROOT / "crds").iterdir()))
    yield
    run("kubectl", "delete", "--filename", f"{ROOT}/crds")


@pytest.fixture
def namespace():
    name = f"test-{uuid.uuid4().hex[:8]}"
    create_namespace(name)
    yield name
    kubectl(name, "delete", "namespace", name, "--wait=false")


class OperatorProcess:
    def __init__(self, namespace, environment=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        command = [f"{sys.prefix}/bin/pulsar-operator", "--dns-domain=example.test", f"--port={self.port}"]
        self.process = subprocess.Popen(
            [*command, f"--namespace={namespace}", f"--watch-namespace={namespace}"], env=environment
        )

    def read(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                return response.read().decode()
        except OSError:
            return ""

    def metric(self, name):
        return total(self.read("/metrics"), name)

    def stop(self):
        self.process.terminate()
        self.process.wait(30)


@pytest.fixture
def start_operator(namespace):
    with ExitStack() as running:

        def start(environment=None):
            operator = OperatorProcess(namespace, environment)
            running.callback(operator.stop)
            until(lambda: operator.read("/readyz"), "the operator to be ready", pause=0.2)
            return operator

        yield start
