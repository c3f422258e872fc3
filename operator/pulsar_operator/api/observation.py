"""Everything that one pass has seen. The plan is a function of this alone."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from pulsar_operator.api.declared import ClusterKey
from pulsar_operator.api.fields import Object
from pulsar_operator.api.guard import GuardReport
from pulsar_operator.api.ledgers import DiskUse, Survey
from pulsar_operator.api.load import History, Load
from pulsar_operator.api.names import COMPONENT_LABEL, PAUSED_ANNOTATION, Environment, Names
from pulsar_operator.api.pods import Pod
from pulsar_operator.api.record import Record
from pulsar_operator.api.status import ClusterStatus

CLAIM = "PersistentVolumeClaim"
CHILD_KINDS = ("ConfigMap", "Secret", "Service", "NetworkPolicy", "PodDisruptionBudget", "StatefulSet", "Deployment")
OBSERVED_KINDS = (*CHILD_KINDS, "Pod", CLAIM)


@dataclass(frozen=True)
class ZooKeeperServer:
    is_leader: bool
    synced_followers: int
    """Those that vote."""
    outstanding: float = 0
    """Requests that it has not answered yet."""
    znodes: float = 0
    ledger_writes: float = 0
    """This and the two below count since its start."""
    syncs: float = 0
    sync_milliseconds: float = 0


@dataclass(frozen=True)
class Node:
    """A znode."""

    data: bytes
    version: int
    modified: int
    """The transaction id of its last change."""
    modified_at: datetime


@dataclass(frozen=True)
class Metadata:
    """What ZooKeeper's leader holds."""

    instance_id: str | None
    clusters: frozenset[str] = frozenset()
    cookies: frozenset[str] = frozenset()
    writable: dict[str, int] = field(default_factory=dict)
    """Each writable bookie, with the transaction id of its registration."""
    read_only: frozenset[str] = frozenset()
    under_replicated: int = 0
    """The ledgers that the auditor has marked."""
    has_auditor: bool = False
    voters: int = 0
    voters_version: int = 0
    nodes: dict[str, Node] = field(default_factory=dict)
    """The znodes that the operator keeps up to date, by path."""

    @property
    def registered(self) -> frozenset[str]:
        return self.read_only.union(self.writable)


@dataclass(frozen=True)
class Verdict:
    passed: bool
    detail: str = ""


@dataclass(frozen=True)
class Remote:
    """A PulsarCluster that is listed as a peer."""

    resource: Object
    admin: dict[str, bytes] = field(default_factory=dict, repr=False)
    token_key: bytes = field(default=b"", repr=False)


@dataclass
class Observation:
    resource: Object
    environment: Environment
    now: datetime
    objects: dict[str, dict[str, Object]]
    """By kind and name."""
    applied: dict[tuple[str, str], str] = field(default_factory=dict)
    """Receipts of this process's earlier applies, by kind and name."""
    zookeeper: dict[str, ZooKeeperServer] = field(default_factory=dict)
    """The servers that are part of a quorum, by pod."""
    metadata: Metadata | None = None
    zones: dict[str, str | None] = field(default_factory=dict)
    """By node, for the nodes that run bookies, and brokers while one may have to go."""
    allocatable: dict[str, Object] = field(default_factory=dict)
    """What those nodes offer."""
    missing_classes: set[str] = field(default_factory=set)
    """This and `expandable_classes` are read only while a claim does not match the spec."""
    expandable_classes: set[str] = field(default_factory=set)
    stranded: set[str] = field(default_factory=set)
    """Pods with a local volume on a Node that has been deleted."""
    warnings: dict[str, Object] = field(default_factory=dict)
    """The latest Warning Event about each object, by its UID. Read only while something has not started."""
    users_secrets: dict[str, dict[str, bytes]] = field(default_factory=dict, repr=False)
    """Those that the spec names, as far as they exist."""
    remotes: dict[ClusterKey, Remote] = field(default_factory=dict)
    can_publish: Verdict | None = None
    """This and the fields below come from checks in the background; they are absent until those finish."""
    broker_health: dict[str, Verdict] = field(default_factory=dict)
    isolation: Verdict | None = None
    survey: Survey | None = None
    """This and `disks` are read while a plan asks for them."""
    disks: dict[str, DiskUse] = field(default_factory=dict)
    """By bookie id."""
    load: Load | None = None
    """The brokers' traffic. It is read for the autoscaler, and while brokers come or go."""
    relocating: bool = False
    """Bundles are being moved, so `load` does not say where they are."""
    history: History | None = None
    guard: GuardReport = field(default_factory=GuardReport)

    @property
    def names(self) -> Names:
        meta = self.resource["metadata"]
        return Names(meta["name"], meta["namespace"], self.environment.dns_domain)

    @cached_property
    def status(self) -> ClusterStatus:
        # A newer operator may have added fields.
        return ClusterStatus.model_validate(self.resource.get("status", {}), extra="ignore")

    @property
    def paused(self) -> bool:
        value: str = self.resource["metadata"].get("annotations", {}).get(PAUSED_ANNOTATION, "")
        return value.strip().lower() not in ("", "false", "no", "off", "0")

    def stored_record(self) -> Record | None:
        config_map = self.objects["ConfigMap"].get(self.names.record)
        return Record.read(config_map) if config_map else None

    def of(self, kind: str, component: str) -> list[Object]:
        objects = self.objects[kind].values()
        return [obj for obj in objects if obj["metadata"].get("labels", {}).get(COMPONENT_LABEL) == component]

    def pod(self, name: str) -> Pod | None:
        return Pod(self.objects["Pod"][name]) if name in self.objects["Pod"] else None

    def pods(self, component: str) -> list[Pod]:
        # An evicted pod of a Deployment stays around, though it has been replaced.
        return [pod for pod in map(Pod, self.of("Pod", component)) if not pod.finished]

    def addresses(self, component: str, of: Callable[[Pod], bool] = lambda _: True) -> dict[str, str]:
        """By pod."""
        return {pod.name: pod.ip for pod in self.pods(component) if pod.ip and of(pod)}

    def secret(self, name: str) -> dict[str, bytes]:
        return secret_data(self.objects["Secret"].get(name, {}))


def secret_data(secret: Object) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}
