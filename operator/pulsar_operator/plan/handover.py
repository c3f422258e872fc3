"""Hands bundles to a broker that joins, and takes them from one that leaves."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from pulsar_operator.api.actions import Action, Announce, Relocate, annotate
from pulsar_operator.api.names import GROUP, JOINED_ANNOTATION, LEAVING_ANNOTATION
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.broker_pods import (
    has_joined,
    is_proven,
    leaving_since,
    serving_brokers,
    starting_brokers,
)
from pulsar_operator.plan.roll import Roll
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.placement import Placement

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
ATTENDED_ANNOTATION = f"{GROUP}/attended"
# A leaving broker is stamped this often, so that a much older stamp shows that the operator was away.
STAMP_SECONDS = 60
OUTAGE_SECONDS = 180
# Past these it is stopped as it is. Nothing is lost by that: on SIGTERM a broker unloads its bundles itself.
EMPTYING_PATIENCE_SECONDS = 600
SILENCE_PATIENCE_SECONDS = 20


def mark_joined(pod: Pod) -> Action:
    return annotate(pod, {JOINED_ANNOTATION: str(pod.restarts)})


def recall(pod: Pod) -> Action:
    """It is to stay after all, so it joins anew."""
    return annotate(pod, dict.fromkeys((LEAVING_ANNOTATION, ATTENDED_ANNOTATION, DELETION_COST, JOINED_ANNOTATION)))


def in_order_of_leaving(seen: Observation, pods: list[Pod]) -> list[Pod]:
    """One that has begun, then those that serve nobody, then the newest of the most crowded zone and node."""
    left, order = list(pods), []
    while left:
        nodes, zones = Counter(pod.node for pod in left), Counter(seen.zones.get(pod.node or "") for pod in left)
        ranks = [
            (
                not pod.ready,
                bool(leaving_since(pod)),
                not is_proven(seen, pod),
                zones[seen.zones.get(pod.node or "")],
                nodes[pod.node],
                pod.raw["metadata"]["creationTimestamp"],
            )
            for pod in left
        ]
        order.append(left.pop(ranks.index(max(ranks))))
    return order


def _emptying_steps(
    seen: Observation, pod: Pod, staying: list[Pod], capacity: Capacity, since: datetime
) -> list[Action] | None:
    waited, load = (seen.now - since).total_seconds(), seen.load
    if not staying or waited > EMPTYING_PATIENCE_SECONDS:
        return None
    if seen.relocating or not load or load.time < since:
        return []
    names = {other.name for other in staying}
    if pod.name not in load.brokers or names.isdisjoint(load.brokers):
        return None if waited > SILENCE_PATIENCE_SECONDS else []
    moves = Placement(load, capacity, names).empty(pod.name)
    return [Relocate(moves)] if moves else None


def empty(seen: Observation, pod: Pod, staying: list[Pod], capacity: Capacity, why: str) -> Roll | None:
    """None once it may be stopped."""
    progress, since = f"emptying {pod.name}", leaving_since(pod)
    stamp: dict[str, str | None] = {ATTENDED_ANNOTATION: seen.now.isoformat()}
    unattended = (seen.now - (pod.marked_at(ATTENDED_ANNOTATION) or since or seen.now)).total_seconds()
    reconciling = seen.status.condition("Reconciling")
    # The time of an outage or a pause was not spent on emptying.
    if not since or unattended > OUTAGE_SECONDS or (reconciling and reconciling.reason == "Paused"):
        marks = stamp | {LEAVING_ANNOTATION: seen.now.isoformat(), DELETION_COST: "-1"}
        return Roll([annotate(pod, marks), Announce("EmptyingBroker", f"Emptying {pod.name}, {why}")], progress)
    if (steps := _emptying_steps(seen, pod, staying, capacity, since)) is None:
        return None
    return Roll([annotate(pod, stamp), *steps] if unattended >= STAMP_SECONDS else steps, progress)


def mark_loaded(seen: Observation) -> Iterator[Action]:
    """A new broker that has taken an old one's bundles needs no others."""
    for pod in serving_brokers(seen):
        if not has_joined(pod) and seen.load and (broker := seen.load.brokers.get(pod.name)) and broker.bundles:
            yield mark_joined(pod)


def fill(seen: Observation, capacity: Capacity, doubted: list[Pod]) -> Roll:
    """A part is kept for each broker that is starting, unless it is `doubted`."""
    serving, load = serving_brokers(seen), seen.load
    newcomers = [pod for pod in serving if not has_joined(pod)]
    if not newcomers:
        return Roll()
    progress = f"handing bundles to {', '.join(pod.name for pod in newcomers[:3])}"
    if seen.relocating or not load:
        return Roll([], progress)
    starting = sum(pod not in doubted for pod in starting_brokers(seen))
    placement = Placement(load, capacity, {pod.name for pod in serving}, starting)
    moves, filled = placement.welcome({pod.name for pod in newcomers})
    if moves:
        return Roll([Relocate(moves)], progress)
    silent = [pod for pod in newcomers if pod.seconds_ready(seen.now) > 6 * SILENCE_PATIENCE_SECONDS]
    joining = [pod for pod in newcomers if pod.name in filled] or silent
    return Roll([mark_joined(pod) for pod in joining], progress)
