"""Simulates a day with two peaks, and compares its broker-hours with a fixed cluster's and with the fewest possible."""

import math

import click

from benchmarks.figures import OPERATOR, record
from lab.simulator import Scenario, simulate, topic_names, two_peaks
from lab.simulator.scenario import DAY, HOUR
from pulsar_operator.api.autoscale import Autoscale

BROKER_RATE = 10_000
PEAK_RATE = 115_000
POLICY = Autoscale(min=2, max=16)
TOPICS = 96
# What the operator gives a namespace at this maximum.
BUNDLES = 64
NOISE = 0.05
CEILINGS = {"dispatch limit": (BROKER_RATE, math.inf), "CPU": (math.inf, 2 * BROKER_RATE)}


def foreseen_counts(scenario: Scenario) -> list[int]:
    """For each second. It starts brokers just in time, fills them to the brim, and balances them perfectly."""
    return [
        max(POLICY.min, math.ceil(max(map(scenario.rate, (time, time + scenario.start_seconds))) / BROKER_RATE))
        for time in range(DAY)
    ]


def day(seed: int, dispatch_limit: float, cpu_limit: float) -> Scenario:
    return Scenario(
        policy=POLICY,
        seconds=DAY,
        rate=two_peaks(PEAK_RATE),
        topics=topic_names(TOPICS, f"events{seed}"),
        bundles=BUNDLES,
        brokers=POLICY.min,
        seed=seed,
        noise=NOISE,
        permit_noise=NOISE,
        dispatch_limit=dispatch_limit,
        cpu_limit=cpu_limit,
    )


@click.command(help=__doc__)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--seeds", default=3, show_default=True, type=click.IntRange(min=1))
def main(first_seed: int, seeds: int) -> None:
    counts = foreseen_counts(day(first_seed, BROKER_RATE, math.inf))
    fixed, foreseen = max(counts) * DAY / HOUR, sum(counts) / HOUR
    click.echo(f"broker-hours: {fixed:.0f} fixed at the peak's {max(counts)} brokers, {foreseen:.1f} with foresight")
    for ceiling, limits in CEILINGS.items():
        for seed in range(first_seed, first_seed + seeds):
            outcome = simulate(day(seed, *limits))
            hours, late = outcome.broker_hours, outcome.seconds_behind(POLICY.backlog_seconds) / 60
            for side, value in ((OPERATOR, hours), ("a fixed cluster", fixed), ("foresight", foreseen)):
                record(f"A simulated day, {ceiling}, seed {seed}", "broker-hours", value, side)
            click.echo(
                f"{ceiling}, seed {seed}: {hours:.1f} broker-hours, {hours / fixed:.2f} of fixed, "
                f"{hours / foreseen:.2f} of foresight; {late:.1f} min above backlogSeconds, "
                f"at most {max(outcome.counts)} brokers, {len(outcome.counts) - 1} changes, "
                f"{outcome.moves} moves, {outcome.splits} splits"
            )


if __name__ == "__main__":
    main()
