"""An empty home folder and a workspace."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

MCP_CALL = """\
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},\
"clientInfo":{"name":"test","version":"0"}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call",\
"params":{"name":"exec_command","arguments":{"cmd":"expr 6 + 36"}}}
"""


class Place(unittest.TestCase):
    def enter(self, path="/usr/bin:/bin"):
        folder = tempfile.TemporaryDirectory(dir="/var/tmp")
        self.addCleanup(remove, folder)
        self.home = Path(folder.name)
        self.workspace = self.home / "workspace"
        self.workspace.mkdir()
        self.env = {"HOME": str(self.home), "PATH": path}
        self.addCleanup(end_daemons, self.home)

    def run_here(self, *command, **options):
        options = {"env": self.env, "cwd": self.workspace, "input": "", **options}
        return subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def succeed(self, *command, **options):
        result = self.run_here(*command, **options)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def assert_serves(self, *command):
        options = {
            "env": self.env,
            "cwd": self.workspace,
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
        }
        with subprocess.Popen(command, text=True, **options) as server:
            print(MCP_CALL, file=server.stdin, flush=True)
            server.stdout.readline()
            self.assertIn(r"[stdout]\n42\n", server.stdout.readline())


def remove(folder):
    """Supervisors tidy up in it for a moment after their keeper has gone."""
    for _ in range(50):
        with contextlib.suppress(OSError):
            return folder.cleanup()
        time.sleep(0.1)
    folder.cleanup()


def files_in(top):
    """Supervisors make and remove folders meanwhile, which would make a `**` glob fail."""
    return [Path(folder, name) for folder, _, names in os.walk(top) for name in names]


def end_daemons(home):
    for pid_file in files_in(home):
        if pid_file.name in ("keeper.pid", "tracker.pid"):
            # It may be leaving by itself.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
                pid = int(pid_file.read_text())
                if bytes(home) in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGKILL)
