"""What the adapters share: a framework wants an exit code and two streams, whatever has happened."""

from dataclasses import dataclass
from typing import Any

from ._errors import NotPermitted, StockadeError
from ._options import Command
from ._results import Result
from ._sandbox import Sandbox

# As a shell has it for a command that could not be run.
NOT_RUN = 126
MAX_OUTPUT_BYTES = 10 << 20


@dataclass(frozen=True)
class Outcome:
    status: str
    exit_code: int
    stdout: bytes
    stderr: bytes
    """With a last line on what the sandbox has done, where the model could not tell otherwise."""
    is_cut: bool

    @property
    def texts(self) -> tuple[str, str]:
        return self.stdout.decode(errors="replace"), self.stderr.decode(errors="replace")


def run(box: Sandbox, command: Command, max_output_bytes: int = MAX_OUTPUT_BYTES, **options: Any) -> Outcome:
    """A command that is refused is the model's to hear of, and does not end its run."""
    try:
        result = box.exec(command, max_output_bytes=max_output_bytes, **options)
    except StockadeError as error:
        if not isinstance(error, NotPermitted) and error.code not in (
            "invalid_workdir",
            "invalid_argument",
            "too_large",
        ):
            raise
        return Outcome("refused", NOT_RUN, b"", f"stockade: {error}\n".encode(), False)
    stderr = result.kept["stderr"] + remarks(result).encode()
    exit_code = NOT_RUN if result.returncode is None else result.returncode
    return Outcome(result.status, exit_code, result.kept["stdout"], stderr, any(result.lost_bytes.values()))


def remarks(result: Result) -> str:
    lines = [f"the sandbox denied {', '.join(result.denied)}"] if result.denied else []
    if result.status in ("pending_approval", "unknown"):
        lines = [result.text]
    elif result.status in ("canceled", "limit_exceeded"):
        lines.append(result.text.partition("\n")[0])
    return "".join(f"stockade: {line}\n" for line in lines)
