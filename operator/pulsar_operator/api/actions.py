"""What a plan can ask for. Actions run in order, and the first failure ends the pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulsar_operator.api.fields import Object
from pulsar_operator.api.pods import Pod


@dataclass(frozen=True)
class Apply:
    """Server-side apply of a child."""

    manifest: Object
    was_rejected: bool = False
    """The plan counts on another rejection, which therefore does not end the pass."""


@dataclass(frozen=True)
class Store:
    """Write something that cannot be derived again, provided that `seen` is still what is there."""

    manifest: Object
    seen: Object | None


@dataclass(frozen=True)
class Patch:
    target: Object
    changes: Object


def annotate(pod: Pod, annotations: dict[str, str | None]) -> Patch:
    return Patch(pod.raw, {"metadata": {"annotations": annotations}})


@dataclass(frozen=True)
class Delete:
    """Delete `target`, provided that it has not changed since it was seen."""

    target: Object
    keep_dependents: bool = False
    at_once: bool = False
    """For a pod whose node will never confirm that it has stopped."""


@dataclass(frozen=True)
class CreateNodes:
    """Create those of the znodes that are missing, in one transaction."""

    nodes: dict[str, bytes]


@dataclass(frozen=True)
class SetNode:
    path: str
    data: bytes
    version: int


@dataclass(frozen=True)
class DeleteNode:
    path: str
    only_with: str | None = None
    """Another znode, which must exist at that moment."""


@dataclass(frozen=True)
class SetVoters:
    """Give ZooKeeper this list of servers, provided that the present one has `version`."""

    servers: Sequence[str]
    version: int


@dataclass(frozen=True)
class SetReadOnly:
    """It lasts until the bookie restarts."""

    ip: str
    read_only: bool


@dataclass(frozen=True)
class Announce:
    """Post an Event on the resource."""

    reason: str
    message: str
    warning: bool = False
    may_flicker: bool = False
    """It follows from samples, so it is not repeated for a while."""


@dataclass(frozen=True)
class Move:
    bundle: str
    topic: str
    """Any topic in it."""
    source: str
    destination: str
    """This and `source` are pods."""


@dataclass(frozen=True)
class Split:
    bundle: str
    owner: str
    position: int


@dataclass(frozen=True)
class Relocate:
    """Start these in the background. The load is read again when they are done."""

    steps: Sequence[Move | Split]


MetadataAction = CreateNodes | SetNode | DeleteNode | SetVoters
Action = Apply | Store | Patch | Delete | Announce | Relocate | SetReadOnly | MetadataAction
