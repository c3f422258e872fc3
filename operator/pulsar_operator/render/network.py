"""Services and NetworkPolicies."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import (
    BACKUP,
    COPIER,
    HTTP_PORT,
    OPERATOR,
    ZOOKEEPER_ELECTION_PORT,
    ZOOKEEPER_PORT,
    ZOOKEEPER_QUORUM_PORT,
    Component,
)
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.render.pod import ports_of


def _service(cluster: Blueprint, component: Component, name: str, ports: dict[str, int], headless: bool) -> Object:
    spec: Object = {
        "selector": cluster.names.selector(component),
        "ports": [
            # By name, a port leads only to the pods that have it.
            {"name": port_name, "port": port, "targetPort": port if headless else port_name}
            for port_name, port in ports.items()
        ],
    }
    if headless:
        # Members find each other, and brokers are given topics, before their pods are Ready.
        spec |= {"clusterIP": "None", "publishNotReadyAddresses": True}
    return cluster.child("Service", cluster.names.of(name), component, spec=spec)


def _bookie_ports(cluster: Blueprint) -> dict[str, int]:
    return {f"tcp-{bookie.port}": bookie.port for bookie in cluster.record.bookies}


def _proxy_service(cluster: Blueprint) -> Object:
    service = _service(cluster, Component.PROXY, Component.PROXY, ports_of(cluster, Component.PROXY), headless=False)
    theirs = cluster.proxy.service.dump()
    service["metadata"]["annotations"] = theirs.pop("annotations", {})
    service["spec"] |= theirs
    return service


def services(cluster: Blueprint, earlier_broker_ports: dict[str, int]) -> list[Object]:
    zookeeper, bookie, broker = Component.ZOOKEEPER, Component.BOOKIE, Component.BROKER
    broker_ports = ports_of(cluster, broker) | earlier_broker_ports
    return [
        _service(cluster, zookeeper, zookeeper, ports_of(cluster, zookeeper), headless=True),
        _service(cluster, bookie, bookie, ports_of(cluster, bookie) | _bookie_ports(cluster), headless=True),
        _service(cluster, broker, broker, broker_ports, headless=False),
        _service(cluster, broker, "broker-headless", broker_ports, headless=True),
        *([_proxy_service(cluster)] if cluster.spec.proxy else []),
    ]


def _outsider(namespace: str, labels: dict[str, str]) -> Object:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "podSelector": {"matchLabels": labels},
    }


def network_policies(cluster: Blueprint) -> list[Object]:
    if not cluster.spec.security.network_policy.enabled:
        return []

    def pods(component: str) -> Object:
        return {"podSelector": {"matchLabels": cluster.names.selector(component)}}

    def policy(component: Component, *rules: tuple[list[Object], list[int]]) -> Object:
        # A rule without ports would admit every port.
        ingress = [{"from": peers, "ports": [{"port": port} for port in ports]} for peers, ports in rules if ports]
        spec = pods(component) | {"policyTypes": ["Ingress"], "ingress": ingress}
        return cluster.child("NetworkPolicy", cluster.names.of(component), component, spec=spec)

    operator = _outsider(cluster.environment.operator_namespace, {"app.kubernetes.io/name": OPERATOR})
    scraper = cluster.spec.monitoring.scraper
    scraping = [([_outsider(scraper.namespace, scraper.pod_labels)], [HTTP_PORT])] if scraper else []
    storage_clients = [pods(Component.BROKER), pods(Component.AUTO_RECOVERY), pods(COPIER)]
    return [
        policy(
            Component.ZOOKEEPER,
            ([pods(Component.ZOOKEEPER)], [ZOOKEEPER_PORT, ZOOKEEPER_QUORUM_PORT, ZOOKEEPER_ELECTION_PORT]),
            ([*storage_clients, pods(Component.BOOKIE), pods(BACKUP), operator], [ZOOKEEPER_PORT]),
            *scraping,
        ),
        policy(
            Component.BOOKIE,
            (storage_clients, list(_bookie_ports(cluster).values())),
            ([operator], [HTTP_PORT]),
            *scraping,
        ),
        policy(Component.AUTO_RECOVERY, *scraping),
    ]
