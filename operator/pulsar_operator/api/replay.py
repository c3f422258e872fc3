"""Where a replay takes a subscription."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from pulsar_operator.api.fields import duration

SPELLINGS = (
    "write an age such as 2h, a time with its zone such as 2030-01-31T22:00Z, "
    "a message id such as 12:345 or 12:345:PARTITION, earliest or latest"
)
_LONG_MAX = 2**63 - 1


class Position(NamedTuple):
    ledger: int
    entry: int

    @property
    def message_id(self) -> dict[str, int]:
        return {"ledgerId": self.ledger, "entryId": self.entry}


EARLIEST, LATEST = Position(-1, -1), Position(_LONG_MAX, _LONG_MAX)


@dataclass(frozen=True)
class Target:
    """The first message to deliver."""

    at: Position | datetime
    partition: int | None = None

    @property
    def is_message(self) -> bool:
        return isinstance(self.at, Position) and self.at not in (EARLIEST, LATEST)


def _time(text: str, now: datetime) -> datetime:
    try:
        if re.fullmatch(r"-?([0-9]{1,7}([.][0-9]+)? ?[smhdwSHDW]\s*)+(ago)?", text):
            return now - duration(text.removeprefix("-").removesuffix("ago"))
        time = datetime.fromisoformat(text.upper())
    except (ValueError, OverflowError):
        raise ValueError(SPELLINGS) from None
    if not time.tzinfo:
        raise ValueError("add the time's zone, such as Z or +01:00")
    if time > now:
        raise ValueError("that time is in the future; to skip the backlog, write latest")
    return time


def read_target(text: str, now: datetime) -> Target:
    text = text.strip()
    if named := {"earliest": EARLIEST, "latest": LATEST}.get(text.lower()):
        return Target(named)
    # As Java's client prints an id, or Python's. The place in a batch is dropped.
    if found := re.fullmatch(r"\(?(\d{1,18})[:,](\d{1,18})(?:[:,](-1|\d{1,6})(?:[:,]-?\d+)?)?\)?", text):
        partition = int(found[3] or -1)
        return Target(Position(int(found[1]), int(found[2])), partition if partition >= 0 else None)
    return Target(max(_time(text, now), datetime.fromtimestamp(0, UTC)))
