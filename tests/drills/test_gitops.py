"""The manual's Application and health checks, under Argo CD's own controller. The tests run in order."""

import json
import shutil

import pytest
import yaml

from lab import argocd
from lab.kubectl import ROOT, apply, create_namespace, delete_namespace, get, kubectl, run, until
from tests.e2e.application import Application
from tests.e2e.cluster import PATIENCE, SMALL, Cluster, assert_all_delivered

pytestmark = pytest.mark.skipif(not shutil.which("argocd"), reason="`make drills` installs Argo CD")
ORDERS = "shop/sales/orders"
SPEC = SMALL | {"brokers": {"autoscale": {"min": 1, "max": 2, "backlogSeconds": 5, "scaleInAfter": "10s"}}}


class Repository:
    def __init__(self, path):
        self.path = path
        run("git", "init", "--initial-branch=main", str(path))
        (path / "pulsar").mkdir()

    def git(self, *arguments):
        return run("git", "-C", str(self.path), "-c", "user.name=lab", "-c", "user.email=lab@localhost", *arguments)

    def commit(self, *manifests):
        (self.path / "pulsar/all.yaml").write_text(yaml.safe_dump_all(manifests))
        self.git("add", ".")
        self.git("commit", "--message=Change")


def manifests(cluster):
    header = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster", "metadata": {"name": cluster.name}}
    messaging = yaml.safe_load_all((ROOT / "manifests/examples/application/messaging.yaml").read_text())
    return [header | {"spec": cluster.spec}, *messaging]


def application():
    return get(argocd.NAMESPACE, "application/pulsar")


def state():
    status = application().get("status", {})
    return status.get("sync", {}).get("status"), status.get("health", {}).get("status")


def sync(repository):
    until(lambda: "operation" not in application(), "an earlier sync to end")
    operation = {"sync": {"prune": True, "revision": repository.git("rev-parse", "HEAD").strip()}}
    changes = {"operation": operation, "metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}}
    kubectl(argocd.NAMESPACE, "patch", "application/pulsar", "--type=merge", "--patch", json.dumps(changes))
    until(lambda: "operation" not in application(), "the sync")
    assert application()["status"]["operationState"]["phase"] == "Succeeded"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("git"))


@pytest.fixture(scope="module")
def cluster(operator, repository, tmp_path_factory):
    create_namespace("pulsar")
    made = Cluster("pulsar", "laptop", SPEC)
    repository.commit(*manifests(made))
    with argocd.running(tmp_path_factory.mktemp("argocd")):
        example = yaml.safe_load((ROOT / "manifests/gitops/argocd.yaml").read_text())
        example["spec"]["source"]["repoURL"] = repository.path.as_uri()
        apply(argocd.NAMESPACE, example)
        yield made
    delete_namespace("pulsar")


def test_it_turns_healthy_when_an_application_can_publish(cluster):
    until(lambda: state() == ("Synced", "Progressing"), "Argo CD to wait for Pulsar")
    until(lambda: state() == ("Synced", "Healthy"), "Argo CD to call it healthy", PATIENCE, pause=0.3)
    app = Application(cluster)
    app.client("publish", ORDERS, app.secret("checkout"), numbers=[1], timeout=10)


def test_syncs_with_pruning_restart_nothing_and_show_no_diff_while_brokers_come_and_go(cluster, repository):
    before, states = cluster.lives(), []

    def has_brokers(count):
        sync(repository)
        states.append(state()[0])
        return cluster.status["brokers"]["ready"] == f"{count}/{count}" and len(cluster.pods("broker")) == count

    cluster.limit_dispatch(100)
    with cluster.traffic([f"busy-{n}" for n in range(8)]) as traffic:
        traffic.ask(rate=150)
        until(lambda: has_brokers(2), "a second broker", PATIENCE, pause=5)
        assert before.items() <= cluster.lives().items()
        cluster.limit_dispatch(0)
        assert_all_delivered(traffic)
    until(lambda: has_brokers(1), "the second broker to go", PATIENCE, pause=5)
    print(f"{len(states)} syncs")
    assert set(states) == {"Synced"}
    assert get("pulsar", "pulsarcluster/laptop")["metadata"]["generation"] == 1
    assert all(cluster.lives()[name] == life for name, life in before.items() if "broker" not in name)


def test_a_prune_destroys_no_data(cluster, repository):
    repository.commit({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "all-that-is-left"}})
    sync(repository)
    until(lambda: not get("pulsar", "pulsar")["items"] and not cluster.pods(), "everything to be pruned", PATIENCE)
    repository.commit(*manifests(cluster))
    sync(repository)
    until(lambda: state() == ("Synced", "Progressing"), "Argo CD to wait for Pulsar")
    until(lambda: state() == ("Synced", "Healthy"), "Argo CD to call it healthy", PATIENCE)
    assert Application(cluster).client("consume", ORDERS, subscription="billing", count=1) == [1]
