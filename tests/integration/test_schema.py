import json
import re

import pytest
import yaml

from lab.kubectl import ROOT, CommandError, apply, get, kubectl
from pulsar_operator.api.cluster import ClusterSpec
from pulsar_operator.api.crd import cluster_definition
from tests.integration.conftest import resource
from tests.unit.world import World


def dry_run(manifest):
    return json.loads(apply("default", manifest, "--dry-run=server", "--output=json"))


def memory(value):
    return {"bookies": {"resources": {"limits": {"memory": value}}}}


LUNCH = {"cron": "0 12 * * mon-fri", "duration": "2h", "min": 3}


def autoscale(**fields):
    return {"brokers": {"autoscale": {"min": 1, "max": 4} | fields}}


def limit(**fields):
    return {"guard": {"limits": [{"bytesPerSecond": "1Mi"} | fields]}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (
            {"bookies": {"replicas": 1}, "quorum": {"ensemble": 2, "write": 2, "ack": 2}},
            "spec.quorum.ensemble.*add bookies",
        ),
        ({"quorum": {"ensemble": 2, "write": 2, "ack": 3}}, "spec.quorum.ack.*lower ack or raise write"),
        ({"quorum": {"ensemble": 2, "write": 3, "ack": 2}}, "spec.quorum.write.*raise ensemble"),
        ({"zookeeper": {"replicas": 2}}, "spec.zookeeper.replicas.*1, 3, 5 or 7"),
        ({"bookies": {"replica": 3}}, 'unknown field "spec.bookies.replica"'),
        ({"bookies": {"replicas": 201}}, "spec.bookies.replicas.*200"),
        *(
            (memory(value), "limits.memory.*with a unit such as Mi")
            for value in (8, "8", "8m", "8GB", "8gi", "8 Gi", "8Gi\n")
        ),
        ({"brokers": {"resources": {"limits": {"cpu": "2 cores"}}}}, "limits.cpu"),
        ({"bookies": {"journal": {"size": "100Mi"}}}, "journal.size.*from 1Gi"),
        ({"maxMessageSize": 5}, "maxMessageSize.*from 64Ki"),
        *(
            ({"version": value}, "spec.version.*such as 4.0.7")
            for value in ("4.0.6", "3.3.9", "v4.0.7", "latest", "4.0.7\n")
        ),
        ({"bookies": {"config": {"useHostNameAsBookieID": True}}}, "useHostNameAsBookieID.*remove.*bookie's identity"),
        ({"bookies": {"config": {"bookiePort": 3181}}}, "bookiePort.*bookie's identity"),
        ({"bookies": {"config": {"ledgerDirectories": "/x"}}}, "ledgerDirectories.*bookie's identity"),
        ({"bookies": {"config": {"journalSyncData": "false"}}}, "journalSyncData.*could be lost"),
        ({"brokers": {"config": {"maxMessageSize": 1}}}, "set spec.maxMessageSize instead"),
        ({"brokers": {"jvmOptions": ["-Xmx4g"]}}, r"jvmOptions\[0\].*resources.limits.memory"),
        ({"brokers": {"jvmOptions": ["-XX:MaxRAMPercentage=80"]}}, r"jvmOptions\[0\].*resources.limits.memory"),
        ({"brokers": {"jvmOptions": ["-Da=b -Xmx4g"]}}, "one flag for each list item"),
        ({"clusterName": "a/b"}, "spec.clusterName.*only letters"),
        ({"clusterName": "global"}, "spec.clusterName.*reserves"),
        ({"security": {"tls": {"enabled": False, "secretName": "own"}}}, "secretName.*set enabled to true"),
        (limit(namespace="a/b", topic="c"), r"limits\[0\].topic.*not both"),
        *((limit(namespace=value), "namespace.*tenant/namespace") for value in ("shop", "a/b/c", "../..", "a/b?x")),
        *((limit(topic=value), "topic.*persistent topic") for value in ("a/b", "non-persistent://a/b/c", "a/b/..", "")),
        (limit(bytesPerSecond="10MB"), "bytesPerSecond.*with a unit"),
        *(
            ({"autoRecovery": {"pausedUntil": value}}, "pausedUntil.*with its zone")
            for value in ("22:00", "2030-01-31", "2030-01-31T22:00:00")
        ),
        ({"monitoring": {"scraper": {"namespace": "monitoring", "podLabels": {}}}}, "podLabels.*at least 1"),
        (autoscale(min=5), "autoscale.min.*lower min or raise max"),
        (autoscale(max=None), "autoscale.max: Required"),
        (autoscale(mode="auto"), 'autoscale.mode.*"Auto", "Recommend"'),
        *((autoscale(scaleInAfter=value), "scaleInAfter.*such as 90s") for value in ("10", "10 minutes", "-1m", "1M")),
        (autoscale(schedules=[LUNCH | {"min": 5}]), "autoscale.schedules.*lower it or raise max"),
        (autoscale(schedules=[LUNCH | {"cron": "CRON_TZ=UTC 0 12 * * *"}]), r"schedules\[0\].cron.*into timeZone"),
        (autoscale(schedules=[LUNCH | {"cron": "12:00"}]), r"schedules\[0\].cron.*minute, hour"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_at_apply_with_field_and_cure(spec, message):
    with pytest.raises(CommandError, match=message):
        dry_run(resource(spec))


@pytest.mark.parametrize("name", ["a" * 41, "my.cluster", "1st"])
def test_a_name_that_cannot_go_into_a_host_name_is_refused(name):
    with pytest.raises(CommandError, match=r"metadata\.name goes into host names"):
        dry_run(resource(name=name))


@pytest.mark.parametrize(
    "spec",
    [
        {},
        *(autoscale(scaleInAfter=value) for value in ("90s", "1h 30m", "1.5H", "10m\n")),
        autoscale(schedules=[LUNCH | {"cron": " 30 11,17 * * MON-FRI\n", "timeZone": "europe/berlin"}]),
        *({"brokers": {"resources": {"requests": {"cpu": cpu}}}} for cpu in (1, 0.5, "0.5", "500m")),
        *(memory(value) for value in ("8G", "8Gi", "1.5Gi", 8589934592)),
        *(limit(topic=value) for value in ("orders", "a/b/c", " persistent://a.b/c/d e\n")),
        limit(namespace="shop/uploads\n", bytesPerSecond=2000000),
        *({"autoRecovery": {"pausedUntil": value}} for value in ("2030-01-31 22:00+01:00", "2030-01-31t22:00:00.5z\n")),
        {"version": "4.0.13", "brokers": {"config": {"a": 1, "b": True, "c": 0.95, "d": "text"}}},
    ],
    ids=str,
)
def test_the_server_accepts_it_and_fills_in_the_models_defaults(spec):
    written = resource(spec)
    stored = dry_run(written)["spec"]
    assert ClusterSpec.model_validate(stored) == ClusterSpec.model_validate(written["spec"])
    assert stored["bookies"]["ledgers"] == {"size": "50Gi", "count": 1}


@pytest.mark.parametrize(
    "change", [{"clusterName": "west"}, {"zookeeper": {"log": {}}}, {"bookies": {"ledgers": {"count": 2}}}], ids=str
)
def test_the_layout_is_fixed_once_the_resource_has_data(namespace, change):
    apply(namespace, resource())
    assert get(namespace, "pulsarcluster/orders")["status"] == {"observedGeneration": -1}
    apply(namespace, resource(change), "--dry-run=server")
    kubectl(
        namespace,
        "patch",
        "pulsarcluster/orders",
        "--subresource=status",
        "--type=merge",
        '-p={"status":{"instanceId":"x"}}',
    )
    with pytest.raises(CommandError, match="fixed at creation"):
        apply(namespace, resource(change))
    apply(namespace, resource({"clusterName": "orders"}))


def documented_resources():
    texts = [path.read_text() for path in sorted(ROOT.glob("manifests/examples/**/*.yaml"))]
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    for document in (document for text in texts for document in yaml.safe_load_all(text)):
        if document.get("kind", "spec" in document) not in (False, "Kustomization"):
            yield document if "kind" in document else resource(document["spec"])


@pytest.mark.parametrize("manifest", list(documented_resources()), ids=lambda manifest: manifest["metadata"]["name"])
async def test_every_example_is_accepted_by_the_server_and_by_the_operator(manifest):
    stored = dry_run(manifest)
    if manifest["kind"] == "PulsarCluster":
        world = World().declare(stored["spec"])
        await world.reconcile()
        assert world.condition("Stalled")["reason"] in ("NothingToDo", "CertificateUnusable")


def test_the_definition_fits_client_side_apply():
    assert len(json.dumps(cluster_definition())) < 200 * 1024
