"""Clusters with no member to spare."""

import pytest

from lab.kubectl import until
from tests.drills.load import fill, load, running, store_idle_topics
from tests.e2e.cluster import PATIENCE

MIB = 2**20


@pytest.fixture(scope="module")
def cluster(operator):
    spec = {
        "quorum": {"ensemble": 3, "write": 3, "ack": 2},
        "zookeeper": {"replicas": 1},
        "bookies": {"replicas": 3, "ledgers": {"size": "2Gi", "storageClassName": "expandable"}},
        "brokers": {"replicas": 1},
    }
    with running("small", spec) as made:
        store_idle_topics(made)
        yield made


def test_a_lost_disk_heals_with_as_many_bookies_as_copies(cluster):
    old = cluster.bookie_ids[0]
    # Writes need all three, so they pause until the pod is back.
    with load(cluster, "lost", patience=120):
        cluster.lose("shop-bookie-0", "ledgers")
        until(lambda: cluster.events("BookieRetired"), "the retirement", PATIENCE)
        cluster.await_settled()
    assert old not in str(cluster.znodes("/ledgers"))


def test_a_serving_bookie_is_replaced_by_way_of_a_spare(cluster):
    old = cluster.bookie_ids[1]
    with load(cluster, "spare"):
        cluster.change({"bookies": {"replace": [old]}})
        until(lambda: len(cluster.bookie_ids) == 4, "a spare", PATIENCE)
        cluster.await_settled()
    assert len(cluster.bookie_ids) == len(cluster.pods("bookie")) == 3
    assert old not in str(cluster.znodes("/ledgers"))


def test_full_disks_restart_nothing_and_writes_resume_once_they_have_grown(cluster):
    before = cluster.lives()
    for pod in cluster.pods("bookie"):
        fill(cluster, pod, "ledgers", 0.97)
    cluster.await_reason("Ready", "TooFewBookies")
    cluster.change({"bookies": {"ledgers": {"size": "3Gi"}}})
    cluster.await_reason("Ready", "CanPublish")
    cluster.await_settled()
    cluster.send("resumed")
    cluster.assert_nothing_lost()
    assert cluster.lives() == before


def test_a_bookie_is_added_as_a_disk_fills_and_stays(cluster):
    cluster.change({"bookies": {"autoscale": {"max": 4}}})
    cluster.await_settled()
    assert len(cluster.bookie_ids) == 3
    fill(cluster, "shop-bookie-0", "ledgers", 0.75)
    until(lambda: len(cluster.bookie_ids) == 4, "a fourth bookie")
    cluster.await_settled()
    assert list(cluster.znodes("/ledgers/available/readonly")) == ["/ledgers/available/readonly"]


def test_the_only_zookeeper_server_gets_new_disks_and_then_two_peers(cluster):
    (old,), instance, bookies = cluster.members("zookeeper"), cluster.status["instanceId"], cluster.lives("bookie")
    with load(cluster, "one-server"):
        cluster.change({"zookeeper": {"replace": [old]}})
        cluster.await_settled()
        (new,) = cluster.members("zookeeper")
        assert (new != old, cluster.lives("bookie")) == (True, bookies)
        cluster.change({"zookeeper": {"replicas": 3}})
        cluster.await_settled()
    assert (len(cluster.members("zookeeper")), cluster.status["instanceId"]) == (3, instance)


def test_large_messages_stay_readable_after_the_limit_is_lowered_again(cluster):
    cluster.apply({"maxMessageSize": "8Mi"})
    cluster.await_settled()
    cluster.send("large", 3, size=7 * MIB)
    cluster.apply()
    cluster.await_settled()
    assert cluster.admin("persistent/public/default/large/internalStats")["totalSize"] > 21 * MIB
    status, _ = cluster.call(
        "admin", path="/admin/v2/persistent/public/default/large/examinemessage?initialPosition=earliest"
    )
    assert status == 200
