"""The status after a pass, and the Events that its changes deserve."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Announce
from pulsar_operator.api.backup import BackupStatus
from pulsar_operator.api.guard import GuardStatus
from pulsar_operator.api.names import LEAVING_ANNOTATION, PAUSED_ANNOTATION, Component
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.peers import PeerStatus
from pulsar_operator.api.status import ClusterStatus, Condition, TierStatus
from pulsar_operator.plan import autoscale, backups
from pulsar_operator.plan.blockers import Blocker, blockers
from pulsar_operator.plan.cluster import Plan
from pulsar_operator.plan.conditions import Finding, condition
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.members import member_ids
from pulsar_operator.plan.storage_health import ready_pods, shortfalls, writable_bookies


def _previous(seen: Observation, name: str) -> Finding:
    found = seen.status.condition(name)
    if not found:
        return Finding(None, "NotChecked")
    return Finding({"True": True, "False": False}.get(found.status), found.reason, found.message)


def _ready(seen: Observation, plan: Plan) -> Finding:
    quorum = plan.cluster.quorum if plan.cluster else seen.status.quorum
    if not plan.record or not quorum:
        return Finding(False, "NotStarted", "The cluster is not running")
    if not seen.metadata:
        state = "has not formed a quorum yet" if plan.record.bootstrap else "has lost its quorum, or cannot be reached"
        return Finding(False, "NoZooKeeperQuorum", f"ZooKeeper {state}")
    if not trusted_metadata(seen, plan.record):
        return Finding(False, "NoMetadata", "ZooKeeper does not hold this cluster's metadata")
    if (writable := len(writable_bookies(seen, plan.record))) < quorum.ensemble:
        return Finding(
            False, "TooFewBookies", f"A ledger needs {quorum.ensemble} writable bookies, and there are {writable}"
        )
    if not ready_pods(seen, Component.BROKER):
        return Finding(False, "NoBroker", "No broker is Ready")
    if seen.can_publish is None and not _previous(seen, "Ready").holds:
        return Finding(False, "PublishNotTried", "Waiting for a test message to be published")
    if seen.can_publish and not seen.can_publish.passed:
        return Finding(False, "PublishFailed", f"A test message could not be published: {seen.can_publish.detail}")
    return Finding(True, "CanPublish", "A client can publish")


def _stalled(plan: Plan, found: list[Blocker]) -> Finding:
    causes = [(refusal.reason, str(refusal)) for refusal in plan.refusals]
    causes += [(blocker.reason, blocker.message) for blocker in found if blocker.needs_person]
    return Finding(True, causes[0][0], causes[0][1]) if causes else Finding(False, "NothingToDo")


def _wanted(seen: Observation, plan: Plan, component: Component) -> int:
    if plan.cluster:
        return plan.cluster.replicas(component)
    return sum(live["spec"]["replicas"] for kind in ("StatefulSet", "Deployment") for live in seen.of(kind, component))


def _reconciling(seen: Observation, plan: Plan, ready: Finding, stalled: Finding, found: list[Blocker]) -> Finding:
    if seen.paused:
        return Finding(False, "Paused", f"Nothing is changed while the annotation {PAUSED_ANNOTATION} is set")
    if stalled.holds:
        # Flux and Helm go by whichever of the two conditions they meet first.
        return Finding(False, "Stalled", stalled.message)
    counts = ((each, len(ready_pods(seen, each)), _wanted(seen, plan, each)) for each in Component)
    unready = [f"{have} of {want} {component} pods are Ready" for component, have, want in counts if have != want]
    causes = [blocker.message for blocker in found] + ([plan.progress] if plan.progress else []) + unready
    if not causes and not ready.holds and _wanted(seen, plan, Component.BROKER):
        causes = [ready.message]
    if not causes and not plan.actions:
        if plan.deferred:
            return Finding(False, "Deferred", plan.deferred)
        return Finding(False, "Settled", "Everything is as the spec says")
    first_start = _previous(seen, "Reconciling").reason == "Starting" or not seen.status.instance_id
    reason = "Starting" if first_start else "Rolling" if plan.progress else "Converging"
    return Finding(True, reason, "; ".join(causes) or "Applying the spec")


def _degraded(
    seen: Observation, plan: Plan, ready: Finding, reconciling: Finding, backup: BackupStatus | None
) -> Finding:
    if not ready.holds or not plan.record or not seen.metadata:
        return Finding(False, "NotServing")
    if reconciling.reason == "Starting":
        return Finding(False, "Starting")
    causes = shortfalls(seen, plan.record)
    if causes:
        causes.append("a node's drain has to wait")
        if seen.guard.holds_recovery:
            causes.append("auto-recovery is held back")
    staying = {pod.name for pod in seen.pods(Component.BOOKIE) if pod.ready and not pod.annotation(LEAVING_ANNOTATION)}
    if full := [each.id for each in plan.record.bookies if each.id in seen.metadata.read_only and each.pod in staying]:
        causes.append(f"{', '.join(full[:5])} turned read-only; raise spec.bookies.ledgers.size or replicas")
    want, brokers = _wanted(seen, plan, Component.BROKER), plan.cluster.spec.brokers if plan.cluster else None
    # Brokers above the minimum are capacity, not redundancy.
    least = brokers.autoscale.min if brokers and brokers.autoscale and brokers.is_automatic else want
    if (have := len(ready_pods(seen, Component.BROKER))) < least:
        causes.append(f"{have} of {want} brokers are Ready")
    if (have := len(ready_pods(seen, Component.PROXY))) < (want := _wanted(seen, plan, Component.PROXY)):
        causes.append(f"{have} of {want} proxies are Ready")
    if (guard := seen.guard.status) and guard.is_engaged:
        return Finding(True, "Overload" if guard.topics else guard.state, "; ".join([*causes, guard.message or ""]))
    if trouble := backups.trouble(seen, backup):
        return Finding(True, trouble.reason, "; ".join([*causes, trouble.message]))
    return Finding(True, "LessRedundancy", "; ".join(causes)) if causes else Finding(False, "FullRedundancy")


def _isolated(seen: Observation, plan: Plan) -> Finding:
    exposed = "any pod can read and delete messages without a token"
    if plan.cluster and not plan.cluster.spec.security.network_policy.enabled:
        return Finding(False, "Disabled", f"spec.security.networkPolicy.enabled is false, so {exposed}")
    if seen.isolation is None:
        previous = _previous(seen, "StorageIsolated")
        return previous if previous.reason != "Disabled" else Finding(None, "NotChecked")
    if seen.isolation.passed:
        return Finding(
            True, "Enforced", "The operator's connection to a bookie was blocked, as the NetworkPolicies demand"
        )
    return Finding(
        False,
        "NotEnforced",
        f"A connection that the NetworkPolicies forbid got through, so {exposed}. "
        "Use a network plugin that enforces them, and look for another policy that admits everything",
    )


def _conditions(seen: Observation, plan: Plan, backup: BackupStatus | None) -> list[Condition]:
    found, ready = blockers(seen), _ready(seen, plan)
    stalled = _stalled(plan, found)
    reconciling = _reconciling(seen, plan, ready, stalled, found)
    cause = stalled.message or next((blocker.message for blocker in found), "")
    findings = {
        "Ready": Finding(False, ready.reason, f"{ready.message}. {cause}") if cause and not ready.holds else ready,
        "Reconciling": reconciling,
        "Stalled": stalled,
        "Degraded": _degraded(seen, plan, ready, reconciling, backup),
        "StorageIsolated": _isolated(seen, plan),
    }
    before, generation = seen.status, seen.resource["metadata"]["generation"]
    return [condition(name, each, before.condition(name), generation, seen.now) for name, each in findings.items()]


def _tier(seen: Observation, plan: Plan, component: Component) -> TierStatus | None:
    if component is Component.PROXY and "proxy" not in seen.resource["spec"]:
        return None
    ready, earlier = len(ready_pods(seen, component)), seen.status.dump().get(component.field, {})
    return TierStatus(
        replicas=len(seen.pods(component)),
        ready_replicas=ready,
        ready=f"{ready}/{_wanted(seen, plan, component)}",
        selector=",".join(f"{key}={value}" for key, value in seen.names.selector(component).items()),
        sizes=plan.cluster.sizes.of(component).summary() if plan.cluster else earlier.get("sizes"),
        members=[*member_ids(seen, plan.record, component).values()] or None if plan.record else None,
    )


def status_after(seen: Observation, plan: Plan) -> ClusterStatus:
    """While the spec is refused, what was derived from the last good one stays."""
    status = seen.status.dump() | {component.field: _tier(seen, plan, component) for component in Component}
    if cluster := plan.cluster:
        status |= cluster.urls | {"quorum": cluster.quorum, "instanceId": cluster.record.instance_id}
        status |= {"largestMessageSize": cluster.record.largest_message_size}
        status["autoscale"] = plan.decision and autoscale.status_of(seen, plan.decision)
        peers = [PeerStatus(name=each.name, ready=not each.problem, message=each.problem) for each in plan.peers]
        status["peers"] = peers or None
    backup = backups.status_of(seen, trusted_metadata(seen, plan.record))
    status |= {"guard": seen.guard.status, "backup": backup}
    status |= {
        "observedGeneration": seen.resource["metadata"]["generation"],
        "conditions": _conditions(seen, plan, backup),
    }
    return ClusterStatus.model_validate(status)


_NEWS = {
    ("Ready", "True"): False,
    ("Ready", "False"): True,
    ("Stalled", "True"): True,
    ("Degraded", "True"): True,
    ("StorageIsolated", "False"): True,
}


def _guard_news(before: GuardStatus | None, after: GuardStatus | None) -> Iterator[Announce]:
    if after and after.is_engaged and (not before or before.state != after.state):
        yield Announce(f"Guard{after.state}", after.message or "", warning=True)
    elif before and before.is_engaged and after and not after.is_engaged:
        yield Announce("GuardReleased", "The guard has let go, and puts back the publish rates that you had set")


def transitions(before: ClusterStatus, after: ClusterStatus, plan: Plan) -> Iterator[Announce]:
    yield from autoscale.announcements(before.autoscale, after.autoscale, bool(plan.record and plan.record.brokers))
    yield from _guard_news(before.guard, after.guard)
    for each in after.conditions or []:
        earlier, key = before.condition(each.type), (each.type, each.status)
        changed = not earlier or earlier.status != each.status
        if key == ("Ready", "False"):
            changed = changed and earlier is not None
        elif key == ("Stalled", "True") and earlier:
            changed = changed or earlier.reason != each.reason
        elif key == ("Degraded", "True") and after.guard and after.guard.is_engaged:
            changed = False
        if changed and key in _NEWS:
            yield Announce(each.reason, each.message, warning=_NEWS[key])
