import json
from pathlib import Path

import pytest

from pulsar_operator.api import znodes
from pulsar_operator.api.record import Record
from tests.unit.world import CLAIM, LONG_AGO, World

RECORD = ("ConfigMap", "orders-identity")


@pytest.mark.parametrize(("bookies", "quorum"), [(1, (1, 1, 1)), (2, (2, 2, 2)), (4, (2, 2, 2)), (5, (3, 3, 2))])
async def test_the_default_quorum_is_chosen_at_creation_and_stays(bookies, quorum):
    world = await World().declare({"bookies": {"replicas": bookies}}).settle()
    await world.declare({"bookies": {"replicas": 6}}).settle()
    assert tuple(world.status["quorum"][key] for key in ("ensemble", "write", "ack")) == quorum


@pytest.mark.parametrize("record_survives", [True, False])
async def test_applying_again_adopts_volumes_and_keys(world, record_survives):
    record, keys = world.record, world.kube.objects["Secret", "orders-keys"]
    world.delete_resource()
    if not record_survives:
        del world.kube.objects[RECORD]
    await world.declare().settle()
    assert world.holding() == {"Ready"}
    assert (world.record, world.kube.objects["Secret", "orders-keys"]) == (record, keys)
    assert world.pulsar.initialisations == 1


@pytest.mark.parametrize("record_survives", [True, False])
async def test_adoption_starts_every_member_whatever_replicas_says(world, record_survives):
    world.storage.add(*world.record.bookies[2:])
    world.delete_resource()
    if not record_survives:
        del world.kube.objects[RECORD]
    world.declare({"bookies": {"replicas": 2}, "zookeeper": {"replicas": 1}})
    await world.until(lambda: len(world.storage.registered()) == 4)
    await world.finish()
    assert (world.status["bookies"]["ready"], world.status["zookeeper"]["ready"]) == ("2/2", "1/1")
    assert sorted(*world.storage.ledgers[0].ensembles) == world.status["bookies"]["members"]


@pytest.mark.parametrize("record_survives", [True, False])
@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"bookies": {"ledgers": {"count": 2}}}, "spec.bookies.ledgers.count was 1"),
        ({"bookies": {"journal": {"count": 2}}}, "spec.bookies.journal.count was 1"),
        ({"zookeeper": {"log": {}}}, "spec.zookeeper.log"),
        ({"clusterName": "west"}, "spec.clusterName"),
    ],
)
async def test_adoption_stalls_on_a_mismatch_until_it_is_edited(world, spec, named, record_survives):
    world.delete_resource()
    if not record_survives:
        del world.kube.objects[RECORD]
    await world.declare(spec).settle()
    assert world.condition("Stalled")["reason"] == "IdentityMismatch"
    assert named in world.condition("Stalled")["message"]
    assert "instanceId" not in world.status, "the schema would forbid the edit that cures it"
    await world.declare().settle()
    assert world.holding() == {"Ready"}


@pytest.mark.parametrize("also_lost", ["nothing", "the record", "the record and the labels"])
async def test_empty_metadata_is_never_initialised_beside_bookie_data(world, also_lost):
    world.delete_resource()
    world.delete_claims("zookeeper")
    if "record" in also_lost:
        del world.kube.objects[RECORD]
    if "labels" in also_lost:
        for claim in world.kube.all(CLAIM):
            claim["metadata"]["labels"] = {}
    await world.declare().settle()
    assert world.condition("Stalled")["reason"] == "MetadataLost"
    assert world.pulsar.initialisations == 1
    assert world.status["bookies"]["readyReplicas"] == 0
    assert world.deleted(CLAIM) == []


@pytest.mark.parametrize("spec", [{}, {"brokers": {"resources": {"limits": {"memory": "256Mi"}}}}])
async def test_bookies_are_stopped_when_the_instance_id_vanishes_under_them(world, spec):
    del world.pulsar.nodes[znodes.INSTANCE_ID]
    await world.declare(spec).settle()
    assert world.condition("Stalled")["reason"] == "MetadataLost"
    assert sorted(world.deleted("Pod")) == [f"orders-bookie-{n}" for n in range(4)]
    assert world.pulsar.initialisations == 1


async def test_deleting_resource_and_claims_starts_afresh(world):
    earlier = world.record.instance_id
    world.delete_resource()
    world.delete_claims("orders")
    await world.declare({"clusterName": "other"}).settle()
    assert world.holding() == {"Ready"}
    assert world.record.instance_id != earlier


async def test_a_lost_disk_gets_a_new_id_and_port_and_the_old_id_goes_only_when_no_ledger_names_it(world):
    old = world.record.bookies[1]
    world.storage.add(*world.record.bookies[:2])
    world.storage.recovers = False
    world.delete_claims("journal-orders-bookie-1")
    await world.settle()
    new = world.record.bookies[1]
    assert (old.port, new.port) == (3182, 3185)
    assert old.id in world.disks["ledgers-orders-bookie-1"]
    assert f"{znodes.COOKIES}/{old.id}" in world.pulsar.nodes
    assert old.id in world.condition("Degraded")["message"]

    world.storage.recovers = True
    world.restart_operator()
    await world.finish()
    assert f"{znodes.COOKIES}/{old.id}" not in world.pulsar.nodes
    assert old.id not in world.racks["default"]
    assert world.holding() == {"Ready"}


async def test_deleting_the_cookie_by_hand_does_not_give_empty_disks_the_old_id(world):
    old = world.record.bookies[0]
    del world.pulsar.nodes[f"{znodes.COOKIES}/{old.id}"]
    world.delete_claims("orders-bookie-0")
    await world.settle()
    assert world.record.bookies[0].id != old.id


async def test_racks_follow_zones_or_nodes_and_keep_the_users_groups():
    world = World()
    world.kube.objects["Node", "node2"]["metadata"]["labels"] = {}
    await world.declare().settle()
    racks = world.racks
    assert [entry["rack"] for entry in racks["default"].values()] == ["/zone0", "/zone1", "/node2", "/zone0"]
    racks["gold"] = {"orders-bookie-0-3181": racks["default"].pop("orders-bookie-0-3181"), "other:3181": {"rack": "/x"}}
    world.pulsar.set(znodes.RACKS, json.dumps(racks).encode())
    await world.settle()
    assert world.racks == racks


async def test_racks_are_written_again_when_a_bookie_registers(world):
    del world.kube.objects["Pod", "orders-bookie-2"]
    await world.settle()
    assert (
        world.pulsar.nodes[znodes.RACKS].modified
        > world.pulsar.nodes[f"{znodes.WRITABLE}/orders-bookie-2-3183"].modified
    )


async def test_frame_limits_never_go_down(world):
    await world.declare({"maxMessageSize": "10Mi"}).settle()
    await world.declare({"maxMessageSize": "1Mi"}).settle()
    confs = "".join(text for files in world.kube.all("ConfigMap") for text in files["data"].values())
    assert confs.count(f"nettyMaxFrameSizeBytes={10 * 2**20 + 10240}\n") == 3
    assert f"maxMessageSize={2**20}\n" in confs


async def test_an_unreadable_record_stalls_and_is_not_overwritten(world):
    world.kube.edit(*RECORD, {"data": {"record.json": '{"format": 2}'}})
    await world.settle()
    assert world.condition("Stalled")["reason"] == "RecordUnreadable"
    assert {kind for _, kind, _ in world.kube.writes} == {"PulsarCluster", "Event"}


def test_a_record_of_format_1_opens_whole():
    stored = Path(__file__).with_name("record-format-1.json").read_text()
    assert Record.read({"data": {"record.json": stored}}).dump() == json.loads(stored)


@pytest.mark.parametrize("record_survives", [True, False])
async def test_restored_claims_that_are_not_bound_yet_count_as_data(record_survives):
    world = await World().declare({"zookeeper": {"log": {}}}).settle()
    world.delete_resource()
    for claim in world.kube.all(CLAIM):
        del claim["spec"]["volumeName"]
    if not record_survives:
        del world.kube.objects[RECORD]
    await world.declare().settle()
    assert world.condition("Stalled")["reason"] == "IdentityMismatch"
    assert world.deleted(CLAIM) == []


async def test_without_a_record_one_server_becomes_three_only_by_way_of_two():
    world = await World().declare({"zookeeper": {"replicas": 1}}).settle()
    del world.kube.objects[RECORD]
    await world.declare().finish()
    assert (world.pulsar.voter_changes, world.pulsar.initialisations, world.holding()) == ([2, 3], 1, {"Ready"})


async def test_a_lingering_registration_costs_only_one_new_identity(world):
    old = world.record.bookies[1]
    world.disks["journal-orders-bookie-1"].clear()
    world.step()
    world.pulsar.set(f"{znodes.WRITABLE}/{old.id}")
    for _ in range(5):
        await world.reconcile()
    assert world.record.bookies[1].port == 3185
    assert f"{znodes.COOKIES}/{old.id}" in world.pulsar.nodes


async def test_that_write_waits_while_a_broker_starts_because_it_can_deadlock_it(world):
    world.frozen = {world.kube.all("Pod", "broker")[0]["metadata"]["name"]}
    version = world.pulsar.nodes[znodes.RACKS].version
    del world.kube.objects["Pod", "orders-bookie-2"]
    await world.settle()
    assert world.pulsar.nodes[znodes.RACKS].version == version
    world.frozen = set()
    await world.run(60, every=30)
    assert world.pulsar.nodes[znodes.RACKS].version == version + 1


@pytest.mark.parametrize("component", ["broker", "autorecovery"])
async def test_a_process_that_hangs_in_its_start_is_restarted(world, component):
    name = world.kube.all("Pod", component)[0]["metadata"]["name"]
    world.started_at[name] = LONG_AGO
    await world.settle()
    assert world.deleted("Pod") == []
    if component == "broker":
        world.frozen = {name}
    else:
        world.pulsar.has_auditor = False
    await world.settle()
    assert world.deleted("Pod") == [name]
