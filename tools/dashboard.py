"""The Grafana dashboard. From top to bottom it follows an overload, from the producers down to auto-recovery."""

from collections.abc import Iterator
from typing import NamedTuple

from pulsar_operator.api.fields import Object

PANEL_WIDTH, PANEL_HEIGHT = 6, 7
_CLUSTER = 'cluster_namespace="$namespace", cluster="$cluster"'
_SOURCE = {"type": "prometheus", "uid": "${source}"}
_CLIENT = "pulsar_managedLedger_client_bookkeeper_client"


class Panel(NamedTuple):
    title: str
    unit: str
    query: str
    """`@` stands for the labels of the chosen cluster."""
    legend: str = "{{pod}}"


def _rate(series: str, by: str = "pod") -> str:
    return f"sum by ({by}) (rate({series}{{@}}[$__rate_interval]))"


def _direct_memory(component: str) -> Panel:
    used = f'jvm_memory_direct_bytes_used{{@, component="{component}"}}'
    return Panel("Direct memory", "percentunit", f"{used} / jvm_memory_direct_bytes_max{{@}}")


def _mean(series: str) -> str:
    return f"{_rate(f'{series}_sum')} / {_rate(f'{series}_count')}"


ROWS = {
    "Now": [
        Panel("Conditions", "none", "pulsar_operator_condition{@}", "{{type}}"),
        Panel("Guard", "none", "pulsar_operator_guard_state{@}", "{{state}}"),
        Panel("Caps", "Bps", "pulsar_operator_guard_cap_bytes{@}", "{{topic}}"),
        Panel(
            "Certificates expire in",
            "s",
            "pulsar_operator_certificate_expiry_timestamp_seconds{@} - time()",
            "{{certificate}}",
        ),
    ],
    "1. Producers send too much": [
        Panel("Busiest topics", "Bps", f"topk(10, {_rate('pulsar_in_bytes_total', 'topic')})", "{{topic}}"),
        Panel("Largest messages", "bytes", "topk(10, pulsar_average_msg_size{@})", "{{topic}}"),
        Panel("Bytes into each bookie", "Bps", _rate("bookie_WRITE_BYTES")),
        Panel("Publish latency, p99", "ms", 'pulsar_broker_publish_latency{@, quantile="0.99"}'),
    ],
    "2. Bookies fall behind": [
        Panel("Journal sync, p99", "ms", 'bookie_journal_JOURNAL_SYNC{@, success="true", quantile="0.99"}'),
        Panel(
            "Journal queue",
            "percentunit",
            "bookie_journal_JOURNAL_MEMORY_USED{@} / bookie_journal_JOURNAL_MEMORY_MAX{@}",
        ),
        Panel("Write cache", "bytes", "sum by (pod) (bookie_write_cache_size{@})"),
        _direct_memory("bookie"),
        Panel("Write latency, mean", "ms", _mean("bookkeeper_server_ADD_ENTRY")),
        Panel("Writes in progress", "short", "bookkeeper_server_ADD_ENTRY_IN_PROGRESS{@}"),
        Panel("Fullest ledger disk", "percent", 'max by (pod) ({@, __name__=~"bookie_ledger_dir_.+_usage"})'),
        Panel("Writable bookies", "short", "pulsar_operator_bookies_writable{@}", "writable"),
    ],
    "3. Brokers queue, and churn ledgers": [
        Panel("Paused connections", "short", "pulsar_broker_throttled_connections{@}"),
        _direct_memory("broker"),
        Panel("Ensemble changes", "ops", _rate(f"{_CLIENT}_NUM_ENSEMBLE_CHANGE")),
        Panel("New ledgers", "ops", _rate(f"{_CLIENT}_LEDGER_CREATE_count")),
    ],
    "4. ZooKeeper drowns": [
        Panel("Outstanding requests", "short", "outstanding_requests{@}"),
        Panel("Znodes", "short", "znode_count{@}"),
        Panel("Log sync, mean", "ms", _mean("fsynctime")),
        Panel("Writes", "ops", f"max by (key) ({_rate('write_per_namespace_count', 'pod, key')})", "/{{key}}"),
    ],
    "5. Auto-recovery takes what is left": [
        Panel("Ledgers short of copies", "short", "pulsar_operator_under_replicated_ledgers{@}", "ledgers"),
        Panel("Bookies down", "short", "pulsar_operator_bookies_down{@}", "down"),
        Panel("Copying", "Bps", _rate("replication_worker_NUM_BYTES_WRITTEN_sum")),
        Panel("Held back", "bool", "pulsar_operator_auto_recovery_held{@}", "held"),
    ],
    "Consumers": [
        Panel("Backlog by cause", "short", "pulsar_operator_backlog_messages{@}", "{{cause}}"),
        Panel(
            "Largest backlogs", "short", "topk(10, pulsar_subscription_back_log{@})", "{{subscription}} on {{topic}}"
        ),
        Panel(
            "Redelivery", "mps", "topk(10, pulsar_subscription_msg_rate_redeliver{@})", "{{subscription}} on {{topic}}"
        ),
        Panel("Brokers wanted", "short", "pulsar_operator_brokers_wanted{@}", "wanted"),
        Panel("Dead letters", "short", "pulsar_operator_dead_letters{@}", "{{topic}}"),
        Panel(
            "Replication backlog", "short", "pulsar_operator_replication_backlog{@}", "{{pulsar_namespace}} to {{peer}}"
        ),
    ],
}


def _panels() -> Iterator[Object]:
    top, across = 0, 24 // PANEL_WIDTH
    for title, panels in ROWS.items():
        yield {"type": "row", "title": title, "gridPos": {"x": 0, "y": top, "w": 24, "h": 1}}
        for n, panel in enumerate(panels):
            place = {"x": n % across * PANEL_WIDTH, "y": top + 1 + n // across * PANEL_HEIGHT}
            yield {
                "type": "timeseries",
                "title": panel.title,
                "datasource": _SOURCE,
                "gridPos": place | {"w": PANEL_WIDTH, "h": PANEL_HEIGHT},
                "fieldConfig": {"defaults": {"unit": panel.unit}, "overrides": []},
                "targets": [{"refId": "A", "expr": panel.query.replace("@", _CLUSTER), "legendFormat": panel.legend}],
            }
        top += 1 + -(-len(panels) // across) * PANEL_HEIGHT


def _variable(name: str, query: str) -> Object:
    return {"name": name, "type": "query", "datasource": _SOURCE, "query": query, "refresh": 2}


def dashboard() -> Object:
    variables = [
        {"name": "source", "type": "datasource", "query": "prometheus"},
        _variable("namespace", "label_values(pulsar_operator_condition, cluster_namespace)"),
        _variable("cluster", 'label_values(pulsar_operator_condition{cluster_namespace="$namespace"}, cluster)'),
    ]
    return {
        "uid": "pulsar-operator",
        "title": "Pulsar",
        "schemaVersion": 39,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,
        "templating": {"list": variables},
        "panels": [panel | {"id": n} for n, panel in enumerate(_panels(), 1)],
    }
