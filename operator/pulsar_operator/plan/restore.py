"""A restore that a person has asked for: stop whatever knew the lost metadata, then let an empty ZooKeeper start."""

from collections.abc import Iterator

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, Announce, Delete
from pulsar_operator.api.backup import Restore
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import COPIER, Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Record, Restoring
from pulsar_operator.plan import holds
from pulsar_operator.plan.identity import empty_zookeepers, trusted_metadata
from pulsar_operator.plan.members import Change
from pulsar_operator.plan.metadata import stored_document, write_document

FIELD = "spec.backup.restore"


def _clients_of_zookeeper(seen: Observation) -> list[Pod]:
    components = (Component.BOOKIE, Component.BROKER, Component.AUTO_RECOVERY, COPIER)
    return [pod for component in components for pod in seen.pods(component)]


def _refused(record: Record, why: str) -> Change:
    return Change(record, refusals=[Refusal(f"{FIELD}: {why}", "RestoreRefused")])


def _holder_of_data(seen: Observation) -> Pod | None:
    if seen.metadata and not (seen.metadata.instance_id or seen.metadata.clusters or seen.metadata.cookies):
        return None
    pods = seen.pods(Component.ZOOKEEPER)
    return next((pod for pod in pods if pod.started or (pod.report and pod.report.reason == "HalfEmpty")), None)


def _begin(seen: Observation, record: Record, wanted: Restore) -> Change:
    snapshot = wanted.snapshot
    if metadata := trusted_metadata(seen, record):
        is_done = stored_document(metadata, znodes.RESTORED).get("snapshot") == snapshot
        return _ended(record.but(restore=Restoring(snapshot=snapshot, done=True, refused=not is_done)))
    if wanted.erase_newer_ledgers:
        return _refused(record, "remove eraseNewerLedgers, until you have seen what this restore has lost")
    if holder := _holder_of_data(seen):
        cure = "To give that up, delete all of its claims and then its pod"
        return _refused(record, f"{holder.name} has data, which may be newer than the snapshot. {cure}")
    if not seen.metadata and len(empty_zookeepers(seen)) < record.zookeeper_members:
        return Change(record, progress="checking that every ZooKeeper server has empty disks")
    stale = tuple(pod.uid for pod in _clients_of_zookeeper(seen))
    change = _go_on(seen, record, Restoring(snapshot=snapshot, stale_pods=stale))
    change.actions.append(Announce("Restoring", f"Restoring ZooKeeper from {snapshot}, as {FIELD} asks", True))
    return change


def _ended(record: Record) -> Change:
    if record.restore and record.restore.refused:
        return _refused(record, "when it was set, ZooKeeper had metadata that is newer than any snapshot. Remove it")
    return Change(record)


def _go_on(seen: Observation, record: Record, restoring: Restoring) -> Change:
    if metadata := trusted_metadata(seen, record):
        done = record.but(restore=Restoring(snapshot=restoring.snapshot, done=True))
        return Change(holds.with_holds_reclaimed(done, metadata))
    stale = [pod for pod in _clients_of_zookeeper(seen) if pod.uid in restoring.stale_pods]
    record = record.but(restore=restoring.but(stale_pods=tuple(pod.uid for pod in stale)))
    if stale:
        # A bookie that still ran would erase every ledger that the snapshot lacks.
        progress = f"waiting for {len(stale)} pods to stop before the restore, such as {stale[0].name}"
        return Change(record, [Delete(pod.raw) for pod in stale if not pod.terminating], progress)
    # They would be let in at their next start, but the kubelet can take minutes over that.
    waiting: list[Action] = [Delete(pod.raw) for pod in empty_zookeepers(seen)]
    return Change(record, waiting, f"loading {restoring.snapshot} into ZooKeeper")


def _wanted(spec: ClusterSpec) -> Restore | None:
    return spec.backup.restore if spec.backup else None


def restore(seen: Observation, spec: ClusterSpec, record: Record) -> Change:
    if not (wanted := _wanted(spec)) or record.bootstrap:
        return Change(record.but(restore=None))
    if record.restore and not record.restore.done:
        return _go_on(seen, record, record.restore.but(snapshot=wanted.snapshot))
    if record.restore and record.restore.snapshot == wanted.snapshot:
        return _ended(record)
    return _begin(seen, record, wanted)


def _is_accepted(spec: ClusterSpec, metadata: Metadata) -> bool:
    wanted, restored = _wanted(spec), stored_document(metadata, znodes.RESTORED)
    return bool(wanted and wanted.erase_newer_ledgers and wanted.snapshot == restored.get("snapshot"))


def with_hold_ended(spec: ClusterSpec, record: Record, metadata: Metadata) -> Record:
    if not _is_accepted(spec, metadata):
        return record
    return record.but(erased_before=stored_document(metadata, znodes.RESTORED)["firstLedger"])


def end_hold(spec: ClusterSpec, metadata: Metadata) -> Iterator[Action]:
    if holds.keeps_newer_ledgers(metadata) and _is_accepted(spec, metadata):
        restored = stored_document(metadata, znodes.RESTORED)
        yield from write_document(metadata, znodes.RESTORED, restored | {"held": False})
        yield Announce("ErasingNewerLedgers", f"Bookies restart, and erase the ledgers made after {restored['time']}")
