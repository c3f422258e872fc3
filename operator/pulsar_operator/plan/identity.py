"""Keeps the identity record in step with the volumes and the metadata, and refuses what contradicts it."""

from pulsar_operator.api.cluster import ClusterSpec, Quorum
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.names import MESSAGE_SIZE_ANNOTATION, Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Layout, Record
from pulsar_operator.plan.claims import Claim

_FIELDS = {
    "cluster_name": "spec.clusterName",
    "zookeeper_log": "whether there is a spec.zookeeper.log",
    "journal_count": "spec.bookies.journal.count",
    "ledger_count": "spec.bookies.ledgers.count",
}


def default_quorum(bookies: int) -> Quorum:
    """From 3 bookies, enough are left for an ensemble when one of three zones fails."""
    copies = 3 if bookies >= 5 else min(bookies, 2)
    return Quorum(ensemble=copies, write=copies, ack=min(copies, 2))


def _layout(seen: Observation, spec: ClusterSpec) -> Layout:
    return Layout(
        cluster_name=spec.cluster_name or seen.names.name,
        zookeeper_log=spec.zookeeper.log is not None,
        journal_count=spec.bookies.journal.count,
        ledger_count=spec.bookies.ledgers.count,
    )


def _fresh(seen: Observation, spec: ClusterSpec) -> Record:
    return Record(
        layout=_layout(seen, spec),
        bootstrap=True,
        zookeeper_members=spec.zookeeper.replicas,
        default_quorum=default_quorum(spec.bookies.replicas),
        largest_message_size=0,
    )


def _rebuilt(seen: Observation, spec: ClusterSpec, claims: list[Claim]) -> Record:
    """Volumes without a record. The instance id and the bookies follow once ZooKeeper answers."""

    def count(kind: str) -> int:
        return len({claim.disk for claim in claims if claim.kind == kind})

    fresh = _fresh(seen, spec)
    servers = max((claim.ordinal + 1 for claim in claims if claim.component is Component.ZOOKEEPER), default=0)
    layout = Layout(
        cluster_name=fresh.layout.cluster_name,
        zookeeper_log=bool(count("log")) if servers else fresh.layout.zookeeper_log,
        journal_count=count("journal") or fresh.layout.journal_count,
        ledger_count=count("ledgers") or fresh.layout.ledger_count,
    )
    return fresh.but(
        layout=layout,
        bootstrap=False,
        # Those with data know who votes, and an empty one never does.
        zookeeper_members=max(servers, fresh.zookeeper_members),
        default_quorum=seen.status.quorum or fresh.default_quorum,
        largest_message_size=seen.status.largest_message_size or 0,
    )


def current_record(seen: Observation, spec: ClusterSpec, claims: list[Claim]) -> Record:
    record, running = seen.stored_record(), bool(seen.objects["StatefulSet"])
    # A claim that is being restored is unbound too, so only the record can vouch that unbound claims are empty.
    never_stored = record and record.bootstrap and not any(claim.may_hold_data for claim in claims)
    if never_stored or not (claims or (record and running)):
        return _fresh(seen, spec)
    record = record or _rebuilt(seen, spec, claims)
    wanted = _layout(seen, spec)
    if not record.bootstrap and not record.instance_id:
        # A rebuilt record only guesses the name, until the metadata confirms it.
        record = record.but(layout=record.layout.model_copy(update={"cluster_name": wanted.cluster_name}))
    mismatches = [
        f"{field} was {getattr(record.layout, name)}"
        for name, field in _FIELDS.items()
        if getattr(record.layout, name) != getattr(wanted, name)
    ]
    if mismatches:
        raise Refusal(f"When the volumes were made, {' and '.join(mismatches)}. Set it so again", "IdentityMismatch")
    return record


def with_message_size(seen: Observation, record: Record) -> Record:
    """Raised only once such a message could be stored, so that an edit which got stuck earlier can be reverted."""

    def allowed_by(component: Component) -> int:
        sizes = (pod.annotation(MESSAGE_SIZE_ANNOTATION) for pod in seen.pods(component) if pod.node)
        return max((int(size or 0) for size in sizes), default=0)

    storable = min(allowed_by(Component.BROKER), allowed_by(Component.BOOKIE))
    return record.but(largest_message_size=max(record.largest_message_size, storable))


def with_instance_id(record: Record, metadata: Metadata | None) -> Record:
    if record.instance_id or not metadata or not metadata.instance_id:
        return record
    if record.layout.cluster_name not in metadata.clusters:
        known = ", ".join(sorted(metadata.clusters - {"global"}))
        raise Refusal(
            f"ZooKeeper's volumes belong to the cluster {known}. Set spec.clusterName to it", "IdentityMismatch"
        )
    return record.but(instance_id=metadata.instance_id, bootstrap=False)


def trusted_metadata(seen: Observation, record: Record | None) -> Metadata | None:
    """The metadata, if it is what the bookies' disks belong to."""
    if record and record.instance_id and seen.metadata and seen.metadata.instance_id == record.instance_id:
        return seen.metadata
    return None


def empty_zookeepers(seen: Observation) -> list[Pod]:
    """Those that have lost any of their disks."""
    pods = seen.pods(Component.ZOOKEEPER)
    return [pod for pod in pods if pod.report and pod.report.reason in ("EmptyDisk", "HalfEmpty")]


def lost_metadata(seen: Observation, record: Record) -> Refusal | None:
    """Bookies erase every ledger that the metadata does not list, so they must not run beside other metadata."""
    if record.bootstrap or trusted_metadata(seen, record):
        return None
    if not record.instance_id and seen.metadata and seen.metadata.instance_id:
        return None
    empty = empty_zookeepers(seen)
    if seen.metadata:
        found = f"ZooKeeper holds {'another' if seen.metadata.instance_id else 'no'} BookKeeper instance id"
    elif not seen.zookeeper and 2 * len(empty) > record.zookeeper_members:
        found = f"The volumes of {len(empty)} of {record.zookeeper_members} ZooKeeper servers are empty"
    else:
        return None
    snapshot = seen.status.backup and seen.status.backup.snapshot
    restore = f"; or set spec.backup.restore.snapshot to {snapshot}" if snapshot else ""
    return Refusal(
        f"{found}, so the bookies' data has lost its metadata. Their disks are left untouched. Bring back "
        f"ZooKeeper's volumes (with an older copy, bookies erase all newer ledgers){restore}; "
        "or, to give up all messages, delete this resource and its claims, and apply it again",
        "MetadataLost",
    )
