"""PodMonitors. Each target gets the labels that the operator's own metrics have."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import CLUSTER_LABEL, COMPONENT_LABEL, Component
from pulsar_operator.render.blueprint import Blueprint

_LABELS = {
    "cluster_namespace": "__meta_kubernetes_namespace",
    "cluster": "__meta_kubernetes_pod_label_pulsar_operator_dev_cluster",
    "component": "__meta_kubernetes_pod_label_app_kubernetes_io_component",
}


def _monitor(cluster: Blueprint, name: str, components: list[Component], endpoint: Object) -> Object:
    selector = {
        "matchLabels": {CLUSTER_LABEL: cluster.names.name},
        "matchExpressions": [{"key": COMPONENT_LABEL, "operator": "In", "values": list(map(str, components))}],
    }
    relabelings = [{"sourceLabels": [source], "targetLabel": label} for label, source in _LABELS.items()]
    spec = {"selector": selector, "podMetricsEndpoints": [endpoint | {"relabelings": relabelings}]}
    monitor = cluster.child("PodMonitor", cluster.names.of(name), name, spec=spec)
    monitor["metadata"]["labels"] = cluster.spec.monitoring.labels | monitor["metadata"]["labels"]
    return monitor


def _broker_endpoint(cluster: Blueprint) -> Object:
    web, security, secret = cluster.endpoints[1], cluster.spec.security, cluster.names.metrics_secret
    endpoint: Object = {"port": web.port_name, "scheme": web.scheme, "path": "/metrics/"}
    if security.tls.enabled:
        authority = {"secret": {"name": secret, "key": "ca.crt"}}
        endpoint["tlsConfig"] = {"ca": authority, "serverName": cluster.names.host(Component.BROKER)}
    if security.authentication.enabled:
        endpoint["authorization"] = {"credentials": {"name": secret, "key": "token"}}
    return endpoint


def pod_monitors(cluster: Blueprint) -> list[Object]:
    if not cluster.environment.has_prometheus:
        return []
    # A proxy with a certificate of its own would fail the check of its name.
    alike = [Component.BROKER, *([Component.PROXY] if cluster.spec.proxy and not cluster.proxy.tls_secret_name else [])]
    monitors = [_monitor(cluster, Component.BROKER, alike, _broker_endpoint(cluster))]
    if cluster.spec.monitoring.scraper or not cluster.spec.security.network_policy.enabled:
        storage = [Component.ZOOKEEPER, Component.BOOKIE, Component.AUTO_RECOVERY]
        monitors.append(_monitor(cluster, "storage", storage, {"port": "http", "path": "/metrics"}))
    return monitors
