"""Everything that the manifests are made from: the spec, as far as the stored data allows it."""

import hashlib
import json
from dataclasses import dataclass

from pulsar_operator.api.cluster import ClusterSpec, Quorum, Volume
from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import (
    CLUSTER_LABEL,
    COMPONENT_LABEL,
    OPERATOR,
    ZOOKEEPER_PORT,
    Component,
    Endpoint,
    Environment,
    Names,
    broker_endpoints,
    owner_reference,
)
from pulsar_operator.api.proxy import Proxy
from pulsar_operator.api.record import Record
from pulsar_operator.api.tier import Tier
from pulsar_operator.sizing.cluster import ClusterSizes

FILES = "/opt/pulsar-operator/pod"
CREDENTIALS = "/opt/pulsar-operator/credentials"

Keys = dict[str, str | int | float]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def disks_of(spec: ClusterSpec, component: Component) -> dict[str, Volume]:
    """A member's claim templates, by name."""
    if component is Component.ZOOKEEPER:
        return {"data": spec.zookeeper.data} | ({"log": spec.zookeeper.log} if spec.zookeeper.log else {})
    if component is Component.BOOKIE:
        kinds = {"journal": spec.bookies.journal, "ledgers": spec.bookies.ledgers}
        return {f"{kind}-{n}" if n else kind: disks for kind, disks in kinds.items() for n in range(disks.count)}
    return {}


@dataclass(frozen=True)
class Blueprint:
    names: Names
    uid: str
    environment: Environment
    spec: ClusterSpec
    record: Record
    sizes: ClusterSizes
    trust: str
    """A digest of the keys that brokers read only at start."""
    least_bookies: int
    """Those that hold data run too, until they are emptied."""

    @property
    def components(self) -> list[Component]:
        return [component for component in Component if component is not Component.PROXY or self.spec.proxy]

    @property
    def proxy(self) -> Proxy:
        return self.spec.proxy or Proxy(replicas=0)

    def tier(self, component: Component) -> Tier:
        tiers = (self.spec.zookeeper, self.spec.bookies, self.spec.auto_recovery, self.spec.brokers, self.proxy)
        return dict(zip(Component, tiers, strict=True))[component]

    def replicas(self, component: Component) -> int:
        bookies = self.record.bookie_pods(self.least_bookies)
        brokers = self.record.brokers or self.spec.brokers.replicas
        counts = (
            self.record.zookeeper_members,
            bookies,
            self.spec.auto_recovery.replicas,
            brokers,
            self.proxy.replicas,
        )
        return dict(zip(Component, counts, strict=True))[component]

    @property
    def image(self) -> str:
        return self.spec.image or f"{self.environment.pulsar_repository}:{self.spec.version}"

    @property
    def quorum(self) -> Quorum:
        return self.record.quorum_for(self.spec)

    @property
    def namespace_bundles(self) -> int:
        """A namespace can use no more brokers than it has bundles, and needs several for each to spread evenly."""
        return max(16, 1 << (4 * self.spec.brokers.most - 1).bit_length()) if self.spec.brokers.is_automatic else 16

    @property
    def endpoints(self) -> tuple[Endpoint, Endpoint]:
        return broker_endpoints(self.spec.security.tls.enabled)

    @property
    def urls(self) -> dict[str, str]:
        return dict(zip(("serviceUrl", "webServiceUrl"), map(self.names.url, self.endpoints), strict=True))

    def zookeeper_servers(self, separator: str = ",", count: int | None = None) -> str:
        """Clients know just enough that one is left in any quorum, so going between 3 and 5 restarts none of them."""
        members = self.record.zookeeper_members
        count = count or (1 if members < 3 else 3 if members < 7 else 4)
        hosts = (self.names.member_host(Component.ZOOKEEPER, n) for n in range(count))
        return separator.join(f"{host}:{ZOOKEEPER_PORT}" for host in hosts)

    def child(self, kind: str, name: str, component: str, **body: object) -> Object:
        """An object that Kubernetes removes with the PulsarCluster."""
        manifest = unowned(self.names, kind, name, component, **body)
        manifest["metadata"]["ownerReferences"] = [owner_reference("PulsarCluster", self.names.name, self.uid)]
        return manifest


def labels(names: Names, component: str) -> dict[str, str]:
    return {
        "app.kubernetes.io/name": "pulsar",
        "app.kubernetes.io/managed-by": OPERATOR,
        CLUSTER_LABEL: names.name,
        COMPONENT_LABEL: str(component),
    }


def unowned(names: Names, kind: str, name: str, component: str, **body: object) -> Object:
    metadata = {"name": name, "namespace": names.namespace, "labels": labels(names, component)}
    return {"kind": kind, "metadata": metadata, **body}
