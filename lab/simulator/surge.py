"""One surge, in figures that a real cluster can be compared with."""

import math
from dataclasses import dataclass

from lab.simulator.control import simulate
from lab.simulator.scenario import Scenario
from pulsar_operator.api.autoscale import Autoscale

SURGE_AT = 10
SURGE_SECONDS = 1200


@dataclass(frozen=True)
class Prediction:
    brokers: int
    """The count once the surge is carried, before any scale-in."""
    seconds_to_decide: float
    """From the start of the surge to the first scale-out. Infinite if there is none."""
    seconds_to_fall: float
    """From the start of the surge to the peak of the total backlog."""


def predict_surge(
    topics: list[str],
    bundles: int,
    policy: Autoscale,
    brokers: int,
    dispatch_limit: int,
    rate_before: float,
    rate_after: float,
    start_seconds: float,
) -> Prediction:
    """The rates are totals, spread evenly over `topics`. The times are good to one refresh, which is 5 s."""
    outcome = simulate(
        Scenario(
            policy=policy,
            seconds=SURGE_AT + SURGE_SECONDS,
            rate=lambda time: rate_before if time < SURGE_AT else rate_after,
            topics=topics,
            bundles=bundles,
            brokers=brokers,
            dispatch_limit=dispatch_limit,
            start_seconds=start_seconds,
        )
    )
    surge = outcome.between(SURGE_AT, math.inf)
    decided = next((moment.time for moment in surge if moment.reason == "ScaleOut"), math.inf)
    peak = max(surge, key=lambda moment: moment.backlog)
    return Prediction(max(moment.count for moment in surge), decided - SURGE_AT, peak.time - SURGE_AT)
