"""The controller of declared resources, between an admin API and an API server that are both in memory."""

import json
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import unquote

from pulsar_operator.admin.broker import Answer, BrokerError
from pulsar_operator.admin.resources import Resources
from pulsar_operator.api.cluster import Quorum
from pulsar_operator.api.declared import DECLARED_KINDS, ResourceKey
from pulsar_operator.api.guard import base_topic
from pulsar_operator.api.link import Link
from pulsar_operator.controllers.declared.controller import DeclaredController
from pulsar_operator.kube.client import ApiError
from pulsar_operator.pki import keys
from tests.unit.fake_kube import Crash, merge

CLUSTER = ("pulsar", "orders")
LINK = Link(
    CLUSTER,
    "orders",
    is_ready=True,
    is_paused=False,
    delegations=frozenset({("team", "team")}),
    quorum=Quorum(ensemble=2, write=2, ack=2),
    bookies=4,
    connection={"serviceUrl": b"pulsar://b", "webServiceUrl": b"http://b", "token": b"superuser"},
    token_key=keys.private_pem(keys.generate()),
    brokers=("10.0.0.1",),
)
_DEPTHS = {"tenants": 1, "namespaces": 2, "persistent": 3}


class FakeAdmin(Resources):
    """What was written under a path is read back there. It knows no rule of Pulsar's but that parents must exist."""

    def __init__(self, scene):
        self.scene, self.things = scene, scene.things

    def use(self, connection):
        pass

    async def close(self):
        pass

    def _rights(self, path):
        found = self.things[path].items()
        return {key.removeprefix("permissions/"): value for key, value in found if key.startswith("permissions/")}

    def _read(self, path, part):
        thing = self.things[path]
        if part == "internal-info":
            cursors = {key.partition("/")[2]: {} for key in thing if key.startswith("subscription/")}
            return {"cursors": cursors, "properties": thing.get("")}
        if part == "internalStats":
            ledgers = [{"ledgerId": 1, "entries": 10, "size": 10}]
            return {"ledgers": ledgers, "cursors": {"billing": {"markDeletePosition": "1:3"}}}
        if part == "stats":
            backlogs = {"dead-letters": thing.get("letters", 0), "billing": 6}
            return {"subscriptions": {name: {"msgBacklog": n, "consumers": []} for name, n in backlogs.items()}}
        if part == "backlogQuotaMap":
            return {key.partition("/")[2]: each for key, each in thing.items() if key.startswith("backlogQuota/")}
        if part == "partitions":
            return {"partitions": thing.get(part, 0)}
        if not part and "/" in path:
            topics = {f"persistent://{each}": self._rights(each) for each in self._under(path)}
            rights = {"namespace_auth": self._rights(path), "destination_auth": topics}
            return {"auth_policies": rights, "bundles": {"boundaries": range(17)}}
        return thing.get(part)

    def _under(self, path):
        return [each for each in self.things if each.rpartition("/")[0] == path]

    def _write(self, method, path, part, body):
        if method == "PUT" and part in ("", "partitions"):
            self.things[path] = {part: body} if body else {}
        elif method == "DELETE" and part in ("", "partitions"):
            del self.things[path]
        elif method == "DELETE":
            self.things[path].pop("" if part == "properties" else part, None)
        elif "resetcursor" in part:
            self.scene.resets.append(body or int(part.rpartition("/")[2]))
        else:
            self.things[path][part] = self.things[path].get(part, {}) | body if part == "properties" else body
        self.scene.note_write(method, path, part)

    async def _ask(self, method, url, body=None, subject=""):
        url, _, query = url.partition("?")
        root, *rest = map(unquote, url.split("/"))
        path, part = "/".join(rest[: _DEPTHS[root]]), "/".join(rest[_DEPTHS[root] :])
        if status := self.scene.fails(method, path):
            raise BrokerError("failed", status)
        path, part = base_topic(path), f"backlogQuota/{query.partition('=')[2]}" if part == "backlogQuota" else part
        if not subject:
            return Answer(json.dumps(self._under(path.removesuffix("/partitioned"))).encode())
        needed = path.rpartition("/")[0] if method == "PUT" and part in ("", "partitions") else path
        if needed and needed not in self.things:
            raise BrokerError("not found", 404)
        if method != "GET":
            self._write(method, path, part, int(query.partition("=")[2]) if query.startswith("messageTTL") else body)
        found = self._read(path, part) if method == "GET" else None
        return Answer(b"" if found is None else json.dumps(found, default=list).encode())

    async def topics(self, ip, shape):
        return {}


class Scene:
    def __init__(self):
        self.things, self.objects, self.writes, self.resets, self.events = {}, {}, [], [], []
        self.link, self.crash_after, self.fails = LINK, None, lambda method, path: None
        self._version = 0
        self.restart()

    def restart(self, lists=True):
        self.due = {}
        pulsar = SimpleNamespace(resources=lambda: FakeAdmin(self))
        self.controller = DeclaredController(self, pulsar, (), self.due.setdefault, lambda _: self.tell())
        self.tell()
        for key in (key for key in self.objects if key.kind in DECLARED_KINDS and lists):
            self.controller.catalog.note(self.objects[key])
        if lists:
            self.controller.complete()

    def tell(self, **changes):
        self.link = self.link and replace(self.link, **changes)
        self.controller.follow(CLUSTER, self.link, SimpleNamespace())

    def note_write(self, *write):
        self.writes.append(write)
        if len(self.writes) == self.crash_after:
            raise Crash

    def _store(self, obj):
        self._version += 1
        key, meta = ResourceKey.of(obj), obj["metadata"] | {"resourceVersion": str(self._version)}
        stored = self.objects[key] = deepcopy(obj | {"metadata": meta})
        if is_gone := "deletionTimestamp" in meta and not meta.get("finalizers"):
            del self.objects[key]
        if key.kind in DECLARED_KINDS:
            self.controller.catalog.note(stored, is_gone)
        return stored

    def declare(self, kind, name, at="pulsar", /, **spec):
        born = {"name": name, "namespace": at, "uid": f"{self._version}", "creationTimestamp": f"{self._version:09}"}
        fresh = {"kind": f"Pulsar{kind}", "metadata": born | {"generation": 0}, "status": {}}
        obj = self.objects.get((fresh["kind"], at, name), fresh)
        spec = spec | {"cluster": {"name": "orders", "namespace": "pulsar"}}
        self._store(merge(obj, {"metadata": {"generation": obj["metadata"]["generation"] + 1}, "spec": spec}))

    def remove(self, kind, name, at="pulsar"):
        self._store(merge(self.objects[f"Pulsar{kind}", at, name], {"metadata": {"deletionTimestamp": "now"}}))

    def state(self, kind, name, at="pulsar", condition="Ready"):
        conditions = self.objects[f"Pulsar{kind}", at, name]["status"]["conditions"]
        return next(f"{each['reason']}: {each['message']}" for each in conditions if each["type"] == condition)

    async def settle(self, resync=False):
        """Only what is woken gets a pass, so a wake that is missing shows."""
        if resync:
            self.due.update(dict.fromkeys(self.controller.catalog.objects))
            self.due[ResourceKey("Gauges", *CLUSTER)] = self.due[ResourceKey("Access", *CLUSTER)] = None
        for _ in range(1000):
            if not self.due:
                return self
            del self.due[key := next(iter(self.due))]
            try:
                if (await self.controller.reconcile(key) or 30) <= 1:
                    self.due[key] = None
            except Crash:
                self.restart()
            except BrokerError:
                pass
        raise AssertionError(f"never settled: {self.due}")

    async def get(self, kind, namespace, name):
        return deepcopy(self.objects.get((kind, namespace, name)))

    async def apply(self, manifest):
        stored = self._store(manifest)
        self.note_write("apply", manifest["kind"])
        return stored

    async def create(self, manifest):
        return self.events.append(manifest["reason"]) if manifest["kind"] == "Event" else await self.apply(manifest)

    async def patch(self, obj, changes):
        live = self.objects[ResourceKey.of(obj)]
        if changes["metadata"].get("resourceVersion") not in (None, live["metadata"]["resourceVersion"]):
            raise ApiError(409, "conflict")
        return await self.apply(merge(live, changes))

    async def set_status(self, obj, status):
        return await self.apply(self.objects[ResourceKey.of(obj)] | {"status": status})
