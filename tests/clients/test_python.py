"""Drives Stockade with the official Python client, in both protocol generations."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

sys.path.append(str(Path(__file__).parents[1]))
from shipping.place import scratch_folder  # noqa: E402

BINARY = os.environ["STOCKADE_TEST_BINARY"]

MANIFEST = '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n'

# The build script holds the build halfway, until the test has killed the server.
BUILD_SCRIPT = 'fn main() { std::fs::read("gate").unwrap(); }\n'

LIBRARY = """
#[test]
fn passes() { assert_eq!(1 + 1, 2); }

#[test]
fn fails() { assert_eq!(1 + 1, 3); }
"""


class Base(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.root = self.enterContext(scratch_folder())
        self.workspace = self.root / "workspace"
        self.workspace.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root),
            "STOCKADE_STATE_DIR": str(self.root / "state"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }
        self.addCleanup(self.stockade, "stop", "--all")

    def stockade(self, *arguments):
        subprocess.run([BINARY, *arguments], env=self.env, cwd=self.workspace, capture_output=True)

    def client(self, mode="auto", **options):
        script = 'echo $$ >../server.pid; exec "$0" mcp --structured'
        server = StdioServerParameters(
            command="sh", args=["-c", script, BINARY], env=self.env, cwd=self.workspace
        )
        return Client(server, mode=mode, **options)

    async def call(self, client, tool, **arguments):
        return (await client.call_tool(tool, arguments)).structured_content

    async def call_until(self, client, marker, **arguments):
        """Starts a command, and returns its pending call once progress has shown `marker`."""
        seen = asyncio.Event()

        async def on_progress(_progress, _total, message):
            if marker in message:
                seen.set()

        call = asyncio.create_task(client.call_tool("exec_command", arguments, progress_callback=on_progress))
        await asyncio.wait_for(seen.wait(), 60)
        return call


class Generations(Base):
    async def check(self, mode, version):
        async with self.client(mode) as client:
            self.assertEqual(client.protocol_version, version)
            self.assertIn("exec_command", [tool.name for tool in (await client.list_tools()).tools])

            result = await client.call_tool("exec_command", {"cmd": "echo hello; exit 3"})
            self.assertFalse(result.is_error)
            self.assertRegex(result.content[0].text, r"^failed, exit 3 .*\n\[stdout\]\nhello\n$")
            self.assertTrue((await client.call_tool("exec_command", {"cmdd": "true"})).is_error)

            pending = await self.call_until(client, "begun", cmd="echo begun; sleep 600")
            self.assertEqual(
                (await self.call(client, "exec_command", cmd="echo beside"))["stdout"], "beside\n"
            )
            pending.cancel()
            self.assertEqual((await self.call(client, "write_stdin", job_id=2))["status"], "canceled")

    async def test_initialize(self):
        await self.check("legacy", "2025-11-25")

    async def test_2026_07_28(self):
        await self.check("auto", "2026-07-28")


class Http(Base):
    def serve(self, port=0):
        command = [BINARY, "serve", "--json", "--structured", "--listen", str(port)]
        self.env["STOCKADE_TOKEN"] = "a-token-for-this-test"
        server = self.enterContext(
            subprocess.Popen(command, env=self.env, cwd=self.workspace, stdout=subprocess.PIPE)
        )
        self.addCleanup(server.kill)
        return server, json.loads(server.stdout.readline())["mcp"]

    async def check(self, mode, version):
        server, url = self.serve()
        async with (
            httpx2.AsyncClient(headers={"Authorization": "Bearer a-token-for-this-test"}, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            self.assertEqual(client.protocol_version, version)
            await self.call(client, "exec_command", cmd="sort", background=True)
            server.kill()
            server.wait()
            self.serve(httpx2.URL(url).port)
            result = await self.call(client, "write_stdin", job_id=1, chars="b\na\n", eof=True)
            self.assertEqual(result["stdout"], "a\nb\n")

    async def test_an_initialized_client_outlives_the_server(self):
        await self.check("legacy", "2025-11-25")

    async def test_a_2026_07_28_client_outlives_the_server(self):
        await self.check("auto", "2026-07-28")

    def test_the_example_runs_through_both_doors(self):
        example = Path(__file__).resolve().parents[2] / "examples/client.py"
        self.env["PATH"] = f"{Path(BINARY).parent}:{self.env['PATH']}"
        for arguments in [[], [self.serve()[1]]]:
            printed = subprocess.check_output(
                [sys.executable, example, *arguments], env=self.env, cwd=self.workspace, text=True
            )
            self.assertIn("added greeting.txt\n[stdout]\nhello\n\nUndid change", printed)


class Approvals(Base):
    async def check(self, mode):
        replies, shown = [], []

        async def on_form(_context, form):
            shown.append(form.message)
            return replies.pop()

        async with self.client(mode, elicitation_callback=on_form) as client:

            async def ask(name, reply=None):
                replies.extend([reply] if reply else [])
                arguments = {"permissions": ["write:../outside"], "justification": "to leave a mark"}
                return await self.call(client, "exec_command", cmd=f"touch ../outside/{name}", **arguments)

            result = await ask("approved", ElicitResult(action="accept", content={"approve": True}))
            self.assertEqual(result["status"], "completed")
            self.assertRegex(shown[0], r"(?s)touch ../outside/approved.*to leave a mark")

            denial = ElicitResult(action="accept", content={"approve": False, "reason": "not there"})
            self.assertIn("not there", (await ask("denied", denial))["error"]["message"])

            empty = await ask("empty", ElicitResult(action="accept", content={}))
            declined = await ask("later", ElicitResult(action="decline"))
            self.assertEqual([empty["status"], declined["status"]], ["pending_approval"] * 2)
            self.assertEqual(os.listdir(self.root / "outside"), ["approved"])

            repeated = asyncio.create_task(ask("later"))
            self.stockade("approve", declined["approval_id"])
            self.assertEqual((await repeated)["status"], "completed")

    async def test_initialize(self):
        await self.check("legacy")

    async def test_2026_07_28(self):
        await self.check("auto")


class CargoProject(Base):
    async def test_a_build_survives_its_server(self):
        (self.workspace / "src").mkdir()
        for name, text in {"Cargo.toml": MANIFEST, "build.rs": BUILD_SCRIPT, "src/lib.rs": LIBRARY}.items():
            (self.workspace / name).write_text(text)
        os.mkfifo(self.workspace / "gate")

        async with self.client() as client:
            # Cargo writes "Compiling" by itself, so that word can come in an earlier report.
            pending = await self.call_until(client, "demo v0.1.0", cmd="cargo test 2>&1")
            os.kill(int((self.root / "server.pid").read_text()), signal.SIGKILL)
            with contextlib.suppress(Exception):
                await pending

        async with self.client() as client:
            [job] = (await self.call(client, "list_commands"))["jobs"]
            self.assertEqual(job["status"], "running")
            (self.workspace / "gate").write_text("")
            result = await self.call(client, "read_output", job_id=job["job_id"], yield_time_ms=120_000)

        self.assertEqual((result["status"], result["exit_code"], result["has_more"]), ("failed", 101, False))
        self.assertRegex(result["stdout"], r"(?s)Compiling demo.*1 passed; 1 failed")
