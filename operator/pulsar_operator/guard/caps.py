"""Which of Pulsar's policies carry a cap, and what is written into them.

A topic's policy beats its namespace's, which beats the brokers' setting. Only the first needs working bookies.
"""

import zlib
from collections.abc import Container, Mapping
from datetime import datetime, timedelta

from pulsar_operator.api.guard import Rate, Throttle, base_topic, is_topic, namespace_of

MOST_TOPICS = 50
MOST_NAMESPACES = 20
NARROW_AFTER = timedelta(seconds=15)
STAGGER = 0.15
# The last digits tell the operator's rates from a person's, whatever was lost in a crash.
_MARK, _MARK_MODULUS = 37, 128


def is_ours(rate: Rate | None) -> bool:
    return bool(rate and rate.size > 0 and rate.size % _MARK_MODULUS == _MARK)


def is_set(rate: Rate | None) -> bool:
    return bool(rate and max(rate.messages, rate.size) > 0)


def capped(cap: int, theirs: Rate | None, inherited: Rate) -> Rate | None:
    """A policy replaces both parts of the one beneath it, and a cap must loosen neither."""
    rate = theirs if theirs and is_set(theirs) else inherited
    if 0 < rate.size <= cap:
        return theirs
    return Rate(messages=rate.messages, size=cap - (cap - _MARK) % _MARK_MODULUS)


def guard_targets(throttle: Throttle, placed: Container[str], now: datetime) -> set[str]:
    """Namespaces at first. Topics take over once their policies are stored."""
    topics = set(map(base_topic, throttle.culprits))
    is_draining = throttle.harmed_since == throttle.began and now - throttle.began < NARROW_AFTER
    narrow = topics if len(topics) <= MOST_TOPICS and not is_draining else set()
    uncovered = (topic for topic in topics if topic not in narrow or topic not in placed)
    namespaces = set(map(namespace_of, uncovered))
    return narrow | (namespaces if len(namespaces) <= MOST_NAMESPACES else {""})


def _own(cap: int, target: str) -> int:
    """Under equal caps, producers of large messages would go on sending all at the same moment."""
    spread = zlib.crc32(target.encode()) / 2**31 - 1 if is_topic(target) else 0
    return round(cap * (1 + STAGGER * spread))


def lowest_caps(limits: Mapping[str, int], targets: set[str], cap: int) -> dict[str, int]:
    """A narrower cap is never above a wider one, which it would replace."""
    caps = {}
    for target in targets.union(limits):
        wider = (target, namespace_of(target) if is_topic(target) else target, "")
        caps[target] = min(
            [limits[each] for each in wider if each in limits] + [_own(cap, target)] * (not targets.isdisjoint(wider))
        )
    return caps
