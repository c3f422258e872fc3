import pytest
from hypothesis import settings

from tests.unit.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@pytest.fixture
async def world():
    """A default cluster that has settled, with its history forgotten."""
    settled = await World().declare().settle()
    settled.advance(60)
    await settled.settle()
    assert settled.holding() == {"Ready"}
    settled.kube.writes.clear()
    settled.most_storage_pods_down = 0
    return settled
