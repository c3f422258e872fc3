"""An API server of its own, without the controllers, scheduler and kubelets that would act on the pods."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from lab.kubectl import ROOT, CommandError, create_definitions, run, until


def _kubeconfig(token: str) -> str:
    cluster = {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}
    return json.dumps(
        {
            "clusters": [{"name": "fleet", "cluster": cluster}],
            "users": [{"name": "fleet", "user": {"token": token}}],
            "contexts": [{"name": "fleet", "context": {"cluster": "fleet", "user": "fleet"}}],
            "current-context": "fleet",
        }
    )


def _is_ready() -> bool:
    with suppress(CommandError):
        return bool(run("kubectl", "get", "--raw", "/readyz"))
    return False


def isolate() -> int:
    """Runs this program again with --home, on a network of its own. Nothing that it starts outlives it."""
    with TemporaryDirectory(dir="/dev/shm") as home:
        namespaces = ("--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        command = ["unshare", *namespaces, *sys.orig_argv, f"--home={home}"]
        return subprocess.run(command, env=os.environ | {"KUBECONFIG": f"{home}/kubeconfig"}, check=False).returncode


@contextmanager
def api_server(home: Path, hosts: list[str]) -> Iterator[None]:
    """For a process that `isolate` has started. `hosts` come to resolve to the loopback."""
    with ExitStack() as stack:
        token = secrets.token_hex()
        (home / "hosts").write_text("".join(f"127.0.0.1 {host}\n" for host in ("localhost", *hosts)))
        (home / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        (home / "kubeconfig").write_text(_kubeconfig(token))
        run("ip", "link", "set", "lo", "up")
        run("mount", "--bind", f"{home}/hosts", "/etc/hosts")
        run("openssl", "genrsa", "-out", f"{home}/key", "2048")
        flags = {
            "etcd-servers": "http://127.0.0.1:2379",
            "advertise-address": "192.0.2.1",
            "cert-dir": home,
            "token-auth-file": home / "tokens",
            "service-cluster-ip-range": "10.96.0.0/16",
            "service-account-issuer": "https://fleet",
            "service-account-key-file": home / "key",
            "service-account-signing-key-file": home / "key",
            "disable-admission-plugins": "ServiceAccount",
        }
        commands = (
            ["etcd", f"--data-dir={home}/etcd", f"--quota-backend-bytes={8 << 30}"],
            ["kube-apiserver", *(f"--{flag}={value}" for flag, value in flags.items())],
        )
        for command in commands:
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
        until(_is_ready, "the API server")
        create_definitions("\n---\n".join(each.read_text() for each in (ROOT / "crds").iterdir()))
        yield
