"""What the roll of one tier says, and which pods count as broken."""

from dataclasses import dataclass, field

from pulsar_operator.api.actions import Action
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import NEEDS_STORAGE_ANNOTATION, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.windows import wait_for_chores

UNREADY_PATIENCE_SECONDS = 120
WAITING = "waiting for ZooKeeper and the bookies"


@dataclass
class Roll:
    actions: list[Action] = field(default_factory=list)
    progress: str | None = None
    """What is being rolled, or waited for."""
    holds_others: bool = False
    """A pod is on its way, or the new settings have broken one: no other tier should move."""
    deferred: str | None = None
    """What waits for a maintenance window."""
    stopping: Component | None = None
    """The tier of the healthy pod that is about to restart."""
    rolls_bookies: bool = False


def is_failing(pod: Pod) -> bool:
    return not pod.ready and not pod.terminating and (pod.unschedulable or bool(pod.failing_containers))


def is_broken(seen: Observation, pod: Pod) -> bool:
    """It serves nobody, so replacing it needs no healthy cluster. That is what lets a revert repair a bad edit."""
    return is_failing(pod) or (not pod.terminating and pod.seconds_unready(seen.now) > UNREADY_PATIENCE_SECONDS)


def is_suspect(updated: list[Pod]) -> bool:
    """The new settings have only ever failed, so a pod that is down for another reason must not be given them."""
    return any(map(is_failing, updated)) and not any(pod.started for pod in updated)


def is_held(storage: Roll, deployment: Object, running: list[Object]) -> bool:
    """Storage takes a new release or frame size first. Other edits may be its cure, so they go ahead."""
    needs = {
        obj["spec"]["template"]["metadata"].get("annotations", {}).get(NEEDS_STORAGE_ANNOTATION)
        for obj in (deployment, *running)
    }
    return storage.holds_others or (bool(storage.progress or storage.deferred) and len(needs) > 1)


def is_repair(seen: Observation, pod: Pod) -> bool:
    """New settings may be its cure, so they do not wait for a maintenance window."""
    return is_broken(seen, pod) or pod.has_crashed_lately(seen.now)


def deferral(seen: Observation, spec: ClusterSpec, outdated: list[Pod]) -> str | None:
    wait = wait_for_chores(seen, spec)
    if not outdated or not wait or any(is_repair(seen, pod) for pod in outdated):
        return None
    return f"{len(outdated)} pods, such as {outdated[0].name}, are out of date; {wait}"
