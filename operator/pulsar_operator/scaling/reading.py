"""Turns what the brokers report into the load on each. Their rates lag behind a move, so the last reading helps."""

import statistics
import zlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pulsar_operator.api.load import BrokerLoad, Bundle, Cause, Lag, Load, Probe, Traffic
from pulsar_operator.api.stats import BrokerSample, Topic
from pulsar_operator.scaling.diagnosis import diagnose, is_clients

# Pulsar samples CPU once a minute, and a new JVM spends its first minutes compiling.
CPU_KNOWN_SECONDS = 70
CPU_SETTLED = timedelta(seconds=130)
WARM_SECONDS = 180
MEMORY_SAMPLES = 3
CEILING_SAMPLES = 3
WORK_SAMPLES = 24
PROBES_PER_BROKER = 8
_KEEPS_UP = (Cause.BROKERS, Cause.UNKNOWN)

Probes = dict[tuple[str, str], Probe]
"""By topic and subscription."""
Lags = dict[tuple[str, str], Lag]


def _span(bundle: str) -> range:
    low, high = bundle.rpartition("/")[2].split("_")
    return range(int(low, 16), int(high, 16))


def _parts(bundle: str, owned: frozenset[str]) -> list[str]:
    """What it was split into."""
    namespace, span = bundle[: bundle.rindex("/") + 1], _span(bundle)
    return [name for name in owned if name.startswith(namespace) and _span(name).start in span]


def _by_owned_bundle(sample: BrokerSample) -> dict[str, dict[str, Topic]]:
    """Until the next refresh, the statistics do not know of a split."""
    by_bundle = dict(sample.topics)
    for bundle in (name for name in sample.topics.keys() - sample.owned if sample.topics[name]):
        for part in _parts(bundle, sample.owned):
            span, topics = _span(part), sample.topics[bundle].items()
            by_bundle.setdefault(part, {name: topic for name, topic in topics if zlib.crc32(name.encode()) in span})
    return by_bundle


def _moved(bundle: Bundle, now: datetime) -> Bundle:
    """What its old broker was to blame for has to be seen anew."""
    lags = [lag._replace(cause=Cause.UNKNOWN, starved=()) if lag.cause is Cause.BROKERS else lag for lag in bundle.lags]
    return replace(bundle, moved_at=now, lags=lags)


def _recent_memory(sample: BrokerSample, earlier: BrokerLoad | None, is_fresh: bool) -> tuple[float, ...]:
    if sample.direct_memory is None:
        return ()
    memory = earlier.recent_memory if earlier else ()
    return (*memory, sample.direct_memory)[-MEMORY_SAMPLES:] if is_fresh else memory


def _pressure(memory: tuple[float, ...], lasting_cpu: float | None, work: float, cpu_work: float) -> float | None:
    pressures = [min(memory)] if len(memory) == MEMORY_SAMPLES else []
    if lasting_cpu is not None:
        # The figure outlasts a burst or a drained backlog by up to two minutes.
        pressures.append(lasting_cpu * work / cpu_work if work < cpu_work else lasting_cpu)
    return max(pressures, default=None)


def _work_behind(
    cpu: float | None, work: float, earlier: BrokerLoad | None, is_fresh: bool
) -> tuple[float, tuple[float, ...]]:
    """`cpu_work` and `work_since`. A new CPU figure marks the end of a minute."""
    if earlier and earlier.cpu == cpu and not is_fresh:
        return earlier.cpu_work, earlier.work_since
    since = (*(earlier.work_since if earlier else ()), work)
    if earlier and earlier.cpu == cpu and len(since) < WORK_SAMPLES:
        return earlier.cpu_work, since
    return statistics.fmean(since), ()


@dataclass(frozen=True)
class Reader:
    now: datetime
    backlog_seconds: float
    refresh_seconds: float
    probes: Probes

    def _is_recent(self, time: datetime | None) -> bool:
        """The first refresh after a move covers only part of its period."""
        return bool(time and (self.now - time).total_seconds() < 2 * self.refresh_seconds + 1)

    def _topic(self, name: str, topic: Topic, earlier: Lags, is_fresh: bool, lags: list[Lag]) -> Traffic:
        """The demand on it. Its backlogs are added to `lags`."""
        out = topic.msg_rate_out
        for key, subscription in topic.subscriptions.items():
            if not is_clients(name, key):
                continue
            lag, names = None, (name, key)
            if subscription.msg_backlog > 0:
                before = earlier.get(names)
                probe = self.probes.get(names) or (before.probe if before else None)
                if lag := diagnose(names, topic, self.backlog_seconds, before, probe, is_fresh):
                    lags.append(lag)
            if subscription.consumers and (not lag or lag.cause in _KEEPS_UP):
                out += topic.msg_rate_in - subscription.msg_rate_out
        size = topic.msg_throughput_in / topic.msg_rate_in if topic.msg_rate_in else None
        bytes_out = topic.msg_throughput_out if size is None else size * out
        return Traffic(topic.msg_rate_in, topic.msg_throughput_in, max(out, 0), max(bytes_out, 0))

    def _bundle(
        self, name: str, topics: dict[str, Topic], earlier: Lags, is_fresh: bool, moved_at: datetime | None
    ) -> Bundle:
        lags: list[Lag] = []
        busy, delivered = {}, []
        for topic_name, topic in topics.items():
            demand = self._topic(topic_name, topic, earlier, is_fresh, lags)
            if topic.msg_rate_in or topic.msg_rate_out:
                busy[topic_name] = demand
                delivered.append(
                    Traffic(topic.msg_rate_in, topic.msg_throughput_in, topic.msg_rate_out, topic.msg_throughput_out)
                )
        demand = Traffic.total(list(busy.values()))
        return Bundle(name, len(topics), next(iter(topics)), busy, demand, Traffic.total(delivered), lags, moved_at)

    def _bundles(
        self, sample: BrokerSample, earlier: BrokerLoad | None, known: dict[str, Bundle], is_fresh: bool
    ) -> tuple[dict[str, Bundle], datetime | None]:
        """A broker's bundles, and when it last gained or lost one."""
        had = earlier.bundles if earlier else {}
        lags = {(lag.topic, lag.subscription): lag for lag in earlier.lags} if earlier else {}
        by_bundle, bundles = _by_owned_bundle(sample), {}
        for name in sorted(sample.owned):
            before = had.get(name) or (_moved(known[name], self.now) if name in known else None)
            if before and self._is_recent(before.moved_at):
                bundles[name] = before
            elif topics := by_bundle.get(name):
                bundles[name] = self._bundle(name, topics, lags, is_fresh, before.moved_at if before else None)
        # Without an earlier reading, a bundle that it has lost still shows in its statistics.
        gone = (had.keys() if earlier else {name for name, topics in sample.topics.items() if topics}) - sample.owned
        has_lost = any(not _parts(name, sample.owned) for name in gone)
        has_gained = any(name in known and name not in had for name in bundles)
        return bundles, self.now if has_lost or has_gained else earlier.changed_at if earlier else None

    def _broker(self, sample: BrokerSample, earlier: BrokerLoad | None, known: dict[str, Bundle]) -> BrokerLoad:
        is_fresh = not earlier or earlier.refresh != sample.refresh
        bundles, changed_at = self._bundles(sample, earlier, known, is_fresh)
        work = sum(bundle.delivered.work for bundle in bundles.values())
        memory = _recent_memory(sample, earlier, is_fresh)
        cpu = sample.cpu if sample.uptime >= CPU_KNOWN_SECONDS else None
        cpu_work, work_since = _work_behind(cpu, work, earlier, is_fresh)
        cpu_lasts = sample.uptime >= WARM_SECONDS and not (changed_at and self.now - changed_at < CPU_SETTLED)
        pressure = _pressure(memory, cpu if cpu_lasts else None, work, cpu_work)
        settled = not self._is_recent(changed_at)
        recent = earlier.recent_work if earlier and settled else ()
        recent = (*recent, work)[-CEILING_SAMPLES:] if is_fresh and settled else recent
        return BrokerLoad(
            bundles, sample.refresh, changed_at, settled, cpu, pressure, memory, cpu_work, work_since, recent
        )

    def read(self, samples: dict[str, BrokerSample], earlier: Load | None) -> Load:
        before = earlier.brokers if earlier else {}
        known = {name: bundle for broker in before.values() for name, bundle in broker.bundles.items()}
        return Load(self.now, {name: self._broker(sample, before.get(name), known) for name, sample in samples.items()})


def topics_to_probe(broker: BrokerLoad) -> list[str]:
    """Those that have waited longest for it, so that every one gets its turn; among them, the largest backlogs."""
    suspects = [lag for lag in broker.lags if lag.pressing and lag.may_be_brokers]
    suspects.sort(key=lambda lag: (lag.probe.time.timestamp() if lag.probe else 0, -lag.messages))
    return list(dict.fromkeys(lag.topic for lag in suspects))[:PROBES_PER_BROKER]
