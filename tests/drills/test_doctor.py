"""The doctor and the monitoring, on a small cluster with one fault at a time. The tests run in order."""

import json
import re
import zipfile
from contextlib import contextmanager

import pytest
import yaml

from lab.kubectl import OPERATOR_NAMESPACE, install_operator, kubectl, uninstall_operator, until
from lab.prometheus import RULES, Prometheus, define_kinds, remove_kinds
from pulsar_operator.api.fields import mebibytes
from tests.drills.load import fill, running
from tests.e2e.application import Application
from tests.e2e.cluster import PATIENCE, SMALL
from tools.dashboard import dashboard

PASSWORD = "correct-horse-battery"
SPEC = SMALL | {
    "autoRecovery": {"replicas": 1},
    # Process 1 of a container cannot be frozen from within.
    "zookeeper": {"replicas": 1, "podTemplate": {"spec": {"shareProcessNamespace": True}}},
    "bookies": {"replicas": 2, "ledgers": {"size": "2Gi"}},
    "brokers": {
        "replicas": 1,
        "autoscale": {"min": 1, "max": 2, "backlogSeconds": 5, "mode": "Recommend"},
        "config": {"maxUnackedMessagesPerConsumer": 100, "s3ManagedLedgerOffloadRole": PASSWORD},
        "jvmOptions": [f"-Dsome.setting={PASSWORD}", "-XshowSettings:properties"],
    },
}


@pytest.fixture(scope="module")
def cluster():
    define_kinds()
    install_operator()
    with running("doctor", SPEC) as made:
        yield made
    uninstall_operator()
    remove_kinds()


@contextmanager
def topic(cluster, name):
    try:
        yield name
    finally:
        cluster.call("admin", path=f"/admin/v2/persistent/public/default/{name}?force=true", method="DELETE")


def test_a_healthy_cluster_has_no_findings(cluster):
    with topic(cluster, "fine") as name, cluster.traffic([name]) as traffic:
        traffic.ask(rate=50)
        until(lambda: traffic.ask()["sent"] > 500, "some traffic")
        assert cluster.findings() == []
        assert cluster.plugin("doctor").stdout == "Nothing is wrong.\n"


def selectors(expression):
    names = re.sub(r'\{[^}]*\}|"[^"]*"|\[[^]]*\]|\bby \([^)]*\)', " ", expression)
    plain = set(re.findall(r"\b([A-Za-z]\w*_\w+)\b(?!\s*\()", names))
    return plain | set(re.findall(r'__name__=~"([^"]+)"', expression))


def test_every_rule_and_panel_reads_series_that_exist_and_only_the_scraper_reaches_bookies(cluster):
    address = cluster.pods("bookie")["shop-bookie-0"]["status"]["podIP"]
    probe = ("sh", "-c", f"curl -s -m 3 -o /dev/null -w '%{{http_code}}' {address}:8000/metrics; true")
    assert cluster.exec("client", *probe) == "000"
    cluster.kubectl("label", "pod/client", "role=scraper")
    cluster.change({"monitoring": {"scraper": {"namespace": "doctor", "podLabels": {"role": "scraper"}}}})
    cluster.await_settled()
    app = Application(cluster)
    app.ready("Topic", "letters", tenant="public", namespace="default", subscriptions=[{"name": "s", "deadLetter": {}}])
    app.declare("Namespace", "copied", tenant="public", replicationClusters=["absent"])
    until(lambda: app.status("Namespace", "copied").get("replication"), "a replication backlog of 0")
    prometheus = Prometheus(cluster.client)
    rules = [rule["expr"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    chosen = {"$namespace": "doctor", "$cluster": "shop", "$__rate_interval": "1m"}
    panels = [panel["targets"][0]["expr"] for panel in dashboard()["panels"] if "targets" in panel]
    panels = [re.sub(r"\$\w+", lambda match: chosen[match[0]], query) for query in panels]
    # These exist only under a cap or with a backup, which test_overload.py and test_restore.py cover.
    elsewhere = ("guard_cap_bytes", "backup_overdue_timestamp_seconds", "restore_held")
    with topic(cluster, "watched") as name, cluster.traffic([name], consumer="none") as traffic:
        traffic.ask(rate=200)
        until(lambda: prometheus.query("pulsar_operator_subscription_backlog_messages"), "a backlog")
        assert [target["value"][1] for target in prometheus.query("up")] == ["1"] * 6
        known = prometheus.get("label/__name__/values")
        wanted = set().union(*map(selectors, rules + panels)) - {f"pulsar_operator_{each}" for each in elsewhere}
        assert len(wanted) > 30
        assert [name for name in wanted if not any(re.fullmatch(name, each) for each in known)] == []
        assert [query for query in panels if not prometheus.query(query) and "guard_cap_bytes" not in query] == []
        alerts = until(
            lambda: [each for each in prometheus.get("alerts")["alerts"] if "watched" in str(each)], "an alert"
        )
        assert (
            alerts[0]["annotations"]["summary"] == "load on persistent://public/default/watched is behind: NoConsumer."
        )
    evaluated = prometheus.get("rules")["groups"][0]["rules"]
    assert [rule["health"] for rule in evaluated] == ["ok"] * len(rules)
    cluster.exec("client", "pkill", "-x", "prometheus")
    cluster.kubectl("delete", "pulsartopics,pulsarnamespaces", "--all")


def test_the_scrapers_token_reads_no_topic(cluster):
    token = cluster.kubectl("get", "secret/shop-metrics", "--template={{.data.token | base64decode}}")
    status, _ = cluster.client.call(
        "admin", cluster.connection | {"token": token}, path="/admin/v2/persistent/public/default"
    )
    assert status in (401, 403)


def test_the_report_has_the_logs_and_no_secret(cluster, tmp_path):
    assert cluster.plugin("report", f"--file={tmp_path}/report.zip").returncode == 0
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    assert "MetadataInitialised" in files["logs/operator.log"]
    assert "Bookie" in files["logs/shop-bookie-1.log"]
    assert json.loads(files["spec.json"])["brokers"]["config"]["maxUnackedMessagesPerConsumer"] == 100
    assert PASSWORD in cluster.kubectl("logs", cluster.pod("broker"))
    assert [name for name, text in files.items() if PASSWORD in text or cluster.connection["token"] in text] == []


@pytest.fixture(scope="module")
def alone(cluster):
    """From here on the operator is down."""
    kubectl(OPERATOR_NAMESPACE, "scale", "deployment/pulsar-operator", "--replicas=0")
    return cluster


@pytest.mark.parametrize(
    ("consumer", "finding", "cause"),
    [
        ("failing", "Redelivery", "Redelivery"),
        ("silent", "BlockedConsumers", "Unacknowledged"),
        ("slow", "BacklogSlowConsumer", "SlowConsumer"),
    ],
)
def test_a_consumer_that_misbehaves_is_named(alone, consumer, finding, cause):
    with topic(alone, consumer) as name, alone.traffic([name], consumer=consumer) as traffic:
        traffic.ask(rate=30)
        assert f"load on persistent://public/default/{name}" in alone.await_finding(finding)["evidence"][0]
        (backlog,) = json.loads(alone.plugin("backlog", "-ojson").stdout)["backlogs"]
        assert (backlog["subscription"], backlog["cause"]) == ("load", cause)


def test_dead_letters_are_found(alone):
    with topic(alone, "orders-billing-DLQ") as name:
        alone.send(name, 3)
        assert "3 not consumed" in alone.await_finding("DeadLetters")["evidence"][0]


def test_large_messages_are_found_and_the_subscription_that_fills_a_disk_although_its_topic_is_not_loaded(alone):
    with topic(alone, "pictures") as name:
        with alone.traffic([name], consumer="none"):
            alone.call("send", topic=name, count=10, size=3 << 20)
            assert name in alone.await_finding("LargeMessages")["evidence"][0]
        alone.admin(f"persistent/public/default/{name}/unload", method="PUT")
        fill(alone, "shop-bookie-0", "ledgers", 0.8)
        assert re.search(rf"subscription \w+ pins 30.0 MiB of \S+{name}", str(alone.await_finding("DisksFilling")))
        alone.exec("shop-bookie-0", "rm", "/volumes/ledgers/filler-0.8")


def test_a_topic_that_churns_through_ledgers_is_found(alone):
    with topic(alone, "churning") as name:
        alone.call("churn", topic=name, ledgers=55)
        assert name in alone.await_finding("TinyLedgers")["evidence"][0]


def test_it_answers_while_zookeeper_is_frozen(alone):
    alone.exec("shop-zookeeper-0", "pkill", "-STOP", "java")
    try:
        alone.await_finding("NoZooKeeperQuorum")
    finally:
        alone.exec("shop-zookeeper-0", "pkill", "-CONT", "java")


@pytest.mark.parametrize("kind", ["direct memory", "heap"])
def test_it_tells_which_memory_a_pod_ran_out_of(alone, kind):
    """The spec refuses such flags, so they are put into the StatefulSet behind the operator's back."""
    caches = sum(mebibytes(alone.status["bookies"]["sizes"][name]) for name in ("writeCache", "readCache"))
    flag = "-Xmx12m" if kind == "heap" else f"-XX:MaxDirectMemorySize={caches + 1}m"
    alone.kubectl("set", "env", "statefulset/shop-bookie", f"PULSAR_MEM={flag}")
    alone.kubectl("delete", "pod", "shop-bookie-1", "--grace-period=1")
    until(
        lambda: "shop-bookie-1" in (lives := alone.lives("bookie")) and lives["shop-bookie-1"][1][0],
        "a crash",
        PATIENCE,
    )
    assert alone.await_finding("OutOfMemory")["summary"] == f"A bookie ran out of {kind}"
