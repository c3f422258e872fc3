"""What a plan can ask for. Actions run in order, and the first failure ends the pass."""

from dataclasses import dataclass

from pulsar_operator.api.fields import Object


@dataclass(frozen=True)
class Apply:
    """Server-side apply of a child."""

    manifest: Object


@dataclass(frozen=True)
class Store:
    """Write something that cannot be derived again, provided that `seen` is still what is there."""

    manifest: Object
    seen: Object | None


@dataclass(frozen=True)
class Patch:
    target: Object
    changes: Object


@dataclass(frozen=True)
class Delete:
    """Delete `target`, provided that it has not changed since it was seen."""

    target: Object
    keep_dependents: bool = False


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


@dataclass(frozen=True)
class Announce:
    """Post an Event on the PulsarCluster."""

    reason: str
    message: str
    warning: bool = False


MetadataAction = CreateNodes | SetNode | DeleteNode
Action = Apply | Store | Patch | Delete | Announce | MetadataAction
