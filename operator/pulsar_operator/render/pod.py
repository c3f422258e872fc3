"""The pod template of each tier."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import (
    ERASES_ANNOTATION,
    GROUP,
    HTTP_PORT,
    IDENTITY_ANNOTATION,
    MAX_ZOOKEEPER_SERVERS,
    MESSAGE_SIZE_ANNOTATION,
    NEEDS_STORAGE_ANNOTATION,
    RELEASE_ANNOTATION,
    TRUST_ANNOTATION,
    ZOOKEEPER_ELECTION_PORT,
    ZOOKEEPER_PORT,
    ZOOKEEPER_QUORUM_PORT,
    Component,
)
from pulsar_operator.pod.bookie import OFFER
from pulsar_operator.pod.common import SCRATCH, VOLUMES
from pulsar_operator.render.blueprint import CREDENTIALS, FILES, Blueprint, digest, disks_of
from pulsar_operator.render.files import CONF_FILE
from pulsar_operator.render.identity import FIRST_VOTERS_KEY
from pulsar_operator.render.jvm import launcher_variables
from pulsar_operator.render.overlay import overlay
from pulsar_operator.render.probes import lifecycle, probes
from pulsar_operator.render.script_pod import script_pod, script_volumes, variables
from pulsar_operator.sizing.budget import resources_of

_CONF_VARIABLES: dict[str, list[str]] = {
    "zookeeper.conf": [],
    "bookkeeper.conf": ["PULSAR_BOOKKEEPER_CONF", "BOOKIE_CONF"],
    "broker.conf": ["PULSAR_BROKER_CONF"],
    "proxy.conf": ["PULSAR_PROXY_CONF"],
}
_CLIENTS_TIERS = (Component.BROKER, Component.PROXY)


def ports_of(cluster: Blueprint, component: Component) -> dict[str, int]:
    if component in _CLIENTS_TIERS:
        return {endpoint.port_name: endpoint.port for endpoint in cluster.endpoints}
    if component is Component.ZOOKEEPER:
        return {
            "tcp-client": ZOOKEEPER_PORT,
            "tcp-quorum": ZOOKEEPER_QUORUM_PORT,
            "tcp-election": ZOOKEEPER_ELECTION_PORT,
            "http": HTTP_PORT,
        }
    return {"http": HTTP_PORT}


def _environment(cluster: Blueprint, component: Component) -> list[Object]:
    names, binary, conf = cluster.names, cluster.endpoints[0], CONF_FILE[component]
    values = {
        "PULSAR_LOG_DIR": f"{SCRATCH}/logs",
        "PULSAR_LOG_CONF": f"{FILES}/log4j2.properties",
        **dict.fromkeys(_CONF_VARIABLES[conf], f"{SCRATCH}/{conf}"),
        **launcher_variables(cluster, component),
    }
    sources: Object = {}
    if component is Component.PROXY:
        values["BROKERS"] = f"{names.host(Component.BROKER)}:{binary.port}"
    else:
        values["ZOOKEEPER_SERVERS"] = cluster.zookeeper_servers()
    if disks := disks_of(cluster.spec, component):
        values["DISKS"] = ",".join(disks)
    if component is Component.ZOOKEEPER:
        # Every server that there could be, so that a change of their number restarts none.
        values["ZOOKEEPER_SERVERS"] = cluster.zookeeper_servers(count=MAX_ZOOKEEPER_SERVERS)
        sources["FIRST_VOTERS"] = {"configMapKeyRef": {"name": names.record, "key": FIRST_VOTERS_KEY, "optional": True}}
    if component is Component.BOOKIE:
        values["DOMAINS"] = names.host(component)
    if component is Component.BROKER:
        values["CLUSTER_NAME"] = cluster.record.layout.cluster_name
        values |= {"DOMAINS": ",".join(names.broker_domains), "LISTENER": f"{binary.scheme}://{{}}:{binary.port}"}
    return variables(values, sources)


def _volumes(cluster: Blueprint, component: Component, config_map: str) -> dict[str, Object]:
    """By mount path."""
    volumes = script_volumes(config_map)
    if component is Component.BOOKIE:
        offer = {"path": OFFER.name, "fieldRef": {"fieldPath": f"metadata.annotations['{IDENTITY_ANNOTATION}']"}}
        volumes[str(OFFER.parent)] = {"name": "identity-offer", "downwardAPI": {"items": [offer]}}
    if component in _CLIENTS_TIERS:
        volumes[CREDENTIALS] = {"name": "credentials", "secret": {"secretName": cluster.names.of(component)}}
    return volumes


def _spread(cluster: Blueprint, component: Component) -> Object:
    """Preferences, so that one node, or nodes without zones, can still run everything."""
    peers = {"matchLabels": cluster.names.selector(component)}
    zones = {"topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 1}
    apart = [
        {"weight": 100, "podAffinityTerm": {"topologyKey": key, "labelSelector": peers}}
        for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
    ]
    return {
        "topologySpreadConstraints": [zones | {"labelSelector": peers}],
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": apart}},
    }


def _annotations(cluster: Blueprint, component: Component) -> dict[str, str]:
    annotations = {RELEASE_ANNOTATION: cluster.spec.version}
    if component in (Component.AUTO_RECOVERY, Component.BROKER):
        annotations[NEEDS_STORAGE_ANNOTATION] = digest([cluster.image, cluster.sizes.frame.bytes])
    if component is Component.BOOKIE:
        annotations[MESSAGE_SIZE_ANNOTATION] = str(cluster.sizes.frame.message_bytes)
        annotations |= {ERASES_ANNOTATION: str(first)} if (first := cluster.record.erased_before) else {}
    if component is Component.PROXY:
        # It would take minutes to read a certificate with other names.
        names = digest([cluster.proxy.hostnames, cluster.proxy.tls_secret_name])
        annotations |= {TRUST_ANNOTATION: cluster.trust, f"{GROUP}/hostnames": names}
    if component is Component.BROKER:
        annotations |= {TRUST_ANNOTATION: cluster.trust, MESSAGE_SIZE_ANNOTATION: str(cluster.spec.max_message_bytes)}
        annotations |= {f"{GROUP}/peer-changes": str(changes)} if (changes := cluster.record.peer_changes) else {}
    return annotations


def pod_template(cluster: Blueprint, component: Component, config_map: str) -> Object:
    tier = cluster.tier(component)
    template = script_pod(cluster, component.value, _volumes(cluster, component, config_map))
    (container,) = template["spec"]["containers"]
    container["volumeMounts"] += (
        {"name": disk, "mountPath": str(VOLUMES / disk)} for disk in disks_of(cluster.spec, component)
    )
    container |= {
        "env": _environment(cluster, component),
        "ports": [{"name": name, "containerPort": port} for name, port in ports_of(cluster, component).items()],
        "resources": resources_of(component, tier),
        **probes(cluster, component),
        **lifecycle(component),
    }
    template["metadata"]["annotations"] |= _annotations(cluster, component)
    template["spec"] |= {
        # A broker hands over its bundles, and a bookie flushes its write cache.
        "terminationGracePeriodSeconds": 120 if component in (Component.BROKER, Component.BOOKIE) else 30,
        **_spread(cluster, component),
    }
    return overlay(template, tier.pod_template, component.field)
