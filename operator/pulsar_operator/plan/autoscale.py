"""Gives the autoscaler what the pass has seen, and reports what it decided."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Announce, Split
from pulsar_operator.api.autoscale import AutoscaleStatus, Backlog
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.load import Cause, History
from pulsar_operator.api.names import NO_ROOM_ANNOTATION
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import broker_pods
from pulsar_operator.plan.holds import limit_in
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.metadata import stored_document
from pulsar_operator.plan.storage_health import writable_bookies
from pulsar_operator.render.blueprint import digest
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.decision import Decision, Fleet, decide

WORST = 10
MAX_NAME_LENGTH = 500
STALE = timedelta(seconds=60)
STATUS_INTERVAL = timedelta(seconds=60)
ADVICE = {
    Cause.BROKERS: "its broker is at its limit",
    Cause.HOT_BUNDLE: "its bundle is too busy for one broker, and needs a split",
    Cause.HOT_PARTITION: "this one partition is too busy for any broker: add partitions, or spread the keys",
    Cause.BOOKIES: "the bookies are slow or too few: add bookies, or give them faster disks",
    Cause.NO_CONSUMER: "no consumer is connected: start one, or unsubscribe",
    Cause.SLOW_CONSUMER: "its consumers take no more: add consumers, or speed them up",
    Cause.UNACKNOWLEDGED: "its consumers do not acknowledge what they receive",
    Cause.REDELIVERY: "its messages keep coming back: look for failures, or an ackTimeout that is too short",
    Cause.DELAYED: "its messages are not due yet",
    Cause.RATE_LIMIT: "a dispatch rate on the topic or subscription holds it back",
    Cause.UNKNOWN: "the cause is not known",
}
_WARNINGS = ("NoRoom", "BookiesSlow", "NotHelping", "AtMaximum")
_CHANGES = ("ScaleOut", "ScaleIn", "Schedule", "Bounds")


def _current_count(seen: Observation, spec: ClusterSpec, record: Record) -> int:
    """Switching autoscaling on keeps the brokers that run, whatever `replicas` says in the same edit."""
    if not spec.brokers.is_automatic:
        return spec.brokers.replicas
    deployments = [live for live in broker_pods.broker_deployments(seen) if live["spec"]["replicas"]]
    no_room = any(NO_ROOM_ANNOTATION in live["metadata"].get("annotations", {}) for live in deployments)
    surge = len(deployments) > 1 and not no_room
    return record.brokers or sum(live["spec"]["replicas"] for live in deployments) - surge


def _limits(seen: Observation, spec: ClusterSpec) -> Capacity:
    settings = spec.brokers.config | (stored_document(seen.metadata, znodes.DYNAMIC_SETTINGS) if seen.metadata else {})
    messages, size = (limit_in(settings, f"dispatchThrottlingRateIn{unit}") or math.inf for unit in ("Msg", "Byte"))
    # It then counts batches, whose size is not known, so the ceiling is left to be measured.
    by_batch = str(settings.get("dispatchThrottlingOnBatchMessageEnabled")).lower() == "true"
    return Capacity(math.inf if by_batch else messages, size)


def _fleet(seen: Observation, spec: ClusterSpec, record: Record) -> Fleet:
    count, pods = _current_count(seen, spec, record), broker_pods.live_brokers(seen)
    deployments = broker_pods.broker_deployments(seen)
    absent = max(count - len(pods), 0)
    refused = absent if any(map(broker_pods.refusal_of, deployments)) else 0
    serving = broker_pods.serving_brokers(seen)
    writable, ensemble = len(writable_bookies(seen, record)), record.quorum_for(spec).ensemble
    return Fleet(
        count=count,
        serving=frozenset(pod.name for pod in serving),
        starting=min(len(broker_pods.starting_brokers(seen)) + absent - refused, max(count - len(serving), 0)),
        without_room=min(sum(pod.unschedulable for pod in pods) + refused, max(count - len(serving), 0)),
        changing=seen.relocating or broker_pods.may_be_changing(seen),
        is_guarded=seen.guard.holds_work,
        revision=digest([spec.version, spec.brokers.resources and spec.brokers.resources.dump()]),
        limits=_limits(seen, spec),
        storage_trouble=f"only {writable} bookies are writable" if writable < ensemble else None,
    )


def _history(seen: Observation) -> History:
    status = seen.status.autoscale
    if seen.history or not status:
        return seen.history or History()
    return History(capacity=status.capacity, capacity_time=seen.now, stuck_at=status.stuck_at, strained_at=seen.now)


def decide_brokers(seen: Observation, spec: ClusterSpec, record: Record) -> Decision | None:
    if not (policy := spec.brokers.autoscale):
        return None
    if seen.paused:
        policy = policy.model_copy(update={"mode": "Recommend"})
    is_usable = seen.load and seen.now - seen.load.time < STALE and trusted_metadata(seen, record)
    return decide(policy, _fleet(seen, spec, record), seen.load if is_usable else None, _history(seen), seen.now)


def worst_backlogs(decision: Decision) -> list[Backlog]:
    return [
        Backlog(
            topic=lag.topic[:MAX_NAME_LENGTH],
            subscription=lag.subscription[:MAX_NAME_LENGTH],
            cause=lag.cause.value,
            messages=round(lag.messages),
            seconds=None if lag.seconds is None else round(lag.seconds),
        )
        for lag in decision.lags[:WORST]
    ]


def _causes(status: AutoscaleStatus | None) -> set[str]:
    return {backlog.cause for backlog in status.backlogs or []} if status else set()


def status_of(seen: Observation, decision: Decision) -> AutoscaleStatus:
    """Figures alone are no reason to write it, except once a minute while a backlog lasts."""
    before, now = seen.status.autoscale, seen.now
    # An operator that has just started has no reading yet, which is no news.
    if before and not seen.load and before.replicas == decision.count:
        return before

    def whole(figure: float | None) -> int | None:
        return None if figure is None else round(figure)

    def gist(status: AutoscaleStatus) -> list[object]:
        return [status.replicas, status.recommended, status.reason, _causes(status), bool(status.capacity)]

    backlogs = worst_backlogs(decision)
    after = AutoscaleStatus(
        replicas=decision.count,
        recommended=decision.recommended,
        reason=decision.reason,
        message=decision.message,
        time=f"{now:%FT%TZ}",
        cause=backlogs[0].cause if backlogs else None,
        backlogs=backlogs or None,
        demand=whole(decision.demand),
        capacity=whole(decision.history.capacity),
        stuck_at=whole(decision.history.stuck_at),
    )
    if not before or gist(before) != gist(after):
        return after
    has_news = (before.backlogs, before.stuck_at) != (after.backlogs, after.stuck_at)
    return after if has_news and now - datetime.fromisoformat(before.time) >= STATUS_INTERVAL else before


def announcements(before: AutoscaleStatus | None, after: AutoscaleStatus | None, automatic: bool) -> Iterator[Announce]:
    if not before or not after:
        return
    if after.reason in _WARNINGS and after.reason != before.reason:
        yield Announce(after.reason, after.message, warning=True, may_flicker=True)
    elif after.reason in _CHANGES and automatic and after.replicas != before.replicas:
        yield Announce(after.reason, after.message)
    elif after.reason in _CHANGES and not automatic and after.recommended != before.recommended:
        yield Announce("Recommendation", after.message)
    for cause in sorted(_causes(after) - _causes(before) - {Cause.UNKNOWN}):
        worst = next(backlog for backlog in after.backlogs or [] if backlog.cause == cause)
        message = f"{worst.subscription} on {worst.topic} is {worst.messages} messages behind: {ADVICE[Cause(cause)]}"
        yield Announce(f"Backlog{cause}", message, warning=cause != Cause.DELAYED, may_flicker=True)


def announce_steps(decision: Decision) -> Announce:
    splits = [step.bundle for step in decision.steps if isinstance(step, Split)]
    if splits:
        return Announce("SplittingBundle", f"Splitting {', '.join(splits[:5])}, so that its topics can be spread")
    return Announce("MovingBundles", f"Moving {len(decision.steps)} bundles off brokers that cannot keep up")
