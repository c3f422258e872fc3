"""The autoscaler, while nodes are lacking and brokers fall silent. The tests run in order."""

import time

import pytest

from lab.kubectl import until
from tests.drills.load import running
from tests.e2e.cluster import SMALL, assert_all_delivered, await_catch_up

LIMIT = 100
TOPICS = [f"orders-{n}" for n in range(12)]


@pytest.fixture(scope="module")
def cluster(operator):
    # Process 1 of a container cannot be frozen from within.
    brokers = {
        "autoscale": {"min": 2, "max": 3, "backlogSeconds": 10},
        "podTemplate": {"spec": {"shareProcessNamespace": True}},
    }
    with running("drills", SMALL | {"brokers": brokers}) as made:
        made.limit_dispatch(LIMIT)
        yield made


def test_batches_call_for_a_broker_that_no_node_has_room_for_until_one_does(cluster):
    with cluster.traffic(TOPICS, batch=48) as traffic:
        with cluster.no_room():
            traffic.ask(rate=2.3 * LIMIT)
            cluster.await_autoscale(reason="NoRoom", replicas=3)
            until(lambda: [len(bundles) > 2 for bundles in cluster.owners().values()] == [True, True], "a balance")
        cluster.await_settled()
        await_catch_up(traffic, 3 * LIMIT)
        assert_all_delivered(traffic)


def test_a_broker_that_does_not_answer_is_unknown_and_not_idle(cluster):
    silent = cluster.pod("broker")
    with cluster.traffic(TOPICS, patience=120) as traffic:
        traffic.ask(rate=LIMIT / 2)
        cluster.exec(silent, "pkill", "-STOP", "java")
        try:
            # A reading gives up on it after 8 s. Each edit then calls for a decision.
            time.sleep(14)
            cluster.apply({"brokers": {"autoscale": {"scaleInAfter": "11s"}}})
            assert "demand" not in cluster.await_autoscale(10, reason="NoData")
            time.sleep(12)
            cluster.apply({"brokers": {"autoscale": {"scaleInAfter": "10s"}}})
            cluster.await_reason("Stalled", "NothingToDo")
            assert cluster.autoscale["replicas"] == 3
        finally:
            cluster.exec(silent, "pkill", "-CONT", "java")
        until(lambda: cluster.events("ScaleIn"), "a scale-in, once all have answered", 300)
        assert_all_delivered(traffic)
