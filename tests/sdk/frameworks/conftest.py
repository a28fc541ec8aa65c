import pytest
from world import World


@pytest.fixture(scope="module")
def world():
    world = World()
    world.setUp()
    yield world
    assert world.doCleanups()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A suite skips a test for what an adapter lacks, which must not count as passing it."""
    try:
        return (yield)
    except pytest.skip.Exception as skip:
        pytest.fail(f"It was skipped: {skip}")
