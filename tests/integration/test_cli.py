"""`kubectl pulsar`, called through kubectl."""

import json
import subprocess

import pytest
import yaml

from lab.kubectl import CommandError, apply, get, run, until
from tests.integration.conftest import declare, resource


def pulsar(namespace, *arguments, stdin=None):
    return run("kubectl", "pulsar", *arguments, "-n", namespace, stdin=stdin)


def plan(namespace, spec):
    return pulsar(namespace, "plan", "-f", "-", stdin=json.dumps(resource(spec)))


def live(namespace):
    return get(namespace, "pulsarcluster/orders")


def test_status_says_when_no_operator_has_looked_and_follows_one_that_does(namespace, start_operator):
    declare(namespace)
    assert "has not seen the latest edit" in pulsar(namespace, "status")
    with subprocess.Popen(
        ["kubectl-pulsar", "-n", namespace, "status", "-w"], stdout=subprocess.PIPE, text=True
    ) as watch:
        start_operator()
        assert "\x1b" not in next(line for line in watch.stdout if "cannot be scheduled" in line)
        watch.terminate()
    assert json.loads(pulsar(namespace, "status", "orders", "-o", "JSON"))["bookies"]["ready"] == "0/4"


def test_a_name_is_needed_only_where_there_are_several(namespace):
    with pytest.raises(CommandError, match="no PulsarCluster here"):
        pulsar(namespace, "status")
    for name in ("orders", "payments"):
        apply(namespace, resource(name=name))
    with pytest.raises(CommandError, match="name one of orders, payments"):
        pulsar(namespace, "pause")
    assert run("kubectl_complete-pulsar", "status", "-n", namespace, "pa").split() == ["payments", ":4"]


def test_plan_takes_what_apply_takes_and_changes_nothing(namespace, tmp_path):
    other = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}
    text = yaml.safe_dump_all([other, resource({"bookies": {"resources": {"limits": {"memory": "4Gi"}}}})])
    (tmp_path / "all.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    answer = pulsar(namespace, "plan", "-f", str(tmp_path))
    assert "directMemory 1984Mi" in answer
    assert "would create the cluster" in answer
    assert get(namespace, "pulsarclusters")["items"] == []


def test_plan_names_what_would_restart_and_what_would_be_refused(namespace):
    apply(namespace, resource())
    assert "No pod or volume would change" in plan(namespace, {"maxMessageSize": "5120Ki"})
    edit = {
        "bookies": {"replicas": 5, "config": {"gcWaitTime": 1}},
        "brokers": {"config": {"maxTopicsPerNamespace": 9}},
    }
    assert plan(namespace, edit).partition("This would:\n")[2].split("\n")[:-2] == [
        "- take bookies from 4 to 5",
        "- apply maxTopicsPerNamespace with no restart",
        "- restart bookies, as this changed: gcWaitTime",
    ]
    with pytest.raises(CommandError, match=r"would be refused: spec\.bookies\.resources"):
        plan(namespace, {"maxMessageSize": "200Mi"})


def test_pause_resume_and_restart_reach_the_operator(namespace, start_operator):
    def reason():
        return next((each["reason"] for each in live(namespace)["status"].get("conditions", [])[1:2]), None)

    declare(namespace)
    start_operator()
    until(lambda: get(namespace, "statefulsets")["items"], "the StatefulSets")
    pulsar(namespace, "pause")
    until(lambda: reason() == "Paused", "the pause")
    pulsar(namespace, "restart", "Bookies")
    pulsar(namespace, "resume")
    until(lambda: "restartedAt" in json.dumps(get(namespace, "statefulset/orders-bookie")), "the new template")
    assert "restartedAt" not in json.dumps(get(namespace, "statefulset/orders-zookeeper"))


def test_replace_bookie_takes_a_pod_an_ordinal_or_an_id(namespace):
    members = [f"orders-bookie-{n}-{3185 + n}" for n in range(3)]
    apply(namespace, resource({"bookies": {"replace": ["orders-bookie-0-3181"]}}))
    tier = {"replicas": 3, "readyReplicas": 3, "ready": "3/3", "selector": "", "members": members}
    patch = json.dumps({"status": {"bookies": tier}})
    run(
        "kubectl", "-n", namespace, "patch", "pulsarcluster/orders", "--subresource=status", "--type=merge", "-p", patch
    )
    for bookie in ("pod/orders-bookie-0", "1", members[2].upper()):
        pulsar(namespace, "replace-bookie", bookie)
    assert live(namespace)["spec"]["bookies"]["replace"] == members
    with pytest.raises(CommandError, match="the bookies are orders-bookie-0-3185"):
        pulsar(namespace, "replace-bookie", "7")
