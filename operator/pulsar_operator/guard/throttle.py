"""How fast the topics that cause an overload may publish. A deep cut empties the queues; then the rate grows."""

import math
from datetime import timedelta

from pulsar_operator.api.guard import Throttle
from pulsar_operator.guard.vitals import Vitals
from pulsar_operator.health.flows import Flows

STEP = timedelta(seconds=5)
FORGIVEN_AFTER = timedelta(seconds=30)
FIRST_CUT, RESUMED, LATER_CUT = 0.25, 0.55, 0.6
# Storage that takes this much more than the budget is working off its queues.
DRAINING = 1.2
URGENT_SECONDS = 0.8
# One slow message says little about what the storage can take.
CEILING_KEPT = 0.85
# Between these shares of a ceiling that was met twice, the budget grows slowly.
NEAR_CEILING = (0.7, 1.1)
SLOW_GROWTH, FAST_GROWTH = 0.04, 0.3
PUSHING = 0.5
LEAST_CAP = 64 << 10
# A capped connection is not read until its last message is paid for, and clients give up on a silent one.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 4, 10


def fair_share(budget: float, others: list[float], culprits: int) -> float:
    """The cap at which all topics together publish `budget`. Culprits take all that they get."""
    sharers = len(others) + culprits
    for rate in sorted(others):
        if rate * sharers >= budget:
            break
        budget, sharers = budget - rate, sharers - 1
    return budget / sharers


def _shared_out(throttle: Throttle, flows: Flows) -> Throttle:
    size = max((flows[name].message_size for name in throttle.culprits if name in flows), default=throttle.message_size)
    others = [flow.rate for name, flow in flows.items() if name not in throttle.culprits]
    least = max(LEAST_CAP, size / LONGEST_PAUSE_SECONDS)
    least_budget = least * len(throttle.culprits) + sum(min(rate, least) for rate in others)
    budget = max(throttle.budget, least_budget)
    cap = math.ceil(fair_share(budget, others, len(throttle.culprits)))
    return throttle.but(budget=budget, cap=cap, message_size=round(size))


def begin(vitals: Vitals, heavy: set[str]) -> Throttle:
    """Clients are waiting, so what gets through now is all that the storage can take."""
    now, ceiling = vitals.now, max(vitals.stored, sum(flow.rate for flow in vitals.flows.values()))
    first = Throttle(
        budget=FIRST_CUT * ceiling,
        ceiling=ceiling,
        cap=0,
        culprits=dict.fromkeys(heavy, now),
        began=now,
        changed=now,
        harmed_since=now,
        message_size=0,
    )
    shared, heaviest = _shared_out(first, vitals.flows), max(vitals.flows[name].weight for name in heavy)
    # Brokers that have not renewed their statistics yet may hide more culprits, who get the same cap.
    most = max(FIRST_CUT * heaviest, shared.message_size / FIRST_PAUSE_SECONDS, LEAST_CAP)
    return shared.but(cap=min(shared.cap, math.ceil(most)))


def _grown(throttle: Throttle, slack: float) -> float:
    """Large messages lengthen the wait well before the ceiling, so it sets the pace. Small ones give no warning."""
    low, high = (share * throttle.ceiling for share in NEAR_CEILING)
    fast = throttle.budget * (1 + FAST_GROWTH * slack)
    if not throttle.has_met_ceiling or throttle.budget >= high:
        return fast
    return max(min(fast, low), throttle.budget * (1 + SLOW_GROWTH * slack))


def _harmed(throttle: Throttle, vitals: Vitals) -> Throttle:
    now, budget = vitals.now, throttle.budget
    if not throttle.harmed_since:
        ceiling = max(budget, CEILING_KEPT * throttle.ceiling)
        has_met = throttle.has_met_ceiling or budget >= NEAR_CEILING[0] * throttle.ceiling
        # A cut would first add to the queue, so it waits to see whether the harm lasts or grows.
        return throttle.but(ceiling=ceiling, has_met_ceiling=has_met, changed=now, harmed_since=now)
    if throttle.harmed_since == throttle.began:
        # The first reading of a flood covers only a part of its period.
        throttle = throttle.but(ceiling=max(throttle.ceiling, vitals.stored))
    patience = 2 * STEP if throttle.changed == throttle.began and vitals.stored > DRAINING * budget else STEP
    is_urgent = throttle.began != throttle.changed == throttle.harmed_since and (vitals.wait or 0) > URGENT_SECONDS
    is_due = is_urgent or now - throttle.changed >= patience
    return throttle.but(budget=LATER_CUT * budget, changed=now) if is_due else throttle


def _rebudgeted(throttle: Throttle, vitals: Vitals, is_harmful: bool, slack: float) -> Throttle:
    if is_harmful:
        return _harmed(throttle, vitals)
    if throttle.harmed_since == throttle.began:
        return throttle.but(budget=RESUMED * throttle.ceiling, changed=vitals.now, harmed_since=None)
    if vitals.now - throttle.changed < STEP:
        return throttle
    grown = throttle.but(budget=_grown(throttle, slack), changed=vitals.now) if slack > 0 else throttle
    return grown.but(harmed_since=None)


def adjust(throttle: Throttle, vitals: Vitals, is_harmful: bool, slack: float) -> Throttle | None:
    """None once no topic has pushed against the cap for a while. `slack` is 1 where nobody waits at all."""
    now = vitals.now
    pushing = (name for name, flow in vitals.flows.items() if flow.weight >= PUSHING * throttle.cap)
    culprits = {name: time for name, time in throttle.culprits.items() if is_harmful or now - time < FORGIVEN_AFTER}
    if not (culprits := culprits | dict.fromkeys(pushing, now)):
        return None
    after = _shared_out(_rebudgeted(throttle, vitals, is_harmful, slack).but(culprits=culprits), vitals.flows)
    # Each new cap lets every producer send one message for free, so a queue drains sooner under a steady one.
    is_steady = is_harmful and after.changed == throttle.changed and after.cap > throttle.cap / 2
    return after.but(cap=throttle.cap) if is_steady else after
