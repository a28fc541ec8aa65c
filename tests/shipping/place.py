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
        self.home = self.enterContext(scratch_folder())
        self.workspace = self.home / "workspace"
        self.workspace.mkdir()
        self.env = {"HOME": str(self.home), "PATH": path}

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


@contextlib.contextmanager
def scratch_folder():
    """A folder for Stockade's state. The processes that would still write in it end first."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        try:
            yield Path(folder)
        finally:
            deadline = time.monotonic() + 60
            while left := processes_of(folder):
                assert time.monotonic() < deadline, f"these do not end: {left}"
                for pid in left:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.02)


def processes_of(folder):
    """Stockade's own that name this folder, with their first words."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (process / "cmdline").read_text(errors="replace").split("\0")
            if Path(words[0]).name.startswith("stockade") and any(str(folder) in word for word in words):
                found[int(process.name)] = " ".join(words[:2])
    return found


def files_in(top):
    """Supervisors make and remove folders meanwhile, which would make a `**` glob fail."""
    return [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
