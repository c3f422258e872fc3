"""Pulsar 4.0.7 deadlocks if the racks change just as a process first reads them. This avoids that, and cures it."""

from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce, Delete
from pulsar_operator.api.names import Component
from pulsar_operator.api.observation import Metadata, Observation
from pulsar_operator.api.pods import Pod

# The auditor reads the racks again after its pod has turned Ready.
SETTLING_SECONDS = 30
HUNG_SECONDS = 300


def _readers(seen: Observation) -> list[Pod]:
    pods = [*seen.pods(Component.BROKER), *seen.pods(Component.AUTO_RECOVERY)]
    return [pod for pod in pods if not pod.terminating and not pod.failing_containers]


def may_be_reading_racks(seen: Observation) -> bool:
    return any(
        pod.seconds_ready(seen.now) < SETTLING_SECONDS
        if pod.ready
        else not pod.started and pod.seconds_running(seen.now) > 0
        for pod in _readers(seen)
    )


def restart_hung(seen: Observation, metadata: Metadata) -> Iterator[Action]:
    """A startup probe cannot do this: it would also count the time spent waiting for ZooKeeper."""
    if any(0 < pod.seconds_ready(seen.now) < HUNG_SECONDS for pod in seen.pods(Component.ZOOKEEPER)):
        return
    idle_auditors = [] if metadata.has_auditor else seen.pods(Component.AUTO_RECOVERY)
    for pod in _readers(seen):
        if (not pod.started or pod in idle_auditors) and pod.seconds_running(seen.now) > HUNG_SECONDS:
            yield Delete(pod.raw)
            yield Announce("StartHung", f"Restarting {pod.name}, which has not started work in {HUNG_SECONDS} s", True)
            return
