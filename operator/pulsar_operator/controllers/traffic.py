"""One cluster's background work on brokers. Reading their load and moving bundles take turns, so no reading is torn."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from weakref import WeakSet

from prometheus_client import Counter

from pulsar_operator.admin.broker import BrokerError
from pulsar_operator.admin.brokers import Brokers
from pulsar_operator.admin.pulsar import Pulsar
from pulsar_operator.api.actions import Move, Split
from pulsar_operator.api.load import BrokerLoad, Load
from pulsar_operator.api.stats import BrokerSample
from pulsar_operator.controllers.background import repeat
from pulsar_operator.controllers.cluster_log import ClusterLog
from pulsar_operator.controllers.watchlist import Access, Watchlist
from pulsar_operator.health.bookies import BookieCheck
from pulsar_operator.scaling.diagnosis import probe_result
from pulsar_operator.scaling.reading import Probes, Reader, topics_to_probe
from pulsar_operator.scaling.strain import needs_a_closer_look

log = ClusterLog(__name__)
STEPS = Counter("pulsar_operator_bundle_steps", "Bundles that were moved or split", ["step", "outcome"])

PARALLEL_MOVES = 4
PARALLEL_READS = 8
EAGER_SECONDS = 1
EAGER_FOR = timedelta(seconds=30)
READINGS_PER_SECOND, LONGEST_PAUSE_SECONDS = 10, 30
STUCK = timedelta(minutes=1)


class Pace:
    """Shares out the readings of all clusters. Those that are eager, and the others, each have their own allowance."""

    def __init__(self) -> None:
        self._readers = {is_eager: WeakSet[TrafficWatch]() for is_eager in (False, True)}

    def leave(self, reader: "TrafficWatch") -> None:
        for readers in self._readers.values():
            readers.discard(reader)

    def pause(self, reader: "TrafficWatch", is_eager: bool, wanted: float) -> float:
        self.leave(reader)
        self._readers[is_eager].add(reader)
        return max(wanted, min(len(self._readers[is_eager]) / READINGS_PER_SECOND, LONGEST_PAUSE_SECONDS))


class TrafficWatch:
    def __init__(self, pulsar: Pulsar, clock: Callable[[], datetime], wake: Callable[[], None], pace: Pace) -> None:
        self._pulsar, self._clock, self._wake, self._pace = pulsar, clock, wake, pace
        self.watchlist: Watchlist | None = None
        self.load: Load | None = None
        self._steps: list[Move | Split] = []
        self.relocating = False
        self._due = asyncio.Event()
        self._session = AsyncExitStack()
        self._api: tuple[Access, Brokers] | None = None
        self._probes: Probes = {}
        self._bookies = BookieCheck()
        self._stuck: dict[str, datetime] = {}
        self._urgent_since: datetime | None = None

    def follow(self, watchlist: Watchlist | None) -> None:
        if watchlist != self.watchlist:
            self.watchlist = watchlist
            self._due.set()
        if not watchlist:
            self.load, self.relocating = None, False
            self._steps.clear()

    def relocate(self, steps: Sequence[Move | Split]) -> None:
        self._steps, self.relocating = list(steps), True
        self._due.set()

    def abandon_steps(self) -> None:
        self._steps.clear()

    async def _brokers(self, access: Access) -> Brokers:
        if not self._api or self._api[0] != access:
            await self._session.aclose()
            api = self._pulsar.brokers(access.connection, access.cluster_name, access.transfers)
            self._api = access, await self._session.enter_async_context(api)
        return self._api[1]

    async def _take_steps(self, api: Brokers, ips: dict[str, str]) -> None:
        while self._steps:
            match step := self._steps.pop(0):
                case Move() if step.destination in ips:
                    done = await api.move(step, ips)
                case Split() if step.owner in ips:
                    done = await api.split(step, ips[step.owner])
                case _:
                    continue
            STEPS.labels(type(step).__name__.lower(), "done" if done else "failed").inc()
            if not done:
                log.warning("gave up on %s", step)
                self._stuck[step.bundle] = self._clock()

    async def _samples(self, api: Brokers, ips: dict[str, str]) -> dict[str, BrokerSample]:
        samples, turns = {}, asyncio.Semaphore(PARALLEL_READS)

        async def sample(name: str) -> None:
            async with turns:
                with suppress(BrokerError):
                    samples[name] = await api.sample(ips[name])

        await asyncio.gather(*map(sample, ips))
        return samples

    async def _probe(self, api: Brokers, ip: str, broker: BrokerLoad) -> None:
        earlier = {(lag.topic, lag.subscription): lag.probe for lag in broker.lags}
        with suppress(BrokerError):
            for topic in topics_to_probe(broker):
                for subscription, details in (await api.details(ip, topic)).items():
                    names = topic, subscription
                    self._probes[names] = probe_result(details, earlier.get(names), self._clock())

    async def _slow_bookies(self, ips: dict[str, str]) -> dict[str, str] | None:
        if self._bookies.is_due(self._clock()):
            samples = await asyncio.gather(*map(self._pulsar.bookie_sample, ips.values()))
            self._bookies.note(dict(zip(ips, samples, strict=True)), self._clock())
        return self._bookies.slow

    async def _read(self, api: Brokers, watchlist: Watchlist) -> Load:
        now, earlier = self._clock(), self.load
        samples = await self._samples(api, watchlist.brokers)
        if watchlist.changing:
            # A silent broker is stopped without being emptied, so one missed answer must not count.
            expected = earlier.brokers if earlier else watchlist.brokers
            missed = {name: ip for name, ip in watchlist.brokers.items() if name in expected and name not in samples}
            samples |= await self._samples(api, missed)
        probes, self._probes = self._probes, {}
        reader = Reader(now, watchlist.backlog_seconds or float("inf"), watchlist.refresh_seconds, probes)
        # In a thread, so that a cluster with very many topics holds up no other.
        load = await asyncio.to_thread(reader.read, samples, earlier)
        self._stuck = {bundle: time for bundle, time in self._stuck.items() if now - time < STUCK}
        load = replace(load, stuck=frozenset(self._stuck))
        if not watchlist.backlog_seconds:
            return load
        before = {name: broker.refresh for name, broker in earlier.brokers.items()} if earlier else {}
        refreshed = [name for name, broker in load.brokers.items() if broker.refresh != before.get(name)]
        await asyncio.gather(*(self._probe(api, watchlist.brokers[name], load.brokers[name]) for name in refreshed))
        return load

    async def step(self) -> float | None:
        """Returns the seconds until the next one, or None if there is nothing to watch."""
        if not (watchlist := self.watchlist):
            await self._session.aclose()
            self._api, self._bookies = None, BookieCheck()
            self._pace.leave(self)
            return None
        api, relocates, earlier = await self._brokers(watchlist.access), self.relocating, self.load
        await asyncio.gather(*(self._take_steps(api, watchlist.brokers) for _ in range(PARALLEL_MOVES)))
        load = await self._read(api, watchlist)
        if is_suspect := bool(watchlist.backlog_seconds) and needs_a_closer_look(load):
            load = replace(load, slow_bookies=await self._slow_bookies(watchlist.bookies))
        else:
            self._bookies = BookieCheck()
        if not self.watchlist:
            return None
        # A pass may have asked for more steps during the reading.
        self.load, self.relocating = load, bool(self._steps) or (self.relocating and not relocates)
        is_urgent = watchlist.changing or is_suspect
        is_news = not earlier or relocates or (is_urgent and _outline(load) != _outline(earlier))
        if is_news or is_urgent != bool(self._urgent_since):
            self._wake()
        self._urgent_since = (self._urgent_since or load.time) if is_urgent else None
        # Asking between refreshes gains a few seconds, which matters only when trouble begins.
        is_eager = watchlist.changing or (self._urgent_since and load.time - self._urgent_since < EAGER_FOR)
        return self._pace.pause(self, bool(is_eager), EAGER_SECONDS if is_eager else watchlist.refresh_seconds)

    def _know_nothing(self) -> None:
        self.abandon_steps()
        self.load, self.relocating = Load(self._clock(), {}), False

    async def run(self) -> None:
        async with self._session:
            await repeat(self.step, self._due, self._know_nothing)


def _outline(load: Load) -> object:
    return load.slow_bookies is None, {name: broker.refresh for name, broker in load.brokers.items()}
