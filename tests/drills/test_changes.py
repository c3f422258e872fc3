"""Edits of ZooKeeper and the bookies, on one cluster of the default size. The tests run in order."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from lab.kubectl import CommandError, get, kill_operator, kubectl, until
from pulsar_operator.api.pods import Pod
from tests.drills.load import load, running, single_copies_on, store_idle_topics, store_single_copies
from tests.e2e.cluster import PATIENCE

MIB = 2**20
EXPANDABLE = {"size": "2Gi", "storageClassName": "expandable"}


@pytest.fixture(scope="module")
def cluster(operator):
    spec = {
        "zookeeper": {"data": EXPANDABLE},
        "bookies": {"ledgers": EXPANDABLE},
        "brokers": {"replicas": 2},
        "autoRecovery": {"config": {"lostBookieRecoveryDelay": 0}},
    }
    with running("changes", spec) as made:
        store_idle_topics(made)
        yield made


def restarted_since(cluster, before):
    return {name for name, life in cluster.lives().items() if name in before and life != before[name]}


def may_be_evicted(pod):
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
    path = f"/api/v1/namespaces/changes/pods/{pod}/eviction?dryRun=All"
    try:
        kubectl("changes", "create", "--raw", path, "--filename=-", stdin=eviction)
    except CommandError as error:
        if "disruption budget" in str(error):
            return False
        raise
    return True


def voters(cluster):
    return cluster.znodes("/zookeeper/config")["/zookeeper/config"].count("participant")


def test_a_roll_of_bookies_gives_its_reason_quarantines_none_and_starts_no_copying(cluster):
    before, ids = cluster.lives(), cluster.bookie_ids
    with load(cluster, "roll"):
        cluster.change({"bookies": {"config": {"gcWaitTime": 600000}}})
        cluster.await_settled()
    assert (restarted_since(cluster, before), cluster.bookie_ids) == (set(cluster.pods("bookie")), ids)
    assert sum("gcWaitTime" in message for message in cluster.events("Restarting")) == 4
    assert not any("has been quarantined" in cluster.kubectl("logs", broker) for broker in cluster.pods("broker"))
    assert "Following ledgers" not in cluster.kubectl("logs", cluster.pod("autorecovery"))
    assert set(cluster.znodes("/ledgers/underreplication/lostBookieRecoveryDelay").values()) == {"0"}
    cluster.change({"autoRecovery": {"config": None}})


def test_a_roll_waits_for_its_window_while_scaling_goes_on(cluster):
    opens = (datetime.now(UTC) + timedelta(minutes=2)).replace(second=0, microsecond=0)
    local = opens.astimezone(ZoneInfo("Asia/Kolkata"))
    window = {"cron": f"{local.minute} {local.hour} * * *", "timeZone": "Asia/Kolkata", "duration": "1h"}
    before = cluster.lives("zookeeper")
    with load(cluster, "window"):
        edit = {"zookeeper": {"config": {"maxClientCnxns": 77}}, "brokers": {"replicas": 1}}
        cluster.change(edit | {"maintenanceWindows": [window]})
        assert f"{opens:%FT%TZ}" in cluster.await_reason("Reconciling", "Deferred")
        assert (cluster.status["brokers"]["ready"], cluster.lives("zookeeper")) == ("1/1", before)
        cluster.await_settled()
    born = [datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in cluster.pods("zookeeper").values()]
    assert opens <= min(born) < opens + timedelta(seconds=45)
    cluster.change({"maintenanceWindows": None, "brokers": {"replicas": 2}})
    cluster.await_settled()


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"image": "lab.local/missing:1"}, "ImagePullFailed"),
        ({"bookies": {"jvmOptions": ["-XX:+NoSuchFlag"]}}, "Crashing"),
    ],
    ids=["image", "crash"],
)
def test_a_bad_edit_stops_at_the_first_pod_and_a_revert_repairs_it(cluster, edit, reason):
    cluster.await_settled()
    before = cluster.lives()
    with load(cluster, reason):
        cluster.apply(edit)
        cluster.await_reason("Stalled", reason)
        pods = cluster.pods("bookie" if "bookies" in edit else "zookeeper")
        assert {name for name in pods if may_be_evicted(name)} == {name for name in pods if not Pod(pods[name]).ready}
        cluster.apply()
        cluster.await_settled()
    assert len(restarted_since(cluster, before)) == 1


def test_volumes_grow_in_place_although_the_operator_is_killed(cluster):
    before = cluster.lives()
    with load(cluster, "grow"):
        cluster.change({"bookies": {"ledgers": {"size": "3Gi"}}, "zookeeper": {"data": {"size": "3Gi"}}})
        kill_operator()
        cluster.await_settled()
    for pod, disk in (("shop-bookie-3", "ledgers"), ("shop-zookeeper-0", "data")):
        assert int(cluster.exec(pod, "df", "-m", "--output=size", f"/volumes/{disk}").split()[-1]) > 2900
    assert cluster.lives() == before


def test_zookeeper_goes_to_five_and_back_twice_and_nothing_restarts(cluster):
    before, instance = cluster.lives(), cluster.status["instanceId"]
    with load(cluster, "voters"):
        for count in (5, 3, 5, 3):
            cluster.change({"zookeeper": {"replicas": count}})
            cluster.await_settled()
            assert voters(cluster) == sum(Pod(pod).ready for pod in cluster.pods("zookeeper").values()) == count
    until(lambda: sum("zookeeper" in name for name in cluster.claims()) == 3, "the claims to go")
    assert (cluster.lives(), cluster.status["instanceId"]) == (before, instance)


def test_draining_every_node_at_once_takes_one_member_at_a_time(cluster):
    """The volumes cannot move, so a member is back only when its node is opened again."""
    nodes = {pod["spec"]["nodeName"] for pod in cluster.pods("bookie").values()}
    selector = "--pod-selector=app.kubernetes.io/component in (bookie,zookeeper)"

    def is_held_up(node):
        try:
            kubectl("changes", "drain", node, selector, "--delete-emptydir-data", "--timeout=25s")
        except CommandError as error:
            return "disruption budget" in str(error)
        return False

    with load(cluster, "drain"):
        try:
            with ThreadPoolExecutor() as pool:
                assert sum(pool.map(is_held_up, nodes)) >= 2
            for component in ("bookie", "zookeeper"):
                assert sum(not Pod(pod).ready for pod in cluster.pods(component).values()) == 1
            budget = get("changes", "poddisruptionbudget/shop-bookie")
            assert "is not serving" in budget["metadata"]["annotations"]["pulsar-operator.dev/no-eviction-because"]
        finally:
            kubectl("changes", "uncordon", *nodes)
        cluster.await_settled()


def test_a_new_class_replaces_the_members_one_at_a_time_and_copies_still_span_zones(cluster):
    members = {*cluster.members("bookies"), *cluster.members("zookeeper")}
    cluster.send("large", 8, size=5 * MIB - 1024)
    with load(cluster, "class"):
        nvme = {"storageClassName": "nvme"}
        cluster.change({"bookies": {"ledgers": nvme}, "zookeeper": {"data": nvme}})
        until(lambda: len(cluster.events("DiscardingDisks")) >= 5, "five members to be replaced", PATIENCE)
        kill_operator()
        cluster.await_settled()
    assert not members & {*cluster.members("bookies"), *cluster.members("zookeeper")}
    classes = {name: claim["spec"]["storageClassName"] for name, claim in cluster.claims().items()}
    assert {value for name, value in classes.items() if not name.startswith("journal")} == {"nvme"}
    cluster.assert_copies_span_zones()


def test_scale_in_moves_single_copies_and_idle_ledgers_and_can_be_called_off(cluster):
    cluster.change({"bookies": {"replicas": 5}})
    cluster.await_settled()
    leaver = cluster.bookie_ids[4]
    store_single_copies(cluster)
    assert single_copies_on(cluster, leaver)

    with load(cluster, "scale-in"):
        # Or the copier could finish before anyone has looked.
        with cluster.no_room():
            cluster.apply({"bookies": {"replicas": 4}})
            waiting = cluster.await_message("Reconciling", "ledgers are left")
            assert re.search(r"\d+ \(persistent://public/", waiting)
            cluster.apply()
        cluster.await_settled()
        assert f"/ledgers/available/{leaver}" in cluster.znodes("/ledgers/available")

        cluster.change({"bookies": {"replicas": 4}})
        cluster.await_message("Reconciling", "emptying")
        kill_operator()
        cluster.await_settled()
    assert leaver not in str([cluster.znodes("/ledgers"), cluster.znodes("/bookies")])
    assert not [name for name in cluster.claims() if name.endswith("bookie-4")]

    cluster.change({"bookies": {"replicas": 5}})
    cluster.await_settled()
    assert cluster.bookie_ids[4] != leaver
