"""What the resources in a cluster need to know about it. Each pass over the cluster renews it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pulsar_operator.api.cluster import Quorum
from pulsar_operator.api.declared import SYSTEM_TENANT, ClusterKey, tenant_of


@dataclass(frozen=True)
class PeerLink:
    name: str
    problem: str | None
    """None once brokers can replicate to it."""
    cluster: ClusterKey | None = None
    role: str | None = None
    """What its brokers are called here. It and `cluster` are for a PulsarCluster."""


@dataclass(frozen=True)
class Link:
    key: ClusterKey
    pulsar_name: str
    is_ready: bool
    is_paused: bool
    delegations: frozenset[tuple[str, str]]
    """Kubernetes namespace and tenant."""
    quorum: Quorum | None = None
    bookies: int = 0
    bundles: int = 16
    peers: tuple[PeerLink, ...] = ()
    connection: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    token_key: bytes | None = field(default=None, repr=False)
    """None while authentication is off."""
    brokers: tuple[str, ...] = field(default=(), compare=False)
    """The addresses of the Ready ones."""

    def admits(self, kubernetes_namespace: str, path: str) -> bool:
        tenant = tenant_of(path)
        is_allowed = kubernetes_namespace == self.key[0] or (kubernetes_namespace, tenant) in self.delegations
        return is_allowed and tenant != SYSTEM_TENANT
