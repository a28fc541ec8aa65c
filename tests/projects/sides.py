"""The two places where a step runs. Each has a fresh home, and in it a fresh repository of the source."""

import json
import os
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from machine import Machine
from programs import run

STEP_SECONDS = 540


@dataclass(frozen=True)
class Outcome:
    status: str
    output: str
    denied: list[str] = field(default_factory=list)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Side:
    def __init__(self, machine: Machine, folder: Path, source: Path, tools: list[Path]) -> None:
        self.stockade = machine.stockade
        self.log = folder / "log"
        self.env = machine.make_home(folder / "home", tools) | {"PORT": str(free_port())}
        self.workspace = folder / "home/project"
        run("cp", "--archive", source, self.workspace)
        self.host("git", "init")
        # A published package seldom has its .gitignore.
        (self.workspace / ".git/info/exclude").write_text(".venv\nnode_modules\n/target\n__pycache__\n")
        self.host("git", "add", "--all")
        self.host("git", "commit", "--quiet", "--message", "Import")

    def host(self, *argv: str | Path) -> str:
        return run(*argv, cwd=self.workspace, env=self.env)

    def note(self, script: str, status: str, text: str) -> None:
        with self.log.open("a") as log:
            log.write(f"$ {script}\n{text}\n[{status}]\n\n")


class Outside(Side):
    def run(self, script: str) -> Outcome:
        # A file and no pipe, which a server that the step starts would hold open.
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            shell = subprocess.Popen(
                ["bash", "-c", script],
                cwd=self.workspace,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
            try:
                status = f"exit {shell.wait(STEP_SECONDS)}"
            except subprocess.TimeoutExpired:
                os.killpg(shell.pid, signal.SIGKILL)
                shell.wait()
                status = "timed_out"
            file.seek(0)
            output = file.read()
        self.note(script, status, output)
        return Outcome(status, output)


class Inside(Side):
    def run(self, script: str, grants: list[str]) -> Outcome:
        lifetime = STEP_SECONDS * 1000
        request = json.dumps({"cmd": script, "timeout_ms": lifetime, "yield_time_ms": lifetime + 30_000})
        allow = [f"--allow={grant}" for grant in grants]
        result = json.loads(self.host(self.stockade, *allow, "call", "exec_command", request))
        status = f"exit {result['exit_code']}" if "exit_code" in result else result["status"]
        self.note(script, status, result["text"])
        output = result["text"]
        if "job_id" in result:
            # The result is an excerpt, which may leave out some of the counts.
            output = self.host("bash", "-c", '"$0" logs "$1" 2>&1', self.stockade, str(result["job_id"]))
        return Outcome(status, output, result.get("denied", []))

    def stop(self) -> None:
        self.host(self.stockade, "stop", "--all")
