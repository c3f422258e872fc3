"""Argo CD's own controller and repository server, as local processes. The `argocd` program holds both."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from lab.kubectl import ROOT, apply, create_definitions, create_namespace, delete_namespace, run

NAMESPACE = "argocd"
KINDS = ("Application", "AppProject")


def _definition(kind: str) -> str:
    """Argo CD's own come only with its sources. These take anything."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    header = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps(header | {"metadata": {"name": f"{kind.lower()}s.argoproj.io"}, "spec": spec})


def _configure() -> None:
    health = yaml.safe_load((ROOT / "manifests/gitops/argocd-health.yaml").read_text())
    anywhere = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    anything = {"clusterResourceWhitelist": [{"group": "*", "kind": "*"}]}
    for api, kind, name, body in (
        ("v1", "ConfigMap", "argocd-cm", health),
        ("v1", "Secret", "argocd-secret", {"stringData": {"server.secretkey": "lab"}}),
        ("argoproj.io/v1alpha1", "AppProject", "default", {"spec": anywhere | anything}),
    ):
        metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}}
        apply(NAMESPACE, {"apiVersion": api, "kind": kind, "metadata": metadata, **body})


@contextmanager
def running(scratch: Path) -> Iterator[None]:
    settings = {"ARGOCD_FAKE_IN_CLUSTER": "true", "ARGOCD_GPG_ENABLED": "false", "TMPDIR": str(scratch)}
    programs = {
        "redis-server": ["redis-server", "--save", ""],
        "argocd-repo-server": ["argocd", "--redis=localhost:6379"],
        "argocd-application-controller": [
            *("argocd", "--redis=localhost:6379", "--repo-server=localhost:8081", f"--namespace={NAMESPACE}")
        ],
    }
    with ExitStack() as stack, (scratch / "log").open("w") as log:
        create_definitions("\n".join(map(_definition, KINDS)))
        stack.callback(run, "kubectl", "delete", "crd", *(f"{kind.lower()}s.argoproj.io" for kind in KINDS))
        create_namespace(NAMESPACE)
        stack.callback(delete_namespace, NAMESPACE)
        _configure()
        for name, command in programs.items():
            environment = os.environ | settings | {"ARGOCD_BINARY_NAME": name}
            stack.callback(stack.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log)).kill)
        yield
