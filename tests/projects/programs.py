"""Runs the programs that set a comparison up."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

SECONDS = 600


class BoardError(Exception):
    """The scoreboard could not make a comparison, which says nothing about the sandbox."""


def run(*argv: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BoardError(str(error)) from error
    if done.returncode != 0:
        command = " ".join(map(str, argv))
        raise BoardError(f"`{command}` exited with {done.returncode}:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def remove(folder: Path) -> None:
    if folder.exists():
        # An overlay leaves folders that even their owner cannot enter.
        run("chmod", "-R", "u+rwX", folder)
        run("rm", "-rf", folder)
