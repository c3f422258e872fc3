"""Names whatever keeps a pod from serving."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import BACKUP, COPIER, STRANDED_ANNOTATION, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod, last_exit, seconds_since
from pulsar_operator.plan import room
from pulsar_operator.plan.broker_pods import broker_deployments, refusal_of
from pulsar_operator.plan.claims import claims_of

# A cluster autoscaler may still bring a node.
SCHEDULING_PATIENCE_SECONDS = 300
CRASHES_BEFORE_STALL = 3
_IMAGE_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


@dataclass(frozen=True)
class Blocker:
    reason: str
    message: str
    needs_person: bool


def _of_container(pod: Pod, container: Object, tier: str) -> Blocker:
    waiting, ended = container.get("state", {}).get("waiting", {}), last_exit(container)
    if waiting.get("reason") in _IMAGE_FAILURES:
        message = (
            f"Pod {pod.name} cannot pull {container['image']}: check spec.version, spec.image and the pull secrets"
        )
        return Blocker("ImagePullFailed", message, True)
    if waiting and waiting.get("reason") != "CrashLoopBackOff":
        return Blocker("ContainerNotCreated", f"Pod {pod.name}: {waiting.get('message', waiting.get('reason'))}", True)
    cure = f"see kubectl logs --previous {pod.name} -c {container['name']}"
    if ended.get("reason") == "OOMKilled":
        cure = f"it ran out of memory, so raise spec.{tier}.resources.limits.memory"
    message = f"Pod {pod.name} exited with code {ended.get('exitCode')}: {cure}"
    return Blocker("Crashing", message, container.get("restartCount", 0) >= CRASHES_BEFORE_STALL)


def _of_pod(seen: Observation, pod: Pod, tier: str) -> Iterator[Blocker]:
    if report := pod.report:
        is_healed = report.reason in ("DiskLost", "EmptyDisk", "HalfEmpty", "NotAVoter") or (
            report.reason == "DiskFull" and seen.metadata
        )
        yield Blocker(report.reason, f"Pod {pod.name}: {report.message}", not is_healed)
    elif pod.name in seen.stranded and pod.annotation(STRANDED_ANNOTATION):
        yield Blocker("NodeLost", f"The Node with the disks of {pod.name} was deleted, so it will get new ones", False)
    elif pod.name in seen.stranded:
        message = (
            f"The Node with the disks of {pod.name} was deleted. Bring it back, "
            f"or add the member's id from status.{tier}.members to spec.{tier}.replace"
        )
        yield Blocker("NodeLost", message, True)
    elif pod.unschedulable:
        message = f"Pod {pod.name} cannot be scheduled: {pod.condition('PodScheduled').get('message')}"
        yield Blocker("Unschedulable", message, pod.seconds_unready(seen.now) > SCHEDULING_PATIENCE_SECONDS)
    elif pod.failing_containers:
        yield _of_container(pod, pod.failing_containers[0], tier)
    elif (warning := seen.warnings.get(pod.uid)) and "running" not in pod.main_container.get("state", {}):
        yield Blocker("PodNotStarted", f"Pod {pod.name}: {warning['message']}", False)


def _of_claims(seen: Observation) -> Iterator[Blocker]:
    pods = seen.objects["Pod"]
    for claim in claims_of(seen):
        if claim.raw.get("status", {}).get("phase") == "Bound" or claim.pod not in pods:
            continue
        field = f"{claim.field}.storageClassName"
        if claim.storage_class in seen.missing_classes:
            message = f"{field}: the storage class {claim.storage_class} does not exist; create it or name another"
            yield Blocker("StorageClassMissing", message, True)
        elif claim.storage_class is None:
            yield Blocker("StorageClassMissing", f"Kubernetes has no default storage class: set {field}", True)
        elif warning := seen.warnings.get(claim.raw["metadata"]["uid"]):
            yield Blocker("VolumeNotProvisioned", f"Claim {claim.name}: {warning['message']}", False)


def _of_controllers(seen: Observation) -> Iterator[Blocker]:
    """Quotas and admission rules refuse a pod before there is one to look at."""
    for name, stateful_set in seen.objects["StatefulSet"].items():
        warning = seen.warnings.get(stateful_set["metadata"]["uid"], {})
        lacks_pods = stateful_set.get("status", {}).get("replicas", 0) < stateful_set["spec"]["replicas"]
        if lacks_pods and warning.get("reason") == "FailedCreate" and "being deleted" not in warning["message"]:
            yield Blocker("PodRefused", f"StatefulSet {name}: {warning['message']}", True)
    for name, deployment in seen.objects["Deployment"].items():
        if refusal := refusal_of(deployment):
            # A roll of brokers gets round a full quota by itself.
            is_young = seconds_since(refusal.get("lastTransitionTime"), seen.now) < 3 * room.PATIENCE_SECONDS
            may_pass = is_young and room.is_quota_refusal(refusal) and len(broker_deployments(seen)) > 1
            yield Blocker("PodRefused", f"Deployment {name}: {refusal['message']}", not may_pass)


def blockers(seen: Observation) -> list[Blocker]:
    """Causes before effects, and one for each reason."""
    found = [*_of_claims(seen), *_of_controllers(seen)]
    tiers = {each.value: each.field for each in Component} | {COPIER: Component.AUTO_RECOVERY.field}
    # Only a restore waits for this pod. A backup that fails leaves the cluster Degraded.
    tiers |= {} if seen.metadata and seen.metadata.instance_id else {BACKUP: BACKUP}
    for component, tier in tiers.items():
        for pod in sorted(seen.pods(component), key=lambda pod: pod.name):
            if not pod.ready and not pod.terminating:
                found += _of_pod(seen, pod, tier)
    first: dict[str, Blocker] = {}
    for blocker in sorted(found, key=lambda blocker: not blocker.needs_person):
        first.setdefault(blocker.reason, blocker)
    return list(first.values())
