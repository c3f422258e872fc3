"""From PULSAR_VERSION to UPGRADE_VERSION and back, under load."""

import os

import pytest

from lab.kubectl import until
from pulsar_operator.api.names import RELEASE_ANNOTATION
from pulsar_operator.api.pods import Pod
from tests.drills.load import load, running, store_idle_topics
from tests.e2e.cluster import PATIENCE

OLD, NEW = os.environ.get("PULSAR_VERSION"), os.environ.get("UPGRADE_VERSION")
# Up to 1,000 gaps go into ZooKeeper when a topic closes, in a format that no release has changed.
COUNT = 2100
ORDER = ("zookeeper", "bookie", "broker")


@pytest.fixture(scope="module")
def cluster(operator):
    assert NEW, "set UPGRADE_VERSION, as `make drills` does"
    with running("upgrade", {"bookies": {"replicas": 3}, "brokers": {"replicas": 2}}) as made:
        store_idle_topics(made, 3)
        yield made


def releases(cluster, component):
    return {Pod(pod).annotation(RELEASE_ANNOTATION) for pod in cluster.pods(component).values()}


def leave_holes(cluster, topic):
    """Acknowledges the even messages, which Pulsar has to store one by one."""
    cluster.send(topic, COUNT)
    cluster.call("acknowledge_even", topic=topic, count=COUNT)


def assert_only_holes_come_again(cluster, topic):
    assert cluster.call("unacknowledged", topic=topic) == list(range(1, COUNT, 2))


def test_a_hop_over_a_major_version_is_refused_and_restarts_nothing(cluster):
    before = cluster.lives()
    cluster.apply({"version": "6.0.0"})
    assert "one major version at a time" in cluster.await_reason("Stalled", "VersionUnsupported")
    cluster.apply()
    cluster.await_settled()
    assert cluster.lives() == before


def test_an_upgrade_is_reverted_half_way(cluster):
    leave_holes(cluster, "before")
    with load(cluster, "half-way"):
        cluster.apply({"version": NEW})
        until(lambda: len(releases(cluster, "broker")) == 2, "a new broker", PATIENCE)
        until(lambda: cluster.events("EmptyingBroker"), "it to take load", PATIENCE)
        cluster.apply()
        cluster.await_settled()
    assert {release for component in ORDER for release in releases(cluster, component)} == {OLD}
    assert_only_holes_come_again(cluster, "before")


def test_an_upgrade_goes_in_pulsars_order(cluster):
    def is_done():
        brokers, bookies, servers = (releases(cluster, component) for component in reversed(ORDER))
        assert NEW not in brokers or bookies == {NEW}
        assert NEW not in bookies or servers == {NEW}
        return brokers == {NEW}

    with load(cluster, "upgrade"):
        cluster.apply({"version": NEW})
        until(is_done, "the upgrade", PATIENCE, pause=3)
        cluster.await_settled()
    assert cluster.call("admin", path="/admin/v2/brokers/version") == [200, NEW]
    assert_only_holes_come_again(cluster, "before")


def test_the_copier_works_on_the_new_release(cluster):
    old = cluster.bookie_ids[0]
    with load(cluster, "copier"):
        cluster.apply({"version": NEW, "bookies": {"replace": [old]}})
        cluster.await_settled()
    assert old not in str(cluster.znodes("/ledgers"))


def test_acknowledgements_in_the_new_format_survive_a_revert_afterwards(cluster):
    assert cluster.admin("brokers/configuration/runtime")["managedLedgerPersistIndividualAckAsLongArray"] == "true"
    leave_holes(cluster, "after")
    with load(cluster, "revert"):
        cluster.apply()
        cluster.await_settled()
    assert cluster.call("admin", path="/admin/v2/brokers/version") == [200, OLD]
    for topic in ("before", "after"):
        assert_only_holes_come_again(cluster, topic)
