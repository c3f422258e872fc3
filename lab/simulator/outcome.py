"""What a simulation leaves behind."""

import itertools
from dataclasses import dataclass, field

from pulsar_operator.api.load import Cause


@dataclass(frozen=True)
class Moment:
    time: float
    seconds: float
    """The length of the step that ends here."""
    count: int
    recommended: int
    reason: str
    causes: frozenset[Cause]
    pods: int
    """Those that take up a node: starting, serving or leaving."""
    arrivals: list[float]
    """The rate on each broker that is ready."""
    backlog: float
    lag_seconds: float
    """Of the subscription that is furthest behind."""


@dataclass
class Outcome:
    moments: list[Moment] = field(default_factory=list)
    moves: int = 0
    splits: int = 0
    refused: float = 0
    """Messages that producers could not publish."""

    def between(self, start: float, end: float) -> list[Moment]:
        return [moment for moment in self.moments if start <= moment.time <= end]

    def at(self, time: float) -> Moment:
        return next(moment for moment in self.moments if moment.time >= time)

    @property
    def last(self) -> Moment:
        return self.moments[-1]

    @property
    def counts(self) -> list[int]:
        """Each count that was decided on, in turn."""
        return [count for count, _ in itertools.groupby(moment.count for moment in self.moments)]

    @property
    def reasons(self) -> set[str]:
        return {moment.reason for moment in self.moments}

    @property
    def broker_hours(self) -> float:
        return sum(moment.pods * moment.seconds for moment in self.moments) / 3600

    def seconds_behind(self, limit: float) -> float:
        return sum(moment.seconds for moment in self.moments if moment.lag_seconds > limit)
