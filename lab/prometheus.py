"""A real Prometheus in the client pod, which scrapes what the PodMonitors name."""

import base64
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from lab.client import ClientPod
from lab.kubectl import ROOT, CommandError, create_definitions, get, kubectl, run

Object = dict[str, Any]
RULES = ROOT / "charts/pulsar-operator/files/rules.yaml"
GROUP = "monitoring.coreos.com"
MAX_SECONDS = 1800


def define_kinds() -> None:
    """They take any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("PodMonitor", "PrometheusRule"):
        names, versions = (
            {"kind": kind, "plural": f"{kind.lower()}s"},
            [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        )
        header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        spec = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": versions}
        create_definitions(json.dumps(header | {"metadata": {"name": f"{names['plural']}.{GROUP}"}, "spec": spec}))


def remove_kinds() -> None:
    run("kubectl", "delete", "crd", f"podmonitors.{GROUP}", f"prometheusrules.{GROUP}")


def _targets(monitor: Object, port_name: str) -> Iterator[Object]:
    namespace, selector = monitor["metadata"]["namespace"], monitor["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector["matchLabels"].items()]
    terms += [f"{each['key']} in ({','.join(each['values'])})" for each in selector.get("matchExpressions", [])]
    for pod in get(namespace, "pods", "--selector", ",".join(terms))["items"]:
        meta, ports = pod["metadata"], (port for each in pod["spec"]["containers"] for port in each.get("ports", []))
        labels = {"namespace": namespace, "pod": meta["name"], "__meta_kubernetes_namespace": namespace}
        for key, value in meta["labels"].items():
            labels["__meta_kubernetes_pod_label_" + "".join(each if each.isalnum() else "_" for each in key)] = value
        addresses = [f"{pod['status']['podIP']}:{port['containerPort']}" for port in ports if port["name"] == port_name]
        yield {"targets": addresses, "labels": labels}


class Prometheus:
    def __init__(self, client: ClientPod) -> None:
        self._namespace = client.namespace
        monitors = get(client.namespace, f"podmonitors.{GROUP}", "--all-namespaces")["items"]
        config = {
            "global": {"scrape_interval": "5s", "evaluation_interval": "5s"},
            "rule_files": [self._put("rules.yaml", RULES.read_bytes())],
            "scrape_configs": list(map(self._job, monitors)),
        }
        program = self._put("prometheus", Path(shutil.which("prometheus") or "").read_bytes())
        flags = f"--config.file={self._put('config.json', json.dumps(config).encode())} --storage.tsdb.path=/tmp/series"
        self._exec(
            "sh", "-c", f"chmod +x {program}; timeout {MAX_SECONDS} {program} {flags} >/tmp/prometheus.log 2>&1 &"
        )

    def _exec(self, *command: str) -> str:
        return kubectl(self._namespace, "exec", "client", "--", *command)

    def _put(self, name: str, content: bytes) -> str:
        copy = [
            "kubectl",
            "--namespace",
            self._namespace,
            "exec",
            "-i",
            "client",
            "--",
            "sh",
            "-c",
            f"cat > /tmp/{name}",
        ]
        subprocess.run(copy, input=content, check=True)
        return f"/tmp/{name}"

    def _job(self, monitor: Object) -> Object:
        meta, (endpoint,) = monitor["metadata"], monitor["spec"]["podMetricsEndpoints"]

        def file(selector: Object) -> str:
            data = get(meta["namespace"], "secret", selector["name"])["data"][selector["key"]]
            return self._put(selector["key"], base64.b64decode(data))

        job = {
            "job_name": f"{meta['namespace']}/{meta['name']}",
            "scheme": endpoint.get("scheme", "http"),
            "metrics_path": endpoint.get("path", "/metrics"),
            "static_configs": list(_targets(monitor, endpoint["port"])),
            "relabel_configs": [
                {"source_labels": each["sourceLabels"], "target_label": each["targetLabel"]}
                for each in endpoint.get("relabelings", [])
            ],
        }
        if tls := endpoint.get("tlsConfig"):
            job["tls_config"] = {"ca_file": file(tls["ca"]["secret"]), "server_name": tls["serverName"]}
        if authorization := endpoint.get("authorization"):
            job["authorization"] = {"credentials_file": file(authorization["credentials"])}
        return job

    def get(self, path: str, **query: str) -> Any:
        answer = json.loads(
            self._exec(
                "curl", "-s", "--retry-connrefused", "--retry", "9", f"localhost:9090/api/v1/{path}?{urlencode(query)}"
            )
        )
        if answer["status"] != "success":
            raise CommandError(f"{query}: {answer['error']}")
        return answer["data"]

    def query(self, expression: str) -> list[Object]:
        return list(self.get("query", query=expression)["result"])
