"""Disruption budgets, through which a node's drain obeys the same gates as a roll."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Patch
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan.storage_health import bookie_shortfalls, lack_of_writers, zookeeper_shortfalls
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.workloads import disruption_budget


def are_refused(seen: Observation, component: Component) -> bool:
    """The operator stops a member only after it has seen this, or a drain could take another at the same moment."""
    budget = seen.objects["PodDisruptionBudget"].get(seen.names.of(component))
    return bool(budget and budget["spec"].get("maxUnavailable") == 0)


def _reasons(seen: Observation, record: Record, ensemble: int, bookies: int) -> dict[Component, str | None]:
    return {
        Component.ZOOKEEPER: next(zookeeper_shortfalls(seen, record), None),
        Component.BOOKIE: next(bookie_shortfalls(seen, record), lack_of_writers(seen, record, ensemble, bookies)),
    }


def budgets(seen: Observation, cluster: Blueprint, stopping: Component | None) -> list[Object]:
    """Kubernetes itself knows only whether pods are Ready. One that is not may always go."""
    reasons = _reasons(seen, cluster.record, cluster.quorum.ensemble, cluster.replicas(Component.BOOKIE))
    if stopping:
        reasons[stopping] = reasons[stopping] or "the operator is stopping one of these pods"
    guarded = (component for component in cluster.components if component is not Component.AUTO_RECOVERY)
    return [disruption_budget(cluster, component, reasons.get(component)) for component in guarded]


def keep_gates(seen: Observation, record: Record) -> Iterator[Action]:
    """While the spec is refused nothing is rendered, but a drain must still obey them."""
    ensemble = (seen.status.quorum or record.default_quorum).ensemble
    for component, reason in _reasons(seen, record, ensemble, len(seen.pods(Component.BOOKIE))).items():
        budget = seen.objects["PodDisruptionBudget"].get(seen.names.of(component))
        if budget and are_refused(seen, component) != bool(reason):
            yield Patch(budget, {"spec": {"maxUnavailable": 0 if reason else 1}})
