"""What the operator writes into ZooKeeper: the first metadata, racks and the cluster's URLs."""

import json
import uuid
from collections.abc import Iterator

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, Announce, CreateNodes, SetNode
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.record import BookieIdentity
from pulsar_operator.plan.startups import may_be_reading_racks
from pulsar_operator.render.blueprint import Blueprint

TRANSACTION_COORDINATORS = 16
_URL_KEYS = ("brokerServiceUrl", "serviceUrl", "brokerServiceUrlTls", "serviceUrlTls")


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def url_keys(is_tls: bool) -> tuple[str, ...]:
    return _URL_KEYS[2:] if is_tls else _URL_KEYS[:2]


def _urls(cluster: Blueprint) -> Object:
    return dict(zip(url_keys(cluster.spec.security.tls.enabled), cluster.urls.values(), strict=True))


def first_nodes(cluster: Blueprint, instance_id: str) -> dict[str, bytes]:
    """What `pulsar initialize-cluster-metadata` stores. Later releases must read it, to be upgradable."""
    name = cluster.record.layout.cluster_name

    def namespace(bundles: int) -> bytes:
        boundaries = [f"0x{n * (1 << 32) // bundles:08x}" for n in range(bundles)] + ["0xffffffff"]
        return as_json({"replication_clusters": [name], "bundles": {"boundaries": boundaries, "numBundles": bundles}})

    tenant = as_json({"adminRoles": [], "allowedClusters": [name]})
    coordinators = "/admin/partitioned-topics/pulsar/system/persistent/transaction_coordinator_assign"
    return {
        znodes.INSTANCE_ID: instance_id.encode(),
        znodes.READ_ONLY: b"",
        znodes.COOKIES: b"",
        znodes.RACKS: b"{}",
        f"{znodes.CLUSTERS}/{name}": as_json(_urls(cluster)),
        f"{znodes.CLUSTERS}/global": b"{}",
        "/admin/policies/public": tenant,
        "/admin/policies/public/default": namespace(cluster.namespace_bundles),
        "/admin/policies/pulsar": tenant,
        "/admin/policies/pulsar/system": namespace(16),
        coordinators: as_json({"partitions": TRANSACTION_COORDINATORS}),
    }


def initialise(seen: Observation, cluster: Blueprint) -> Iterator[Action]:
    """One transaction, so there is no half-way; and it holds the instance id, so it cannot happen twice."""
    if cluster.record.bootstrap and seen.metadata and not seen.metadata.instance_id:
        instance_id = uuid.uuid5(uuid.NAMESPACE_OID, f"{cluster.uid} {seen.now.isoformat()}")
        yield CreateNodes(first_nodes(cluster, str(instance_id)))
        yield Announce("MetadataInitialised", f"Created the metadata of a new cluster, with instance id {instance_id}")


def stored_document(metadata: Metadata, path: str) -> Object:
    node = metadata.nodes.get(path)
    try:
        return dict(json.loads((node and node.data) or b"{}"))
    except (ValueError, TypeError):
        raise Refusal(f"The znode {path} is not a JSON object; repair it", "MetadataUnreadable") from None


def write_document(metadata: Metadata, path: str, wanted: Object, even_if_same: bool = False) -> Iterator[Action]:
    if even_if_same or wanted != stored_document(metadata, path):
        node = metadata.nodes.get(path)
        yield SetNode(path, as_json(wanted), node.version) if node else CreateNodes({path: as_json(wanted)})


def _with_racks(seen: Observation, cluster: Blueprint, stored: Object) -> Object:
    """Groups and racks of other bookies are the user's, and stay."""
    record, nodes = cluster.record, {pod.name: pod.node for pod in seen.pods(Component.BOOKIE)}
    known = {bookie.id for bookie in (*record.bookies, *record.former_bookies)}

    def is_retired(bookie_id: str) -> bool:
        bookie = BookieIdentity.from_cookie(bookie_id)
        return bool(bookie and bookie.pod.startswith(seen.names.of(Component.BOOKIE)) and bookie_id not in known)

    groups = {
        group: {id_: entry for id_, entry in entries.items() if not is_retired(id_)}
        for group, entries in stored.items()
    }
    for bookie in record.bookies:
        if (node := nodes.get(bookie.pod)) and node in seen.zones:
            # Without zones, copies should at least be on different nodes.
            entry = {
                "rack": f"/{seen.zones[node] or node}",
                "hostname": seen.names.member_host(Component.BOOKIE, bookie.ordinal),
            }
            for group in [group for group, entries in groups.items() if bookie.id in entries] or ["default"]:
                groups.setdefault(group, {})[bookie.id] = entry
    return groups


def write_racks(seen: Observation, cluster: Blueprint, metadata: Metadata) -> Iterator[Action]:
    node = metadata.nodes.get(znodes.RACKS)
    racks = _with_racks(seen, cluster, stored_document(metadata, znodes.RACKS))
    # A broker can put a bookie that registers into the default rack, until the racks are written again.
    may_be_forgotten = node and node.modified < max(metadata.writable.values(), default=0)
    again = not node or bool(may_be_forgotten and not may_be_reading_racks(seen))
    yield from write_document(metadata, znodes.RACKS, racks, again)


def write_urls(cluster: Blueprint, metadata: Metadata) -> Iterator[Action]:
    path = f"{znodes.CLUSTERS}/{cluster.record.layout.cluster_name}"
    if path in metadata.nodes:
        theirs = {key: value for key, value in stored_document(metadata, path).items() if key not in _URL_KEYS}
        yield from write_document(metadata, path, theirs | _urls(cluster))
