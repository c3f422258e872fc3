"""Moves subscriptions, and says beforehand what that would do."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote_plus

from pulsar_operator.admin.broker import decode
from pulsar_operator.admin.resources import Resources, subscription_of
from pulsar_operator.api.declared import partitions_of
from pulsar_operator.api.fields import Object
from pulsar_operator.api.replay import EARLIEST, LATEST, Position, Target


@dataclass(frozen=True)
class Outlook:
    """For one partition, in entries."""

    backlog: int
    consumers: int
    afterwards: int
    bytes_afterwards: int
    skipped: int
    """At most. Some of them may have been acknowledged out of order."""
    oldest_unread: Position
    reaches: bool
    """Whether that message is stored, or one from before that time."""


def partition_paths(topic: str, partitions: int, target: Target | None = None) -> list[str]:
    """Those that a target is about."""
    paths = partitions_of(topic, partitions) or [topic]
    if not target or not target.is_message or not partitions:
        return paths
    if target.partition is None or target.partition >= partitions:
        raise ValueError(f"a message id must name one of the {partitions} partitions: write LEDGER:ENTRY:PARTITION")
    return [paths[target.partition]]


def _milliseconds(time: datetime) -> int:
    return int(time.timestamp() * 1000)


async def move(api: Resources, path: str, subscription: str, at: Position | datetime) -> None:
    """Its consumers are disconnected, and come back by themselves."""
    reset = f"{subscription_of(subscription)}/resetcursor"
    call = (f"{reset}/{_milliseconds(at)}", None) if isinstance(at, datetime) else (reset, at.message_id)
    await api.ask("POST", path, *call)


def _ledgers(stats: Object) -> dict[int, tuple[int, int]]:
    """Entries and bytes. The list has neither for the open ledger."""
    ledgers = {each["ledgerId"]: (each["entries"], each["size"]) for each in stats["ledgers"]}
    if ledgers and not ledgers[max(ledgers)][0]:
        closed = map(sum, zip(*ledgers.values(), strict=True))
        ledgers[max(ledgers)] = stats["numberOfEntries"] - next(closed), stats["totalSize"] - next(closed)
    return ledgers


def _from(ledgers: dict[int, tuple[int, int]], first: Position) -> tuple[int, int]:
    entries = size = 0
    for ledger, (count, stored) in ledgers.items():
        if count and ledger >= first.ledger:
            kept = max(count - first.entry, 0) if ledger == first.ledger else count
            entries, size = entries + kept, size + stored * kept // count
    return entries, size


async def _first(api: Resources, path: str, at: Position | datetime) -> Position:
    if isinstance(at, Position):
        return at
    found = await api.read(path, f"/messageid/{_milliseconds(at)}")
    return Position(found["ledgerId"], found["entryId"]) if found else EARLIEST


async def outlook(api: Resources, path: str, subscription: str, at: Position | datetime) -> Outlook | None:
    """None if it has no such subscription."""
    stats = decode(await api.ask("GET", path, "/stats?getPreciseBacklog=true&excludePublishers=true"), Object)
    if not (found := stats["subscriptions"].get(subscription)):
        return None
    inner, first = decode(await api.ask("GET", path, "/internalStats"), Object), await _first(api, path, at)
    cursor = next(each for name, each in inner["cursors"].items() if unquote_plus(name) == subscription)
    ledgers, (ledger, entry) = _ledgers(inner), map(int, cursor["markDeletePosition"].split(":"))
    (entries, size), oldest_unread = _from(ledgers, first), Position(ledger, entry + 1)
    if isinstance(at, datetime):
        reaches = entries < _from(ledgers, EARLIEST)[0]
    else:
        reaches = at in (EARLIEST, LATEST) or at.entry < ledgers.get(at.ledger, (0, 0))[0]
    skipped = min(max(_from(ledgers, oldest_unread)[0] - entries, 0), found["msgBacklog"])
    return Outlook(found["msgBacklog"], len(found["consumers"]), entries, size, skipped, oldest_unread, reaches)


async def oldest_time(api: Resources, path: str) -> datetime:
    answer = await api.ask("GET", path, "/examinemessage?initialPosition=earliest&messagePosition=1")
    return datetime.fromisoformat(answer.headers["X-Pulsar-publish-time"])
