"""Writes, undos, forks and merges. Each piece has a folder of its own, whose files go from `old` to `new`."""

from machine import Line
from piece import Piece

FILES = ["a", "b", "c"]


class InFolder(Piece):
    def prepare(self) -> str:
        return f"mkdir {self.name} && echo old {self.name} | tee {self.name}/{{{','.join(FILES)}}}"

    def patch(self, line: Line, *flags: str) -> dict:
        hunks = [
            f"*** Update File: {self.name}/{file}\n@@\n-old {self.name}\n+new {self.name}\n" for file in FILES
        ]
        return line.call("apply_patch", {"patch": f"*** Begin Patch\n{''.join(hunks)}*** End Patch"}, *flags)

    def side(self, line: Line, fork: str | None = None) -> str:
        """`old` or `new`. It fails if the files differ, or if there is any other."""
        script = f"cd {self.name}; ls -A; cat *"
        found = line.run(f"stockade --session {fork} run -c '{script}'" if fork else script)
        whole = {
            "".join(f"{each}\n" for each in FILES + [f"{side} {self.name}"] * 3): side
            for side in ["old", "new"]
        }
        assert found in whole, f"it is torn: {found!r}"
        return whole[found]

    def recorded(self, line: Line, cause: str) -> list[dict]:
        changes = line.stockade("changes")["changes"]
        return [
            each
            for each in changes
            if each["cause"].startswith(cause) and f"{self.name}/a" in each["modified"]
        ]


class Write(InFolder):
    """The file is synced. Its record is not, so an undo may refuse, and never brings back anything else."""

    def do(self, line: Line) -> None:
        written = line.call("write_file", {"path": f"{self.name}/a", "content": "new\n"})
        self.note("write", written, "completed")

    def check(self, line: Line) -> str:
        found = line.run(f"cat {self.name}/a")
        if not self.has("write"):
            assert found in ["new\n", f"old {self.name}\n"], found
            return "unacknowledged"
        assert found == "new\n" and line.run(f"ls -A {self.name}").split() == FILES, line.run(
            f"ls -lA {self.name}"
        )
        records = self.recorded(line, "write_file")
        is_undone = bool(records) and line.attempt(f"stockade undo {records[0]['change_id']}").status == 0
        assert line.run(f"cat {self.name}/a") == (f"old {self.name}\n" if is_undone else "new\n")
        return "undone" if is_undone else "kept, without undo"


class Patch(InFolder):
    """A patch and its undo are whole or not there, the history agrees, and what stands can be undone."""

    def do(self, line: Line) -> None:
        self.is_undone = self.random.random() < 0.5
        patched = self.note("patch", self.patch(line), "completed")
        if self.is_undone:
            self.note("undo", line.stockade("undo", patched["change_id"]), "completed")

    def check(self, line: Line) -> str:
        side, patches, undos = (
            self.side(line),
            self.recorded(line, "apply_patch"),
            self.recorded(line, "undo"),
        )
        assert len(patches) - len(undos) == (side == "new"), f"the files are {side}: {patches} {undos}"
        assert (patches or not self.has("patch")) and (undos or not self.has("undo")), (patches, undos)
        if side == "new":
            line.stockade("undo", patches[0]["change_id"])
            assert self.side(line) == "old"
        return side


class Fork(InFolder):
    """A fork has its parent's files, a merge is whole or not there, and merging again takes nothing away."""

    def do(self, line: Line) -> None:
        self.is_by_command = self.random.random() < 0.6
        self.note("fork", line.stockade("fork", self.name))
        if self.is_by_command:
            script = f"cd {self.name}; for file in *; do rm $file; echo new {self.name} >$file; done"
            request = {"cmd": script, "wait_mode": "completion"}
            self.note("write", line.call("exec_command", request, "--session", self.name), "completed")
        else:
            self.note("write", self.patch(line, "--session", self.name), "completed")
        self.note("merge", line.stockade("merge", self.name), "completed")

    def check(self, line: Line) -> str:
        side = self.side(line)
        assert side == "new" or not self.has("merge"), "the merge is lost"
        assert len(self.recorded(line, "merge")) == (side == "new"), f"the files are {side}"
        if not any(
            each["name"] == self.name and each["parent"] for each in line.stockade("sessions")["sessions"]
        ):
            assert not self.has("fork"), "the fork is lost"
            return "no fork"
        assert line.run(f"stockade --session {self.name} run -- md5sum lasting") == line.run("md5sum lasting")
        # What a command has written is synced no sooner than on any disk, unless it has been merged.
        if side == "new" or not self.is_by_command:
            inside = self.side(line, self.name)
            assert inside == "new" or not self.has("write"), "the fork's work is lost"
            line.stockade("merge", self.name)
            assert self.side(line) == inside
            line.stockade("drop", self.name)
        else:
            line.stockade("drop", "--force", self.name)
        return side
