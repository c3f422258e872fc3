"""Rolls of the tiers without disks. Both wait for storage, which Pulsar wants upgraded first."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce, Delete, Patch
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import REVISION_LABEL, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.children import contains, ensure, live_twin
from pulsar_operator.plan.roll import Roll, is_broken


def roll_auto_recovery(seen: Observation, deployment: Object, held_by: str | None) -> Roll:
    live, pods = live_twin(seen, deployment), seen.pods(Component.AUTO_RECOVERY)
    outdated = live and not contains(live["spec"]["template"], deployment["spec"]["template"])
    if outdated and held_by and any(not is_broken(seen, pod) for pod in pods):
        return Roll(progress=f"auto-recovery is out of date; waiting because {held_by}")
    return Roll(list(ensure(seen, deployment)))


def old_broker_deployments(seen: Observation, deployment: Object) -> list[Object]:
    others = (live for live in seen.of("Deployment", Component.BROKER) if live is not live_twin(seen, deployment))
    ours = (live for live in others if REVISION_LABEL in live["spec"]["selector"].get("matchLabels", {}))
    return sorted(ours, key=lambda live: live["metadata"]["name"])


def _pods_of(seen: Observation, deployment: Object) -> list[Pod]:
    revision = deployment["spec"]["selector"]["matchLabels"][REVISION_LABEL]
    return [pod for pod in seen.pods(Component.BROKER) if pod.label(REVISION_LABEL) == revision]


def _scale(deployment: Object, replicas: int) -> Action:
    return Patch(deployment, {"spec": {"replicas": replicas}})


def _with_replicas(deployment: Object, replicas: int) -> Object:
    return deployment | {"spec": deployment["spec"] | {"replicas": replicas}}


def _drop_useless(seen: Observation, old: Object) -> Iterator[Action]:
    pods, replicas = _pods_of(seen, old), old["spec"]["replicas"]
    refused = any(found["type"] == "ReplicaFailure" for found in old.get("status", {}).get("conditions", []))
    alive = [pod for pod in pods if not pod.terminating]
    # A ReplicaSet removes its unready pods first.
    useful = (len(alive) if refused else max(replicas, len(alive))) - sum(is_broken(seen, pod) for pod in alive)
    if useful < replicas:
        yield _scale(old, useful)
    elif not replicas and not pods:
        yield Delete(old)


def roll_brokers(seen: Observation, deployment: Object, held_by: str | None) -> Roll:
    """Start one new broker, see it publish, stop one old broker. On SIGTERM a broker hands over its own bundles."""
    olds, wanted = old_broker_deployments(seen, deployment), deployment["spec"]["replicas"]
    if not olds:
        return Roll(list(ensure(seen, deployment)))
    if actions := [action for old in olds for action in _drop_useless(seen, old)]:
        return Roll(actions, "removing brokers of an earlier revision")

    live, old_count = live_twin(seen, deployment), sum(old["spec"]["replicas"] for old in olds)
    verdicts = {pod.name: seen.broker_health.get(pod.name) for pod in _pods_of(seen, deployment) if pod.ready}
    proven = sum(bool(verdict and verdict.passed) for verdict in verdicts.values())
    stopping = any(pod.terminating for pod in seen.pods(Component.BROKER))
    surge = 0 if held_by or stopping else 1
    replicas = min(wanted, max(live["spec"]["replicas"] if live else 0, wanted + surge - old_count))
    actions = list(ensure(seen, _with_replicas(deployment, replicas)))
    left = f"{old_count} brokers are out of date"
    if old_count and proven + old_count > wanted and not stopping:
        old = next(old for old in olds if old["spec"]["replicas"])
        actions += [_scale(old, old["spec"]["replicas"] - 1), Announce("Restarting", f"Stopping one broker; {left}")]
    failures = [
        f"{name} cannot publish ({verdict.detail})"
        for name, verdict in verdicts.items()
        if verdict and not verdict.passed
    ]
    cause = held_by or next(iter(failures), None)
    return Roll(actions, f"{left}; waiting because {cause}" if cause else f"{left}; replacing them one at a time")
