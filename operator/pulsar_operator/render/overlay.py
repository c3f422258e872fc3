"""Merges a user's `podTemplate` over the generated pod, and refuses what would break it."""

import re
from collections.abc import Iterator
from typing import Any

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import COMPONENT_LABEL, GROUP
from pulsar_operator.api.tier import MEMORY_FLAG, PodTemplate
from pulsar_operator.pod.common import BOOKIE_OVERRIDES

MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
}
_CONTAINER_FIELDS = {
    "command": "the operator starts the process",
    "args": "the operator starts the process",
    "image": "set spec.image instead",
    "resources": "set the tier's resources instead",
}
_PROBE_HANDLERS = {"exec", "httpGet", "tcpSocket", "grpc"}
_REPLACEABLE_VARIABLES = ("PULSAR_LOG_CONF", "PULSAR_GC_LOG")


def _merge(ours: Any, theirs: Any, path: str) -> Any:
    field = path.rpartition(".")[2]
    if field in MERGE_KEYS and ".metadata." not in path and (ours is not None or isinstance(theirs, list)):
        key = MERGE_KEYS[field]
        if not isinstance(theirs, list) or not all(
            isinstance(item, dict) and isinstance(item.get(key), str | int) for item in theirs
        ):
            raise Refusal(f"{path} must be a list, with a {key} in every item")
        items = {item[key]: item for item in ours or []}
        for item in theirs:
            # A variable has either a value or a source, never a mix.
            items[item[key]] = item if field == "env" else _merge(items.get(item[key]), item, f"{path}[{item[key]}]")
        return list(items.values())
    if field == "ports" and isinstance(ours, list) and isinstance(theirs, list):
        return ours + [port for port in theirs if port not in ours]
    if isinstance(theirs, dict):
        base = ours if isinstance(ours, dict) else {}
        if field.endswith("Probe") and theirs.keys() & _PROBE_HANDLERS:
            base = {key: value for key, value in base.items() if key not in _PROBE_HANDLERS}
        return base | {k: _merge(base.get(k), v, f"{path}.{k}") for k, v in theirs.items() if v is not None}
    if isinstance(ours, dict):
        raise Refusal(f"{path} must be a map")
    return theirs


def _container_conflicts(ours: Object, theirs: Object) -> Iterator[tuple[str, str]]:
    yield from ((field, cure) for field, cure in _CONTAINER_FIELDS.items() if theirs.get(field) is not None)
    reserved = {variable["name"] for variable in ours["env"]}.union(BOOKIE_OVERRIDES).difference(_REPLACEABLE_VARIABLES)
    for variable in theirs.get("env") or []:
        if variable["name"] in reserved or str(variable["name"]).startswith("PULSAR_PREFIX_"):
            yield f"env[{variable['name']}]", "use resources, jvmOptions or config instead"
        elif "JAVA" in str(variable["name"]) and re.search(MEMORY_FLAG, str(variable.get("value"))):
            yield f"env[{variable['name']}]", "memory follows from resources.limits.memory"
    taken = {mount["mountPath"] for mount in ours["volumeMounts"]} | {"/pulsar/conf"}
    for mount in theirs.get("volumeMounts") or []:
        if (path := str(mount["mountPath"]).rstrip("/")) in taken:
            yield f"volumeMounts[{path}]", "the process needs what is there; mount it elsewhere"


def _conflicts(ours: Object, theirs: Object) -> Iterator[tuple[str, str]]:
    for section, entries in theirs.get("metadata", {}).items():
        reserved = (key for key in entries if key == COMPONENT_LABEL or key.startswith(f"{GROUP}/"))
        yield from ((f"metadata.{section}[{key}]", "the operator finds its pods by it") for key in reserved)
    spec, (main,) = theirs.get("spec", {}), ours["spec"]["containers"]
    for volume in spec.get("volumes") or []:
        if volume["name"] in {mount["name"] for mount in main["volumeMounts"]}:
            yield f"spec.volumes[{volume['name']}]", "the operator has a volume of that name; choose another"
    for container in spec.get("containers") or []:
        path = f"spec.containers[{container['name']}]"
        if container["name"] == main["name"]:
            yield from ((f"{path}.{field}", cure) for field, cure in _container_conflicts(main, container))
        elif "image" not in container:
            yield path, f"a sidecar needs an image, and the Pulsar container is named {main['name']}"


def overlay(ours: Object, template: PodTemplate | None, field: str) -> Object:
    if not template:
        return ours
    root, theirs = f"spec.{field}.podTemplate", template.dump()
    merged: Object = _merge(ours, theirs, root)
    if conflicts := [f"{root}.{path} is refused: {cure}" for path, cure in _conflicts(ours, theirs)]:
        raise Refusal("; ".join(conflicts[:5]))
    return merged
