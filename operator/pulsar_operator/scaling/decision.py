"""The number of brokers, and the cheapest cure for a strain: move bundles, split one, add brokers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.autoscale import Autoscale
from pulsar_operator.api.fields import duration
from pulsar_operator.api.load import History, Lag, Load, Traffic
from pulsar_operator.scaling.capacity import FULL, TARGET, Capacity
from pulsar_operator.scaling.explanation import explain_change, explain_no_change
from pulsar_operator.scaling.history import judge_trial, learn, note_need, note_scale_out
from pulsar_operator.scaling.placement import Placement
from pulsar_operator.scaling.situation import Fleet, Situation

__all__ = ["Decision", "Fleet", "decide"]

MOST_GROWTH = 4
CPU_TARGET = 0.75
# The CPU figures show a scale-in only after this long.
SCALE_IN_PAUSE = timedelta(seconds=130)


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

    def __init__(self, seen: Situation, history: History) -> None:
        self.seen, self.policy, self.fleet, self.strain = seen, seen.policy, seen.fleet, seen.strain
        self.history = learn(history, seen)

    @property
    def capacity(self) -> Capacity:
        return replace(self.fleet.limits, work=self.history.capacity)

    def needed(self, fill: float, extra: float = 0) -> int:
        """A broker that does not answer is taken to be full."""
        return self.capacity.brokers_for(self.seen.brokers, fill, extra) + len(self.seen.silent)

    def cures(self, starting: int) -> Sequence[Move | Split]:
        if not self.strain.strained or self.fleet.changing:
            return []
        return Placement(self.seen.load, self.capacity, self.fleet.serving, starting).relieve(self.strain.strained)

    def to_relieve(self, has_cheaper_cure: bool) -> int:
        """The brokers that the strain calls for, which is never fewer than there are."""
        seen, fleet, trial = self.seen, self.fleet, self.history.trial
        if not self.strain.short or self.history.stuck_at:
            return fleet.count
        is_help_coming = has_cheaper_cure or fleet.starting or fleet.changing
        if trial and len(fleet.serving) > trial.count_before:
            if is_help_coming or not seen.is_settled:
                return fleet.count
            self.history = judge_trial(self.history, trial, seen)
            if self.history.trial or self.history.stuck_at:
                return fleet.count
        tight = self.needed(FULL, self.capacity.share(Traffic.total(self.strain.catch_up)))
        if tight <= fleet.count and is_help_coming:
            return fleet.count
        most = min(MOST_GROWTH * len(fleet.serving), seen.busy_topics + len(seen.silent))
        return max(fleet.count, min(max(tight, self.needed(TARGET)), most))

    def to_keep(self) -> int | None:
        """How many of the present brokers the load needs. None while figures are missing."""
        cpus = [broker.cpu for broker in self.seen.brokers]
        if not self.seen.is_complete or None in cpus:
            return None
        return min(max(self.needed(TARGET), math.ceil(sum(filter(None, cpus)) / CPU_TARGET)), self.fleet.count)

    @property
    def may_scale_in(self) -> bool:
        history, fleet, now = self.history, self.fleet, self.seen.now
        pause = min(duration(self.policy.scale_in_after), SCALE_IN_PAUSE)
        has_paused = not history.scaled_in_at or now - history.scaled_in_at >= pause
        return has_paused and history.known_at == now and not (fleet.changing or fleet.starting or fleet.is_guarded)

    def next_count(self, recommended: int, relieving: int) -> int:
        count = self.fleet.count
        if min(relieving, self.policy.max) > count:
            self.history = note_scale_out(self.history, self.seen)
            return recommended
        if recommended < count and self.may_scale_in:
            self.history = replace(self.history, scaled_in_at=self.seen.now)
            count -= 1
        return min(max(count, self.seen.floor), self.policy.max)

    def decide(self) -> Decision:
        seen, fleet, is_automatic = self.seen, self.fleet, self.policy.mode == "Auto"
        steps = self.cures(fleet.starting)
        relieving = self.to_relieve(bool(steps))
        self.history = note_need(self.history, seen, self.to_keep(), relieving)
        recommended = min(max(max(self.history.needed_at, default=fleet.count), seen.floor), self.policy.max)
        target = self.next_count(recommended, relieving) if is_automatic else recommended
        if is_automatic and target > fleet.count:
            steps = self.cures(fleet.starting + target - fleet.count)
        reason, message = (
            explain_change(seen, self.capacity, target, recommended)
            if target != fleet.count
            else explain_no_change(seen, self.capacity, relieving, bool(self.history.stuck_at), bool(steps))
        )
        return Decision(
            target if is_automatic else fleet.count,
            recommended,
            reason,
            message,
            self.history,
            self.capacity,
            steps if is_automatic else (),
            self.strain.lags,
            seen.demand.work if seen.brokers and not seen.silent else None,
        )


def decide(policy: Autoscale, fleet: Fleet, load: Load | None, history: History, now: datetime) -> Decision:
    return _Autoscaler(Situation(policy, fleet, load or Load(now, {}), now), history).decide()
