"""The keyword arguments that the sync and the async classes share."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, TypedDict

from ._results import Approval

StrPath = str | os.PathLike[str]
Command = str | Sequence[str]
"""A script for the session's shell, or a program and its arguments."""
Mode = Literal["read-only", "workspace", "full-access"]
OnApproval = Callable[[Approval], bool | None | Awaitable[bool | None]]


class SandboxOptions(TypedDict, total=False):
    workspace: StrPath | None
    """The folder to work in. By default the project around the current folder, or with an `image` none."""
    image: str | None
    """An OCI image for the session's root."""
    url: str | None
    """A server: `http://…`, `https://…` or `unix:PATH`. Without one, the binary is started."""
    token: str | None
    """That server's, by default `$STOCKADE_TOKEN`."""
    ca_file: StrPath | None
    """Certificates to trust for that server, in place of the system's."""
    session: str | None
    """A session's name. It is made if it is missing, and is left when the sandbox is closed."""
    create: bool
    """With `False`, a `session` that is missing raises `SessionGone`."""
    mode: Mode | None
    allow: Sequence[str] | None
    """Permissions, such as `net:example.com`. With a `url`, those of the server's that the session gets."""
    deny: Sequence[str]
    config: StrPath | None
    """A configuration file that wins over the user's and the workspace's. Not with a `url`."""
    ttl: float | None
    """Seconds for which the session outlasts a program that has died. An hour, unless it has a name."""
    on_approval: OnApproval | None
    """Answers requests that need a person: `True` approves, `False` denies, and `None` leaves it."""
    console_token: str | None
    """With a `url`, what `on_approval` answers with."""


class CommandOptions(TypedDict, total=False):
    cwd: StrPath | None
    env: Mapping[str, str] | None
    """Variables to add."""
    timeout: float | None
    """Seconds after which the command is ended, with the status `timed_out`."""
    user: str | None
    """In an image: who to run as, in place of root."""
    terminal: tuple[int, int] | bool | None
    """Rows and columns of a terminal to run on. `True` is 24 by 80."""
    merge_streams: bool
    """Both streams in `stdout`, in the order in which they were written."""
    context: str | None
    """Scripts with the same one keep their folder and exported variables."""
    permissions: Sequence[str]
    """More access for this command, which takes a rule or an approval."""
    justification: str | None
    key: str | None
    """A call with a key that was used before starts nothing, and gives the first one's job."""
    max_output_tokens: int | None
    """The budget of the result's `text`."""
