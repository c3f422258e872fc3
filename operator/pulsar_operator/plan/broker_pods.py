"""Questions about the brokers that exist, across revisions."""

from datetime import datetime

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import (
    JOINED_ANNOTATION,
    LEAVING_ANNOTATION,
    REVISION_LABEL,
    Component,
    broker_endpoints,
)
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod


def revision_of(deployment: Object) -> str | None:
    revision: str | None = deployment["spec"]["selector"].get("matchLabels", {}).get(REVISION_LABEL)
    return revision


def broker_deployments(seen: Observation) -> list[Object]:
    ours = filter(revision_of, seen.of("Deployment", Component.BROKER))
    return sorted(ours, key=lambda live: live["metadata"]["name"])


def live_brokers(seen: Observation, deployment: Object | None = None) -> list[Pod]:
    pods = sorted((pod for pod in seen.pods(Component.BROKER) if not pod.terminating), key=lambda pod: pod.name)
    return [pod for pod in pods if not deployment or pod.label(REVISION_LABEL) == revision_of(deployment)]


def has_joined(pod: Pod) -> bool:
    """It has published a message and got its part of the load. A restart empties it again."""
    return pod.annotation(JOINED_ANNOTATION) == str(pod.restarts)


def is_proven(seen: Observation, pod: Pod) -> bool:
    verdict = seen.broker_health.get(pod.name)
    return pod.ready and (has_joined(pod) or bool(verdict and verdict.passed))


def leaving_since(pod: Pod) -> datetime | None:
    return pod.marked_at(LEAVING_ANNOTATION)


def serving_brokers(seen: Observation) -> list[Pod]:
    return [pod for pod in live_brokers(seen) if is_proven(seen, pod) and not leaving_since(pod)]


def starting_brokers(seen: Observation) -> list[Pod]:
    """Those that can be expected to serve in a moment."""
    unproven = (pod for pod in live_brokers(seen) if not is_proven(seen, pod) and pod.name not in seen.broker_health)
    return [pod for pod in unproven if not (pod.unschedulable or pod.failing_containers or is_overdue(seen, pod))]


def is_overdue(seen: Observation, pod: Pod) -> bool:
    return max(pod.seconds_unready(seen.now), pod.seconds_ready(seen.now)) > 300


def refusal_of(deployment: Object) -> Object | None:
    """Quotas and admission rules refuse a pod before there is one to look at."""
    conditions = deployment.get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == "ReplicaFailure"), None)


def may_be_changing(seen: Observation) -> bool:
    """Whether bundles may have to be handed over."""
    pods = live_brokers(seen)
    newcomers = (not has_joined(pod) and is_proven(seen, pod) for pod in pods)
    return any(map(leaving_since, pods)) or any(newcomers)


def running_broker_ports(seen: Observation) -> dict[str, int]:
    """While TLS is being switched, old brokers go on serving the clients that use their ports."""
    templates = (live["spec"]["template"]["spec"] for live in seen.of("Deployment", Component.BROKER))
    named = {port.get("name") for template in templates for port in template["containers"][0].get("ports", [])}
    endpoints = (*broker_endpoints(tls=True), *broker_endpoints(tls=False))
    return {endpoint.port_name: endpoint.port for endpoint in endpoints if endpoint.port_name in named}
