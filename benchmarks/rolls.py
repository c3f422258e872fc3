"""A roll under load, timed alike for any tier and either side."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.figures import record
from benchmarks.sides import NAMESPACE, PATIENCE, install_with_operator
from lab.client import ClientPod, admin_secret
from lab.kubectl import create_namespace, delete_namespace, get, kubectl
from lab.traffic import Traffic

TOPICS = [f"orders-{n}" for n in range(24)]
ROLL_RATE = 100
WARM_UP_SECONDS = 20
OPEN = {feature: {"enabled": False} for feature in ("tls", "authentication")}


@contextmanager
def client_pod(cpu: str = "0") -> Iterator[ClientPod]:
    create_namespace(NAMESPACE, pod_security="privileged")
    try:
        yield ClientPod(NAMESPACE, cpu)
    finally:
        delete_namespace(NAMESPACE)


def roll(title: str, side: str, client: ClientPod, connection: dict[str, str], restart: Callable[[], object]) -> None:
    with Traffic(client, connection, TOPICS) as traffic:
        traffic.ask(rate=ROLL_RATE)
        time.sleep(WARM_UP_SECONDS)
        traffic.ask(restart_counts=True)
        start = time.monotonic()
        restart()
        seconds, counts = time.monotonic() - start, traffic.finish()
    record(title, "s", seconds, side)
    record(f"{title}, longest wait", "s", counts["longest"], side)
    for name in ("late", "failed", "duplicates", "disordered"):
        record(f"{title}, {name}", "messages", counts[name], side)


def settle_with(**spec: Any) -> dict[str, str]:
    install_with_operator(**spec)
    generation = get(NAMESPACE, "pulsarcluster/pulsar")["metadata"]["generation"]
    for goal in (f"jsonpath={{.status.observedGeneration}}={generation}", "condition=Reconciling=false"):
        kubectl(NAMESPACE, "wait", f"--for={goal}", "pulsarcluster/pulsar", f"--timeout={PATIENCE}s")
    return admin_secret(NAMESPACE, "pulsar")
