"""When the guard steps in, and when it lets go."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pulsar_operator.api.guard import Episode, Throttle
from pulsar_operator.guard import throttle as throttles
from pulsar_operator.guard.vitals import Vitals
from pulsar_operator.health.flows import heavy_topics

HARMFUL_SECONDS = 0.5
# At 30 s brokers give up on a bookie, and change ensembles.
DANGEROUS_SECONDS = 10.0
# With no topic to blame, it takes this much before background work is held back.
SLOW_SECONDS = 1.0
BLAMELESS_AFTER = timedelta(seconds=10)
QUIET = timedelta(seconds=30)
FUTILE_AFTER = timedelta(seconds=90)
EXCUSED_FOR = timedelta(minutes=30)
LONGEST_HOLD = timedelta(minutes=15)


@dataclass(frozen=True)
class State:
    episode: Episode | None = None
    slow_since: datetime | None = None
    tolerance: float = HARMFUL_SECONDS
    """The wait that is blamed on no topic. It is higher for a while after caps have not helped."""
    tolerant_until: datetime | None = None

    def holds_work(self, now: datetime) -> bool:
        return bool(self.episode and now - self.episode.since < LONGEST_HOLD)


def _is_harmful(state: State, vitals: Vitals, heavy: set[str]) -> bool:
    """Producers that only wait for each other lose nothing that a cap could give back."""
    wait = vitals.wait or 0
    has_bystander = not heavy.issuperset(vitals.flows)
    is_at_stake = has_bystander or vitals.is_endangered or wait >= DANGEROUS_SECONDS
    return wait > HARMFUL_SECONDS and is_at_stake and bool(vitals.signs or state.episode)


def _throttle(state: State, vitals: Vitals, heavy: set[str], is_harmful: bool) -> Throttle | None:
    is_blamed = is_harmful and (vitals.wait or 0) > state.tolerance
    if state.episode and state.episode.throttle:
        slack = 0 if vitals.wait is None else 1 - vitals.wait / (state.tolerance / 2)
        is_alone = heavy.issuperset(vitals.flows) and not is_harmful
        is_tolerated = state.tolerance > HARMFUL_SECONDS and not is_blamed
        return throttles.adjust(state.episode.throttle, vitals, is_blamed, 1 if is_alone or is_tolerated else slack)
    return throttles.begin(vitals, heavy) if is_blamed and heavy else None


def _with_tolerance(state: State, vitals: Vitals) -> State:
    has_recovered = vitals.wait is not None and vitals.wait < HARMFUL_SECONDS / 2
    if state.tolerant_until and (has_recovered or vitals.now >= state.tolerant_until):
        return replace(state, tolerance=HARMFUL_SECONDS, tolerant_until=None)
    return state


def decide(state: State, vitals: Vitals) -> State:
    state, now, earlier, wait = _with_tolerance(state, vitals), vitals.now, state.episode, vitals.wait or 0
    heavy = heavy_topics(vitals.flows).union(earlier.throttle.culprits if earlier and earlier.throttle else ())
    is_harmful = _is_harmful(state, vitals, heavy)
    is_slow = is_harmful and wait > SLOW_SECONDS
    state = replace(state, slow_since=(state.slow_since or now) if is_slow else None)
    throttle = _throttle(state, vitals, heavy, is_harmful)
    if throttle and throttle.harmed_since and now - throttle.harmed_since >= FUTILE_AFTER:
        # The storage is this slow without them, so only a longer wait is their doing.
        tolerance = max(2 * wait, 2 * HARMFUL_SECONDS)
        state, throttle = replace(state, tolerance=tolerance, tolerant_until=now + EXCUSED_FOR), None
    if not earlier:
        has_lasted = state.slow_since and now - state.slow_since >= BLAMELESS_AFTER
        episode = Episode(since=now, harmed=now, wait=wait, signs=vitals.signs, throttle=throttle)
        return replace(state, episode=episode if throttle or has_lasted else None)
    episode = earlier.but(throttle=throttle, harmed=now if is_harmful else earlier.harmed)
    if bool(throttle) != bool(earlier.throttle) and is_harmful:
        episode = episode.but(wait=wait, signs=vitals.signs or earlier.signs)
    return replace(state, episode=episode if throttle or now - episode.harmed < QUIET else None)
