"""An API server in memory, with the interface of `Kube`."""

import asyncio
import pickle
from datetime import UTC, datetime, timedelta

from pulsar_operator.kube.client import ApiError


class Crash(Exception):
    """The operator died just after a write."""


def copied(obj):
    """Several times quicker than `deepcopy`."""
    return pickle.loads(pickle.dumps(obj))


def merge(base, changes):
    if not isinstance(changes, dict):
        return copied(changes)
    base = base if isinstance(base, dict) else {}
    merged = base | {key: merge(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


def _of_kind(objects, kind):
    return [objects[key] for key in sorted([key for key in objects if key[0] == kind])]


class FakeKube:
    def __init__(self):
        self.now = datetime.now(UTC)
        self.objects = {}
        self.writes = []
        self.crash_after, self.on_crash = None, lambda: None
        self.after_write = lambda: None
        self.webhook = lambda obj: obj
        self._version, self._applied, self.served = 0, {}, {}
        self.stale = {}
        """For these kinds, reads are answered from an earlier state."""

    async def sleep(self, seconds):
        """On the simulated clock."""
        end = self.now + timedelta(seconds=seconds)
        while self.now < end:  # noqa: ASYNC110
            await asyncio.sleep(0)

    def all(self, kind, component=None):
        found, label = _of_kind(self.objects, kind), "app.kubernetes.io/component"
        if not component:
            return found
        return [obj for obj in found if obj["metadata"].get("labels", {}).get(label) == component]

    def put(self, obj):
        """A write by anyone but the operator."""
        obj, key = copied(obj), (obj["kind"], obj["metadata"]["name"])
        before = self.objects.get(key)
        self._version += 1
        born = {"uid": f"uid-{self._version}", "generation": 0, "creationTimestamp": self.now.isoformat()}
        meta = obj["metadata"] | {name: (before["metadata"] if before else born)[name] for name in born}
        meta["generation"] += not before or before.get("spec") != obj.get("spec")
        meta["resourceVersion"] = str(self._version)
        self.objects[key] = obj | {"metadata": meta}
        return self.objects[key]

    def is_mounted(self, claim):
        return any(claim in pod.get("claims", ()) and "nodeName" in pod["spec"] for pod in self.all("Pod"))

    def edit(self, kind, name, changes):
        return self.put(merge(self.objects[kind, name], changes))

    def note_write(self, verb, kind, name):
        self.writes.append((verb, kind, name))
        self.after_write()
        if len(self.writes) == self.crash_after:
            self.on_crash()
            raise Crash

    def _current(self, obj, *preconditions):
        live = self.objects.get((obj["kind"], obj["metadata"]["name"]))
        if not live:
            raise ApiError(404, "not found")
        if any(live["metadata"][name] != obj["metadata"][name] for name in preconditions):
            raise ApiError(409, "conflict")
        return live

    def _wrote(self, verb, obj):
        self.note_write(verb, obj["kind"], obj["metadata"]["name"])

    def _serve(self, obj):
        """A copy. Comparing is far quicker than copying, so the last one does until either side is changed."""
        if self.served.get(key := (obj["kind"], obj["metadata"]["name"])) != obj:
            self.served[key] = copied(obj)
        return self.served[key]

    async def get(self, kind, namespace, name):
        found = self.stale.get(kind, self.objects).get((kind, name))
        return found and self._serve(found)

    async def list(self, kind, namespace, labelSelector=None, fieldSelector=None):
        wanted = dict([labelSelector.removesuffix(")").replace(" in (", "=").split("=")]) if labelSelector else {}
        found = _of_kind(self.stale.get(kind, self.objects), kind)
        return [self._serve(obj) for obj in found if wanted.items() <= obj["metadata"].get("labels", {}).items()]

    async def apply(self, manifest):
        live = self.objects.get((manifest["kind"], manifest["metadata"]["name"]), {})
        templates = [obj.get("spec", {}).get("volumeClaimTemplates") for obj in (live, manifest)]
        if live and templates[0] != templates[1]:
            raise ApiError(422, "updates to statefulset spec are forbidden")
        applied = self.webhook(copied(manifest))
        # Annotations that a patch added have another manager, so they stay.
        ours, key = applied["metadata"].get("annotations", {}), (manifest["kind"], manifest["metadata"]["name"])
        earlier, self._applied[key] = self._applied.get(key, ()), set(ours)
        if annotations := live.get("metadata", {}).get("annotations"):
            applied["metadata"]["annotations"] = {k: v for k, v in annotations.items() if k not in earlier} | ours
        stored = self.put(applied | {"status": live.get("status", {})})
        self._wrote("apply", manifest)
        return copied(stored)

    async def create(self, manifest):
        if (manifest["kind"], manifest["metadata"]["name"]) in self.objects:
            raise ApiError(409, "exists")
        stored = self.put(manifest)
        self._wrote("create", manifest)
        return copied(stored)

    async def replace(self, obj, subresource=""):
        self._current(obj, "resourceVersion")
        stored = self.put(obj)
        self._wrote("replace", obj)
        return copied(stored)

    async def patch(self, obj, changes):
        self.put(merge(self._current(obj, "uid"), changes))
        self._wrote("patch", obj)

    async def delete(self, obj, keep_dependents, at_once):
        live = self._current(obj, "uid", "resourceVersion")
        if obj["kind"] == "PersistentVolumeClaim" and self.is_mounted(obj["metadata"]["name"]):
            self.put(merge(live, {"metadata": {"deletionTimestamp": self.now.isoformat()}}))
        else:
            del self.objects[obj["kind"], obj["metadata"]["name"]]
        self._wrote("delete", obj)
