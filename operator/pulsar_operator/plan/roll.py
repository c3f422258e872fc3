"""Brings pods up to date: ZooKeeper, bookies, auto-recovery, then brokers, one pod at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pulsar_operator.api.actions import Action, Announce, Delete
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import NEEDS_STORAGE_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.children import is_applied, live_twin
from pulsar_operator.plan.claims import replace_unusable_claims
from pulsar_operator.plan.storage_health import shortfalls
from pulsar_operator.render.blueprint import Blueprint

UNREADY_PATIENCE_SECONDS = 120
WAITING = "waiting for ZooKeeper and the bookies"


@dataclass
class Roll:
    actions: list[Action] = field(default_factory=list)
    progress: str | None = None
    """What is being rolled, or waited for."""
    holds_others: bool = False
    """A pod is on its way, or the new settings have broken one: no other tier should move."""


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
    return storage.holds_others or (bool(storage.progress) and len(needs) > 1)


def _restart(pod: Pod) -> Iterator[Action]:
    yield Delete(pod.raw)
    yield Announce("Restarting", f"Restarting {pod.name}, whose settings are out of date")


def _outdated(seen: Observation, component: Component, stateful_set: Object) -> list[Pod] | None:
    """None until Kubernetes has taken the template in: a pod deleted before that would come back as it was."""
    live = live_twin(seen, stateful_set)
    if not live or not is_applied(seen, stateful_set):
        return None
    status = live.get("status", {})
    if status.get("observedGeneration") != live["metadata"]["generation"] or "deletionTimestamp" in live["metadata"]:
        return None
    pods = [pod for pod in seen.pods(component) if pod.label("controller-revision-hash") != status["updateRevision"]]

    def order(pod: Pod) -> tuple[bool, int]:
        # ZooKeeper's leader goes last, which costs one election in all.
        return pod.name in seen.zookeeper and seen.zookeeper[pod.name].is_leader, -ordinal_of(pod.name)

    return sorted(pods, key=order)


def roll_storage(seen: Observation, cluster: Blueprint, stateful_sets: dict[Component, Object]) -> Roll:
    outdated: list[Pod] = []
    replaceable: list[Pod] = []
    suspect = False
    for component, stateful_set in stateful_sets.items():
        pods = _outdated(seen, component, stateful_set)
        if pods is None:
            return Roll([], f"updating StatefulSet {stateful_set['metadata']['name']}", True)
        if actions := list(replace_unusable_claims(seen, cluster, component)):
            return Roll(actions, "replacing claims that never got a volume", True)
        outdated += pods
        suspect = suspect or is_suspect([pod for pod in seen.pods(component) if pod not in pods])
        replaceable += [pod for pod in pods if is_broken(seen, pod) and not suspect]
    if replaceable:
        pod = replaceable[0]
        return Roll(list(_restart(pod)), f"replacing {pod.name}, which is broken and out of date", True)
    left = f"{len(outdated)} storage pods are out of date"
    shortfall = next(shortfalls(seen, cluster.record), None)
    if outdated and not shortfall:
        return Roll(list(_restart(outdated[0])), f"{left}; restarting {outdated[0].name}", True)
    everyone = [pod for component in stateful_sets for pod in seen.pods(component)]
    on_its_way = len(everyone) < sum(map(cluster.replicas, stateful_sets)) or any(
        not pod.ready and not is_failing(pod) and pod.seconds_unready(seen.now) <= UNREADY_PATIENCE_SECONDS
        for pod in everyone
    )
    return Roll([], f"{left}; waiting because {shortfall}" if outdated else None, suspect or on_its_way)
