"""A workspace backend for Pydantic AI: `agent.run(prompt, workspace=StockadeWorkspace(workspace="."))`."""

import asyncio
import errno
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from . import AsyncSandbox, Entry, SandboxOptions, SessionGone
from ._frameworks import MAX_OUTPUT_BYTES, run
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

PROVIDER = "stockade"


class StockadeWorkspace:
    """Takes a sandbox, or the options for one. With a `ref` it opens that session, and makes none."""

    def __init__(
        self,
        sandbox: AsyncSandbox | None = None,
        *,
        ref: WorkspaceRef | None = None,
        **options: "Unpack[SandboxOptions]",
    ) -> None:
        if sandbox and (ref or options):
            raise TypeError("Give a sandbox or the options for one, and not both.")
        if ref and ref.provider != PROVIDER:
            raise ValueError(f"The ref is of {ref.provider!r}, and not of Stockade.")
        if ref:
            options = {**options, "session": ref.id, "create": False}
        self.sandbox, self._ref = sandbox or AsyncSandbox(**options), ref

    async def __aenter__(self) -> "StockadeWorkspace":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.sandbox.close()

    @property
    def ref(self) -> WorkspaceRef | None:
        return WorkspaceRef(provider=PROVIDER, id=self.sandbox.session) if self.sandbox.is_open else self._ref

    async def working_dir(self) -> str:
        with availability():
            return str((await self.sandbox.info())["workdir"])

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=".", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("A string takes shell=True, and a list of arguments shell=False.")
        validate_timeout(timeout)
        with availability():
            await self.sandbox.open()
            outcome = await in_thread(run, self.sandbox.sync, command, cwd=cwd, env=env, timeout=timeout)
            # A session's jobs are stopped a moment before it is dropped.
            for _ in range(10 * (outcome.status == "canceled")):
                await asyncio.sleep(0.1)
                await self.sandbox.info()
        stdout, stderr = outcome.texts
        if outcome.status == "timed_out":
            raise WorkspaceTimeoutError("The command has timed out.", stdout=stdout, stderr=stderr)
        if outcome.is_cut:
            message = "The command has written over 10 MiB. Send its output to a file."
            raise WorkspaceOutputLimitError(message, limit=MAX_OUTPUT_BYTES, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=outcome.exit_code, stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        with availability():
            return await self.sandbox.read_bytes(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        with availability():
            await self.sandbox.write_bytes(path, data)

    async def stat(self, path: str) -> FileEntry:
        with availability():
            return file_entry(path, await self.sandbox.stat(path))

    async def realpath(self, path: str) -> str:
        with availability():
            return await self.sandbox.real_path(path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        with availability():
            return [
                file_entry(posixpath.join(path, entry.name), entry)
                for entry in await self.sandbox.list_dir(path)
            ]

    async def make_dir(self, path: str) -> None:
        with availability():
            await self.sandbox.make_dir(path)

    async def remove(self, path: str) -> None:
        if posixpath.commonpath([path, await self.working_dir()]) == posixpath.normpath(path):
            raise ValueError("The working directory, and any folder above it, cannot be removed.")
        with availability():
            await self.sandbox.remove(path, recursive=True)

    async def exists(self, path: str) -> bool:
        try:
            with availability():
                return await self.sandbox.exists(path)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            return False

    async def move(self, src: str, dst: str) -> None:
        with availability():
            await self.sandbox.move(src, dst)


@contextmanager
def availability() -> Iterator[None]:
    try:
        yield
    except SessionGone as error:
        raise WorkspaceUnavailableError(str(error)) from error


def file_entry(path: str, entry: Entry) -> FileEntry:
    size = entry.size if entry.kind == "file" else None
    return FileEntry(name=entry.name, path=path, is_dir=entry.kind == "folder", size=size)
