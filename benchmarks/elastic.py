"""Times a roll of three brokers and the reaction to a surge, for the operator and the Apache Helm chart."""

import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from benchmarks.figures import CHART, OPERATOR, record
from benchmarks.first_message import last_pod_ready
from benchmarks.rolls import OPEN, TOPICS, WARM_UP_SECONDS, client_pod, roll, settle_with
from benchmarks.sides import EXTENSIBLE, NAMESPACE, PATIENCE, chart_option, install_with_chart
from lab.client import ClientPod
from lab.kubectl import get, install_operator, kubectl, until
from lab.traffic import Traffic

LIMIT, CALM, SURGE = 100, 150, 400
GIVE_UP_SECONDS = 600
ROLL = "Roll 3 brokers"
AUTOSCALE = {"min": 3, "max": 10}


def seconds_until_backlog_falls(traffic: Traffic) -> tuple[float | None, float]:
    """The time of its peak, once it has halved, because the limiter's bursts make smaller dips; and that peak."""
    start = time.monotonic()
    peak, peak_time = 0.0, start
    while time.monotonic() - start < GIVE_UP_SECONDS:
        if (backlog := traffic.ask(rate=SURGE)["backlog"]) > peak:
            peak, peak_time = backlog, time.monotonic()
        elif peak > 5 * SURGE and backlog < peak / 2:
            return peak_time - start, peak
        time.sleep(0.5)
    return None, peak


def limit_dispatch(client: ClientPod, connection: dict[str, str], rate: int) -> None:
    path = f"/admin/v2/brokers/configuration/dispatchThrottlingRateInMsg/{rate}"
    status, answer = client.call("admin", connection, path=path, method="POST")
    if status >= 300:
        raise click.ClickException(f"the dispatch limit was refused: {answer}")


def surge(side: str, client: ClientPod, connection: dict[str, str], at_start: Callable[[], object]) -> None:
    limit_dispatch(client, connection, LIMIT)
    with Traffic(client, connection, TOPICS) as traffic:
        traffic.ask(rate=CALM)
        time.sleep(WARM_UP_SECONDS)
        at_start()
        seconds, peak = seconds_until_backlog_falls(traffic)
        if seconds is not None:
            limit_dispatch(client, connection, 0)
            traffic.finish(PATIENCE)
    record("A surge's backlog falls", "s", seconds, side)
    record("A surge's highest backlog", "messages", peak, side)
    record("A surge's added brokers are Ready", "s", max(map(start_seconds, broker_pods()[3:]), default=None), side)


def broker_pods() -> list[Any]:
    pods = [pod for pod in get(NAMESPACE, "pods")["items"] if "-broker-" in pod["metadata"]["name"]]
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])


def start_seconds(pod: Any) -> float:
    (ready,) = (each["lastTransitionTime"] for each in pod["status"]["conditions"] if each["type"] == "Ready")
    made = pod["metadata"]["creationTimestamp"]
    return (datetime.fromisoformat(ready) - datetime.fromisoformat(made)).total_seconds()


def start_afresh(earlier: dict[str, Any], **spec: Any) -> dict[str, str]:
    """Brokers with other security or another load manager do not mix with those before them."""
    settle_with(**earlier, brokers={"replicas": 0})
    until(lambda: not broker_pods(), "the brokers to stop", PATIENCE)
    return settle_with(**spec)


def measure_operator() -> int:
    """Returns the number of brokers that the surge led to."""
    rolled = {"jvmOptions": ["-Drolled=true"]}
    with client_pod() as client:
        roll(ROLL, OPERATOR, client, settle_with(security=OPEN), lambda: settle_with(security=OPEN, brokers=rolled))
        roll(
            f"{ROLL} with TLS", OPERATOR, client, start_afresh({"security": OPEN}), lambda: settle_with(brokers=rolled)
        )
        # The roll started them one at a time, beside the load.
        bare = sorted(map(start_seconds, broker_pods()))[1]
        record("One broker pod is Ready", "s", bare)
        surge(OPERATOR, client, settle_with(brokers={**rolled, "autoscale": AUTOSCALE}), lambda: None)
        brokers = len(broker_pods())

        other = {"config": EXTENSIBLE}
        roll(
            f"{ROLL} with TLS, Extensible",
            OPERATOR,
            client,
            start_afresh({}, brokers=other),
            lambda: settle_with(brokers=other | rolled),
        )
        return brokers


def measure_chart(chart: Path, brokers: int) -> None:
    def restart() -> None:
        kubectl(NAMESPACE, "rollout", "restart", "statefulset/pulsar-broker")
        kubectl(NAMESPACE, "rollout", "status", "statefulset/pulsar-broker", f"--timeout={PATIENCE}s")

    def scale() -> None:
        kubectl(NAMESPACE, "scale", "statefulset/pulsar-broker", f"--replicas={brokers}")

    with client_pod() as client:
        connection = install_with_chart(chart)
        until(last_pod_ready, "every pod to be Ready", PATIENCE, pause=3)
        roll(ROLL, CHART, client, connection, restart)
        surge(CHART, client, connection, scale)


@click.command(help=__doc__)
@chart_option
def main(chart: Path | None) -> None:
    install_operator()
    brokers = measure_operator()
    if chart:
        measure_chart(chart, brokers)


if __name__ == "__main__":
    main()
