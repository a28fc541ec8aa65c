"""Jobs, and what is promised of each kind."""

import json

from machine import Line
from piece import Piece, numbers


class Keyed(Piece):
    """Runs at most once, and its result stays."""

    def request(self, folder: str = "marks") -> dict:
        # The mark is synced, so that a second run would show.
        mark = f"{folder}/{self.name}"
        return {
            "cmd": f"echo >>{mark}; sync {mark}; cat /proc/sys/kernel/random/uuid",
            "wait_mode": "completion",
        }

    def do(self, line: Line) -> None:
        self.note("job", line.call("exec_command", self.request() | {"key": self.name}), "completed")

    def check(self, line: Line) -> str:
        again = line.call("exec_command", self.request() | {"key": self.name})
        runs = line.attempt(f"cat marks/{self.name}").out.count("\n")
        if self.has("job"):
            assert all(
                again.get(field) == self.acknowledged["job"][field] for field in ["job_id", "stdout"]
            ), again
        assert (again["status"], runs) in [("completed", 1), ("unknown", 0), ("unknown", 1)], (runs, again)
        assert again["status"] == "completed" or not self.has("job"), again
        return again["status"]


class Approved(Keyed):
    """The question, the answer and its line in the audit log stay, and the approval runs one job."""

    access: dict = {"permissions": ["write:../guarded"]}

    def ask(self, line: Line) -> dict:
        request = {"cmd": self.request("../guarded")["cmd"], "justification": "-", "yield_time_ms": 1}
        return line.call("exec_command", request | self.access)

    def do(self, line: Line) -> None:
        question = self.note("question", self.ask(line), "pending_approval")
        self.note("approval", line.stockade("approve", question["approval_id"]))
        self.note("job", line.stockade("wait", self.note("start", self.ask(line))["job_id"]), "completed")

    def check(self, line: Line) -> str:
        if not self.has("question"):
            return "unasked"
        approval = self.acknowledged["question"]["approval_id"]
        logged = [
            json.loads(each) for each in line.attempt(f"stockade audit | grep {approval}").out.splitlines()
        ]
        has_run = line.attempt(f"test -e ../guarded/{self.name}").status == 0
        assert any(each["event"] == "decision" for each in logged) or not self.has("approval"), logged
        if has_run and "sandbox_permissions" in self.access:
            assert any(each.get("job_id") for each in logged), f"it ran unconfined, and the log has {logged}"

        again = self.ask(line)
        if again["status"] == "running":
            line.stockade("wait", again["job_id"])
        if again["status"] == "pending_approval":
            # The question still waits, or a job has spent its approval and this is a new one.
            records = "~/.local/state/stockade/workspaces/*/sessions/default/jobs/*/record.json"
            is_spent = line.attempt(f"grep -q {self.name} {records}").status == 0
            assert is_spent if again["approval_id"] != approval else not self.has("approval"), again
        runs = line.attempt(f"cat ../guarded/{self.name}").out.count("\n")
        assert runs == 1 or runs == 0 and not self.has("job"), (runs, again)
        if self.has("start"):
            kept = line.call("read_output", {"job_id": self.acknowledged["start"]["job_id"]})
            assert kept["status"] in ["completed", "unknown"], kept
            assert not self.has("job") or kept.get("stdout") == self.acknowledged["job"]["stdout"], kept
        return again["status"]


class Unconfined(Approved):
    """It has not run without its line in the audit log."""

    access = {"sandbox_permissions": "require_escalated"}


class Plain(Piece):
    """Nothing of it is synced. It may be lost, wholly or in part, and then must not pass as whole."""

    def do(self, line: Line) -> None:
        self.count = self.random.choice([3, 300, 3000])
        # With a process left over, the record is stored before the output's length is known.
        script = f"seq {self.count}" + self.random.choice(["", "", "; sleep 600 &"])
        mode = self.random.choice(["workspace", "workspace", "full-access"])
        request = {"cmd": script, "wait_mode": "completion", "max_output_tokens": 100}
        self.note("job", line.call("exec_command", request, "--mode", mode), "completed")

    def check(self, line: Line) -> str:
        if not self.has("job"):
            return "unacknowledged"
        job = self.acknowledged["job"]["job_id"]
        result = line.call("read_output", {"job_id": job, "max_output_tokens": 100})
        if result["status"] == "refused":
            assert result["error"]["code"] in ["not_found", "corrupt_record"], result
            return "lost"
        if result["status"] == "unknown":
            return "unknown"
        assert result["status"] == "completed", result
        logs = line.attempt(f"stockade logs {job}")
        if logs.out == numbers(self.count):
            return "whole"
        assert "power cut" in result["text"] and logs.err, f"it passes as whole: {result} {logs}"
        return "damaged, and says so"


class Long(Piece):
    """A job that outlives its call is synced. One that was cut off is `unknown`."""

    def do(self, line: Line) -> None:
        seconds = self.random.choice([1, 1, 600])
        request = {"cmd": f"seq 2000; read -t {seconds}; seq 5", "background": True, "max_output_tokens": 100}
        job = self.note("start", line.call("exec_command", request))["job_id"]
        # The sync comes once the first call has left, and so before a second is answered.
        self.note("second call", line.call("write_stdin", {"job_id": job, "yield_time_ms": 1}))
        if seconds == 1:
            self.note("end", line.stockade("wait", job), "completed")

    def check(self, line: Line) -> str:
        if self.acknowledged.get("start", {}).get("status") != "running" or not self.has("second call"):
            return "unacknowledged"
        job = self.acknowledged["start"]["job_id"]
        result = line.call("read_output", {"job_id": job, "max_output_tokens": 100})
        assert result["status"] == "completed" or result["status"] == "unknown" and not self.has("end"), (
            result
        )
        if result["status"] == "completed":
            assert line.run(f"stockade logs {job}") == numbers(2000) + numbers(5), result
        return result["status"]
