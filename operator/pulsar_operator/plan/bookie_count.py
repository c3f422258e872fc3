"""`bookies.autoscale`: more bookies as the ledger disks fill. It never takes one away."""

import math
from collections.abc import Iterator

from pulsar_operator.api.actions import Action, Announce
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.observation import Observation
from pulsar_operator.api.record import Record

# Compaction stops at 90%, and the bookie turns read-only at 95%.
FILLING = 0.7


def wanted_bookies(spec: ClusterSpec, record: Record) -> int:
    most = spec.bookies.autoscale.max if spec.bookies.autoscale else 0
    return max(spec.bookies.replicas, min(record.grown_bookies or 0, most))


def with_growth(seen: Observation, spec: ClusterSpec, record: Record) -> Record:
    count, autoscale = wanted_bookies(spec, record), spec.bookies.autoscale
    uses = [seen.disks[bookie.id] for bookie in record.bookies if bookie.id in seen.disks and bookie.ordinal < count]
    if autoscale and uses:
        # New ledgers go to any writable bookie alike, so a low average is not enough: an ensemble needs room.
        # One that is starting or silent is taken to have some.
        roomy = count - sum(use.used > FILLING * use.total for use in uses)
        lacking = min(record.quorum_for(spec).ensemble + 1, spec.bookies.replicas) - roomy
        by_total = math.ceil(sum(use.used for use in uses) / (FILLING * max(use.total for use in uses)))
        count = min(max(count, count + lacking, by_total), autoscale.max)
    return record.but(grown_bookies=count if count > spec.bookies.replicas else None)


def announce_growth(before: Record | None, record: Record) -> Iterator[Action]:
    if before and (record.grown_bookies or 0) > max(before.grown_bookies or 0, len(before.bookies)):
        message = f"Going to {record.grown_bookies} bookies, as ledger disks are over {FILLING:.0%} full"
        yield Announce("AddingBookies", message)
