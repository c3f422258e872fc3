"""What the backup pod has reported, and what a restore has lost."""

from datetime import datetime, timedelta

from pulsar_operator.api import znodes
from pulsar_operator.api.backup import BackupStatus, RestoredStatus
from pulsar_operator.api.fields import MIB, duration
from pulsar_operator.api.names import BACKUP
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.plan.conditions import Finding
from pulsar_operator.plan.metadata import stored_document

GRACE = timedelta(minutes=5)


def _restored(metadata: Metadata) -> RestoredStatus | None:
    if not (found := stored_document(metadata, znodes.RESTORED)):
        return None
    reports = [stored_document(metadata, path) for path in metadata.nodes if path.startswith(f"{znodes.RESTORED}/")]
    return RestoredStatus(
        **{key: found[key] for key in ("snapshot", "time", "held")},
        newer_ledger_copies=sum(report["ledgers"] for report in reports),
        newer_bytes=sum(report["bytes"] for report in reports),
    )


def status_of(seen: Observation, metadata: Metadata | None) -> BackupStatus | None:
    """Without the metadata it stays as it is: that is when the last snapshot's name is needed."""
    if not metadata:
        return seen.status.backup
    reported = stored_document(metadata, znodes.BACKUP) if "backup" in seen.resource["spec"] else {}
    status = BackupStatus.model_validate(reported | {"restored": _restored(metadata)}, extra="ignore")
    return status if status.dump() else None


def overdue_at(seen: Observation, status: BackupStatus | None) -> datetime | None:
    """It holds even while the spec is refused. One snapshot may be missed."""
    if (backup := seen.resource["spec"].get("backup")) is None:
        return None
    workers = seen.of("Deployment", BACKUP) or [seen.resource]
    since = status.time if status and status.time else workers[0]["metadata"]["creationTimestamp"]
    return datetime.fromisoformat(since) + 2 * duration(backup.get("every", "15m")) + GRACE


def trouble(seen: Observation, status: BackupStatus | None) -> Finding | None:
    if status and (restored := status.restored) and restored.held:
        return Finding(
            True,
            "Restored",
            f"ZooKeeper is back at {restored.time}. Topics, policies and acknowledgements since then are lost, and so "
            f"are the messages in newer ledgers: bookies hold {restored.newer_ledger_copies} copies of such ledgers, "
            f"with {restored.newer_bytes / MIB:.1f}Mi. To keep those, bookies free no space until you set "
            f"spec.backup.restore to {{snapshot: {restored.snapshot}, eraseNewerLedgers: true}}",
        )
    if status and status.failure:
        return Finding(True, "BackupFailed", f"ZooKeeper's backup failed: {status.failure}")
    if (deadline := overdue_at(seen, status)) and seen.now > deadline:
        cure = f"look at Deployment {seen.names.of(BACKUP)}"
        return Finding(True, "BackupOverdue", f"A snapshot of ZooKeeper was due before {deadline:%FT%TZ}: {cure}")
    return None
