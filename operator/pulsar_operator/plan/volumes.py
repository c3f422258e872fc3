"""Claims that hold data and do not match the spec: they grow in place, or else their member needs new ones."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce, Patch
from pulsar_operator.api.cluster import ClusterSpec, Volume
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import amount
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod, seconds_since
from pulsar_operator.plan.claims import Claim, claims_of
from pulsar_operator.render.blueprint import disks_of

# A kubelet takes up to a minute to grow a mounted file system, where the driver can.
RESIZE_PATIENCE_SECONDS = 180


def _wanted(seen: Observation, spec: ClusterSpec) -> Iterator[tuple[Claim, Volume]]:
    for claim in claims_of(seen):
        volume = disks_of(spec, claim.component).get(claim.disk)
        if volume and claim.may_hold_data and not claim.terminating and seen.pod(claim.pod):
            yield claim, volume


def _is_too_small(claim: Claim, volume: Volume) -> bool:
    """A larger one stays: no volume can shrink, and a local disk is often larger than was asked."""
    return claim.has_class_of(volume) and amount(claim.capacity) < amount(volume.size)


def growing(seen: Observation, spec: ClusterSpec) -> Iterator[tuple[Claim, Volume]]:
    for claim, volume in _wanted(seen, spec):
        if _is_too_small(claim, volume) and claim.storage_class in seen.expandable_classes:
            yield claim, volume


def misfits(seen: Observation, spec: ClusterSpec) -> dict[str, str]:
    """The pods that need new claims, each with the reason."""
    reasons = {}
    for claim, volume in _wanted(seen, spec):
        if volume.storage_class_name in seen.missing_classes:
            continue
        if not claim.has_class_of(volume):
            reasons[claim.pod] = f"{claim.field}.storageClassName is now {volume.storage_class_name}"
        elif _is_too_small(claim, volume) and claim.storage_class not in seen.expandable_classes:
            reasons[claim.pod] = f"{claim.field}.size is now {volume.size}, and {claim.storage_class} cannot expand"
    return reasons


def refusals(seen: Observation, spec: ClusterSpec) -> Iterator[Refusal]:
    for claim, volume in _wanted(seen, spec):
        if (name := volume.storage_class_name) in seen.missing_classes and not claim.has_class_of(volume):
            message = f"{claim.field}.storageClassName: the class {name} does not exist; create it or name another"
            yield Refusal(message, "StorageClassMissing")
    for claim, _ in growing(seen, spec):
        if "Infeasible" in claim.raw.get("status", {}).get("allocatedResourceStatuses", {}).get("storage", ""):
            yield Refusal(
                f"{claim.field}.size: the storage cannot grow {claim.name} to {claim.size}. "
                f"Restore the size, or list the member in spec.{claim.component.field}.replace",
                "VolumeCannotGrow",
            )


def grow(seen: Observation, spec: ClusterSpec) -> Iterator[Action]:
    for claim, volume in growing(seen, spec):
        if amount(claim.size) < amount(volume.size):
            yield Patch(claim.raw, {"spec": {"resources": {"requests": {"storage": volume.size}}}})
            yield Announce("GrowingVolume", f"Growing {claim.name} from {claim.capacity} to {volume.size}")


def growth(seen: Observation, spec: ClusterSpec) -> str | None:
    names = [claim.name for claim, _ in growing(seen, spec)]
    return f"waiting for the storage to grow {len(names)} volumes, such as {names[0]}" if names else None


def grows_only_offline(seen: Observation, pod: Pod, claims: list[Claim]) -> bool:
    """The volume has grown, and its file system waits for the next mount."""
    conditions = (each for claim in claims if claim.pod == pod.name for each in claim.conditions)
    age = seconds_since(pod.raw["metadata"]["creationTimestamp"], seen.now)
    return any(
        RESIZE_PATIENCE_SECONDS < seconds_since(condition.get("lastTransitionTime"), seen.now) < age
        for condition in conditions
        if condition["type"] == "FileSystemResizePending"
    )
