"""What calls return. The names are those of the API's document."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from ._errors import OutputLost

Status = Literal[
    "running", "completed", "failed", "timed_out", "canceled", "limit_exceeded", "unknown", "pending_approval"
]
Stream = Literal["stdout", "stderr"]
T = TypeVar("T")


def read(kind: type[T], fields: dict[str, Any], **more: Any) -> T:
    """Passes over the fields that a newer server has added."""
    known = kind.__dataclass_fields__  # type: ignore[attr-defined]
    values = {name: value for name, value in fields.items() if name in known}
    if values.get("changes"):
        values["changes"] = read(Changes, values["changes"])
    return kind(**{**values, **more})


@dataclass(frozen=True, kw_only=True)
class Changes:
    """The first 50 paths of each kind, from the workspace. `counts` has how many there are in all."""

    added: list[str]
    modified: list[str]
    deleted: list[str]
    folders: list[str]
    counts: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Change(Changes):
    """One entry of a session's history."""

    change_id: int
    time: str
    cause: str
    job_id: int | None = None
    undone: bool = False
    not_undone: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a job stands, or what a call has done."""

    status: Status
    text: str
    """All of it as a model should read it, with the output cut to a budget."""
    job_id: int | None = None
    exit_code: int | None = None
    """`None` while the command runs, and if it died of a signal."""
    signal: int | None = None
    wall_ms: int | None = None
    denied: list[str] = field(default_factory=list)
    """The permissions that would have let it through."""
    left_running: list[str] = field(default_factory=list)
    changes: Changes | None = None
    change_id: int | None = None
    """What `undo` takes to restore those files."""
    approval_id: str | None = None
    notes: list[str] = field(default_factory=list)
    json: dict[str, Any] = field(default_factory=dict, repr=False)
    """Every field that the server sent."""

    @property
    def returncode(self) -> int | None:
        """As a shell has it: the exit code, or 128 and the signal."""
        return self.exit_code if self.signal is None else 128 + self.signal


@dataclass(frozen=True, kw_only=True)
class ExecResult(Result):
    """A command's result, with its whole output. Reading a stream that lacks a part raises `OutputLost`."""

    kept: dict[Stream, bytes] = field(repr=False)
    """What there is of each stream, whole or not."""
    lost_bytes: dict[Stream, int]

    @property
    def stdout_bytes(self) -> bytes:
        return self._whole("stdout")

    @property
    def stderr_bytes(self) -> bytes:
        return self._whole("stderr")

    @property
    def stdout(self) -> str:
        """Bytes that are not UTF-8 show as U+FFFD."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def _whole(self, stream: Stream) -> bytes:
        if self.lost_bytes[stream]:
            raise OutputLost(
                f"{self.lost_bytes[stream]} bytes of {stream} are past `max_output_bytes`, or were read "
                "too late for limits.stored_output. `kept` has the rest. `on_output` gets it all."
            )
        return self.kept[stream]


@dataclass(frozen=True)
class Chunk:
    """A piece of a job's output."""

    stream: Stream
    data: bytes
    cursor: int
    """Its offset in that stream."""
    lost: int = 0
    """So many bytes are no longer stored. `data` is then empty."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A file or a folder, with links followed."""

    name: str
    kind: Literal["file", "folder", "other"]
    is_link: bool
    size: int
    mode: int
    modified_unix_ms: int


@dataclass(frozen=True, kw_only=True)
class MergeResult:
    """At a conflict the status is `failed`, and nothing has changed."""

    status: Status
    changes: Changes | None
    change_id: int | None
    conflicts: list[str]
    branches: list[str]
    left_behind: list[str]
    notes: list[str]
    text: str


@dataclass(frozen=True, kw_only=True)
class Approval:
    """A request that waits for a person. Its texts may come from a model, so escape them to show them."""

    approval_id: str
    session: str
    command: str
    workdir: str
    justification: str | None
    risk: Literal["routine", "elevated", "destructive"]
    reasons: list[str]
    permissions: list[str]
    escalate: bool
    details: list[list[str]]
