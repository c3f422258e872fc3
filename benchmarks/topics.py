"""Measures one autoscaling pass over many topics: parsing every broker's answer, reading the load, and deciding."""

import json
import time
import tracemalloc
import zlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import click

from benchmarks.figures import record
from pulsar_operator.admin.brokers import sample_of
from pulsar_operator.api.autoscale import MAX_BROKERS, Autoscale
from pulsar_operator.api.load import History, Load, Probe
from pulsar_operator.scaling.decision import Fleet, decide
from pulsar_operator.scaling.reading import Probes, Reader, topics_to_probe
from pulsar_operator.scaling.strain import needs_a_closer_look

TOPICS_PER_BROKER = 500
BUNDLES_PER_BROKER = 8
REFRESH_SECONDS = 5
START = datetime(2026, 1, 5, tzinfo=UTC)
POLICY = Autoscale(min=1, max=MAX_BROKERS)
SUBSCRIPTION = "billing"
CLIENT = {"address": "/10.244.1.17:51844", "connectedSince": "2026-01-05T09:12:44.123456Z", "clientVersion": "4.0.7"}
METRICS = [{"dimensions": {"metric": "loadBalancing"}, "metrics": {"brk_lb_cpu_usage": 40.0, "jvm_start_time": 1e12}}]

Answers = tuple[bytearray, bytearray, bytearray]


def topic_statistics(rate_in: float, lagging: bool) -> dict[str, object]:
    """With the fields that a broker writes for one producer and one consumer."""
    rate_out, backlog = (rate_in * 0.6, round(rate_in * 60)) if lagging else (rate_in, 2)
    inflow = {"msgRateIn": rate_in, "msgThroughputIn": rate_in * 1024, "averageMsgSize": 1024.0}
    outflow = {"msgRateOut": rate_out, "msgThroughputOut": rate_out * 1024}
    delivery = outflow | {"msgRateRedeliver": 0.0, "messageAckRate": rate_out, "unackedMessages": 2}
    consumer = {"consumerName": "billing-7d9f8", "availablePermits": 812, "avgMessagesPerEntry": 1, "metadata": {}}
    subscription = {
        "consumers": [CLIENT | consumer | delivery | {"blockedConsumerOnUnackedMsgs": False}],
        "msgBacklog": backlog,
        "msgRateExpired": 0.0,
        "numberOfEntriesSinceFirstNotAckedMessage": 3,
        "totalNonContiguousDeletedMessagesRange": 0,
        "type": "Shared",
        "blockedSubscriptionOnUnackedMsgs": False,
    }
    totals = dict.fromkeys(("msgInCount", "bytesInCount", "msgOutCount", "bytesOutCount", "storageSize"), 1234567890)
    parts = {
        "publishers": [CLIENT | inflow | {"producerId": 0, "producerName": "pulsar-12-3456", "metadata": {}}],
        "replication": {},
        "subscriptions": {SUBSCRIPTION: subscription | delivery},
    }
    return parts | inflow | outflow | totals | {"backlogSize": backlog * 1024, "pendingAddEntriesCount": 0}


def topics_of(broker: int) -> list[str]:
    return [f"persistent://shop/region{broker}/orders-partition-{n}" for n in range(TOPICS_PER_BROKER)]


def answers_of(broker: int, refresh: int, lagging: bool) -> Answers:
    """Brokers differ in load by up to a half, so that there are bundles to move."""
    width, namespace = 2**32 // BUNDLES_PER_BROKER, f"shop/region{broker}"
    spans = [f"0x{n * width:08x}_0x{min((n + 1) * width, 2**32 - 1):08x}" for n in range(BUNDLES_PER_BROKER)]
    statistics = topic_statistics(20.123456789 * (1 + broker % 6 / 10) + refresh / 100, lagging)
    bundles: dict[str, dict[str, dict[str, object]]] = {span: {"persistent": {}} for span in spans}
    for name in topics_of(broker):
        bundles[spans[zlib.crc32(name.encode()) // width]]["persistent"][name] = statistics
    owned = {f"{namespace}/{span}": {"is_active": True} for span in spans}
    first, second, third = (bytearray(json.dumps(each).encode()) for each in (owned, {namespace: bundles}, METRICS))
    return first, second, third


@dataclass(frozen=True)
class Pass:
    load: Load
    reason: str
    parsing: list[float]
    """CPU-seconds, as are the next two."""
    reading: float
    deciding: float


def run_pass(answers: dict[str, Answers], refresh: int, probes: Probes, earlier: Load | None) -> Pass:
    now, samples, parsing = START + timedelta(seconds=refresh * REFRESH_SECONDS), {}, []
    for name, answer in answers.items():
        start = time.process_time()
        samples[name] = sample_of(*answer)
        parsing.append(time.process_time() - start)
    start = time.process_time()
    load = Reader(now, POLICY.backlog_seconds, REFRESH_SECONDS, probes).read(samples, earlier)
    read = time.process_time()
    for broker in load.brokers.values():
        topics_to_probe(broker)
    load = replace(load, slow_bookies={} if needs_a_closer_look(load) else None)
    decision = decide(POLICY, Fleet(len(answers), frozenset(answers)), load, History(), now)
    return Pass(load, decision.reason, parsing, read - start, time.process_time() - read)


def measure(brokers: int, lagging: bool) -> str:
    """The first pass only supplies the earlier reading, with every topic probed. The third is traced for memory."""

    def answers(refresh: int) -> dict[str, Answers]:
        return {f"broker-{n}": answers_of(n, refresh, lagging) for n in range(brokers)}

    probes = {(topic, SUBSCRIPTION): Probe(START, 0, None) for n in range(brokers) for topic in topics_of(n)}
    earlier, latest = run_pass(answers(0), 0, probes, None).load, answers(1)
    timed = run_pass(latest, 1, {}, earlier)
    tracemalloc.start()
    run_pass(latest, 1, {}, earlier)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    topics, parsing = brokers * TOPICS_PER_BROKER, sum(timed.parsing)
    size = sum(len(answer[1]) for answer in latest.values()) / topics
    record(
        f"Reading {topics} {'lagging' if lagging else 'calm'} topics", "CPU-s", parsing + timed.reading + timed.deciding
    )
    return (
        f"{topics} topics of {size:.0f} bytes on {brokers} brokers, {'all lagging' if lagging else 'calm'} "
        f"({timed.reason}): {parsing + timed.reading + timed.deciding:.2f} CPU-s "
        f"(parse {parsing:.2f}, read {timed.reading:.2f}, decide {timed.deciding:.2f}), peak {peak / 2**20:.0f} MiB; "
        f"at most {max(timed.parsing) * 1000:.0f} ms on the event loop"
    )


@click.command(help=__doc__)
@click.option("--brokers", default=[20, 200], multiple=True, show_default=True, type=click.IntRange(1, MAX_BROKERS))
def main(brokers: tuple[int, ...]) -> None:
    for count in brokers:
        for lagging in (False, True):
            click.echo(measure(count, lagging))


if __name__ == "__main__":
    main()
