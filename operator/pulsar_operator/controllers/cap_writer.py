"""Puts caps into Pulsar's publish rates, and the user's own rates back."""

import asyncio
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.topics import Topics
from pulsar_operator.api.guard import Held, Rate, is_topic, namespace_of
from pulsar_operator.controllers.cluster_log import ClusterLog
from pulsar_operator.controllers.guard_orders import Orders
from pulsar_operator.controllers.guard_record import GuardRecord
from pulsar_operator.guard import caps
from pulsar_operator.kube.client import ApiError

log = ClusterLog(__name__)

_GLOBAL = "global "
PARALLEL_CALLS = 8
# Each write lets every capped producer send one message for free.
WORTH_A_WRITE = 0.1
VERIFY_AFTER, RETRY_AFTER = timedelta(seconds=30), timedelta(seconds=3)
# A write that timed out can still arrive, and another broker can answer from before it.
SURE_AFTER = timedelta(seconds=60)

Rates = dict[str, Rate | None]
"""By target."""


def _theirs(held: Held, target: str, found: Rate | None) -> Rate | None:
    if not (recorded := held.theirs.get(target)) or not caps.is_ours(found):
        return found
    return recorded if isinstance(recorded, Rate) else None


class CapWriter:
    def __init__(self, record: GuardRecord, clock: Callable[[], datetime]) -> None:
        self._record, self._clock = record, clock
        self.placed: dict[str, int] = {}
        self.failing: set[str] = set()
        self._next_look: dict[str, datetime] = {}
        self._written = dict.fromkeys(record.held.theirs, clock())
        self._failures = 0

    def due(self, wanted: dict[str, int]) -> list[str]:
        """The targets that need a call."""
        now, targets = self._clock(), wanted.keys() | self._record.held.theirs.keys()
        self.failing &= targets
        self._next_look = {target: time for target, time in self._next_look.items() if target in targets}
        self.placed = {target: cap for target, cap in self.placed.items() if target in targets}

        def is_off(target: str) -> bool:
            cap, placed = wanted.get(target, 0), self.placed.get(target, 0)
            is_exact = cap == self._record.held.limits.get(target)
            return abs(cap - placed) > (0 if is_exact else WORTH_A_WRITE * placed) and target not in self.failing

        return [target for target in sorted(targets) if is_off(target) or now >= self._next_look.get(target, now)]

    async def take_as_theirs(self, target: str, rate: Rate | None) -> bool:
        """For a user's rate that changes under a cap. False if there is no cap."""

        def changed(held: Held) -> Held:
            return held.but(theirs=held.theirs | {target: rate or "unset"}) if target in held.theirs else held

        if changed(self._record.held) != self._record.held:
            await self._record.change(changed)
            self._next_look.pop(target, None)
        return target in self._record.held.theirs

    def _ips(self, orders: Orders) -> list[str]:
        """A failure makes the next broker the first."""
        ips = sorted(orders.brokers.values())
        return ips[self._failures % len(ips) :] + ips[: self._failures % len(ips)]

    def _fail(self, target: str, error: BrokerError | ApiError) -> None:
        if target not in self.failing and error.status != HTTPStatus.NOT_FOUND:
            log.warning("the publish rate of %s is out of reach: %s", target, error)
        self.failing.add(target)
        self.placed.pop(target, None)
        is_refused = error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        self._next_look[target] = self._clock() + (VERIFY_AFTER if is_refused else RETRY_AFTER)

    async def _look(self, api: Topics, ips: list[str], targets: Iterable[str], wanted: dict[str, int]) -> Rates:
        found, turns = {}, asyncio.Semaphore(PARALLEL_CALLS)

        async def look(target: str) -> None:
            try:
                async with turns:
                    if is_topic(target) and target in wanted:
                        found[_GLOBAL + target] = await api.publish_rate(ips, target, is_global=True)
                    found[target] = await api.publish_rate(ips, target)
            except BrokerError as error:
                if error.status == HTTPStatus.NOT_FOUND and target not in wanted:
                    found[target] = None
                else:
                    self._fail(target, error)

        await asyncio.gather(*map(look, targets))
        return found

    def _inherited(self, target: str, found: Rates, orders: Orders) -> Rate:
        namespace = namespace_of(target)
        beneath = (found.get(_GLOBAL + target), _theirs(self._record.held, namespace, found[namespace]))
        return next(filter(caps.is_set, beneath if is_topic(target) else ()), orders.inherited) or Rate()

    def _with_theirs(self, theirs: Rates, restored: set[str], held: Held) -> Held:
        """A target that has the user's rate again is forgotten once no write to it can still arrive."""
        now = self._clock()
        done = {each for each in restored if now - self._written.get(each, now - SURE_AFTER) >= SURE_AFTER}
        recorded = held.theirs | {target: rate or "unset" for target, rate in theirs.items()}
        return held.but(theirs={target: rate for target, rate in recorded.items() if target not in done})

    async def _store(self, edit: Callable[[Held], Held], targets: list[str]) -> bool:
        try:
            await self._record.change(edit)
        except ApiError as error:
            for target in targets:
                self._fail(target, error)
            return False
        return True

    def _succeed(self, target: str, cap: int | None) -> None:
        self.failing.discard(target)
        self._next_look[target] = self._clock() + VERIFY_AFTER
        if cap is None:
            self.placed.pop(target, None)
        else:
            self.placed[target] = cap

    async def _put(self, api: Topics, ips: list[str], rates: Rates, found: Rates, wanted: dict[str, int]) -> None:
        turns = asyncio.Semaphore(PARALLEL_CALLS)

        async def put(target: str) -> None:
            try:
                if rates[target] != found[target]:
                    async with turns:
                        self._written[target] = self._clock()
                        await api.set_publish_rate(ips, target, rates[target])
            except BrokerError as error:
                self._fail(target, error)
            else:
                self._succeed(target, wanted.get(target))

        await asyncio.gather(*map(put, rates))

    async def write(self, api: Topics, orders: Orders, wanted: dict[str, int], targets: list[str]) -> None:
        """The user's rates are recorded before any is replaced."""
        ips, parents = self._ips(orders), {namespace_of(target) for target in targets if target in wanted}
        found = await self._look(api, ips, parents.union(targets), wanted)
        known = [each for each in targets if each in found and (each not in wanted or namespace_of(each) in found)]
        if any(caps.is_ours(rate) and target not in self._record.held.theirs for target, rate in found.items()):
            # Another operator's cap must not be recorded as the user's rate.
            self._record.is_sure = False
            if not await self._store(lambda held: held, known):
                return
        theirs = {target: _theirs(self._record.held, target, found[target]) for target in known}
        rates = theirs | {
            target: caps.capped(wanted[target], theirs[target], self._inherited(target, found, orders))
            for target in known
            if target in wanted
        }
        restored = {target for target in known if target not in wanted and theirs[target] == found[target]}
        if not await self._store(partial(self._with_theirs, theirs, restored), known):
            return
        self._record.touched.update(wanted.keys() & known)
        self._written = {target: time for target, time in self._written.items() if target in self._record.held.theirs}
        await self._put(api, ips, rates, found, wanted)
        self._failures += not self.failing.isdisjoint(targets)
