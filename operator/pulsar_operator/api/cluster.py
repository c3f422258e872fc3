"""The spec of a PulsarCluster. Rules across fields are CEL, so that the API server refuses a mistake at apply."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from pulsar_operator.api import config_keys
from pulsar_operator.api.autoscale import MAX_BROKERS, Autoscale
from pulsar_operator.api.backup import Backup
from pulsar_operator.api.fields import (
    Model,
    Moment,
    ObjectName,
    Size,
    amount,
    checked,
    duration_between,
    rule,
    size_between,
    validations,
)
from pulsar_operator.api.guard import Guard
from pulsar_operator.api.monitoring import Monitoring
from pulsar_operator.api.peers import MAX_DELEGATIONS, MAX_PEERS, ClusterName, Delegation, Peer
from pulsar_operator.api.proxy import Proxy
from pulsar_operator.api.security import Security
from pulsar_operator.api.tier import CONFIG, Tier, config_without
from pulsar_operator.api.window import MAX_WINDOWS, Window

MAX_BOOKIES = 200
MemberId = Annotated[
    str,
    Field(max_length=80),
    checked(
        r"self.matches('(?i)^\\s*[-a-z0-9]+-(bookie|zookeeper)-[0-9]+-[0-9a-z]+\\s*$')",
        "write an id from the tier's members in the status, such as orders-bookie-2-3183, and not the name of a pod",
    ),
    AfterValidator(lambda text: text.strip().lower()),
]
VolumeSize = Annotated[Size, size_between("1Gi", "1Pi")]


class Volume(Model):
    size: VolumeSize = "10Gi"
    """The size of each claim."""
    storage_class_name: ObjectName | None = None
    """Left out, the default class of Kubernetes."""


class Disks(Volume):
    count: int = Field(1, ge=1, le=16)
    """Claims of this kind for each bookie. Fixed at creation."""


class LedgerDisks(Disks):
    size: VolumeSize = "50Gi"
    """The size of each claim."""


class Members(Tier):
    replace: list[MemberId] = Field(default_factory=list, max_length=MAX_BOOKIES)
    """Members to give new disks, by their ids in the status. The id changes, so each is replaced once."""
    replace_after_node_loss: Annotated[str, *duration_between("10s", "30d")] | None = None
    """Give a member new disks this long after the Node with its local disks was deleted. Left out, never."""


class ZooKeeper(Members):
    replicas: Annotated[int, checked("self in [1, 3, 5, 7]", "use 1, 3, 5 or 7: an even number adds no safety")] = 3
    """Servers: 1, 3, 5 or 7. They join and leave one at a time."""
    data: Volume = Volume()
    """The volume for snapshots, and for the transaction log unless `log` is set."""
    log: Volume | None = None
    """A volume of its own for the transaction log. Whether there is one is fixed at creation."""
    config: Annotated[dict[str, str], *config_without(config_keys.ZOOKEEPER)] = Field(
        default_factory=dict, description=CONFIG.format("zookeeper.conf")
    )


class BookieAutoscale(Model):
    max: int = Field(ge=1, le=MAX_BOOKIES)
    """The most bookies."""


class Bookies(Members):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule(
                "!has(self.autoscale) || self.replicas <= self.autoscale.max",
                "replicas cannot exceed autoscale.max: lower replicas or raise max",
                ".autoscale.max",
            )
        )
    )
    replicas: int = Field(4, ge=1, le=MAX_BOOKIES)
    """Bookies. One that is to go is emptied first."""
    autoscale: BookieAutoscale | None = None
    """Add bookies as the ledger disks fill."""
    journal: Disks = Disks()
    """Every write is synced here before it is acknowledged: use the fastest disks."""
    ledgers: LedgerDisks = LedgerDisks()
    """Where messages are kept."""
    config: Annotated[dict[str, str], *config_without(config_keys.BOOKIE)] = Field(
        default_factory=dict, description=CONFIG.format("bookkeeper.conf")
    )


class AutoRecovery(Tier):
    replicas: int = Field(1, ge=0, le=10)
    """Pods that copy the ledgers of a lost bookie. With 0, nothing does."""
    paused_until: Moment | None = None
    """They copy nothing before this time, which is at most 7 days away, such as `2030-01-31T22:00Z`."""
    config: Annotated[dict[str, str], *config_without(config_keys.AUTO_RECOVERY)] = Field(
        default_factory=dict, description=CONFIG.format("bookkeeper.conf")
    )


class Brokers(Tier):
    replicas: int = Field(3, ge=0, le=MAX_BROKERS)
    """Brokers. `kubectl scale` and an HPA set this field. Ignored while `autoscale` is in mode `Auto`."""
    autoscale: Autoscale | None = None
    """Scale on the backlog that brokers cause."""
    config: Annotated[dict[str, str], *config_without(config_keys.BROKER)] = Field(
        default_factory=dict, description=CONFIG.format("broker.conf")
    )

    @property
    def is_automatic(self) -> bool:
        return bool(self.autoscale and self.autoscale.mode == "Auto")

    @property
    def most(self) -> int:
        return self.autoscale.max if self.autoscale and self.is_automatic else self.replicas


class Quorum(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule("self.ack <= self.write", "ack cannot exceed write: lower ack or raise write", ".ack"),
            rule(
                "self.write <= self.ensemble", "write cannot exceed ensemble: lower write or raise ensemble", ".write"
            ),
        )
    )
    ensemble: int = Field(ge=1, le=5)
    """Bookies that share one ledger."""
    write: int = Field(ge=1, le=5)
    """Copies of each message."""
    ack: int = Field(ge=1, le=5)
    """Copies that must be on disk before the producer is answered."""


class ClusterSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=validations(
            rule(
                "!has(self.quorum) || self.quorum.ensemble <= self.bookies.replicas",
                "quorum.ensemble cannot exceed bookies.replicas: add bookies or lower the quorum",
                ".quorum.ensemble",
            ),
            rule(
                "!has(self.proxy) || !has(self.proxy.tlsSecretName) || self.security.tls.enabled",
                "remove tlsSecretName, or set security.tls.enabled to true",
                ".proxy.tlsSecretName",
            ),
        )
    )
    version: Annotated[
        str,
        Field(max_length=32),
        checked(
            "self.matches('^[0-9]+[.][0-9]+[.][0-9]+$') && !self.matches('^([0-3][.].*|4[.]0[.][0-6]|4[.]1[.]0)$')",
            "write a Pulsar release as three numbers, such as 4.0.7; those before it, and 4.1.0, can lose messages",
        ),
    ]
    """The Pulsar release, 4.0.7 or later. An operator upgrade never changes it."""
    image: (
        Annotated[str, Field(max_length=512), checked(r"self.matches('^\\S+$')", "write the reference without spaces")]
        | None
    ) = None
    """A full image reference, which may pin a digest. Left out, `<pulsar.repository>:<version>`."""
    cluster_name: ClusterName | None = None
    """Pulsar's own name for the cluster. Left out, the resource's name. Fixed at creation."""
    max_message_size: Annotated[Size, size_between("64Ki", "256Mi")] = "5Mi"
    """The one input for every frame limit and memory bound."""
    quorum: Quorum | None = None
    """Left out, it is chosen at creation: 3/3/2 from 5 bookies, 2/2/2 from 2, else 1/1/1."""
    zookeeper: ZooKeeper = ZooKeeper()
    """The metadata store."""
    bookies: Bookies = Bookies()
    """The storage nodes."""
    auto_recovery: AutoRecovery = AutoRecovery()
    """BookKeeper's auditor and replication worker."""
    brokers: Brokers = Brokers()
    """The nodes that clients talk to."""
    proxy: Proxy | None = None
    """The way in for clients outside Kubernetes. Left out, there is none."""
    backup: Backup | None = None
    """Snapshots of ZooKeeper, in S3-compatible storage. Left out, there are none."""
    security: Security = Security()
    """Everything here is on by default."""
    guard: Guard = Guard()
    """Slows the topics that overload the storage, while other clients are harmed."""
    monitoring: Monitoring = Monitoring()
    """For Prometheus."""
    maintenance_windows: list[Window] = Field(default_factory=list, max_length=MAX_WINDOWS)
    """Restarts that repair nothing wait for one of these. Left out, any time will do."""
    delegations: list[Delegation] = Field(default_factory=list, max_length=MAX_DELEGATIONS)
    """Which other Kubernetes namespaces may manage which tenants. The cluster's own may manage all."""
    peers: list[Peer] = Field(default_factory=list, max_length=MAX_PEERS)
    """Clusters that namespaces may replicate to."""

    @property
    def max_message_bytes(self) -> int:
        return int(amount(self.max_message_size))
