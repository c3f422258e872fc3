"""What happens to a simulated cluster. Times are seconds from its start, and rates are messages a second."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from pulsar_operator.api.autoscale import Autoscale

HOUR = 3600
DAY = 24 * HOUR


@dataclass(frozen=True, kw_only=True)
class Scenario:
    policy: Autoscale
    seconds: float
    rate: Callable[[float], float]
    """Of all producers together."""
    topics: list[str]
    """Full names, in one namespace. Each has one subscription."""
    bundles: int
    brokers: int
    seed: int = 0
    start: datetime = datetime(2026, 1, 5, tzinfo=UTC)
    weights: list[float] | None = None
    """Each topic's part of the rate. Without them, the parts are equal."""
    noise: float = 0
    """The standard deviation of a topic's rate in one step, as a part of that rate."""
    permit_noise: float = 0
    """How often a slow consumer shows free permits, and a quick one shows none."""
    dispatch_limit: float = math.inf
    """Of one broker. The autoscaler is told of it."""
    cpu_limit: float = math.inf
    """The messages in and out that fill one broker's CPU. The autoscaler has to find it."""
    start_seconds: float = 45
    shared_limit: Callable[[float], float] = lambda _: math.inf
    """On what all brokers dispatch together."""
    slow_bookies: Callable[[float], bool] = lambda _: False
    room: Callable[[float], float] = lambda _: math.inf
    """For how many pods."""
    consumer_limit: Callable[[int, float], float] = lambda _topic, _time: math.inf
    """By the topic's index. At 0, no consumer is connected."""
    is_silent: Callable[[int, float], bool] = lambda _broker, _time: False
    """By the order in which brokers were created. A silent one works, but gives no statistics."""


def topic_names(count: int, name: str = "events") -> list[str]:
    return [f"persistent://public/default/{name}-partition-{n}" for n in range(count)]


def two_peaks(highest: float) -> Callable[[float], float]:
    """A tenth of `highest`, with bell curves to 80% at noon and 100% at 19:00, whose standard deviation is an hour."""

    def rate(time: float) -> float:
        noon, evening = (math.exp(-((time % DAY / HOUR - hour) ** 2) / 2) for hour in (12, 19))
        return highest * (0.1 + 0.7 * noon + 0.9 * evening)

    return rate
