import os

import pytest
from langchain_tests import integration_tests
from stockade.deepagents import StockadeSandbox

GLOBS = [
    "",
    "_basic_pattern",
    "_with_directories",
    "_hidden_files_explicitly",
    "_with_character_class",
    "_with_question_mark",
]
# The framework's `BaseSandbox` does the opposite, as docs/frameworks.md explains.
OUTDATED = {"test_write_existing_file_fails", *(f"test_glob{each}" for each in GLOBS)}


@pytest.fixture(autouse=True)
def expect_outdated_to_fail(request):
    if request.node.name in OUTDATED:
        request.applymarker(pytest.mark.xfail(strict=True, raises=AssertionError))


@pytest.fixture(scope="module")
def backend(world):
    # The suite runs `python`, which Debian has no name for.
    (world.home / "bin").mkdir()
    (world.home / "bin/python").symlink_to("/usr/bin/python3")
    os.environ["PATH"] += f":{world.home}/bin"
    with StockadeSandbox(workspace=world.workspace) as backend:
        yield backend


class TestStockade(integration_tests.SandboxIntegrationTests):
    pytestmark = pytest.mark.anyio

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, backend):
        return backend
