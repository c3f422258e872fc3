"""The guard, on a cluster of the default size at 3/3/2. The tests run in order."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from lab.flood import Flood, stall
from lab.kubectl import OPERATOR_NAMESPACE, get, kill_operator, kubectl, until
from tests.drills.load import running, store_idle_topics
from tests.e2e.cluster import PATIENCE

MB = 10**6
RECOVERY_OFF = "/ledgers/underreplication/disable"
THEIRS = {"publishThrottlingRateInMsg": 5000, "publishThrottlingRateInByte": -1}


@pytest.fixture(scope="module")
def cluster(operator):
    with running("overload", {"maxMessageSize": "10Mi", "quorum": {"ensemble": 3, "write": 3, "ack": 2}}) as made:
        made.admin("namespaces/public/default/publishRate", method="POST", body=THEIRS)
        yield made


def flood_of(cluster, name, size, **options):
    return Flood(cluster.client, cluster.connection, name, size, **options)


def rate_of(cluster, topic):
    return cluster.admin(f"persistent/public/default/{topic}/publishRate")


def await_release(cluster):
    until(lambda: cluster.guard == {"state": "Watching"}, "the guard to let go")
    until(lambda: cluster.admin("namespaces/public/default/publishRate") == THEIRS, "the namespace's own rate")


def is_compacting(cluster, pod):
    return "true" not in cluster.exec(pod, "curl", "-s", "localhost:8000/api/v1/bookie/gc/suspend_compaction")


def report(name, outcome, since):
    windows = [f"{outcome.p99(at, at + 10):.2f}" for at in range(0, int(max(outcome.sends)[0]) - 5, 10)]
    print(
        f"{name}: failed {outcome.failed}, p99 {outcome.p99(since):.2f} s {windows}, {outcome.flood_bytes() // MB} MB"
    )


def test_a_flood_that_harms_nobody_is_left_alone(cluster):
    flood = flood_of(cluster, "alone", 5 * MB, producers=4, small_topics=0)
    assert flood.run(20).flood_bytes() > 200 * MB
    assert not cluster.events("GuardCapping")
    flood.delete()


def test_chunks_are_capped_and_the_users_rates_come_back_although_the_operator_is_killed(cluster):
    flood, before = flood_of(cluster, "chunked", 25 * MB, chunked=True, producers=8), cluster.lives()
    cluster.admin(f"persistent/public/default/{flood.topics[0]}", method="PUT")
    theirs = THEIRS | {"publishThrottlingRateInByte": 900 * MB}
    cluster.admin(f"persistent/public/default/{flood.topics[0]}/publishRate", method="POST", body=theirs)

    def look_and_kill():
        until(lambda: cluster.guard.get("scope") == "Topic", "the cap to narrow", 35)
        assert cluster.guard["topics"] == [f"persistent://public/default/{topic}" for topic in flood.topics]
        assert "large-0" in cluster.await_reason("Degraded", "Overload")
        assert not is_compacting(cluster, "shop-bookie-0")
        kill_operator()

    outcome = flood.run(60, (10, look_and_kill))
    report("chunked", outcome, 20)
    assert (outcome.failed, cluster.lives()) == (0, before)
    await_release(cluster)
    until(lambda: [rate_of(cluster, topic) for topic in flood.topics[:2]] == [theirs, None], "the topics' own rates")
    until(lambda: is_compacting(cluster, "shop-bookie-0"), "compaction to go on")
    flood.delete()


def test_the_whole_outage_ends_unaided_while_the_flood_goes_on(cluster):
    flood, before, ledgers = flood_of(cluster, "outage", 10 * MB), cluster.lives(), len(cluster.ledgers())
    kill = partial(cluster.kubectl, "delete", "pod", "shop-bookie-2", "--force", "--grace-period=0")
    slow_zookeeper = [(0, partial(stall, "overload", f"data-shop-zookeeper-{n}", 100, 0.25)) for n in range(3)]
    outcome = flood.run(120, (20, kill), *slow_zookeeper, (100, partial(cluster.await_finding, "Overload")))
    report("outage", outcome, 80)
    assert outcome.p99(80, 100) < 1
    assert outcome.flood_bytes(80, 120) > 40 * 5 * MB
    assert {name for name, life in cluster.lives().items() if life != before[name]} == {"shop-bookie-2"}
    # A quiet run has one for each topic and subscription, and one for the policies.
    assert len(cluster.ledgers()) - ledgers <= 2 * 2 * (flood.producers + flood.small_topics)
    assert flood.lost(outcome) == 0
    await_release(cluster)
    flood.delete()
    cluster.await_settled()


@contextmanager
def hung_journals(seconds):
    with ThreadPoolExecutor() as pool:
        stalls = [pool.submit(stall, "overload", f"journal-shop-bookie-{n}", seconds) for n in range(4)]
        yield
        for each in stalls:
            each.result()


def test_a_hung_disk_is_blamed_on_no_topic_and_a_limit_works_meanwhile(cluster):
    cappings = cluster.events("GuardCapping")
    with cluster.traffic([f"light-{n}" for n in range(6)], patience=120) as traffic:
        traffic.ask(rate=30)
        time.sleep(3)
        with hung_journals(27):
            assert "shop-bookie-0" in str(cluster.await_finding("HungDisk"))
            cluster.apply({"guard": {"limits": [{"namespace": "public/default", "bytesPerSecond": "2M"}]}})
            limit = partial(cluster.admin, "namespaces/public/default/publishRate")
            until(lambda: limit()["publishThrottlingRateInByte"] == pytest.approx(2 * MB, 0.001), "the limit", 10)
            assert "finishes no write" in cluster.await_reason("Degraded", "SlowStorage")
        assert traffic.finish()["failed"] == 0
    assert cluster.events("GuardCapping") == cappings
    limited = flood_of(cluster, "limited", MB, producers=2, small_topics=0).run(15)
    assert limited.flood_bytes(3, 15) == pytest.approx(12 * 2 * 2 * MB, 0.25)
    cluster.apply()
    await_release(cluster)


def scale_operator(replicas):
    kubectl(OPERATOR_NAMESPACE, "scale", "deployment/pulsar-operator", f"--replicas={replicas}")


def test_a_pause_defers_copying_and_lapses_when_the_operator_dies(cluster):
    store_idle_topics(cluster)
    cluster.apply({"autoRecovery": {"pausedUntil": (datetime.now(UTC) + timedelta(hours=1)).isoformat()}})
    until(lambda: RECOVERY_OFF in cluster.znodes("/ledgers/underreplication"), "the pause")
    lost = cluster.bookie_ids[1]

    def left():
        return sum(lost in str(ledger.ensembles) for ledger in cluster.ledgers() if "idle" in ledger.topic)

    before = left()
    cluster.lose("shop-bookie-1", "journal", "ledgers")
    until(
        lambda: lost not in cluster.bookie_ids and cluster.status["bookies"]["ready"] == "4/4", "a new bookie", PATIENCE
    )
    time.sleep(45)
    assert "auto-recovery is held back" in cluster.message("Degraded")
    assert left() == before > 0
    assert lost in str(cluster.await_finding("MissingCopies"))
    scale_operator(0)
    try:
        until(lambda: not get(OPERATOR_NAMESPACE, "pods")["items"], "the operator to stop")
        until(lambda: not left(), "the copies to be restored", 180)
    finally:
        scale_operator(1)
    cluster.apply()
    cluster.await_settled()
    cluster.assert_nothing_lost()
