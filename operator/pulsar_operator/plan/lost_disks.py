"""Bookies whose disks are gone, or are given up: their copies are restored at once, unless one may be the last."""

from collections.abc import Iterator

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, Announce, DeleteNode, SetNode
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.ledgers import Holding
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import BookieIdentity, Record
from pulsar_operator.plan import discards
from pulsar_operator.plan.members import Change, Departure
from pulsar_operator.plan.storage_health import down_bookies

AUDIT_PAUSE_SECONDS = 10


def _holding(seen: Observation, metadata: Metadata, bookie_id: str) -> Holding | None:
    """None unless it comes from a scan during which the bookie could be given no ledger."""
    if not seen.survey or bookie_id in seen.survey.registered or bookie_id in metadata.registered:
        return None
    return seen.survey.of(bookie_id) if bookie_id in seen.survey.down else None


def is_retirable(seen: Observation, record: Record, metadata: Metadata, former: BookieIdentity) -> bool:
    holding = _holding(seen, metadata, former.id)
    # While its pod has not started as someone else, the old disks could still turn up.
    may_return = any(each.pod == former.pod and each.id not in metadata.registered for each in record.bookies)
    return bool(holding and not holding.ledgers.count and not may_return)


def _retire(seen: Observation, record: Record, metadata: Metadata) -> Change:
    retirable = [each for each in record.former_bookies if is_retirable(seen, record, metadata, each)]
    # It is forgotten only after its cookie, from which it would be learnt again.
    kept = tuple(each for each in record.former_bookies if each not in retirable or each.id in metadata.cookies)
    change = Change(record.but(former_bookies=kept))
    for bookie in (each for each in retirable if each.id in metadata.cookies):
        change.actions += [
            DeleteNode(f"{znodes.COOKIES}/{bookie.id}"),
            Announce("BookieRetired", f"No ledger names {bookie.id} any more"),
        ]
    return change


def _audit(seen: Observation, metadata: Metadata) -> Iterator[Action]:
    """The auditor stops waiting for absent bookies when the delay is written again with the same value."""
    delay = metadata.nodes.get(znodes.RECOVERY_DELAY)
    is_idle = metadata.has_auditor and not metadata.under_replicated
    if delay and is_idle and abs((seen.now - delay.modified_at).total_seconds()) > AUDIT_PAUSE_SECONDS:
        yield SetNode(znodes.RECOVERY_DELAY, delay.data, delay.version)


def _last_copies(bookie_id: str, holding: Holding) -> Refusal:
    return Refusal(
        f"{holding.at_risk.count} ledgers may have had their last copy of a message on {bookie_id}, so nothing is "
        "deleted. Bring back its disks, or the other bookies that are down; or give the messages up by deleting their "
        f"topics. The ledgers: {holding.at_risk}",
        "LastCopy",
    )


def heal(seen: Observation, record: Record, metadata: Metadata, given_up: list[Departure]) -> Change:
    pods = {bookie.id: bookie.pod for bookie in record.former_bookies} | {each.id: each.pod.name for each in given_up}
    if not (lost := list(pods)):
        return Change(record)
    holdings = {bookie: holding for bookie in lost if (holding := _holding(seen, metadata, bookie))}
    is_current = bool(seen.survey and seen.survey.down == down_bookies(seen, record))
    change = _retire(seen, record, metadata)
    safe = {bookie for bookie, holding in holdings.items() if is_current and not holding.at_risk.count}
    # A pod's claims can still hold what its earlier identities stored.
    unsafe_pods = {pods[bookie] for bookie in lost if bookie not in safe}
    if departure := next((each for each in given_up if each.pod.name not in unsafe_pods), None):
        change = discards.begin(seen, record, departure)
    elif given_up:
        change.progress = f"checking that {given_up[0].id} has left ZooKeeper and holds no last copy"
    elif change.record.former_bookies:
        left = sum(holding.ledgers.count for holding in holdings.values())
        change.progress = f"restoring the copies that {', '.join(lost[:5])} had" + (
            f"; {left} ledgers left" if left else ""
        )
    if any(holding.ledgers.count for holding in holdings.values()):
        change.actions += _audit(seen, metadata)
    change.refusals += [_last_copies(bookie, holding) for bookie, holding in holdings.items() if holding.at_risk.count]
    change.needs_survey = True
    return change
