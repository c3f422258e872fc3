"""Properties that operators are known to get wrong. Those under disturbance are in test_disturbances.py."""

import base64
from datetime import UTC, datetime

import pytest

from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.crd import schema_of
from pulsar_operator.api.names import Names
from pulsar_operator.pki import certificates
from pulsar_operator.plan.credentials import needed_hosts
from tests.unit.fake_kube import merge
from tests.unit.outcome import outcome
from tests.unit.world import LEAN, World, is_ready, settled

TIER_VALUES = {
    "resources.requests.cpu": "300m",
    "resources.requests.memory": "3Gi",
    "resources.requests.ephemeral-storage": "1Gi",
    "resources.limits.cpu": 3,
    "resources.limits.memory": "3Gi",
    "resources.limits.ephemeral-storage": "1Gi",
    "jvmOptions": ["-Dsome=thing"],
    "podTemplate.metadata.labels": {"team": "shop"},
    "podTemplate.metadata.annotations": {"note": "hello"},
    "podTemplate.spec": {"priorityClassName": "high"},
    "config": {"someKey": 1},
}
PROXY_VALUES = TIER_VALUES | {
    "replicas": 3,
    "hostnames": ["pulsar.example.com"],
    "tlsSecretName": "own-certificate",
    "service.type": "NodePort",
    "service.annotations": {"note": "hello"},
    "service.loadBalancerClass": "example.com/balancer",
    "service.loadBalancerSourceRanges": ["203.0.113.0/24"],
    "service.externalTrafficPolicy": "Local",
}
BACKUP_VALUES = {
    **{path: value for path, value in TIER_VALUES.items() if path.startswith("podTemplate")},
    **dict.fromkeys(("bucket", "prefix", "region", "secretName"), "other"),
    **dict.fromkeys(("every", "keepFor"), "1h"),
    "endpoint": "https://s3.example",
}
EDITABLE = {
    **{
        f"{tier}.{path}": value
        for tier in ("zookeeper", "bookies", "autoRecovery", "brokers")
        for path, value in TIER_VALUES.items()
    },
    **{f"proxy.{path}": value for path, value in PROXY_VALUES.items()},
    **{f"backup.{path}": value for path, value in BACKUP_VALUES.items()},
    "version": "4.2.4",
    "image": "mirror/pulsar@sha256:0123",
    "zookeeper.replicas": 5,
    "autoRecovery.replicas": 2,
    "brokers.replicas": 5,
    "brokers.autoscale.min": 4,
    "brokers.autoscale.mode": "Recommend",
    "brokers.autoscale.schedules": [{"cron": "* * * * *", "duration": "1h", "min": 4}],
    "maxMessageSize": "1Mi",
    "quorum.ensemble": 3,
    "quorum.write": 1,
    "quorum.ack": 2,
    "security.tls.enabled": False,
    "security.tls.secretName": "own-certificate",
    "security.authentication.enabled": False,
    "security.networkPolicy.enabled": False,
}
# These shape what is stored, so the way back leaves traces, if it is open.
STORED = {
    "clusterName": "west",
    "bookies.replicas": 5,
    **{
        f"{volume}.size": "64Gi" for volume in ("zookeeper.data", "zookeeper.log", "bookies.journal", "bookies.ledgers")
    },
    **{
        f"{volume}.storageClassName": "nvme"
        for volume in ("zookeeper.data", "zookeeper.log", "bookies.journal", "bookies.ledgers")
    },
    "bookies.journal.count": 2,
    "bookies.ledgers.count": 2,
}
# These change nothing until there is load. Each has a test in test_autoscale.py.
NEED_LOAD = [f"brokers.autoscale.{name}" for name in ("max", "backlogSeconds", "scaleInAfter")]
# These need a fault or a time of day. Each has a test in the file named.
NEED_MORE = {
    **{
        f"{tier}.{name}": "test_replacement.py"
        for tier in ("zookeeper", "bookies")
        for name in ("replace", "replaceAfterNodeLoss")
    },
    "bookies.autoscale.max": "test_bookie_count.py",
    **{f"backup.restore.{name}": "test_restore.py" for name in ("snapshot", "eraseNewerLedgers")},
    "delegations": "test_peers.py",
    "peers": "test_peers.py",
    "maintenanceWindows": "test_rolls.py",
    **dict.fromkeys(("guard.enabled", "guard.limits", "autoRecovery.pausedUntil"), "test_guard.py"),
    **{f"monitoring.{name}": "test_monitoring.py" for name in ("labels", "scraper.namespace", "scraper.podLabels")},
    "security.authentication.adminTokenRevision": "test_credentials.py",
}


def spec_with(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return merge(base_for(path), value)


def base_for(path):
    if path.startswith("brokers.autoscale."):
        return {"brokers": {"replicas": 2, "autoscale": {"min": 3, "max": 4, "scaleInAfter": "10s"}}}
    if path.startswith(("proxy.", "backup.")):
        backup = {"bucket": "snapshots", "secretName": "s3"}
        return LEAN | {"proxy": {"service": {"type": "LoadBalancer"}}, "backup": backup}
    if path.partition(".")[2] in TIER_VALUES:
        return LEAN
    if path.startswith("quorum."):
        return {"quorum": {"ensemble": 2, "write": 2, "ack": 1}}
    return {"zookeeper": {"log": {}}} if path.startswith("zookeeper.log.") else {}


def add_own_certificate(world):
    now = datetime.now(UTC)
    authority = certificates.new_authority("company", now)
    pair = certificates.issue(authority, needed_hosts(Names("orders", "shop", "example.test")), now)
    data = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.certificate}
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    world.kube.put({"kind": "Secret", "metadata": {"name": "own-certificate"}, "data": encoded})
    return world


def leaves(schema, path=""):
    if "properties" not in schema or path.endswith("config."):
        return [path[:-1]]
    return [leaf for name, field in schema["properties"].items() for leaf in leaves(field, f"{path}{name}.")]


def test_the_tables_here_cover_every_field():
    assert sorted(leaves(schema_of(ClusterSpec))) == sorted([*EDITABLE, *STORED, *NEED_LOAD, *NEED_MORE])


@pytest.mark.parametrize("path", EDITABLE)
async def test_a_field_changes_something_and_removing_it_changes_that_back(path):
    world = add_own_certificate(await settled(base_for(path)))
    before = outcome(world, exact=True)
    rotation = 1800 if path == "security.tls.secretName" else 0
    await (await world.declare(spec_with(path, EDITABLE[path])).settle()).run(rotation, every=120)
    assert world.holding() == {"Ready"}
    assert outcome(world, exact=True) != before
    await (await world.declare(base_for(path)).settle()).run(rotation, every=120)
    if path.startswith("brokers.autoscale."):
        await (await world.run(30)).settle()
    assert outcome(world, exact=True) == before


@pytest.mark.parametrize("path", STORED)
async def test_a_field_that_shapes_storage_changes_a_new_cluster(path):
    plain, changed = [await settled(spec) for spec in (base_for(path), spec_with(path, STORED[path]))]
    assert changed.holding() == {"Ready"}
    assert outcome(changed) != outcome(plain)


A = {
    "bookies": {"replicas": 3, "config": {"a": 1}},
    "brokers": {"replicas": 4},
    "security": {"tls": {"enabled": False}},
}
B = {
    "version": "4.2.4",
    "maxMessageSize": "8Mi",
    "bookies": {"resources": {"limits": {"memory": "4Gi"}}},
    "brokers": {"replicas": 2, "config": {"b": True}},
    "security": {"authentication": {"enabled": False}, "networkPolicy": {"enabled": False}},
}


async def test_going_from_a_to_b_ends_where_a_fresh_b_does():
    moved = await World().declare(A).settle()
    await moved.declare(B).settle()
    assert outcome(moved) == outcome(await World().declare(B).settle())


BAD = {
    "missing image": {"image": "missing"},
    "larger messages on nodes that do not exist": {
        "maxMessageSize": "32Mi",
        "bookies": {"resources": {"requests": {"cpu": 64, "memory": "16Gi"}}},
    },
    **{
        f"crashing {tier}": {tier: {"jvmOptions": ["-Xcrash"]}}
        for tier in ("zookeeper", "bookies", "autoRecovery", "brokers", "proxy")
    },
    **{
        f"unschedulable {tier}": {tier: {"resources": {"requests": {"cpu": 64}}}}
        for tier in ("zookeeper", "bookies", "brokers")
    },
    "too little memory": {"brokers": {"resources": {"limits": {"memory": "256Mi"}}}},
    "missing class": {"bookies": {"replicas": 6, "journal": {"storageClassName": "typo"}}},
    "too few bookies": {"bookies": {"replicas": 1}},
    "unknown member": {"bookies": {"replace": ["other-bookie-0-3181"]}},
    "a hop too far": {"version": "6.0.0"},
    "other layout": {"bookies": {"ledgers": {"count": 2}}},
    "missing certificate": {"security": {"tls": {"secretName": "absent"}}},
}


@pytest.mark.parametrize("mistake", BAD)
async def test_good_bad_good_keeps_serving_and_recovers_unaided(world, mistake):
    before = outcome(world, exact=True)
    await world.declare(BAD[mistake]).settle()
    assert "Ready" in world.holding()
    assert world.holding() & {"Stalled", "Reconciling"}
    assert sum(not is_ready(pod) for pod in world.kube.all("Pod")) <= (
        2 if mistake in ("missing class", "crashing proxy") else 1
    )
    await world.declare().settle()
    assert outcome(world, exact=True) == before


@pytest.mark.parametrize("mistake", sorted(BAD.keys() - {"too few bookies", "a hop too far", "other layout"}))
async def test_a_mistake_in_the_first_apply_is_cured_by_an_edit(mistake):
    world = await World().declare(BAD[mistake]).settle()
    assert world.holding() != {"Ready"}
    await world.declare({"bookies": {"replicas": 6}}).settle()
    assert world.holding() == {"Ready"}


async def test_a_pass_over_a_settled_cluster_writes_nothing_even_after_a_restart(world, nothing_remembered):
    await world.run(3, every=1)
    world.restart_operator()
    await world.run(3, every=1)
    assert world.kube.writes == []
