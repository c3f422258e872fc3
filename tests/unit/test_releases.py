import pytest

from tests.unit.world import settled

LEAN = {"zookeeper": {"replicas": 1}, "bookies": {"replicas": 1}, "brokers": {"replicas": 1}}


@pytest.mark.parametrize(
    ("path", "cure"),
    [
        (["4.0.7", "4.2.4", "4.0.7"], None),
        (["4.0.13", "5.0.1", "4.0.13"], None),
        (["4.2.10", "5.0.1", "5.0.2", "4.2.10"], None),
        (["4.0.7", "5.0.1"], "go to 4.0.13 or 4.2.4"),
        (["4.1.3", "5.0.1"], "go to 4.0.13 or 4.2.4"),
        (["4.2.4", "6.0.0"], "Go to 5.x first"),
        (["4.2.4", "5.0.1", "4.0.13"], "which was 4.2.4"),
        (["5.0.1", "4.2.4"], "there is none"),
    ],
    ids=str,
)
async def test_a_hop_is_made_or_refused_with_the_cure(path, cure):
    world = await settled(LEAN | {"version": path[0]})
    for version in path[1:]:
        before = world.pod_uids()
        await world.declare(LEAN | {"version": version}).finish()
    assert (world.pod_uids() == before) == bool(cure)
    assert cure in world.condition("Stalled")["message"] if cure else world.holding() == {"Ready"}


async def test_a_release_that_never_started_is_no_stepping_stone_and_no_obstacle(world):
    await world.declare({"version": "4.2.4", "image": "missing"}).settle()
    await world.declare({"version": "5.0.1"}).settle()
    assert world.condition("Stalled")["reason"] == "VersionUnsupported"
    await world.declare().finish()
    assert (world.record.releases, world.holding()) == (("4.0.7",), {"Ready"})


async def test_the_hop_is_also_checked_for_a_resource_that_is_applied_again(world):
    world.delete_resource()
    await world.declare({"version": "5.0.1"}).settle()
    assert (world.condition("Stalled")["reason"], world.kube.all("Pod")) == ("VersionUnsupported", [])
