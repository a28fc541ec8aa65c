"""A sandbox client for the OpenAI Agents SDK: `SandboxRunConfig(client=StockadeClient(workspace="."))`."""

import io
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from agents.sandbox import Manifest, errors
from agents.sandbox.entries import Dir
from agents.sandbox.session import SandboxSession, SandboxSessionState
from agents.sandbox.session.base_sandbox_session import BaseSandboxSession
from agents.sandbox.session.pty_types import PtyExecUpdate, truncate_text_by_tokens
from agents.sandbox.session.sandbox_client import BaseSandboxClient, BaseSandboxClientOptions
from agents.sandbox.session.tar_workspace import shell_tar_exclude_args
from agents.sandbox.snapshot import NoopSnapshot, SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User
from agents.sandbox.util.tar_utils import validate_tar_bytes
from pydantic import ConfigDict

from . import AsyncSandbox, Forward, NotPermitted, SandboxOptions, SessionGone
from ._errors import FileError
from ._frameworks import MAX_OUTPUT_BYTES, NOT_RUN, remarks, run
from ._threads import in_thread

if TYPE_CHECKING:
    from typing_extensions import Unpack

TERMINAL = (40, 120)


class StockadeClientOptions(BaseSandboxClientOptions):
    model_config = ConfigDict(extra="forbid")

    type: Literal["stockade"] = "stockade"
    exposed_ports: tuple[int, ...] = ()


class StockadeSessionState(SandboxSessionState):
    type: Literal["stockade"] = "stockade"
    session: str


class StockadeSession(BaseSandboxSession):
    state: StockadeSessionState

    def __init__(self, state: StockadeSessionState, sandbox: AsyncSandbox) -> None:
        self.state, self.sandbox = state, sandbox
        self._forwards: dict[int, Forward] = {}
        # For each job that the model may come back to, how much of each stream it has seen.
        self._cursors: dict[int, dict[str, int]] = {}

    async def running(self) -> bool:
        with suppress(SessionGone):
            return bool(await self.sandbox.info())
        return False

    async def _prepare_backend_workspace(self) -> None:
        await self.sandbox.make_dir(self.state.manifest.root)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        argv, user = without_sudo([str(word) for word in command])
        cwd, env = self.state.manifest.root, await self.state.manifest.environment.resolve()
        outcome = await in_thread(run, self.sandbox.sync, argv, cwd=cwd, env=env, user=user, timeout=timeout)
        if outcome.status == "timed_out":
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        cut = b"stockade: the output is cut after 10 MiB\n" * outcome.is_cut
        return ExecResult(stdout=outcome.stdout, stderr=outcome.stderr + cut, exit_code=outcome.exit_code)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        try:
            job = await self.sandbox.spawn(
                self._prepare_exec_command(*command, shell=shell, user=None),
                cwd=self.state.manifest.root,
                env=await self.state.manifest.environment.resolve(),
                user=name_of(user),
                terminal=TERMINAL if tty else None,
                open_stdin=tty,
            )
        except NotPermitted as error:
            return PtyExecUpdate(None, f"stockade: {error}\n".encode(), NOT_RUN, None)
        self._cursors[job.id] = {"stdout": 0, "stderr": 0}
        return await self._update(job.id, yield_time_s or 10, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        if session_id not in self._cursors:
            raise errors.PtySessionNotFoundError(session_id=session_id)
        if chars and not await self.sandbox.job(session_id).write(chars):
            # The framework's shell tool knows it by these words.
            raise RuntimeError("stdin is not available for this process")
        return await self._update(session_id, yield_time_s or 0.25, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        while self._cursors:
            with suppress(SessionGone):
                await self.sandbox.job(self._cursors.popitem()[0]).stop()

    async def _update(self, id: int, seconds: float, max_output_tokens: int | None) -> PtyExecUpdate:
        job, cursors, output = self.sandbox.job(id), self._cursors[id], bytearray()
        result = await job.status(wait=seconds)
        async for chunk in job.output(until="now", stdout=cursors["stdout"], stderr=cursors["stderr"]):
            cursors[chunk.stream] = chunk.cursor + len(chunk.data) + chunk.lost
            output += f"[{chunk.lost} bytes are lost]\n".encode() if chunk.lost else chunk.data
            del output[:-MAX_OUTPUT_BYTES]
        text, tokens = truncate_text_by_tokens(
            output.decode(errors="replace") + remarks(result), max_output_tokens
        )
        if result.status == "running":
            return PtyExecUpdate(id, text.encode(), None, tokens)
        del self._cursors[id]
        return PtyExecUpdate(
            None, text.encode(), NOT_RUN if result.returncode is None else result.returncode, tokens
        )

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        whole = await self._validate_path_access(path)
        try:
            return io.BytesIO(await self.sandbox.read_bytes(whole, user=name_of(user)))
        except FileNotFoundError as error:
            raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
        except (FileError, NotPermitted) as error:
            raise errors.WorkspaceArchiveReadError(
                path=path, context={"cause": str(error)}, cause=error
            ) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        whole, content = await self._validate_path_access(path, for_write=True), data.read()
        with writing(path):
            await self.sandbox.write_bytes(
                whole, content.encode() if isinstance(content, str) else content, user=name_of(user)
            )

    async def _write_with_execute_bits(
        self, path: Path, data: io.IOBase, *, execute_bits: int, checksum: str, user: str | User | None = None
    ) -> None:
        # The framework's own way removes a temporary file, which inside `.git` would need approval.
        if user is not None:
            return await super()._write_with_execute_bits(
                path, data, execute_bits=execute_bits, checksum=checksum, user=user
            )
        await self.write(path, data)
        whole = await self._validate_path_access(path, for_write=True)
        mode = (await self.sandbox.stat(whole)).mode | execute_bits
        await self._exec_checked_nonzero("chmod", f"{mode:o}", whole)

    async def persist_workspace(self) -> io.IOBase:
        archive = f"/tmp/workspace-{uuid.uuid4().hex}.tar"
        skipped = shlex.split(" ".join(shell_tar_exclude_args(self._persist_workspace_skip_relpaths())))
        await self._exec_checked_nonzero("tar", *skipped, "-cf", archive, "-C", self.state.manifest.root, ".")
        content = await self.sandbox.read_bytes(archive)
        await self.sandbox.remove(archive)
        return io.BytesIO(content)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        archive, content = f"/tmp/workspace-{uuid.uuid4().hex}.tar", data.read()
        validate_tar_bytes(content)
        with writing(Path(archive)):
            await self.sandbox.write_bytes(archive, content)
        await self._exec_checked_nonzero("tar", "-xf", archive, "-C", self.state.manifest.root)
        await self.sandbox.remove(archive)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        if port not in self._forwards:
            self._forwards[port] = await self.sandbox.forward(port)
        return ExposedPortEndpoint(host="127.0.0.1", port=self._forwards[port].port)


class StockadeClient(BaseSandboxClient[StockadeClientOptions | None]):
    """Takes the options of a sandbox, and makes one for each run."""

    backend_id = "stockade"
    supports_default_options = True

    def __init__(self, **options: "Unpack[SandboxOptions]") -> None:
        self._options = options

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: StockadeClientOptions | None = None,
    ) -> SandboxSession:
        manifest = self._validate_manifest_for_create(manifest or Manifest())
        sandbox, id = await AsyncSandbox(**self._options).open(), uuid.uuid4()
        if manifest.root == Manifest().root:
            manifest = manifest.model_copy(update={"root": sandbox.workdir})
        if not self._options.get("session") and (lost := await overwritten(sandbox, manifest)):
            await sandbox.close()
            fix = "Give the client a `session`, so that this can be undone, or an `image` and no `workspace`."
            raise FileExistsError(f"The manifest would write over {lost}, which is the host's. {fix}")
        state = StockadeSessionState(
            session_id=id,
            session=sandbox.session,
            manifest=manifest,
            snapshot=resolve_snapshot(snapshot, str(id)),
            exposed_ports=options.exposed_ports if options else (),
        )
        return self._wrap_session(await session_for(state, sandbox))

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, StockadeSessionState):
            raise TypeError("That is the state of another client's session.")
        state.assert_path_grants_rebound()
        as_it_is: SandboxOptions = {**self._options, "session": state.session, "create": False, "deny": ()}
        if as_it_is.get("url"):
            as_it_is.update({"mode": None, "allow": None})
        try:
            sandbox, is_same = await AsyncSandbox(**as_it_is).open(), True
        except SessionGone:
            sandbox, is_same = await AsyncSandbox(**self._options).open(), False
        state.session = sandbox.session
        session = await session_for(state, sandbox)
        session._set_start_state_preserved(is_same or not (await sandbox.info())["own_files"], system=is_same)
        return self._wrap_session(session)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        if not isinstance(inner := session._inner, StockadeSession):
            raise TypeError("That is another client's session.")
        await inner.sandbox.close()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, StockadeSessionState)


async def session_for(state: StockadeSessionState, sandbox: AsyncSandbox) -> StockadeSession:
    # To restore a snapshot the framework first empties the folder, which may be one of the user's.
    if not await is_private(sandbox, state.manifest.root):
        state.snapshot = NoopSnapshot(id=state.snapshot.id)
    return StockadeSession(state, sandbox)


async def overwritten(sandbox: AsyncSandbox, manifest: Manifest) -> Path | None:
    if manifest.entries and not (await sandbox.info())["own_files"]:
        for path, entry in manifest.iter_entries():
            whole = Path(manifest.root, path)
            is_hosts = whole.is_relative_to(sandbox.workdir) and not isinstance(entry, Dir)
            if is_hosts and await sandbox.exists(whole):
                return whole
    return None


async def is_private(sandbox: AsyncSandbox, folder: str) -> bool:
    """Any folder but the session's own may be the host's, by a permission."""
    is_inside = Path(await sandbox.real_path(folder)).is_relative_to(sandbox.workdir)
    return is_inside and bool((await sandbox.info())["own_files"])


def name_of(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user


def without_sudo(argv: list[str]) -> tuple[list[str], str | None]:
    """The framework asks for a user through sudo, which few images have."""
    return (argv[4:], argv[2]) if argv[:2] + argv[3:4] == ["sudo", "-u", "--"] else (argv, None)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileError, NotPermitted) as error:
        raise errors.WorkspaceArchiveWriteError(path=path, cause=error, message=str(error)) from error
