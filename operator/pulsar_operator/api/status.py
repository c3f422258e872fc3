"""The status of a PulsarCluster."""

from typing import Annotated, Literal

from pydantic import Field

from pulsar_operator.api.autoscale import AutoscaleStatus
from pulsar_operator.api.backup import BackupStatus
from pulsar_operator.api.cluster import Quorum
from pulsar_operator.api.fields import Model, keyed_by
from pulsar_operator.api.guard import GuardStatus
from pulsar_operator.api.peers import PeerStatus


class Condition(Model):
    type: str
    """Such as `Ready`."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """One word, for programs."""
    message: str
    """What is so, and what you can do."""
    observed_generation: int
    """The generation that it describes."""
    last_transition_time: str = Field(json_schema_extra={"format": "date-time"})
    """When `status` last changed."""


class TierStatus(Model):
    replicas: int
    """Pods that exist."""
    ready_replicas: int
    """Pods that are Ready."""
    ready: str
    """Ready pods and wanted pods, as `2/3`."""
    selector: str
    """The label selector of the tier's pods."""
    sizes: dict[str, str] | None = None
    """What was derived from `resources` and `maxMessageSize`."""
    members: list[str] | None = None
    """The ids that `replace` takes, for ZooKeeper and bookies."""


class ClusterStatus(Model):
    observed_generation: int = -1
    """The last generation that the operator has looked at."""
    conditions: Annotated[list[Condition], keyed_by("type")] | None = None
    """`Ready`, `Reconciling`, `Stalled`, `Degraded` and `StorageIsolated`."""
    service_url: str | None = None
    """For producers and consumers."""
    web_service_url: str | None = None
    """For the admin API."""
    instance_id: str | None = None
    """BookKeeper's id for the stored data."""
    quorum: Quorum | None = None
    """The quorum of new ledgers."""
    largest_message_size: int | None = None
    """The largest message that could have been stored, in bytes. Frame limits never go below it."""
    zookeeper: TierStatus | None = None
    """ZooKeeper servers."""
    bookies: TierStatus | None = None
    """Bookies."""
    auto_recovery: TierStatus | None = None
    """Auto-recovery pods."""
    brokers: TierStatus | None = None
    """Brokers, of all revisions."""
    proxy: TierStatus | None = None
    """Proxies, if there are any."""
    backup: BackupStatus | None = None
    """ZooKeeper's latest snapshot, and the last restore."""
    autoscale: AutoscaleStatus | None = None
    """The autoscaler's last decision."""
    guard: GuardStatus | None = None
    """What the overload guard is doing."""
    peers: list[PeerStatus] | None = None
    """Those of `spec.peers`."""

    def condition(self, name: str) -> Condition | None:
        return next((condition for condition in self.conditions or [] if condition.type == name), None)
