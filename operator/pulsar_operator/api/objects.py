"""Questions about any Kubernetes object."""

from dataclasses import dataclass

from pulsar_operator.api.fields import Object


def is_terminating(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


@dataclass(frozen=True)
class LiveObject:
    raw: Object

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"]["uid"])

    @property
    def terminating(self) -> bool:
        return is_terminating(self.raw)
