"""Questions about a pod."""

import re
from dataclasses import dataclass
from datetime import datetime

from pulsar_operator.api.fields import Object
from pulsar_operator.api.names import COMPONENT_LABEL
from pulsar_operator.api.objects import LiveObject

_STARTING = ("ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class Report:
    """Why a start script gave up, from its termination message."""

    reason: str
    subject: str
    message: str


@dataclass(frozen=True)
class Pod(LiveObject):
    @property
    def ip(self) -> str | None:
        return self._status.get("podIP")

    @property
    def node(self) -> str | None:
        name: str | None = self.raw["spec"].get("nodeName")
        return name

    @property
    def _status(self) -> Object:
        return dict(self.raw.get("status", {}))

    def label(self, key: str) -> str | None:
        value: str | None = self.raw["metadata"]["labels"].get(key)
        return value

    def annotation(self, key: str) -> str | None:
        value: str | None = self.raw["metadata"].get("annotations", {}).get(key)
        return value

    def condition(self, name: str) -> Object:
        return next((found for found in self._status.get("conditions", []) if found["type"] == name), {})

    def is_stopping(self, now: datetime) -> bool:
        """A pod on a dead node stays Terminating long after its grace period."""
        return self.terminating and seconds_since(self.raw["metadata"]["deletionTimestamp"], now) < 10

    @property
    def finished(self) -> bool:
        return self._status.get("phase") in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        return self.condition("Ready").get("status") == "True" and not self.terminating

    def seconds_unready(self, now: datetime) -> float:
        since = self.condition("Ready").get("lastTransitionTime") or self.raw["metadata"]["creationTimestamp"]
        return 0 if self.ready else seconds_since(since, now)

    def seconds_ready(self, now: datetime) -> float:
        return seconds_since(self.condition("Ready").get("lastTransitionTime"), now) if self.ready else 0

    def seconds_running(self, now: datetime) -> float:
        return seconds_since(self.main_container.get("state", {}).get("running", {}).get("startedAt"), now)

    @property
    def containers(self) -> list[Object]:
        return [*self._status.get("initContainerStatuses", []), *self._status.get("containerStatuses", [])]

    @property
    def main_container(self) -> Object:
        return next((found for found in self.containers if found["name"] == self.label(COMPONENT_LABEL)), {})

    @property
    def started(self) -> bool:
        return bool(self.main_container.get("started"))

    @property
    def running(self) -> bool:
        return self.started and not self.terminating

    @property
    def restarts(self) -> int:
        return int(self.main_container.get("restartCount", 0))

    def has_crashed_lately(self, now: datetime) -> bool:
        ended = last_exit(self.main_container)
        return _is_crash(ended) and seconds_since(ended.get("finishedAt"), now) < 3600

    def marked_at(self, annotation: str) -> datetime | None:
        try:
            return datetime.fromisoformat(self.annotation(annotation) or "").astimezone()
        except ValueError:
            return None

    @property
    def unschedulable(self) -> bool:
        return self.condition("PodScheduled").get("status") == "False"

    @property
    def failing_containers(self) -> list[Object]:
        return [container for container in self.containers if _is_failing(container)]

    @property
    def report(self) -> Report | None:
        if self.started or self.terminating:
            return None
        match = re.fullmatch(r"pulsar-operator (\w+) (\S+): (.*)", last_exit(self.main_container).get("message", ""))
        return Report(*match.groups()) if match else None


def seconds_since(time: str | None, now: datetime) -> float:
    return (now - datetime.fromisoformat(time)).total_seconds() if time else 0


def last_exit(container: Object) -> Object:
    return dict(container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated", {}))


def _is_crash(ended: Object) -> bool:
    """A reboot is none."""
    return bool(ended.get("exitCode")) and ended.get("reason") != "Unknown"


def _is_failing(container: Object) -> bool:
    if waiting := container.get("state", {}).get("waiting"):
        return waiting.get("reason") not in _STARTING
    # Between two crashes a container runs, but it has not passed its startup probe.
    return _is_crash(last_exit(container)) and not container.get("started")
