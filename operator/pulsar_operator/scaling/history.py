"""What the autoscaler learns: a broker's capacity, whether added brokers helped, and how many were needed."""

from dataclasses import replace
from datetime import timedelta

from pulsar_operator.api.fields import duration
from pulsar_operator.api.load import History, Trial
from pulsar_operator.scaling.situation import Situation

CAPACITY_KEPT = timedelta(hours=36)
# Added brokers have helped if the output rose by this part of what they could add.
LEAST_HELP = 0.25
RECOVERED = 1.25
CALM = timedelta(minutes=1)
TOLERATED_GAP = timedelta(seconds=90)
SILENCE_PATIENCE = timedelta(minutes=2)
MOST_REGRETS = 3
REGRET_KEPT = timedelta(hours=3)


def _patience(history: History, seen: Situation) -> timedelta:
    return duration(seen.policy.scale_in_after) * (1 << history.regrets)


def learn(history: History, seen: Situation) -> History:
    strain, now = seen.strain, seen.now
    is_outdated = history.revision not in (None, seen.fleet.revision)
    if is_outdated or now - (history.capacity_time or now) > CAPACITY_KEPT:
        history = replace(history, capacity=None, capacity_time=None, trial=None, stuck_at=None)
    if seen.is_strained:
        history = replace(history, strained_at=now)
    elif seen.is_settled and now - (history.strained_at or now) >= CALM:
        history = replace(history, trial=None, stuck_at=None)
        carried = seen.delivered.work / len(seen.brokers)
        if seen.is_complete and history.capacity and carried > history.capacity:
            history = replace(history, capacity=carried, capacity_time=now)
    # A silent broker can only hide output, so a rise among the others is real.
    is_comparable = strain.short and seen.is_settled
    if history.stuck_at and is_comparable and (strain.at_dispatch_limit or seen.output > RECOVERED * history.stuck_at):
        history = replace(history, stuck_at=None)
    if strain.ceiling and not history.stuck_at:
        history = replace(history, capacity=strain.ceiling, capacity_time=now)
    return replace(history, revision=seen.fleet.revision)


def judge_trial(history: History, trial: Trial, seen: Situation) -> History:
    """Once the added brokers that found room carry their part, and the strain is still there."""
    if not trial.silent_before.issuperset(seen.silent):
        # The output has lost a part that it had before. After a while the trial ends without a verdict.
        since = trial.postponed_at or seen.now
        return replace(
            history, trial=replace(trial, postponed_at=since) if seen.now - since < SILENCE_PATIENCE else None
        )
    least = 1 + LEAST_HELP * (len(seen.fleet.serving) / trial.count_before - 1)
    # Producers that have sped up meanwhile can take all that was added, and leave dispatch where it was.
    has_helped = seen.output >= least * trial.output_before or seen.delivered.work >= least * trial.work_before
    if has_helped or seen.strain.at_dispatch_limit or trial.by_backlog != seen.strain.by_backlog:
        return replace(history, trial=None)
    # The limit is one that all brokers share, so it says nothing about one of them.
    return replace(history, trial=None, stuck_at=max(seen.output, 1), capacity=None, capacity_time=None)


def note_need(history: History, seen: Situation, measured: int | None, relieving: int) -> History:
    """Keeps the counts that were needed during `scaleInAfter`. `measured` is None while figures are missing."""
    now, needs = seen.now, [] if measured is None else [measured]
    if seen.is_strained or not history.known_at or now - history.known_at > TOLERATED_GAP:
        needs.append(relieving)
    if history.regretted_at and now - history.regretted_at > REGRET_KEPT:
        history = replace(history, regrets=0, regretted_at=None)
    since = now - _patience(history, seen)
    needed_at = {count: time for count, time in history.needed_at.items() if time > since} | dict.fromkeys(needs, now)
    return replace(history, needed_at=needed_at, known_at=history.known_at if measured is None else now)


def note_scale_out(history: History, seen: Situation) -> History:
    if history.scaled_in_at and seen.now - history.scaled_in_at < 3 * _patience(history, seen):
        regrets = min(history.regrets + 1, MOST_REGRETS)
        history = replace(history, regrets=regrets, regretted_at=seen.now, scaled_in_at=None)
    trial = Trial(
        len(seen.fleet.serving), seen.output, seen.delivered.work, seen.strain.by_backlog, frozenset(seen.silent)
    )
    return replace(history, trial=history.trial or trial)
