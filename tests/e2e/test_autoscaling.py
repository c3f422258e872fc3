"""Real brokers and clients. A dispatch limit gives each broker a ceiling that needs no CPU."""

import time
from contextlib import ExitStack

import pytest

from lab.kubectl import OPERATOR_NAMESPACE, create_namespace, delete_namespace, kubectl, operator_metrics, until
from lab.metrics import total
from lab.simulator import predict_surge
from pulsar_operator.api.autoscale import Autoscale
from tests.e2e.cluster import SMALL, Cluster, assert_all_delivered, await_catch_up, moves

LIMIT, CALM, SURGE = 100, 40, 220
TOPICS = [f"persistent://public/default/orders-{n}" for n in range(24)]
POLICY = {"min": 1, "max": 8, "backlogSeconds": 10}


@pytest.fixture(scope="module")
def cluster(operator):
    create_namespace("elastic")
    made = Cluster("elastic", "shop", SMALL | {"brokers": {"autoscale": POLICY}})
    made.apply()
    made.await_settled()
    yield made
    delete_namespace("elastic")


def test_namespaces_get_enough_bundles_and_pulsars_shedder_is_held(cluster):
    cluster.admin("namespaces/public/causes", method="PUT")
    for namespace in ("default", "causes"):
        assert cluster.admin(f"namespaces/public/{namespace}/bundles")["numBundles"] == 4 * POLICY["max"]
    assert cluster.admin("brokers/configuration/runtime")["loadBalancerSheddingEnabled"] == "false"


def test_a_backlog_that_brokers_do_not_cause_is_named_and_adds_none(cluster):
    kinds = {
        "dead": ({"consumer": "none"}, "NoConsumer"),
        "slow": ({"consumer": "slow"}, "SlowConsumer"),
        "blocked": ({"consumer": "silent"}, "Unacknowledged"),
        "failing": ({"consumer": "failing"}, "Redelivery"),
        "later": ({"delay": 600}, "DelayedDelivery"),
        "limited": ({}, "RateLimit"),
    }
    rate = {"dispatchThrottlingRateInMsg": 2, "dispatchThrottlingRateInByte": -1, "ratePeriodInSecond": 1}
    cluster.admin("namespaces/public/causes/maxUnackedMessagesPerConsumer", method="POST", body=200)
    cluster.admin("persistent/public/causes/limited", method="PUT")
    cluster.admin("persistent/public/causes/limited/subscriptionDispatchRate", method="POST", body=rate)
    expected = {cause for _, cause in kinds.values()}

    def causes():
        return {each["topic"].rpartition("/")[2]: each["cause"] for each in cluster.autoscale.get("backlogs", [])}

    with ExitStack() as running:
        for name, (options, _) in kinds.items():
            running.enter_context(cluster.traffic([f"public/causes/{name}"], **options)).ask(rate=15)
        until(lambda: set(causes().values()) == expected, "every cause to be named", 90)
        assert causes() == {name: cause for name, (_, cause) in kinds.items()}
        metrics = operator_metrics()
    assert total(metrics, "pulsar_operator_subscription_backlog_seconds", cause="SlowConsumer") >= 10
    assert total(metrics, "pulsar_operator_backlog_messages", cause="Brokers") == 0
    assert "persistent://public/causes/dead" in cluster.events("BacklogNoConsumer")[0]
    assert (len(cluster.pods("broker")), cluster.events("ScaleOut")) == (1, [])
    for name in kinds:
        cluster.admin(f"persistent/public/causes/{name}?force=true", method="DELETE")


def test_a_surge_adds_brokers_that_carry_it_as_the_simulator_predicts(cluster):
    cluster.limit_dispatch(LIMIT)
    predicted = predict_surge(TOPICS, 32, Autoscale.model_validate(POLICY), 1, LIMIT, CALM, SURGE, start_seconds=20)
    with cluster.traffic(TOPICS) as traffic:
        traffic.ask(rate=CALM)
        cluster.await_autoscale(reason="Steady", replicas=1)
        traffic.ask(rate=SURGE)
        start = time.monotonic()
        until(lambda: cluster.autoscale["replicas"] > 1, "more brokers")
        decided = time.monotonic() - start
        await_catch_up(traffic, SURGE)
        assert_all_delivered(traffic)
    owners = cluster.owners()
    print(f"{len(owners)} brokers, decided after {decided:.0f} s; {predicted}")
    assert abs(decided - predicted.seconds_to_decide) < 20
    assert abs(len(owners) - predicted.brokers) <= 1
    assert len(owners) * LIMIT > SURGE
    assert all(owners.values())
    assert cluster.events("BacklogBrokers")
    assert moves("failed") == 0


def test_the_count_survives_a_restart_of_the_operator_and_a_new_apply(cluster):
    before = cluster.lives()
    kubectl(OPERATOR_NAMESPACE, "delete", "pods", "--all")
    cluster.apply({"brokers": {"replicas": 1}})
    cluster.await_settled()
    assert cluster.lives() == before


def test_brokers_go_one_at_a_time_and_each_is_emptied_first(cluster):
    with cluster.traffic(TOPICS) as traffic:
        traffic.ask(rate=CALM)
        before, moved, emptied = cluster.owners(), moves(), len(cluster.events("EmptyingBroker"))
        cluster.apply({"brokers": {"autoscale": {"scaleInAfter": "10s"}}})
        cluster.await_autoscale(seconds=240, replicas=1)
        cluster.await_settled()
        assert_all_delivered(traffic)
    ((survivor, bundles),) = cluster.owners().items()
    assert len(cluster.events("EmptyingBroker")) - emptied == len(cluster.events("ScaleIn")) == len(before) - 1
    assert moves() - moved >= len(bundles - before[survivor]) > 0


def test_without_autoscale_kubectl_scale_gives_a_new_broker_load_and_the_shedder_is_back(cluster):
    cluster.apply({"brokers": {"autoscale": None, "replicas": 1}})
    with cluster.traffic(TOPICS) as traffic:
        traffic.ask(rate=CALM)
        cluster.kubectl("scale", "pulsarcluster/shop", "--replicas=2")
        cluster.await_settled()
        assert_all_delivered(traffic)
    assert [len(bundles) > 3 for bundles in cluster.owners().values()] == [True, True]
    assert cluster.admin("brokers/configuration/values") == {"dispatchThrottlingRateInMsg": str(LIMIT)}
    assert cluster.admin("brokers/configuration/runtime")["loadBalancerSheddingEnabled"] == "true"


def test_a_roll_moves_each_bundle_once_and_loses_nothing(cluster):
    with cluster.traffic(TOPICS) as traffic:
        traffic.ask(rate=CALM)
        before, with_idle, moved = cluster.owners(), cluster.owners("public"), moves()
        cluster.apply({"brokers": {"autoscale": None, "replicas": 2, "jvmOptions": ["-Drolled=true"]}})
        cluster.await_settled()
        assert_all_delivered(traffic)
    after = cluster.owners()
    assert after.keys().isdisjoint(before)
    assert all(after.values())
    assert sum(map(len, before.values())) <= moves() - moved <= sum(map(len, with_idle.values()))
    assert moves("failed") == 0
