"""The number of brokers, and the cheapest cure for a strain: move bundles, split one, add brokers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.autoscale import Autoscale
from pulsar_operator.api.fields import duration
from pulsar_operator.api.load import History, Lag, Load, Traffic, Trial
from pulsar_operator.scaling.capacity import FULL, TARGET, Capacity
from pulsar_operator.scaling.placement import Placement
from pulsar_operator.scaling.schedules import scheduled_brokers
from pulsar_operator.scaling.strain import Strain, find_strain

MOST_GROWTH = 4
CPU_TARGET = 0.7
CAPACITY_KEPT = timedelta(hours=36)
# Added brokers have helped if the output rose by this part of what they could add.
LEAST_HELP = 0.25
RECOVERED = 1.25
CALM = timedelta(minutes=1)
TOLERATED_GAP = timedelta(seconds=90)
# The CPU figures show a scale-in only after this long.
SCALE_IN_PAUSE = timedelta(seconds=130)
MOST_REGRETS = 3
REGRET_KEPT = timedelta(hours=3)


@dataclass(frozen=True)
class Fleet:
    count: int
    """The brokers that should run, before this decision."""
    serving: frozenset[str]
    starting: int = 0
    without_room: int = 0
    changing: bool = False
    """Brokers are being replaced, emptied or filled."""
    revision: str | None = None
    limits: Capacity = field(default_factory=Capacity)
    storage_trouble: str | None = None


@dataclass(frozen=True)
class Decision:
    count: int
    recommended: int
    reason: str
    message: str
    history: History
    capacity: Capacity
    steps: Sequence[Move | Split] = ()
    lags: Sequence[Lag] = ()
    demand: float | None = None


class _Autoscaler:
    """One decision in the making."""

    def __init__(self, policy: Autoscale, fleet: Fleet, load: Load, history: History, now: datetime) -> None:
        self.policy, self.fleet, self.load, self.history, self.now = policy, fleet, load, history, now
        self.brokers = list(load.brokers.values())
        self.silent = sorted(fleet.serving - load.brokers.keys())
        self.is_complete = bool(self.brokers) and not self.silent and all(each.settled for each in self.brokers)
        self.strain: Strain = find_strain(load, fleet.limits, policy.backlog_seconds, fleet.storage_trouble)
        self.demand = Traffic.total([broker.demand for broker in self.brokers]).work
        self.scheduled = scheduled_brokers(policy.schedules, now)
        self.floor = min(max(policy.min, self.scheduled), policy.max)

    def remember(self, **changes: object) -> None:
        self.history = replace(self.history, **changes)  # type: ignore[arg-type]

    @property
    def capacity(self) -> Capacity:
        return replace(self.fleet.limits, work=self.history.capacity)

    @property
    def output(self) -> float:
        """What more brokers should raise: dispatch, or else the work for each share of CPU or memory."""
        delivered = Traffic.total([broker.delivered for broker in self.brokers])
        pressure = max((broker.pressure or 0 for broker in self.brokers), default=0)
        return delivered.work_out if self.strain.by_backlog else delivered.work / (pressure or 1)

    def learn(self) -> None:
        history, strain, now = self.history, self.strain, self.now
        is_outdated = history.revision not in (None, self.fleet.revision)
        if is_outdated or now - (history.capacity_time or now) > CAPACITY_KEPT:
            self.remember(capacity=None, capacity_time=None, trial=None, stuck_at=None)
        self.remember(revision=self.fleet.revision)
        if strain.short or strain.flat_out or strain.bookies:
            self.remember(strained_at=now)
        elif self.is_complete and now - (history.strained_at or now) >= CALM:
            self.remember(trial=None, stuck_at=None)
            carried = sum(broker.delivered.work for broker in self.brokers) / len(self.brokers)
            if self.history.capacity and carried > self.history.capacity:
                self.remember(capacity=carried, capacity_time=now)
        if history.stuck_at and strain.short and self.is_complete and self.output > RECOVERED * history.stuck_at:
            self.remember(stuck_at=None)
        if strain.ceiling and not self.history.stuck_at:
            self.remember(capacity=strain.ceiling, capacity_time=now)

    def judge_trial(self, trial: Trial) -> None:
        """Once the added brokers carry their part, and the strain is still there."""
        could_add = self.fleet.count / trial.count_before - 1
        if trial.by_backlog == self.strain.by_backlog and self.output < trial.output_before * (
            1 + LEAST_HELP * could_add
        ):
            # The limit is one that all brokers share, so it says nothing about one of them.
            self.remember(stuck_at=max(self.output, 1), capacity=None, capacity_time=None)
        self.remember(trial=None)

    def needed(self, fill: float, extra: float = 0) -> int:
        """A broker that does not answer is taken to be full."""
        return self.capacity.brokers_for(self.brokers, fill, extra) + len(self.silent)

    def to_relieve(self, has_cheaper_cure: bool) -> int:
        """The brokers that the strain calls for, which is never fewer than there are."""
        fleet, strain, trial = self.fleet, self.strain, self.history.trial
        if not strain.short or self.history.stuck_at:
            return fleet.count
        if trial and len(fleet.serving) > trial.count_before:
            if has_cheaper_cure or not self.is_complete or fleet.changing or fleet.starting:
                return fleet.count
            self.judge_trial(trial if len(fleet.serving) >= fleet.count else replace(trial, output_before=0))
            if self.history.stuck_at:
                return fleet.count
        tight = self.needed(FULL, self.capacity.share(Traffic.total(strain.catch_up)))
        if tight <= fleet.count and (has_cheaper_cure or fleet.starting or fleet.changing):
            return fleet.count
        most = min(MOST_GROWTH * len(fleet.serving), self.busy_topics + len(self.silent))
        return max(fleet.count, min(max(tight, self.needed(TARGET)), most))

    @property
    def busy_topics(self) -> int:
        return sum(len(bundle.busy_topics) for broker in self.brokers for bundle in broker.bundles.values())

    @property
    def patience(self) -> timedelta:
        return duration(self.policy.scale_in_after) * (1 << self.history.regrets)

    def note_need(self, relieving: int) -> int:
        """Returns the most brokers that were needed during `scaleInAfter`."""
        fleet, history, now, strain = self.fleet, self.history, self.now, self.strain
        cpus = [broker.cpu for broker in self.brokers]
        if self.is_complete and None not in cpus:
            needed = max(self.needed(TARGET), math.ceil(sum(filter(None, cpus)) / CPU_TARGET))
            needs = [min(needed, fleet.count)]
            self.remember(known_at=now)
        else:
            needs = []
        is_blind = not history.known_at or now - history.known_at > TOLERATED_GAP
        if is_blind or strain.short or strain.flat_out or strain.bookies:
            needs.append(relieving)
        if history.regretted_at and now - history.regretted_at > REGRET_KEPT:
            self.remember(regrets=0, regretted_at=None)
        recent = {count: time for count, time in history.needed_at.items() if now - time < self.patience}
        self.remember(needed_at=recent | dict.fromkeys(needs, now))
        return max(self.history.needed_at, default=fleet.count)

    def note_scale_out(self) -> None:
        history, now = self.history, self.now
        if not history.trial:
            self.remember(trial=Trial(len(self.fleet.serving), self.output, self.strain.by_backlog))
        if history.scaled_in_at and now - history.scaled_in_at < 3 * self.patience:
            self.remember(regrets=min(history.regrets + 1, MOST_REGRETS), regretted_at=now, scaled_in_at=None)

    @property
    def may_scale_in(self) -> bool:
        history, fleet = self.history, self.fleet
        pause = min(duration(self.policy.scale_in_after), SCALE_IN_PAUSE)
        has_paused = not history.scaled_in_at or self.now - history.scaled_in_at >= pause
        return has_paused and history.known_at == self.now and not fleet.changing and not fleet.starting

    def next_count(self, recommended: int, relieving: int) -> int:
        count = self.fleet.count
        if self.policy.mode == "Recommend":
            return count
        if min(relieving, self.policy.max) > count:
            self.note_scale_out()
            return recommended
        if recommended < count and self.may_scale_in:
            self.remember(scaled_in_at=self.now)
            count -= 1
        return min(max(count, self.floor), self.policy.max)

    def decide(self) -> Decision:
        fleet, policy = self.fleet, self.policy
        self.learn()

        def cures(starting: int) -> Sequence[Move | Split]:
            placement = Placement(self.load, self.capacity, fleet.serving, starting)
            return placement.relieve(self.strain.strained) if self.strain.strained else []

        relieving = self.to_relieve(bool(cures(fleet.starting)))
        recommended = min(max(self.note_need(relieving), relieving if self.strain.short else 0, self.floor), policy.max)
        count = self.next_count(recommended, relieving)
        steps = [] if fleet.changing else cures(fleet.starting + max(count - fleet.count, 0))
        reason, message = self.explain(count, recommended, relieving, steps)
        return Decision(
            count,
            recommended,
            reason,
            message,
            self.history,
            self.capacity,
            steps if policy.mode == "Auto" else (),
            self.strain.lags,
            self.demand if self.brokers and not self.silent else None,
        )

    @property
    def figures(self) -> str:
        strain = self.strain
        symptom = "cannot keep up with consumers" if strain.by_backlog else "ran short of CPU or direct memory"
        share = sum(self.capacity.share(broker.demand) for broker in self.brokers)
        return f"{', '.join(sorted(strain.short)[:3])} {symptom}, and the demand would fill {share:.1f} brokers"

    def explain(self, count: int, recommended: int, relieving: int, steps: Sequence[Move | Split]) -> tuple[str, str]:
        fleet, strain, most = self.fleet, self.strain, self.policy.max
        target = count if self.policy.mode == "Auto" else recommended
        change = f"from {fleet.count} to {target} brokers"
        outcomes = (
            (min(relieving, most) > fleet.count, "ScaleOut", f"Scale {change}: {self.figures}"),
            (target > fleet.count and self.scheduled >= target, "Schedule", f"Scale {change} for a scheduled peak"),
            (target > fleet.count or fleet.count > most, "Bounds", f"Scale {change}, to be within min and max"),
            (target < fleet.count, "ScaleIn", f"Scale {change}: {recommended} can carry the load"),
            (
                fleet.without_room,
                "NoRoom",
                f"Kubernetes has no room for {fleet.without_room} of {fleet.count} brokers: add nodes or quota",
            ),
            (strain.bookies, "BookiesSlow", f"More brokers would not help, because {strain.bookies}"),
            (
                self.history.stuck_at and strain.flat_out | bool(strain.short),
                "NotHelping",
                "The brokers added last did not raise the throughput, so no more are added. "
                "Look for a limit that all brokers share: their nodes, the network, or the bookies' disks",
            ),
            (relieving > most, "AtMaximum", f"{self.figures}: raise spec.brokers.autoscale.max to {relieving}"),
            (fleet.starting or fleet.changing, "Changing", "Brokers are starting, or handing over their bundles"),
            (steps or strain.short, "Rebalance", "Spreading the load over the brokers that there are is enough"),
            (
                self.silent or not self.brokers,
                "NoData",
                f"No statistics from {', '.join(self.silent[:3]) or 'brokers'}",
            ),
            (strain.flat_out, "CatchingUp", "The brokers are working off their backlog quickly enough"),
            (self.scheduled >= count > self.policy.min, "Schedule", f"Keeping {count} brokers for a scheduled peak"),
        )
        steady = ("Steady", "The brokers keep up with what consumers take")
        return next(((reason, message) for applies, reason, message in outcomes if applies), steady)


def decide(policy: Autoscale, fleet: Fleet, load: Load | None, history: History, now: datetime) -> Decision:
    return _Autoscaler(policy, fleet, load or Load(now, {}), history, now).decide()
