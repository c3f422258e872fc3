"""Which bundle goes where, and where one is split."""

import itertools
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.load import Bundle, Load
from pulsar_operator.scaling.capacity import FULL, TARGET, Capacity

MOVES_AT_ONCE = 32
# Even a failed move disturbs clients, so a broker that takes no bundles is not offered every one.
MOST_FAILED_MOVES = 4
REST = timedelta(minutes=2)
# In shares of the mean load: a gap worth closing, what a move must take off the fuller broker, a bundle worth moving.
TOLERANCE = 0.1
LEAST_GAIN = 0.03
LEAST_WEIGHT = 0.002
LEAST_PART = 0.05


def _split(bundle: Bundle, broker: str, capacity: Capacity) -> Split | None:
    """Between the two topics that halve its load. A topic's place in the range is the CRC-32 of its name."""
    topics = sorted((zlib.crc32(name.encode()), capacity.share(demand)) for name, demand in bundle.busy_topics.items())
    below = list(itertools.accumulate(share for _, share in topics))
    cuts = [
        (min(share, below[-1] - share), (low + high + 1) // 2)
        for share, ((low, _), (high, _)) in zip(below, itertools.pairwise(topics), strict=False)
        if low < high
    ]
    smaller, position = max(cuts, default=(0, 0))
    return Split(bundle.name, broker, position) if smaller and smaller >= LEAST_PART * below[-1] else None


@dataclass(frozen=True)
class Placement:
    load: Load
    capacity: Capacity
    serving: Collection[str]
    """Brokers that may be given bundles."""
    starting: int = 0
    """Their part is kept for them, so that no bundle moves twice."""

    @cached_property
    def _weighed(self) -> dict[str, list[tuple[float, Bundle]]]:
        return {
            name: [(self.capacity.weight(bundle), bundle) for bundle in broker.bundles.values()]
            for name, broker in sorted(self.load.brokers.items())
        }

    def _totals(self) -> dict[str, float]:
        return {name: sum(weight for weight, _ in own) for name, own in self._weighed.items() if name in self.serving}

    def _movable(self, broker: str) -> list[tuple[float, Bundle]]:
        """The heaviest first."""
        free = (pair for pair in self._weighed[broker] if pair[1].name not in self.load.stuck)
        return sorted(free, key=lambda pair: pair[0], reverse=True)

    def _even_out(
        self, sources: Collection[str], destinations: Collection[str], may_move: Callable[[Bundle], bool]
    ) -> tuple[list[Move], dict[str, float]]:
        """The moves, and each broker's load after them and after those to starting brokers."""
        coming = dict.fromkeys(map(str, range(self.starting)), 0.0)
        totals = self._totals() | coming
        takers = [name for name in totals if name in destinations or name in coming]
        givers = {
            name: [(weight, bundle) for weight, bundle in self._movable(name) if may_move(bundle)]
            for name in totals
            if name in sources
        }
        mean, moves = sum(totals.values()) / (len(totals) or 1), list[Move]()
        while givers and takers and len(moves) < MOVES_AT_ONCE:
            source, destination = max(givers, key=totals.__getitem__), min(takers, key=totals.__getitem__)
            gap = totals[source] - totals[destination]
            fitting = [pair for pair in givers[source] if LEAST_WEIGHT * mean < pair[0] <= gap - LEAST_GAIN * mean]
            if gap <= TOLERANCE * mean or not fitting:
                del givers[source]
                continue
            ideal = min(totals[source] - mean, mean - totals[destination])
            weight, bundle = min(fitting, key=lambda pair: abs(pair[0] - ideal))
            givers[source] = [pair for pair in givers[source] if pair[1] is not bundle]
            totals[source] -= weight
            totals[destination] += weight
            if destination not in coming:
                moves.append(Move(bundle.name, bundle.sample_topic, source, destination))
        return moves, totals

    def _first_split(self, broker: str, above: float) -> list[Split]:
        large = (bundle for weight, bundle in self._movable(broker) if weight > above)
        return list(itertools.islice(filter(None, (_split(bundle, broker, self.capacity) for bundle in large)), 1))

    def empty(self, broker: str) -> list[Move]:
        totals, moves = self._totals(), []
        for weight, bundle in self._movable(broker)[:MOVES_AT_ONCE] if totals else []:
            destination = min(totals, key=totals.__getitem__)
            totals[destination] += weight
            moves.append(Move(bundle.name, bundle.sample_topic, broker, destination))
        # The lightest goes first, because it may have to warm its destination up.
        return moves[::-1]

    def fill(self, newcomers: Collection[str]) -> list[Move]:
        others = [name for name in self.serving if name not in newcomers]
        moves, _ = self._even_out(others, newcomers, lambda _: True)
        return moves

    def welcome(self, newcomers: Collection[str]) -> tuple[list[Move], set[str]]:
        """The next moves to the newcomers that answer. Once there are none, those newcomers have joined."""
        answering = self.load.brokers.keys() & newcomers
        moves = self.fill(answering) if answering and len(self.load.stuck) < MOST_FAILED_MOVES else []
        return moves, set() if moves else answering

    def relieve(self, strained: Collection[str]) -> list[Move] | list[Split]:
        """Split what no broker could carry, else move, else split what is too coarse to move."""
        if splits := [split for broker in strained for split in self._first_split(broker, above=FULL)]:
            return splits

        def has_rested(bundle: Bundle) -> bool:
            return not bundle.moved_at or self.load.time - bundle.moved_at > REST

        if moves := self._even_out(strained, self.serving, has_rested)[0]:
            return moves
        _, totals = self._even_out(strained, self.serving, lambda _: True)
        emptiest, mean = min(totals.values(), default=0), sum(totals.values()) / (len(totals) or 1)
        coarse = (name for name in strained if totals.get(name, 0) - emptiest > 2 * (1 - TARGET) * mean)
        return [split for broker in coarse for split in self._first_split(broker, above=TOLERANCE * mean)]
