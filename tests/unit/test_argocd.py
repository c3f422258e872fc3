"""Argo CD's health checks, on statuses that the operator wrote."""

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from lab.kubectl import ROOT
from pulsar_operator.api.crd import definitions
from tests.unit.fake_resources import Scene
from tests.unit.test_declared import APPLICATION, declared

CHECKS = yaml.safe_load((ROOT / "manifests/gitops/argocd-health.yaml").read_text())["data"]


def health(resource):
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(resource, recursive=True)
    return lua.execute(CHECKS[f"resource.customizations.health.pulsar-operator.dev_{resource['kind']}"]).status


def test_every_kind_has_one():
    assert {key.rpartition("_")[2] for key in CHECKS} == {each["spec"]["names"]["kind"] for each in definitions()}


@pytest.mark.parametrize(
    ("spec", "annotations", "states"),
    [
        ({"brokers": {"replicas": 4}}, {}, ["Progressing", "Progressing", "Healthy"]),
        ({"bookies": {"resources": {"limits": {"memory": "128Mi"}}}}, {}, ["Progressing", "Degraded", "Degraded"]),
        ({}, {"pulsar-operator.dev/paused": "true"}, ["Healthy", "Suspended", "Suspended"]),
    ],
)
async def test_a_cluster_after_an_edit_one_pass_later_and_in_the_end(world, spec, annotations, states):
    def now():
        return health(world.kube.objects["PulsarCluster", "orders"])

    world.declare(spec, annotations=annotations)
    seen = [now()]
    await world.reconcile()
    seen.append(now())
    await world.finish()
    assert [*seen, now()] == states


async def test_the_other_kinds():
    def now():
        return [health(scene.objects[f"Pulsar{kind}", "pulsar", name]) for kind, name, _ in APPLICATION]

    scene = declared(Scene())
    assert now() == ["Progressing"] * 4
    await scene.settle()
    assert now() == ["Healthy"] * 4
    scene.declare("Topic", "orders", partitions=1)
    await scene.settle()
    assert now() == ["Healthy", "Healthy", "Degraded", "Healthy"]
