"""All changes to the members of ZooKeeper and the bookies. Repairs come first, and one set of disks goes at a time."""

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import Record
from pulsar_operator.plan import bookies, discards, emptying, lost_disks
from pulsar_operator.plan.bookie_count import wanted_bookies, with_growth
from pulsar_operator.plan.holds import keeps_newer_ledgers
from pulsar_operator.plan.members import Change, note_stranded, replacements, unknown_members
from pulsar_operator.plan.voters import change_voters


def _joined(first: Change, second: Change) -> Change:
    return Change(
        second.record,
        actions=first.actions + second.actions,
        progress="; ".join(filter(None, (first.progress, second.progress))) or None,
        deferred=first.deferred or second.deferred,
        refusals=first.refusals + second.refusals,
        is_busy=first.is_busy or second.is_busy,
        stopping=first.stopping or second.stopping,
        emptying=first.emptying or second.emptying,
        spares=second.spares,
        needs_survey=first.needs_survey or second.needs_survey,
    )


def _keeping_all_bookies(
    seen: Observation, spec: ClusterSpec, record: Record, metadata: Metadata, has_replacements: bool
) -> Change:
    """No survey can tell that a bookie is empty, while it has ledgers that the metadata lacks."""
    change = lost_disks.heal(seen, record, metadata, [])
    change = _joined(change, change_voters(seen, spec, change.record, metadata))
    change.actions += emptying.recall(seen, change.record, None)
    if has_replacements or record.bookie_pods(0) > wanted_bookies(spec, record):
        change.deferred = "a bookie's disks are to go; waiting for spec.backup.restore.eraseNewerLedgers"
    return change


def _step(seen: Observation, spec: ClusterSpec, record: Record, metadata: Metadata) -> Change:
    if record.discard:
        again = emptying.empty_again(seen, spec, record, metadata, record.discard)
        finishing = again or discards.finish(seen, record, metadata, record.discard)
        # A claim can take long to go, and copies should not wait for that.
        healing = lost_disks.heal(seen, finishing.record, metadata, [])
        return _joined(finishing, healing)
    pending = replacements(seen, spec, record, Component.BOOKIE)
    if keeps_newer_ledgers(metadata):
        return _keeping_all_bookies(seen, spec, record, metadata, bool(pending))
    change = lost_disks.heal(seen, record, metadata, [each for each in pending if each.is_given_up])
    if not change.record.discard:
        change = _joined(change, change_voters(seen, spec, change.record, metadata))
    able = [each for each in pending if not each.is_given_up]
    change = _joined(change, emptying.empty_bookies(seen, spec, change, metadata, able))
    change.actions += emptying.recall(seen, change.record, change.emptying)
    return change


def change_members(seen: Observation, spec: ClusterSpec, record: Record, metadata: Metadata) -> tuple[Change, int]:
    """Also returns the fewest bookies that should run."""
    record = bookies.with_known_bookies(seen, discards.settle(seen, record, metadata), metadata)
    change = _step(seen, spec, with_growth(seen, spec, record), metadata)
    least = wanted_bookies(spec, change.record) + change.spares
    change.record = bookies.with_new_bookies(seen, change.record, least)
    change.actions += note_stranded(seen, spec, record)
    change.refusals += unknown_members(seen, spec, record)
    return change, least
