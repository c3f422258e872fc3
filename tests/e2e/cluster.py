"""A PulsarCluster, as a user handles it."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from lab.client import ClientPod, admin_secret
from lab.kubectl import apply, get, kubectl, operator_metrics, until
from lab.metrics import BUNDLE_STEPS, total
from lab.traffic import Traffic
from pulsar_operator.admin.ledgers import read_ledger
from pulsar_operator.api.pods import Pod
from tests.unit.fake_kube import merge

PATIENCE = 480
ZONE = "topology.kubernetes.io/zone"
SMALL = {"zookeeper": {"replicas": 1}, "bookies": {"replicas": 2}, "autoRecovery": {"replicas": 0}}


class Cluster:
    def __init__(self, namespace, name, spec):
        self.namespace, self.name, self.spec = namespace, name, spec | {"version": os.environ["PULSAR_VERSION"]}
        self.client = ClientPod(namespace)
        self.stored = {}
        """How many messages each topic has acknowledged."""

    def kubectl(self, *arguments, **options):
        return kubectl(self.namespace, *arguments, **options)

    def apply(self, changes=None):
        header = {
            "apiVersion": "pulsar-operator.dev/v1alpha1",
            "kind": "PulsarCluster",
            "metadata": {"name": self.name},
        }
        apply(self.namespace, header | {"spec": merge(self.spec, changes or {})})

    def delete(self):
        self.kubectl("delete", f"pulsarcluster/{self.name}")
        until(lambda: not self.pods("zookeeper") | self.pods("bookie"), "the storage pods to go", PATIENCE)

    @property
    def status(self):
        return get(self.namespace, f"pulsarcluster/{self.name}")["status"]

    @property
    def bookie_ids(self):
        return self.members("bookies")

    def members(self, tier):
        return self.status[tier].get("members", [])

    def change(self, changes):
        """An edit that stays."""
        self.spec = merge(self.spec, changes)
        self.apply()

    def claims(self):
        return {claim["metadata"]["name"]: claim for claim in get(self.namespace, "pvc")["items"]}

    def lose(self, pod, *disks):
        self.kubectl("delete", "persistentvolumeclaim", *(f"{disk}-{pod}" for disk in disks), "--wait=false")
        self.kubectl("delete", "pod", pod)

    def message(self, condition):
        return next(found["message"] for found in self.status["conditions"] if found["type"] == condition)

    def await_message(self, condition, text):
        return until(lambda: text in (now := self.message(condition)) and now, f"{text!r}", PATIENCE, pause=0.5)

    def await_reason(self, condition, reason, seconds=PATIENCE):
        def reached():
            resource = get(self.namespace, f"pulsarcluster/{self.name}")
            wanted = {"type": condition, "reason": reason, "observedGeneration": resource["metadata"]["generation"]}
            return next(
                (found for found in resource["status"].get("conditions", []) if wanted.items() <= found.items()), None
            )

        return until(reached, f"{condition} to give the reason {reason}", seconds)["message"]

    def await_settled(self, seconds=PATIENCE):
        for condition, reason in (("Reconciling", "Settled"), ("Degraded", "FullRedundancy")):
            self.await_reason(condition, reason, seconds)

    def pods(self, component=None):
        selector = f"pulsar-operator.dev/cluster={self.name}" + (
            f",app.kubernetes.io/component={component}" if component else ""
        )
        return {pod["metadata"]["name"]: pod for pod in get(self.namespace, "pods", "--selector", selector)["items"]}

    def pod(self, component):
        return min(self.pods(component))

    def lives(self, component=None):
        return {
            name: (
                pod["metadata"]["uid"],
                [
                    container["restartCount"]
                    for container in pod["status"].get("containerStatuses", [{"restartCount": 0}])
                ],
            )
            for name, pod in self.pods(component).items()
        }

    def exec(self, pod, *command):
        return self.kubectl("exec", pod, "--", *command)

    def jcmd(self, component, command):
        return self.exec(self.pod(component), "bash", "-c", f"jcmd $(pgrep java) {command}")

    def ledgers(self):
        found = self.znodes("/ledgers").items()
        return [read_ledger(path, text.encode("latin-1")) for path, text in found if re.search(r"/L\d+$", path)]

    def zones(self):
        """Of each bookie id."""
        nodes = {node["metadata"]["name"]: node["metadata"]["labels"] for node in get(self.namespace, "nodes")["items"]}
        pods = self.pods("bookie")
        return {id_: nodes[pods[id_[:-5]]["spec"]["nodeName"]][ZONE] for id_ in self.bookie_ids}

    def assert_copies_span_zones(self):
        zones, ledgers = self.zones(), self.ledgers()
        assert ledgers
        for ledger in ledgers:
            assert all(len({zones[id_] for id_ in copies}) > 1 for copies in ledger.write_sets()), (ledger, zones)

    def znodes(self, root="/"):
        """Every znode under `root`, as text."""
        server = min(name for name, pod in self.pods("zookeeper").items() if Pod(pod).ready)
        return json.loads(self.exec(server, "python3", "-c", READ_TREE, root))

    @property
    def connection(self):
        return admin_secret(self.namespace, self.name)

    def call(self, action, **arguments):
        return self.client.call(action, self.connection, **arguments)

    def admin(self, path, **request):
        status, body = self.call("admin", path=f"/admin/v2/{path}", **request)
        assert status < 300, body
        return json.loads(body or "null")

    def send(self, topic, count=20, **options):
        self.stored[topic] = len(self.call("send", topic=topic, count=count, **options))

    def traffic(self, topics, **options):
        return Traffic(self.client, self.connection, topics, **options)

    @property
    def autoscale(self):
        return self.status.get("autoscale", {})

    def await_autoscale(self, seconds=120, **fields):
        return until(lambda: fields.items() <= (now := self.autoscale).items() and now, f"{fields}", seconds)

    def owners(self, namespace="public/default"):
        """The bundles of each broker."""
        owned = {id_: self.admin(f"brokers/{self.name}/{id_}/ownedNamespaces") for id_ in self.admin("brokers")}
        return {id_: {name for name in names if name.startswith(f"{namespace}/")} for id_, names in owned.items()}

    def limit_dispatch(self, rate):
        """A ceiling for each broker that needs no CPU."""
        self.admin(f"brokers/configuration/dispatchThrottlingRateInMsg/{rate}", method="POST")

    def events(self, reason):
        selector = f"reason={reason},involvedObject.name={self.name}"
        return [event["message"] for event in get(self.namespace, "events", "--field-selector", selector)["items"]]

    def assert_nothing_lost(self):
        assert self.stored
        # Brokers would answer from their caches.
        for topic in self.stored:
            self.admin(f"persistent/{'' if '/' in topic else 'public/default/'}{topic}/unload", method="PUT")
        for topic, count in self.stored.items():
            received = self.call("receive", topic=topic, count=count)
            assert list(dict.fromkeys(received)) == list(range(count)), topic

    @contextmanager
    def no_room(self):
        nodes = [node["metadata"]["name"] for node in get(self.namespace, "nodes")["items"]]
        self.kubectl("cordon", *nodes)
        try:
            yield
        finally:
            self.kubectl("uncordon", *nodes)

    def plugin(self, *arguments):
        command = ["kubectl", "pulsar", "--namespace", self.namespace, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def findings(self, seconds=20):
        done = self.plugin("doctor", "--output=json", f"--timeout={seconds}")
        findings = json.loads(done.stdout)["findings"]
        assert (done.returncode, done.stderr) == (3 if findings else 0, "")
        return findings

    def await_finding(self, name):
        """It must come first."""
        last = []

        def leads():
            last[:] = self.findings()
            return last and last[0]["name"] == name and last[0]

        try:
            return until(leads, name, 90)
        except TimeoutError:
            raise AssertionError(f"{name} does not lead in {last}") from None

    @property
    def guard(self):
        return self.status.get("guard", {})

    @contextmanager
    def under_load(self, topic):
        connection = self.connection
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(self.client.call, "send_until_stopped", connection, topic=topic, seconds=2 * PATIENCE)
            try:
                yield
            finally:
                self.client.call("stop", connection)
            self.stored[topic] = len(sending.result())
        assert self.stored[topic] > 0
        self.assert_nothing_lost()


def assert_all_delivered(traffic):
    counts = traffic.finish(180)
    assert counts["sent"] > 0
    assert (counts["failed"], counts["disordered"]) == (0, 0), counts


def await_catch_up(traffic, messages):
    until(lambda: traffic.ask()["backlog"] > 2 * messages, "a backlog")
    until(lambda: traffic.ask()["backlog"] < messages, "the backlog to be worked off", 240)


def moves(outcome="done"):
    return total(operator_metrics(), BUNDLE_STEPS, step="move", outcome=outcome)


READ_TREE = """
import json, sys
from kazoo.client import KazooClient
client, tree, todo = KazooClient("localhost"), {}, [sys.argv[1]]
client.start()
for path in todo:
    if found := client.exists(path) and client.get(path):
        tree[path] = (found[0] or b"").decode("latin-1")
        todo += [f"{path.rstrip('/')}/{child}" for child in client.get_children(path)]
print(json.dumps(tree))
"""
