"""What no framework's own suite covers."""

import io
import subprocess
from pathlib import Path

import pytest
from agents.sandbox import Manifest
from agents.sandbox.entries import File, LocalDir
from agents.sandbox.snapshot import LocalSnapshotSpec
from stockade.openai_agents import StockadeClient
from world import IMAGES

pytestmark = pytest.mark.anyio
DEBIAN = f"oci:{IMAGES}/debian:latest"


async def test_a_repository_goes_into_an_image_and_comes_back_from_a_snapshot(world, monkeypatch):
    monkeypatch.chdir(world.workspace)
    subprocess.run(["git", "init", "--quiet", "source"], check=True)
    client = StockadeClient(image=DEBIAN)
    session = await client.create(
        manifest=Manifest(entries={"repository": LocalDir(src=Path("source"))}),
        snapshot=LocalSnapshotSpec(base_path=world.home / "snapshots"),
    )
    async with session:
        await session.write(Path("made"), io.BytesIO(b"kept"))
    await client.delete(session)
    async with await client.resume(session.state) as again:
        result = await again.exec("test -x repository/.git/hooks/update.sample && cat made")
    await client.delete(again)
    assert result.stdout == b"kept"


async def test_a_manifest_writes_over_the_hosts_file_only_where_that_can_be_undone(world):
    notes, manifest = world.workspace / "notes", Manifest(entries={"notes": File(content=b"the manifest's")})
    notes.write_text("the user's")
    with pytest.raises(FileExistsError, match="session"):
        await StockadeClient(workspace=world.workspace).create(manifest=manifest)
    client = StockadeClient(workspace=world.workspace, session="named")
    async with await client.create(manifest=manifest) as session:
        assert notes.read_text() == "the manifest's"
    await client.delete(session)
    world.stockade("--session", "named", "undo", "--to", "0")
    assert notes.read_text() == "the user's"
