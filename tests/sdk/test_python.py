"""The Python SDK, on the binary that it starts itself and on a server."""

import asyncio
import base64
import dataclasses
import hashlib
import inspect
import os
import random
import signal
import socket
import subprocess
import sys
import tracemalloc
import unittest
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import stockade
from stockade import AsyncSandbox, Sandbox
from world import CONSOLE_TOKEN, IMAGES, PATIENCE, Cutter, World, eventually

ECHO_SERVER = """import socket
for connection, _ in iter(socket.create_server(("127.0.0.1", 7000)).accept, None):
    connection.sendall(b"hello")
    while data := connection.recv(1 << 16): connection.sendall(data)
    connection.close()"""


class Everywhere:
    """What must be the same whoever runs the server."""

    def setUp(self):
        super().setUp()
        self.outside.mkdir()

    def test_output_is_whole_and_raw_and_the_text_is_short(self):
        self.configure('limits.stored_output = "1MiB"')
        with Sandbox(**self.options()) as box:
            result = box.exec("seq 1000000; printf '\\377\\e[1m' >&2; exit 3")
            self.assertEqual(result.stdout, "".join(f"{number}\n" for number in range(1, 1_000_001)))
            self.assertEqual(
                (result.status, result.exit_code, result.stderr_bytes), ("failed", 3, b"\xff\x1b[1m")
            )
            self.assertLess(len(result.text), 10_000)
            # Later, only what is stored can be had, and nothing passes that off as whole.
            again = box.job(result.job_id).wait()
            self.assertRaises(stockade.OutputLost, lambda: again.stdout)
            self.assertEqual(len(again.kept["stdout"]) + again.lost_bytes["stdout"], len(result.stdout))
            self.assertEqual(
                box.exec("echo 12345", max_output_bytes=2).lost_bytes, {"stdout": 4, "stderr": 0}
            )

    def test_a_command_gets_its_folder_variables_input_and_time(self):
        data = random.Random(1).randbytes(9 << 20)
        with Sandbox(**self.options()) as box:
            self.assertEqual(box.exec(["cat"], stdin=data).stdout_bytes, data)
            self.assertEqual(
                box.exec('cat; echo "$A $PWD"', stdin="in ", env={"A": "$b"}, cwd="/tmp").stdout,
                "in $b /tmp\n",
            )
            self.assertEqual(box.exec("echo a; echo b >&2; echo c", merge_streams=True).stdout, "a\nb\nc\n")
            self.assertEqual(box.exec("sleep 600", timeout=0.2).status, "timed_out")
            self.assertEqual(box.exec("kill -9 $$").returncode, 137)
            self.assertEqual(box.exec(["no-such-program"]).exit_code, 127)
            self.assertEqual(box.exec(["touch", self.outside / "made"]).denied, [f"write:{self.outside}"])
            left = box.exec("sleep 600 &", timeout=30)
            self.assertGreater(
                left.json["left_running_until_unix_ms"] / 1000, os.stat(self.home).st_mtime + 3600
            )
            self.assertIn("lines 1-", box.call("read_file", {"path": "/etc/passwd"}).text)
            self.assertRaises(TypeError, box.exec, "true", timeout_ms=1)

    def test_a_job_is_fed_resized_followed_and_stopped(self):
        with Sandbox(**self.options()) as box:
            job = box.spawn("echo ready; read line; stty size; echo got-$line; sleep 600", terminal=(24, 80))
            job.wait_for("ready")
            job.resize(30, 100)
            self.assertTrue(job.write("word\n"))
            job.wait_for("got-word")
            self.assertRaises(stockade.NotReached, job.wait_for, port=1, timeout=0.1)
            self.assertIn(b"30 100", b"".join(chunk.data for chunk in job.output(until="now", stdout=7)))
            self.assertEqual((job.status().status, job.stop().status), ("running", "canceled"))
            self.assertEqual((job.wait().stdout[:7], job.write("more")), ("ready\r\n", False))

    def test_files_are_what_a_command_sees_with_the_usual_errors(self):
        with Sandbox(**self.options()) as box:
            self.assertEqual(box.write_bytes("a/b c&d.bin", b"\0\xff").changes.added, ["a/b c&d.bin"])
            box.exec(
                "chmod 751 a/b*; ln a/b* twin; ln -s a link; ln -s nowhere dangling; "
                "mkfifo fifo; touch closed; chmod 0 closed"
            )
            box.write_bytes("link/b c&d.bin", iter([b"one", b"two"]))
            self.assertEqual((box.read_text("twin"), box.stat("twin").mode), ("onetwo", 0o751))
            kinds = [(entry.name, entry.kind, entry.is_link) for entry in box.list_dir()]
            self.assertEqual(
                kinds[2:5], [("dangling", "other", True), ("fifo", "other", False), ("link", "folder", True)]
            )

            # The session's /tmp and home are other mounts, and are not the host's.
            box.move("a", "/tmp/deep/moved")
            box.write_text(self.home / ".note", "own")
            self.assertEqual(box.exec("cat /tmp/deep/moved/b* ~/.note; ls a").stdout, "onetwoown")
            self.assertEqual(
                (box.stat("/tmp/deep/moved/b c&d.bin").mode, (self.home / ".note").exists()), (0o751, False)
            )

            for error, act, *arguments in [
                (FileNotFoundError, box.read_bytes, "missing"),
                (IsADirectoryError, box.read_bytes, "."),
                (IsADirectoryError, box.write_bytes, "/tmp/deep", b""),
                (IsADirectoryError, box.remove, "/tmp/deep"),
                (NotADirectoryError, box.list_dir, "twin"),
                (FileExistsError, box.make_dir, "twin"),
                (PermissionError, box.read_bytes, "closed"),
                (PermissionError, box.write_bytes, "closed", bytes(8 << 20)),
                (PermissionError, box.write_bytes, self.outside / "file", b""),
                (OSError, box.read_bytes, "fifo"),
                (OSError, box.write_bytes, "fifo", b""),
                (FileNotFoundError, box.upload, self.home / "missing", "twin"),
                (ZeroDivisionError, box.write_bytes, "twin", (bytes(1 // n) for n in [1, 0])),
            ]:
                with self.subTest(act=act.__name__, path=arguments[0]):
                    self.assertRaises(error, act, *arguments)
            self.assertEqual((box.read_text("twin"), os.listdir(self.outside)), ("onetwo", []))
            box.remove("/tmp/deep", recursive=True)
            self.assertEqual(
                [box.exists(path) for path in ["/tmp/deep", "twin/x", "twin"]], [False, False, True]
            )

    def test_a_large_file_goes_in_and_out_in_pieces(self):
        source, copy = self.home / "source", self.home / "copy"
        source.write_bytes(random.Random(2).randbytes(1 << 20) * 48)
        with Sandbox(**self.options()) as box:
            tracemalloc.start()
            self.addCleanup(tracemalloc.stop)
            box.upload(source, "/tmp/large")
            box.download("/tmp/large", copy)
            self.assertLess(tracemalloc.get_traced_memory()[1], 8 << 20)
        self.assertEqual(*(hashlib.sha256(file.read_bytes()).digest() for file in (source, copy)))

    def test_forks_merges_changes_and_undo(self):
        with Sandbox(**self.options()) as box:
            box.write_text("file", "old\n")
            one, two = box.fork(), box.fork()
            one.exec("echo one >file")
            two.write_text("file", "two\n")
            self.assertEqual((box.merge(one).status, box.merge(two).conflicts), ("completed", ["file"]))
            self.assertEqual(
                [change.cause for change in box.changes()], ["tee -- file", f"merge {one.session}"]
            )
            self.assertIn(b"-old\n+one\n", box.diff(since=box.changes()[0].change_id))
            box.undo()
            self.assertEqual(box.read_text("file"), "old\n")
            box.move("file", "moved")
            box.remove("moved")
            box.undo(to=0)
            self.assertEqual((box.diff(), box.list_dir()), (b"", []))
        self.assertEqual(self.sessions(), set())

    def test_ports_are_reached_and_each_session_has_its_own(self):
        data = random.Random(3).randbytes(4 << 20)
        with Sandbox(**self.options()) as box, box.fork() as other:
            box.write_text("page", "a page")
            box.spawn(["python3", "-c", ECHO_SERVER]).wait_for(port=7000)
            box.spawn("python3 -m http.server 8000 -b 127.0.0.1").wait_for(port=8000)
            with box.connect(7000) as connection:
                self.assertEqual(connection.recv(5), b"hello")
            with box.forward(8000) as forward, urlopen(f"{forward.url}/page") as page:
                self.assertEqual(page.read(), b"a page")
            with box.forward(7000) as forward, ThreadPoolExecutor() as pool:
                with (
                    socket.create_connection(("127.0.0.1", forward.port), PATIENCE) as client,
                    client.makefile("rb") as echoed,
                ):
                    pool.submit(client.sendall, data)
                    self.assertEqual(echoed.read(5 + len(data)), b"hello" + data)
            self.assertRaises(ConnectionRefusedError, other.connect, 7000)

    def test_approvals_go_to_the_callback(self):
        self.configure(
            '[[rules]]\nprefix = ["touch"]\ndecision = "ask"\n[[rules]]\nprefix = ["rm"]\ndecision = "ask"'
        )
        asked, answers = [], {"touch yes": True, "touch no": False, "rm -- yes": True}

        def on_approval(approval):
            asked.append(approval.command)
            return answers.get(approval.command)

        with Sandbox(**self.options(approves=True), on_approval=on_approval) as box:
            self.assertEqual(box.exec("touch yes").status, "completed")
            self.assertRaises(stockade.NotPermitted, box.exec, "touch no")
            self.assertRaises(stockade.NotPermitted, box.exec, "touch no")
            pending = box.exec("touch later")
            self.assertEqual((pending.status, os.listdir(self.workspace)), ("pending_approval", ["yes"]))
            self.stockade("approve", pending.approval_id)
            self.assertEqual(box.exec("touch later").status, "completed")
            box.remove("yes")
            self.assertRaises(stockade.ApprovalRequired, box.remove, "other")
        self.assertEqual(asked, ["touch yes", "touch no", "touch later", "rm -- yes", "rm -- other"])

    def test_an_exception_or_a_cancellation_stops_the_job(self):
        def interrupt(_):
            raise KeyboardInterrupt

        async def cancel():
            async with AsyncSandbox(**self.options()) as box:
                began = asyncio.Event()
                running = asyncio.create_task(
                    box.exec("echo begun; sleep 600", on_output=lambda _: began.set())
                )
                await began.wait()
                running.cancel()
                with self.assertRaises(asyncio.CancelledError):
                    await running
                self.assertEqual((await box.job(1).status()).status, "canceled")
                # However early it comes.
                for delay in [0, 0.001, 0.003, 0.01, 0.03]:
                    with self.assertRaises(TimeoutError):
                        await asyncio.wait_for(box.exec("sleep 600"), delay)
                await asyncio.to_thread(
                    eventually, lambda: "running" not in box.sync.call("list_commands").text, "the jobs' end"
                )

        with Sandbox(**self.options()) as box:
            self.assertRaises(KeyboardInterrupt, box.exec, "yes", on_output=interrupt)
            self.assertEqual(box.job(1).status().status, "canceled")
        asyncio.run(cancel())

    def test_many_at_once_each_get_their_own_answers(self):
        async def use(number):
            async with AsyncSandbox(**options) as box:
                await box.write_text("/tmp/number", f"{number}\n")
                job = await box.spawn("cat /tmp/number -")
                await job.write("end", eof=True)
                return b"".join([chunk.data async for chunk in job.output()])

        async def all():
            return await asyncio.gather(*map(use, range(12)))

        options = self.options()
        self.assertEqual(asyncio.run(all()), [b"%d\nend" % number for number in range(12)])
        self.assertEqual(self.sessions(), set())

    def test_a_session_that_is_given_by_name_is_left(self):
        with Sandbox(**self.options(), session="kept") as box:
            box.write_text("/tmp/file", "still here")
            box.fork("named")
        self.assertEqual(self.sessions(), {"kept", "named"})
        with (
            Sandbox(**self.options(), session="kept") as box,
            Sandbox(**self.options(), session="kept") as same,
        ):
            self.assertEqual(box.read_text("/tmp/file"), "still here")
            same.drop()
            self.assertRaises(stockade.SessionGone, box.exec, "true")
        self.assertRaises(stockade.SessionGone, Sandbox, **self.options(), session="kept", create=False)
        self.assertEqual(self.sessions(), {"named"})

    @property
    def outside(self):
        return self.home / "outside"


class Local(Everywhere, World):
    def options(self, approves=False):
        return {"workspace": self.workspace}

    def test_nothing_is_left_after_the_block_the_programs_end_or_its_death(self):
        start = f"import os, stockade; box = stockade.Sandbox(workspace={str(self.workspace)!r})"
        start += "; box.fork().spawn('sleep 600'); box.exec('sleep 600 &')"
        for end in ["box.close()", "", "os.kill(os.getpid(), 9)"]:
            with self.subTest(end=end):
                done = subprocess.run(
                    [sys.executable, "-W", "error", "-c", f"{start}; {end}"], capture_output=True, text=True
                )
                self.assertEqual((done.stderr, done.returncode), ("", -9 if "kill" in end else 0))
                eventually(lambda: not self.processes(), "the end of all its processes")
                self.assertEqual(self.sessions(), set())

    def test_a_named_session_is_left_even_with_a_time_to_live(self):
        with Sandbox(workspace=self.workspace, session="kept", ttl=600) as box:
            pass
        self.assertRaisesRegex(stockade.StockadeError, "closed", box.drop)
        self.assertEqual(self.sessions(), {"kept"})

    def test_a_wait_after_input_is_for_the_reply(self):
        with Sandbox(workspace=self.workspace) as box:
            job = box.spawn("echo ready; read; sleep 0.2; touch answered; echo ready", terminal=True)
            job.wait_for("ready")
            job.write("\n")
            job.wait_for("ready")
            self.assertTrue(box.exists("answered"))

    def test_a_named_fork_can_be_used_after_its_parent_is_closed(self):
        with Sandbox(workspace=self.workspace) as box:
            fork = box.fork("kept")
            fork.write_text("own", "text")
        with fork:
            self.assertEqual(fork.read_text("own"), "text")
            self.assertRaisesRegex(stockade.StockadeError, "whole path", fork.write_text, "~/file", "")

    def test_a_path_that_ends_in_dots_is_neither_removed_nor_moved(self):
        (self.workspace / "a/b").mkdir(parents=True)
        with Sandbox(workspace=self.workspace) as box:
            for path in ["a/b/..", "a/.", "a/b/../"]:
                self.assertRaisesRegex(
                    stockade.StockadeError, "end in a name", box.remove, path, recursive=True
                )
                self.assertRaisesRegex(stockade.StockadeError, "end in a name", box.move, path, "/tmp/moved")
        self.assertTrue((self.workspace / "a/b").exists())

    def test_a_job_outlasts_a_server_that_is_killed_and_its_output_goes_on(self):
        def kill_server(chunk):
            if chunk.cursor == 0:
                (server,) = (pid for pid, words in self.processes().items() if words.endswith(" serve"))
                os.kill(server, signal.SIGKILL)
                (self.workspace / "go").touch()

        with Sandbox(**self.options()) as box:
            result = box.exec(
                "echo one; until [ -e go ]; do sleep 0.01; done; echo two", on_output=kill_server
            )
            self.assertEqual((result.status, result.stdout), ("completed", "one\ntwo\n"))
        self.assertEqual(self.sessions(), set())

    def test_the_program_is_the_host_and_its_mistakes_are_named(self):
        with Sandbox(**self.options(), allow=[f"write:{self.outside}"]) as box:
            box.write_text(self.outside / "file", "granted")
        self.assertEqual((self.outside / "file").read_text(), "granted")
        for wrong, words in [
            ({"workspace": self.home / "missing"}, "missing"),
            ({"allow": ["web"]}, "not a permission"),
            ({"mode": "open"}, "read-only"),
        ]:
            with self.assertRaisesRegex(stockade.StockadeError, words):
                Sandbox(**self.options() | wrong)
        with self.assertRaisesRegex(stockade.ConnectionLost, "stockade serve"):
            Sandbox(url=f"unix:{self.home}/none", token="any")

    def test_files_work_without_namespaces_and_without_a_sandbox(self):
        for setting in ['backend = "landlock"', 'mode = "full-access"']:
            self.configure(setting)
            with self.subTest(setting), Sandbox(**self.options()) as box:
                box.write_text("file", setting)
                self.assertEqual(box.read_text("file"), setting)

    def test_writes_meet_the_guards_and_reads_the_hidden_files(self):
        subprocess.run(["git", "init", "-q", self.workspace], check=True)
        (self.home / ".ssh").mkdir()
        (self.home / ".ssh/id_ed25519").write_text("private")
        (self.workspace / "link").symlink_to(self.home / ".ssh/id_ed25519")
        with Sandbox(**self.options()) as box:
            self.assertRaises(OSError, box.read_bytes, "link")
            self.assertRaises(PermissionError, box.write_text, ".git/hooks/pre-commit", "echo")
            self.assertRaises(stockade.ApprovalRequired, box.remove, ".git", recursive=True)
        self.assertFalse((self.workspace / ".git/hooks/pre-commit").exists())

    @unittest.skipUnless(IMAGES, "only root builds the images")
    def test_an_image_has_its_own_folder_and_users_and_needs_no_tools_for_files(self):
        with Sandbox(image=f"oci:{IMAGES}/busybox:latest") as box:
            self.assertEqual(box.exec("id -u; echo $HOME", user="nobody").stdout, "65534\n/home\n")
            box.write_text("/tmp/own", "nobody's", user="nobody")
            self.assertEqual(box.exec("stat -c %U /tmp/own").stdout, "nobody\n")
            self.assertRaises(PermissionError, box.write_text, "/etc/motd", "", user="nobody")
            self.assertRaisesRegex(stockade.StockadeError, "no such user", box.stat, "/", user="missing")
            box.remove("/bin", recursive=True)
            box.write_text("/etc/motd", "hello")
            self.assertEqual((box.workdir, box.fork().read_text("/etc/motd")), ("/workspace", "hello"))
        with Sandbox(**self.options(), image=f"oci:{IMAGES}/debian:latest") as box:
            self.assertEqual(box.exec("(exit 3) | id -un", user="daemon").stdout, "daemon\n")
        self.assertEqual(list(self.home.glob(".local/state/stockade/images/roots/*/*/upper")), [])
        self.assertRaises(
            stockade.StockadeError, Sandbox, **self.options(), image=f"oci:{self.home}/none:latest"
        )
        self.assertEqual(self.sessions(), set())


class OverTls(Everywhere, World):
    def options(self, approves=False):
        self.server = getattr(self, "server", None) or self.serve(tls=True)
        return self.server.options | ({"console_token": CONSOLE_TOKEN} if approves else {})

    def test_a_certificate_that_is_not_trusted_is_refused(self):
        with self.assertRaisesRegex(stockade.ConnectionLost, "CERTIFICATE_VERIFY_FAILED.*ca_file"):
            Sandbox(**self.options() | {"ca_file": None})


class OverABadNetwork(World):
    def setUp(self):
        super().setUp()
        self.server = self.serve()
        self.network = Cutter(self, self.server)

    def test_no_lost_answer_repeats_work_or_loses_output(self):
        self.network.cut_at = [
            b'"workdir"',
            b'"started"',
            base64.b64encode(b"second\n"),
            b'"result"',
            b'"moved"',
        ]
        with Sandbox(**self.server.options | {"url": self.network.url}) as box:
            script = "echo ran >>file; echo first; until [ -e go ]; do sleep 0.01; done"
            script += "; echo second; sleep 0.2; echo third >&2"
            result = box.exec(script, on_output=lambda _: (self.workspace / "go").touch())
            self.assertEqual(
                (result.status, result.stdout, result.stderr), ("completed", "first\nsecond\n", "third\n")
            )
            box.move("file", "moved")
            self.assertEqual(
                (box.read_text("moved"), len(self.sessions()), self.network.cuts), ("ran\n", 1, 5)
            )

    def test_a_command_goes_on_across_the_servers_restart(self):
        def restart(chunk):
            if chunk.cursor == 0:
                self.assertEqual(self.server.stop(), 0)
                (self.workspace / "go").touch()
                self.server.start()

        with Sandbox(**self.server.options) as box:
            result = box.exec("echo one; until [ -e go ]; do sleep 0.01; done; echo two", on_output=restart)
            self.assertEqual((result.status, result.stdout), ("completed", "one\ntwo\n"))

    def test_a_session_lasts_for_as_long_as_its_program_and_no_longer(self):
        code = f"import stockade; box = stockade.Sandbox(**{self.server.options!r}, ttl=2)"
        code += "; print(box.session, flush=True); input()"
        with subprocess.Popen(
            [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as program:
            name = program.stdout.readline().strip()
            self.server.do("POST", "/v1/sessions", {"name": "clock", "terms": {"ttl_ms": 3000}})
            eventually(lambda: "clock" not in self.sessions(), "a longer time to pass")
            self.assertEqual(self.sessions(), {name})
            program.kill()
        eventually(lambda: not self.sessions(), "its expiry")


class Shapes(World):
    def test_the_async_classes_have_every_method_with_the_same_parameters(self):
        for blocking, other in [(Sandbox, AsyncSandbox), (stockade.Job, stockade.AsyncJob)]:
            for name, method in inspect.getmembers(blocking, inspect.isfunction):
                if not name.startswith("_"):
                    signatures = (
                        inspect.signature(each).parameters.values() for each in (method, getattr(other, name))
                    )
                    self.assertEqual(
                        *([(each.name, each.kind, each.default) for each in all] for all in signatures)
                    )

    def test_every_field_is_one_of_the_documents(self):
        schemas = self.serve().do("GET", "/v1/openapi.json")["components"]["schemas"]
        for name in ["Result", "Change", "Changes", "Entry", "MergeResult", "Approval"]:
            schema = schemas[{"Result": "ToolResult", "Change": "ChangeSummary"}.get(name, name)]
            self.assertLessEqual(
                {each.name for each in dataclasses.fields(getattr(stockade, name))} - {"json"},
                schema["properties"].keys(),
            )
