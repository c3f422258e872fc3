"""Each cluster's figures, for /metrics. What is not known has no series."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pulsar_operator.api.backup import BackupStatus
from pulsar_operator.api.declared_status import ReplicationStatus
from pulsar_operator.api.guard import TOPIC_SCHEME, GuardReport
from pulsar_operator.api.load import Cause
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.status import ClusterStatus
from pulsar_operator.pki.certificates import expiries
from pulsar_operator.plan.autoscale import worst_backlogs
from pulsar_operator.plan.backups import overdue_at
from pulsar_operator.plan.cluster import Plan
from pulsar_operator.plan.identity import trusted_metadata
from pulsar_operator.plan.storage_health import down_bookies, writable_bookies
from pulsar_operator.scaling.decision import Decision

_CLUSTER = ("cluster_namespace", "cluster")
_SUBSCRIPTION = ("topic", "subscription", "cause")
_GAUGES = {
    "condition": ("1 if it holds, and 0 if not", ("type",)),
    "under_replicated_ledgers": ("The ledgers that the auditor has marked as short of copies", ()),
    "bookies_down": ("Bookies that hold data and do not serve, lost ones included", ()),
    "bookies_writable": ("Bookies that take writes", ()),
    "auto_recovery_held": ("1 while the guard or pausedUntil holds it back", ()),
    "guard_state": ("1, labelled with what the guard is doing", ("state",)),
    "guard_capped_topics": ("The topics that the guard slows down", ()),
    "guard_cap_bytes": ("What each of the first ten of them may publish in a second", ("topic",)),
    "certificate_expiry_timestamp_seconds": (
        "When the certificate of brokers or proxies, or the last authority, expires",
        ("certificate",),
    ),
    "backup_timestamp_seconds": ("When ZooKeeper's latest snapshot was taken", ()),
    "backup_overdue_timestamp_seconds": ("When the next one should long have been stored", ()),
    "restore_held": ("1 while bookies free no space, after a restore", ()),
    "brokers_wanted": ("The brokers that should run now", ()),
    "brokers_recommended": ("The brokers that the load and the schedules call for", ()),
    "autoscale_reason": ("1, labelled with the last decision", ("reason",)),
    "demand": ("Messages a second that clients publish and could receive", ()),
    "broker_capacity": ("What one broker was seen to carry at most", ()),
    "backlog_messages": ("The backlog of lagging subscriptions", ("cause",)),
    "subscription_backlog_messages": ("The backlog of each of the worst subscriptions", _SUBSCRIPTION),
    "subscription_backlog_seconds": ("That backlog, divided by the arrival rate", _SUBSCRIPTION),
    "dead_letters": ("The unacknowledged entries of each declared dead-letter topic", ("topic",)),
    "replication_backlog": ("The entries that wait for a peer", ("pulsar_namespace", "peer")),
}


@dataclass(frozen=True)
class _Sample:
    gauge: str
    value: float | None
    labels: tuple[str, ...] = ()


def _of_storage(seen: Observation, plan: Plan) -> Iterator[_Sample]:
    if plan.record and (metadata := trusted_metadata(seen, plan.record)):
        down = down_bookies(seen, plan.record) & metadata.cookies
        yield _Sample("under_replicated_ledgers", metadata.under_replicated)
        yield _Sample("bookies_down", len(down))
        yield _Sample("bookies_writable", len(writable_bookies(seen, plan.record)))


def _of_guard(report: GuardReport) -> Iterator[_Sample]:
    if guard := report.status:
        yield _Sample("auto_recovery_held", report.holds_recovery)
        yield _Sample("guard_state", 1, (guard.state,))
        yield _Sample("guard_capped_topics", guard.topic_count or 0)
        yield from (_Sample("guard_cap_bytes", guard.bytes_per_second, (topic,)) for topic in set(guard.topics or ()))


def _of_certificates(seen: Observation) -> Iterator[_Sample]:
    brokers, proxies = seen.secret(seen.names.broker_secret), seen.secret(seen.names.proxy_secret)
    certificates = (("server", brokers, "tls.crt", min), ("proxy", proxies, "tls.crt", min))
    for label, mounted, key, decisive in (*certificates, ("authority", brokers, "ca.crt", max)):
        with suppress(KeyError, ValueError):
            yield _Sample(
                "certificate_expiry_timestamp_seconds", decisive(expiries(mounted[key])).timestamp(), (label,)
            )


def _of_backup(seen: Observation, status: BackupStatus | None) -> Iterator[_Sample]:
    if deadline := overdue_at(seen, status):
        yield _Sample("backup_overdue_timestamp_seconds", deadline.timestamp())
    if status and status.time:
        yield _Sample("backup_timestamp_seconds", datetime.fromisoformat(status.time).timestamp())
    if status and status.restored:
        yield _Sample("restore_held", status.restored.held)


def _of_autoscaler(decision: Decision) -> Iterator[_Sample]:
    yield _Sample("brokers_wanted", decision.count)
    yield _Sample("brokers_recommended", decision.recommended)
    yield _Sample("autoscale_reason", 1, (decision.reason,))
    yield _Sample("demand", decision.demand)
    yield _Sample("broker_capacity", decision.history.capacity)
    totals = Counter[Cause]()
    for lag in decision.lags:
        totals[lag.cause] += round(lag.messages)
    if decision.demand is not None:
        yield from (_Sample("backlog_messages", totals[cause], (cause,)) for cause in Cause)
    for backlog in worst_backlogs(decision):
        labels = (backlog.topic, backlog.subscription, backlog.cause)
        yield _Sample("subscription_backlog_messages", backlog.messages, labels)
        yield _Sample("subscription_backlog_seconds", backlog.seconds, labels)


class ClusterMetrics(Collector):
    def __init__(self) -> None:
        self._by_cluster: dict[tuple[str, str], list[_Sample]] = {}
        self._flows: dict[tuple[str, str], list[_Sample]] = {}

    def show(self, cluster: tuple[str, str], seen: Observation, plan: Plan, status: ClusterStatus) -> None:
        known = (condition for condition in status.conditions or () if condition.status != "Unknown")
        self._by_cluster[cluster] = [
            *(_Sample("condition", condition.status == "True", (condition.type,)) for condition in known),
            *_of_storage(seen, plan),
            *_of_guard(seen.guard),
            *_of_certificates(seen),
            *_of_backup(seen, status.backup),
            *(_of_autoscaler(plan.decision) if plan.decision else ()),
        ]

    def show_flows(
        self, cluster: tuple[str, str], dead_letters: dict[str, int], replication: dict[str, list[ReplicationStatus]]
    ) -> None:
        self._flows[cluster] = [_Sample("dead_letters", n, (TOPIC_SCHEME + path,)) for path, n in dead_letters.items()]
        for path, peers in replication.items():
            self._flows[cluster] += (
                _Sample("replication_backlog", each.backlog, (path, each.cluster)) for each in peers
            )

    def forget(self, cluster: tuple[str, str]) -> None:
        self._by_cluster.pop(cluster, None)
        self._flows.pop(cluster, None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"pulsar_operator_{name}", text, labels=[*_CLUSTER, *labels])
            for name, (text, labels) in _GAUGES.items()
        }
        for cluster, samples in list(self._by_cluster.items()):
            for sample in (*samples, *self._flows.get(cluster, ())):
                if sample.value is not None:
                    families[sample.gauge].add_metric([*cluster, *sample.labels], sample.value)
        yield from families.values()


CLUSTER_METRICS = ClusterMetrics()
REGISTRY.register(CLUSTER_METRICS)
