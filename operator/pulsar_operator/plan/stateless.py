"""Rolls of the tiers without disks."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce, Delete, Patch
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import NEEDS_STORAGE_ANNOTATION, REVISION_LABEL, Component, broker_endpoints
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.plan.children import ensure, live_twin
from pulsar_operator.plan.roll import Roll, is_broken, is_suspect

WAITING = "waiting for ZooKeeper and the bookies"


def _is_held(storage: Roll, deployment: Object, running: list[Object]) -> bool:
    """Storage takes a new release or frame size first. Other edits may be its cure, so they go ahead."""
    needs = {
        obj["spec"]["template"]["metadata"].get("annotations", {}).get(NEEDS_STORAGE_ANNOTATION)
        for obj in (deployment, *running)
    }
    return storage.holds_others or (bool(storage.progress) and len(needs) > 1)


def roll_auto_recovery(seen: Observation, deployment: Object, storage: Roll) -> Roll:
    live, actions = live_twin(seen, deployment), list(ensure(seen, deployment))
    is_serving = any(not is_broken(seen, pod) for pod in seen.pods(Component.AUTO_RECOVERY))
    if actions and live and is_serving and _is_held(storage, deployment, [live]):
        return Roll(progress=f"auto-recovery is out of date; {WAITING}")
    return Roll(actions)


def old_broker_deployments(seen: Observation, deployment: Object) -> list[Object]:
    others = (live for live in seen.of("Deployment", Component.BROKER) if live is not live_twin(seen, deployment))
    ours = (live for live in others if REVISION_LABEL in live["spec"]["selector"].get("matchLabels", {}))
    return sorted(ours, key=lambda live: live["metadata"]["name"])


def running_broker_ports(seen: Observation) -> dict[str, int]:
    """While TLS is being switched, old brokers go on serving the clients that use their ports."""
    templates = (live["spec"]["template"]["spec"] for live in seen.of("Deployment", Component.BROKER))
    named = {port.get("name") for template in templates for port in template["containers"][0].get("ports", [])}
    endpoints = (*broker_endpoints(tls=True), *broker_endpoints(tls=False))
    return {endpoint.port_name: endpoint.port for endpoint in endpoints if endpoint.port_name in named}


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


def roll_brokers(seen: Observation, deployment: Object, storage: Roll) -> Roll:
    """Start one new broker, see it publish, stop one old broker. On SIGTERM a broker hands over its own bundles."""
    olds, wanted = old_broker_deployments(seen, deployment), deployment["spec"]["replicas"]
    if not olds:
        return Roll(list(ensure(seen, deployment)))
    held, updated = _is_held(storage, deployment, olds), _pods_of(seen, deployment)
    may_replace = any(pod.started for pod in updated) or not (held or is_suspect(updated))
    if may_replace and (actions := [action for old in olds for action in _drop_useless(seen, old)]):
        return Roll(actions, "removing brokers of an earlier revision")

    live, old_count = live_twin(seen, deployment), sum(old["spec"]["replicas"] for old in olds)
    verdicts = {pod.name: seen.broker_health.get(pod.name) for pod in updated if pod.ready}
    proven = sum(bool(verdict and verdict.passed) for verdict in verdicts.values())
    stopping = any(pod.terminating for pod in seen.pods(Component.BROKER))
    room = 0 if held else wanted - old_count + (0 if stopping else 1)
    replicas = min(wanted, max(live["spec"]["replicas"] if live else 0, room))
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
    return Roll(actions, f"{left}; {WAITING if held else next(iter(failures), 'replacing them one at a time')}")
