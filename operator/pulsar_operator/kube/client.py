"""The Kubernetes API as raw JSON. The official client's typed models drop unknown fields, and cost 25 MiB."""

import asyncio
import json
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.request import getproxies

import aiohttp
import msgspec
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration
from prometheus_client import Counter

from pulsar_operator.api.declared import DECLARED_KINDS
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import API_VERSION, OPERATOR

TIMEOUT_SECONDS = 15
JSON = "application/json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
PAGE = 200
CONNECTIONS = 12
PROMETHEUS_GROUP = "monitoring.coreos.com"
WRITES = Counter("pulsar_operator_kubernetes_writes", "Writes sent to the Kubernetes API", ["kind"])


@dataclass(frozen=True)
class Kind:
    api_version: str
    plural: str


KINDS = {
    "PulsarCluster": Kind(API_VERSION, "pulsarclusters"),
    **{kind: Kind(API_VERSION, f"{kind.lower()}s") for kind in DECLARED_KINDS},
    "ConfigMap": Kind("v1", "configmaps"),
    "Event": Kind("v1", "events"),
    "Node": Kind("v1", "nodes"),
    "PersistentVolume": Kind("v1", "persistentvolumes"),
    "PersistentVolumeClaim": Kind("v1", "persistentvolumeclaims"),
    "Pod": Kind("v1", "pods"),
    "Secret": Kind("v1", "secrets"),
    "Service": Kind("v1", "services"),
    "Deployment": Kind("apps/v1", "deployments"),
    "StatefulSet": Kind("apps/v1", "statefulsets"),
    "Lease": Kind("coordination.k8s.io/v1", "leases"),
    "NetworkPolicy": Kind("networking.k8s.io/v1", "networkpolicies"),
    "PodDisruptionBudget": Kind("policy/v1", "poddisruptionbudgets"),
    "PodMonitor": Kind(f"{PROMETHEUS_GROUP}/v1", "podmonitors"),
    "StorageClass": Kind("storage.k8s.io/v1", "storageclasses"),
}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """0 if the server could not be reached."""

    @property
    def is_stale(self) -> bool:
        """The object changed or went after it was read, which the next pass will see."""
        return self.status in (404, 409)


def _path(kind: str, namespace: str | None, name: str | None = None) -> str:
    api_version = KINDS[kind].api_version
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", KINDS[kind].plural, name)))


def _path_of(obj: Object) -> str:
    return _path(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])


def _typed(obj: Object) -> Object:
    return {"apiVersion": KINDS[obj["kind"]].api_version} | obj


def trimmed(kind: str, obj: Object) -> Object:
    return obj | {
        "kind": kind,
        "metadata": {key: each for key, each in obj["metadata"].items() if key != "managedFields"},
    }


class Kube:
    def __init__(self, api: Any) -> None:
        # A request's time limit should not run while it queues.
        self._api, self._turns = api, asyncio.Semaphore(CONNECTIONS)

    async def _request(
        self, method: str, path: str, body: object = None, content_type: str = JSON, accept: str = JSON, **query: str
    ) -> Object:
        headers = {"Content-Type": content_type, "Accept": accept}
        _, url, headers, _, _ = await self._api.param_serialize(
            method, path, query_params=list(query.items()), header_params=headers, auth_settings=["BearerToken"]
        )
        try:
            async with self._turns:
                response = await self._api.call_api(method, url, headers, body, _request_timeout=TIMEOUT_SECONDS)
                text = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"the Kubernetes API cannot be reached: {error!r}") from None
        if response.status >= 300:
            is_status = text.startswith(b"{")
            raise ApiError(
                response.status, json.loads(text).get("message") if is_status else text[:200].decode(errors="replace")
            )
        return dict(msgspec.json.decode(text))

    async def _write(
        self, method: str, path: str, kind: str, body: object, content_type: str = JSON, **query: str
    ) -> Object:
        WRITES.labels(kind).inc()
        return await self._request(method, path, body, content_type, JSON, fieldManager=OPERATOR, **query)

    async def _optional(self, path: str) -> Object | None:
        try:
            return await self._request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def serves_group(self, group: str) -> bool:
        return await self._optional(f"/apis/{group}") is not None

    async def get(self, kind: str, namespace: str | None, name: str) -> Object | None:
        found = await self._optional(_path(kind, namespace, name))
        return found and trimmed(kind, found)

    async def list_metadata(self, kind: str, namespace: str | None) -> list[Object]:
        """Names and versions only."""
        found: list[Object] = []
        query = {"limit": str(PAGE)}
        while query.get("continue") != "":
            page = await self._request("GET", _path(kind, namespace), None, JSON, METADATA_ONLY, **query)
            keys = ("namespace", "name", "resourceVersion")
            found += ({key: item["metadata"][key] for key in keys} for item in page["items"] or ())
            query["continue"] = page["metadata"].get("continue", "")
        return found

    async def list(self, kind: str, namespace: str | None, **selectors: str) -> list[Object]:
        found = await self._request("GET", _path(kind, namespace), None, JSON, JSON, **selectors)
        return [trimmed(kind, item) for item in found["items"]]

    async def apply(self, manifest: Object) -> Object:
        body = _typed(manifest)
        return await self._write(
            "PATCH", _path_of(manifest), manifest["kind"], body, "application/apply-patch+yaml", force="true"
        )

    async def create(self, manifest: Object) -> Object:
        path = _path(manifest["kind"], manifest["metadata"]["namespace"])
        return await self._write("POST", path, manifest["kind"], _typed(manifest))

    async def replace(self, obj: Object, subresource: str = "") -> Object:
        """Fails with 409 unless the object's resourceVersion is still the current one."""
        return await self._write("PUT", _path_of(obj) + subresource, obj["kind"], _typed(obj))

    async def set_status(self, obj: Object, status: Object) -> Object:
        """Whatever has happened to the spec since it was read."""
        is_same = {"op": "test", "path": "/metadata/uid", "value": obj["metadata"]["uid"]}
        steps = [is_same, {"op": "add", "path": "/status", "value": status}]
        written = await self._write(
            "PATCH", f"{_path_of(obj)}/status", obj["kind"], steps, "application/json-patch+json"
        )
        return trimmed(obj["kind"], written)

    async def patch(self, obj: Object, changes: Object) -> Object:
        changes = changes | {"metadata": changes.get("metadata", {}) | {"uid": obj["metadata"]["uid"]}}
        written = await self._write("PATCH", _path_of(obj), obj["kind"], changes, "application/merge-patch+json")
        return trimmed(obj["kind"], written)

    async def delete(self, obj: Object, keep_dependents: bool, at_once: bool) -> None:
        options: Object = {
            "preconditions": {key: obj["metadata"][key] for key in ("uid", "resourceVersion")},
            "propagationPolicy": "Orphan" if keep_dependents else "Background",
        }
        await self._write(
            "DELETE", _path_of(obj), obj["kind"], options | ({"gracePeriodSeconds": 0} if at_once else {})
        )


@asynccontextmanager
async def connected() -> AsyncIterator[Kube]:
    # It warns whenever it falls back from a kubeconfig to the pod's service account.
    with warnings.catch_warnings(action="ignore"):
        await config.load_config()
    settings = Configuration.get_default_copy()
    # aiohttp would search the environment and the disk for each request, in a thread.
    settings.client_session_kwargs = {"trust_env": bool(getproxies())}
    async with ApiClient(settings) as api:
        yield Kube(api)
