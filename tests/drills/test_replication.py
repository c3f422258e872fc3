"""Two one-node clusters, each with its own keys and in its own Kubernetes namespace."""

import base64

import pytest
import yaml

from lab.kubectl import ROOT, apply, create_namespace, delete_namespace, operator_metrics, until
from lab.metrics import total
from tests.e2e.application import Application
from tests.e2e.cluster import Cluster

SALES = {"tenant": "shop", "namespace": "sales"}
ORDERS = "shop/sales/orders"
PEERS = [{"cluster": {"name": name, "namespace": name}} for name in ("east", "west")]


@pytest.fixture(scope="module")
def sides(operator):
    laptop, made = yaml.safe_load((ROOT / "manifests/examples/laptop.yaml").read_text())["spec"], []
    for name in ("east", "west"):
        create_namespace(name)
        made.append(side := Application(Cluster(name, name, laptop)))
        side.cluster.apply()
        side.declare("Tenant", "shop")
        side.declare("Namespace", "sales", tenant="shop")
        side.declare("Topic", "orders", **SALES, partitions=2, subscriptions=[{"name": "s"}])
    for side in made:
        side.cluster.await_settled()
    yield made
    for side in made:
        delete_namespace(side.namespace)


def consume(side, numbers, topic=ORDERS):
    """A broker that stops can forget its last acknowledgements."""
    received = side.client("consume", topic, subscription="s", count=len(numbers))
    assert [number for number in received if number >= numbers[0]] == numbers


def backlog(side):
    return side.status("Namespace", "sales")["replication"][0]


def test_a_peer_must_agree(sides):
    east, _ = sides
    east.change("Namespace", "sales", replicationClusters=["west"])
    east.await_reason("Namespace", "sales", "UnknownPeer")
    east.cluster.change({"peers": PEERS})
    assert "must list this cluster" in east.await_reason("Namespace", "sales", "WaitingForPeer")
    assert not any(name.startswith("peer.") for name in east.secret("east-broker"))


def test_messages_go_one_way_and_then_both_with_no_restart_and_no_superusers_token(sides):
    east, west = sides
    lives = [side.cluster.lives() for side in sides]
    west.cluster.change({"peers": PEERS, "delegations": [{"namespace": "east", "tenants": ["shop"]}]})
    east.await_reason("Namespace", "sales")
    assert sorted(east.cluster.admin("namespaces/shop/sales/replication")) == ["east", "west"]
    east.client("publish", ORDERS, numbers=[1, 2, 3])
    for side in sides:
        consume(side, [1, 2, 3])
    west.ready("Namespace", "sales", replicationClusters=["east", "west"])
    west.client("publish", ORDERS, numbers=[4, 5, 6])
    for side in sides:
        consume(side, [4, 5, 6])
    assert [side.cluster.lives() for side in sides] == lives
    as_east = west.cluster.connection | {"token": east.secret("east-broker")["peer.west.token"]}
    assert west.is_refused("public/default/other", as_east)
    assert "pulsar-operator-broker" not in str(west.cluster.admin(f"persistent/{ORDERS}-partition-0/stats"))


def test_after_an_outage_the_backlog_that_the_status_showed_arrives(sides):
    east, west = sides
    west.cluster.apply({"brokers": {"replicas": 0}})
    until(lambda: not west.cluster.pods("broker"), "the broker to stop")
    west.cluster.delete()
    east.client("publish", ORDERS, numbers=list(range(100, 200)))
    until(lambda: backlog(east) == {"cluster": "west", "backlog": 100, "disconnectedTopics": 2}, "the backlog", 60)
    assert total(operator_metrics(), "pulsar_operator_replication_backlog", peer="west") == 100
    west.cluster.apply()
    west.cluster.await_settled()
    until(lambda: backlog(east)["backlog"] == 0, "the backlog to be sent", 180)
    for side in sides:
        consume(side, list(range(100, 200)))
    west.client("publish", ORDERS, numbers=[200])
    for side in sides:
        consume(side, [200])


def test_a_peer_by_url_works_with_a_users_secret_and_a_new_url_rolls_the_brokers(sides):
    east, west = sides
    west.ready("User", "from-east", permissions=[SALES | {"actions": ["produce"]}])
    secret, brokers = west.secret("from-east"), east.cluster.lives("broker")
    data = {key: base64.b64encode(value.encode()).decode() for key, value in secret.items()}
    apply("east", {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "west"}, "data": data})
    urls = {key: f"{secret[key].split('.svc.')[0]}:{secret[key].rpartition(':')[2]}" for key in secret if "Url" in key}
    east.cluster.change({"peers": [{"name": "west", "secretName": "west", **urls}]})
    until(lambda: brokers.keys().isdisjoint(east.cluster.lives("broker")), "the roll", 240)
    east.cluster.await_settled()
    east.client("publish", ORDERS, numbers=[300])
    for side in sides:
        consume(side, [300])


def test_a_peer_that_is_dropped_holds_up_no_local_client_and_ending_replication_deletes_nothing(sides):
    east, _ = sides
    east.cluster.change({"peers": []})
    east.await_reason("Namespace", "sales", "UnknownPeer")
    east.cluster.kubectl("delete", "pod", east.cluster.pod("broker"))
    east.cluster.kubectl("rollout", "status", "deployments", "--selector=app.kubernetes.io/component=broker")
    east.client("publish", ORDERS, numbers=[400], timeout=60)
    east.ready("Namespace", "sales", replicationClusters=None)
    assert east.cluster.admin("namespaces/shop/sales/replication") == ["east"]
    consume(east, [400])
