"""Enforces ingress NetworkPolicies on the rig's nodes with iptables.

It knows matchLabels, the In operator and numbered TCP ports. As in any Kubernetes, a node reaches its own pods.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lab.rig.watching import Object, events


def selects(selector: Object, labels: dict[str, str]) -> bool:
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        term["operator"] == "In" and labels.get(term["key"]) in term["values"]
        for term in selector.get("matchExpressions", [])
    )


def is_peer(peer: Object, policy: Object, pod: Object) -> bool:
    namespace = pod["metadata"]["namespace"]
    if "namespaceSelector" in peer:
        in_scope = selects(peer["namespaceSelector"], {"kubernetes.io/metadata.name": namespace})
    else:
        in_scope = namespace == policy["metadata"]["namespace"]
    return in_scope and selects(peer.get("podSelector", {}), pod["metadata"].get("labels", {}))


def admissions(policy: Object, pods: list[Object]) -> Iterator[str]:
    for rule in policy["spec"].get("ingress", []):
        peers = [pod for pod in pods if any(is_peer(peer, policy, pod) for peer in rule.get("from", []))]
        sources = [f"-s {pod['status']['podIP']}" for pod in peers] if "from" in rule else [""]
        ports = [f"-p tcp --dport {port['port']}" for port in rule.get("ports", [])] or [""]
        yield from (f"{source} {port}" for source in sources for port in ports)


def rules(policies: list[Object], pods: list[Object]) -> str:
    lines = ["*mangle", ":FORWARD ACCEPT", "-F FORWARD", "-A FORWARD -m conntrack ! --ctstate NEW -j ACCEPT"]
    for pod in pods:
        to_pod = f"-A FORWARD -d {pod['status']['podIP']}"
        applying = [
            policy for policy in policies if is_peer({"podSelector": policy["spec"]["podSelector"]}, policy, pod)
        ]
        lines += [f"{to_pod} {match} -j ACCEPT" for policy in applying for match in admissions(policy, pods)]
        lines += [f"{to_pod} -j DROP"] if applying else []
    return "\n".join([*lines, "COMMIT", ""])


def mirror(kind: str, objects: dict[str, Object], changed: threading.Event) -> None:
    for change, obj in events(kind):
        objects[obj["metadata"]["uid"]] = obj
        if change == "DELETED":
            del objects[obj["metadata"]["uid"]]
        changed.set()


def main(iptables: str) -> None:
    policies: dict[str, Object] = {}
    pods: dict[str, Object] = {}
    changed = threading.Event()
    for kind, objects in (("networkpolicies", policies), ("pods", pods)):
        threading.Thread(target=mirror, args=(kind, objects, changed), daemon=True).start()
    enforced: dict[tuple[Path, int], str] = {}
    while changed.wait():
        changed.clear()
        live = [pod for pod in list(pods.values()) if pod["status"]["phase"] in ("Pending", "Running")]
        wanted = rules(list(policies.values()), [pod for pod in live if "podIP" in pod["status"]])
        for node in Path("/run/netns").glob("node*"):
            # A node can lose power at any moment, and comes back with a new network namespace.
            with suppress(OSError, subprocess.CalledProcessError):
                if enforced.get(life := (node, node.lstat().st_ino)) != wanted:
                    restore = ["nsenter", f"--net={node}", f"{iptables}-restore", "--noflush"]
                    subprocess.run(restore, input=wanted, text=True, check=True)
                    enforced[life] = wanted


if __name__ == "__main__":
    main(sys.argv[1])
