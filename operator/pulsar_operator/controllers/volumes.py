"""Reads what lies behind the claims, where that matters: their storage classes, and the Nodes of local volumes."""

import re

from pulsar_operator.api.fields import Object, amount
from pulsar_operator.api.observation import Observation
from pulsar_operator.kube.client import Kube
from pulsar_operator.plan.claims import Claim, claims_of

# A volume that is tied to a zone outlives its Nodes.
_NODE_LABEL = re.compile(r".*[/.](hostname|node|nodename|nodeid)", re.IGNORECASE)


def _classes_in_question(seen: Observation, claim: Claim) -> set[str | None]:
    """A claim that is known to fit the spec has none, so a settled cluster costs no call."""
    volume = seen.resource["spec"].get(claim.component.field, {}).get(claim.kind, {})
    wanted_class = volume.get("storageClassName")
    is_large_enough = "size" in volume and amount(claim.capacity) >= amount(volume["size"])
    fits = claim.may_hold_data and is_large_enough and wanted_class in (None, claim.storage_class)
    return set() if fits else {claim.storage_class, wanted_class}


async def _has_lost_its_node(kube: Kube, volume: Object) -> bool:
    terms = volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    for term in terms:
        ties = (each for each in term.get("matchExpressions", []) if each["operator"] == "In")
        tie = next((each for each in ties if _NODE_LABEL.fullmatch(each["key"])), None)
        if not tie or await kube.list("Node", None, labelSelector=f"{tie['key']} in ({','.join(tie['values'])})"):
            return False
    return bool(terms)


async def observe_volumes(kube: Kube, seen: Observation) -> None:
    claims = claims_of(seen)
    for name in filter(None, {name for claim in claims for name in _classes_in_question(seen, claim)}):
        if not (found := await kube.get("StorageClass", None, name)):
            seen.missing_classes.add(name)
        elif found.get("allowVolumeExpansion"):
            seen.expandable_classes.add(name)
    for claim in claims:
        pod, name = seen.pod(claim.pod), claim.raw["spec"].get("volumeName")
        if pod and pod.unschedulable and name and pod.name not in seen.stranded:
            volume = await kube.get("PersistentVolume", None, name)
            if volume and await _has_lost_its_node(kube, volume):
                seen.stranded.add(pod.name)
