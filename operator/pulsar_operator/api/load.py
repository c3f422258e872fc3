"""The traffic on the brokers, and what the autoscaler remembers about it."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

BYTES_PER_MESSAGE = 16 << 10


class Cause(StrEnum):
    BROKERS = "Brokers"
    HOT_BUNDLE = "HotBundle"
    HOT_PARTITION = "HotPartition"
    BOOKIES = "Bookies"
    NO_CONSUMER = "NoConsumer"
    SLOW_CONSUMER = "SlowConsumer"
    UNACKNOWLEDGED = "Unacknowledged"
    REDELIVERY = "Redelivery"
    DELAYED = "DelayedDelivery"
    RATE_LIMIT = "RateLimit"
    UNKNOWN = "Unknown"


class Traffic(NamedTuple):
    """For each second."""

    messages_in: float = 0
    bytes_in: float = 0
    messages_out: float = 0
    bytes_out: float = 0

    @classmethod
    def total(cls, parts: list["Traffic"]) -> "Traffic":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def work_out(self) -> float:
        return self.messages_out + self.bytes_out / BYTES_PER_MESSAGE

    @property
    def work(self) -> float:
        return self.messages_in + self.bytes_in / BYTES_PER_MESSAGE + self.work_out


class Probe(NamedTuple):
    time: datetime
    times_throttled: int
    cause: Cause | None
    times_at_broker_limit: int = 0
    at_broker_limit: bool = False


class Lag(NamedTuple):
    """One subscription's backlog."""

    topic: str
    subscription: str
    cause: Cause
    messages: float
    seconds: float | None
    pressing: bool
    """It is past `backlogSeconds`, or soon will be."""
    arrival: Traffic
    """As the dispatch that would keep up with it."""
    starved: tuple[bool, ...]
    """Whether its consumers had no room for more, at each of the last refreshes."""
    probe: Probe | None
    may_be_brokers: bool
    unexplained: int = 0
    """For how many refreshes in a row it has been pressing without a known cause."""
    times_delivered: int = 0
    """For how many refreshes in a row its consumers have held most of it."""


@dataclass(frozen=True)
class Bundle:
    name: str
    topic_count: int
    sample_topic: str
    """Pulsar looks up topics, not bundles."""
    busy_topics: dict[str, Traffic]
    """The demand on each."""
    demand: Traffic
    """What its clients would publish and take, if brokers were no limit."""
    delivered: Traffic
    lags: list[Lag]
    moved_at: datetime | None = None


@dataclass(frozen=True)
class BrokerLoad:
    bundles: dict[str, Bundle]
    """Those that it owns, and that hold a loaded topic."""
    refresh: int
    changed_at: datetime | None
    """When it last gained or lost a bundle."""
    settled: bool
    """Its rates were taken wholly since then."""
    cpu: float | None
    pressure: float | None
    """How much of its CPU or direct memory it uses for these bundles, if that is known to last."""
    recent_memory: tuple[float, ...]
    cpu_work: float = 0
    """What it delivered, on average, in the minute that `cpu` covers."""
    work_since: tuple[float, ...] = ()
    """What it has delivered at each refresh since that minute."""
    recent_work: tuple[float, ...] = ()
    """What it delivered at each of the last refreshes with these bundles. One bad refresh is not its ceiling."""

    @cached_property
    def demand(self) -> Traffic:
        return Traffic.total([bundle.demand for bundle in self.bundles.values()])

    @cached_property
    def delivered(self) -> Traffic:
        return Traffic.total([bundle.delivered for bundle in self.bundles.values()])

    @cached_property
    def lags(self) -> list[Lag]:
        return [lag for bundle in self.bundles.values() for lag in bundle.lags]


@dataclass(frozen=True)
class Load:
    time: datetime
    brokers: dict[str, BrokerLoad]
    """By pod. One that did not answer is absent."""
    slow_bookies: dict[str, str] | None = None
    """What is wrong with each. None until they have been asked twice."""
    stuck: frozenset[str] = frozenset()
    """Bundles that could not be moved or split a moment ago."""


@dataclass(frozen=True)
class Trial:
    """Brokers were added, and it is not known yet whether that helped."""

    count_before: int
    output_before: float
    work_before: float
    by_backlog: bool
    silent_before: frozenset[str]
    """Brokers that the figures above leave out."""
    postponed_at: datetime | None = None
    """When it was first due to be judged, but another broker had fallen silent."""


@dataclass(frozen=True)
class History:
    """It is lost with the operator's process, but for what the status holds. Scale-in then waits afresh."""

    capacity: float | None = None
    capacity_time: datetime | None = None
    revision: str | None = None
    trial: Trial | None = None
    stuck_at: float | None = None
    strained_at: datetime | None = None
    needed_at: dict[int, datetime] = field(default_factory=dict)
    """When each number of brokers was last needed."""
    known_at: datetime | None = None
    scaled_in_at: datetime | None = None
    regrets: int = 0
    """How often, of late, a removed broker was soon needed again."""
    regretted_at: datetime | None = None
