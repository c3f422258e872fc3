"""The real controller in a simulated Kubernetes: workload controllers, a scheduler, and processes that start.

An image with "missing" in it cannot be pulled, and no node has 64 cores. With the JVM option -Xcrash a process crashes,
with -Xhang it never turns Ready, and with -Xmute a broker is Ready but cannot publish.
"""

import asyncio
import copy
import json
import math
from collections import Counter
from datetime import timedelta

from pulsar_operator.api import znodes
from pulsar_operator.api.names import IDENTITY_ANNOTATION, Environment
from pulsar_operator.api.record import Record
from pulsar_operator.controllers.cluster import ClusterController
from pulsar_operator.render.blueprint import digest
from tests.unit.fake_kube import Crash, FakeKube, copied, merge
from tests.unit.fake_pulsar import FakePulsar

ENVIRONMENT = Environment("operators", "example.test", "apachepulsar/pulsar", True, False)
CLAIM = "PersistentVolumeClaim"
LONG_AGO = "2020-01-01T00:00:00Z"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
HOSTNAME = "kubernetes.io/hostname"
TICK_SECONDS = 0.01
LEAN = {"zookeeper": {"replicas": 1}, "bookies": {"replicas": 1}, "brokers": {"replicas": 1}}


def is_ready(pod):
    return any((found["type"], found["status"]) == ("Ready", "True") for found in pod["status"].get("conditions", []))


def _is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _worth(pod):
    """A ReplicaSet removes the lowest first. Among equals it takes the oldest here, which the operator never picks."""
    cost = int(pod["metadata"].get("annotations", {}).get(DELETION_COST, 0))
    return "nodeName" in pod["spec"], is_ready(pod), cost, pod["metadata"]["creationTimestamp"]


def _without_the_loop(endless):
    endless.close()
    return asyncio.get_running_loop().create_future()


def _waiting(reason, **more):
    return {"state": {"waiting": {"reason": reason}}, **more}


def _crashing(message=""):
    return _waiting("CrashLoopBackOff", restartCount=5, lastState={"terminated": {"exitCode": 1, "message": message}})


class World:
    def __init__(self, namespace="shop", environment=ENVIRONMENT):
        self.kube, self.namespace, self.environment = FakeKube(), namespace, environment
        self.pulsar = FakePulsar(self.kube)
        self.brokers, self.storage = self.pulsar.brokers, self.pulsar.storage
        self.disks = {}
        """What each claim holds: bookie ids, or "zookeeper"."""
        self.frozen, self.crashing = set(), set()
        self.reports = {}
        """Why the start script gives up on a pod's present claims, by claim."""
        self.snapshots = {}
        self.expands = True
        self.started_at, self.restarts = {}, Counter()
        self.room_on_nodes = self.room_in_quota = math.inf
        """In broker pods."""
        self.stops_slowly = False
        """A broker that is removed stays Terminating for a step, and takes up room."""
        self.after_step = lambda: None
        self.rivals = []
        """Operators that run beside `controller`."""
        self.most_storage_pods_down = 0
        self._pods_made = self._wakes = 0
        for n in range(3):
            self.kube.put(
                {
                    "kind": "Node",
                    "metadata": {
                        "name": f"node{n}",
                        "labels": {"topology.kubernetes.io/zone": f"zone{n}", HOSTNAME: f"node{n}"},
                    },
                    "status": {"allocatable": {"cpu": "8", "memory": "32Gi"}},
                }
            )
        for name in ("standard", "nvme", "expandable"):
            self.kube.put(
                {"kind": "StorageClass", "metadata": {"name": name}, "allowVolumeExpansion": name == "expandable"}
            )
        self.restart_operator()

    def new_operator(self, kube, pulsar):
        return ClusterController(kube, pulsar, self.environment, self._wake, _without_the_loop, lambda: kube.now)

    def _wake(self, key):
        self._wakes += 1

    def restart_operator(self):
        self.controller = self.new_operator(self.kube, self.pulsar)

    def copy(self):
        """Without the operator, which has to be started anew."""
        # `deepcopy` takes what is in its memo as the copy, and is slow on manifests.
        manifests = {id(self.kube.objects): copied(self.kube.objects), id(self.kube.served): {}}
        return copy.deepcopy(self, {id(self.controller): None, **manifests})

    @property
    def operators(self):
        return [self.controller, *self.rivals]

    def advance(self, seconds):
        self.kube.now += timedelta(seconds=seconds)
        self.brokers.flow(seconds)

    def declare(self, spec=None, **metadata):
        resource = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster"}
        resource |= {"metadata": {"name": "orders", "namespace": self.namespace, **metadata}}
        status = self.kube.objects.get(("PulsarCluster", "orders"), {}).get("status", {})
        self.kube.put(resource | {"spec": merge({"version": "4.0.7"}, spec or {}), "status": status})
        return self

    def delete_resource(self):
        for key, obj in list(self.kube.objects.items()):
            if key[0] in ("PulsarCluster", "Pod") or obj["metadata"].get("ownerReferences"):
                del self.kube.objects[key]
        self.step()

    def delete_claims(self, containing):
        for claim in self.kube.all(CLAIM):
            if containing in (name := claim["metadata"]["name"]):
                del self.kube.objects[CLAIM, name]
                self.disks.pop(name, None)
                self.kube.objects.pop(("Pod", name[name.index("orders") :]), None)
        if not any("zookeeper" in content for content in self.disks.values()):
            self.pulsar.nodes.clear()

    def delete_node(self, name):
        del self.kube.objects["Node", name]
        for pod in self.kube.all("Pod"):
            if pod["spec"].get("nodeName") == name:
                del self.kube.objects["Pod", pod["metadata"]["name"]]

    async def run_pass(self, key):
        await self.controller.reconcile(key)

    @property
    def is_disturbed(self):
        return "run_pass" in vars(self)

    async def reconcile(self):
        key = self.namespace, "orders"
        try:
            await self.run_pass(key)
        except Crash:
            self.restart_operator()
        self.advance(TICK_SECONDS)
        if memory := self.controller.memories.get(key):
            await memory.traffic.step()
        await asyncio.sleep(0)

    async def run(self, seconds, every=5):
        """One pass at each interval."""
        for _ in range(seconds // every):
            self.advance(every)
            await self.reconcile()
            self.step()
        return self

    async def until(self, has_happened, every=0, passes=100):
        for _ in range(passes):
            if has_happened():
                return self
            self.advance(every)
            await self.reconcile()
            self.step()
        raise AssertionError(f"it never happened: {self.status}")

    def _versions(self):
        versions = {key: obj["metadata"]["resourceVersion"] for key, obj in self.kube.objects.items()}
        return versions, len(self.kube.writes), len(self.brokers.moves), len(self.brokers.failed_moves)

    async def finish(self, every=3):
        """For work that also waits for time to pass."""
        for _ in range(2):
            await self.reconcile()
            self.step()
        await self.until(lambda: "Reconciling" not in self.holding(), every, 600)
        return await self.settle()

    def _hidden_state(self):
        """What a pass can learn of, apart from Kubernetes' objects."""
        owners = [bundle.owner for bundle in self.brokers.bundles]
        return dict(self.pulsar.nodes), list(self.storage.ledgers), set(self.storage.marked), owners, self._wakes

    def _may_see_more(self):
        """Work in the background is under way, or the passes are disturbed."""
        is_watching = any(memory.traffic.watchlist for memory in self.controller.memories.values())
        return is_watching or len(asyncio.all_tasks()) > 1 or self.is_disturbed

    async def settle(self):
        """Until three passes change nothing. One is enough if the next could only see the same."""
        quiet = 0
        for _ in range(300):
            before, inside = self._versions(), self._hidden_state()
            await self.reconcile()
            self.step()
            quiet = quiet + 1 if before == self._versions() else 0
            if quiet == 3 or (quiet and inside == self._hidden_state() and not self._may_see_more()):
                return self
        raise AssertionError(f"never settled: {self.kube.writes[-10:]}")

    @property
    def status(self):
        return self.kube.objects["PulsarCluster", "orders"]["status"]

    @property
    def record(self):
        return Record.read(self.kube.objects["ConfigMap", "orders-identity"])

    @property
    def racks(self):
        return json.loads(self.pulsar.nodes[znodes.RACKS].data)

    def condition(self, name):
        return next(found for found in self.status["conditions"] if found["type"] == name)

    def holding(self):
        return {found["type"] for found in self.status["conditions"] if found["status"] == "True"} - {"StorageIsolated"}

    def events(self):
        return [event["reason"] for event in self.kube.all("Event")]

    def pod_uids(self):
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.kube.all("Pod")}

    def broker_names(self):
        return {pod["metadata"]["name"] for pod in self.kube.all("Pod", "broker") if not _is_terminating(pod)}

    def ready_brokers(self):
        return {name for name in self.broker_names() if is_ready(self.kube.objects["Pod", name])}

    def deleted(self, kind):
        return [name for verb, of_kind, name in self.kube.writes if (verb, of_kind) == ("delete", kind)]

    def step(self):
        for pod in self.kube.all("Pod"):
            if _is_terminating(pod):
                del self.kube.objects["Pod", pod["metadata"]["name"]]
            else:
                self._run(pod)
        self._sync_claims()
        for stateful_set in self.kube.all("StatefulSet"):
            self._sync_stateful_set(stateful_set)
        for deployment in self.kube.all("Deployment"):
            self._sync_deployment(deployment)
        storage = [*self.kube.all("Pod", "zookeeper"), *self.kube.all("Pod", "bookie")]
        self.most_storage_pods_down = max(self.most_storage_pods_down, sum(not is_ready(pod) for pod in storage))
        registered = {pod.get("registered") for pod in self.kube.all("Pod", "bookie") if is_ready(pod)}
        for parent in (znodes.WRITABLE, znodes.READ_ONLY):
            for name in self.pulsar.children(parent).keys() - registered - {"readonly"}:
                del self.pulsar.nodes[f"{parent}/{name}"]
        self.storage.step([pod for pod in self.kube.all("Pod", "copier") if is_ready(pod)])
        self.brokers.scatter()
        self.after_step()

    def _sync_claims(self):
        for claim in self.kube.all(CLAIM):
            name, wanted = claim["metadata"]["name"], {"capacity": claim["spec"]["resources"]["requests"]}
            if _is_terminating(claim) and not self.kube.is_mounted(name):
                del self.kube.objects[CLAIM, name]
            elif self.expands and claim.get("status", {}).get("capacity") not in (None, wanted["capacity"]):
                assert claim["spec"]["storageClassName"] == "expandable"
                self.kube.edit(CLAIM, name, {"status": wanted})
        for name in [name for name in self.disks if (CLAIM, name) not in self.kube.objects]:
            self.reports.pop(name, None)
            for gone in self.disks.pop(name):
                for ledger in self.storage.on(gone):
                    assert self.storage.registered().intersection(ledger.ensembles[0]) - {gone}, "a last copy went"
        for pod in (pod for component in ("copier", "backup", "proxy") for pod in self.kube.all("Pod", component)):
            if ("Deployment", pod["owner"]) not in self.kube.objects:
                del self.kube.objects["Pod", pod["metadata"]["name"]]

    def _make_pod(self, owner, name, claims=()):
        template = owner["spec"]["template"]
        labels = template["metadata"]["labels"] | {"controller-revision-hash": digest(template)}
        metadata = template["metadata"] | {"name": name, "labels": labels}
        pod = {"kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}}
        self.kube.put(pod | {"owner": owner["metadata"]["name"], "claims": list(claims)})

    def _owned_pods(self, owner):
        return [pod for pod in self.kube.all("Pod") if pod["owner"] == owner["metadata"]["name"]]

    def _sync_stateful_set(self, stateful_set):
        name, spec = stateful_set["metadata"]["name"], stateful_set["spec"]
        wanted = [f"{name}-{n}" for n in range(spec["replicas"])]
        for pod in self._owned_pods(stateful_set):
            if pod["metadata"]["name"] not in wanted:
                del self.kube.objects["Pod", pod["metadata"]["name"]]
        for pod in (pod for pod in wanted if ("Pod", pod) not in self.kube.objects):
            claims = {
                f"{template['metadata']['name']}-{pod}": template["spec"] for template in spec["volumeClaimTemplates"]
            }
            for claim in (claim for claim in claims if (CLAIM, claim) not in self.kube.objects):
                metadata = {"name": claim, "labels": spec["selector"]["matchLabels"]}
                self.kube.put(
                    {"kind": CLAIM, "metadata": metadata, "spec": {"storageClassName": "standard"} | claims[claim]}
                )
            self._make_pod(stateful_set, pod, claims)
        status = {
            "observedGeneration": stateful_set["metadata"]["generation"],
            "updateRevision": digest(spec["template"]),
        }
        if stateful_set.get("status") != (status := status | {"replicas": spec["replicas"]}):
            self.kube.put(stateful_set | {"status": status})

    def _sync_deployment(self, deployment):
        pods = sorted(self._owned_pods(deployment), key=_worth, reverse=True)
        revision = digest(deployment["spec"]["template"])
        is_broker = deployment["spec"]["template"]["spec"]["containers"][0]["name"] == "broker"
        keep = [pod for pod in pods if pod["metadata"]["labels"]["controller-revision-hash"] == revision]
        for pod in pods:
            if pod in keep[: deployment["spec"]["replicas"]]:
                continue
            if is_broker and self.stops_slowly:
                self.kube.put(merge(pod, {"metadata": {"deletionTimestamp": self.kube.now.isoformat()}}))
            else:
                del self.kube.objects["Pod", pod["metadata"]["name"]]
        missing = max(deployment["spec"]["replicas"] - len(keep), 0)
        allowed = max(self.room_in_quota - len(self.kube.all("Pod", "broker")), 0) if is_broker else missing
        for _ in range(min(missing, allowed)):
            self._make_pod(deployment, f"{deployment['metadata']['name']}-{self._pods_made}")
            self._pods_made += 1
        if (missing > allowed) != bool(deployment["status"].get("conditions")):
            since = self.kube.now.isoformat()
            refusal = {"type": "ReplicaFailure", "message": "exceeded quota: pods", "lastTransitionTime": since}
            self.kube.put(deployment | {"status": {"conditions": [refusal] if missing > allowed else []}})

    def _fits_a_node(self, container):
        placed = sum("nodeName" in pod["spec"] for pod in self.kube.all("Pod", "broker"))
        is_full = container["name"] == "broker" and placed >= self.room_on_nodes
        return not is_full and container["resources"]["requests"]["cpu"] != "64"

    def _schedule(self, pod):
        claims = [self.kube.objects.get((CLAIM, name)) for name in pod["claims"]]
        bindable = all(
            claim
            and not _is_terminating(claim)
            and ("StorageClass", claim["spec"]["storageClassName"]) in self.kube.objects
            for claim in claims
        )
        nodes = [node["metadata"]["name"] for node in self.kube.all("Node")]
        node = nodes[int(pod["metadata"]["name"].rpartition("-")[2]) % len(nodes)]
        node = next((claim["node"] for claim in claims if claim and "node" in claim), node)
        if not bindable or node not in nodes or not self._fits_a_node(pod["spec"]["containers"][0]):
            refusal = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"}
            return pod | {"status": {"phase": "Pending", "conditions": [refusal]}}
        for claim in (claim for claim in claims if "volumeName" not in claim["spec"]):
            self._bind(claim, node)
        return merge(pod, {"spec": {"nodeName": node}, "status": {"podIP": pod["metadata"]["uid"], "conditions": []}})

    def _bind(self, claim, node):
        name, tie = f"volume-on-{node}", {"key": HOSTNAME, "operator": "In", "values": [node]}
        affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [tie]}]}}
        self.kube.put({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": {"nodeAffinity": affinity}})
        status = {"phase": "Bound", "capacity": claim["spec"]["resources"]["requests"]}
        self.kube.put(merge(claim, {"spec": {"volumeName": name}, "status": status, "node": node}))

    def _start_zookeeper(self, pod):
        disks, name = [self.disks.setdefault(claim, set()) for claim in pod["claims"]], pod["metadata"]["name"]
        record = self.kube.objects.get(("ConfigMap", "orders-identity"), {}).get("data", {})
        if reason := self.reports.get(pod["claims"][0]):
            return _crashing(f"pulsar-operator {reason} {name}: so it is")
        if not all(disks) and int(record.get("first-voters", 0)):
            self.pulsar.voters = int(record["first-voters"])
        elif not (all(disks) or self.pulsar.quorum()):
            return _crashing(f"pulsar-operator EmptyDisk {name}: empty")
        for disk in disks:
            disk.add("zookeeper")
        return {"started": True, "ready": bool(self.pulsar.quorum())}

    def _start_bookie(self, pod):
        disks = [self.disks.setdefault(claim, set()) for claim in pod["claims"]]
        bookie_id = max(set.intersection(*disks), default=None)
        if not bookie_id:
            if not (offer := pod["metadata"]["annotations"].get(IDENTITY_ANNOTATION)):
                return {}
            bookie_id, state = offer.split()
            if state == "used":
                return _crashing(f"pulsar-operator DiskLost {bookie_id}: lost")
            assert f"{znodes.COOKIES}/{bookie_id}" not in self.pulsar.nodes, "empty disks were given an old id"
            assert any(bookie_id in group for group in self.racks.values()), "a bookie started without a rack"
            for disk in disks:
                disk.add(bookie_id)
            self.pulsar.set(f"{znodes.COOKIES}/{bookie_id}")
        if not is_ready(pod):
            self.pulsar.register(bookie_id)
        pod["registered"] = bookie_id
        return {"started": True, "ready": True}

    def take_snapshot(self, name):
        sessions = (f"{znodes.WRITABLE}/orders", f"{znodes.READ_ONLY}/")
        self.snapshots[name] = {path: node for path, node in self.pulsar.nodes.items() if not path.startswith(sessions)}
        self.pulsar.set(znodes.BACKUP, json.dumps({"snapshot": name, "time": f"{self.kube.now:%FT%TZ}"}).encode())

    def _start_backup(self, container):
        name = next((each["value"] for each in container["env"] if each["name"] == "RESTORE"), None)
        if name and name not in self.snapshots:
            return _crashing(f"pulsar-operator SnapshotUnusable {name}: it does not exist")
        if name and self.pulsar.quorum() and znodes.INSTANCE_ID not in self.pulsar.nodes:
            assert not any(map(is_ready, self.kube.all("Pod", "bookie"))), "a bookie would erase newer ledgers"
            self.pulsar.nodes.update(self.snapshots[name])
            hold = {"snapshot": name, "time": LONG_AGO, "firstLedger": 1 << 40, "held": True}
            self.pulsar.set(znodes.RESTORED, json.dumps(hold).encode())
        return {"started": True, "ready": True}

    def _process(self, pod, container):
        if "missing" in container["image"]:
            return _waiting("ImagePullBackOff")
        options = " ".join([each.get("value", "") for each in container["env"]])
        if "-Xcrash" in options:
            return _crashing()
        if pod["metadata"]["name"] in self.frozen or "-Xhang" in options:
            return {}
        if pod["metadata"]["uid"] in self.crashing:
            return _crashing()
        if container["name"] == "zookeeper":
            return self._start_zookeeper(pod)
        if container["name"] == "backup":
            return self._start_backup(container)
        if not is_ready(pod) and not (self.pulsar.quorum() and znodes.INSTANCE_ID in self.pulsar.nodes):
            return {}
        if container["name"] == "autorecovery" and znodes.RECOVERY_DELAY not in self.pulsar.nodes:
            self.pulsar.set(znodes.RECOVERY_DELAY, b"300")
        return self._start_bookie(pod) if container["name"] == "bookie" else {"started": True, "ready": True}

    def _run(self, pod):
        if "nodeName" not in pod["spec"]:
            after = self._schedule(pod)
        else:
            container = pod["spec"]["containers"][0]
            state = {"name": container["name"], "image": container["image"]} | self._process(pod, container)
            state.setdefault("restartCount", self.restarts[pod["metadata"]["name"]])
            state.setdefault(
                "state",
                {
                    "running": {
                        "startedAt": self.started_at.get(pod["metadata"]["name"], pod["metadata"]["creationTimestamp"])
                    }
                },
            )
            ready = {"type": "Ready", "status": str(bool(state.get("ready")))}
            if container["name"] == "broker":
                earlier = next(iter(pod["status"]["conditions"]), {})
                is_same = earlier.get("status") == ready["status"]
                ready = earlier if is_same else ready | {"lastTransitionTime": self.kube.now.isoformat()}
            elif state.get("ready"):
                ready |= {"lastTransitionTime": LONG_AGO}
            after = pod | {
                "status": pod["status"] | {"phase": "Running", "containerStatuses": [state], "conditions": [ready]}
            }
        if after != pod:
            self.kube.put(after)


_SETTLED = {}


async def settled(spec=None):
    """A cluster that has run for a minute, with its writes forgotten. Each spec is brought up once, and then copied."""
    if (key := digest(spec)) not in _SETTLED:
        world = await World().declare(spec).settle()
        world.advance(60)
        await world.settle()
        world.kube.writes.clear()
        world.most_storage_pods_down = 0
        _SETTLED[key] = world.copy()
    world = _SETTLED[key].copy()
    world.restart_operator()
    # The second pass has the results of the checks that the first one began.
    await world.reconcile()
    await world.reconcile()
    return world
