"""Snapshots of ZooKeeper, the loss of all its volumes, and a restore. The tests run in order."""

import re
import time

import pytest

from lab import s3
from lab.kubectl import apply, get, kill_operator, operator_metrics, until
from lab.metrics import total
from tests.drills.load import running, store_idle_topics
from tests.e2e.cluster import PATIENCE

MIB = 2**20
NEWER_BYTES = 3 * MIB
# Garbage collection every few seconds, so that whatever it could erase is gone at once.
SPEC = {"bookies": {"replicas": 2, "config": {"gcWaitTime": 5000}}, "brokers": {"replicas": 1}}


@pytest.fixture(scope="module")
def storage():
    with s3.serving(get("default", "endpointslice/kubernetes")["endpoints"][0]["addresses"][0]) as found:
        yield found


@pytest.fixture(scope="module")
def cluster(operator, storage):
    backup = {"endpoint": storage.endpoint, "bucket": s3.BUCKET, "secretName": "s3", "every": "10s", "keepFor": "25s"}
    with running("restore", SPEC) as made:
        made.change({"backup": backup})
        yield made


def give_credentials(cluster, credentials):
    apply("restore", {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": credentials})
    # The kubelet would take a minute to renew the files.
    cluster.kubectl("delete", "pod", cluster.pod("backup"))


def stored(storage):
    return re.findall(r"<Key>restore/shop/([^<]+)\.gz<", storage.call("GET"))


def erased_ledgers(cluster):
    pages = (cluster.exec(pod, "curl", "-s", "localhost:8000/metrics") for pod in cluster.pods("bookie"))
    return sum(float(count) for page in pages for count in re.findall(r"DELETED_LEDGER_TOTAL\S* ([\d.]+)\n", page))


def test_a_failing_backup_is_reported_without_its_secret_and_old_snapshots_are_deleted(cluster, storage):
    assert "AWS_ACCESS_KEY_ID" in cluster.await_reason("Degraded", "BackupFailed")
    give_credentials(cluster, storage.credentials | {"AWS_SECRET_ACCESS_KEY": "wrong-password"})
    assert "wrong-password" not in cluster.await_message("Degraded", "SignatureDoesNotMatch")
    give_credentials(cluster, {key: f"{value}\n" for key, value in storage.credentials.items()})
    cluster.await_settled()
    first = min(stored(storage))
    until(lambda: first not in stored(storage), "the first snapshot to expire")
    assert 2 <= len(stored(storage)) <= 4
    overdue = total(operator_metrics(), "pulsar_operator_backup_overdue_timestamp_seconds")
    assert 240 < overdue - time.time() <= 320


def test_a_restore_over_living_metadata_is_refused(cluster, storage):
    cluster.apply({"backup": {"restore": {"snapshot": max(stored(storage))}}})
    assert "newer than any snapshot" in cluster.await_reason("Stalled", "RestoreRefused")
    cluster.apply()
    cluster.await_settled()


def test_after_a_restore_earlier_messages_are_read_and_new_ones_published(cluster, storage):
    store_idle_topics(cluster)
    cluster.send("earlier", 50)
    # Each unload closes a ledger.
    cluster.call("churn", topic="consumed", ledgers=3)
    before = stored(storage)
    cluster.change({"backup": {"every": "1d", "keepFor": "7d"}})
    until(lambda: cluster.status["backup"]["snapshot"] not in before, "a snapshot")
    time.sleep(15)
    snapshot = cluster.status["backup"]["snapshot"]

    cluster.change({"bookies": {"replicas": 3}})
    cluster.await_settled()
    bookies, known = cluster.bookie_ids, {ledger.id for ledger in cluster.ledgers()}
    cluster.call("send", topic="later", count=3, size=MIB)
    cluster.admin("persistent/public/default/consumed/subscription/keep/skip_all", method="POST")
    cluster.admin("persistent/public/default/consumed/trim", method="POST")
    until(lambda: known - {ledger.id for ledger in cluster.ledgers()}, "consumed ledgers to be deleted")
    time.sleep(15)

    servers = list(cluster.pods("zookeeper"))
    cluster.kubectl("delete", "persistentvolumeclaim", *(f"data-{pod}" for pod in servers), "--wait=false")
    cluster.kubectl("delete", "pod", *servers)
    assert snapshot in cluster.await_reason("Stalled", "MetadataLost")

    began = time.monotonic()
    cluster.change({"backup": {"restore": {"snapshot": f"{snapshot[:9]}20200101T000000Z"}}})
    assert "404" in cluster.await_reason("Stalled", "SnapshotUnusable")
    cluster.change({"backup": {"restore": {"snapshot": snapshot}}})
    kill_operator()
    cluster.await_reason("Reconciling", "Settled")
    print(f"restored in {time.monotonic() - began:.0f} s:", cluster.await_reason("Degraded", "Restored"))

    assert cluster.bookie_ids == bookies
    assert 2 * NEWER_BYTES <= cluster.status["backup"]["restored"]["newerBytes"] < 3 * NEWER_BYTES
    assert "later" not in str(cluster.admin("persistent/public/default"))
    cluster.assert_nothing_lost()
    cluster.send("afterwards", 50)
    assert min(ledger.id for ledger in cluster.ledgers() if "afterwards" in ledger.topic) > 2**32
    assert min(int(path[-10:]) for path in cluster.znodes("/counters") if path[-10:].isdecimal()) >= 5000
    cluster.call("send", topic="consumed", count=2)
    assert cluster.call("receive", topic="consumed", count=2)[-1] == 1


def test_bookies_keep_the_newer_ledgers_until_a_person_gives_them_up(cluster):
    assert (erased_ledgers(cluster), total(operator_metrics(), "pulsar_operator_restore_held")) == (0, 1)
    copies = cluster.status["backup"]["restored"]["newerLedgerCopies"]
    cluster.change({"backup": {"restore": {"eraseNewerLedgers": True}}})
    cluster.await_settled()
    until(lambda: erased_ledgers(cluster) >= copies > 0, "the newer ledgers to be erased")
    cluster.assert_nothing_lost()


def test_ledgers_with_the_new_ids_are_healed_like_any_other(cluster):
    cluster.change({"backup": {"restore": None}})
    ledger = next(each for each in cluster.ledgers() if "afterwards" in each.topic)
    old = ledger.ensembles[0][0]
    cluster.lose(old[:-5], "journal", "ledgers")
    until(lambda: any(old in event for event in cluster.events("BookieRetired")), "the retirement", PATIENCE)
    cluster.await_settled()
    cluster.assert_nothing_lost()
