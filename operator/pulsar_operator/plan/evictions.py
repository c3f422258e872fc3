"""Disruption budgets, through which a node's drain obeys the same gates as a roll."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.plan.storage_health import bookie_shortfalls, lack_of_writers, zookeeper_shortfalls
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.workloads import disruption_budget


def are_refused(seen: Observation, component: Component) -> bool:
    """The operator stops a member only after it has seen this, or a drain could take another at the same moment."""
    budget = seen.objects["PodDisruptionBudget"].get(seen.names.of(component))
    return bool(budget and budget["spec"].get("maxUnavailable") == 0)


def budgets(seen: Observation, cluster: Blueprint, stopping: Component | None) -> list[Object]:
    """Kubernetes itself knows only whether pods are Ready. One that is not may always go."""
    record = cluster.record
    reasons = {
        Component.ZOOKEEPER: next(zookeeper_shortfalls(seen, record), None),
        Component.BOOKIE: next(bookie_shortfalls(seen, record), None)
        or lack_of_writers(seen, record, cluster.quorum.ensemble),
        Component.BROKER: None,
    }
    if stopping:
        reasons[stopping] = reasons[stopping] or "the operator is stopping one of these pods"
    return [disruption_budget(cluster, component, reason) for component, reason in reasons.items()]
