"""The sandbox, for code that blocks."""

import os
import socket
import uuid
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, Literal

from ._cancel import CURRENT
from ._client import CUT_OFF, PIECE_BYTES, Body, Request
from ._errors import ConnectionLost, StockadeError
from ._job import DEFAULT_MAX_OUTPUT_BYTES, Following, Job, OnOutput, execute, result_of, start_request
from ._options import Command, CommandOptions, Mode, SandboxOptions, StrPath
from ._ports import Forward, connect
from ._results import Change, Entry, ExecResult, MergeResult, Result, read
from ._session import Session, as_list

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Sandbox:
    """One session. Threads can share it.

    Closing it drops a session that it has made, with its jobs and its forks, and leaves one that it was given
    by name. That is done when the program ends at the latest. Paths are as the session's commands would name
    them, and what goes wrong with a file raises the usual `OSError`.
    """

    def __init__(self, **options: "Unpack[SandboxOptions]") -> None:
        self._session = Session.open(options)

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Sandbox(session={self.session!r})"

    @property
    def session(self) -> str:
        """Its name, which `stockade --session` takes."""
        return str(self._session.info["name"])

    @property
    def workdir(self) -> str:
        """Where commands start, and what a relative path is taken from."""
        return str(self._session.info["workdir"])

    def info(self) -> dict[str, Any]:
        """What the server says of the session now. Raises `SessionGone` if there is none."""
        return self._call("GET", "")

    def close(self) -> None:
        self._session.close()

    def drop(self) -> None:
        """Closes it, and drops the session even if it has a name, or work that was not merged."""
        self._session.close(drops=True)

    def exec(
        self,
        command: Command,
        *,
        stdin: str | bytes | None = None,
        on_output: OnOutput | None = None,
        max_output_bytes: int = DEFAULT_MAX_OUTPUT_BYTES,
        **options: "Unpack[CommandOptions]",
    ) -> ExecResult:
        """Runs a command and waits for it. One that fails, times out or waits for approval is still a result.

        Any exception meanwhile, such as Ctrl-C, stops it.
        """
        return execute(
            self._session.client, self._session.path, command, options, stdin, on_output, max_output_bytes
        )

    def spawn(self, command: Command, *, open_stdin: bool = True, **options: "Unpack[CommandOptions]") -> Job:
        """Starts a command, such as a server, and returns at once."""
        client, path = self._session.client, self._session.path
        request = start_request(client, path, command, options, background=True, open_stdin=open_stdin)
        following = Following(client, path, request, "now")
        try:
            following.collect(None, 0)
        except BaseException as error:
            if not isinstance(error, Exception):
                following.abandon()
            raise
        assert following.job
        return following.job

    def job(self, id: int) -> Job:
        """A handle on a job that was started earlier, by anyone."""
        return Job(self._session.client, self._session.path, id)

    def call(self, tool: str, arguments: dict[str, Any] | None = None) -> Result:
        """Calls one of the tools for models, such as `read_file`, with arguments as a model wrote them."""
        return result_of(self._call("POST", f"/tools/{tool}", json=arguments or {}))

    def read_bytes(self, path: StrPath, *, user: str | None = None) -> bytes:
        return b"".join(self.read_stream(path, user=user))

    def read_text(self, path: StrPath, *, encoding: str = "utf-8", user: str | None = None) -> str:
        return self.read_bytes(path, user=user).decode(encoding)

    def read_stream(self, path: StrPath, *, user: str | None = None) -> Generator[bytes, None, None]:
        return self._download("/file", {"path": os.fspath(path), "user": user})

    def download(self, path: StrPath, local: StrPath, *, user: str | None = None) -> None:
        """Copies a file of any size to this machine. `local` is replaced only once all has come."""
        draft = f"{os.fspath(local)}.{uuid.uuid4().hex[:8]}.part"
        try:
            with open(draft, "xb") as file, closing(self.read_stream(path, user=user)) as pieces:
                file.writelines(pieces)
            os.replace(draft, local)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)

    def write_bytes(self, path: StrPath, data: Body, *, user: str | None = None) -> Result:
        """Makes or replaces a file, and any missing folders. `data` may be an open file, or pieces."""
        if isinstance(data, str):
            raise TypeError("`write_bytes` takes bytes. `write_text` takes a string.")
        body = bytes(data) if isinstance(data, bytearray | memoryview) else data
        return result_of(self._call("PUT", "/file", {"path": os.fspath(path), "user": user}, body=body))

    def write_text(
        self, path: StrPath, text: str, *, encoding: str = "utf-8", user: str | None = None
    ) -> Result:
        return self.write_bytes(path, text.encode(encoding), user=user)

    def upload(self, local: StrPath, path: StrPath, *, user: str | None = None) -> Result:
        """Copies a file of any size from this machine. For a folder, send an archive and unpack it."""
        with open(local, "rb") as file:
            return self.write_bytes(path, file, user=user)

    def stat(self, path: StrPath, *, user: str | None = None) -> Entry:
        return read(Entry, self._call("GET", "/stat", {"path": os.fspath(path), "user": user}))

    def real_path(self, path: StrPath) -> str:
        """Where a path leads, as `os.path.realpath` would say inside."""
        return str(self._call("GET", "/real-path", {"path": os.fspath(path)})["path"])

    def exists(self, path: StrPath) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return bool(self.stat(path))
        return False

    def list_dir(self, path: StrPath = ".", *, user: str | None = None) -> list[Entry]:
        entries = self._call("GET", "/folder", {"path": os.fspath(path), "user": user})["entries"]
        return [read(Entry, entry) for entry in entries]

    def make_dir(self, path: StrPath, *, user: str | None = None) -> Result:
        """Makes a folder and any above it, unless it exists."""
        return result_of(self._call("PUT", "/folder", {"path": os.fspath(path), "user": user}))

    def remove(self, path: StrPath, *, recursive: bool = False, user: str | None = None) -> Result:
        return result_of(
            self._call("DELETE", "/file", {"path": os.fspath(path), "recursive": recursive, "user": user})
        )

    def move(self, source: StrPath, target: StrPath, *, user: str | None = None) -> Result:
        """`target` is the new path itself. A file there is replaced."""
        return result_of(
            self._call(
                "POST", "/move", json={"from": os.fspath(source), "to": os.fspath(target), "user": user}
            )
        )

    def fork(
        self,
        name: str | None = None,
        *,
        mode: Mode | None = None,
        allow: Sequence[str] | None = None,
        deny: Sequence[str] = (),
    ) -> "Sandbox":
        """A sandbox with a private copy of these files. Without a name, closing either drops it."""
        fork = Sandbox.__new__(Sandbox)
        fork._session = self._session.fork(
            name, {"mode": mode, "allow": as_list(allow), "deny": as_list(deny)}
        )
        return fork

    def merge(
        self, fork: "Sandbox | str", *, check: bool = False, prefer: Literal["fork", "target"] | None = None
    ) -> MergeResult:
        """Brings a fork's changes here, wholly or not at all. A conflict is a result that has `failed`."""
        name = fork if isinstance(fork, str) else fork.session
        return read(
            MergeResult, self._call("POST", "/merge", json={"fork": name, "check": check, "prefer": prefer})
        )

    def changes(self) -> list[Change]:
        """What the session has changed in the workspace, oldest first."""
        history: list[dict[str, Any]] = []
        while True:
            page = self._call("GET", "/changes", {"before": history[0]["change_id"] if history else None})
            history[:0] = page["history"]
            if not page["has_more"]:
                return [read(Change, change) for change in history]

    def diff(self, change_id: int | None = None, *, since: int | None = None) -> bytes:
        """A patch of one change, of all after one, or of the whole session."""
        return b"".join(self._download("/diff", {"change_id": change_id, "since": since}))

    def undo(self, change_id: int | None = None, *, to: int | None = None) -> Result:
        """Takes back the latest change, this one, or all after `to`. With `to=0` that is all."""
        return result_of(self._call("POST", "/undo", json={"change_id": change_id, "to": to}))

    def connect(self, port: int) -> socket.socket:
        """A connection to a port of the session's own loopback."""
        return connect(self._session.client, f"{self._session.path}/ports/{port:d}")

    def forward(self, port: int, *, local_port: int = 0) -> Forward:
        """Makes that port reachable on this machine's loopback, for a client that takes a URL."""
        forward = Forward(self._session.client, f"{self._session.path}/ports/{port:d}", local_port)
        self._session.dependants[forward] = None
        return forward

    def _call(
        self, method: str, path: str, query: dict[str, Any] | None = None, **content: Any
    ) -> dict[str, Any]:
        return self._session.client.call(Request(method, self._session.path + path, query or {}, **content))

    def _download(self, path: str, query: dict[str, Any]) -> Generator[bytes, None, None]:
        try:
            with self._session.client.open(Request("GET", self._session.path + path, query)) as response:
                yield from iter(lambda: response.read(PIECE_BYTES), b"")
        except CUT_OFF as error:
            if isinstance(error, StockadeError):
                raise
            CURRENT.get().pause(0)
            raise ConnectionLost(f"The download was cut off: {error!r}. Ask for it again.") from error
