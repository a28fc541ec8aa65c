"""Flows on three workers, with the real Temporal and a real bucket."""

import base64
import hashlib
import json
import re
import signal
import subprocess
import threading
import time
import unittest
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from campaign import campaign
from machines import Fleet, User, over_items
from services import HOST, KEY, wait_for

GIT = "git -c user.name=test -c user.email=test@example.com"
REQUEST = """curl -s -o /dev/null -w '%{http_code} ' -H x-amz-content-sha256:UNSIGNED-PAYLOAD \
    --aws-sigv4 aws:amz:us-east-1:s3 -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \
    $AWS_ENDPOINT_URL/bucket/fleet/default/flows/"""


def setUpModule():
    global fleet, workers
    # So that a short run has to renew its history too.
    fleet = Fleet("limit.historyCount.suggestContinueAsNew=100")
    unittest.addModuleCleanup(fleet.close)
    workers = fleet.add_workers(3)


def sleepers():
    return subprocess.run(["pgrep", "-cxf", "sleep 4711"], capture_output=True, text=True).stdout.strip()


def commands_then_answer(prompt, results, _):
    return (
        results[-1].rsplit("\n", 1)[-1] or "done"
        if results
        else ("exec_command", {"cmd": prompt.split("\n\n")[0]})
    )


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.user = User(fleet)
        fleet.model.play(commands_then_answer)

    def assert_completed(self, report):
        self.assertEqual((report["status"], report["exit"]), ("completed", 0), report)

    def assert_refused(self, result, cause):
        self.assertEqual(result["status"], "refused", result)
        self.assertIn(cause, result["error"]["message"])

    def hold_model(self):
        """Returns an event for the first request's arrival, and one that lets the model reply."""
        asked, may_reply = threading.Event(), threading.Event()
        self.addCleanup(may_reply.set)
        fleet.model.play(lambda *request: (asked.set(), may_reply.wait(), commands_then_answer(*request))[2])
        return asked, may_reply


class Results(Case):
    def test_the_report_and_the_files_are_those_of_one_machine(self):
        steps = (
            over_items(
                3,
                "prompt = 'mkdir -p out; cat old >out/{{item}}'\ntools = ['exec_command']\n"
                "fork = true\nverify = ['file: out/{{item}}']",
            )
            + """[[steps]]\nname = 'shape'\nneeds = ['item']
            run = '''set -e; ./tool; rm -r gone old; mkdir old; ln -s out link; chmod +x out/1
                mkdir -p build storage; echo b >build/b; cat out/* >storage/all'''
            [[steps]]\nname = 'later'\nneeds = ['shape']\nattempts = 2
            run = 'cat build/b link/2; test old -nt tool && date -r tool +%Y'
            [[steps]]\nname = 'broken'\nrun = 'echo no'\noutput = 'json'
            [[steps]]\nname = 'never'\nneeds = ['broken']\nprompt = 'x'"""
        )

        def outcome(run):
            user = User(fleet)
            user.shell(
                "mkdir -p gone/deep; echo a >old; echo build >.gitignore; echo 'echo ran' >tool\n"
                "chmod +x tool; touch -d 2001-06-01 tool; git init -q"
            )
            user.write_flow(steps)
            report = run(user)
            files = user.shell(
                r"find . -name .git -prune -o -name build -prune -o -printf '%p %y %m %l\n' | sort;"
                "cat out/* storage/all"
            )
            stored = user.shell("stockade --json store ls")
            for step in report["steps"]:
                for task in [step, *step.get("items", [])]:
                    # These hold times and paths, as a tool's result does.
                    task.update(
                        notes=None, cost_usd=task["cost_usd"] > 0, usage=task["usage"]["output_tokens"]
                    )
            return user, report, (report["steps"], report["exit"], files, '"step":"shape"' in stored)

        fleet.model.play(lambda prompt, results, _: "done" if results else ("exec_command", {"cmd": prompt}))
        user, report, on_workers = outcome(lambda user: user.run())
        self.assertEqual(round(report["cost_usd"] * 1e6), fleet.model.billed)
        self.assertEqual(
            on_workers, outcome(lambda user: user.stockade("flow", "run", "../flow.toml", LLM=KEY))[2]
        )
        self.assertEqual(
            [step["status"] for step in report["steps"]], ["completed"] * 4 + ["failed", "skipped"]
        )
        self.assertEqual(report["steps"][3]["conclusion"], "b\na\n2001")

        # What a merge leaves behind is kept, and the merge is one change.
        self.assertIn(f"the fork {user.forks()[0]} is kept: build.", report["notes"][-1])
        self.assertEqual(user.shell(f"stockade --session {user.forks()[0]} run -- cat build/b"), "b\n")
        self.assertEqual(user.shell("stockade undo >&2; ls"), "gone\nold\ntool\n")
        events = [json.loads(line)["event"] for line in Path(report["trace"]).read_text().splitlines()]
        self.assertEqual((events.count("tool_call"), events.count("agent_started")), (3, 2))

    def test_a_conflict_goes_back_to_the_model_and_unmerged_work_can_be_merged_later(self):
        both = threading.Barrier(2)

        def script(prompt, results, body):
            if len(body["messages"]) == 3:
                both.wait(60)
            is_told = body["messages"][-1]["role"] == "user"
            return (
                ("exec_command", {"cmd": f"echo {prompt} >>log; sed -i s/line{prompt}/done/ text"})
                if is_told
                else "ok"
            )

        fleet.model.play(script)
        self.user.shell(r"touch log; printf 'line1\n\n\nline2\n' >text")
        failing = "[[steps]]\nname = 'fails'\nneeds = ['item']\nrun = 'echo half >half; false'\n"
        later = "[[steps]]\nname = 'later'\nneeds = ['item']\nrun = 'echo end >>log'"
        self.user.write_flow(
            over_items(2, "prompt = '{{item}}'\ntools = ['exec_command']\nretries = 1") + failing + later
        )
        _, items, fails, _ = self.user.run()["steps"]
        self.assertEqual(items["status"], "completed", items)
        self.assertEqual(self.user.shell("sort log; cat text; ls"), "1\n2\nend\ndone\n\n\ndone\nlog\ntext\n")
        self.assertIn("meanwhile: log.", json.dumps(fleet.model.requests[-1][2]).replace("\\n", "."))

        (conflicted,) = [fork for item in items["items"] for fork in item.get("kept_forks", [])]
        self.assertEqual(self.user.forks(), sorted([conflicted, *fails["kept_forks"]]))
        self.assertEqual(self.user.stockade("merge", conflicted, "--check")["conflicts"], ["log"])
        changes = self.user.stockade("merge", *fails["kept_forks"])["changes"]
        self.assertEqual((changes["added"], changes.get("modified", [])), (["half"], []))

    def test_commits_arrive_as_a_branch(self):
        self.user.shell(f"git init -q; {GIT} commit -q --allow-empty -m first")
        self.user.write_flow(
            f"[[steps]]\nname = 's'\nrun = 'touch new; git add new; {GIT} commit -qm second'"
        )
        self.assert_completed(self.user.run())
        self.assertEqual(
            self.user.shell("git log --format=%s --branches=stockade; git status -s"),
            "second\nfirst\n?? new\n",
        )

    def test_the_run_outlasts_its_terminal_and_spares_the_users_edits(self):
        asked, may_reply = self.hold_model()
        self.user.shell(r"printf 'a\n\n\nb\n' >text")
        self.user.write_flow(
            "[[steps]]\nname = 's'\nprompt = 'sed -i s/a/theirs/ text'\ntools = ['exec_command']"
        )
        following = self.user.submit()
        self.assertTrue(asked.wait(60))
        run = wait_for("its id", lambda: re.search(r"flow status (\S+)`", self.user.said()))[1]
        following.kill()
        following.communicate()
        self.assert_refused(
            self.user.stockade("flow", "run", "../flow.toml", "--resume", LLM=KEY), "has not been collected"
        )
        self.user.shell("sed -i s/b/mine/ text")
        may_reply.set()
        reports = [
            self.user.result(each) for each in [self.user.start("flow", "status", run) for _ in range(2)]
        ]
        self.assert_completed(reports[0])
        self.assertEqual(reports[0], reports[1])
        self.assertEqual((self.user.shell("cat text"), self.user.forks()), ("theirs\n\n\nmine\n", []))

    def test_the_console_follows_a_run_that_no_terminal_does(self):
        asked, may_reply = self.hold_model()
        self.user.write_flow("[[steps]]\nname = 's'\nprompt = 'true'\ntools = ['exec_command']")
        run = self.user.run("--detach")["run"]
        server = self.user.start("serve", "--listen", "0")
        self.addCleanup(lambda: (server.kill(), server.communicate()))
        page, token = json.loads(server.stdout.readline())["console"].split("#token=")

        def shown(status):
            request = Request(f"{page}api/runs/{run}", headers={"Authorization": f"Bearer {token}"})
            with build_opener(ProxyHandler({})).open(request) as response:
                steps = json.load(response)
            return [row["status"] for row in steps["rows"]] == [status] and steps

        self.assertTrue(asked.wait(60))
        running = wait_for("the step to show", lambda: shown("running"))
        self.assertEqual((running["run"]["status"], running["remote"]["has_ended"]), ("submitted", False))
        may_reply.set()
        ended = wait_for("its end to show", lambda: shown("completed"))
        self.assertEqual((ended["remote"]["has_ended"], ended["rows"][0]["jobs"][0][0]), (True, None))
        report = self.user.stockade("flow", "status", run)
        collected = shown("completed")
        self.assertEqual((collected["run"]["status"], collected["remote"]), ("completed", None))
        self.assertEqual([each["run"]["spent_usd"] for each in (ended, collected)], [report["cost_usd"]] * 2)

    def test_results_that_conflict_with_the_users_edits_stay_in_their_fork(self):
        self.user.write_flow("[[steps]]\nname = 's'\nrun = 'echo theirs >file'")
        run = self.user.run("--detach")["run"]
        self.user.shell("echo mine >file")
        report = self.user.stockade("flow", "status", run)
        self.assertEqual(
            (report["status"], report["exit"], report["kept_forks"]), ("failed", 1, self.user.forks())
        )
        self.assertEqual(
            self.user.shell(f"cat file; stockade --session {self.user.forks()[0]} run -- cat file"),
            "mine\ntheirs\n",
        )
        # Its step counts as completed, so a resume would pass without the files.
        self.assert_refused(self.user.run("--resume"), "which is not merged")
        self.user.stockade("merge", *report["kept_forks"], "--prefer", "fork")
        self.assert_completed(self.user.run("--resume"))

    def test_results_come_in_a_new_fork_if_their_own_was_dropped(self):
        self.user.write_flow("[[steps]]\nname = 's'\nrun = 'echo theirs >file'")
        run = self.user.run("--detach")["run"]
        self.user.shell(f"stockade drop {self.user.forks()[0]}; echo mine >file")
        report = self.user.stockade("flow", "status", run)
        (fork,) = self.user.forks()
        self.assertEqual((report["status"], report["kept_forks"]), ("failed", [fork]))
        self.assertEqual(
            self.user.shell(f"cat file; stockade --session {fork} run cat file"), "mine\ntheirs\n"
        )

    def test_ignored_storage_is_stored_and_neither_a_cache_nor_a_closed_file_is_in_the_way(self):
        self.user.shell(r"git init -q; printf 'storage\n__pycache__\n' >.gitignore")
        closed = "mkdir -p __pycache__/a; touch __pycache__/a/b; chmod 0 __pycache__/a/b __pycache__/a"
        # Enough for every worker to get one, and so also an ordinary user's.
        self.user.write_flow(over_items(12, f"run = '{closed}'"), "parallel = 12")
        self.assert_completed(self.user.run())
        self.assertEqual(self.user.forks(), [])
        self.user.write_flow("[[steps]]\nname = 's'\nrun = 'mkdir storage; echo out >storage/out'")
        self.assert_completed(self.user.run())
        self.assertEqual(self.user.shell("stockade store pull >&2; cat storage/out"), "out\n")

    def test_a_worker_fetches_each_file_once(self):
        self.user.shell("head -c 3000 /dev/urandom >data")
        name = hashlib.sha256((self.user.workspace / "data").read_bytes()).hexdigest()
        self.user.write_flow(over_items(9, "run = 'sha256sum <data | cut -c-64'"))
        for _ in range(2):
            self.assertEqual(self.user.run()["steps"][1]["data"], [name] * 9)
        requests = [request for request in fleet.relay.requests if request[2] == name]
        self.assertEqual(
            (len(set(requests)), [verb for _, verb, _ in requests].count("PUT")), (len(requests), 1)
        )


class Policy(Case):
    def test_no_secret_travels_and_no_value_is_in_the_history(self):
        self.user.configure("deny = ['read:private', 'write:tests']")
        self.user.shell("mkdir private tests; echo hidden-text >private/file; echo shown-text >tests/file")
        self.user.shell("git init -q; git remote add origin https://me:the-remotes-token@git.test/a")
        probes = "cat private/* tests/*; echo changed >tests/file; env; ls -R ../..; cat /proc/*/environ"
        probes += " ~/login"
        self.user.write_flow(f"[[steps]]\nname = 's'\nprompt = '{probes}'\ntools = ['exec_command']")
        fleet.model.play(
            lambda prompt, results, _: (
                f"answer-text {KEY}"
                if results
                else ("exec_command", {"cmd": prompt, "max_output_tokens": 9000})
            )
        )
        fleet.relay.sent = bytearray()
        report = self.user.run(USERS_TOKEN="the-users-own-token")
        sent, fleet.relay.sent = bytes(fleet.relay.sent), None
        self.assert_completed(report)
        self.assertEqual(self.user.shell("cat tests/file"), "shown-text\n")
        _, authorization, body = fleet.model.requests[-1]
        self.assertEqual(authorization, f"Bearer {KEY}")
        seen = body["messages"][-1]["content"]
        self.assertIn("shown-text", seen)
        self.assertNotIn("/cache", seen)
        for secret in [
            "hidden-text",
            "the-remotes-token",
            "the-workers-login",
            KEY,
            "the-users-own-token",
            self.user.env["AWS_SECRET_ACCESS_KEY"],
        ]:
            self.assertNotIn(secret, seen + json.dumps(report) + sent.decode(errors="replace"))
        self.assertIn(b"answer-text", sent)

        (execution,) = wait_for("its listing", lambda: fleet.temporal.executions(report["run"]))
        history = json.dumps(fleet.temporal.history(execution))
        payloads = b"".join(
            base64.b64decode(data) for data in re.findall(r'"data": "([^"]*)"', history)
        ).decode(errors="replace")
        self.assertIn('"Done"', payloads)
        for value in [KEY, "answer-text", "shown-text", "private/file"]:
            self.assertNotIn(value, history + payloads)

    def test_a_repository_that_tracks_a_hidden_file_stays_behind(self):
        self.user.configure("deny = ['read:config/keys']")
        self.user.shell(
            f"mkdir config; echo hidden-text >config/keys; git init -q; git add .; {GIT} commit -qm all"
        )
        self.user.write_flow("[[steps]]\nname = 's'\nrun = 'git show HEAD:config/keys; ls -A'")
        report = self.user.run()
        self.assertEqual(report["steps"][0]["conclusion"], "config")
        self.assertIn("track a file that is hidden, so the workers lack them: .git.", report["notes"][0])

    def test_a_flow_gets_no_more_than_the_worker_allows(self):
        step, server = (
            "[[steps]]\nname = 's'\nprompt = 'true'\n",
            f"mcp = ['m']\n[mcp.m]\nurl = '{fleet.model.url}/mcp'\n",
        )
        for steps, model, cause in [
            (
                step,
                "key_env = 'AWS_SECRET_ACCESS_KEY'",
                f"--allow-server AWS_SECRET_ACCESS_KEY@{fleet.model.url}`",
            ),
            (
                step + server + "headers = { X = '${AWS_SECRET_ACCESS_KEY}' }",
                "",
                "may not send AWS_SECRET_ACCESS_KEY",
            ),
            (
                step + server.replace(fleet.model.url, f"http://{HOST}:9") + "headers = { X = '${LLM}' }",
                "",
                "may not send LLM",
            ),
            (step + "image = 'oci:/nonexistent:latest'", "", "this worker does not allow the image"),
            (
                step + "mcp = ['m']\n[mcp.m]\ncommand = ['true']\npermissions = ['secret:LLM']",
                "",
                "the MCP server m failed",
            ),
        ]:
            with self.subTest(cause):
                self.user.write_flow(steps.replace("prompt", "timeout = '2s'\nprompt"), model=model)
                self.assertIn(cause, self.user.run()["steps"][0]["error"])
        self.assertEqual(fleet.model.requests, [])

        # Neither the user's own mode nor the workspace's file widens it.
        self.user.shell("echo 'mode = \"full-access\"' >stockade.toml; stockade trust >&2")
        self.user.write_flow(f"[[steps]]\nname = 's'\nrun = 'touch {fleet.folder}/escaped'")
        self.assertEqual(self.user.run()["status"], "failed")
        self.assertFalse((fleet.folder / "escaped").exists())


class Trouble(Case):
    def test_a_stop_ends_the_jobs_everywhere_and_a_resume_does_the_rest(self):
        steps = over_items(15, "run = 'touch item-{{item}}; test -e go || test {{item}} = 1 || sleep 4711'")
        self.user.write_flow(steps, "budget_usd = 0\nparallel = 14")
        following = self.user.submit()
        wait_for("a job in every slot", lambda: sleepers() == "12")
        run = re.search(r"flow status (\S+)`", self.user.said())[1]
        report = self.user.stockade("flow", "stop", run)
        self.assertEqual((sleepers(), report["exit"], self.user.result(following)["exit"]), ("0", 0, 1))
        statuses = sorted(item["status"] for item in report["steps"][1]["items"])
        self.assertEqual(statuses, ["completed"] + ["failed"] * 12 + ["skipped"] * 2)
        self.assertEqual((self.user.shell("ls"), len(self.user.forks())), ("item-1\n", 12))

        self.user.shell("touch go; rm item-1")
        self.assert_completed(self.user.run("--resume"))
        self.assertEqual(self.user.shell("ls item-* | wc -l"), "14\n")

    def test_what_is_unreachable_is_named_and_nothing_is_left(self):
        self.user.write_flow("[[steps]]\nname = 's'\nprompt = 'true'")
        users = [self.user, User(fleet), User(fleet)]
        for user in users[1:]:
            user.write_flow("[[steps]]\nname = 's'\nprompt = 'true'")
        tries = [
            (
                users[0].submit(TEMPORAL_ADDRESS=f"{HOST}:9"),
                f"Temporal at {HOST}:9/default cannot be reached",
            ),
            (
                users[1].submit(AWS_ENDPOINT_URL=f"http://{HOST}:9"),
                "The store s3://bucket/fleet/default failed",
            ),
            (users[2].submit("--queue", "other"), "No worker is listening on the queue other"),
        ]
        for user, (process, cause) in zip(users, tries, strict=True):
            self.assert_refused(user.result(process), cause)
            self.assertEqual(
                (user.forks(), list(user.home.glob(".local/state/stockade/workspaces/*/runs/*"))), ([], [])
            )
        self.assertEqual(fleet.model.requests, [])

    def test_a_run_waits_for_the_bucket_and_repeats_nothing(self):
        asked, may_reply = self.hold_model()
        self.user.write_flow(
            "[[steps]]\nname = 's'\ntimeout = '5s'\nprompt = 'touch made'\ntools = ['exec_command']"
        )
        following = self.user.submit()
        self.assertTrue(asked.wait(60))
        began, fleet.relay.is_cut = time.monotonic(), True
        try:
            may_reply.set()
            wait_for("the news", lambda: "The store s3://bucket/fleet/default failed" in self.user.said())
            # The wait does not count towards its timeout.
            time.sleep(max(0, began + 6 - time.monotonic()))
            self.assertEqual(len(fleet.model.requests), 1)
        finally:
            fleet.relay.is_cut = False
        self.assert_completed(self.user.result(following))
        self.assertEqual((len(fleet.model.requests), self.user.shell("ls")), (2, "made\n"))

    def terminate_in_second_step(self):
        asked, _ = self.hold_model()
        self.user.write_flow(
            "[[steps]]\nname = 'a'\nrun = 'touch a'\n[[steps]]\nname = 'b'\nneeds = ['a']\nprompt = 'true'"
        )
        run = self.user.run("--detach")["run"]
        self.assertTrue(asked.wait(60))
        (execution,) = wait_for("its listing", lambda: fleet.temporal.executions(run))
        fleet.temporal.ask("workflow", "terminate", "-w", execution["execution"]["workflowId"])
        return run, execution["execution"]["workflowId"]

    def assert_collected(self, run, cause):
        report = self.user.stockade("flow", "status", run)
        self.assertIn(cause, report["steps"][1]["error"])
        self.assertGreaterEqual(report["cost_usd"] * 1e6, fleet.model.billed)
        self.assertEqual(self.user.shell("ls"), "a\n")

    def test_a_terminated_workflow_still_gives_what_it_had_done_and_spent(self):
        self.assert_collected(self.terminate_in_second_step()[0], "was terminated")

    def test_an_outcome_that_cannot_be_read_fails_only_its_task(self):
        run, workflow = self.terminate_in_second_step()
        month = time.strftime("%Y-%m", time.gmtime())
        self.user.shell(f"{REQUEST}{month}/runs/{workflow}/2/outcome.{'0' * 64}.9 -X PUT -d x")
        self.assert_collected(run, "its outcome cannot be read")

    def test_a_dead_workers_spending_counts_against_the_budget(self):
        asked, may_reply = self.hold_model()
        # It pays for one request at its worst, and not for two.
        self.user.write_flow("[[steps]]\nname = 's'\nprompt = 'true'", "budget_usd = 0.0022")
        following = self.user.submit("--worker-timeout", "5s")
        self.assertTrue(asked.wait(60))
        (worker,) = [each for each in workers if each.address == fleet.model.requests[0][0]]
        worker.stop(signal.SIGKILL)
        may_reply.set()
        worker.start()
        report = self.user.result(following)
        worker.await_start()
        self.assertIn("out of budget", report["steps"][0]["error"])
        self.assertEqual(len(fleet.model.requests), 1)
        self.assertTrue(fleet.model.billed <= report["cost_usd"] * 1e6 <= 2200, report)

    def test_a_worker_that_is_started_again_ends_the_jobs_that_it_had_left(self):
        self.user.write_flow("[[steps]]\nname = 's'\nrun = 'pwd; test -e ~/restarted || sleep 4711'")
        following = self.user.submit("--worker-timeout", "5s")
        wait_for("its job", lambda: sleepers() == "1")
        for worker in workers:
            worker.stop(signal.SIGKILL)
            (worker.home / "restarted").touch()
        self.assertEqual(sleepers(), "1")
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.await_start()
        self.assertEqual(sleepers(), "0")
        step = self.user.result(following)["steps"][0]
        self.assertEqual((step["status"], "try number" in step["notes"][0]), ("completed", True))

        (worker,) = [each for each in workers if step["conclusion"].startswith(f"{each.home}/")]
        self.assertEqual(worker.stop(signal.SIGTERM), 0)
        self.assertEqual(list(worker.home.glob(".local/state/stockade/workspaces/*/layers/[0-9]*")), [])
        self.assertFalse(Path(step["conclusion"]).exists())
        worker.start()
        worker.await_start()

    def test_each_result_is_there_once_after_a_kill_and_a_restart_of_temporal(self):
        report = campaign(fleet, workers, 72, ["kill", "restart"], seed=1)
        wait_for("a second history", lambda: len(fleet.temporal.executions(report["run"])) > 1)
        # Whoever follows the run must find its head from a history's first instant.
        latest = max(fleet.temporal.executions(report["run"]), key=lambda each: each["startTime"])
        self.assertIn(
            "progress",
            fleet.temporal.history(latest)[0]["workflowExecutionStartedEventAttributes"]["memo"]["fields"],
        )

    def test_gc_removes_a_past_month_unless_a_run_of_it_is_open(self):
        keys = [
            "2020-01/content/a",
            "2020-02/content/a",
            "2020-02/open/run",
            "2999-01/content/a",
            "1-others/a",
        ]
        self.user.shell("; ".join(f"{REQUEST}{key} -X PUT -d x" for key in keys) + "; stockade gc")
        self.assertEqual(self.user.shell("; ".join(REQUEST + key for key in keys)), "404 200 200 200 200 ")
