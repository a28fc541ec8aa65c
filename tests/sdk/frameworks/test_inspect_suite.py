import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from stockade.inspect_ai import StockadeConfig, StockadeEnvironment
from world import IMAGES

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def sandbox_env(world):
    # Some of the tests expect to be refused, which root never is.
    config = StockadeConfig(image=f"oci:{IMAGES}/debian:latest", user="nobody", workdir="/work")
    environments = await StockadeEnvironment.sample_init("self_check", config, {})
    yield environments["default"]
    await StockadeEnvironment.sample_cleanup("self_check", config, environments, False)
    assert world.sessions() == set()
