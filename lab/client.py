"""A pod that runs Apache's Python client inside Kubernetes, so that callers need nothing but a kubeconfig."""

import base64
import json
from pathlib import Path
from typing import Any

from lab.kubectl import apply, get, kubectl, pulsar_image, run

PROGRAMS = sorted(Path(__file__).parent.glob("*_program.py"))


def admin_secret(namespace: str, cluster: str) -> dict[str, str]:
    data = get(namespace, "secret", f"{cluster}-admin")["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


class ClientPod:
    def __init__(self, namespace: str, cpu: str = "0") -> None:
        self.namespace = namespace
        container = {
            "name": "client",
            "image": pulsar_image(),
            "command": ["sleep", "86400"],
            "resources": {"requests": {"cpu": cpu}},
            "securityContext": {
                "runAsNonRoot": True,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        apply(namespace, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"}, "spec": spec})
        kubectl(namespace, "wait", "--for=condition=Ready", "pod/client", "--timeout=600s")
        for program in PROGRAMS:
            source, copy = program.read_text(), f"cat > /tmp/lab/{program.name}"
            kubectl(namespace, "exec", "-i", "client", "--", "sh", "-c", f"mkdir -p /tmp/lab && {copy}", stdin=source)

    def command(self, program: str) -> list[str]:
        python = ["env", "PYTHONPATH=/tmp", "python3", "-m", f"lab.{program}"]
        return ["kubectl", "--namespace", self.namespace, "exec", "-i", "client", "--", *python]

    def call(self, action: str, connection: dict[str, str], program: str = "client_program", **arguments: Any) -> Any:
        """Run one function of a program. `connection` has the keys of a `<name>-admin` Secret."""
        request = json.dumps({"action": action, "connection": connection, "arguments": arguments})
        return json.loads(run(*self.command(program), stdin=request))
