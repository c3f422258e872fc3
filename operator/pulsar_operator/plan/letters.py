"""The retry and dead-letter topics of a PulsarTopic."""

from collections.abc import Iterator
from typing import NamedTuple

from pulsar_operator.api.declared import parent_of, partitions_of, path_of
from pulsar_operator.api.fields import Object
from pulsar_operator.api.messaging import DEAD_LETTER_SUBSCRIPTION

_SUFFIXES = {"deadLetter": "DLQ", "retry": "RETRY"}


class LetterTopic(NamedTuple):
    path: str
    source: str
    """The subscription whose messages it gets."""
    is_dead: bool

    @property
    def subscription(self) -> str:
        """The one that keeps its messages."""
        return DEAD_LETTER_SUBSCRIPTION if self.is_dead else self.source


def letter_topics(topic: Object, partitions: int | None = None) -> Iterator[LetterTopic]:
    """They are read from the raw resource, so that the alarm outlasts an edit that is refused."""
    path = path_of(topic)
    partitions = topic.get("status", {}).get("partitions", 0) if partitions is None else partitions
    for subscription in topic["spec"].get("subscriptions", []):
        for field in (field for field in _SUFFIXES if field in subscription):
            is_dead, given = field == "deadLetter", subscription[field].get("topic")
            # Without a retry topic, clients name a dead-letter topic after each partition.
            stems = [path, *partitions_of(path, 0 if "retry" in subscription else partitions)]
            defaults = [f"{stem}-{subscription['name']}-{_SUFFIXES[field]}" for stem in stems]
            for each in [f"{parent_of(path)}/{given}"] if given else defaults:
                yield LetterTopic(each, subscription["name"], is_dead)
