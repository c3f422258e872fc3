"""PulsarTopics beside a tight loop of the same admin calls, and the time that one edit takes."""

import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from benchmarks.figures import record, record_settled
from benchmarks.rolls import client_pod, settle_with
from benchmarks.sides import NAMESPACE, PATIENCE
from lab.client import ClientPod
from lab.kubectl import install_operator, kubectl, operator_metrics
from lab.metrics import CPU, total

EDITS, QUIET_SECONDS = 20, 60


def _resource(kind: str, name: str, **spec: Any) -> dict[str, Any]:
    header = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": kind, "metadata": {"name": name}}
    return header | {"spec": {"cluster": {"name": "pulsar"}, "tenant": "public", **spec}}


def _create(resources: list[dict[str, Any]]) -> None:
    kubectl(NAMESPACE, "create", "--validate=false", "-f-", stdin="\n".join(map(json.dumps, resources)))


def _namespace(name: str) -> None:
    _create([_resource("PulsarNamespace", name)])
    kubectl(NAMESPACE, "wait", "--for=condition=Ready", f"pulsarnamespace/{name}", f"--timeout={PATIENCE}s")


def _declared(namespace: str, count: int) -> tuple[float, float]:
    """The seconds until all are Ready, and how many of them kubectl took to create the resources."""
    spec = {"namespace": namespace, "messageTTL": "1h", "subscriptions": [{"name": "s"}]}
    topics = [_resource("PulsarTopic", f"{namespace}-{n}", **spec) for n in range(count)]
    columns = "--output=jsonpath={.metadata.name} {.status.conditions[0].status}{'\\n'}"
    command, ready = ["kubectl", "-n", NAMESPACE, "get", "pulsartopics", "--watch-only", columns], set()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch, ThreadPoolExecutor() as pool:
        time.sleep(2)
        start = time.monotonic()

        def create() -> float:
            _create(topics)
            return time.monotonic() - start

        creating = pool.submit(create)
        for line in watch.stdout or ():
            ready |= {line} if line.endswith(" True\n") else set()
            if len(ready) == count:
                break
        watch.terminate()
        return time.monotonic() - start, creating.result()


def _edits(client: ClientPod, connection: dict[str, str], topic: str) -> list[float]:
    """From the API server's answer to the edit."""
    took = []
    with ThreadPoolExecutor() as pool:
        for seconds in range(7200, 7200 + EDITS):
            path = f"persistent/public/{topic.rpartition('-')[0]}/{topic}/messageTTL"
            seen = pool.submit(client.call, "await_value", connection, "admin_program", path=path, value=seconds)
            time.sleep(1)
            kubectl(
                NAMESPACE,
                "patch",
                f"pulsartopic/{topic}",
                "--type=merge",
                "-p",
                json.dumps({"spec": {"messageTTL": f"{seconds}s"}}),
            )
            edited = time.time()
            took.append(seen.result() - edited)
    return took


@click.command(help=__doc__)
@click.option("--topics", default=1000, show_default=True)
def main(topics: int) -> None:
    install_operator()
    with client_pod() as client:
        connection = settle_with()

        def loop(namespace: str, count: int) -> float:
            _namespace(namespace)
            arguments = {"namespace": f"public/{namespace}", "count": count}
            return float(client.call("create_topics", connection, "admin_program", **arguments))

        loop("warm", topics)
        before = loop("before", topics)
        _namespace("declared")
        start = total(operator_metrics(), CPU)
        seconds, creating = _declared("declared", topics)
        used = total(operator_metrics(), CPU) - start
        record(f"{topics} topics are Ready", "s", seconds)
        record(f"{topics} topics are Ready", "s", min(before, loop("after", topics)), "a loop of admin calls")
        record(f"{topics} topics, kubectl create", "s", creating)
        record(f"{topics} topics, the operator", "CPU-s", used)
        took = _edits(client, connection, "declared-0")
        record("An edit of a topic, median", "s", statistics.median(took))
        record("An edit of a topic, longest", "s", max(took))
        first = operator_metrics()
        time.sleep(QUIET_SECONDS)
        last = operator_metrics()
        record_settled(f"{topics} topics", first, last, QUIET_SECONDS)


if __name__ == "__main__":
    main()
