"""Deletes a member's claims. It is recorded first, and once begun it is finished, whatever the spec says by then."""

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, Announce, Delete, DeleteNode
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Discard, Record
from pulsar_operator.plan.claims import Claim, claims_of
from pulsar_operator.plan.members import Change, Departure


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


def settle(seen: Observation, record: Record, metadata: Metadata) -> Record:
    """Until a discard has begun it is decided anew on each pass. After that its bookie is no longer a member."""
    if not (discard := record.discard):
        return record
    has_cookie = discard.member in metadata.cookies
    whole = [claim for claim in _remaining(seen, discard) if not claim.terminating]
    if len(whole) == len(discard.claims) and (has_cookie or not discard.emptied):
        return record.but(discard=None)
    gone = [bookie for bookie in record.bookies if bookie.id == discard.member]
    return record.but(
        bookies=tuple(bookie for bookie in record.bookies if bookie not in gone),
        former_bookies=(*record.former_bookies, *(gone if has_cookie or discard.member in metadata.writable else ())),
    )


def finish(seen: Observation, record: Record, discard: Discard) -> Change:
    progress, remaining = f"deleting the claims of {discard.member}", _remaining(seen, discard)
    if not remaining:
        return Change(record.but(discard=None), progress=progress, is_busy=True)
    actions: list[Action] = [Delete(claim.raw) for claim in remaining if not claim.terminating]
    # A claim stays while a pod on a node mounts it, and no pod gets a node while its claim is being deleted.
    if (pod := seen.pod(discard.pod)) and pod.node and not pod.is_stopping(seen.now):
        actions.append(Delete(pod.raw, at_once=pod.terminating))
    return Change(record, actions, progress, is_busy=True)
