from dataclasses import replace

from prometheus_client import generate_latest

from lab.metrics import total
from tests.unit.world import settled

SCRAPER = {"namespace": "monitoring", "podLabels": {"app": "prometheus"}}


def monitors(world):
    return {each["metadata"]["name"]: each for each in world.kube.all("PodMonitor")}


def admitted_to_bookies(world):
    rules = world.kube.objects["NetworkPolicy", "orders-bookie"]["spec"]["ingress"]
    return [
        peer["podSelector"]["matchLabels"] for rule in rules if {"port": 8000} in rule["ports"] for peer in rule["from"]
    ]


async def test_the_storage_is_scraped_only_by_a_scraper_that_is_named_and_nothing_restarts(world):
    pods = world.pod_uids()
    assert not monitors(world)
    world.controller.environment = replace(world.environment, has_prometheus=True)
    await world.settle()
    assert (list(monitors(world)), len(admitted_to_bookies(world))) == (["orders-broker"], 1)
    await world.declare({"monitoring": {"scraper": SCRAPER, "labels": {"release": "stack"}}}).settle()
    assert admitted_to_bookies(world)[1:] == [SCRAPER["podLabels"]]
    assert monitors(world)["orders-storage"]["metadata"]["labels"]["release"] == "stack"
    await world.declare().settle()
    assert (list(monitors(world)), len(admitted_to_bookies(world)), world.pod_uids()) == (["orders-broker"], 1, pods)


async def test_the_metrics_tell_of_missing_copies_and_of_certificates():
    world = await settled()
    world.pulsar.under_replicated = 17
    await world.reconcile()
    text = generate_latest().decode()
    assert total(text, "pulsar_operator_under_replicated_ledgers", cluster="orders") == 17
    assert total(text, "pulsar_operator_condition", cluster="orders", type="Degraded") == 1
    expiry = total(text, "pulsar_operator_certificate_expiry_timestamp_seconds", certificate="server")
    assert 360 < (expiry - world.kube.now.timestamp()) / 86400 < 366
