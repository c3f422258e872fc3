"""Applies a child only when it differs from what was rendered, and removes those that are no longer wanted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pulsar_operator.api.actions import Action, Apply, Delete
from pulsar_operator.api.fields import Object, amount
from pulsar_operator.api.names import BACKUP, COPIER, RENDERED_ANNOTATION, Component
from pulsar_operator.api.objects import is_terminating
from pulsar_operator.api.observation import CHILD_KINDS, Observation
from pulsar_operator.render.blueprint import digest
from pulsar_operator.render.overlay import MERGE_KEYS

# Applying replaces these maps whole, and an added key changes their meaning.
_EXACT = ("selector", "podSelector", "namespaceSelector")
_OPTIONAL = (COPIER, BACKUP, Component.PROXY)
_KEYS = MERGE_KEYS | {"ownerReferences": "uid"}


def contains(live: Any, wanted: Any, field: str = "") -> bool:
    """Whether `live` says all that `wanted` does. The API server adds defaults, drops empties and respells amounts."""
    if live == wanted:
        return True
    if live is None:
        return not wanted
    if isinstance(wanted, dict) and isinstance(live, dict) and field not in _EXACT:
        return all(contains(live.get(name), value, name) for name, value in wanted.items())
    if isinstance(wanted, list) and isinstance(live, list):
        key = _KEYS.get(field)
        if key and all(key in item for item in wanted):
            # What others added to a keyed list is theirs; applying would not remove it.
            by_key = {item.get(key): item for item in live}
            return all(contains(by_key.get(item[key]), item) for item in wanted)
        return len(live) == len(wanted) and all(map(contains, live, wanted))
    if isinstance(live, str) and isinstance(wanted, str | int | float) and _is_amount(field):
        with suppress(ValueError):
            return amount(live) == amount(wanted)
    return False


def _is_amount(field: str) -> bool:
    return field in ("cpu", "memory", "storage", "ephemeral-storage", "sizeLimit", "divisor") or "hugepages" in field


def live_twin(seen: Observation, manifest: Object) -> Object | None:
    return seen.objects[manifest["kind"]].get(manifest["metadata"]["name"])


def _stamped(manifest: Object) -> Object:
    """The digest shows that a field was dropped, which comparing alone cannot."""
    shape = manifest | {"data": sorted(manifest["data"])} if manifest["kind"] == "Secret" else manifest
    annotations = manifest["metadata"].get("annotations", {}) | {RENDERED_ANNOTATION: digest(shape)}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def receipt(live: Object, manifest: Object) -> str:
    """What applying `manifest` gave. A webhook may have changed it, and applying again would only give the same."""
    meta = live["metadata"]
    return digest([manifest, meta["uid"], meta.get("labels"), live.get("spec"), live.get("data")])


def is_applied(seen: Observation, manifest: Object) -> bool:
    live, stamped = live_twin(seen, manifest), _stamped(manifest)
    earlier = seen.applied.get((manifest["kind"], manifest["metadata"]["name"]))
    return live is not None and (contains(live, stamped) or earlier == receipt(live, stamped))


def _must_be_recreated(live: Object, manifest: Object) -> bool:
    """Claim templates cannot be edited, so the StatefulSet is made again around its running pods."""

    def claims(obj: Object) -> list[object]:
        specs = ((template["metadata"]["name"], template["spec"]) for template in obj["spec"]["volumeClaimTemplates"])
        return [
            (name, spec.get("storageClassName"), amount(spec["resources"]["requests"]["storage"]))
            for name, spec in specs
        ]

    return manifest["kind"] == "StatefulSet" and claims(live) != claims(manifest)


def ensure(seen: Observation, *manifests: Object) -> Iterator[Action]:
    for manifest in manifests:
        live = live_twin(seen, manifest)
        if live and is_terminating(live):
            continue
        if live and _must_be_recreated(live, manifest):
            yield Delete(live, keep_dependents=True)
        elif not is_applied(seen, manifest):
            yield Apply(_stamped(manifest))


def _mounted_config_maps(seen: Observation) -> set[str]:
    specs = [pod["spec"] for pod in seen.objects["Pod"].values()]
    specs += [
        obj["spec"]["template"]["spec"] for kind in ("StatefulSet", "Deployment") for obj in seen.objects[kind].values()
    ]
    return {
        volume["configMap"]["name"] for spec in specs for volume in spec.get("volumes", []) if "configMap" in volume
    }


def prune_copier(seen: Observation) -> Iterator[Action]:
    yield from map(Delete, seen.of("Deployment", COPIER))


def prune(seen: Observation, wanted: list[Object]) -> Iterator[Action]:
    keep = {(manifest["kind"], manifest["metadata"]["name"]) for manifest in wanted}
    keep |= {("ConfigMap", name) for name in _mounted_config_maps(seen)}
    optional = (
        live for kind in CHILD_KINDS if kind != "ConfigMap" for each in _OPTIONAL for live in seen.of(kind, each)
    )
    varying = (live for kind in ("ConfigMap", "NetworkPolicy", "PodMonitor") for live in seen.objects[kind].values())
    for live in (*optional, *varying):
        owners = {owner["uid"] for owner in live["metadata"].get("ownerReferences", [])}
        is_wanted = (live["kind"], live["metadata"]["name"]) in keep
        if seen.resource["metadata"]["uid"] in owners and not is_wanted and not is_terminating(live):
            yield Delete(live)
