"""The autoscalers' figures, for /metrics. What is not known has no series."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import REGISTRY
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pulsar_operator.api.load import Cause
from pulsar_operator.plan.autoscale import worst_backlogs
from pulsar_operator.scaling.decision import Decision

_CLUSTER = ("cluster_namespace", "cluster")
_SUBSCRIPTION = ("topic", "subscription", "cause")
_GAUGES = {
    "brokers_wanted": ("The brokers that should run now", ()),
    "brokers_recommended": ("The brokers that the load and the schedules call for", ()),
    "autoscale_reason": ("1, labelled with the last decision", ("reason",)),
    "demand": ("Messages a second that clients publish and could receive", ()),
    "broker_capacity": ("What one broker was seen to carry at most", ()),
    "backlog_messages": ("The backlog of lagging subscriptions", ("cause",)),
    "subscription_backlog_messages": ("The backlog of each of the worst subscriptions", _SUBSCRIPTION),
    "subscription_backlog_seconds": ("That backlog, divided by the arrival rate", _SUBSCRIPTION),
}


@dataclass(frozen=True)
class _Sample:
    gauge: str
    value: float | None
    labels: tuple[str, ...] = ()


def _samples(decision: Decision) -> Iterator[_Sample]:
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


class AutoscaleMetrics(Collector):
    def __init__(self) -> None:
        self._by_cluster: dict[tuple[str, str], list[_Sample]] = {}

    def show(self, cluster: tuple[str, str], decision: Decision | None) -> None:
        if decision:
            self._by_cluster[cluster] = list(_samples(decision))
        else:
            self._by_cluster.pop(cluster, None)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"pulsar_operator_{name}", text, labels=[*_CLUSTER, *labels])
            for name, (text, labels) in _GAUGES.items()
        }
        for cluster, samples in list(self._by_cluster.items()):
            for sample in samples:
                if sample.value is not None:
                    families[sample.gauge].add_metric([*cluster, *sample.labels], sample.value)
        yield from families.values()


AUTOSCALE_METRICS = AutoscaleMetrics()
REGISTRY.register(AUTOSCALE_METRICS)
