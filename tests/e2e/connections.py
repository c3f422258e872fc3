"""Which pods can connect to which, and which do. Each answer is a set of (from, to, port)."""

import ipaddress
import json

from lab.kubectl import OPERATOR_NAMESPACE, get, kubectl

PORTS = {
    "zookeeper": (2181, 2888, 3888, 8000, 9990),
    "bookie": (8000,),
    "autorecovery": (8000,),
    "broker": (6650, 6651, 8080, 8443),
}

TRY_ALL = """
import json, socket, sys
from concurrent.futures import ThreadPoolExecutor
def accepts(target):
    try:
        socket.create_connection(tuple(target[1:]), 3).close()
        return True
    except OSError:
        return False
targets = json.loads(sys.argv[1])
print(json.dumps([t for t, ok in zip(targets, ThreadPoolExecutor(64).map(accepts, targets)) if ok]))
"""


def role(pod):
    labels = pod["metadata"].get("labels", {})
    return labels.get("app.kubernetes.io/component") or ("operator" if "app.kubernetes.io/name" in labels else "client")


def all_pods(cluster):
    return get(cluster.namespace, "pods")["items"] + get(OPERATOR_NAMESPACE, "pods")["items"]


def data_ports(cluster):
    return {id_[:-5]: int(id_[-4:]) for id_ in cluster.bookie_ids}


def edge(source, target, port, data):
    return source, target, "data" if port in data.values() else port


def admitted(cluster):
    pods, data, found = all_pods(cluster), data_ports(cluster), set()
    # Only ZooKeeper's leader listens on the quorum port, so every server has to try.
    sources = [*{role(pod): pod for pod in pods}.values(), *(pod for pod in pods if role(pod) == "zookeeper")]
    for source in sources:
        targets = [
            (role(pod), pod["status"]["podIP"], port)
            for pod in pods
            for port in (*PORTS.get(role(pod), ()), data.get(pod["metadata"]["name"]))
            if port and pod is not source
        ]
        meta = source["metadata"]
        answer = kubectl(meta["namespace"], "exec", meta["name"], "--", "python3", "-c", TRY_ALL, json.dumps(targets))
        found |= {edge(role(source), target, port, data) for target, _, port in json.loads(answer)}
    return found


def _address(text):
    words = bytes.fromhex(text)
    address = ipaddress.ip_address(b"".join(words[n : n + 4][::-1] for n in range(0, len(words), 4)))
    return str(getattr(address, "ipv4_mapped", None) or address)


def established(cluster):
    pods, data, found = all_pods(cluster), data_ports(cluster), set()
    roles = {pod["status"]["podIP"]: role(pod) for pod in pods}
    for pod in (pod for pod in pods if role(pod) in ("zookeeper", "bookie", "autorecovery")):
        table = cluster.exec(pod["metadata"]["name"], "cat", "/proc/net/tcp", "/proc/net/tcp6")
        rows = [line.split()[1:4] for line in table.splitlines() if "local_address" not in line]
        listening = {local[-4:] for local, _, state in rows if state == "0A"}
        for local, remote, state in rows:
            if (
                state == "01"
                and local[-4:] in listening
                and (peer := _address(remote[:-5])) in roles
                and peer != pod["status"]["podIP"]
            ):
                found.add(edge(roles[peer], role(pod), int(local[-4:], 16), data))
    return found
