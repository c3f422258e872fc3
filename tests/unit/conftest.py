import pytest
from hypothesis import settings

from tests.unit.world import settled

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@pytest.fixture
async def world():
    """A default cluster that has settled, with its history forgotten."""
    world = await settled()
    assert world.holding() == {"Ready"}
    return world
