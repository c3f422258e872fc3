"""Findings about bookies and ZooKeeper."""

from collections.abc import Iterator
from contextlib import suppress

from pulsar_operator.api.errors import Refusal
from pulsar_operator.api.guard import is_topic
from pulsar_operator.doctor.examination import TINY_LEDGER, Examination
from pulsar_operator.doctor.finding import Finding, found, mib
from pulsar_operator.guard.explanation import FASTER_ZOOKEEPER, REPLACE_BOOKIE, SEPARATE_JOURNAL
from pulsar_operator.health import zookeeper
from pulsar_operator.health.bookies import is_hung, memory_pressure
from pulsar_operator.plan.storage_health import shortfalls

SLOW_SYNC_MILLISECONDS = 50
FILLING = 0.75
MANY_TINY_LEDGERS = 50
LARGEST_TOPICS = 3


def _hung(exam: Examination) -> dict[str, float]:
    """The writes that wait at each."""
    readings = sorted(exam.bookies.items())
    return {name: after.adds.in_progress for name, (before, after) in readings if is_hung(before.adds, after.adds)}


def hung_disks(exam: Examination) -> list[Finding]:
    evidence = (f"{name} finishes no write, and has {waiting:.0f} waiting" for name, waiting in _hung(exam).items())
    return found("HungDisk", "A bookie's disk hangs", evidence, f"check the node's disk, or {REPLACE_BOOKIE}")


def missing_copies(exam: Examination) -> list[Finding]:
    seen, evidence = exam.seen, []
    with suppress(Refusal):
        if seen.metadata and (record := seen.stored_record()):
            evidence = shortfalls(seen, record)
    cure = (
        "bring the members back. Auto-recovery copies what stays away, unless it is paused; a lost node needs replace"
    )
    return found("MissingCopies", "Data has fewer copies than it should", evidence, cure)


def _filling(exam: Examination) -> dict[str, float]:
    return {name: after.fullest_disk for name, (_, after) in exam.bookies.items() if after.fullest_disk >= FILLING}


def largest_topics(exam: Examination) -> list[str]:
    """Those to look at while a disk fills. A topic that nobody uses is not loaded, so only its ledgers tell of it."""
    if not _filling(exam):
        return []
    sizes = dict(exam.census.stored if exam.census else {}) | {
        name: each.storage_size for name, each in exam.topics.items()
    }
    ranked = sorted((name for name in sizes if is_topic(name) and sizes[name]), key=lambda name: -sizes[name])
    return ranked[:LARGEST_TOPICS]


def _pins(exam: Examination) -> Iterator[str]:
    for name in largest_topics(exam):
        for look in exam.looks.get(name, [])[-1:]:
            backlogs = [(each.msg_backlog, key) for key, each in look.subscriptions.items() if each.msg_backlog]
            if backlogs and look.backlog_size > look.storage_size / 2:
                yield f"subscription {max(backlogs)[1]} pins {mib(look.backlog_size)} of {name}"
            else:
                yield f"retention keeps {mib(look.storage_size)} of {name}"


def filling_disks(exam: Examination) -> list[Finding]:
    shares = sorted(_filling(exam).items(), key=lambda pair: -pair[1])
    evidence = [f"{name} is {share:.0%} full" for name, share in shares[:2]]
    cure = "consume or remove the subscription, shorten retention, or raise spec.bookies.ledgers.size"
    return found(
        "DisksFilling", f"{len(shares)} bookies fill up; at 95% they take no more", [*evidence, *_pins(exam)], cure
    )


def slow_journals(exam: Examination) -> list[Finding]:
    syncs = sorted(((after.sync_p99, name) for name, (_, after) in exam.bookies.items()), reverse=True)
    evidence = (
        f"{name}: {p99:.0f} ms at p99, in the last whole minute" for p99, name in syncs if p99 > SLOW_SYNC_MILLISECONDS
    )
    return found("SlowJournal", f"Journals take over {SLOW_SYNC_MILLISECONDS} ms to sync", evidence, SEPARATE_JOURNAL)


def strained_bookies(exam: Examination) -> list[Finding]:
    signs = {name: memory_pressure(after) for name, (_, after) in exam.bookies.items()} | exam.slow_bookies
    hung = _hung(exam)
    evidence = (f"{name} {sign}" for name, sign in sorted(signs.items()) if sign and name not in hung)
    return found("BookiesStrained", "Bookies cannot keep up", evidence, "add bookies, or give them faster disks")


def zookeeper_pressure(exam: Examination) -> Iterator[Finding]:
    servers = sorted(exam.zookeeper.items())
    swamped = (f"{name} {sign}" for name, readings in servers if (sign := zookeeper.pressure(*readings)))
    cure = "look for a failing bookie, or for clients that create topics or subscriptions in a loop"
    yield from found("ZooKeeperPressure", "ZooKeeper is swamped", swamped, cure)
    slow = (f"{name} {sign}" for name, (before, after, _) in servers if (sign := zookeeper.slow_disk(before, after)))
    yield from found("SlowZooKeeperDisk", "ZooKeeper's disk is slow", slow, FASTER_ZOOKEEPER)


def tiny_ledgers(exam: Examination) -> list[Finding]:
    counts = exam.census.tiny.most_common() if exam.census else []
    evidence = (
        f"{topic}: {count} under {mib(TINY_LEDGER)} within a day"
        for topic, count in counts
        if count >= MANY_TINY_LEDGERS
    )
    cure = "find what closes them: failing writes, repeated unloads, or a low managedLedgerMinLedgerRolloverTimeMinutes"
    return found("TinyLedgers", "Topics churn through ledgers, each of which costs a znode", evidence, cure)


def shared_devices(exam: Examination) -> list[Finding]:
    def on(devices: dict[str, str], kind: str) -> set[str]:
        return {device for volume, device in devices.items() if volume.startswith(kind)}

    shared = ((name, on(devices, "journal") & on(devices, "ledgers")) for name, devices in sorted(exam.devices.items()))
    evidence = (f"{name}: both are on {min(both)}" for name, both in shared if both)
    return found(
        "SharedDevice", "Journal and ledgers share a device, so reads delay writes", evidence, SEPARATE_JOURNAL
    )
