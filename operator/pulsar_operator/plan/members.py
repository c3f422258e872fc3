"""Which members of ZooKeeper and the bookies need new disks, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pulsar_operator.api.actions import Action, annotate
from pulsar_operator.api.cluster import ClusterSpec, Members
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import duration
from pulsar_operator.api.names import STRANDED_ANNOTATION, Component, ordinal_of
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Record
from pulsar_operator.plan.claims import claims_of
from pulsar_operator.plan.roll import is_broken
from pulsar_operator.plan.volumes import misfits


@dataclass(frozen=True)
class Departure:
    """A member whose disks are to go."""

    pod: Pod
    id: str
    why: str
    is_given_up: bool = False
    """It is down, and its disks may go as they are. Any other must serve until its data is elsewhere."""
    is_chore: bool = False
    """It repairs nothing, so it begins only in a maintenance window."""


@dataclass
class Change:
    """One pass's step in changing the members of a tier."""

    record: Record
    actions: list[Action] = field(default_factory=list)
    progress: str | None = None
    deferred: str | None = None
    refusals: list[Refusal] = field(default_factory=list)
    is_busy: bool = False
    """No healthy pod should restart beside it."""
    stopping: Component | None = None
    emptying: str | None = None
    """The bookie that the copier should work on."""
    spares: int = 0
    """Bookies to run beyond the wanted ones."""
    needs_survey: bool = False


def member_ids(seen: Observation, record: Record, component: Component) -> dict[str, str]:
    """By pod. An id belongs to one set of disks."""
    if component is Component.BOOKIE:
        return {bookie.pod: bookie.id for bookie in record.bookies}
    bound = (claim for claim in claims_of(seen) if claim.component is component and claim.may_hold_data)
    return {claim.pod: f"{claim.pod}-{claim.uid[-8:].replace('-', '')}" for claim in bound if claim.disk == "data"}


def _tier(spec: ClusterSpec, component: Component) -> Members:
    return spec.bookies if component is Component.BOOKIE else spec.zookeeper


def _why_given_up(seen: Observation, tier: Members, pod: Pod, member: str) -> str | None:
    since = pod.marked_at(STRANDED_ANNOTATION) if pod.name in seen.stranded else None
    if member in tier.replace:
        return "it is listed in replace"
    if since and tier.replace_after_node_loss and seen.now - since >= duration(tier.replace_after_node_loss):
        return f"its Node was deleted over {tier.replace_after_node_loss} ago"
    return "its disk is full" if pod.report and pod.report.reason == "DiskFull" else None


def replacements(seen: Observation, spec: ClusterSpec, record: Record, component: Component) -> list[Departure]:
    """The most urgent first."""
    found, unfit = [], misfits(seen, spec)
    for name, member in member_ids(seen, record, component).items():
        if not (pod := seen.pod(name)):
            continue
        if why := _why_given_up(seen, _tier(spec, component), pod, member):
            is_down = is_broken(seen, pod) or (pod.terminating and not pod.is_stopping(seen.now))
            found.append(Departure(pod, member, why, is_given_up=is_down))
        elif name in unfit:
            is_full = bool(seen.metadata and member in seen.metadata.read_only)
            found.append(Departure(pod, member, unfit[name], is_chore=not is_full))
    return sorted(found, key=lambda each: (not each.is_given_up, each.is_chore, -ordinal_of(each.pod.name)))


def note_stranded(seen: Observation, spec: ClusterSpec, record: Record) -> Iterator[Action]:
    """Marks the pods that will get new disks. Kubernetes does not keep the time at which a Node was deleted."""
    for component in (Component.ZOOKEEPER, Component.BOOKIE):
        tier, ids = _tier(spec, component), member_ids(seen, record, component)
        for pod in seen.pods(component):
            is_due = pod.name in seen.stranded and bool(
                tier.replace_after_node_loss or ids.get(pod.name) in tier.replace
            )
            if is_due != bool(pod.marked_at(STRANDED_ANNOTATION)):
                yield annotate(pod, {STRANDED_ANNOTATION: seen.now.isoformat() if is_due else None})


def unknown_members(seen: Observation, spec: ClusterSpec, record: Record) -> Iterator[Refusal]:
    """An id that is no longer in use is expected: it has been replaced."""
    for component in (Component.ZOOKEEPER, Component.BOOKIE):
        for member in _tier(spec, component).replace:
            last = member.rpartition("-")[2]
            is_issued = component is Component.ZOOKEEPER or (last.isdecimal() and int(last) < record.next_bookie_port)
            if not member.startswith(f"{seen.names.of(component)}-") or (record.bookies and not is_issued):
                yield Refusal(
                    f"spec.{component.field}.replace: {member} was never one of them; "
                    f"take an id from status.{component.field}.members",
                    "UnknownMember",
                )
