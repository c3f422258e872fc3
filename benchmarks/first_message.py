"""Times apply to first acknowledged message, and to every pod Ready, for the operator and the Apache Helm chart."""

import statistics
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

import click

from benchmarks.figures import CHART, OPERATOR, record
from benchmarks.sides import NAMESPACE, PATIENCE, PODS, chart_option, install_with_chart, install_with_operator
from lab.client import ClientPod
from lab.kubectl import create_namespace, delete_namespace, get, install_operator, until

Install = Callable[[], dict[str, str]]


def last_pod_ready() -> float | None:
    times = [
        datetime.fromisoformat(condition["lastTransitionTime"]).timestamp()
        for pod in get(NAMESPACE, "pods", "--field-selector=metadata.name!=client")["items"]
        for condition in pod["status"].get("conditions", [])
        if (condition["type"], condition["status"]) == ("Ready", "True") and "job-name" not in pod["metadata"]["labels"]
    ]
    return max(times) if len(times) >= PODS else None


def measure(install: Install) -> tuple[float, float]:
    create_namespace(NAMESPACE, pod_security="privileged")
    try:
        client = ClientPod(NAMESPACE)
        start = time.time()
        client.call("first_message", install(), seconds=PATIENCE)
        first_message = time.time() - start
        return first_message, until(last_pod_ready, "every pod to be Ready", PATIENCE, pause=3) - start
    finally:
        delete_namespace(NAMESPACE)


@click.command(help=__doc__)
@chart_option
@click.option("--runs", default=3, show_default=True)
def main(chart: Path | None, runs: int) -> None:
    install_operator()
    sides: dict[str, Install] = {OPERATOR: install_with_operator}
    if chart:
        sides[CHART] = partial(install_with_chart, chart)
    results: dict[str, list[tuple[float, float]]] = {side: [] for side in sides}
    for number in range(1, runs + 1):
        for side, install in sides.items():
            first_message, all_ready = measure(install)
            results[side].append((first_message, all_ready))
            click.echo(
                f"run {number}  {side:8}  first message {first_message:4.0f} s  every pod Ready {all_ready:4.0f} s"
            )
    for side, rows in results.items():
        for title, column in zip(("First message", "Every pod Ready"), zip(*rows, strict=True), strict=True):
            record(title, "s", statistics.median(column), side)


if __name__ == "__main__":
    main()
