"""Reads what lies behind the claims, where that matters: their storage classes, and the Nodes of local volumes."""

import re

from pulsar_operator.api.fields import Object, amount
from pulsar_operator.api.observation import Observation
from pulsar_operator.kube.client import Kube
from pulsar_operator.plan.claims import Claim, claims_of

# A volume that is tied to a zone outlives its Nodes.
_NODE_LABEL = re.compile(r".*[/.](hostname|node|nodename|nodeid)", re.IGNORECASE)


def _classes_in_question(seen: Observation, claim: Claim) -> set[str | None]:
    volume = seen.resource["spec"].get(claim.component.field, {}).get(claim.kind, {})
    differs = volume.get("storageClassName") not in (None, claim.storage_class)
    # The API server fills in every size.
    is_too_small = "size" not in volume or amount(claim.capacity) < amount(volume["size"])
    is_in_question = differs or is_too_small or not claim.may_hold_data
    return {claim.storage_class, volume.get("storageClassName")} if is_in_question else set()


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
            seen.stranded |= {pod.name} if volume and await _has_lost_its_node(kube, volume) else set()
