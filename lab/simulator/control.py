"""Stands in for Kubernetes and the operator's I/O, in the order of controllers/traffic.py and plan/brokers.py."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from lab.simulator.outcome import Moment, Outcome
from lab.simulator.pulsar import SUBSCRIPTION, Broker, Pulsar
from lab.simulator.scenario import Scenario
from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.load import History, Load
from pulsar_operator.api.stats import SubscriptionDetails
from pulsar_operator.health.bookies import BookieCheck
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.decision import Decision, Fleet, decide
from pulsar_operator.scaling.diagnosis import probe_result
from pulsar_operator.scaling.placement import Placement
from pulsar_operator.scaling.reading import Probes, Reader, topics_to_probe
from pulsar_operator.scaling.strain import needs_a_closer_look

REFRESH_SECONDS = 5
CALM_SECONDS = 30


def _details(backlog: float) -> SubscriptionDetails:
    return SubscriptionDetails(
        msg_backlog=round(backlog),
        msg_delayed=0,
        dispatch_throttled_msg_events_by_topic_limit=0,
        dispatch_throttled_bytes_events_by_topic_limit=0,
        dispatch_throttled_msg_events_by_subscription_limit=0,
        dispatch_throttled_bytes_events_by_subscription_limit=0,
    )


class _Operator:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.pulsar, self.outcome = scenario, Pulsar(scenario), Outcome()
        self.count, self.history, self.load = scenario.brokers, History(), Load(scenario.start, {})
        self.numbers = itertools.count(scenario.brokers)
        self.probes: Probes = {}
        self.bookies = BookieCheck()

    @property
    def now(self) -> datetime:
        return self.scenario.start + timedelta(seconds=self.pulsar.time)

    @property
    def brokers(self) -> list[Broker]:
        return list(self.pulsar.brokers.values())

    @property
    def fleet(self) -> Fleet:
        ready = list(filter(self.pulsar.is_ready, self.brokers))
        without_room = sum(broker.started is None for broker in self.brokers)
        return Fleet(
            count=self.count,
            serving=frozenset(broker.name for broker in ready if not broker.leaving),
            starting=len(self.brokers) - len(ready) - without_room,
            without_room=without_room,
            changing=any(broker.leaving or not broker.joined for broker in ready),
            limits=Capacity(self.scenario.dispatch_limit),
        )

    def read(self) -> None:
        reader = Reader(self.now, self.scenario.policy.backlog_seconds, REFRESH_SECONDS, self.probes)
        self.load, self.probes = reader.read(self.pulsar.samples(), self.load), {}

    def look_closer(self) -> bool:
        for broker in self.load.brokers.values():
            topics = topics_to_probe(broker)
            for lag in (lag for lag in broker.lags if lag.topic in topics):
                self.probes[lag.topic, SUBSCRIPTION] = probe_result(_details(lag.messages), lag.probe, self.now)
        if is_suspect := needs_a_closer_look(self.load):
            self.bookies.note({"bookie-0": self.pulsar.bookie_sample()}, self.now)
            self.load = replace(self.load, slow_bookies=self.bookies.slow)
        else:
            self.bookies = BookieCheck()
        return is_suspect

    def relocate(self, steps: Sequence[Move | Split]) -> None:
        for step in steps:
            self.pulsar.take(step)
            self.outcome.moves += isinstance(step, Move)
            self.outcome.splits += isinstance(step, Split)
        if steps:
            self.read()

    def schedule_pods(self) -> None:
        while len(self.brokers) < self.count:
            broker = Broker(next(self.numbers))
            self.pulsar.brokers[broker.name] = broker
        while len(self.brokers) > self.count and not self.pulsar.is_ready(self.brokers[-1]):
            self.pulsar.brokers.popitem()
        for place, broker in enumerate(self.brokers):
            if broker.started is None and place < self.scenario.room(self.pulsar.time):
                broker.started = self.pulsar.time
            if broker.leaving and len(self.brokers) <= self.count:
                broker.leaving = broker.joined = False

    def remove_newest(self, capacity: Capacity) -> None:
        leaver = self.brokers[-1]
        leaver.leaving = True
        if not leaver.bundles:
            self.pulsar.brokers.popitem()
        elif leaver.name in self.load.brokers:
            self.relocate(Placement(self.load, capacity, self.fleet.serving).empty(leaver.name))

    def fill(self, capacity: Capacity) -> None:
        fleet, newcomers = self.fleet, {broker.name for broker in self.brokers if not broker.joined}
        moves, filled = Placement(self.load, capacity, fleet.serving, fleet.starting).welcome(newcomers)
        self.relocate(moves)
        for name in filled:
            self.pulsar.brokers[name].joined = True

    def act(self, decision: Decision) -> None:
        self.count, self.history = decision.count, decision.history
        self.schedule_pods()
        if len(self.brokers) > self.count:
            self.remove_newest(decision.capacity)
        elif self.fleet.changing:
            self.fill(decision.capacity)
        else:
            self.relocate(decision.steps)

    def moment(self, decision: Decision, seconds: float) -> Moment:
        pulsar = self.pulsar
        return Moment(
            pulsar.time,
            seconds,
            decision.count,
            decision.recommended,
            decision.reason,
            frozenset(lag.cause for lag in decision.lags),
            pods=sum(broker.started is not None for broker in self.brokers),
            arrivals=[sum(each.rate_in for each in b.partitions) for b in filter(pulsar.is_ready, self.brokers)],
            backlog=sum(each.backlog for each in pulsar.partitions),
            lag_seconds=max(each.backlog / (each.rate_in or 1) for each in pulsar.partitions),
        )

    def is_calm(self, decision: Decision) -> bool:
        """A long step must hide neither a change of brokers nor the start of a surge."""
        fleet, time, rate = self.fleet, self.pulsar.time, self.scenario.rate
        rates = [rate(time + ahead) for ahead in range(-CALM_SECONDS, CALM_SECONDS + 1, REFRESH_SECONDS)]
        is_level = max(rates) <= 1.05 * min(rates)
        return is_level and not (decision.steps or fleet.starting or fleet.changing)

    def run(self) -> Outcome:
        seconds = REFRESH_SECONDS
        while self.pulsar.time < self.scenario.seconds:
            self.pulsar.advance(seconds)
            self.read()
            is_urgent = self.look_closer()
            decision = decide(self.scenario.policy, self.fleet, self.load, self.history, self.now)
            self.outcome.moments.append(self.moment(decision, seconds))
            self.act(decision)
            seconds = CALM_SECONDS if not is_urgent and self.is_calm(decision) else REFRESH_SECONDS
        self.outcome.refused = self.pulsar.refused
        return self.outcome


def simulate(scenario: Scenario) -> Outcome:
    return _Operator(scenario).run()
