"""Which brokers cannot keep up, and the final cause of each backlog."""

import statistics
from dataclasses import dataclass, field, replace

from pulsar_operator.api.load import BrokerLoad, Cause, Lag, Load, Traffic
from pulsar_operator.scaling.capacity import Capacity
from pulsar_operator.scaling.diagnosis import REFRESHES_KEPT

HIGH_PRESSURE = 0.85
# What counts as a broker's whole capacity. It is planned for TARGET of that, which stays well under HIGH_PRESSURE.
FULL_PRESSURE = 0.9
# A broker that is flat out holds up more than a corner of its traffic.
LEAST_PART = 0.2
AT_LIMIT, NEAR_LIMIT = 0.8, 0.5
CATCH_UP_SECONDS = 120
# However long the backlog, a drain at half again the arrival rate is enough.
MOST_CATCH_UP = 0.5


@dataclass
class Strain:
    lags: list[Lag] = field(default_factory=list)
    """Those past `backlogSeconds`, and those that brokers will let pass it; the worst first."""
    strained: list[str] = field(default_factory=list)
    """Brokers that should give up load."""
    short: list[str] = field(default_factory=list)
    """Those of them that more brokers would relieve."""
    ceilings: list[float] = field(default_factory=list)
    """The work at which they gave out, where no dispatch limit explains it."""
    catch_up: list[Traffic] = field(default_factory=list)
    """Dispatch beyond the arrival rate, to bring their backlogs under `backlogSeconds`."""
    limited: set[str] = field(default_factory=set)
    """Brokers that are at their dispatch limit."""
    by_backlog: bool = False
    flat_out: bool = False
    """Some broker dispatches all that it can, though that may be enough."""
    bookies: str | None = None
    """What is wrong with the bookies, if brokers would otherwise be to blame."""

    @property
    def ceiling(self) -> float | None:
        return statistics.mean(self.ceilings) if self.ceilings else None

    @property
    def at_dispatch_limit(self) -> bool:
        """Each short broker is held back by a limit of its own, so another one is sure to help."""
        return bool(self.short) and self.limited.issuperset(self.short)


def is_pressed(broker: BrokerLoad) -> bool:
    return (broker.pressure or 0) >= HIGH_PRESSURE and broker.delivered.messages_in > 0


def _catch_up(lags: list[Lag], limit: float) -> Traffic:
    messages = size = 0.0
    for lag in lags:
        if lag.seconds and lag.seconds > limit:
            part = min((lag.seconds - limit) / CATCH_UP_SECONDS, MOST_CATCH_UP)
            messages += part * lag.arrival.messages_out
            size += part * lag.arrival.bytes_out
    return Traffic(messages_out=messages, bytes_out=size)


def _is_held_up(lag: Lag) -> bool:
    return lag.pressing and lag.cause is Cause.BROKERS


def _is_flat_out(broker: BrokerLoad, at_limit: bool) -> bool:
    if not any(map(_is_held_up, broker.lags)):
        return False
    waiting = sum(lag.arrival.work for lag in broker.lags if lag.cause in (Cause.BROKERS, Cause.UNKNOWN))
    return at_limit or waiting >= LEAST_PART * broker.demand.work_out


def _with_granularity(broker: BrokerLoad, capacity: Capacity) -> list[Lag]:
    lags = []
    for bundle in broker.bundles.values():
        is_hot = capacity.share(bundle.demand) > 1
        for lag in filter(_is_held_up, bundle.lags):
            if is_hot:
                is_alone_too_much = capacity.share(bundle.busy_topics.get(lag.topic, Traffic())) > 1
                lag = lag._replace(cause=Cause.HOT_PARTITION if is_alone_too_much else Cause.HOT_BUNDLE)
            lags.append(lag)
    return lags


def _add_broker(strain: Strain, name: str, broker: BrokerLoad, limits: Capacity, limit: float) -> list[Lag]:
    """Returns its backlogs that brokers cause."""
    delivered = broker.delivered
    # The limiter lets bursts through and then pauses, so one refresh can show far less than the limit.
    is_throttled = any(lag.probe and lag.probe.at_broker_limit for lag in broker.lags)
    at_limit = limits.share(delivered) >= AT_LIMIT or (is_throttled and limits != Capacity())
    best = max((delivered.work, *broker.recent_work))
    # A broker that is starved of something else still hits its limit in bursts.
    best_out = delivered.work_out + best - delivered.work
    if at_limit and limits.share(delivered) * best_out >= NEAR_LIMIT * delivered.work_out:
        strain.limited.add(name)
    ceilings = [delivered.work * FULL_PRESSURE / (broker.pressure or 1)] if is_pressed(broker) else []
    is_short, lags = bool(ceilings), []
    if _is_flat_out(broker, at_limit):
        capacity = limits if at_limit else replace(limits, work=best)
        lags = _with_granularity(broker, capacity)
        curable = [lag for lag in lags if lag.cause is not Cause.HOT_PARTITION]
        catch_up = _catch_up(curable, limit)
        # One partition that lags alone says nothing about the broker, and would lag on any other.
        is_shared = bool(curable) or len({lag.topic for lag in lags}) > 1
        strain.flat_out |= is_shared
        if broker.settled and broker.demand.work_out + catch_up.work_out > delivered.work_out:
            strain.strained.append(name)
            strain.by_backlog = True
            strain.catch_up.append(catch_up)
            ceilings += [best] if is_shared and not at_limit and best else []
            is_short |= is_shared
    if is_short and broker.settled:
        strain.short.append(name)
        strain.strained += [name] if name not in strain.strained else []
        strain.ceilings += [min(ceilings)] if ceilings else []
    return lags


def find_strain(load: Load, limits: Capacity, limit: float, storage_trouble: str | None) -> Strain:
    strain = Strain()
    slow = next((f"{bookie} {what}" for bookie, what in sorted((load.slow_bookies or {}).items())), None)
    trouble = storage_trouble or slow
    for name, broker in load.brokers.items():
        blamed: list[Lag] = []
        if trouble:
            blamed = [lag._replace(cause=Cause.BOOKIES) for lag in filter(_is_held_up, broker.lags)]
            strain.bookies = trouble if blamed or is_pressed(broker) else strain.bookies
        elif load.slow_bookies is not None:
            blamed = _add_broker(strain, name, broker, limits, limit)
        others = (lag for lag in broker.lags if not (blamed and _is_held_up(lag)))
        late = (lag for lag in others if lag.seconds is None or lag.seconds >= limit)
        strain.lags += blamed
        strain.lags += [lag._replace(cause=Cause.UNKNOWN) if lag.cause is Cause.BROKERS else lag for lag in late]
    strain.lags.sort(key=lambda lag: -lag.messages)
    return strain


def _may_be_held_up(lag: Lag) -> bool:
    """A cause that stayed unknown for several refreshes, or on a topic at a standstill, is not about to show."""
    is_open = lag.cause is Cause.UNKNOWN and lag.seconds is not None and lag.unexplained < REFRESHES_KEPT
    return lag.pressing and (lag.cause is Cause.BROKERS or is_open)


def needs_a_closer_look(load: Load) -> bool:
    """While this is false, the bookies need not be asked, and no decision is urgent."""
    return any(is_pressed(broker) or any(map(_may_be_held_up, broker.lags)) for broker in load.brokers.values())
