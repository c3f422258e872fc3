"""How much one broker can carry, and how many brokers a load needs."""

import math
from dataclasses import dataclass

from pulsar_operator.api.load import BrokerLoad, Bundle, Traffic

TARGET = 0.85
"""The share of its capacity that a broker is planned for."""
FULL = 0.97
# Far above any broker. While the capacity is unknown, it gives bundles their weight relative to each other.
_UNKNOWN_WORK = 1e8


@dataclass(frozen=True)
class Capacity:
    messages_out: float = math.inf
    """This and the next are the broker-wide dispatch limits."""
    bytes_out: float = math.inf
    work: float | None = None
    """What a broker carried when something else held it back."""

    def share(self, traffic: Traffic) -> float:
        return max(
            traffic.messages_out / self.messages_out,
            traffic.bytes_out / self.bytes_out,
            traffic.work / (self.work or _UNKNOWN_WORK),
        )

    def weight(self, bundle: Bundle) -> float:
        """An idle topic counts a little, so that brokers which start ahead of a peak get their part."""
        return self.share(bundle.demand) + self.share(Traffic(messages_out=0.1 * bundle.topic_count))

    def _pieces(self, bundle: Bundle) -> list[float]:
        """A large bundle can be split, but a partition never gets more than one broker."""
        if (share := self.share(bundle.demand)) <= TARGET / 4:
            return [share]
        return [min(self.share(demand), TARGET) for demand in bundle.busy_topics.values()]

    def brokers_for(self, brokers: list[BrokerLoad], fill: float, extra: float = 0) -> int:
        """The fewest brokers that carry this demand and `extra`, with none above `fill` on average."""
        pieces = [piece for broker in brokers for bundle in broker.bundles.values() for piece in self._pieces(bundle)]
        packed: list[float] = []
        for piece in sorted((piece for piece in pieces if piece > TARGET / 4), reverse=True):
            place = next((n for n, used in enumerate(packed) if used + piece <= FULL), len(packed))
            packed[place : place + 1] = [sum(packed[place : place + 1]) + piece]
        return max(len(packed), math.ceil((sum(pieces) + extra) / fill - 1e-9), 1)
