"""What the drills cannot stage, and the order of findings."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from pulsar_operator.admin.bookie import sample_of
from pulsar_operator.admin.zookeeper import server_of
from pulsar_operator.api.ledgers import Ledger
from pulsar_operator.api.observation import OBSERVED_KINDS, Observation, ZooKeeperServer
from pulsar_operator.api.stats import BookieSample, Requests, Topic
from pulsar_operator.cli.redaction import Redaction
from pulsar_operator.doctor.examination import Census, Examination
from pulsar_operator.doctor.findings import findings

IDLE = BookieSample(Requests(10, 20, 0), Requests(0, 0, 0), False)
LEADER = ZooKeeperServer(True, 2)


@pytest.fixture
async def exam(world):
    kube = world.kube
    objects = {kind: {obj["metadata"]["name"]: obj for obj in kube.all(kind)} for kind in OBSERVED_KINDS}
    seen = Observation(kube.objects["PulsarCluster", "orders"], world.environment, kube.now, objects)
    seen.zookeeper = {f"orders-zookeeper-{n}": replace(LEADER, is_leader=not n) for n in range(3)}
    seen.metadata = await world.pulsar.read_metadata("")
    return Examination(seen, {f"orders-bookie-{n}": (IDLE, IDLE) for n in range(4)})


def names(exam):
    return [finding.name for finding in findings(exam)]


def test_the_worst_comes_first_and_a_healthy_cluster_has_none(exam):
    assert findings(exam) == []
    exam.devices = {"orders-bookie-0": {"journal": "sda", "ledgers": "sdb", "ledgers-1": "sda"}}
    exam.devices["orders-bookie-1"] = {"journal": "sda", "ledgers": "sdb"}
    exam.bookies["orders-bookie-1"] = IDLE, replace(IDLE, sync_p99=51)
    exam.bookies["orders-bookie-2"] = (replace(IDLE, adds=Requests(10, 20, 3)),) * 2
    exam.zookeeper["orders-zookeeper-0"] = LEADER, replace(LEADER, ledger_writes=400), 1
    exam.seen.metadata = replace(exam.seen.metadata, under_replicated=3)
    exam.unread.append("orders-broker-1: no answer")
    expected = ["HungDisk", "MissingCopies", "ZooKeeperPressure", "SlowJournal", "SharedDevice", "NotChecked"]
    assert names(exam) == expected
    assert findings(exam)[4].evidence == ["orders-bookie-0: both are on sda"]


def test_a_kill_by_the_kernel_is_told_from_the_jvms_own_limits(exam):
    ended = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": exam.seen.now.isoformat()}
    exam.seen.objects["Pod"]["orders-bookie-3"]["status"]["containerStatuses"][0]["lastState"] = {"terminated": ended}
    (finding,) = findings(exam)
    assert finding.summary == "A bookie ran out of container memory"
    assert "spec.bookies.resources.limits.memory" in finding.cure


@pytest.mark.parametrize(("age", "found"), [(timedelta(hours=2), ["TinyLedgers"]), (timedelta(days=2), [])])
def test_small_ledgers_of_earlier_days_are_no_churn(exam, age, found):
    exam.census = Census(exam.seen.now, frozenset(), frozenset())
    exam.census.count(Ledger(n, "persistent://a/b/c", 1, 1, [["x"]], 90, exam.seen.now - age) for n in range(200))
    assert names(exam) == found


def test_evidence_is_cut_short(exam):
    dead = Topic(msg_rate_in=1, msg_throughput_in=1, msg_rate_out=0, msg_throughput_out=0, subscriptions={})
    exam.brokers["broker"] = {f"persistent://a/b/{n}-DLQ-partition-0": dead for n in range(1000)}
    (finding,) = findings(exam)
    assert (len(finding.evidence), finding.evidence[-1]) == (6, "and 995 more")


def test_a_bookies_series_are_summed_over_threads_and_its_gaps_are_not_numbers():
    sample = sample_of(
        'bookkeeper_server_ADD_ENTRY_count{success="true", thread="0"} 40\n'
        'bookkeeper_server_ADD_ENTRY_count{success="true", thread="1"} 2\n'
        'bookkeeper_server_ADD_ENTRY_BLOCKED_WAIT_count{success="true"} 9\n'
        'bookie_journal_JOURNAL_SYNC{success="true",quantile="0.99", journalIndex="0"} NaN\n'
        'bookie_journal_JOURNAL_SYNC{success="true",quantile="0.99", journalIndex="1"} 61.5\n'
        'bookie_journal_JOURNAL_SYNC{success="true",quantile="0.999", journalIndex="1"} 900\n'
        "bookie_ledger_dir__volumes_a_usage 2.5\nbookie_ledger_dir__volumes_b_usage 80.0\n"
        "jvm_memory_direct_bytes_max{} 8.0E8\njvm_memory_direct_bytes_used{} 2.0E8\n"
    )
    assert sample == BookieSample(Requests(42, 0, 0), Requests(0, 0, 0), False, 0, 0, 0, 0.25, 0.8, 61.5)


@pytest.mark.parametrize(
    "writes", ['write_per_namespace_count{key="ledgers"}\t1.2E7', "cnt_ledgers_write_per_namespace\t12000000"]
)
def test_zookeepers_figures_are_read_from_either_metrics_provider(writes):
    server = server_of(f"zk_version\t3.9\nzk_server_state\tleader\nzk_synced_followers\t2.0\nzk_{writes}\n")
    assert server == replace(LEADER, ledger_writes=12_000_000)


def test_a_report_hides_what_could_be_a_secret_wherever_it_turns_up():
    container = {
        "name": "broker",
        "env": [{"name": "PIN", "value": "from-env"}, {"name": "N", "value": "9876"}],
        "args": ["--key=from-args"],
    }
    tier = {
        "replicas": 3,
        "config": {"webhook": "from-config", "keyStorePassword": 123456, "numIOThreads": 8},
        "jvmOptions": ["-Dpin=from-flag", "-XX:+UseZGC", "-javaagent:from-agent"],
        "podTemplate": {"metadata": {"annotations": {"a": "from-note"}}, "spec": {"containers": [container]}},
    }
    redaction = Redaction({"version": "4.0.7", "brokers": tier})
    log = (
        "from-env from-args from-config from-flag from-note 123456 eyJhbGc.eyJzdWIi.c2ln https://me:from-url@host "
        'trustStorePassword=from-log, "secretKey": "from-json"\n'
        '{\\"password\\":\\"from-nested\\"} pwd  = "two from-words" Authorization: Bearer from-header\n'
        "-----BEGIN EC PRIVATE KEY-----\nfrom-pem\n-----END EC PRIVATE KEY----- stays"
    )
    shown = json.dumps(redaction.spec) + redaction.text(log)
    assert [word for word in ("from-", "123456", "9876", "eyJ") if word in shown] == []
    assert all(kept in shown for kept in ('"numIOThreads": 8', "UseZGC", "4.0.7", "@host", "stays"))
