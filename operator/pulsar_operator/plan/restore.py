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
from pulsar_operator.plan.identity import empty_zookeepers, trusted_metadata
from pulsar_operator.plan.members import Change
from pulsar_operator.plan.metadata import stored_document, write_document

FIELD = "spec.backup.restore"


def _clients_of_zookeeper(seen: Observation) -> list[Pod]:
    components = (Component.BOOKIE, Component.BROKER, Component.AUTO_RECOVERY, COPIER)
    return [pod for component in components for pod in seen.pods(component)]


def _refused(record: Record, why: str) -> Change:
    return Change(record, refusals=[Refusal(f"{FIELD}: {why}", "RestoreRefused")])


def _begin(seen: Observation, record: Record, snapshot: str) -> Change:
    if metadata := trusted_metadata(seen, record):
        if stored_document(metadata, znodes.RESTORED).get("snapshot") == snapshot:
            return Change(record.but(restore=Restoring(snapshot=snapshot, done=True)))
        return _refused(record, "ZooKeeper has this cluster's metadata, which is newer than any snapshot. Remove it")
    if not seen.metadata or seen.metadata.instance_id:
        if holder := next((pod for pod in seen.pods(Component.ZOOKEEPER) if pod.started), None):
            return _refused(
                record,
                f"{holder.name} has data, which may be newer than the snapshot. To give that up, "
                "delete all of its claims and then its pod",
            )
        if len(empty_zookeepers(seen)) < record.zookeeper_members:
            return Change(record, progress="checking that every ZooKeeper server has empty disks")
    stale = tuple(pod.uid for pod in _clients_of_zookeeper(seen))
    change = _go_on(seen, record, Restoring(snapshot=snapshot, stale_pods=stale))
    change.actions.append(Announce("Restoring", f"Restoring ZooKeeper from {snapshot}, as {FIELD} asks", True))
    return change


def _go_on(seen: Observation, record: Record, restoring: Restoring) -> Change:
    if trusted_metadata(seen, record):
        return Change(record.but(restore=Restoring(snapshot=restoring.snapshot, done=True)))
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
        return Change(record)
    return _begin(seen, record, wanted.snapshot)


def _is_accepted(spec: ClusterSpec, metadata: Metadata) -> bool:
    wanted, restored = _wanted(spec), stored_document(metadata, znodes.RESTORED)
    return bool(wanted and wanted.erase_newer_ledgers and wanted.snapshot == restored.get("snapshot"))


def with_hold_ended(spec: ClusterSpec, record: Record, metadata: Metadata) -> Record:
    if not _is_accepted(spec, metadata):
        return record
    return record.but(erased_before=stored_document(metadata, znodes.RESTORED)["firstLedger"])


def end_hold(spec: ClusterSpec, metadata: Metadata) -> Iterator[Action]:
    if (restored := stored_document(metadata, znodes.RESTORED)).get("held") and _is_accepted(spec, metadata):
        yield from write_document(metadata, znodes.RESTORED, restored | {"held": False})
        yield Announce("ErasingNewerLedgers", f"Bookies restart, and erase the ledgers made after {restored['time']}")


def broker_settings(metadata: Metadata) -> dict[str, str]:
    """The snapshot names ledgers that have since been consumed and erased. A subscription would stop at the first."""
    return {"autoSkipNonRecoverableData": "true"} if stored_document(metadata, znodes.RESTORED).get("held") else {}
