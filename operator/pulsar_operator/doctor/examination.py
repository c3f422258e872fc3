"""Everything that was read from one cluster. Any part can be missing."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from pulsar_operator.api.fields import MIB
from pulsar_operator.api.ledgers import Ledger, Survey
from pulsar_operator.api.observation import Observation, ZooKeeperServer
from pulsar_operator.api.stats import BookieSample, Topic, TopicDetails
from pulsar_operator.health.bookies import trouble
from pulsar_operator.health.flows import Flows, flows_of

TINY_LEDGER = MIB
LATELY = timedelta(days=1)


@dataclass
class Census(Survey):
    """A survey that also counts by topic. Only closed ledgers have a size."""

    stored: Counter[str] = field(default_factory=Counter)
    tiny: Counter[str] = field(default_factory=Counter)
    """Those that were closed lately: a quiet topic collects small ledgers over the months."""

    def count(self, ledgers: Iterable[Ledger]) -> None:
        super().count(ledgers := list(ledgers))
        for ledger in ledgers:
            self.stored[ledger.topic] += ledger.length or 0
            is_recent = ledger.modified and self.began - ledger.modified < LATELY
            self.tiny[ledger.topic] += bool(is_recent and ledger.length is not None and ledger.length < TINY_LEDGER)


@dataclass
class Examination:
    seen: Observation
    bookies: dict[str, tuple[BookieSample, BookieSample]] = field(default_factory=dict)
    """Two readings a moment apart, by pod."""
    zookeeper: dict[str, tuple[ZooKeeperServer, ZooKeeperServer, float]] = field(default_factory=dict)
    """The same, with the seconds between them."""
    census: Census | None = None
    brokers: dict[str, dict[str, Topic]] = field(default_factory=dict)
    """The loaded topics of each."""
    looks: dict[str, list[TopicDetails]] = field(default_factory=dict)
    """At the topics that stand out."""
    devices: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each bookie, the device behind each of its volumes."""
    last_words: dict[str, str] = field(default_factory=dict)
    """The end of the log of each pod that has crashed."""
    unread: list[str] = field(default_factory=list)

    @property
    def topics(self) -> dict[str, Topic]:
        return {name: topic for topics in self.brokers.values() for name, topic in topics.items()}

    @property
    def flows(self) -> Flows:
        return flows_of(self.topics)

    @property
    def slow_bookies(self) -> dict[str, str]:
        return {name: found for name, samples in sorted(self.bookies.items()) if (found := trouble(*samples))}
