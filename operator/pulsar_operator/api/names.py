"""The names, labels and ports of a cluster's parts."""

import re
from dataclasses import dataclass
from enum import StrEnum

from pulsar_operator.api.fields import Object

GROUP = "pulsar-operator.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
OPERATOR = "pulsar-operator"

CLUSTER_LABEL = f"{GROUP}/cluster"
COMPONENT_LABEL = "app.kubernetes.io/component"
REVISION_LABEL = f"{GROUP}/revision"
PAUSED_ANNOTATION = f"{GROUP}/paused"
IDENTITY_ANNOTATION = f"{GROUP}/identity"
MESSAGE_SIZE_ANNOTATION = f"{GROUP}/max-message-size"
NEEDS_STORAGE_ANNOTATION = f"{GROUP}/needs-storage"
RENDERED_ANNOTATION = f"{GROUP}/rendered"
JOINED_ANNOTATION = f"{GROUP}/joined"
LEAVING_ANNOTATION = f"{GROUP}/leaving"
RELEASE_ANNOTATION = f"{GROUP}/release"
STRANDED_ANNOTATION = f"{GROUP}/stranded"
NO_EVICTION_ANNOTATION = f"{GROUP}/no-eviction-because"
ERASES_ANNOTATION = f"{GROUP}/erases-before"
TRUST_ANNOTATION = f"{GROUP}/trust"
NO_ROOM_ANNOTATION = f"{GROUP}/no-room"

ZOOKEEPER_PORT = 2181
ZOOKEEPER_QUORUM_PORT = 2888
ZOOKEEPER_ELECTION_PORT = 3888
FIRST_BOOKIE_PORT = 3181
HTTP_PORT = 8000
MAX_ZOOKEEPER_SERVERS = 7

COPIER = "copier"
"""The component that empties a bookie. It runs with auto-recovery's settings, and only while there is one to empty."""
BACKUP = "backup"
"""The component that stores and restores ZooKeeper's snapshots. It has no JVM."""


class Component(StrEnum):
    ZOOKEEPER = "zookeeper"
    BOOKIE = "bookie"
    AUTO_RECOVERY = "autorecovery"
    BROKER = "broker"
    PROXY = "proxy"

    @property
    def field(self) -> str:
        """The tier's key in spec and status."""
        return {"bookie": "bookies", "autorecovery": "autoRecovery", "broker": "brokers"}.get(self, self.value)


@dataclass(frozen=True)
class Endpoint:
    scheme: str
    port_name: str
    port: int


def broker_endpoints(tls: bool) -> tuple[Endpoint, Endpoint]:
    """The binary protocol's and the admin API's."""
    if tls:
        return Endpoint("pulsar+ssl", "tls-pulsar", 6651), Endpoint("https", "https", 8443)
    return Endpoint("pulsar", "tcp-pulsar", 6650), Endpoint("http", "http", 8080)


@dataclass(frozen=True)
class Environment:
    """What is the same for every cluster that one operator serves."""

    operator_namespace: str
    dns_domain: str
    pulsar_repository: str
    serves_other_namespaces: bool
    assigns_groups: bool
    """OpenShift gives each namespace its own fsGroup, and refuses any other."""
    has_prometheus: bool = False
    """The Prometheus operator's kinds are served."""


@dataclass(frozen=True)
class Names:
    name: str
    namespace: str
    dns_domain: str

    def of(self, part: str) -> str:
        return f"{self.name}-{part}"

    @property
    def record(self) -> str:
        return self.of("identity")

    @property
    def guard_record(self) -> str:
        return self.of("guard")

    @property
    def keys_secret(self) -> str:
        return self.of("keys")

    @property
    def admin_secret(self) -> str:
        return self.of("admin")

    @property
    def metrics_secret(self) -> str:
        return self.of("metrics")

    @property
    def broker_secret(self) -> str:
        return self.of("broker")

    @property
    def proxy_secret(self) -> str:
        return self.of("proxy")

    def service_hosts(self, component: Component) -> list[str]:
        """Every name by which a pod can reach its Service."""
        short = f"{self.of(component)}.{self.namespace}"
        return [self.host(component), self.of(component), short, f"{short}.svc"]

    def host(self, service: str) -> str:
        return f"{self.of(service)}.{self.namespace}.svc.{self.dns_domain}"

    def member_host(self, component: Component, ordinal: int) -> str:
        return f"{self.of(component)}-{ordinal}.{self.host(component)}"

    def voter(self, ordinal: int) -> str:
        """Its line in ZooKeeper's list of servers."""
        host = self.member_host(Component.ZOOKEEPER, ordinal)
        return f"server.{ordinal + 1}={host}:{ZOOKEEPER_QUORUM_PORT}:{ZOOKEEPER_ELECTION_PORT}:participant"

    @property
    def broker_domains(self) -> list[str]:
        """A broker's name is its dashed address under the first of these that the cluster's DNS serves."""
        return [f"{self.namespace}.pod.{self.dns_domain}", self.host("broker-headless")]

    def url(self, endpoint: Endpoint) -> str:
        return f"{endpoint.scheme}://{self.host(Component.BROKER)}:{endpoint.port}"

    def selector(self, component: str) -> dict[str, str]:
        return {CLUSTER_LABEL: self.name, COMPONENT_LABEL: str(component)}


def owner_reference(kind: str, name: str, uid: str) -> Object:
    return {"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": uid, "controller": True}


def is_ours(obj: Object) -> bool:
    meta = obj["metadata"]
    return CLUSTER_LABEL in meta.get("labels", {}) or RENDERED_ANNOTATION in meta.get("annotations", {})


def dashed(ip: str) -> str:
    """The first label of a broker's host name."""
    return re.sub("[.:]", "-", ip)


def ordinal_of(name: str) -> int:
    return int(name.rpartition("-")[2])
