"""Messages as a fluid: what brokers accept and dispatch, and what they and the bookies report of it."""

import itertools
import math
import random
import zlib
from dataclasses import dataclass, field

from lab.simulator.scenario import Scenario
from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.stats import BookieSample, BrokerSample, Consumer, Requests, Subscription, Topic

SUBSCRIPTION = "readers"
MESSAGE_BYTES = 1024
IDLE_CPU = 0.05
CPU_PERIOD = 60
MOVE_SECONDS = 1
# Producers cannot starve dispatch of CPU altogether.
DISPATCH_CPU = 0.25


@dataclass
class Partition:
    index: int
    name: str
    weight: float
    backlog: float = 0
    rate_in: float = 0
    rate_out: float = 0
    consumer_limit: float = math.inf
    just_moved: bool = False


@dataclass
class Broker:
    number: int
    started: float | None = None
    """None while there is no room for its pod."""
    joined: bool = False
    leaving: bool = False
    bundles: dict[str, list[Partition]] = field(default_factory=dict)
    statistics: dict[str, dict[str, Topic]] = field(default_factory=dict)
    cpu: float | None = None
    cpu_seconds: float = 0
    period_seconds: float = 0

    @property
    def name(self) -> str:
        return f"broker-{self.number}"

    @property
    def partitions(self) -> list[Partition]:
        return [partition for bundle in self.bundles.values() for partition in bundle]


def _share_fairly(partitions: list[Partition], budget: float) -> None:
    """Cuts dispatch to `budget`. A partition that wants less than an equal part gets all that it wants."""
    if sum(partition.rate_out for partition in partitions) <= budget:
        return
    for served, partition in enumerate(sorted(partitions, key=lambda each: each.rate_out)):
        partition.rate_out = min(partition.rate_out, budget / (len(partitions) - served))
        budget -= partition.rate_out


def _divide(namespace: str, bounds: list[int], partitions: list[Partition]) -> dict[str, list[Partition]]:
    return {
        f"{namespace}/0x{low:08x}_0x{high:08x}": [
            each for each in partitions if low <= zlib.crc32(each.name.encode()) < high
        ]
        for low, high in itertools.pairwise(bounds)
    }


class Pulsar:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.random = scenario, random.Random(scenario.seed)
        self.time, self.refused = 0.0, 0.0
        self._requests = Requests(0, 0, 0)
        weights = scenario.weights or [1] * len(scenario.topics)
        self.partitions = [Partition(n, name, weights[n] / sum(weights)) for n, name in enumerate(scenario.topics)]
        first = [Broker(n, started=-math.inf, joined=True) for n in range(scenario.brokers)]
        self.brokers = {broker.name: broker for broker in first}
        namespace = scenario.topics[0].partition("://")[2].rpartition("/")[0]
        bounds = [n * (2**32 // scenario.bundles) for n in range(scenario.bundles)] + [2**32 - 1]
        loaded = [(name, inside) for name, inside in _divide(namespace, bounds, self.partitions).items() if inside]
        for broker, (name, inside) in zip(itertools.cycle(first), loaded):
            broker.bundles[name] = inside

    def _offer(self, partition: Partition, rate: float, seconds: float) -> None:
        scenario = self.scenario
        partition.rate_in = rate * partition.weight * max(self.random.gauss(1, scenario.noise), 0)
        partition.consumer_limit = scenario.consumer_limit(partition.index, self.time)
        partition.rate_out = min(partition.rate_in + partition.backlog / seconds, partition.consumer_limit)

    def _limit(self, broker: Broker, seconds: float) -> None:
        scenario, partitions = self.scenario, broker.partitions
        offered, wanted = sum(each.rate_in for each in partitions), sum(each.rate_out for each in partitions)
        accepted = min(offered, scenario.cpu_limit - min(wanted, DISPATCH_CPU * scenario.cpu_limit))
        if accepted < offered:
            self.refused += (offered - accepted) * seconds
            for partition in partitions:
                partition.rate_in *= accepted / offered
                partition.rate_out = min(partition.rate_out, partition.rate_in + partition.backlog / seconds)
        budget = accepted / 2 if scenario.slow_bookies(self.time) else math.inf
        _share_fairly(partitions, min(budget, scenario.dispatch_limit, scenario.cpu_limit - accepted))

    def _statistics(self, partition: Partition) -> Topic:
        is_full = partition.rate_out >= partition.consumer_limit
        is_full ^= self.random.random() < self.scenario.permit_noise
        consumers = [Consumer(available_permits=0 if is_full else 1000, avg_messages_per_entry=1)]
        subscription = Subscription(
            msg_backlog=round(partition.backlog),
            msg_rate_out=partition.rate_out,
            consumers=consumers if partition.consumer_limit else [],
            type="Shared",
        )
        return Topic(
            msg_rate_in=partition.rate_in,
            msg_throughput_in=partition.rate_in * MESSAGE_BYTES,
            msg_rate_out=partition.rate_out,
            msg_throughput_out=partition.rate_out * MESSAGE_BYTES,
            subscriptions={SUBSCRIPTION: subscription},
            backlog_size=round(partition.backlog * MESSAGE_BYTES),
        )

    def _refresh(self, broker: Broker, seconds: float) -> None:
        broker.statistics = {
            name: {each.name: self._statistics(each) for each in bundle} for name, bundle in broker.bundles.items()
        }
        work = sum(each.rate_in + each.rate_out for each in broker.partitions)
        broker.cpu_seconds += seconds * (IDLE_CPU + (1 - IDLE_CPU) * work / self.scenario.cpu_limit)
        broker.period_seconds += seconds
        if broker.period_seconds >= CPU_PERIOD:
            broker.cpu = broker.cpu_seconds / broker.period_seconds
            broker.cpu_seconds = broker.period_seconds = 0

    def advance(self, seconds: float) -> None:
        scenario, rate = self.scenario, self.scenario.rate(self.time + seconds / 2)
        for partition in self.partitions:
            self._offer(partition, rate, seconds)
        for broker in self.brokers.values():
            self._limit(broker, seconds)
        _share_fairly(self.partitions, scenario.shared_limit(self.time))
        for partition in self.partitions:
            if partition.just_moved:
                partition.rate_out *= 1 - MOVE_SECONDS / seconds
                partition.just_moved = False
            partition.backlog = max(partition.backlog + (partition.rate_in - partition.rate_out) * seconds, 0)
        for broker in self.brokers.values():
            if broker.started is not None:
                self._refresh(broker, seconds)
        done, milliseconds = rate * seconds, 400 if scenario.slow_bookies(self.time) else 3
        self._requests = Requests(self._requests.done + done, self._requests.milliseconds + done * milliseconds, 1)
        self.time += seconds

    def is_ready(self, broker: Broker) -> bool:
        return broker.started is not None and self.time - broker.started >= self.scenario.start_seconds

    def samples(self) -> dict[str, BrokerSample]:
        memory = 0.97 if self.scenario.slow_bookies(self.time) else 0.2
        return {
            name: BrokerSample(
                frozenset(broker.bundles),
                broker.statistics,
                round(self.time),
                broker.cpu,
                memory,
                self.time - (broker.started or 0),
            )
            for name, broker in self.brokers.items()
            if self.is_ready(broker) and not self.scenario.is_silent(broker.number, self.time)
        }

    def bookie_sample(self) -> BookieSample:
        return BookieSample(self._requests, self._requests, pushes_back=False)

    def take(self, step: Move | Split) -> None:
        """The statistics show it only after the next refresh."""
        if isinstance(step, Move):
            partitions = self.brokers[step.source].bundles.pop(step.bundle)
            self.brokers[step.destination].bundles[step.bundle] = partitions
            for partition in partitions:
                partition.just_moved = True
            return
        bundles, (namespace, _, span) = self.brokers[step.owner].bundles, step.bundle.rpartition("/")
        low, high = (int(bound, 16) for bound in span.split("_"))
        bundles |= _divide(namespace, [low, step.position, high], bundles.pop(step.bundle))
