"""New disks for members: on request, for a lost node, or for another class or size."""

import pytest

from pulsar_operator.kube.client import ApiError
from tests.unit.fake_kube import merge
from tests.unit.world import CLAIM, settled

TIERS = ("zookeeper", "bookies")
EXPANDABLE = {"bookies": {"ledgers": {"storageClassName": "expandable"}}}


def members(world):
    return [member for tier in TIERS for member in world.status[tier]["members"]]


def spread_ledgers(world):
    bookies = world.record.bookies
    for n, bookie in enumerate(bookies):
        world.storage.add(bookies[n - 1], bookie)


def watch_redundancy(world):
    def check():
        assert len(world.storage.writable()) >= world.status["quorum"]["ensemble"]
        assert world.pulsar.quorum()

    world.after_step = check


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("spelling", [str, lambda text: f" {text.upper()}\n"], ids=["clean", "untidy"])
async def test_a_listed_member_is_replaced_once(world, tier, spelling):
    before, listed = members(world), world.status[tier]["members"][1]
    spread_ledgers(world)
    watch_redundancy(world)
    await world.declare({tier: {"replace": [spelling(listed)]}}).finish()
    world.restart_operator()
    await world.run(600, every=60)
    assert set(before) - set(members(world)) == {listed}
    assert (world.events().count("DiscardingDisks"), world.holding()) == (1, {"Ready"})
    assert not world.storage.on(listed)


@pytest.mark.parametrize("member", ["other-bookie-0-3181", "orders-zookeeper-0-abc", "orders-bookie-0-3999"])
async def test_an_id_that_never_existed_is_named(world, member):
    await world.declare({"bookies": {"replace": [member]}}).settle()
    assert f"spec.bookies.replace: {member}" in world.condition("Stalled")["message"]


async def test_a_deleted_node_costs_no_disk_until_git_says_so(world):
    spread_ledgers(world)
    lost = {tier: {"replace": [world.status[tier]["members"][1]]} for tier in TIERS}
    world.delete_node("node1")
    await world.run(10 * 86400, every=86400)
    assert (world.deleted(CLAIM), world.condition("Stalled")["reason"]) == ([], "NodeLost")
    await world.declare(lost).finish()
    assert world.holding() == {"Ready"}
    assert not world.storage.on(lost["bookies"]["replace"][0])


@pytest.mark.parametrize("comes_back", [False, True])
async def test_the_delay_counts_from_the_nodes_deletion(world, comes_back):
    node = world.kube.objects["Node", "node1"]
    await world.declare({tier: {"replaceAfterNodeLoss": "10m"} for tier in TIERS}).run(3600, every=1800)
    world.delete_node("node1")
    await world.run(540, every=30)
    assert world.deleted(CLAIM) == []
    assert "Stalled" not in world.holding()
    if comes_back:
        world.kube.put(node)
    await world.run(120, every=30)
    await world.finish()
    assert (len(world.deleted(CLAIM)), world.holding()) == (0 if comes_back else 3, {"Ready"})


async def test_a_volume_that_is_tied_to_a_zone_is_not_lost_with_its_nodes(world):
    term = world.kube.objects["PersistentVolume", "volume-on-node1"]["spec"]["nodeAffinity"]["required"]
    term["nodeSelectorTerms"][0]["matchExpressions"][0] |= {"key": "topology.kubernetes.io/zone", "values": ["zone1"]}
    world.delete_node("node1")
    await world.declare({tier: {"replaceAfterNodeLoss": "10s"} for tier in TIERS}).run(600, every=60)
    assert world.deleted(CLAIM) == []


@pytest.mark.parametrize(("copies", "ack"), [(1, 1), (3, 1)], ids=["the only copy", "the only sure copy"])
async def test_a_dead_bookie_with_a_last_copy_keeps_its_claims(world, copies, ack):
    bookies = world.record.bookies
    world.storage.add(*bookies[1 : 1 + copies], ack=ack, topic="persistent://shop/orders/precious")
    world.storage.recovers = False
    world.delete_node("node1")
    await world.declare({"bookies": {"replace": [bookies[1].id]}}).run(60, every=3)
    assert world.condition("Stalled")["reason"] == "LastCopy"
    assert "0 (persistent://shop/orders/precious)" in world.condition("Stalled")["message"]
    assert world.deleted(CLAIM) == []
    world.storage.ledgers.clear()
    await world.run(30, every=3)
    assert len(world.deleted(CLAIM)) == 2


async def test_a_copy_on_a_bookie_that_is_down_does_not_count(world):
    bookies = world.record.bookies
    world.storage.add(*bookies[1:3])
    world.frozen = {bookies[2].pod}
    world.delete_node("node1")
    await world.declare({"bookies": {"replace": [bookies[1].id]}}).run(30, every=3)
    assert world.deleted(CLAIM) == []
    world.frozen = set()
    await world.run(30, every=3)
    assert len(world.deleted(CLAIM)) == 2


async def test_a_lost_disk_does_not_wait_out_the_recovery_delay(world):
    old = world.record.bookies[1]
    spread_ledgers(world)
    world.delete_claims("ledgers-orders-bookie-1")
    await world.run(45, every=3)
    assert not world.storage.on(old.id)
    assert world.holding() == {"Ready"}


@pytest.mark.parametrize("bookies", [1, 2, 4])
@pytest.mark.parametrize("volume", [{"storageClassName": "nvme"}, {"size": "1Ti"}], ids=["class", "size"])
async def test_members_are_replaced_one_at_a_time_where_volumes_cannot_change(bookies, volume):
    base = {"bookies": {"replicas": bookies}}
    world = await settled(base)
    before = members(world)
    for bookie in world.record.bookies:
        world.storage.add(bookie)
    watch_redundancy(world)
    await world.declare(merge(base, {"bookies": {"ledgers": volume}, "zookeeper": {"data": volume}})).finish()
    assert not set(before) & set(members(world))
    assert (len(world.kube.all(CLAIM)), world.holding()) == (3 + 2 * bookies, {"Ready"})
    assert all(set(ledger.ensembles[0]) <= set(members(world)) for ledger in world.storage.ledgers)


async def test_a_class_that_does_not_exist_empties_nobody(world):
    await world.declare({"bookies": {"ledgers": {"storageClassName": "typo"}}}).run(30, every=3)
    assert "typo does not exist" in world.condition("Stalled")["message"]
    assert "EmptyingBookie" not in world.events()


async def test_smaller_disks_are_refused_if_the_data_would_not_fit(world):
    world.storage.used = {bookie.pod: 0.4 for bookie in world.record.bookies}
    await world.declare({"bookies": {"ledgers": {"storageClassName": "nvme", "size": "20Gi"}}}).run(30, every=3)
    assert world.condition("Stalled")["reason"] == "DataWouldNotFit"
    assert "EmptyingBookie" not in world.events()


async def test_replacing_stops_while_a_new_member_cannot_start(world):
    await world.declare({"bookies": {"ledgers": {"storageClassName": "nvme"}}}).until(lambda: world.deleted(CLAIM), 3)
    del world.kube.objects["StorageClass", "standard"]
    await world.run(600, every=10)
    assert world.events().count("EmptyingBookie") == 1


async def test_volumes_grow_in_place_and_restart_nothing():
    world = await settled(EXPANDABLE)
    before, world.expands = world.pod_uids(), False
    await world.declare(merge(EXPANDABLE, {"bookies": {"ledgers": {"size": "1Ti"}}})).settle()
    assert "grow 4 volumes" in world.condition("Reconciling")["message"]
    world.expands = True
    await world.settle()
    assert (world.pod_uids(), world.holding(), world.deleted(CLAIM)) == (before, {"Ready"}, [])
    await world.declare(EXPANDABLE).settle()
    assert (world.pod_uids(), world.holding()) == (before, {"Ready"})


async def test_a_local_disk_that_is_large_enough_already_stays(world):
    world.expands = False
    for n in range(4):
        world.kube.edit(CLAIM, f"ledgers-orders-bookie-{n}", {"status": {"capacity": {"storage": "1.8Ti"}}})
    await world.declare({"bookies": {"ledgers": {"size": "1Ti"}}}).run(30, every=3)
    assert (world.deleted(CLAIM), world.holding()) == ([], {"Ready"})


async def test_a_file_system_that_grows_only_when_mounted_again_costs_one_restart(world):
    pending = {"type": "FileSystemResizePending", "lastTransitionTime": world.kube.now.isoformat()}
    world.kube.edit(CLAIM, "ledgers-orders-bookie-2", {"status": {"conditions": [pending]}})
    await world.run(150, every=30)
    assert world.deleted("Pod") == []
    await world.run(900, every=30)
    assert world.deleted("Pod") == ["orders-bookie-2"]


@pytest.mark.parametrize(("frozen", "restarted"), [(set(), ["orders-bookie-2"]), ({"orders-zookeeper-0"}, [])])
async def test_a_restart_that_frees_space_waits_for_zookeeper_but_not_for_copies(world, frozen, restarted):
    world.pulsar.under_replicated, world.frozen = True, frozen
    for bookie in world.record.bookies:
        world.pulsar.register(bookie.id, read_only=True)
    world.advance(1)
    pending = {"type": "FileSystemResizePending", "lastTransitionTime": world.kube.now.isoformat()}
    world.kube.edit(CLAIM, "ledgers-orders-bookie-2", {"status": {"conditions": [pending]}})
    await world.run(1050, every=30)
    assert world.deleted("Pod") == restarted


async def test_full_disks_that_cannot_expand_get_enough_spares_at_once_outside_any_window(world):
    full = {bookie.id for bookie in world.record.bookies}
    spread_ledgers(world)

    def stay_full():
        for bookie in full.intersection(world.storage.writable()):
            world.pulsar.register(bookie, read_only=True)
        world.storage.used = {bookie.pod: 0.96 for bookie in world.record.bookies if bookie.id in full}

    world.after_step = stay_full
    never = {"maintenanceWindows": [{"cron": "0 0 29 2 *", "duration": "1m"}]}
    await world.declare(never | {"bookies": {"ledgers": {"size": "1Ti"}}}).finish()
    assert full.isdisjoint(members(world))
    assert (len(world.record.bookies), world.holding()) == (4, {"Ready"})


async def test_an_interrupted_discard_stops_no_voter_that_the_quorum_has_come_to_need(world):
    world.declare({"zookeeper": {"replace": world.status["zookeeper"]["members"][1:2]}})
    await world.until(lambda: world.deleted(CLAIM))
    world.frozen = {"orders-zookeeper-0"}
    world.step()
    await world.run(60, every=10)
    assert world.deleted("Pod") == []
    world.frozen = set()
    await world.finish()
    assert world.deleted("Pod") == ["orders-zookeeper-1"]


async def test_a_given_up_bookie_that_comes_back_in_mid_discard_is_emptied_before_it_stops(world):
    bookie = world.record.bookies[1]
    world.crashing = {world.pod_uids()[bookie.pod]}
    world.step()
    await world.declare({"bookies": {"replace": [bookie.id]}}).until(lambda: world.deleted(CLAIM))
    world.crashing = set()
    world.step()
    world.storage.add(bookie)
    await world.finish()
    assert not world.storage.on(bookie.id)
    assert (bookie.id in members(world), world.holding()) == (False, {"Ready"})


async def test_claims_stay_while_an_earlier_identitys_last_copy_is_on_them(world):
    old = world.record.bookies[1]
    world.storage.add(old)
    world.disks["journal-orders-bookie-1"].clear()
    await world.run(30, every=3)
    world.delete_node("node1")
    await world.declare({"bookies": {"replaceAfterNodeLoss": "10s"}}).run(60, every=3)
    assert (world.deleted(CLAIM), world.condition("Stalled")["reason"]) == ([], "LastCopy")


async def test_volumes_grow_and_proxies_scale_while_kubernetes_rejects_new_brokers():
    spec = EXPANDABLE | {"proxy": {"replicas": 1}}
    world = await settled(spec)

    def reject_new_deployments(obj):
        if obj["kind"] == "Deployment" and ("Deployment", obj["metadata"]["name"]) not in world.kube.objects:
            raise ApiError(422, "invalid")
        return obj

    world.kube.webhook, spec = reject_new_deployments, spec | {"brokers": {"config": {"a": 1}}}
    await world.declare(spec).settle()
    larger = {"ledgers": EXPANDABLE["bookies"]["ledgers"] | {"size": "1Ti"}}
    await world.declare(spec | {"bookies": larger, "proxy": {"replicas": 2}}).settle()
    assert world.kube.objects[CLAIM, "ledgers-orders-bookie-0"]["status"]["capacity"] == {"storage": "1Ti"}
    assert (world.status["proxy"]["ready"], world.condition("Stalled")["reason"]) == ("2/2", "Rejected")
