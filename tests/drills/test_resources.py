"""Tenants, namespaces, topics and users on a cluster with two brokers, so that calls are redirected."""

import time
from datetime import UTC, datetime

import pytest

from lab.kubectl import (
    OPERATOR_NAMESPACE,
    create_namespace,
    delete_namespace,
    get,
    install_operator,
    kubectl,
    operator_metrics,
    until,
)
from lab.metrics import ADMIN_WRITES, WRITES, total
from pulsar_operator.pki import tokens
from tests.e2e.application import Application
from tests.e2e.cluster import SMALL, Cluster

SALES = {"tenant": "shop", "namespace": "sales"}
RATE = {"messagesPerSecond": 500, "bytesPerSecond": "2Mi"}
DISPATCH = {"dispatchThrottlingRateInMsg": 500, "dispatchThrottlingRateInByte": 2 << 20}
# Each field, and what Pulsar then answers at the namespace's and the topic's endpoint.
POLICIES = {
    "retention": ({"time": "36h", "size": "10Gi"}, "retention", None, {"retentionTimeInMinutes": 2160}),
    "messageTTL": ("7d", "messageTTL", None, 604800),
    "backlogQuota": (
        {"size": "1Gi", "time": "1h", "policy": "Reject"},
        "backlogQuotaMap",
        None,
        {"message_age": {"limitSize": -1, "limit": -1, "limitTime": 3600, "policy": "producer_exception"}},
    ),
    "deduplication": (True, "deduplication", "deduplicationEnabled", True),
    "quorum": ({"ensemble": 2, "write": 1, "ack": 1}, "persistence", None, {"bookkeeperWriteQuorum": 1}),
    "publishRate": (RATE, "publishRate", None, {"publishThrottlingRateInByte": 2 << 20}),
    "dispatchRate": (RATE, "dispatchRate", None, DISPATCH),
    "subscriptionDispatchRate": (RATE, "subscriptionDispatchRate", None, DISPATCH),
    "maxUnackedMessagesPerConsumer": (10, "maxUnackedMessagesPerConsumer", "maxUnackedMessagesOnConsumer", 10),
    "maxUnackedMessagesPerSubscription": (
        0,
        "maxUnackedMessagesPerSubscription",
        "maxUnackedMessagesOnSubscription",
        0,
    ),
}


@pytest.fixture(scope="module")
def app(operator):
    create_namespace("declared")
    cluster = Cluster("declared", "orders", SMALL | {"brokers": {"replicas": 2}})
    cluster.apply()
    cluster.await_settled()
    made = Application(cluster)
    made.declare("Namespace", "sales", tenant="shop")
    made.ready("Tenant", "shop")
    yield made
    delete_namespace("declared")


def is_missing(app, path):
    return app.cluster.call("admin", path=f"/admin/v2/{path}")[0] == 404


def loaded(app):
    text = "".join(
        app.cluster.exec(pod, "bash", "-c", METRICS.format(app.cluster.connection["token"]))
        for pod in app.cluster.pods("broker")
    )
    return {line.split('topic="')[1].split('"')[0] for line in text.splitlines() if 'topic="persistent://' in line}


METRICS = "curl -skL -H 'Authorization: Bearer {}' https://localhost:8443/metrics/"


@pytest.mark.parametrize(
    ("kind", "name", "root", "parents"),
    [
        ("Namespace", "all", "namespaces/shop/all", {"tenant": "shop"}),
        ("Topic", "plain", "persistent/shop/sales/plain", SALES),
        ("Topic", "parted", "persistent/shop/sales/parted", SALES | {"partitions": 3}),
    ],
)
def test_every_policy_is_set_and_unset(app, kind, name, root, parents):
    def read():
        return {
            field: app.cluster.admin(f"{root}/{(kind == 'Topic' and of_topic) or of_namespace}")
            for field, (_, of_namespace, of_topic, _) in POLICIES.items()
        }

    app.ready(kind, name, **parents, **{field: each[0] for field, each in POLICIES.items()})
    for field, found in read().items():
        wanted = POLICIES[field][3]
        assert wanted.items() <= found.items() if isinstance(wanted, dict) else wanted == found, (field, found)
    # Both ways past each other.
    app.ready(kind, name, retention={"size": "100Mi"}, backlogQuota={"size": "10Mi"})
    app.ready(kind, name, retention={"size": "10Gi"}, backlogQuota={"size": "1Gi"})
    app.ready(kind, name, retention={"time": "unlimited", "size": -1})
    assert app.cluster.admin(f"{root}/retention") == {"retentionTimeInMinutes": -1, "retentionSizeInMB": -1}
    assert not app.events(name, "DriftRepaired")
    app.ready(kind, name, **dict.fromkeys(POLICIES))
    assert {field: found for field, found in read().items() if found not in (None, {})} == {}


def test_what_exists_is_adopted_with_its_messages_and_its_other_policies(app):
    admin, kept = app.cluster.admin, {"retentionTimeInMinutes": 5, "retentionSizeInMB": 5}
    admin("tenants/old", method="PUT", body={"adminRoles": ["ann"], "allowedClusters": ["orders"]})
    admin("namespaces/old/things", method="PUT", body={"retention_policies": kept, "bundles": {"numBundles": 2}})
    app.cluster.send("old/things/legacy")
    app.ready("Tenant", "old")
    app.ready("Namespace", "things", tenant="old", messageTTL="1d", bundles=5)
    app.ready("Topic", "legacy", tenant="old", namespace="things", subscriptions=[{"name": "keep"}])
    assert admin("tenants/old")["adminRoles"] == ["ann"]
    assert admin("namespaces/old/things/retention") == kept
    assert admin("namespaces/old/things/bundles")["numBundles"] == 5
    app.cluster.assert_nothing_lost()


def test_a_change_by_hand_is_put_back(app):
    admin, topic = app.cluster.admin, "persistent/shop/sales/drifting"
    app.ready("Tenant", "shop", adminRoles=["ann"])
    app.ready("Topic", "drifting", **SALES, maxMessageSize="1Ki", subscriptions=[{"name": "a=b"}])
    app.ready("Topic", "vanishing", **SALES, partitions=2)
    app.ready("Topic", "holed", **SALES, partitions=2, subscriptions=[{"name": "s"}])
    app.ready("Namespace", "sales", autoTopicCreation={"partitions": 2}, messageTTL="1d")
    app.ready("User", "reader", permissions=[SALES | {"actions": ["consume"]}])
    role = app.status("User", "reader")["name"]
    admin("tenants/shop", method="POST", body={"adminRoles": ["eve"], "allowedClusters": ["orders"]})
    admin("namespaces/shop/sales/messageTTL", method="POST", body=5)
    admin(f"namespaces/old/things/permissions/{role}", method="POST", body=["produce"])
    admin(f"{topic}/maxMessageSize", method="DELETE")
    admin(f"{topic}/subscription/a=b", method="DELETE")
    admin("persistent/shop/sales/vanishing/partitions", method="DELETE")
    admin("persistent/shop/sales/holed-partition-1?force=true", method="DELETE")
    for name in ("shop", "sales", "drifting", "vanishing", "holed"):
        until(lambda name=name: app.events(name, "DriftRepaired"), f"the repair of {name}", 45)
    assert admin("tenants/shop")["adminRoles"] == ["ann"]
    assert admin("namespaces/shop/sales/messageTTL") == 86400
    assert (admin(f"{topic}/maxMessageSize"), admin(f"{topic}/subscriptions")) == (1024, ["a=b"])
    assert admin("persistent/shop/sales/vanishing/partitions")["partitions"] == 2
    assert admin("persistent/shop/sales/holed-partition-1/subscriptions") == ["s"]
    until(lambda: not admin("namespaces/old/things/permissions"), "the right to be revoked", 35)


def test_what_pulsar_cannot_do_is_named_and_a_revert_cures_it(app):
    app.ready("Topic", "parted", partitions=4, subscriptions=[{"name": "s"}])
    app.ready("Namespace", "sales", retention={"size": "10Mi"})
    mistakes = [
        ("parted", {"partitions": 2}, "PartitionsFixed", "has 4 partitions"),
        ("plain", {"partitions": 2}, "PartitionsFixed", "without partitions"),
        ("plain", {"maxMessageSize": "6Mi"}, "RefusedByPulsar", "spec.maxMessageSize"),
        ("plain", {"backlogQuota": {"size": "1Gi"}}, "RefusedByPulsar", "retention"),
        ("plain", {"quorum": {"ensemble": 3, "write": 3, "ack": 3}}, "InvalidSpec", "2 bookies"),
    ]
    for name, change, reason, words in mistakes:
        before = {field: app.specs["Topic", name].get(field) for field in change}
        app.change("Topic", name, **change)
        assert words in app.await_reason("Topic", name, reason, "Stalled")
        app.ready("Topic", name, **before)


def test_of_two_claims_the_older_holds_and_the_other_follows_it(app):
    app.ready("Topic", "first", **SALES, name="shared", messageTTL="1h", deletionPolicy="Delete")
    app.cluster.send("shop/sales/shared")
    app.declare("Topic", "second", **SALES, name="shared", messageTTL="2h")
    assert "declared/first" in app.await_reason("Topic", "second", "Conflict")
    assert app.cluster.admin("persistent/shop/sales/shared/messageTTL") == 3600
    app.delete("Topic", "first")
    app.await_reason("Topic", "second")
    assert app.cluster.admin("persistent/shop/sales/shared/messageTTL") == 7200
    app.cluster.assert_nothing_lost()


def test_another_kubernetes_namespace_gets_only_what_is_delegated(app):
    create_namespace("team")
    team, rights = Application(app.cluster, "team"), {"tenant": "team", "namespace": "own", "actions": ["produce"]}
    team.declare("Tenant", "team")
    team.declare("Namespace", "own", tenant="team")
    team.declare("Topic", "any", tenant="team", namespace="own")
    team.declare("User", "member", permissions=[rights])
    team.declare("User", "spy", permissions=[SALES | {"actions": ["produce"]}])
    team.declare("Topic", "theirs", **SALES, name="shared", deletionPolicy="Delete")
    assert "spec.delegations" in team.await_reason("Tenant", "team", "Forbidden")
    app.cluster.apply({"delegations": [{"namespace": "team", "tenants": ["team"]}]})
    team.await_reason("User", "member")
    member = team.secret("member")
    assert not team.is_refused("team/own/any", member)
    assert team.is_refused("shop/sales/shared", member)
    assert team.is_refused("team/own/__change_events", member)
    for kind, name in (("User", "spy"), ("Topic", "theirs")):
        team.await_reason(kind, name, "Forbidden")
    assert [each["metadata"]["name"] for each in get("team", "secrets")["items"]] == ["member"]
    team.delete("Topic", "theirs")
    app.cluster.assert_nothing_lost()
    app.cluster.apply()
    until(lambda: team.is_refused("team/own/any", member), "the rights to go with the delegation", 20)
    delete_namespace("team")


def test_a_token_is_renewed_ahead_of_time_and_the_old_one_expires(app):
    app.ready("User", "brief", permissions=[SALES | {"actions": ["produce"]}], tokenLifetime="1m")
    first, expires = app.secret("brief"), datetime.fromisoformat(app.status("User", "brief")["tokenExpires"])
    until(lambda: app.secret("brief") != first, "a new token", 45)
    assert not app.is_refused("shop/sales/plain", first)
    assert tokens.claimed_role(app.secret("brief")["token"]) == tokens.claimed_role(first["token"])
    time.sleep(max((expires - datetime.now(UTC)).total_seconds() + 1, 0))
    assert app.cluster.client.call("admin", first, path="/admin/v2/clusters")[0] == 401
    assert not app.is_refused("shop/sales/plain", app.secret("brief"))
    app.delete("User", "brief")


def test_a_user_that_is_deleted_while_the_operator_is_away_loses_its_rights_afterwards(app):
    app.ready("User", "leaver", permissions=[{"tenant": "old", "namespace": "things", "actions": ["produce"]}])
    leaver = app.secret("leaver")
    kubectl(OPERATOR_NAMESPACE, "delete", "deployments", "--all", "--cascade=foreground")
    app.delete("User", "leaver")
    install_operator()
    until(lambda: not app.cluster.admin("namespaces/old/things/permissions"), "the revocation", 30)
    assert app.is_refused("old/things/legacy", leaver)


def test_a_cap_of_the_guards_is_no_drift_and_gives_way_to_the_rate_that_was_declared_last(app):
    def rate():
        return app.cluster.admin("namespaces/shop/all/publishRate")["publishThrottlingRateInByte"]

    app.ready("Namespace", "all", publishRate={"bytesPerSecond": "8Mi"})
    app.cluster.apply({"guard": {"limits": [{"namespace": "shop/all", "bytesPerSecond": "1Mi"}]}})
    cap = until(lambda: (now := rate()) <= 1 << 20 and now, "the cap")
    app.ready("Namespace", "all", publishRate={"bytesPerSecond": "4Mi"})
    for _ in range(35):
        assert rate() == cap
        time.sleep(0.7)
    app.cluster.apply()
    until(lambda: rate() == 4 << 20, "the declared rate", 20)
    assert not app.events("all", "DriftRepaired")


def test_a_replay_goes_to_a_time_a_message_or_the_end(app):
    topic = "shop/sales/history"
    app.ready("Topic", "history", **SALES, subscriptions=[{"name": "s", "retry": {}, "deadLetter": {"topic": "dead"}}])
    assert app.cluster.admin(f"persistent/{topic}-s-RETRY/subscriptions") == ["s"]
    assert app.cluster.admin("persistent/shop/sales/dead/messageTTL") == 0
    assert app.cluster.admin("persistent/shop/sales/dead/backlogQuotaMap")["message_age"]["limitTime"] == -1
    app.client("publish", topic, numbers=[0, 1, 2])
    app.cluster.admin(f"persistent/{topic}/unload", method="PUT")
    between = datetime.now(UTC).isoformat()
    app.client("publish", topic, numbers=[3, 4])
    last = app.cluster.admin(f"persistent/{topic}/lastMessageId")
    app.ready("Topic", "history", subscriptions=[{"name": "s", "replay": {"id": "ahead", "to": between}}])
    assert "up to 5 SKIPPED" in app.plugin("replay", "history", "s", "--to", "latest", "--yes")[1]
    assert app.client("consume", topic, subscription="s", count=0) == []
    shown = app.plugin("replay", "history", "s", "--to", between, "--yes")[1]
    assert "2 would be delivered again." in shown
    assert "stored reaches back" in shown
    assert app.client("consume", topic, subscription="s", count=2) == [3, 4]
    assert "holds no message" in app.plugin("replay", "history", "s", "--to", "999999:0", "--yes")[1]
    replay = {"id": "one", "to": f"{last['ledgerId']}:{last['entryId']}"}
    app.ready("Topic", "history", subscriptions=[{"name": "s", "replay": replay}])
    assert app.client("consume", topic, subscription="s", count=1) == [4]
    app.client("publish", "shop/sales/parted", numbers=list(range(20)))
    assert app.client("consume", "shop/sales/parted", subscription="s", count=20) == list(range(20))
    app.ready("Topic", "parted", subscriptions=[{"name": "s", "replay": {"id": "all", "to": "10m"}}])
    assert app.client("consume", "shop/sales/parted", subscription="s", count=20) == list(range(20))


def test_a_declared_topic_outlasts_idleness_and_settled_resources_load_and_write_nothing(app):
    app.ready("Topic", "idle", **SALES)
    app.cluster.admin("persistent/shop/sales/undeclared", method="PUT")
    created = app.cluster.admin("persistent/shop/sales/idle/internal-info")["creationDate"]
    until(lambda: is_missing(app, "persistent/shop/sales/undeclared/partitions"), "Pulsar to remove a topic", 200, 5)
    assert app.cluster.admin("persistent/shop/sales/idle/internal-info")["creationDate"] == created
    assert any(name.endswith("/idle") for name in loaded(app))
    app.cluster.admin("namespaces/shop/sales/unload", method="PUT")
    before = operator_metrics()
    time.sleep(70)
    after = operator_metrics()
    assert [total(after, name) - total(before, name) for name in (WRITES, ADMIN_WRITES)] == [0, 0]
    assert {name for name in loaded(app) if "/shop/sales/" in name and "/__" not in name} == set()


def test_delete_removes_only_what_says_so_and_never_waits_for_a_cluster_that_is_gone(app):
    for name in ("scratch", "mixed"):
        app.declare("Namespace", name, tenant="temp", deletionPolicy="Delete")
        policy, letters = "Delete" if name == "scratch" else "Retain", [{"name": "s", "deadLetter": {}}]
        app.declare(
            "Topic", name, tenant="temp", namespace=name, partitions=2, subscriptions=letters, deletionPolicy=policy
        )
    app.ready("Tenant", "temp", deletionPolicy="Delete")
    for name in ("scratch", "mixed"):
        app.await_reason("Topic", name)
    app.client("publish", "temp/scratch/undeclared", numbers=[1])
    app.client("publish", "temp/mixed/mixed", numbers=[1])
    names = [f"pulsar{kind}/{name}" for kind in ("namespace", "topic") for name in ("scratch", "mixed")]
    app.cluster.kubectl("delete", "pulsartenant/temp", *names, "--timeout=90s")
    assert app.cluster.admin("namespaces/temp") == ["temp/mixed"]
    assert "was retained" in app.events("mixed", "NotDeleted")[0]
    assert app.client("consume", "temp/mixed/mixed", subscription="s", count=1) == [1]
    app.ready("Tenant", "empty", deletionPolicy="Delete")
    app.delete("Tenant", "empty")
    assert is_missing(app, "tenants/empty")

    app.ready("Topic", "idle", deletionPolicy="Delete")
    app.cluster.delete()
    app.await_reason("Topic", "plain", "NoCluster")
    app.delete("Topic", "idle")
