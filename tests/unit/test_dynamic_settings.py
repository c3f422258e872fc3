"""Broker settings that go through ZooKeeper, and how they share it with the operator's holds and with edits by hand."""

import json

import pytest

from pulsar_operator.api import znodes
from pulsar_operator.api.names import PAUSED_ANNOTATION
from tests.unit.world import settled

LIMIT, SHEDDING = "maxTopicsPerNamespace", "loadBalancerSheddingEnabled"
AUTOSCALE = {"autoscale": {"min": 3, "max": 4}}
PAUSED = {"annotations": {PAUSED_ANNOTATION: "true"}}


def config(settings, **more):
    return {"brokers": {"config": settings, **more}}


def set_by_hand(world, key, value):
    world.pulsar.set(znodes.DYNAMIC_SETTINGS, json.dumps(world.brokers.settings | {key: value}).encode())


@pytest.mark.parametrize("earlier", [{}, {LIMIT: "3"}])
@pytest.mark.parametrize("crash_after", [None, 1, 2])
async def test_a_setting_is_applied_changed_and_removed_with_no_restart(world, earlier, crash_after):
    world.pulsar.set(znodes.DYNAMIC_SETTINGS, json.dumps(earlier).encode())
    pods = world.pod_uids()
    for settings in ({LIMIT: "7"}, {LIMIT: "8"}, {}):
        world.kube.writes.clear()
        world.kube.crash_after = crash_after
        await world.declare(config(settings)).settle()
        assert world.brokers.settings == (settings or earlier)
    assert world.pod_uids() == pods
    assert (world.record.overridden, world.record.written, world.record.declared) == (None, None, None)


@pytest.mark.parametrize("key", ["loadBalancerLoadSheddingStrategy", "managedLedgerCacheSizeMB"])
async def test_a_key_that_is_read_at_start_or_sized_still_rolls_the_brokers(world, key):
    brokers = world.broker_names()
    await world.declare(config({key: 32})).settle()
    assert world.broker_names().isdisjoint(brokers)
    assert key not in world.brokers.settings


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (LIMIT, "1k"),
        (LIMIT, 2**31),
        (LIMIT, ""),
        (SHEDDING, "yes"),
        ("defaultNumPartitions", 0),
        ("allowAutoTopicCreationType", "PARTITIONED"),
        ("loadBalancerHistoryResourcePercentage", 90),
    ],
)
async def test_a_wrong_value_is_refused_and_the_accepted_ones_stay(key, value):
    world = await settled(config({LIMIT: 7}))
    await world.declare(config({key: value})).settle()
    assert f"spec.brokers.config.{key} must be" in world.condition("Stalled")["message"]
    assert world.brokers.settings == {LIMIT: "7"}


async def test_an_edit_of_a_declared_key_stands_during_a_pause_and_is_then_undone_for_good():
    world = await settled(config({LIMIT: 7, "maxTenants": 5}))
    set_by_hand(world, LIMIT, "9")
    await world.declare(config({LIMIT: 7, "maxTenants": 5}), **PAUSED).settle()
    assert world.brokers.settings == {LIMIT: "9", "maxTenants": "5"}
    await world.declare(config({LIMIT: 7})).settle()
    assert world.brokers.settings == {LIMIT: "7"}
    await world.declare().settle()
    assert world.brokers.settings == {}


async def test_a_hold_wins_over_a_declared_value_while_it_lasts(world):
    spec = config({SHEDDING: True}, **AUTOSCALE)
    await world.declare(spec).settle()
    assert world.brokers.settings[SHEDDING] == "false"
    await world.declare(spec, **PAUSED).settle()
    assert world.brokers.settings == {SHEDDING: "true"}


@pytest.mark.parametrize("crash_after", [None, 1, 2])
async def test_an_edit_of_a_held_setting_is_what_comes_back(crash_after):
    world = await settled({"brokers": AUTOSCALE})
    set_by_hand(world, SHEDDING, "true")
    world.kube.crash_after = crash_after
    await world.declare({"brokers": {"autoscale": {"min": 3, "max": 16}}}).settle()
    assert world.brokers.settings[SHEDDING] == "false"
    await world.declare().settle()
    assert world.brokers.settings == {SHEDDING: "true"}


async def test_a_setting_can_be_removed_after_the_record_was_lost():
    world = await settled(config({LIMIT: 7}))
    del world.kube.objects["ConfigMap", "orders-identity"]
    await world.settle()
    await world.declare().settle()
    assert world.brokers.settings == {}


async def test_a_broker_that_was_starting_during_a_change_is_told_again(world):
    world.frozen.add(min(world.broker_names()))
    world.step()
    await world.declare(config({LIMIT: 7})).settle()
    missed = world.pulsar.nodes[znodes.DYNAMIC_SETTINGS]
    world.frozen.clear()
    await world.settle()
    told = world.pulsar.nodes[znodes.DYNAMIC_SETTINGS]
    assert (told.data, told.version) == (missed.data, missed.version + 1)
