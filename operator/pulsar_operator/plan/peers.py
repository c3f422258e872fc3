"""Geo-replication's peers: their entries in ZooKeeper, and the files with which brokers reach them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pulsar_operator.api import znodes
from pulsar_operator.api.actions import Action, annotate
from pulsar_operator.api.declared import ClusterKey
from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.fields import Object
from pulsar_operator.api.link import PeerLink
from pulsar_operator.api.names import GROUP, Component
from pulsar_operator.api.observation import Metadata, Observation, Remote
from pulsar_operator.api.peers import Peer, peer_clusters
from pulsar_operator.api.record import Record
from pulsar_operator.api.user import role_of
from pulsar_operator.pki import keys, tokens
from pulsar_operator.plan.metadata import stored_document, url_keys, write_document
from pulsar_operator.render.blueprint import CREDENTIALS, digest

FILE_PREFIX = "peer."
REFRESH_ANNOTATION = f"{GROUP}/peer-files"
_AUTH = "org.apache.pulsar.client.impl.auth"


@dataclass(frozen=True)
class Way:
    """How brokers reach one peer."""

    name: str
    missing: str | None = None
    entry: Object = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    cluster: ClusterKey | None = None
    role: str | None = None


def _file(name: str, kind: str) -> str:
    return f"{FILE_PREFIX}{name}.{kind}"


def _way(seen: Observation, name: str, urls: tuple[str, str], secret: dict[str, bytes]) -> Way:
    is_tls = urls[0].startswith("pulsar+ssl:")
    if is_tls != urls[1].startswith("https:"):
        return Way(name, "one of its URLs has TLS, and the other has not: use pulsar+ssl with https")
    if seen.resource["spec"].get("security", {}).get("tls", {}).get("enabled", True) and not is_tls:
        return Way(name, "brokers with TLS cannot replicate to a peer without it: switch it on there")
    files = {_file(name, kind): secret[kind].strip() for kind in ("token", "ca.crt") if secret.get(kind)}
    entry: Object = dict(zip(url_keys(is_tls), urls, strict=True)) | {"brokerClientTlsEnabled": is_tls}
    if _file(name, "ca.crt") in files:
        entry["brokerClientTrustCertsFilePath"] = f"{CREDENTIALS}/{_file(name, 'ca.crt')}"
    # With no plugin of its own, the peer would be sent our superuser's token.
    has_token = _file(name, "token") in files
    entry["authenticationPlugin"] = f"{_AUTH}.Authentication{'Token' if has_token else 'Disabled'}"
    entry["authenticationParameters"] = f"file://{CREDENTIALS}/{_file(name, 'token')}" if has_token else "{}"
    return Way(name, entry=entry, files=files)


def _by_url(seen: Observation, peer: Peer) -> Way:
    assert peer.name and peer.service_url and peer.web_service_url
    secret = seen.users_secrets.get(peer.secret_name or "", {})
    if peer.secret_name and not (secret.get("token") or secret.get("ca.crt")):
        return Way(peer.name, f"create Secret {peer.secret_name} in this namespace, with a token or a ca.crt")
    return _way(seen, peer.name, (peer.service_url, peer.web_service_url), secret)


def _token(seen: Observation, name: str, remote: Remote) -> dict[str, bytes]:
    if "token" not in remote.admin:
        return {}
    current = seen.secret(seen.names.broker_secret).get(_file(name, "token"), b"")
    return {"token": tokens.keep_or_issue(current, role_of(seen.resource), keys.load(remote.token_key))}


def _by_reference(seen: Observation, key: ClusterKey) -> Way:
    title, remote = f"PulsarCluster {'/'.join(key)}", seen.remotes.get(key)
    if not remote:
        return Way(key[1], f"{title} does not exist, or not in a namespace that the operator serves", cluster=key)
    name = remote.resource["spec"].get("clusterName", key[1])
    if (seen.names.namespace, seen.names.name) not in peer_clusters(remote.resource):
        return Way(name, f"{title} must list this cluster in its spec.peers too", cluster=key)
    try:
        urls = remote.admin["serviceUrl"].decode(), remote.admin["webServiceUrl"].decode()
        way = _way(seen, name, urls, {"ca.crt": remote.admin.get("ca.crt", b"")} | _token(seen, name, remote))
    except (KeyError, ValueError):
        way = Way(name, f"{title} has no usable keys yet")
    return replace(way, cluster=key, role=role_of(remote.resource))


def ways_to_peers(seen: Observation, record: Record | None) -> tuple[list[Way], list[Refusal]]:
    """The API server has checked the peers, so they hold even if the rest of the spec is refused."""
    ways: dict[str, Way] = {}
    refusals = []
    for index, peer in enumerate(Peer.model_validate(each) for each in seen.resource["spec"].get("peers", [])):
        key = peer.cluster and peer.cluster.key(seen.names.namespace)
        # The same list may be given to every cluster.
        if key == (seen.names.namespace, seen.names.name):
            continue
        way = _by_reference(seen, key) if key else _by_url(seen, peer)
        if way.name in (record and record.layout.cluster_name, "global", *ways) and (way.role or not key):
            cure = "each needs a clusterName of its own"
            refusals.append(Refusal(f"spec.peers.{index}: the name {way.name} is taken in Pulsar, and {cure}"))
        else:
            ways.setdefault(way.name, way)
    return [*ways.values()], refusals


def with_peers(record: Record, ways: list[Way]) -> Record:
    known, now = record.peers or {}, {way.name: digest(way.entry) for way in ways if way.entry}
    has_changed = any(known.get(name, route) != route for name, route in now.items())
    return record.but(peers=known | now or None, peer_changes=(record.peer_changes or 0) + has_changed or None)


def peer_files(seen: Observation, ways: list[Way]) -> dict[str, bytes]:
    """Replication goes on with what it has, while a peer's resource or Secret is away."""
    mounted = seen.secret(seen.names.broker_secret).items()
    kept = {name: data for name, data in mounted if name.startswith(FILE_PREFIX) and any(way.missing for way in ways)}
    return kept | {name: data for way in ways for name, data in way.files.items()}


def _path(way: Way) -> str:
    return f"{znodes.CLUSTERS}/{way.name}"


def register(seen: Observation, metadata: Metadata, ways: list[Way]) -> Iterator[Action]:
    """An entry is never removed: a topic that still names the peer could not be loaded without it."""
    mounted = seen.secret(seen.names.broker_secret)
    if not ways or any(not way.files.items() <= mounted.items() for way in ways):
        return
    # A change to its pod makes the kubelet renew the files at once.
    mark = digest([[name, data.hex()] for way in ways for name, data in way.files.items()])
    stale = (pod for pod in seen.pods(Component.BROKER) if pod.started and pod.annotation(REFRESH_ANNOTATION) != mark)
    yield from (annotate(pod, {REFRESH_ANNOTATION: mark}) for pod in stale)
    for way in (way for way in ways if way.entry):
        yield from write_document(metadata, _path(way), way.entry)


def peer_links(metadata: Metadata | None, ways: list[Way]) -> tuple[PeerLink, ...]:
    def problem(way: Way) -> str | None:
        is_registered = not metadata or stored_document(metadata, _path(way)) == way.entry
        return way.missing or (None if is_registered else "it is being registered")

    return tuple(PeerLink(way.name, problem(way), way.cluster, way.role) for way in ways)
