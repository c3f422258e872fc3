"""The guard's readings. A calm cluster costs one request to a bookie for each step; the rest is read when it stirs."""

import asyncio
import math
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.admin.topics import Topics
from pulsar_operator.api.observation import ZooKeeperServer
from pulsar_operator.api.stats import BookieSample, Intake
from pulsar_operator.controllers.background import Reading
from pulsar_operator.controllers.guard_orders import Orders
from pulsar_operator.controllers.probe import Probe
from pulsar_operator.guard.vitals import Vitals
from pulsar_operator.health import zookeeper
from pulsar_operator.health.bookies import memory_pressure, trouble
from pulsar_operator.health.flows import BUSY_BYTES_PER_SECOND, Flows, flows_of, queueing

STEPS_PER_ROUND = 4
PROBED_BROKERS = 4
SURGE = 2
EAGER_FOR = timedelta(seconds=30)
EAGER, RELAXED = timedelta(seconds=0.9), timedelta(seconds=5)


class _Bookie:
    def __init__(self) -> None:
        self.asked: datetime | None = None
        self.sample: BookieSample | None = None
        self.rate = 0.0
        self.trouble: str | None = None
        self._answered: datetime | None = None

    def note(self, sample: BookieSample | None, now: datetime) -> None:
        before, seconds = self.sample, (now - (self._answered or now)).total_seconds()
        if before and seconds > 0:
            self.trouble = trouble(before, sample)
            self.rate = max(sample.written - before.written, 0) / seconds if sample else 0
        if sample:
            self.sample, self._answered = sample, now

    @property
    def may_be_hanging(self) -> bool:
        return bool(self.sample and self.sample.adds.in_progress and self.rate < BUSY_BYTES_PER_SECOND)


class Senses:
    def __init__(self, pulsar: Pulsar, clock: Callable[[], datetime], wake: Callable[[], None]) -> None:
        self._pulsar, self._clock, self._wake = pulsar, clock, wake
        self._bookies: dict[str, _Bookie] = {}
        self._sampling: set[asyncio.Task[None]] = set()
        self._flows: dict[str, Reading[Flows]] = {}
        self._probes: dict[str, Probe] = {}
        self._zookeeper = Reading[tuple[str | None, str | None]](clock, lambda: None)
        self._leader: tuple[datetime, str, ZooKeeperServer] | None = None
        self._usual_rate = 0.0
        self._stirred: datetime | None = None
        self._had_signs = False

    @property
    def is_eager(self) -> bool:
        return bool(self._stirred and self._clock() - self._stirred < EAGER_FOR)

    def stop(self) -> None:
        for task in self._sampling:
            task.cancel()
        self._follow_brokers({}, {})
        self._zookeeper.drop()
        self._bookies, self._leader = {}, None

    async def _sample(self, bookie: _Bookie, ip: str) -> None:
        was_calm = not bookie.trouble and bookie.rate < BUSY_BYTES_PER_SECOND
        bookie.note(await self._pulsar.bookie_sample(ip), self._clock())
        if was_calm and (bookie.trouble or bookie.rate >= BUSY_BYTES_PER_SECOND):
            self._wake()

    def _ask_bookies(self, ips: dict[str, str]) -> None:
        now = self._clock()
        self._bookies = {name: self._bookies.get(name) or _Bookie() for name in ips}
        in_turn = sorted(ips, key=lambda name: (self._bookies[name].asked or now - EAGER_FOR).timestamp())
        doubtful = (name for name, bookie in self._bookies.items() if not bookie.asked or bookie.may_be_hanging)
        for name in {*in_turn[: math.ceil(len(ips) / STEPS_PER_ROUND)], *doubtful}:
            bookie = self._bookies[name]
            if not bookie.asked or now - bookie.asked >= EAGER:
                bookie.asked, task = now, asyncio.create_task(self._sample(bookie, ips[name]))
                self._sampling.add(task)
                task.add_done_callback(self._sampling.discard)

    async def _read_zookeeper(self, ip: str) -> tuple[str | None, str | None]:
        after, before, now = await self._pulsar.server_state(ip), self._leader, self._clock()
        self._leader = (now, ip, after) if after else None
        if not before or not after or before[1] != ip or now <= before[0]:
            return None, None
        time, _, earlier = before
        return zookeeper.pressure(earlier, after, (now - time).total_seconds()), zookeeper.slow_disk(earlier, after)

    def _follow_brokers(self, read: dict[str, str], probed: dict[str, str]) -> None:
        for name in self._flows.keys() - read.keys():
            self._flows.pop(name).drop()
        for name in self._probes.keys() - probed.keys():
            self._probes.pop(name).stop()

    def _ask_brokers(self, api: Topics, orders: Orders) -> None:
        async def read(ip: str, earlier: Reading[Flows]) -> Flows:
            try:
                return flows_of(await api.topics(ip, Intake))
            except BrokerError:
                return earlier.latest or {}

        ips, pause = orders.brokers, EAGER if self.is_eager else RELAXED
        for name, ip in ips.items():
            reading = self._flows.setdefault(name, Reading(self._clock, lambda: None))
            reading.ask(partial(read, ip, reading), pause)
        queues = {
            name: sum(flow.queued for flow in flows.values()) for name in ips if (flows := self._flows[name].latest)
        }
        probed = {
            name: ips[name]
            for name in sorted(queues, key=lambda name: (not queues[name], name not in self._probes))[:PROBED_BROKERS]
        }
        self._follow_brokers(ips, probed)
        for name, ip in probed.items():
            if name not in self._probes:
                self._probes[name] = Probe(self._pulsar.canary(api, orders.connection, ip), self._clock)
            self._probes[name].ask(timedelta() if self.is_eager else EAGER)

    def _signs(self) -> tuple[list[str], list[str]]:
        """Those that threaten the cluster, and the others."""
        bookies, (swamped, slow) = sorted(self._bookies.items()), self._zookeeper.latest or (None, None)
        grave = [(name, each.sample and memory_pressure(each.sample)) for name, each in bookies]
        others = [*((name, each.trouble) for name, each in bookies), ("ZooKeeper", slow)]
        others += [(name, queueing((each.latest or {}).values())) for name, each in sorted(self._flows.items())]
        return (
            [f"{name} {sign}" for name, sign in (*grave, ("ZooKeeper", swamped)) if sign],
            [f"{name} {sign}" for name, sign in others if sign],
        )

    def read(self, api: Topics, orders: Orders, is_engaged: bool) -> Vitals:
        """Returns what is known now, and starts the readings that are due."""
        now = self._clock()
        self._ask_bookies(orders.bookies)
        rates = [bookie.rate for bookie in self._bookies.values()]
        is_busy, (grave, others) = max(rates, default=0) >= BUSY_BYTES_PER_SECOND, self._signs()
        if is_engaged or (others and not self._had_signs) or (is_busy and sum(rates) > SURGE * self._usual_rate):
            self._stirred = now
        self._had_signs, self._usual_rate = bool(others), 0.9 * self._usual_rate + 0.1 * sum(rates)
        if not (is_busy or others or self.is_eager):
            self._follow_brokers({}, {})
            self._zookeeper.drop()
            return Vitals(now)
        self._ask_brokers(api, orders)
        if orders.leader:
            self._zookeeper.ask(partial(self._read_zookeeper, orders.leader), RELAXED)
        waits = (probe.wait for probe in self._probes.values())
        return Vitals(
            now,
            flows={name: flow for each in self._flows.values() for name, flow in (each.latest or {}).items()},
            stored=sum(rates) / orders.copies,
            wait=max((wait for wait in waits if wait is not None), default=None),
            signs=(*grave, *others),
            is_endangered=bool(grave),
        )
