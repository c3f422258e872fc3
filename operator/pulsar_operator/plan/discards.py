"""Deletes a member's claims. It is recorded first, and once begun it is finished, whatever the spec says by then."""

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, Announce, Delete, DeleteNode
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import BookieIdentity, Discard, Record
from pulsar_operator.plan.claims import Claim, claims_of
from pulsar_operator.plan.members import Change, Departure
from pulsar_operator.plan.storage_health import zookeeper_shortfalls


def _remaining(seen: Observation, discard: Discard) -> list[Claim]:
    return [claim for claim in claims_of(seen) if claim.uid in discard.claims]


def begin(seen: Observation, record: Record, departure: Departure, emptied: bool = False) -> Change:
    claims = [claim for claim in claims_of(seen) if claim.pod == departure.pod.name]
    uids = tuple(claim.uid for claim in claims)
    discard = Discard(pod=departure.pod.name, member=departure.id, claims=uids, emptied=emptied)
    actions: list[Action] = [Delete(claim.raw) for claim in claims]
    if emptied:
        # Had it restarted, it would be writable again. Without its cookie it cannot start any more.
        actions = [DeleteNode(f"{znodes.COOKIES}/{departure.id}", only_with=f"{znodes.READ_ONLY}/{departure.id}")]
    checked = "No ledger names it. " if emptied else ""
    actions.append(Announce("DiscardingDisks", f"{checked}Deleting the claims of {departure.id}: {departure.why}"))
    return Change(record.but(discard=discard), actions, f"deleting the claims of {departure.id}", is_busy=True)


def running_bookie(seen: Observation, metadata: Metadata, discard: Discard) -> Pod | None:
    pod = seen.pod(discard.pod)
    return pod if pod and pod.running and discard.member in metadata.registered else None


def settle(seen: Observation, record: Record, metadata: Metadata) -> Record:
    """Until a discard has begun it is decided anew on each pass. After that its bookie is a member until it stops."""
    if not (discard := record.discard):
        return record
    whole = [claim for claim in _remaining(seen, discard) if not claim.terminating]
    if len(whole) == len(discard.claims) and (discard.member in metadata.cookies or not discard.emptied):
        return record.but(discard=None)
    bookie = BookieIdentity.from_cookie(discard.member)
    if bookie and running_bookie(seen, metadata, discard):
        return record if bookie in record.bookies else record.but(bookies=(*record.bookies, bookie))
    return _without_member(record, metadata, discard)


def _without_member(record: Record, metadata: Metadata, discard: Discard) -> Record:
    gone = [bookie for bookie in record.bookies if bookie.id == discard.member]
    may_be_named = discard.member in metadata.cookies or discard.member in metadata.writable
    return record.but(
        bookies=tuple(bookie for bookie in record.bookies if bookie not in gone),
        former_bookies=(*record.former_bookies, *(gone if may_be_named else ())),
    )


def finish(seen: Observation, record: Record, metadata: Metadata, discard: Discard) -> Change:
    # A StatefulSet that is to shrink does so first, or it would make new claims.
    record = _without_member(record, metadata, discard)
    progress, remaining = f"deleting the claims of {discard.member}", _remaining(seen, discard)
    if not remaining:
        return Change(record.but(discard=None), progress=progress, is_busy=True)
    change = Change(record, [Delete(claim.raw) for claim in remaining if not claim.terminating], progress, is_busy=True)
    if discard.pod in seen.zookeeper:
        change.stopping = Component.ZOOKEEPER
        if hindrance := next(zookeeper_shortfalls(seen, record), None):
            change.progress = f"{progress}; waiting because {hindrance}"
            return change
    # A claim stays while a pod on a node mounts it, and no pod gets a node while its claim is being deleted.
    if (pod := seen.pod(discard.pod)) and pod.node and not pod.is_stopping(seen.now):
        change.actions.append(Delete(pod.raw, at_once=pod.terminating))
    return change
