"""Order, crashes, ownership and rights. What Pulsar makes of each call is for the lab tests."""

import random
from itertools import count

import pytest

from pulsar_operator.api.link import PeerLink
from pulsar_operator.api.observation import secret_data
from pulsar_operator.controllers.declared.catalog import Catalog
from tests.unit.fake_resources import LINK, Scene

SALES = {"tenant": "shop", "namespace": "sales"}
ORDERS = "shop/sales/orders"
BILLING = {"name": "billing", "deadLetter": {}, "retry": {}}
APPLICATION = [
    ("Tenant", "shop", {}),
    ("Namespace", "sales", {"tenant": "shop", "messageTTL": "1h"}),
    ("Topic", "orders", SALES | {"partitions": 2, "deduplication": True, "subscriptions": [BILLING]}),
    ("User", "checkout", {"permissions": [SALES | {"topic": "orders", "actions": ["consume"]}]}),
]


def declared(scene, order=APPLICATION):
    for kind, name, spec in order:
        scene.declare(kind, name, **spec)
    return scene


@pytest.fixture
async def scene():
    return await declared(Scene()).settle()


def rights(scene):
    found = ((path, key, value) for path, thing in scene.things.items() for key, value in thing.items())
    return {(path, key.split(".")[2]): value for path, key, value in found if key.startswith("permissions/")}


def shape(scene):
    things = {
        path: {key: each for key, each in thing.items() if "." not in key} for path, thing in scene.things.items()
    }
    return things, rights(scene), [scene.state(kind, name) for kind, name, _ in APPLICATION]


@pytest.mark.parametrize("seed", range(12))
async def test_any_order_of_applying_ends_the_same(scene, seed):
    other = Scene()
    for resource in random.Random(seed).sample(APPLICATION, len(APPLICATION)):
        await declared(other, [resource]).settle()
    assert shape(other) == shape(scene)
    assert shape(scene)[2] == ["InPulsar: "] * 4


async def test_a_crash_after_any_write_ends_the_same_and_then_nothing_is_written(scene):
    for crash_after in range(1, len(scene.writes) + 1):
        other = Scene()
        other.crash_after = crash_after
        await declared(other).settle()
        assert shape(other) == shape(scene), crash_after
        other.writes, other.crash_after = [], None
        other.restart()
        assert (await other.settle(resync=True)).writes == []


async def test_a_consumer_may_use_its_letter_topics_and_gets_no_superusers_token(scene):
    assert rights(scene) == {
        (ORDERS, "checkout"): ["consume"],
        (f"{ORDERS}-billing-DLQ", "checkout"): ["produce"],
        (f"{ORDERS}-billing-RETRY", "checkout"): ["consume", "produce"],
    }
    assert secret_data(scene.objects["Secret", "pulsar", "checkout"])["token"] != LINK.connection["token"]


async def test_a_secret_that_is_someone_elses_is_left_alone(scene):
    theirs = {"kind": "Secret", "metadata": {"name": "orders-keys", "namespace": "pulsar"}, "data": {"a": "Yg=="}}
    stored = await scene.apply(theirs)
    scene.declare("User", "thief", secretName="orders-keys", permissions=[SALES | {"actions": ["consume"]}])
    assert (await scene.settle()).state("User", "thief").startswith("NameTaken")
    assert scene.objects["Secret", "pulsar", "orders-keys"] == stored


async def test_nobody_loses_a_right_before_every_resource_is_known_and_roles_made_by_hand_never_do(scene):
    scene.things["shop/sales"]["permissions/by.hand.role"] = ["produce"]
    before = rights(scene)
    scene.restart(lists=False)
    assert rights(await scene.settle(resync=True)) == before
    del scene.objects["PulsarUser", "pulsar", "checkout"]
    scene.restart()
    assert rights(await scene.settle()) == {("shop/sales", "role"): ["produce"]}


async def test_a_namespace_that_fails_holds_up_no_revocation_elsewhere(scene):
    scene.things["shop/broken"] = {}
    scene.fails = lambda _, path: path == "shop/broken" and 500
    scene.remove("User", "checkout")
    scene.restart()
    assert rights(await scene.settle()) == {}


@pytest.mark.parametrize(
    ("kind", "name", "spec"),
    [
        ("Tenant", "shop", {"deletionPolicy": "Delete"}),
        ("Tenant", "team", {"adminRoles": ["me"]}),
        ("Namespace", "sales", {"tenant": "shop", "messageTTL": "1s"}),
        ("Topic", "orders", SALES | {"deletionPolicy": "Delete"}),
        ("User", "spy", {"permissions": [SALES | {"actions": ["consume"]}]}),
    ],
)
async def test_a_team_reaches_nothing_but_its_tenant_even_by_coming_first_or_by_deleting(scene, kind, name, spec):
    other = Scene()
    other.declare(kind, name, "team", **spec)
    await declared(other).settle()
    assert other.state(kind, name, "team").startswith("Forbidden")
    other.remove(kind, name, "team")
    assert shape(await other.settle()) == shape(scene)
    assert not any(key.namespace == "team" for key in other.objects)


async def test_pulsars_own_tenant_is_closed_to_everyone(scene):
    scene.declare("Namespace", "system", tenant="pulsar")
    assert "Pulsar's own" in (await scene.settle()).state("Namespace", "system")


async def test_a_refused_edit_changes_nothing_and_keeps_the_alarm(scene):
    scene.declare("Topic", "orders", retention={"time": "1h"}, backlogQuota={"time": "2h"})
    scene.things[f"{ORDERS}-billing-DLQ"]["letters"] = 3
    await scene.settle(resync=True)
    assert "backlogQuota.time below retention.time" in scene.state("Topic", "orders")
    assert "3 from billing" in scene.state("Topic", "orders", condition="DeadLetters")
    assert "retention" not in scene.things[ORDERS]


async def test_an_outage_of_the_cluster_writes_nothing_and_an_edit_waits_for_its_end(scene):
    scene.writes.clear()
    scene.tell(is_ready=False, brokers=())
    assert (await scene.settle(resync=True)).writes == []
    scene.declare("Topic", "orders", deduplication=None)
    assert (await scene.settle()).state("Topic", "orders").startswith("WaitingForCluster")
    scene.tell(is_ready=True, brokers=LINK.brokers)
    assert "deduplicationEnabled" not in (await scene.settle()).things[ORDERS]


async def test_a_paused_cluster_is_not_written_to(scene):
    scene.tell(is_paused=True)
    before = rights(scene)
    scene.declare("Namespace", "sales", messageTTL="2h")
    scene.remove("User", "checkout")
    await scene.settle(resync=True)
    assert (rights(scene), scene.things["shop/sales"]["messageTTL"]) == (before, 3600)


async def test_a_replay_is_repeated_only_by_a_crash_right_after_it_and_then_skips_nothing_new():
    repeats = []
    for crash_after in count(1):
        scene = await declared(Scene()).settle()
        scene.writes, scene.crash_after = [], crash_after
        scene.declare("Topic", "orders", subscriptions=[{"name": "billing", "replay": {"id": "a", "to": "latest"}}])
        await scene.settle()
        if len(scene.writes) < crash_after:
            break
        await scene.settle(resync=True)
        repeats += [scene.resets[-1]] * (len(scene.resets) > 2)
    assert len(scene.resets) == 2, "one for each partition"
    assert [type(each) for each in repeats] == [int, int], "to the time of the first try"
    scene.crash_after = None
    for id_ in "ba":
        scene.declare("Topic", "orders", subscriptions=[{"name": "billing", "replay": {"id": id_, "to": "1h"}}])
        await scene.settle()
    assert len(scene.resets) == 4


@pytest.mark.parametrize("is_gone", [False, True])
async def test_delete_waits_for_a_cluster_that_is_down_but_not_for_one_that_is_gone(scene, is_gone):
    scene.declare("Topic", "orders", deletionPolicy="Delete")
    await scene.settle()
    scene.link = None if is_gone else scene.link
    scene.tell(brokers=())
    scene.remove("Topic", "orders")
    await scene.settle()
    if not is_gone:
        assert "set deletionPolicy to Retain" in scene.state("Topic", "orders")
        scene.declare("Topic", "orders", deletionPolicy="Retain")
        await scene.settle()
    assert (("PulsarTopic", "pulsar", "orders") in scene.objects, ORDERS in scene.things) == (False, True)


async def test_delete_spares_a_letter_topic_that_another_topic_uses(scene):
    shared = [{"name": "s", "deadLetter": {"topic": "orders-billing-DLQ"}}]
    scene.declare("Topic", "other", **SALES, subscriptions=shared)
    scene.declare("Topic", "orders", deletionPolicy="Delete")
    await scene.settle()
    scene.remove("Topic", "other")
    scene.remove("Topic", "orders")
    await scene.settle()
    assert [path for path in scene.things if path.startswith(ORDERS)] == [f"{ORDERS}-billing-DLQ"]


async def test_the_local_cluster_is_always_replicated_to_and_a_peer_may_write_only_there(scene):
    scene.tell(peers=(PeerLink("west", None, ("far", "west"), "pulsar-operator-peer.far.west.1"),))
    scene.declare("Namespace", "local", tenant="shop")
    for clusters, stored in ((["west"], ["orders", "west"]), ([], ["orders"]), (["west"], ["orders", "west"])):
        scene.declare("Namespace", "sales", replicationClusters=clusters)
        assert (await scene.settle()).things["shop/sales"]["replication"] == stored
        assert [path for path, role in rights(scene) if role == "west"] == ["shop/sales"] * len(clusters)
    scene.declare("Namespace", "sales", replicationClusters=None)
    assert (await scene.settle()).things["shop/sales"]["replication"] == ["orders"]


async def test_a_quorum_that_the_brokers_have_no_memory_for_is_refused(scene):
    scene.declare("Namespace", "sales", quorum={"ensemble": 3, "write": 3, "ack": 2}, messageTTL="2h")
    assert "lags behind" in (await scene.settle()).state("Namespace", "sales")
    assert ("persistence" in scene.things["shop/sales"], scene.things["shop/sales"]["messageTTL"]) == (False, 7200)


async def test_a_list_neither_revives_nor_drops_what_an_event_told_meanwhile(scene):
    catalog, (tenant, namespace) = Catalog(lambda *_: None), [*scene.objects.values()][:2]
    for obj in (tenant, namespace):
        catalog.note(obj)
    with catalog.listing(tenant["kind"], None) as take:
        catalog.note(tenant, is_gone=True)
        take([tenant])
    with catalog.listing(namespace["kind"], None) as take:
        catalog.note(namespace)
        take([])
    assert [*catalog.objects.values()] == [namespace]
    with catalog.listing(namespace["kind"], None) as take:
        take([])
    assert not catalog.objects


async def test_a_replay_passes_over_nothing_unread_and_a_failing_partition_repeats_no_other(scene):
    scene.fails = lambda method, path: method == "POST" and path.endswith("partition-1") and 500
    scene.declare("Topic", "orders", subscriptions=[{"name": "billing", "replay": {"id": "a", "to": "earliest"}}])
    await (await scene.settle()).settle(resync=True)
    assert len(scene.resets) == 1
    scene.fails = lambda *_: None
    assert len((await scene.settle(resync=True)).resets) == 2
    scene.declare("Topic", "orders", subscriptions=[{"name": "billing", "replay": {"id": "b", "to": "1:8:0"}}])
    assert (await scene.settle()).resets[2:] == [{"ledgerId": 1, "entryId": 4}]


async def test_a_team_may_not_produce_to_a_whole_namespace_but_to_each_topic_that_it_declares(scene):
    own = {"tenant": "team", "namespace": "own"}
    scene.declare("Tenant", "team", "team")
    scene.declare("Namespace", "own", "team", tenant="team")
    scene.declare("User", "member", "team", permissions=[own | {"actions": ["produce", "consume"]}])
    await scene.settle()
    scene.declare("Topic", "later", "team", **own, subscriptions=[{"name": "s", "deadLetter": {}}])
    assert {path: actions for (path, role), actions in rights(await scene.settle()).items() if role == "member"} == {
        "team/own": ["consume"],
        "team/own/later": ["produce"],
        "team/own/later-s-DLQ": ["produce"],
    }


async def test_no_topic_is_made_before_its_namespace_replicates(scene):
    scene.tell(peers=(PeerLink("west", "it is away"),))
    scene.declare("Namespace", "copied", tenant="shop", replicationClusters=["west"])
    scene.declare("Topic", "early", tenant="shop", namespace="copied")
    assert "shop/copied/early" not in (await scene.settle()).things
    scene.tell(peers=(PeerLink("west", None),))
    assert "shop/copied/early" in (await scene.settle()).things


async def test_a_users_secret_follows_the_clusters_settings_but_not_the_loss_of_its_secret(scene):
    before = scene.objects["Secret", "pulsar", "checkout"]
    scene.tell(connection={}, token_key=None, brokers=())
    assert (await scene.settle()).objects["Secret", "pulsar", "checkout"] == before
    scene.tell(connection={"serviceUrl": b"new"})
    assert "token" not in (await scene.settle()).objects["Secret", "pulsar", "checkout"]["data"]
