"""Inspect's sandbox type `stockade`: `Task(..., sandbox=("stockade", "python:3.13"))`."""

import posixpath
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, aclosing, contextmanager
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel, model_validator

from . import AsyncSandbox, ConnectionLost, Sandbox, SessionGone, StockadeError
from ._frameworks import NOT_RUN, run
from ._options import Mode
from ._threads import in_thread


class StockadeConfig(BaseModel, frozen=True, extra="forbid"):
    """Each sample gets files of its own: its image's, or a fork of the workspace, by default empty."""

    image: str | None = None
    workspace: str | None = None
    url: str | None = None
    """A server, whose token is in `$STOCKADE_TOKEN`, since this is written to the log."""
    ca_file: str | None = None
    mode: Mode | None = None
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    user: str | None = None
    """In an image: who commands run as unless they name another, in place of root."""
    workdir: str | None = None
    """Where commands start and relative paths are taken from, in place of the workspace.

    If the image lacks it, it is made for `user`.
    """

    @model_validator(mode="after")
    def _user_has_a_folder(self) -> "StockadeConfig":
        if self.user and not self.workdir:
            raise ValueError(
                "The workspace is always root's. With `user`, give a `workdir` elsewhere in the image."
            )
        return self


class Bases:
    """The sandbox that a configuration's samples are forked from, for as long as any of them lasts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: dict[StockadeConfig, tuple[Sandbox, ExitStack, set[Sandbox]]] = {}

    def fork(self, config: StockadeConfig) -> Sandbox:
        with self._lock:
            if config not in self._all:
                options = config.model_dump(exclude={"user", "workdir"})
                with ExitStack() as stack:
                    if not (config.image or config.workspace or config.url):
                        options["workspace"] = stack.enter_context(tempfile.TemporaryDirectory())
                    base = stack.enter_context(Sandbox(**options))
                    if config.image and config.workdir and not base.exists(config.workdir):
                        base.make_dir(config.workdir)
                        base.exec(["chown", "--", config.user or "0", config.workdir])
                    self._all[config] = base, stack.pop_all(), set()
            base, _, forks = self._all[config]
            forks.add(fork := base.fork())
            return fork

    def release(self, config: StockadeConfig, fork: Sandbox) -> None:
        fork.close()
        with self._lock:
            _, stack, forks = self._all[config]
            forks.discard(fork)
            if not forks:
                del self._all[config]
                stack.close()


BASES = Bases()


def config_of(config: SandboxEnvironmentConfigType | None) -> StockadeConfig:
    return config if isinstance(config, StockadeConfig) else StockadeConfig(image=config)  # type: ignore[arg-type]


@sandboxenv(name="stockade")
class StockadeEnvironment(SandboxEnvironment):
    """Its configuration is an image's reference, or a `StockadeConfig`."""

    def __init__(self, sandbox: AsyncSandbox, config: StockadeConfig) -> None:
        super().__init__()
        self.sandbox, self._user, self._workdir = sandbox, config.user, config.workdir or ""

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return StockadeConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        fork = await in_thread(BASES.fork, config_of(config))
        return {"default": cls(AsyncSandbox.of(fork), config_of(config))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await in_thread(BASES.release, config_of(config), environment.as_type(cls).sandbox.sync)

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        cwd = posixpath.join(self._workdir, cwd or "") or None
        options = {"stdin": input, "cwd": cwd, "env": env, "user": user or self._user, "timeout": timeout}
        with translated():
            outcome = await in_thread(
                run, self.sandbox.sync, cmd, SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, **options
            )
        stdout, stderr = outcome.texts
        if outcome.status == "timed_out":
            raise SandboxTimeoutError("The command has timed out.", stdout + stderr, reason="command")
        if outcome.is_cut:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr)
        if outcome.exit_code == NOT_RUN and stderr.startswith(f"stockade: {cmd[0]}: Permission denied"):
            raise PermissionError(stderr.strip())
        return ExecResult(outcome.exit_code == 0, outcome.exit_code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        data = contents.encode() if isinstance(contents, str) else contents
        with translated():
            await self.sandbox.write_bytes(posixpath.join(self._workdir, file), data, user=user or self._user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        path, content = posixpath.join(self._workdir, file), bytearray()
        with translated():
            async with aclosing(self.sandbox.read_stream(path, user=user or self._user)) as pieces:
                async for piece in pieces:
                    content += piece
                    if len(content) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
                        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else bytes(content)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (SessionGone, ConnectionLost) as error:
        raise SandboxUnavailableError(str(error)) from error
    except StockadeError as error:
        if error.code == "unsupported":
            raise SandboxUserUnsupportedError(str(error)) from error
        raise
