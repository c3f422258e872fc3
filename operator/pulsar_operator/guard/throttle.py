"""How fast the topics that cause an overload may publish. A deep cut empties the queues; then the rate grows."""

import math
from datetime import timedelta

from pulsar_operator.api.guard import Throttle
from pulsar_operator.guard.vitals import Vitals
from pulsar_operator.health.flows import Flows

STEP = timedelta(seconds=5)
FORGIVEN_AFTER = timedelta(seconds=30)
FIRST_CUT, LATER_CUT = 0.4, 0.7
# One slow message says little about what the storage can take.
CEILING_KEPT = 0.85
# Between these shares of the ceiling, the budget grows slowly.
NEAR_CEILING = (0.5, 1.1)
SLOW_GROWTH, FAST_GROWTH = 1.03, 1.4
PUSHING = 0.5
LEAST_CAP = 64 << 10
# A capped connection is not read until its last message is paid for, and clients give up on a silent one.
LONGEST_PAUSE_SECONDS = 10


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
    return _shared_out(first, vitals.flows)


def _grown(throttle: Throttle) -> float:
    low, high = (share * throttle.ceiling for share in NEAR_CEILING)
    if throttle.budget < low:
        return min(FAST_GROWTH * throttle.budget, low)
    return throttle.budget * (SLOW_GROWTH if throttle.budget < high else FAST_GROWTH)


def _rebudgeted(throttle: Throttle, vitals: Vitals, is_harmful: bool, has_slack: bool) -> Throttle:
    now, is_due = vitals.now, vitals.now - throttle.changed >= STEP
    if is_harmful and not throttle.harmed_since:
        budget, ceiling = LATER_CUT * throttle.budget, max(throttle.budget, CEILING_KEPT * throttle.ceiling)
        return throttle.but(budget=budget, ceiling=ceiling, changed=now, harmed_since=now)
    if is_harmful:
        # The first reading of a flood covers only a part of its period.
        ceiling = max(throttle.ceiling, vitals.stored) if throttle.harmed_since == throttle.began else throttle.ceiling
        cut = {"budget": LATER_CUT * throttle.budget, "changed": now} if is_due else {}
        return throttle.but(ceiling=ceiling, **cut)
    if has_slack and is_due:
        return throttle.but(budget=_grown(throttle), changed=now, harmed_since=None)
    return throttle.but(harmed_since=None) if is_due else throttle


def adjust(throttle: Throttle, vitals: Vitals, is_harmful: bool, has_slack: bool) -> Throttle | None:
    """None once no topic has pushed against the cap for a while."""
    now = vitals.now
    pushing = (name for name, flow in vitals.flows.items() if flow.weight >= PUSHING * throttle.cap)
    culprits = {name: time for name, time in throttle.culprits.items() if is_harmful or now - time < FORGIVEN_AFTER}
    if not (culprits := culprits | dict.fromkeys(pushing, now)):
        return None
    return _shared_out(_rebudgeted(throttle, vitals, is_harmful, has_slack).but(culprits=culprits), vitals.flows)
