import asyncio
import gc

import pytest
from hypothesis import settings

from tests.unit.remembered import remember_answers
from tests.unit.world import settled

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


async def _without_a_thread(function, *arguments):
    """Other tasks still get their turns, but always the same number, so that a seed decides the whole run."""
    answer = function(*arguments)
    for _ in range(3):
        await asyncio.sleep(0)
    return answer


@pytest.fixture(scope="session", autouse=True)
def _seldom_collected():
    """Passes make many short-lived containers, and few cycles."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _quick_and_repeatable(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asyncio, "to_thread", _without_a_thread)
        if "nothing_remembered" not in request.fixturenames:
            remember_answers(patch)
        yield


@pytest.fixture
def nothing_remembered():
    """For a test that would notice a function whose answer varies."""


@pytest.fixture
async def world():
    """A default cluster that has settled, with its history forgotten."""
    world = await settled()
    assert world.holding() == {"Ready"}
    return world
