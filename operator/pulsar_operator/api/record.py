"""The identity record: what must be remembered for as long as the volumes live. Its format is a promise."""

import re
from typing import Literal, Self

from pydantic import ValidationError

from pulsar_operator.api.cluster import ClusterSpec, Quorum
from pulsar_operator.api.errors import Refusal, explain, name_taken
from pulsar_operator.api.fields import Model, Object
from pulsar_operator.api.names import FIRST_BOOKIE_PORT, is_ours, ordinal_of

RECORD_KEY = "record.json"


class BookieIdentity(Model):
    """One set of disks. No two ever share a port, so an empty bookie cannot answer for another at its address."""

    pod: str
    port: int
    used: bool = False
    """It has written its cookie, so it may hold data and is never offered to empty disks again."""

    @classmethod
    def from_cookie(cls, bookie_id: str) -> Self | None:
        match = re.fullmatch(r"(.+-bookie-\d+)-(\d+)", bookie_id)
        return cls(pod=match[1], port=int(match[2]), used=True) if match else None

    @property
    def id(self) -> str:
        return f"{self.pod}-{self.port}"

    @property
    def ordinal(self) -> int:
        return ordinal_of(self.pod)


class Discard(Model):
    """A member's claims that are to be deleted. Until the first is, or its cookie, this may still be called off."""

    pod: str
    member: str
    claims: tuple[str, ...]
    """Their UIDs: the claims that follow have the same names."""
    emptied: bool = False


class Restoring(Model):
    snapshot: str
    stale_pods: tuple[str, ...] = ()
    """The UIDs of those that knew the lost metadata. All must be gone before the snapshot is loaded."""
    done: bool = False
    refused: bool = False
    """It was asked for beside living metadata, so it must not begin when that is lost later."""


class Layout(Model):
    """What is fixed at creation."""

    cluster_name: str
    zookeeper_log: bool
    journal_count: int
    ledger_count: int


class Record(Model):
    format: Literal[1] = 1
    layout: Layout
    bootstrap: bool
    """Nothing was stored yet: empty ZooKeeper servers may vote, and the metadata may be initialised."""
    instance_id: str | None = None
    zookeeper_members: int
    """The servers that run: the voters, and one that is about to join them."""
    default_quorum: Quorum
    largest_message_size: int
    superuser_generation: int = 1
    bookies: tuple[BookieIdentity, ...] = ()
    former_bookies: tuple[BookieIdentity, ...] = ()
    """Identities whose disks are gone, kept until no ledger names them."""
    next_bookie_port: int = FIRST_BOOKIE_PORT
    grown_bookies: int | None = None
    """The count that full disks have led to, under `bookies.autoscale`."""
    discard: Discard | None = None
    releases: tuple[str, ...] | None = None
    """The releases of Pulsar that may be running."""
    way_back: str | None = None
    """The release from which the present major version was entered."""
    brokers: int | None = None
    """The autoscaler's count, in mode Auto."""
    overridden: dict[str, str] | None = None
    """Dynamic broker settings that the operator has set, each with the user's value; empty if there was none."""
    written: dict[str, tuple[str, ...]] | None = None
    """For each of those, the operator's values that may be in ZooKeeper. Any other was set by hand."""
    declared: dict[str, str] | None = None
    """The dynamic settings of the latest spec that was accepted."""
    peers: dict[str, str] | None = None
    """For each peer that there ever was, a digest of the way to it."""
    peer_changes: int | None = None
    """How often one of those has changed. Brokers keep their client for a peer until they restart."""
    restore: Restoring | None = None
    erased_before: int | None = None
    """The first ledger id after the last restore whose hold has ended. Bookies take that up when they restart."""

    @property
    def is_loading(self) -> bool:
        return bool(self.restore and not self.restore.done and not self.restore.stale_pods)

    @classmethod
    def read(cls, config_map: Object) -> Self:
        if RECORD_KEY not in config_map.get("data", {}) and not is_ours(config_map):
            raise name_taken(config_map)
        try:
            return cls.model_validate_json(config_map.get("data", {}).get(RECORD_KEY, ""))
        except ValidationError as error:
            raise Refusal(
                f"ConfigMap {config_map['metadata']['name']} was edited, or written by a newer operator "
                f"({explain(error, RECORD_KEY)}). Upgrade the operator, or delete the ConfigMap: "
                "it is rebuilt from the volumes",
                "RecordUnreadable",
            ) from None

    def quorum_for(self, spec: ClusterSpec) -> Quorum:
        return spec.quorum or self.default_quorum

    def bookie_pods(self, least: int) -> int:
        return max([least, *(bookie.ordinal + 1 for bookie in self.bookies)])
