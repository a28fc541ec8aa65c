"""Run commands and touch files in a sandbox of the Linux kernel.

from stockade import Sandbox

with Sandbox(workspace=".") as box:
    print(box.exec("pytest -q").text)
"""

from ._async import AsyncJob, AsyncSandbox
from ._errors import (
    ApprovalRequired,
    ConnectionLost,
    NotPermitted,
    NotReached,
    OutputLost,
    SessionGone,
    StockadeError,
)
from ._job import Job
from ._options import CommandOptions, SandboxOptions
from ._ports import Forward
from ._results import Approval, Change, Changes, Chunk, Entry, ExecResult, MergeResult, Result
from ._sandbox import Sandbox

__all__ = [
    "Approval",
    "ApprovalRequired",
    "AsyncJob",
    "AsyncSandbox",
    "Change",
    "Changes",
    "Chunk",
    "CommandOptions",
    "ConnectionLost",
    "Entry",
    "ExecResult",
    "Forward",
    "Job",
    "MergeResult",
    "NotPermitted",
    "NotReached",
    "OutputLost",
    "Result",
    "Sandbox",
    "SandboxOptions",
    "SessionGone",
    "StockadeError",
]
