"""One small cluster, through the autoscaler's harder cases. The tests run in order."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from benchmarks.sides import EXTENSIBLE
from lab.kubectl import apply, create_namespace, delete_namespace, until
from tests.e2e.cluster import SMALL, Cluster, assert_all_delivered, await_catch_up, moves

LIMIT = 100
TOPICS = [f"orders-{n}" for n in range(24)]


@pytest.fixture(scope="module")
def cluster(operator):
    create_namespace("drills")
    made = Cluster("drills", "shop", SMALL | {"brokers": {"autoscale": {"min": 2, "max": 4, "backlogSeconds": 10}}})
    made.apply()
    made.await_settled()
    made.limit_dispatch(LIMIT)
    yield made
    delete_namespace("drills")


@contextmanager
def pod_quota(cluster):
    """No pod beyond those that exist."""
    pods = len(cluster.pods()) + 1
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}}
    apply(cluster.namespace, quota | {"spec": {"hard": {"pods": pods}}})
    cluster.kubectl("wait", f"--for=jsonpath={{.status.used.pods}}={pods}", "resourcequota/full")
    yield
    cluster.kubectl("delete", "resourcequota/full")


def test_a_hot_bundle_is_split_and_spread_with_no_new_broker(cluster):
    cluster.admin("namespaces/public/coarse", method="PUT", body={"bundles": {"numBundles": 1}})
    with cluster.traffic([f"public/coarse/{topic}" for topic in TOPICS[:8]]) as traffic:
        traffic.ask(rate=1.4 * LIMIT)
        until(lambda: cluster.events("SplittingBundle"), "a split")
        await_catch_up(traffic, LIMIT)
        assert_all_delivered(traffic)
    assert [bool(bundles) for bundles in cluster.owners("public/coarse").values()] == [True, True]
    assert cluster.events("BacklogHotBundle")
    assert not cluster.events("ScaleOut")


def test_a_hot_partition_gets_advice_and_no_broker(cluster):
    with cluster.traffic(["whale"]) as traffic:
        traffic.ask(rate=2 * LIMIT)
        cluster.await_autoscale(cause="HotPartition")
        until(lambda: traffic.ask()["backlog"] > 25 * LIMIT, "it to go on for a while")
        assert "add partitions" in cluster.events("BacklogHotPartition")[0]
    cluster.admin("persistent/public/default/whale?force=true", method="DELETE")
    assert not cluster.events("ScaleOut")


def test_slow_bookies_add_no_broker_even_while_brokers_are_at_their_limit(cluster):
    cluster.apply({"bookies": {"config": {"journalMaxGroupWaitMSec": 500, "journalFlushWhenQueueEmpty": False}}})
    cluster.await_settled()
    with cluster.traffic(TOPICS) as traffic:
        traffic.ask(rate=3 * LIMIT)
        assert "bookie" in cluster.await_autoscale(reason="BookiesSlow", cause="Bookies")["message"]
        until(lambda: traffic.ask()["backlog"] > 25 * LIMIT, "it to go on for a while")
        assert_all_delivered(traffic)
    assert not cluster.events("ScaleOut")
    cluster.apply()
    cluster.await_settled()


def test_with_no_room_it_says_so_and_a_roll_empties_each_broker_before_replacing_it(cluster):
    with pod_quota(cluster), cluster.traffic(TOPICS) as traffic:
        before = cluster.pods("broker").keys()
        traffic.ask(rate=3 * LIMIT)
        cluster.await_autoscale(reason="NoRoom")
        traffic.ask(rate=LIMIT / 2)
        moved = moves()
        cluster.apply({"brokers": {"autoscale": {"max": 2}, "jvmOptions": ["-Drolled=true"]}})
        cluster.await_settled()
        assert_all_delivered(traffic)
    assert before.isdisjoint(cluster.pods("broker"))
    assert moves() > moved
    assert all(cluster.owners().values())


def test_scheduled_brokers_carry_load_before_the_peak_and_recommend_only_reports(cluster):
    peak = datetime.now(ZoneInfo("Asia/Kolkata")) + timedelta(minutes=4)
    schedule = {"cron": f"{peak.minute} {peak.hour} * * *", "timeZone": "Asia/Kolkata", "duration": "1h", "min": 3}
    brokers = {"replicas": 2, "jvmOptions": ["-Drolled=true"]}
    with cluster.traffic(TOPICS) as traffic:
        traffic.ask(rate=LIMIT / 2)
        policy = {"schedules": [schedule], "scaleInAfter": "10s"}
        cluster.apply({"brokers": brokers | {"autoscale": policy | {"mode": "Recommend"}}})
        cluster.await_autoscale(recommended=3, replicas=2)
        cluster.apply({"brokers": brokers | {"autoscale": policy}})
        cluster.await_settled()
        assert [len(bundles) > 1 for bundles in cluster.owners().values()] == [True] * 3
        assert datetime.now().astimezone() < peak.replace(second=0)
        assert_all_delivered(traffic)


def test_an_hpa_sets_the_count(cluster):
    cluster.apply({"brokers": {"autoscale": None, "replicas": 3, "jvmOptions": ["-Drolled=true"]}})
    target = {"apiVersion": "pulsar-operator.dev/v1alpha1", "kind": "PulsarCluster", "name": cluster.name}
    hpa = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "brokers"}}
    apply(cluster.namespace, hpa | {"spec": {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 2}})
    until(lambda: cluster.status["brokers"]["ready"] == "2/2", "the HPA's upper bound to hold")
    cluster.kubectl("delete", "hpa/brokers")


def restart_brokers(cluster, brokers):
    """Nothing of the earlier brokers is left: neither their load manager nor their JVMs' warmth."""
    cluster.apply({"brokers": {"autoscale": None, "replicas": 0}})
    until(lambda: not cluster.pods("broker"), "the brokers to stop", 180)
    cluster.spec["brokers"] = brokers
    cluster.apply()
    cluster.await_settled()


def test_the_mover_works_under_the_extensible_load_manager(cluster):
    restart_brokers(cluster, {"config": EXTENSIBLE, "autoscale": {"min": 1, "max": 2, "backlogSeconds": 10}})
    failed = moves("failed")
    with cluster.traffic([f"public/coarse/more-{n}" for n in range(8)] + TOPICS[:8]) as traffic:
        traffic.ask(rate=1.4 * LIMIT)
        cluster.await_autoscale(replicas=2)
        cluster.await_settled()
        await_catch_up(traffic, LIMIT)
        assert [bool(bundles) for bundles in cluster.owners("public").values()] == [True, True]
        moved = moves()
        cluster.apply({"brokers": {"autoscale": {"max": 1}}})
        cluster.await_settled()
        assert_all_delivered(traffic)
    assert moves() > moved
    assert moves("failed") == failed


def test_a_broker_that_runs_out_of_cpu_gets_company(cluster):
    cluster.limit_dispatch(0)
    resources = {"limits": {"cpu": "200m"}}
    restart_brokers(cluster, {"resources": resources, "autoscale": {"min": 1, "max": 2}})
    with cluster.traffic(TOPICS, consumer="none") as traffic:
        traffic.ask(rate=2000)
        cluster.await_autoscale(seconds=360, replicas=2)
        assert any("CPU" in message for message in cluster.events("ScaleOut"))
        cluster.await_settled()
        assert [len(bundles) > 3 for bundles in cluster.owners().values()] == [True, True]
