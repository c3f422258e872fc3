import pytest

AUTOSCALE = {"bookies": {"autoscale": {"max": 6}}}


@pytest.mark.parametrize(
    ("used", "bookies"),
    [([0.69] * 4, 4), ([0.9, 0.1, 0.1, 0.1], 4), ([0.75, 0.75, 0.1, 0.1], 5), ([0.75] * 4, 6)],
    ids=["room everywhere", "room for an ensemble and a spare", "no spare", "up to max"],
)
async def test_bookies_are_added_as_disks_fill(world, used, bookies):
    world.storage.used = {f"orders-bookie-{n}": share for n, share in enumerate(used)}
    await world.declare(AUTOSCALE).run(300, every=30)
    assert len(world.storage.writable()) == bookies
    assert world.events().count("AddingBookies") == (bookies > 4)


async def test_they_stay_through_a_restart_and_empty_disks_but_not_a_lower_max(world):
    world.storage.used = {f"orders-bookie-{n}": 0.8 for n in range(4)}
    await world.declare(AUTOSCALE).run(300, every=30)
    world.storage.used = {}
    world.restart_operator()
    await world.run(300, every=30)
    assert len(world.storage.writable()) == 6
    await world.declare({"bookies": {"autoscale": {"max": 5}}}).finish()
    assert len(world.record.bookies) == 5
