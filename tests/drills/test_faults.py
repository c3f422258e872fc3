"""Lost disks, nodes and zones, on one cluster of the default size. The tests run in order."""

import time

import pytest

from lab.kubectl import OPERATOR_NAMESPACE, CommandError, get, install_operator, kubectl, power, until
from pulsar_operator.api.pods import Pod
from tests.drills.load import fill, load, running, single_copies_on, store_idle_topics, store_single_copies
from tests.e2e.cluster import PATIENCE, ZONE


@pytest.fixture(scope="module")
def doomed():
    """A node, and so a zone, that neither the operator nor the client is on."""
    return max(node["metadata"]["name"] for node in get("default", f"--selector={ZONE}", "nodes")["items"])


@pytest.fixture(scope="module")
def cluster(operator, doomed):
    kubectl(OPERATOR_NAMESPACE, "cordon", doomed)
    install_operator()
    # Process 1 of a container cannot be frozen or killed from within.
    reachable = {"podTemplate": {"spec": {"shareProcessNamespace": True}}}
    spec = {"zookeeper": reachable | {"data": {"size": "1Gi"}}, "bookies": reachable}
    with running("faults", spec, before_apply=lambda: kubectl(OPERATOR_NAMESPACE, "uncordon", doomed)) as made:
        store_idle_topics(made)
        yield made


def on_node(cluster, node, component):
    return [name for name, pod in cluster.pods(component).items() if pod["spec"].get("nodeName") == node]


def await_power_on(node):
    power("on", node)
    until(lambda: kubectl("default", "get", "node", node, "--ignore-not-found"), "the Node")
    kubectl("default", "wait", "--for=condition=Ready", f"node/{node}", "--timeout=120s")


@pytest.mark.parametrize("disks", [["journal"], ["ledgers"], ["journal", "ledgers"]], ids="+".join)
def test_a_lost_disk_heals_unattended_well_within_the_recovery_delay(cluster, disks):
    old = next(id_ for id_ in cluster.bookie_ids if id_ in str(cluster.ledgers()))
    pod = old[:-5]
    with load(cluster, "-".join(disks)):
        began = time.monotonic()
        cluster.lose(pod, *disks)
        until(lambda: any(old in event for event in cluster.events("BookieRetired")), "the retirement", 240)
        print(f"healed in {time.monotonic() - began:.0f} s")
        cluster.await_settled()
    assert old not in str(cluster.znodes("/ledgers"))
    cluster.assert_copies_span_zones()
    until(lambda: old not in cluster.exec(pod, "ls", "/volumes/journal", "/volumes/ledgers"), "its data to be removed")


def test_all_of_it_can_be_read_with_another_bookie_stopped(cluster):
    node = cluster.pods()["shop-bookie-3"]["spec"]["nodeName"]
    kubectl("faults", "cordon", node)
    try:
        cluster.kubectl("delete", "pod/shop-bookie-3")
        cluster.assert_nothing_lost()
    finally:
        kubectl("faults", "uncordon", node)
    cluster.await_settled()


def test_a_bookie_that_is_killed_comes_back_before_its_session_has_expired(cluster):
    with load(cluster, "killed"):
        cluster.exec("shop-bookie-2", "pkill", "-KILL", "java")
        until(lambda: cluster.lives()["shop-bookie-2"][1] == [1], "its restart")
        cluster.await_settled()
    assert cluster.lives()["shop-bookie-2"][1] == [1]


def test_a_zookeeper_server_with_a_full_disk_is_rebuilt(cluster):
    old = cluster.members("zookeeper")[1]
    with load(cluster, "full-zookeeper"):
        with pytest.raises(CommandError, match="No space left"):
            fill(cluster, "shop-zookeeper-1", "data", 1.1)
        until(lambda: old not in cluster.members("zookeeper"), "new disks", PATIENCE)
        cluster.await_settled()


def test_with_two_zookeeper_servers_frozen_the_third_is_unready_but_not_killed(cluster):
    before, frozen = cluster.lives("zookeeper"), ("shop-zookeeper-0", "shop-zookeeper-1")
    for pod in frozen:
        cluster.exec(pod, "pkill", "-STOP", "java")
    try:
        assert "lost its quorum" in cluster.await_reason("Ready", "NoZooKeeperQuorum")
        until(lambda: not Pod(cluster.pods()["shop-zookeeper-2"]).ready, "the third to turn unready")
    finally:
        for pod in frozen:
            cluster.exec(pod, "pkill", "-CONT", "java")
    cluster.await_reason("Ready", "CanPublish")
    cluster.await_settled()
    assert cluster.lives("zookeeper") == before
    cluster.assert_nothing_lost()


def test_a_zone_without_power_loses_nothing_and_its_return_wipes_nothing(cluster, doomed):
    members = cluster.members("bookies"), cluster.members("zookeeper")
    assert all(on_node(cluster, doomed, component) for component in ("bookie", "zookeeper"))
    cluster.assert_copies_span_zones()
    try:
        # Pulsar takes 30 s to give up on a silent broker or bookie, which is as long as a send waits by default.
        with load(cluster, "zone", patience=120):
            power("off", doomed)
            cluster.await_reason("Degraded", "LessRedundancy")
    finally:
        await_power_on(doomed)
    cluster.await_settled()
    assert (cluster.members("bookies"), cluster.members("zookeeper")) == members


def test_the_members_of_a_deleted_node_are_replaced_from_git_or_after_a_delay(cluster, doomed):
    (server,), bookies = on_node(cluster, doomed, "zookeeper"), on_node(cluster, doomed, "bookie")
    (server_id,) = (id_ for id_ in cluster.members("zookeeper") if id_.startswith(server))
    lost = [id_ for id_ in cluster.bookie_ids if id_[:-5] in bookies]
    try:
        with load(cluster, "node", patience=120):
            power("off", doomed)
            kubectl("faults", "delete", "node", doomed)
            assert "replace" in cluster.await_reason("Stalled", "NodeLost")
            assert set(lost) <= set(cluster.bookie_ids)
            cluster.change({"zookeeper": {"replace": [server_id]}, "bookies": {"replaceAfterNodeLoss": "10s"}})
            cluster.await_settled()
            replaced = cluster.members("zookeeper")
            cluster.apply()
    finally:
        await_power_on(doomed)
    assert server_id not in replaced
    assert cluster.members("zookeeper") == replaced
    assert not any(id_ in str(cluster.znodes("/ledgers")) for id_ in lost)
    cluster.assert_copies_span_zones()


def test_after_everything_has_stopped_it_comes_back_unaided(cluster):
    members, discards = (cluster.members("bookies"), cluster.members("zookeeper")), cluster.events("DiscardingDisks")
    cluster.kubectl("delete", "pods", "--selector=pulsar-operator.dev/cluster", "--grace-period=1")
    cluster.await_reason("Ready", "CanPublish")
    cluster.await_settled()
    cluster.assert_nothing_lost()
    assert (cluster.members("bookies"), cluster.members("zookeeper")) == members
    assert cluster.events("DiscardingDisks") == discards


def test_a_last_copy_stalls_with_its_topics_and_nothing_is_deleted_until_they_are(cluster):
    store_single_copies(cluster)
    old = next(id_ for id_ in cluster.bookie_ids if single_copies_on(cluster, id_))
    topics = {ledger.topic for ledger in cluster.ledgers() if ledger.ensembles[0] == [old]}
    cluster.lose(old[:-5], "journal")
    message = cluster.await_reason("Stalled", "LastCopy")
    assert any(topic in message for topic in topics)
    assert old in cluster.exec(old[:-5], "ls", "/volumes/ledgers")
    assert f"/ledgers/cookies/{old}" in cluster.znodes("/ledgers/cookies")

    for topic in topics:
        cluster.admin(f"{topic.replace('://', '/')}?force=true", method="DELETE")
    cluster.await_settled()
