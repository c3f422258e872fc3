"""What all pods share: a start script in the Pulsar image, with no privileges."""

from pulsar_operator.api.fields import Object
from pulsar_operator.pod.common import SCRATCH
from pulsar_operator.render.blueprint import FILES, Blueprint, labels

PULSAR_GROUP = 10000
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def start_command(component: str) -> list[str]:
    return ["python3", "-B", "-m", f"pod.{component}"]


def variables(values: dict[str, str], sources: Object) -> list[Object]:
    values = {"PYTHONPATH": FILES.removesuffix("/pod")} | values
    own = {"POD_NAME": "metadata.name", "POD_IP": "status.podIP"}
    sources = {name: {"fieldRef": {"fieldPath": path}} for name, path in own.items()} | sources
    # Kubernetes would expand $(NAME) in a user's flag.
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in values.items()] + [
        {"name": name, "valueFrom": source} for name, source in sources.items()
    ]


def script_volumes(config_map: str) -> dict[str, Object]:
    """By mount path."""
    return {
        FILES: {"name": "operator-files", "configMap": {"name": config_map}},
        str(SCRATCH.parent): {"name": "scratch", "emptyDir": {}},
    }


def script_pod(cluster: Blueprint, component: str, volumes: dict[str, Object]) -> Object:
    container = {
        "name": component,
        "image": cluster.image,
        "command": start_command(component),
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    security: Object = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    security |= {"fsGroupChangePolicy": "OnRootMismatch"}
    security |= {} if cluster.environment.assigns_groups else {"fsGroup": PULSAR_GROUP}
    return {
        "metadata": {"labels": labels(cluster.names, component), "annotations": {DEFAULT_CONTAINER: component}},
        "spec": {
            "containers": [container],
            "volumes": list(volumes.values()),
            "securityContext": security,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
        },
    }
