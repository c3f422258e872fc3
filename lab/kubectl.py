"""kubectl and helm, as the demo, the tests and the benchmarks call them."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).parent.parent
OPERATOR_NAMESPACE = "pulsar-operator"
T = TypeVar("T")


class CommandError(Exception):
    pass


def run(*command: str, stdin: str | None = None) -> str:
    done = subprocess.run(command, input=stdin, text=True, capture_output=True, check=False)
    if done.returncode:
        raise CommandError(f"{' '.join(command)[:100]}: {done.stderr.strip()}")
    return done.stdout


def kubectl(namespace: str, *arguments: str, stdin: str | None = None) -> str:
    return run("kubectl", "--namespace", namespace, *arguments, stdin=stdin)


def get(namespace: str, *arguments: str) -> Any:
    return json.loads(kubectl(namespace, "get", "--output=json", *arguments))


def apply(namespace: str, manifest: dict[str, Any], *options: str) -> str:
    return kubectl(namespace, "apply", "--filename=-", *options, stdin=json.dumps(manifest))


def create_namespace(name: str, pod_security: str = "restricted") -> None:
    labels = {"pod-security.kubernetes.io/enforce": pod_security}
    apply(name, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    until(lambda: get(name, "serviceaccounts")["items"], f"the default service account of {name}")


def delete_namespace(name: str) -> None:
    """Remove a scratch namespace without waiting for its processes to stop in good order."""
    kubectl(name, "delete", "namespace", name, "--wait=false", "--ignore-not-found")
    kubectl(name, "delete", "pods", "--all", "--grace-period=1", "--wait=false")
    kubectl(name, "wait", "--for=delete", f"namespace/{name}", "--timeout=300s")


def until(check: Callable[[], T | None], what: str, seconds: float = 120, pause: float = 1) -> T:
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(pause)
    return result


def create_definitions(manifests: str) -> None:
    """Create CRDs and wait until they are served. `kubectl wait` fails on one that has no conditions yet."""
    names = run("kubectl", "create", "--filename=-", "--output=name", stdin=manifests).split()

    def is_established(name: str) -> bool:
        conditions = get("default", name).get("status", {}).get("conditions") or []
        return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)

    until(lambda: all(map(is_established, names)), "the definitions to be served", pause=0.2)


def pulsar_image() -> str:
    return f"{os.environ['PULSAR_REPOSITORY']}:{os.environ['PULSAR_VERSION']}"


def install_operator() -> None:
    repository, _, tag = os.environ["OPERATOR_IMAGE"].rpartition(":")
    values = f"image.repository={repository},image.tag={tag},pulsar.repository={os.environ['PULSAR_REPOSITORY']}"
    # The tag stays the same when the image is rebuilt.
    values += f",podAnnotations.installed={time.time_ns()}"
    create_namespace(OPERATOR_NAMESPACE)
    chart = str(ROOT / "charts/pulsar-operator")
    release = ("pulsar-operator", chart, "--namespace", OPERATOR_NAMESPACE)
    run("helm", "upgrade", "--install", *release, "--set-string", values, "--wait")

    def is_leading() -> bool:
        holders = [lease["spec"].get("holderIdentity", "") for lease in get(OPERATOR_NAMESPACE, "leases")["items"]]
        pods = [pod["metadata"]["name"] for pod in get(OPERATOR_NAMESPACE, "pods")["items"]]
        return len(pods) == 1 and any(holder.startswith(pods[0]) for holder in holders)

    until(is_leading, "the operator to take the Lease")


def uninstall_operator() -> None:
    run("helm", "uninstall", "pulsar-operator", "--namespace", OPERATOR_NAMESPACE, "--ignore-not-found", "--wait")


def kill_operator() -> None:
    kubectl(OPERATOR_NAMESPACE, "delete", "pods", "--all", "--force", "--grace-period=0")


def power(state: str, node: str) -> None:
    # A node that is started here would keep a pipe open.
    subprocess.run([ROOT / "lab/lab", "power", state, node], check=True, stdout=subprocess.DEVNULL)


def operator_metrics() -> str:
    pod = get(OPERATOR_NAMESPACE, "pods")["items"][0]["metadata"]["name"]
    return kubectl(
        OPERATOR_NAMESPACE, "get", "--raw", f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{pod}:8080/proxy/metrics"
    )
