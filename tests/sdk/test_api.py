"""The sandbox API, through raw requests: tokens, terms, keys, limits and listeners."""

import base64
import http.client
import json
import os
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

from stockade import NotPermitted, Sandbox
from world import BINARY, CONSOLE_TOKEN, PATIENCE, TOKEN, World, eventually

MCP = {"Accept": "application/json, text/event-stream", "Content_Type": "application/json"}


def tool_call(script):
    params = {"name": "exec_command", "arguments": {"cmd": script}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def events_of(response):
    with response:
        return [json.loads(line) for line in response if line.strip()]


def output_of(events):
    return b"".join(base64.b64decode(event["data"]) for event in events if event["type"] == "output")


class Tokens(World):
    def setUp(self):
        super().setUp()
        self.server = self.serve("--allow-image", "*")
        self.created = self.stockade("token", "create", "--session", "mine")
        self.token = self.created["token"]

    def test_a_sessions_token_reaches_nothing_else_by_any_route(self):
        server, token = self.server, self.token
        server.do("POST", "/v1/sessions", {"name": "other"})
        server.do("POST", "/v1/sessions/other/fork", {"name": "others-fork"})
        for session in ["other", "others-fork", "default"]:
            start = {"cmd": "echo private >/tmp/file; sleep 600", "background": True}
            server.do("POST", f"/v1/sessions/{session}/jobs", start)
        before = self.stockade("sessions")["sessions"]
        # What the routes need in order to get as far as the session.
        bodies = {
            "mergeFork": {"fork": "mine"},
            "startJob": {"cmd": "touch ran"},
            "moveFile": {"from": "a", "to": "b"},
        }
        bodies |= {"resizeTerminal": {"rows": 9, "columns": 9}, "answerApproval": {"approve": True}}
        values = {"job_id": 1, "port": 80, "tool": "list_commands", "approval_id": "0"}
        others = [
            "other",
            "others-fork",
            "default",
            "missing",
            "..%2Fsessions%2Fother",
            "mine%2F..%2Fother",
            "Mine",
        ]
        tried = set()
        for path, methods in server.do("GET", "/v1/openapi.json")["paths"].items():
            for method, operation in methods.items():
                takes_path = any(
                    each["name"] == "path" and each["required"] for each in operation["parameters"]
                )
                for session in others if "{session}" in path else [""] * ("approvals" in path):
                    target = path.format(session=session, **values) + "?path=/tmp/file" * takes_path
                    refusal = server.refusal(
                        method.upper(), target, bodies.get(operation["operationId"]), token=token
                    )
                    self.assertEqual(
                        refusal, (404, "no_session") if session else (401, "unauthorized"), target
                    )
                    tried.add(operation["operationId"])
                self.assertIn(
                    operation["operationId"], tried | {"getServer", "listSessions", "createSession"}
                )

        for session in others:
            self.assertEqual(
                server.ask(
                    "POST", "/mcp", tool_call("touch ran"), token=token, Stockade_Session=session, **MCP
                )[0],
                403,
            )
        for new in [
            {},
            {"name": "other", "reuse": True},
            {"name": "mine", "reuse": True},
            {"image": "debian"},
        ]:
            self.assertEqual(server.refusal("POST", "/v1/sessions", new, token=token), (403, "not_permitted"))
        for route, body, refusal in [
            ("merge", {"fork": "others-fork"}, 404),
            ("fork", {"name": "next"}, 403),
        ]:
            self.assertEqual(server.ask("POST", f"/v1/sessions/mine/{route}", body, token=token)[0], refusal)
        for path, status in [("/metrics", 403), ("/api/overview", 401), ("/api/sessions/other/jobs/1", 401)]:
            self.assertEqual(server.ask("GET", path, token=token)[0], status)
        listed = server.do("GET", "/v1/sessions", token=token)["sessions"]
        self.assertEqual([each["name"] for each in listed], ["mine"])

        # Nor by its own session's files, which are all that its commands could see.
        state = self.home / ".local/state/stockade"
        (private,) = state.glob("workspaces/*/sessions/other/tmp/file")
        for path in [
            private,
            *state.glob("workspaces/*/tokens/*"),
            "/tmp/file",
            "/proc/self/mem",
            "/proc/1/environ",
        ]:
            self.assertIn(
                server.ask("GET", f"/v1/sessions/mine/file?path={path}", token=token)[0], (403, 404, 409)
            )
        without_bytes = [
            [{**each, "bytes": 0} for each in all] for all in (before, self.stockade("sessions")["sessions"])
        ]
        self.assertEqual(*without_bytes)
        self.assertEqual(os.listdir(self.workspace), [])

    def test_it_opens_its_forks_at_any_depth_and_at_mcp_too(self):
        self.stockade("--session", "mine", "fork", "child")
        self.stockade("--session", "child", "fork", "grandchild")
        self.stockade("drop", "child")
        with Sandbox(url=self.server.url, token=self.token) as box:
            box.write_text("/tmp/own", "mine\n")
            with box.fork() as fork:
                fork.write_text("made", "")
                self.assertEqual(box.merge(fork).changes.added, ["made"])
        self.assertEqual(self.sessions(), {"mine", "grandchild"})
        for headers, said in [({}, "mine"), ({"Stockade_Session": "grandchild"}, "No such file")]:
            answer = self.server.do(
                "POST", "/mcp", tool_call("cat /tmp/own"), token=self.token, **MCP, **headers
            )
            self.assertIn(said, answer["result"]["content"][0]["text"])

    def test_it_does_not_open_a_later_session_of_the_same_name(self):
        self.server.do("GET", "/v1/sessions/mine", token=self.token)
        self.stockade("drop", "mine")
        self.server.do("POST", "/v1/sessions", {"name": "mine"})
        self.assertEqual(
            self.server.refusal("GET", "/v1/sessions/mine", token=self.token), (404, "no_session")
        )
        self.assertEqual(self.server.ask("POST", "/mcp", tool_call("true"), token=self.token, **MCP)[0], 403)
        self.assertTrue(self.stockade("token", "ls")["tokens"][0]["session_dropped"])

    def test_it_is_stored_hashed_and_revoking_it_ends_its_streams_too(self):
        secret = self.token.rpartition("_")[2].encode()
        # Unlike a glob, grep goes on past what a supervisor removes meanwhile.
        search = ["grep", "--recursive", "--files-with-matches", "--fixed-strings", "-e"]
        found = (
            subprocess.run([*search, text, self.home], capture_output=True) for text in (secret, "version")
        )
        self.assertEqual([bool(each.stdout) for each in found], [False, True])
        self.assertEqual(
            self.server.refusal("GET", "/v1/server", token=self.token[:-1] + "x"), (401, "unauthorized")
        )
        everywhere = self.stockade("token", "create")["token"]
        with self.server.open(
            "POST", "/v1/sessions/mine/jobs", {"cmd": "sleep 600"}, token=self.token
        ) as stream:
            stream.readline()
            self.stockade("token", "revoke", self.created["id"])
            self.assertEqual(
                self.server.refusal("GET", "/v1/server", token=self.token), (401, "unauthorized")
            )
            self.assertRaises(http.client.IncompleteRead, stream.read)
        self.server.do("DELETE", "/v1/sessions/mine", token=everywhere)

    def test_revoking_it_fails_an_upload_that_is_under_way(self):
        def pieces():
            yield b"first"
            eventually(lambda: os.listdir(self.workspace), "the draft")
            self.stockade("token", "revoke", self.created["id"])

        refusal = self.server.refusal("PUT", "/v1/sessions/mine/file?path=late", pieces(), token=self.token)
        self.assertEqual((refusal, os.listdir(self.workspace)), ((401, "unauthorized"), []))

    def test_its_forks_do_not_outlast_its_session(self):
        self.server.do("POST", "/v1/sessions", {"name": "brief", "terms": {"ttl_ms": 600_000}})
        token = self.stockade("token", "create", "--session", "brief")["token"]
        for terms in [{}, {"ttl_ms": 9_000_000}]:
            fork = self.server.do("POST", "/v1/sessions/brief/fork", {"terms": terms}, token=token)
            self.assertEqual(fork["ttl_ms"], 600_000)


class Terms(World):
    def test_a_rule_gives_nothing_past_them_or_outside_the_workspace(self):
        data = self.home / "data"
        data.mkdir()
        rule = f'prefix = ["touch"]\ndecision = "allow"\npermissions = ["write:{data}"]\nescalate = true'
        self.configure(f'approvals = "never"\n[[rules]]\n{rule}')
        server = self.serve()
        with Sandbox(**server.options, allow=[]) as narrow, Sandbox(**server.options) as plain:
            narrow.exec(f"touch {data}/narrow")
            outside = {"sandbox_permissions": "require_escalated", "justification": "To try"}
            with self.assertRaisesRegex(NotPermitted, "outside the sandbox"):
                narrow.call("exec_command", {"cmd": f"touch {data}/escalated", **outside})
            plain.exec(f"touch {data}/borrowed", cwd="/tmp")
            plain.exec(f"touch {data}/plain")
        self.assertEqual(os.listdir(data), ["plain"])

    def test_a_dropped_sessions_name_does_not_come_to_mean_more_at_mcp(self):
        server = self.serve()
        server.do("POST", "/v1/sessions", {"name": "held", "terms": {"mode": "read-only"}})
        server.do("DELETE", "/v1/sessions/held")
        status, _ = server.ask("POST", "/mcp", tool_call("touch made"), Stockade_Session="held", **MCP)
        self.assertEqual((status, os.listdir(self.workspace)), (400, []))
        server.do("POST", "/v1/sessions", {"name": "held"})
        server.do("POST", "/mcp", tool_call("touch made"), Stockade_Session="held", **MCP)
        self.assertEqual(os.listdir(self.workspace), ["made"])

    def test_a_command_line_keeps_its_session_alive(self):
        server = self.serve()
        server.do("POST", "/v1/sessions", {"name": "typed", "terms": {"ttl_ms": 3000}})
        command = [BINARY, "--session", "typed", "run", "--", "cat"]
        with subprocess.Popen(command, cwd=self.workspace, stdin=subprocess.PIPE) as typed:
            server.do("POST", "/v1/sessions", {"name": "later", "terms": {"ttl_ms": 3500}})
            eventually(lambda: "later" not in self.sessions(), "the other's expiry")
        self.assertEqual(typed.returncode, 0)

    def test_a_request_can_narrow_the_policy_and_never_widen_it(self):
        (self.home / "data").mkdir()
        granted, other = f"write:{self.home}/data", "net:localhost:9"
        server = self.serve("--allow", granted, "--allow", other)
        for new in [{"mode": "full-access"}, {"allow": ["net:*"]}, {"allow": [f"{granted}/link"]}]:
            self.assertEqual(server.refusal("POST", "/v1/sessions", {"terms": new}), (403, "not_permitted"))
        self.assertEqual(server.refusal("POST", "/v1/sessions", {"image": "debian"}), (403, "not_permitted"))
        self.assertEqual(self.sessions(), set())

        def can_write(box, path):
            return (
                box.exec(["test", "-w", path]).exit_code == 0
                and box.exec(f"echo >{path}/file")
                and (path / "file").exists()
            )

        with Sandbox(**server.options, allow=[other]) as box:
            self.stockade("allow", granted)
            self.assertFalse(can_write(box, self.home / "data"))
        with Sandbox(**server.options, allow=[granted]) as box:
            self.assertTrue(can_write(box, self.home / "data"))

    def test_blanked_terms_do_not_widen_their_session(self):
        server = self.serve()
        server.do("POST", "/v1/sessions", {"name": "held", "terms": {"mode": "read-only"}})
        self.stockade("--session", "held", "run", "--detach", "--", "sleep", "600")
        (terms,) = self.home.glob(".local/state/stockade/workspaces/*/sessions/held/terms.json")
        for blank in [b"", bytes(300)]:
            terms.write_bytes(blank)
            command = [BINARY, "--json", "--session", "held", "run", "--", "touch", "made"]
            typed = subprocess.run(command, cwd=self.workspace, capture_output=True)
            self.assertEqual(json.loads(typed.stdout)["error"]["code"], "corrupt_record")
        self.assertEqual(os.listdir(self.workspace), [])
        server.stop()
        server.start()
        self.assertEqual(self.stockade("drop", "held")["dropped"], ["held"])

    def test_they_hold_at_every_door_in_forks_and_after_a_restart(self):
        (self.workspace / "private").write_text("private")
        server = self.serve()
        server.do(
            "POST", "/v1/sessions", {"name": "held", "terms": {"mode": "read-only", "deny": ["read:private"]}}
        )
        self.assertEqual(
            server.refusal("POST", "/v1/sessions/held/fork", {"terms": {"mode": "workspace"}})[0], 403
        )
        again = {"name": "held", "reuse": True, "terms": {"mode": "workspace"}}
        self.assertEqual(server.refusal("POST", "/v1/sessions", again), (409, "conflict"))
        self.stockade("--session", "held", "fork", "child")
        server.stop()
        server.start()
        script = "grep -c . private; touch made && echo made"
        for session in ["held", "child"]:
            over_mcp = server.do("POST", "/mcp", tool_call(script), Stockade_Session=session, **MCP)[
                "result"
            ]["content"][0]
            typed = subprocess.run(
                [BINARY, "--json", "--session", session, "run", "-c", script],
                cwd=self.workspace,
                capture_output=True,
            )
            for result in [
                server.do("POST", f"/v1/sessions/{session}/jobs", {"cmd": script})["result"],
                over_mcp,
                json.loads(typed.stdout),
            ]:
                self.assertIn("Read-only file system", result["text"])
                self.assertNotIn("[stdout]\n1", result["text"])
            status, answer = server.ask("PUT", f"/v1/sessions/{session}/file?path=made", b"x")
            self.assertEqual((status, answer["error"]["code"]), (403, "not_permitted"))
            self.assertIn("The mode is read-only", answer["error"]["message"])

    def test_a_session_expires_with_its_jobs_unless_a_request_is_using_it(self):
        server = self.serve()
        for name, terms in [("lasting", {}), ("busy", {"ttl_ms": 2000}), ("idle", {"ttl_ms": 2000})]:
            server.do("POST", "/v1/sessions", {"name": name, "terms": terms})
            if name == "busy":
                stream = server.open("POST", "/v1/sessions/busy/jobs", {"cmd": "cat", "open_stdin": True})
        server.do("POST", "/v1/sessions/idle/jobs", {"cmd": "sleep 600", "background": True})
        eventually(lambda: "idle" not in self.sessions(), "the expiry")
        self.assertEqual(self.sessions(), {"lasting", "busy"})
        self.assertEqual(
            server.refusal("POST", "/v1/sessions/idle/jobs", {"cmd": "true"}), (404, "no_session")
        )

        # With no server, `gc` sees to it.
        server.stop(signal.SIGKILL)
        stream.close()
        eventually(lambda: self.stockade("gc")["sessions"] == 1, "the other's expiry")
        self.assertEqual(self.sessions(), {"lasting"})


class Keys(World):
    def test_a_repeat_does_its_work_once_even_at_the_same_time_or_after_a_restart(self):
        server = self.serve()
        made = server.do("POST", "/v1/sessions", {}, Idempotency_Key="session")
        box = f"/v1/sessions/{made['name']}"
        requests = [
            ("POST", "/v1/sessions", {}),
            ("PUT", f"{box}/file?path=a", b"first\n"),
            ("POST", f"{box}/move", {"from": "a", "to": "b"}),
            ("POST", f"{box}/jobs", {"cmd": "echo second >>b; cat b"}),
            ("POST", f"{box}/fork", {}),
        ]
        answers = []
        for key, request in zip(["session", *"abcd"], requests, strict=True):
            with ThreadPoolExecutor() as pool:
                answers.append(
                    list(pool.map(lambda _, r=request, k=key: server.do(*r, Idempotency_Key=k), range(3)))
                )
        server.stop(signal.SIGKILL)
        server.start()
        for key, request, earlier in zip(["session", *"abcd"], requests, answers, strict=True):
            all = [*earlier, server.do(*request, Idempotency_Key=key)]
            self.assertEqual(
                len({json.dumps(each["result"]["job_id"] if "result" in each else each) for each in all}), 1
            )
        self.assertEqual(
            output_of(events_of(server.open(*requests[3], Idempotency_Key="c"))), b"first\nsecond\n"
        )
        self.assertEqual((os.listdir(self.workspace), len(self.sessions())), (["b"], 2))
        self.assertEqual((self.workspace / "b").read_text(), "first\nsecond\n")
        for key, route, body in [("b", "move", {"from": "b", "to": "c"}), ("c", "jobs", {"cmd": "true"})]:
            self.assertEqual(
                server.refusal("POST", f"{box}/{route}", body, Idempotency_Key=key), (409, "key_conflict")
            )

    def test_a_key_is_for_one_content_and_one_session_of_a_name(self):
        server, path = self.serve(), "/v1/sessions/box/file?path=a"
        for content in [b"first", b"again"]:
            server.do("POST", "/v1/sessions", {"name": "box"})
            server.do("PUT", path, content, Idempotency_Key="upload")
            self.assertEqual(
                server.refusal("PUT", path, b"other", Idempotency_Key="upload"), (409, "key_conflict")
            )
            self.assertEqual((self.workspace / "a").read_bytes(), content)
            for _ in range(2):
                server.do("DELETE", "/v1/sessions/box", Idempotency_Key=content.decode())


class Requests(World):
    def setUp(self):
        super().setUp()
        self.server = self.serve("--max-sessions", "2", "--max-jobs", "2")
        self.server.do("POST", "/v1/sessions", {"name": "box"})

    def test_each_limit_and_each_mistake_is_refused_with_its_fix(self):
        for _ in range(2):
            self.server.do("POST", "/v1/sessions/box/jobs", {"cmd": "sleep 600", "background": True})
        box = "/v1/sessions/box"
        for request, status, code, words in [
            (("POST", "/v1/sessions", {}), 429, "quota_exceeded", "--max-sessions"),
            (("POST", f"{box}/jobs", {"cmd": "true"}), 429, "too_many_jobs", "--max-jobs"),
            (("POST", f"{box}/jobs", {"command": "true"}), 400, "invalid_argument", "`cmd`"),
            (("POST", f"{box}/jobs", {"cmd": "true", "env": {"A": 1}}), 400, "invalid_argument", "env.A"),
            (("POST", f"{box}/jobs", ["true"]), 400, "invalid_argument", "JSON object"),
            (("POST", f"{box}/jobs", {"cmd": "true", "user": "web"}), 422, "unsupported", "use an image"),
            (("POST", f"{box}/jobs", b" " * (33 << 20)), 413, "too_large", "32 MiB"),
            (("POST", f"{box}/jobs/1/input", bytes(5 << 20)), 413, "too_large", "4 MiB"),
            (("POST", f"{box}/jobs/1/resize", {"rows": 9, "columns": 9}), 409, "conflict", "`terminal`"),
            (("GET", f"{box}/jobs/1/output?stdout=1"), 400, "invalid_argument", "only 0 bytes"),
            (("GET", f"{box}/jobs/9"), 404, "not_found", "Job 9"),
            (("GET", f"{box}/file?path=%FF"), 400, "invalid_argument", "UTF-8"),
            (("GET", f"{box}/ports/80"), 400, "invalid_argument", "Upgrade: tcp"),
            (("PATCH", box), 405, "invalid_argument", "Allow header"),
            (("GET", "/v1/nothing"), 404, "not_found", "openapi.json"),
        ]:
            answer = self.server.ask(*request)
            self.assertEqual((answer[0], answer[1]["error"]["code"]), (status, code), answer)
            self.assertIn(words, answer[1]["error"]["message"])
        self.assertEqual(self.server.refusal("GET", box, token=CONSOLE_TOKEN), (401, "unauthorized"))
        self.assertEqual(self.server.refusal("GET", box, Host="other.example"), (403, "not_permitted"))

    def test_an_upload_that_is_cut_off_or_too_large_leaves_the_file_as_it_was(self):
        (self.workspace / "file").write_text("old")
        head = "PUT /v1/sessions/box/file?path=file HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Authorization: Bearer {TOKEN}\r\n"
        with socket.create_connection(("127.0.0.1", self.server.port), PATIENCE) as client:
            client.sendall(f"{head}Content-Length: 100\r\n\r\nhalf".encode())
            eventually(lambda: len(os.listdir(self.workspace)) == 2, "the draft")
        eventually(lambda: os.listdir(self.workspace) == ["file"], "the draft's removal")
        with socket.create_connection(("127.0.0.1", self.server.port), PATIENCE) as client:
            client.sendall(f"{head}Content-Length: {65 << 30}\r\n\r\n".encode())
            self.assertIn(b" 413 ", client.recv(100))
        self.configure('limits.file_size = "1MiB"')
        self.assertEqual(
            self.server.refusal("PUT", "/v1/sessions/box/file?path=file", bytes(2 << 20)), (413, "too_large")
        )
        self.assertEqual(
            (os.listdir(self.workspace), (self.workspace / "file").read_text()), (["file"], "old")
        )

    def test_a_closed_connection_stops_the_job_only_if_that_was_asked_for(self):
        for stops in [False, True]:
            with self.server.open(
                "POST", "/v1/sessions/box/jobs", {"cmd": "yes", "stop_on_disconnect": stops}
            ) as stream:
                stream.readline()
        self.assertEqual(self.server.do("POST", "/v1/sessions/box/jobs/2/wait")["status"], "canceled")
        self.assertEqual(self.server.do("GET", "/v1/sessions/box/jobs/1")["status"], "running")
        self.server.do("POST", "/v1/sessions/box/jobs/1/stop")


class Listeners(World):
    def test_tls_is_for_every_route_and_its_key_is_hidden_from_commands(self):
        server = self.serve(tls=True)
        self.assertTrue(server.url.startswith("https://"))
        said = server.do("POST", "/mcp", tool_call(f"cat {server.key_file} {server.ca_file}"), **MCP)[
            "result"
        ]["content"][0]["text"]
        self.assertEqual(("BEGIN CERTIFICATE" in said, "PRIVATE KEY" in said), (True, False))
        with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as plain:
            plain.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            self.assertNotIn(b"HTTP", plain.recv(100))
        swapped = [
            BINARY,
            "serve",
            "--listen",
            "0",
            "--tls-cert",
            server.ca_file,
            "--tls-key",
            server.ca_file,
        ]
        self.assertIn(b"--tls-key", subprocess.run(swapped, cwd=self.workspace, capture_output=True).stderr)

    def test_a_unix_socket_is_the_users_own_and_is_replaced_only_if_its_server_is_dead(self):
        path = self.home / "api.sock"
        server = self.serve(listen=f"unix:{path}")
        self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o600)
        second = subprocess.run(
            [BINARY, "serve", "--listen", server.url], cwd=self.workspace, capture_output=True
        )
        self.assertIn(b"Cannot listen", second.stderr)
        with Sandbox(**server.options) as box:
            server.stop(signal.SIGKILL)
            server.start(server.url)
            self.assertEqual(box.exec("echo hello").stdout, "hello\n")
        self.assertEqual((server.stop(), path.exists()), (0, False))
