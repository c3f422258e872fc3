"""One cluster's guard. It has a loop of its own, because an overload cannot wait for a pass."""

import asyncio
import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import datetime, timedelta
from functools import partial

from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.topics import Topics
from pulsar_operator.api.guard import Episode, GuardReport, GuardStatus, Held, Rate, is_topic
from pulsar_operator.api.observation import Observation
from pulsar_operator.controllers.background import job, repeat
from pulsar_operator.controllers.cap_writer import CapWriter
from pulsar_operator.controllers.guard_orders import Orders, orders_for
from pulsar_operator.controllers.guard_record import GuardRecord
from pulsar_operator.controllers.senses import Senses
from pulsar_operator.controllers.storage_holds import StorageHolds
from pulsar_operator.guard.caps import guard_targets, lowest_caps
from pulsar_operator.guard.decision import LONGEST_HOLD, State, decide
from pulsar_operator.guard.explanation import NAMED, status_of
from pulsar_operator.kube.client import Kube

EAGER_SECONDS, CALM_SECONDS, LONGEST_CALM_SECONDS = 0.5, 2, 20
CALM_STEPS_PER_SECOND = 25
"""For all clusters together."""
AT_ONCE, NOW_AND_THEN = timedelta(), timedelta(seconds=10)
MOST_STORED_CULPRITS = 200
# Each write frees a message, and those of all topics at once would be an overload of their own.
STEPS_FOR_ALL_TOPICS = 8


def _to_store(episode: Episode | None, stored: Episode | None) -> Episode | None:
    """Enough to go on after a restart. It is not rewritten for each small step."""

    def gist(each: Episode | None) -> object:
        return each and (each.since, each.throttle and (each.throttle.began, each.throttle.cap.bit_length()))

    if gist(episode) == gist(stored):
        return stored
    if not episode or not (throttle := episode.throttle):
        return episode
    return episode.but(throttle=throttle.but(culprits=dict([*throttle.culprits.items()][:MOST_STORED_CULPRITS])))


def _resumed(episode: Episode | None, now: datetime) -> Episode | None:
    """Nothing is known about the time in which no operator watched."""
    if not episode or not (throttle := episode.throttle):
        return episode and episode.but(harmed=now)
    fresh = throttle.but(culprits=dict.fromkeys(throttle.culprits, now), changed=now, harmed_since=None)
    return episode.but(harmed=now, throttle=fresh)


class _Guard:
    def __init__(
        self, kube: Kube, pulsar: Pulsar, seen: Observation, clock: Callable[[], datetime], nudge: Callable[[], None]
    ) -> None:
        self._pulsar, self._clock = pulsar, clock
        self._record = GuardRecord(kube, seen.names, seen.objects["ConfigMap"].get(seen.names.guard_record))
        self._state = State(_resumed(self._record.held.episode, clock()))
        self.senses, self.writer = Senses(pulsar, clock, nudge), CapWriter(self._record, clock)
        # Sick bookies can hold up a topic's policy for long, and must hold up nothing else.
        self._jobs = {name: job(clock) for name in ("namespaces", "topics", "record")}
        self._holds = StorageHolds(pulsar, self._record, clock)
        self._short_since = self._record.held.short_since

    def stop(self) -> None:
        self.senses.stop()
        self._holds.stop()
        for each in self._jobs.values():
            each.drop()

    def compare_record(self, seen: Observation) -> None:
        self._record.compare(seen.objects["ConfigMap"].get(seen.names.guard_record))

    def _limits(self, orders: Orders) -> dict[str, int]:
        return self._record.held.limits if orders.limits is None else orders.limits

    def _targets(self) -> tuple[set[str], int]:
        if not self._state.episode or not (throttle := self._state.episode.throttle):
            return set(), 0
        targets = guard_targets(throttle, self.writer.placed, self._clock())
        is_unreachable = any(not is_topic(target) for target in targets & self.writer.failing)
        return targets | ({""} if is_unreachable else set()), throttle.cap

    def _holds_recovery(self, orders: Orders) -> bool:
        now, until, since = self._clock(), orders.recovery_paused_until, self._short_since
        return bool((until and now < until) or (self._state.episode and since and now - since < LONGEST_HOLD))

    def report(self, orders: Orders) -> GuardReport:
        (targets, _), episode = self._targets(), self._state.episode
        status = (
            status_of(episode, targets) if episode else GuardStatus(state="Watching" if orders.is_enabled else "Off")
        )
        pending = sorted(self.writer.failing.intersection(self._limits(orders)))[:NAMED]
        return GuardReport(
            status.but(pending_limits=pending or None),
            self._state.holds_work(self._clock()),
            self._holds_recovery(orders),
            min(filter(None, (self._limits(orders).get(""), "" in targets and status.bytes_per_second)), default=None),
        )

    def _note_shortage(self, orders: Orders) -> None:
        if orders.lacks_copies is False:
            self._short_since = None
        elif orders.lacks_copies and self._state.episode:
            self._short_since = self._short_since or self._clock()

    def _with_state(self, orders: Orders, held: Held) -> Held:
        episode = _to_store(self._state.episode, held.episode)
        return held.but(limits=self._limits(orders), episode=episode, short_since=self._short_since)

    def step(self, api: Topics, orders: Orders) -> None:
        if orders.is_enabled:
            self._state = decide(self._state, self.senses.read(api, orders, bool(self._state.episode)))
        else:
            self._state = State()
            self.senses.stop()
        self._note_shortage(orders)
        self._holds.hold_recovery(orders, self._holds_recovery(orders))
        self._holds.hold_compaction(orders, self._state.holds_work(self._clock()))
        wanted = lowest_caps(self._limits(orders), *self._targets())
        wanted.pop("", None)
        due = self.writer.due(wanted) if orders.brokers and orders.inherited else []
        topics = [*filter(is_topic, due)]
        if self._targets()[0]:
            topics = topics[: math.ceil(len(wanted) / STEPS_FOR_ALL_TOPICS)]
        for name, targets in (("namespaces", [each for each in due if not is_topic(each)]), ("topics", topics)):
            if targets:
                self._jobs[name].ask(partial(self.writer.write, api, orders, wanted, targets), AT_ONCE)
        if not self._record.is_sure or self._with_state(orders, self._record.held) != self._record.held:
            pause = NOW_AND_THEN if self._jobs["record"].failure else AT_ONCE
            self._jobs["record"].ask(partial(self._record.change, partial(self._with_state, orders)), pause)


class GuardWatch:
    def __init__(
        self,
        kube: Kube,
        pulsar: Pulsar,
        clock: Callable[[], datetime],
        wake: Callable[[], None],
        crowd: Callable[[], int],
    ) -> None:
        """`crowd` counts the clusters that are watched."""
        self._kube, self._pulsar, self._clock, self._wake, self._crowd = kube, pulsar, clock, wake, crowd
        self._orders: Orders | None = None
        self._guard: _Guard | None = None
        self._api: tuple[dict[str, bytes], Topics] | None = None
        self._session, self._due = AsyncExitStack(), asyncio.Event()
        self._reported = GuardReport()

    def follow(self, seen: Observation) -> GuardReport:
        earlier, self._orders = self._orders, orders_for(seen, self._orders) or self._orders
        if self._orders:
            self._guard = self._guard or _Guard(self._kube, self._pulsar, seen, self._clock, self._due.set)
            self._guard.compare_record(seen)
            self._reported = self._guard.report(self._orders)
        if self._orders != earlier:
            self._due.set()
        return self._reported

    async def take_as_theirs(self, target: str, rate: Rate | None) -> bool:
        return bool(self._guard and await self._guard.writer.take_as_theirs(target, rate))

    async def step(self) -> float | None:
        """Returns the seconds until the next one, or None if there is nothing to watch."""
        if not (orders := self._orders) or not (guard := self._guard):
            return None
        if not self._api or self._api[0] != orders.connection:
            guard.senses.stop()
            await self._session.aclose()
            api = self._pulsar.topics(orders.connection)
            self._api = orders.connection, await self._session.enter_async_context(api)
        guard.step(self._api[1], orders)
        if guard.report(orders) != self._reported:
            self._wake()
        if guard.senses.is_eager:
            return EAGER_SECONDS
        return min(max(CALM_SECONDS, self._crowd() / CALM_STEPS_PER_SECOND), LONGEST_CALM_SECONDS)

    def stop(self) -> None:
        if self._guard:
            self._guard.stop()

    async def run(self) -> None:
        async with self._session:
            await repeat(self.step, self._due)
