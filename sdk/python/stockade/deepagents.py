"""A backend for Deep Agents: `create_deep_agent(model, backend=StockadeSandbox(workspace="."))`."""

import posixpath
from collections.abc import Callable
from typing import TYPE_CHECKING

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import NotPermitted, Sandbox, SandboxOptions
from ._errors import FileError
from ._frameworks import run
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

ERRORS = {
    FileNotFoundError: "file_not_found",
    IsADirectoryError: "is_directory",
    NotPermitted: "permission_denied",
}
# As `timeout` has it.
TIMED_OUT = 124


class StockadeSandbox(BaseSandbox):
    """Takes a sandbox, or the options for one. The framework's file tools need `python3` inside."""

    def __init__(self, sandbox: Sandbox | None = None, **options: "Unpack[SandboxOptions]") -> None:
        if sandbox and options:
            raise TypeError("Give a sandbox or the options for one, and not both.")
        self.sandbox = sandbox or Sandbox(**options)

    def __enter__(self) -> "StockadeSandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()

    @property
    def id(self) -> str:
        return self.sandbox.session

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        outcome = run(self.sandbox, command, timeout=timeout or None, merge_streams=True)
        output = "".join(outcome.texts)
        if outcome.status == "timed_out":
            return ExecuteResponse(
                f"{output}stockade: the command has timed out\n", TIMED_OUT, outcome.is_cut
            )
        return ExecuteResponse(output, outcome.exit_code, outcome.is_cut)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await in_thread(self.execute, command, timeout=timeout)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [
            FileUploadResponse(path, attempt(self.sandbox.write_bytes, path, data)[1]) for path, data in files
        ]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [FileDownloadResponse(path, *attempt(self.sandbox.read_bytes, path)) for path in paths]


def attempt(act: Callable[..., object], path: str, *more: bytes) -> tuple[bytes | None, str | None]:
    """Returns any content, and any error as the framework names it."""
    if not posixpath.isabs(path) or "\0" in path:
        return None, "invalid_path"
    try:
        done = act(path, *more)
    except (FileError, NotPermitted) as error:
        return None, next((name for kind, name in ERRORS.items() if isinstance(error, kind)), str(error))
    return done if isinstance(done, bytes) else None, None
