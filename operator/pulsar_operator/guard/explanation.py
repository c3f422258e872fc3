"""What the guard tells people."""

from collections.abc import Collection, Iterator
from typing import Literal

from pulsar_operator.api.fields import MIB
from pulsar_operator.api.guard import Episode, GuardStatus, Throttle, is_topic
from pulsar_operator.health.flows import LARGE_MESSAGE

NAMED = 10
MAX_NAME_LENGTH = 200
CHUNKING = "send large payloads in chunks of under 1 MiB, or as references to an object store"
SEPARATE_JOURNAL = "give the journal a fast disk of its own (spec.bookies.journal.storageClassName)"
MORE_BOOKIES = "add bookies (spec.bookies.replicas)"
REPLACE_BOOKIE = "replace a bookie whose disk is failing (spec.bookies.replace)"
FASTER_ZOOKEEPER = "give ZooKeeper a faster disk (spec.zookeeper.data.storageClassName)"


def _advice(episode: Episode) -> Iterator[str]:
    if episode.throttle and episode.throttle.message_size >= LARGE_MESSAGE:
        yield CHUNKING
    if any("write" in sign or "journal" in sign for sign in episode.signs):
        yield SEPARATE_JOURNAL
    if any("sync its log" in sign for sign in episode.signs):
        yield FASTER_ZOOKEEPER
    yield MORE_BOOKIES if episode.throttle else REPLACE_BOOKIE


def _scope(targets: Collection[str]) -> Literal["Topic", "Namespace", "Cluster"]:
    return "Cluster" if "" in targets else "Topic" if all(map(is_topic, targets)) else "Namespace"


def _capping(throttle: Throttle, targets: Collection[str], seen: str, advice: str) -> GuardStatus:
    topics, count = [name[:MAX_NAME_LENGTH] for name in sorted(throttle.culprits)[:NAMED]], len(throttle.culprits)
    # Two digits, so that each small step is not a write to Kubernetes.
    mebibytes = float(f"{throttle.cap / MIB:.2g}")
    names = ", ".join(topics[:3]) + (f" and {count - 3} more" if count > 3 else "")
    return GuardStatus(
        state="Capping",
        message=f"{seen}. Publishing to {names} is capped at {mebibytes:g} MiB/s each. To end this, {advice}",
        bytes_per_second=round(mebibytes * MIB),
        topic_count=count,
        topics=topics,
        scope=_scope(targets),
    )


def status_of(episode: Episode, targets: Collection[str]) -> GuardStatus:
    seen = f"A small message took over {episode.wait:.1f} s, while {'; '.join(episode.signs[:3])}"
    advice = ", or ".join(_advice(episode))
    if episode.throttle:
        status = _capping(episode.throttle, targets, seen, advice)
    else:
        status = GuardStatus(state="SlowStorage", message=f"{seen}. No topic is to blame, so none is capped: {advice}")
    return status.but(since=f"{episode.since:%FT%TZ}")
