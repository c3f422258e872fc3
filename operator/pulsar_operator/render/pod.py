"""The pod template of each tier."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import (
    GROUP,
    HTTP_PORT,
    IDENTITY_ANNOTATION,
    MAX_ZOOKEEPER_SERVERS,
    MESSAGE_SIZE_ANNOTATION,
    NEEDS_STORAGE_ANNOTATION,
    RELEASE_ANNOTATION,
    ZOOKEEPER_ELECTION_PORT,
    ZOOKEEPER_PORT,
    ZOOKEEPER_QUORUM_PORT,
    Component,
)
from pulsar_operator.pod.bookie import OFFER
from pulsar_operator.pod.common import SCRATCH, VOLUMES
from pulsar_operator.render.blueprint import CREDENTIALS, FILES, Blueprint, digest, disks_of, labels
from pulsar_operator.render.files import CONF_FILE
from pulsar_operator.render.identity import FIRST_VOTERS_KEY
from pulsar_operator.render.jvm import launcher_variables
from pulsar_operator.render.overlay import overlay
from pulsar_operator.render.probes import lifecycle, probes
from pulsar_operator.sizing.budget import resources_of

PULSAR_GROUP = 10000
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_CONF_VARIABLES: dict[str, list[str]] = {
    "zookeeper.conf": [],
    "bookkeeper.conf": ["PULSAR_BOOKKEEPER_CONF", "BOOKIE_CONF"],
    "broker.conf": ["PULSAR_BROKER_CONF"],
}


def ports_of(cluster: Blueprint, component: Component) -> dict[str, int]:
    if component is Component.BROKER:
        return {endpoint.port_name: endpoint.port for endpoint in cluster.endpoints}
    if component is Component.ZOOKEEPER:
        return {
            "tcp-client": ZOOKEEPER_PORT,
            "tcp-quorum": ZOOKEEPER_QUORUM_PORT,
            "tcp-election": ZOOKEEPER_ELECTION_PORT,
            "http": HTTP_PORT,
        }
    return {"http": HTTP_PORT}


def start_command(component: str) -> list[str]:
    return ["python3", "-B", "-m", f"pod.{component}"]


def _environment(cluster: Blueprint, component: Component) -> list[Object]:
    names, binary, conf = cluster.names, cluster.endpoints[0], CONF_FILE[component]
    values = {
        "PYTHONPATH": FILES.removesuffix("/pod"),
        "ZOOKEEPER_SERVERS": cluster.zookeeper_servers(),
        "PULSAR_LOG_DIR": f"{SCRATCH}/logs",
        "PULSAR_LOG_CONF": f"{FILES}/log4j2.properties",
        **dict.fromkeys(_CONF_VARIABLES[conf], f"{SCRATCH}/{conf}"),
        **launcher_variables(cluster, component),
    }
    sources: Object = {
        "POD_NAME": {"fieldRef": {"fieldPath": "metadata.name"}},
        "POD_IP": {"fieldRef": {"fieldPath": "status.podIP"}},
    }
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
    # Kubernetes would expand $(NAME) in a user's flag.
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in values.items()] + [
        {"name": name, "valueFrom": source} for name, source in sources.items()
    ]


def _volumes(cluster: Blueprint, component: Component, config_map: str) -> dict[str, Object]:
    """By mount path."""
    volumes: dict[str, Object] = {
        FILES: {"name": "operator-files", "configMap": {"name": config_map}},
        str(SCRATCH.parent): {"name": "scratch", "emptyDir": {}},
    }
    if component is Component.BOOKIE:
        offer = {"path": OFFER.name, "fieldRef": {"fieldPath": f"metadata.annotations['{IDENTITY_ANNOTATION}']"}}
        volumes[str(OFFER.parent)] = {"name": "identity-offer", "downwardAPI": {"items": [offer]}}
    if component is Component.BROKER:
        volumes[CREDENTIALS] = {"name": "credentials", "secret": {"secretName": cluster.names.broker_secret}}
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
    annotations = {DEFAULT_CONTAINER: component.value, RELEASE_ANNOTATION: cluster.spec.version}
    if component in (Component.AUTO_RECOVERY, Component.BROKER):
        annotations[NEEDS_STORAGE_ANNOTATION] = digest([cluster.image, cluster.sizes.frame.bytes])
    if component is Component.BOOKIE:
        annotations[MESSAGE_SIZE_ANNOTATION] = str(cluster.sizes.frame.message_bytes)
    if component is Component.BROKER:
        annotations |= {f"{GROUP}/trust": cluster.trust, MESSAGE_SIZE_ANNOTATION: str(cluster.spec.max_message_bytes)}
        annotations |= {f"{GROUP}/peer-changes": str(changes)} if (changes := cluster.record.peer_changes) else {}
    return annotations


def pod_template(cluster: Blueprint, component: Component, config_map: str) -> Object:
    volumes, tier = _volumes(cluster, component, config_map), cluster.tier(component)
    mounts = {path: volume["name"] for path, volume in volumes.items()}
    mounts |= {str(VOLUMES / disk): disk for disk in disks_of(cluster.spec, component)}
    container = {
        "name": component.value,
        "image": cluster.image,
        "command": start_command(component),
        "env": _environment(cluster, component),
        "ports": [{"name": name, "containerPort": port} for name, port in ports_of(cluster, component).items()],
        "resources": resources_of(component, tier),
        "volumeMounts": [{"name": name, "mountPath": path} for path, name in mounts.items()],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        **probes(cluster, component),
        **lifecycle(component),
    }
    security: Object = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    security |= {"fsGroupChangePolicy": "OnRootMismatch"}
    security |= {} if cluster.environment.assigns_groups else {"fsGroup": PULSAR_GROUP}
    template = {
        "metadata": {"labels": labels(cluster.names, component), "annotations": _annotations(cluster, component)},
        "spec": {
            "containers": [container],
            "volumes": list(volumes.values()),
            "securityContext": security,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            # A broker hands over its bundles, and a bookie flushes its write cache.
            "terminationGracePeriodSeconds": 120 if component in (Component.BROKER, Component.BOOKIE) else 30,
            **_spread(cluster, component),
        },
    }
    return overlay(template, tier.pod_template.dump(), component) if tier.pod_template else template
