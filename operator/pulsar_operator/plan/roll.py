"""Brings pods up to date: ZooKeeper, bookies, auto-recovery, then brokers, one pod at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pulsar_operator.api.actions import Action, Announce, Delete
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component, ordinal_of
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.children import is_applied, live_twin
from pulsar_operator.plan.claims import replace_unusable_claims
from pulsar_operator.plan.storage_health import shortfalls
from pulsar_operator.render.blueprint import Blueprint

UNREADY_PATIENCE_SECONDS = 120


@dataclass
class Roll:
    actions: list[Action] = field(default_factory=list)
    progress: str | None = None
    """What is being rolled, or waited for."""


def is_broken(seen: Observation, pod: Pod) -> bool:
    """It serves nobody, so replacing it needs no healthy cluster. That is what lets a revert repair a bad edit."""
    if pod.ready or pod.terminating:
        return False
    return pod.unschedulable or bool(pod.failing_containers) or pod.seconds_unready(seen.now) > UNREADY_PATIENCE_SECONDS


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
    roll = Roll()
    outdated: list[Pod] = []
    for component, stateful_set in stateful_sets.items():
        pods = _outdated(seen, component, stateful_set)
        if pods is None:
            return Roll(roll.actions, f"updating StatefulSet {stateful_set['metadata']['name']}")
        outdated += pods
        roll.actions += replace_unusable_claims(seen, cluster, component)
    if roll.actions:
        return Roll(roll.actions, "replacing claims that never got a volume")
    broken = [pod for pod in outdated if is_broken(seen, pod)]
    if broken:
        return Roll(list(_restart(broken[0])), f"replacing {broken[0].name}, which is broken and out of date")
    if not outdated:
        return Roll()
    if shortfall := next(shortfalls(seen, cluster.record), None):
        return Roll(progress=f"{len(outdated)} storage pods are out of date; waiting because {shortfall}")
    return Roll(
        list(_restart(outdated[0])), f"{len(outdated)} storage pods are out of date; restarting {outdated[0].name}"
    )
