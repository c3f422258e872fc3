"""The demo's one-node cluster: other security settings, the loss of ZooKeeper, and life without the operator."""

import re
import subprocess
import sys

import pytest

from lab.kubectl import ROOT, uninstall_operator, until


@pytest.fixture(scope="module")
def cluster(laptop):
    return laptop


def test_the_readmes_client_reaches_the_broker_through_a_port_forward(cluster, tmp_path):
    cluster.send("kept")
    for name in ("token", "ca.crt"):
        (tmp_path / name).write_text(cluster.connection[name])
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    command = ["kubectl", "--namespace", cluster.namespace, "port-forward", "service/laptop-broker", "6651"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as forward:
        try:
            forward.stdout.readline()
            assert "b'hello'" in subprocess.check_output(
                [sys.executable, "-c", program], cwd=tmp_path, text=True, timeout=120
            )
        finally:
            forward.terminate()


def test_an_image_that_cannot_be_pulled_is_named_and_a_revert_repairs_it(cluster):
    cluster.apply({"image": "localhost/absent:1"})
    assert "localhost/absent:1" in cluster.await_reason("Stalled", "ImagePullFailed")
    cluster.apply()
    cluster.await_settled()
    cluster.assert_nothing_lost()


def test_each_kind_of_security_can_be_switched_off(cluster):
    cluster.spec["security"] = {feature: {"enabled": False} for feature in ("tls", "authentication", "networkPolicy")}
    cluster.apply()
    cluster.await_settled()
    assert cluster.connection.keys() == {"serviceUrl", "webServiceUrl"}
    assert cluster.admin("clusters/laptop")["brokerServiceUrl"] == cluster.connection["serviceUrl"]
    cluster.assert_nothing_lost()
    cluster.await_reason("StorageIsolated", "Disabled")
    assert not cluster.kubectl("get", "networkpolicies", "--output=name")


def test_with_zookeepers_volume_gone_it_stalls_and_leaves_the_bookie_disks_alone(cluster):
    cluster.delete()
    cluster.kubectl("delete", "persistentvolumeclaim/data-laptop-zookeeper-0")
    cluster.apply()
    assert "Bring back ZooKeeper's volumes" in cluster.await_reason("Stalled", "MetadataLost")
    assert "python3" in cluster.exec("laptop-bookie-0", "cat", "/proc/1/cmdline"), "the bookie must not have started"
    assert ".log" in cluster.exec("laptop-bookie-0", "bash", "-c", "ls /volumes/ledgers/*/current")


def test_deleting_the_claims_too_starts_afresh_and_pulsar_then_outlives_the_operator(cluster):
    earlier = cluster.status["instanceId"]
    cluster.kubectl("delete", "pulsarcluster/laptop")
    cluster.kubectl("delete", "persistentvolumeclaims", "--all", "--wait=false")
    cluster.apply()
    cluster.await_settled()
    assert cluster.status["instanceId"] != earlier
    cluster.stored.clear()
    cluster.send("afresh")

    uninstall_operator()
    cluster.kubectl("delete", "pod", "laptop-bookie-0", "laptop-zookeeper-0")
    until(lambda: len(cluster.pods()) == 3, "the pods to be made again")
    cluster.kubectl("wait", "--for=condition=Ready", "pod/laptop-bookie-0", "--timeout=300s")
    cluster.assert_nothing_lost()
