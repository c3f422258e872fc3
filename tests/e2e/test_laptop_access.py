"""The proxy, on the demo's cluster. These tests run only where the Pulsar image has it."""

import time

import pytest

from lab.kubectl import CommandError, get, until
from lab.traffic import Traffic
from tests.e2e.application import Application
from tests.e2e.cluster import assert_all_delivered

MIB = 2**20


@pytest.fixture(scope="module")
def cluster(laptop):
    if "pulsar-proxy" not in laptop.exec("client", "ls", "/pulsar/lib"):
        pytest.skip("this image has no proxy")
    laptop.await_settled()
    before = laptop.lives()
    laptop.change({"proxy": {"replicas": 1, "hostnames": [node_address(laptop)], "service": {"type": "NodePort"}}})
    laptop.await_settled()
    assert before.items() <= laptop.lives().items()
    yield laptop
    laptop.change({"proxy": None})
    laptop.await_settled()
    kinds = "all,secrets,poddisruptionbudgets,configmaps"
    until(lambda: "proxy" not in laptop.kubectl("get", kinds, "--output=name"), "the proxy's objects to go")


def node_address(cluster):
    return get(cluster.namespace, "pod/client")["status"]["hostIP"]


def outside(cluster, **changes):
    binary, web = (port["nodePort"] for port in get(cluster.namespace, "service/laptop-proxy")["spec"]["ports"])
    host = node_address(cluster)
    urls = {"serviceUrl": f"pulsar+ssl://{host}:{binary}", "webServiceUrl": f"https://{host}:{web}"}
    return {key: value for key, value in (cluster.connection | urls | changes).items() if value}


def test_the_largest_messages_and_admin_calls_pass_under_a_listed_name(cluster):
    cluster.client.call("send", outside(cluster), topic="proxied", count=20, size=5 * MIB - 1024)
    assert cluster.client.call("receive", outside(cluster), topic="proxied", count=20) == list(range(20))
    status, body = cluster.client.call("admin", outside(cluster), path="/admin/v2/clusters")
    assert (status, "laptop" in body) == (200, True)


def test_a_client_has_the_rights_of_its_own_token_and_none_without_one(cluster):
    app, place = Application(cluster), {"tenant": "public", "namespace": "default"}
    app.ready("Topic", "allowed", **place)
    app.ready("User", "outsider", permissions=[place | {"topic": "allowed", "actions": ["produce", "consume"]}])
    user = outside(cluster, token=app.secret("outsider")["token"])
    assert cluster.client.call("send", user, topic="allowed", count=3) == [0, 1, 2]
    # The client tries again and again to connect without a token.
    for connection, topic, error in (
        (user, "proxied", "AuthorizationError"),
        (outside(cluster, token=None), "allowed", "Timeout"),
    ):
        with pytest.raises(CommandError, match=error):
            cluster.client.call("send", connection, topic=topic, count=1, timeout=10)
        assert cluster.client.call("admin", connection, path="/admin/v2/tenants")[0] in (401, 403)


def test_a_roll_and_a_revocation_of_its_token_fail_no_send(cluster):
    """The load has a user's token, which a revocation leaves alone."""
    app, place = Application(cluster), {"tenant": "public", "namespace": "default"}
    app.ready("User", "steady", permissions=[place | {"actions": ["produce", "consume"]}])
    user = outside(cluster, token=app.secret("steady")["token"])
    revoked = outside(cluster)
    with Traffic(cluster.client, user, ["steady-0", "steady-1"]) as traffic:
        traffic.ask(rate=20)
        for edit in (
            {"proxy": {"config": {"maxConcurrentInboundConnections": 5000}}},
            {"security": {"authentication": {"adminTokenRevision": str(time.time())}}},
        ):
            before = cluster.pods("proxy").keys()
            cluster.change(edit)
            cluster.await_settled()
            until(lambda before=before: before.isdisjoint(cluster.pods("proxy")), "the earlier proxy to stop")
        assert_all_delivered(traffic)
    until(lambda: cluster.client.call("admin", revoked, path="/admin/v2/tenants")[0] in (401, 403), "the revocation")
    assert cluster.client.call("admin", outside(cluster), path="/admin/v2/tenants")[0] == 200
