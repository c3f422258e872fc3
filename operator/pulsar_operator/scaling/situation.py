"""What one decision starts from."""

from dataclasses import dataclass, field
from datetime import datetime

from pulsar_operator.api.autoscale import Autoscale
from pulsar_operator.api.load import Load, Traffic
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.schedules import scheduled_brokers
from pulsar_operator.scaling.strain import find_strain


@dataclass(frozen=True)
class Fleet:
    count: int
    """The brokers that should run, before this decision."""
    serving: frozenset[str]
    starting: int = 0
    without_room: int = 0
    changing: bool = False
    """Brokers are being replaced, emptied or filled."""
    is_guarded: bool = False
    """The overload guard holds the load down."""
    revision: str | None = None
    limits: Capacity = field(default_factory=Capacity)
    storage_trouble: str | None = None


class Situation:
    def __init__(self, policy: Autoscale, fleet: Fleet, load: Load, now: datetime) -> None:
        self.policy, self.fleet, self.load, self.now = policy, fleet, load, now
        self.brokers = list(load.brokers.values())
        self.silent = sorted(fleet.serving - load.brokers.keys())
        self.is_settled = bool(self.brokers) and all(each.settled for each in self.brokers)
        self.is_complete = self.is_settled and not self.silent
        self.strain = find_strain(load, fleet.limits, policy.backlog_seconds, fleet.storage_trouble)
        self.demand = Traffic.total([broker.demand for broker in self.brokers])
        self.delivered = Traffic.total([broker.delivered for broker in self.brokers])
        self.scheduled = scheduled_brokers(policy.schedules, now)
        self.floor = min(max(policy.min, self.scheduled), policy.max)

    @property
    def output(self) -> float:
        """What more brokers should raise: dispatch, or else the work for each share of CPU or memory."""
        pressure = max((broker.pressure or 0 for broker in self.brokers), default=0)
        return self.delivered.work_out if self.strain.by_backlog else self.delivered.work / (pressure or 1)

    @property
    def is_strained(self) -> bool:
        return bool(self.strain.short or self.strain.flat_out or self.strain.bookies)

    @property
    def busy_topics(self) -> int:
        return sum(len(bundle.busy_topics) for broker in self.brokers for bundle in broker.bundles.values())
