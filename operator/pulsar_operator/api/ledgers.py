"""What a scan of all ledgers' metadata says about each bookie."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

EXAMPLES_KEPT = 10
# Only a closed ledger's metadata gives its size. Pulsar starts a new ledger at this one.
LARGEST_OPEN_LEDGER = 2 << 30


@dataclass(frozen=True)
class Ledger:
    id: int
    topic: str
    write_quorum: int
    ack_quorum: int
    ensembles: Sequence[Sequence[str]]
    length: int | None
    """None while it is open."""
    modified: datetime | None = None

    def write_sets(self) -> Iterator[set[str]]:
        for ensemble in self.ensembles:
            for first in range(len(ensemble)):
                yield {*(*ensemble, *ensemble)[first : first + self.write_quorum]}


@dataclass
class Ledgers:
    """A count, and the first few by name."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, ledger: Ledger) -> None:
        self.count += 1
        if len(self.examples) < EXAMPLES_KEPT:
            self.examples.append(f"{ledger.id} ({ledger.topic})")

    def __str__(self) -> str:
        more = self.count - len(self.examples)
        return ", ".join(self.examples) + (f" and {more} more" if more else "")


@dataclass
class Holding:
    ledgers: Ledgers = field(default_factory=Ledgers)
    most_bytes: int = 0
    at_risk: Ledgers = field(default_factory=Ledgers)
    """An acknowledged entry of these may be on no bookie that serves."""


@dataclass
class Survey:
    began: datetime
    registered: frozenset[str]
    """The bookies that could still be given a ledger when it began."""
    down: frozenset[str]
    holdings: dict[str, Holding] = field(default_factory=dict)
    widest: Ledger | None = None
    """The ledger with the largest ensemble."""

    @property
    def largest_ensemble(self) -> int:
        return len(self.widest.ensembles[0]) if self.widest else 0

    def of(self, bookie_id: str) -> Holding:
        return self.holdings.get(bookie_id) or Holding()

    def count(self, ledgers: Iterable[Ledger]) -> None:
        for ledger in ledgers:
            size = LARGEST_OPEN_LEDGER if ledger.length is None else ledger.length
            # Only the ack quorum is sure to have an entry.
            down = (self.down & write_set for write_set in ledger.write_sets() if size)
            endangered = {bookie for bookies in down if len(bookies) >= ledger.ack_quorum for bookie in bookies}
            for bookie in {bookie for ensemble in ledger.ensembles for bookie in ensemble}:
                holding = self.holdings.setdefault(bookie, Holding())
                holding.ledgers.add(ledger)
                holding.most_bytes += size
                if bookie in endangered:
                    holding.at_risk.add(ledger)
            if len(ledger.ensembles[0]) > self.largest_ensemble:
                self.widest = ledger


@dataclass(frozen=True)
class DiskUse:
    """Of all ledger disks of one bookie, in bytes."""

    used: int
    total: int
