"""How the kubelet checks each process, and what it does before stopping one."""

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import HTTP_PORT, ZOOKEEPER_PORT, Component
from pulsar_operator.pod.common import VOLUMES
from pulsar_operator.render.blueprint import Blueprint

# A container waits for what it needs, and a bookie may replay its journal for long: neither is a reason to kill it.
_A_WEEK = 7 * 24 * 3600
_IN_QUORUM = f"exec 3<>/dev/tcp/127.0.0.1/{ZOOKEEPER_PORT}; printf srvr >&3; read -rd '' -u3; [[ $REPLY == *Mode:* ]]"
_IS_READY = "/api/v1/bookie/is_ready"
_HAS_SPACE = f"for disk in {VOLUMES}/*; do (($(stat -f -c %a $disk) > 255)) || exit; done"
_NOT_STUCK = {
    # On a full disk it fails to rejoin over and over, but never exits. Its start script reports that.
    Component.ZOOKEEPER: f"({_HAS_SPACE}) || ({_IN_QUORUM})",
    # One that could not register shuts down, but its JVM stays. A slow one does not answer 503.
    Component.BOOKIE: f"[[ $(curl -s -m 5 -o /dev/null -w '%{{http_code}}' localhost:{HTTP_PORT}{_IS_READY}) != 503 ]]",
}
# Writers then move on at their next message, instead of when their connection breaks. It covers evictions too.
_TURN_READ_ONLY = (
    """curl -s -m 5 -X PUT -d '{"readOnly":true}' """
    f"localhost:{HTTP_PORT}/api/v1/bookie/state/readonly && sleep 1; true"
)


def probes(cluster: Blueprint, component: Component) -> Object:
    web = cluster.endpoints[1]
    status_page = {"httpGet": {"path": "/status.html", "port": web.port, "scheme": web.scheme.upper()}}
    checks: dict[Component, Object] = {
        Component.ZOOKEEPER: {"exec": {"command": ["bash", "-c", _IN_QUORUM]}},
        Component.BOOKIE: {"httpGet": {"path": _IS_READY, "port": HTTP_PORT}},
        Component.AUTO_RECOVERY: {"httpGet": {"path": "/heartbeat", "port": HTTP_PORT}},
        Component.BROKER: status_page,
        Component.PROXY: status_page,
    }
    check = checks[component] | {"timeoutSeconds": 5}
    listening: dict[Component, Object] = {
        Component.ZOOKEEPER: {"tcpSocket": {"port": ZOOKEEPER_PORT}},
        Component.BOOKIE: {"httpGet": {"path": "/heartbeat", "port": HTTP_PORT}, "timeoutSeconds": 5},
    }
    found = {
        "startupProbe": listening.get(component, check) | {"periodSeconds": 1, "failureThreshold": _A_WEEK},
        "readinessProbe": check | {"periodSeconds": 5 if component is Component.ZOOKEEPER else 10},
    }
    # Restarting a member of the storage that is merely slow, or without a quorum, would make things worse.
    if command := _NOT_STUCK.get(component):
        found["livenessProbe"] = {
            "exec": {"command": ["bash", "-c", command]},
            "timeoutSeconds": 10,
            "periodSeconds": 15,
        }
    if component in (Component.BROKER, Component.PROXY):
        found["livenessProbe"] = check | {"periodSeconds": 30, "failureThreshold": 6}
    return found


def lifecycle(component: Component) -> Object:
    # New connections still reach a proxy until every node has heard that it stops.
    command = {Component.BOOKIE: _TURN_READ_ONLY, Component.PROXY: "sleep 5"}.get(component)
    return {"lifecycle": {"preStop": {"exec": {"command": ["bash", "-c", command]}}}} if command else {}
