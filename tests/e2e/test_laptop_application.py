"""The example application on the demo's cluster, with Apache's client."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.kubectl import CommandError, operator_metrics, until
from lab.metrics import total
from tests.e2e.application import Application

SALES = {"tenant": "shop", "namespace": "sales"}
ORDERS, EVENTS = "shop/sales/orders", "shop/sales/events"
KINDS = ("Exclusive", "Failover", "Shared", "KeyShared")


@pytest.fixture(scope="module")
def app(laptop):
    return Application(laptop)


def test_what_was_applied_before_its_cluster_comes_up_and_the_first_message_waits_for_its_consumer(app):
    app.cluster.kubectl("wait", "--for=condition=Complete", "job/checkout", "--timeout=180s")
    assert app.cluster.admin("namespaces/shop/sales/retention") == {
        "retentionTimeInMinutes": 7 * 24 * 60,
        "retentionSizeInMB": 1024,
    }
    assert app.client("consume", ORDERS, app.secret("checkout"), subscription="billing", count=1) == [1]


def test_the_four_subscription_types_and_a_reader_get_what_came_before_them(app):
    app.ready("Topic", "events", **SALES, subscriptions=[{"name": kind} for kind in KINDS])
    app.ready("User", "audit", permissions=[SALES | {"actions": ["consume"]}])
    numbers, audit = list(range(10)), app.secret("audit")
    app.client("publish", EVENTS, numbers=numbers)
    for kind in KINDS:
        assert app.client("consume", EVENTS, audit, subscription=kind, kind=kind, count=10) == numbers
    assert app.client("read", EVENTS, audit, count=10) == numbers


def test_a_user_is_refused_on_another_topic_and_for_another_action(app):
    assert app.is_refused(EVENTS, app.secret("checkout"))
    assert app.is_refused(EVENTS, app.secret("audit"))
    assert app.cluster.client.call("admin", app.secret("checkout"), path="/admin/v2/tenants")[0] in (401, 403)


def test_repeated_nacks_raise_the_alarm_until_the_dead_letter_is_consumed(app):
    checkout = app.secret("checkout")
    app.client("publish", ORDERS, checkout, numbers=[7])
    assert set(app.client("reject", ORDERS, checkout, subscription="billing", redeliveries=2)) == {7}
    message = app.await_reason("Topic", "orders", "DeadLetters", "DeadLetters")
    assert app.status("Topic", "orders")["subscriptions"] == [{"name": "billing", "deadLetters": 1}]
    assert until(lambda: app.events("orders", "DeadLetters"), "the Event") == [message]
    assert total(operator_metrics(), "pulsar_operator_dead_letters") == 1
    topic = next(word for word in message.split() if word.endswith("-DLQ"))
    assert app.client("consume", topic, subscription="dead-letters", count=1) == [7]
    app.await_reason("Topic", "orders", "NoDeadLetters", "DeadLetters")


def test_the_plugin_shows_a_replay_first_and_moves_only_when_told(app):
    code, shown = app.plugin("replay", "events", "Shared", "--to", "2h", answer="n\n")
    assert code == 1
    assert "10 would be delivered again" in shown
    assert "does NOT reach back" in shown
    assert app.client("consume", EVENTS, subscription="Shared", count=0) == []
    assert app.plugin("replay", f"persistent://{EVENTS}", "Shared", "--to=earliest", answer="y\n")[0] == 0
    assert app.client("consume", EVENTS, subscription="Shared", count=10) == list(range(10))


def test_a_declared_replay_happens_once_even_if_its_resource_is_made_again(app):
    app.ready("Topic", "events", subscriptions=[{"name": "Shared", "replay": {"id": "first", "to": "1h"}}])
    assert app.client("consume", EVENTS, subscription="Shared", count=10) == list(range(10))
    app.delete("Topic", "events")
    app.ready("Topic", "events")
    assert app.status("Topic", "events")["subscriptions"] == [{"name": "Shared", "replayed": "first"}]
    assert app.client("consume", EVENTS, subscription="Shared", count=0) == []


def test_unsubscribe_shows_the_backlog_and_leaves_a_declared_subscription(app):
    app.client("publish", EVENTS, numbers=[10, 11])
    assert "would create it again" in app.plugin("unsubscribe", "events", "Shared", "--yes")[1]
    assert "2 entries would be DROPPED" in app.plugin("unsubscribe", "events", "Failover", "--yes")[1]
    assert set(app.cluster.admin(f"persistent/{EVENTS}/subscriptions")) == set(KINDS) - {"Failover"}


def test_a_quota_holds_a_producer_back_until_it_is_removed(app):
    app.ready("Topic", "uploads", **SALES, subscriptions=[{"name": "slow"}])
    app.client("publish", "shop/sales/uploads", numbers=list(range(12)), size=100_000)
    app.ready("Topic", "uploads", backlogQuota={"size": "1Mi"})
    with pytest.raises(CommandError, match=r"ProducerBlockedQuotaExceeded|Timeout"):
        app.client("publish", "shop/sales/uploads", numbers=[12], timeout=3)
    app.ready("Topic", "uploads", backlogQuota=None)
    app.client("publish", "shop/sales/uploads", numbers=[12])


def test_deleting_a_user_cuts_off_its_connection_and_a_new_one_revives_no_token(app):
    app.ready("User", "feed", permissions=[SALES | {"topic": "uploads", "actions": ["produce"]}])
    old, topic = app.secret("feed"), "shop/sales/uploads"
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(app.client, "publish_until_cut_off", topic, old, seconds=30)
        until(lambda: app.cluster.admin(f"persistent/{topic}/stats")["publishers"], "the producer", pause=0.2)
        app.delete("User", "feed")
        assert sending.result()
    app.ready("User", "feed")
    assert app.is_refused(topic, old)
    assert not app.is_refused(topic, app.secret("feed"))
