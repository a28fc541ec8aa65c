import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from stockade.pydantic_ai import StockadeWorkspace


class TestStockade(WorkspaceBackendSuite):
    @pytest.fixture
    async def fresh_backend(self, world):
        made = []

        def make(ref=None):
            made.append(StockadeWorkspace(workspace=world.workspace, ref=ref))
            return made[-1]

        yield make
        for each in made:
            await each.sandbox.close()

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self, fresh_backend):
        return fresh_backend

    @pytest.fixture
    def destroy_environment(self, world):
        async def destroy(backend):
            world.stockade("drop", "--force", backend.ref.id)

        return destroy
