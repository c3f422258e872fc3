import json

import pytest

from pulsar_operator.api import znodes
from tests.unit.world import is_ready, settled

SNAPSHOT, OTHER = "0123abcd-20300131T220000Z", "0123abcd-20300131T221500Z"


def backup(**restore):
    return {"backup": {"bucket": "snapshots", "secretName": "s3", **({"restore": restore} if restore else {})}}


async def without_zookeeper(lost="zookeeper", **spec):
    world = await settled(backup() | spec)
    world.take_snapshot(SNAPSHOT)
    await world.settle()
    world.delete_claims(lost)
    await world.settle()
    world.kube.writes.clear()
    return world


def reasons(world):
    return {each["reason"] for each in world.status["conditions"]}


async def test_a_failure_or_silence_degrades_the_cluster_and_stalls_nothing():
    world = await settled(backup())
    world.take_snapshot(SNAPSHOT)
    assert (await world.run(2000, every=500)).holding() == {"Ready"}
    assert "BackupOverdue" in reasons(await world.run(500, every=500))
    world.pulsar.set(znodes.BACKUP, json.dumps({"failure": "403 AccessDenied"}).encode())
    assert (await world.settle()).holding() == {"Ready", "Degraded"}
    assert "AccessDenied" in world.condition("Degraded")["message"]
    assert (await world.declare().settle()).holding() == {"Ready"}
    assert ("backup" in world.status, world.kube.all("Deployment", "backup")) == (False, [])


async def test_the_operator_never_restores_by_itself_but_names_the_snapshot():
    world = await (await without_zookeeper()).run(3600, every=600)
    assert f"spec.backup.restore.snapshot to {SNAPSHOT}" in world.condition("Stalled")["message"]
    assert (znodes.INSTANCE_ID in world.pulsar.nodes, world.pulsar.quorum()) == (False, [])


async def test_a_restore_holds_garbage_collection_until_a_person_ends_that():
    world = await without_zookeeper()
    before, ids = world.pod_uids(), world.record.bookies
    await world.declare(backup(snapshot=f" {SNAPSHOT}.gz\n")).settle()
    assert (world.holding(), world.record.bookies) == ({"Ready", "Degraded"}, ids)
    assert not set(before.values()) & set(world.pod_uids().values())
    world.pulsar.set(f"{znodes.RESTORED}/{ids[0].id}", b'{"ledgers": 3, "bytes": 2097152}')
    await world.declare(backup()).settle()
    assert "3 copies of such ledgers, with 2.0Mi" in world.condition("Degraded")["message"]
    assert world.brokers.settings["autoSkipNonRecoverableData"] == "true"

    world.kube.writes.clear()
    await world.declare(backup(snapshot=SNAPSHOT, eraseNewerLedgers=True)).settle()
    assert (world.holding(), world.brokers.settings) == ({"Ready"}, {})
    assert sorted(world.deleted("Pod")) == [each.pod for each in ids]
    assert world.status["backup"]["restored"]["held"] is False


async def test_a_request_that_stays_in_git_does_not_restore_a_second_time():
    world = await (await without_zookeeper()).declare(backup(snapshot=SNAPSHOT)).settle()
    world.delete_claims("zookeeper")
    await world.settle()
    assert ("MetadataLost" in reasons(world), world.pulsar.quorum()) == (True, [])


@pytest.mark.parametrize("survivors", [1, 3])
async def test_it_is_refused_while_any_server_has_data(survivors):
    world = await without_zookeeper("no claim")
    for number in range(3 - survivors):
        world.delete_claims(f"zookeeper-{number}")
    await world.declare(backup(snapshot=SNAPSHOT)).settle()
    assert "RestoreRefused" in reasons(world)
    assert (world.deleted("Pod"), znodes.RESTORED in world.pulsar.nodes) == ([], False)


async def test_a_wrong_name_is_reported_and_can_be_corrected():
    world = await (await without_zookeeper()).declare(backup(snapshot=OTHER)).settle()
    assert "SnapshotUnusable" in reasons(world)
    assert not any(map(is_ready, world.kube.all("Pod", "bookie")))
    assert "Restored" in reasons(await world.declare(backup(snapshot=SNAPSHOT)).settle())


async def test_it_works_from_the_bookies_claims_alone():
    world = await without_zookeeper()
    ids = {each.id for each in world.record.bookies}
    world.delete_resource()
    del world.kube.objects["ConfigMap", "orders-identity"]
    await world.declare(backup(snapshot=SNAPSHOT)).settle()
    assert ("Restored" in reasons(world), {each.id for each in world.record.bookies}) == (True, ids)


async def test_no_bookie_loses_its_claims_under_the_hold():
    world = await (await without_zookeeper()).declare(backup(snapshot=SNAPSHOT)).settle()
    fewer = {"bookies": {"replicas": 3, "replace": [world.record.bookies[0].id]}}
    await (await world.declare(backup(snapshot=SNAPSHOT) | fewer).run(300, every=10)).settle()
    assert ("Deferred" in reasons(world), world.deleted("PersistentVolumeClaim")) == (True, [])
    await world.declare(backup(snapshot=SNAPSHOT, eraseNewerLedgers=True) | fewer).finish()
    assert (world.holding(), len(world.record.bookies)) == ({"Ready"}, 3)


async def test_consent_that_is_left_from_an_earlier_restore_does_not_count():
    world = await (await without_zookeeper()).declare(backup(snapshot=SNAPSHOT, eraseNewerLedgers=True)).settle()
    assert ("remove eraseNewerLedgers" in world.condition("Stalled")["message"], world.pulsar.quorum()) == (True, [])


async def test_a_request_that_was_refused_does_not_begin_when_zookeeper_is_lost_later():
    world = await (await without_zookeeper("no claim")).declare(backup(snapshot=SNAPSHOT)).settle()
    world.delete_claims("zookeeper")
    await world.settle()
    assert ("RestoreRefused" in reasons(world), world.pulsar.quorum()) == (True, [])


async def test_metadata_that_lacks_only_its_instance_id_is_not_replaced():
    world = await without_zookeeper("no claim")
    del world.pulsar.nodes[znodes.INSTANCE_ID]
    await world.declare(backup(snapshot=SNAPSHOT)).settle()
    assert ("RestoreRefused" in reasons(world), znodes.RESTORED in world.pulsar.nodes) == (True, False)


async def test_holds_that_are_in_a_snapshot_end_too():
    world = await settled(backup())
    held = {"autoSkipNonRecoverableData": "true", "loadBalancerSheddingEnabled": "false"}
    world.pulsar.set(znodes.DYNAMIC_SETTINGS, json.dumps(held).encode())
    world.take_snapshot(SNAPSHOT)
    world.delete_claims("zookeeper")
    await world.declare(backup(snapshot=SNAPSHOT)).settle()
    await world.declare(backup(snapshot=SNAPSHOT, eraseNewerLedgers=True)).settle()
    assert (world.holding(), world.brokers.settings) == ({"Ready"}, {})
