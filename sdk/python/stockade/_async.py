"""The sandbox, for asyncio. Each method does what the one of the same name does in `Sandbox` or `Job`."""

import socket
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._client import Body
from ._errors import StockadeError
from ._job import DEFAULT_MAX_OUTPUT_BYTES, Job, OnOutput, Until
from ._options import Command, CommandOptions, Mode, SandboxOptions, StrPath
from ._ports import Forward
from ._results import Change, Chunk, Entry, ExecResult, MergeResult, Result
from ._sandbox import Sandbox
from ._threads import in_thread, iterate, on_loop

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")


class AsyncSandbox:
    """Its session is opened by `async with`, or by its first call. Cancelling `exec` stops the command."""

    def __init__(self, **options: "Unpack[SandboxOptions]") -> None:
        self._options: SandboxOptions = {**options, "on_approval": on_loop(options.get("on_approval"))}
        self._opened: Sandbox | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, sandbox: Sandbox) -> "AsyncSandbox":
        """The same sandbox, for async code."""
        wrapped = cls()
        wrapped._opened = sandbox
        return wrapped

    async def __aenter__(self) -> "AsyncSandbox":
        try:
            return await self.open()
        except BaseException:
            await self.close()
            raise

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def is_open(self) -> bool:
        return self._opened is not None

    @property
    def sync(self) -> Sandbox:
        """The same sandbox, for code that blocks."""
        if self._opened is None:
            raise StockadeError("The sandbox has no session yet. Use `async with`, or await `open()`.")
        return self._opened

    @property
    def session(self) -> str:
        return self.sync.session

    @property
    def workdir(self) -> str:
        return self.sync.workdir

    async def open(self) -> "AsyncSandbox":
        return self if self._opened else await self._with(lambda _: self)

    async def info(self) -> dict[str, Any]:
        return await self._with(Sandbox.info)

    async def close(self) -> None:
        await in_thread(self._close)

    async def drop(self) -> None:
        await self._with(Sandbox.drop)

    async def exec(
        self,
        command: Command,
        *,
        stdin: str | bytes | None = None,
        on_output: OnOutput | None = None,
        max_output_bytes: int = DEFAULT_MAX_OUTPUT_BYTES,
        **options: "Unpack[CommandOptions]",
    ) -> ExecResult:
        more: dict[str, Any] = {
            "stdin": stdin,
            "on_output": on_loop(on_output),
            "max_output_bytes": max_output_bytes,
            **options,
        }
        return await self._with(lambda box: box.exec(command, **more))

    async def spawn(
        self, command: Command, *, open_stdin: bool = True, **options: "Unpack[CommandOptions]"
    ) -> "AsyncJob":
        return AsyncJob(await self._with(lambda box: box.spawn(command, open_stdin=open_stdin, **options)))

    def job(self, id: int) -> "AsyncJob":
        return AsyncJob(self.sync.job(id))

    async def call(self, tool: str, arguments: dict[str, Any] | None = None) -> Result:
        return await self._with(lambda box: box.call(tool, arguments))

    async def read_bytes(self, path: StrPath, *, user: str | None = None) -> bytes:
        return await self._with(lambda box: box.read_bytes(path, user=user))

    async def read_text(self, path: StrPath, *, encoding: str = "utf-8", user: str | None = None) -> str:
        return await self._with(lambda box: box.read_text(path, encoding=encoding, user=user))

    def read_stream(self, path: StrPath, *, user: str | None = None) -> AsyncGenerator[bytes, None]:
        return iterate(lambda: self._open().read_stream(path, user=user))

    async def download(self, path: StrPath, local: StrPath, *, user: str | None = None) -> None:
        await self._with(lambda box: box.download(path, local, user=user))

    async def write_bytes(self, path: StrPath, data: Body, *, user: str | None = None) -> Result:
        return await self._with(lambda box: box.write_bytes(path, data, user=user))

    async def write_text(
        self, path: StrPath, text: str, *, encoding: str = "utf-8", user: str | None = None
    ) -> Result:
        return await self._with(lambda box: box.write_text(path, text, encoding=encoding, user=user))

    async def upload(self, local: StrPath, path: StrPath, *, user: str | None = None) -> Result:
        return await self._with(lambda box: box.upload(local, path, user=user))

    async def stat(self, path: StrPath, *, user: str | None = None) -> Entry:
        return await self._with(lambda box: box.stat(path, user=user))

    async def real_path(self, path: StrPath) -> str:
        return await self._with(lambda box: box.real_path(path))

    async def exists(self, path: StrPath) -> bool:
        return await self._with(lambda box: box.exists(path))

    async def list_dir(self, path: StrPath = ".", *, user: str | None = None) -> list[Entry]:
        return await self._with(lambda box: box.list_dir(path, user=user))

    async def make_dir(self, path: StrPath, *, user: str | None = None) -> Result:
        return await self._with(lambda box: box.make_dir(path, user=user))

    async def remove(self, path: StrPath, *, recursive: bool = False, user: str | None = None) -> Result:
        return await self._with(lambda box: box.remove(path, recursive=recursive, user=user))

    async def move(self, source: StrPath, target: StrPath, *, user: str | None = None) -> Result:
        return await self._with(lambda box: box.move(source, target, user=user))

    async def fork(
        self,
        name: str | None = None,
        *,
        mode: Mode | None = None,
        allow: Sequence[str] | None = None,
        deny: Sequence[str] = (),
    ) -> "AsyncSandbox":
        return AsyncSandbox.of(
            await self._with(lambda box: box.fork(name, mode=mode, allow=allow, deny=deny))
        )

    async def merge(
        self,
        fork: "AsyncSandbox | str",
        *,
        check: bool = False,
        prefer: Literal["fork", "target"] | None = None,
    ) -> MergeResult:
        name = fork if isinstance(fork, str) else fork.session
        return await self._with(lambda box: box.merge(name, check=check, prefer=prefer))

    async def changes(self) -> list[Change]:
        return await self._with(Sandbox.changes)

    async def diff(self, change_id: int | None = None, *, since: int | None = None) -> bytes:
        return await self._with(lambda box: box.diff(change_id, since=since))

    async def undo(self, change_id: int | None = None, *, to: int | None = None) -> Result:
        return await self._with(lambda box: box.undo(change_id, to=to))

    async def connect(self, port: int) -> socket.socket:
        """The socket blocks. For an async client, `forward` is the easier way."""
        return await self._with(lambda box: box.connect(port))

    async def forward(self, port: int, *, local_port: int = 0) -> Forward:
        return await self._with(lambda box: box.forward(port, local_port=local_port))

    async def _with(self, act: Callable[[Sandbox], T]) -> T:
        return await in_thread(lambda: act(self._open()))

    def _open(self) -> Sandbox:
        with self._lock:
            self._opened = self._opened or Sandbox(**self._options)
            return self._opened

    def _close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()


class AsyncJob:
    """Cancelling a wait leaves the job running."""

    def __init__(self, job: Job) -> None:
        self.id, self._job = job.id, job

    async def status(self, *, wait: float = 0) -> Result:
        return await in_thread(self._job.status, wait=wait)

    async def wait(
        self, *, on_output: OnOutput | None = None, max_output_bytes: int = DEFAULT_MAX_OUTPUT_BYTES
    ) -> ExecResult:
        return await in_thread(
            self._job.wait, on_output=on_loop(on_output), max_output_bytes=max_output_bytes
        )

    async def wait_for(
        self, pattern: str | None = None, *, port: int | None = None, timeout: float = 60
    ) -> Result:
        return await in_thread(self._job.wait_for, pattern, port=port, timeout=timeout)

    def output(
        self, *, until: Until = "exit", stdout: int = 0, stderr: int = 0
    ) -> AsyncGenerator[Chunk, None]:
        return iterate(lambda: self._job.output(until=until, stdout=stdout, stderr=stderr))

    async def write(self, data: str | bytes, *, eof: bool = False, key: str | None = None) -> bool:
        return await in_thread(self._job.write, data, eof=eof, key=key)

    async def resize(self, rows: int, columns: int) -> None:
        await in_thread(self._job.resize, rows, columns)

    async def stop(self) -> Result:
        return await in_thread(self._job.stop)
