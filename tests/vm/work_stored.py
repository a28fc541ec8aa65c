"""What Stockade keeps for its user: stored files, images, grants, rules and tokens."""

from machine import Line
from piece import Piece, numbers

# Makes the archive $name.tar, with a layer that has a shell and one that has a file of its own.
BUILD_IMAGE = """cd ../images;
[ -e base ] || { mkdir -p root/bin; cp /bin/busybox root/bin; ln -s busybox root/bin/sh;
    tar -cf base -C root .; sha256sum base >base.sum; };
seq 3000 >$name; tar -cf own $name;
printf '{"architecture":"amd64","os":"linux","rootfs":{"diff_ids":["sha256:%.64s","sha256:%.64s"]}}'
    "$(<base.sum)" "$(sha256sum own)" >config.json;
echo '[{"Config":"config.json","Layers":["base","own"]}]' >manifest.json;
tar -cf $name.tar manifest.json config.json base own""".replace("\n", " ")


class Stored(Piece):
    """The file is whole or not there."""

    def do(self, line: Line) -> None:
        line.run(f"(seq 2000; echo {self.name}) | stockade store put - {self.name}")
        self.note("put", {})

    def check(self, line: Line) -> str:
        if all(each["path"] != self.name for each in line.stockade("store", "ls")["files"]):
            assert not self.has("put"), "the file is lost"
            return "absent"
        assert line.run(f"stockade store get {self.name}") == f"{numbers(2000)}{self.name}\n"
        return "whole"


class Image(Piece):
    """An image that is listed is whole, whether it was pulled or committed."""

    def prepare(self) -> str:
        return f"(name={self.name}; {BUILD_IMAGE})"

    def do(self, line: Line) -> None:
        archive = f"docker-archive:/home/cuts/images/{self.name}.tar"
        self.note("pull", line.stockade("image", "pull", archive))
        flags = ["--session", self.name, "--image", archive]
        request = {"cmd": f"/bin/busybox cp /{self.name} /committed", "wait_mode": "completion"}
        self.note("job", line.call("exec_command", request, *flags), "completed")
        self.note("commit", line.stockade("--session", self.name, "image", "commit", self.name))

    def check(self, line: Line) -> str:
        listed = [each["reference"] for each in line.stockade("image", "ls")["images"]]
        listed = [each for each in listed if self.name in each]
        assert len(listed) >= self.has("pull") + self.has("commit"), listed
        sessions = {each["name"]: each for each in line.stockade("sessions")["sessions"]}
        assert sessions.get(self.name, {}).get("image") or not self.has("job"), sessions
        # Without the archive, only what is stored can answer.
        line.run(f"rm ../images/{self.name}.tar")
        for reference in listed:
            files = [f"/{self.name}"] + ["/committed"] * ("archive" not in reference)
            script = f"stockade --session probe --image {reference} run -- /bin/busybox cat {' '.join(files)}"
            assert line.run(script) == numbers(3000) * len(files), reference
            line.run(f"stockade drop probe && stockade image rm {reference}")
        if self.name in sessions:
            line.stockade("drop", self.name)
        return f"{len(listed)} listed"


class Grant(Piece):
    """What was saved stays, and what was forgotten does not come back."""

    def do(self, line: Line) -> None:
        self.is_forgotten = self.random.random() < 0.5
        self.note("save", line.stockade("allow", f"write:/home/cuts/images/{self.name}-folder"))
        if self.is_forgotten:
            self.note(
                "forget", line.stockade("allow", "--forget", f"write:/home/cuts/images/{self.name}-folder")
            )

    def listing(self, line: Line) -> tuple[str, str]:
        """The text of all that are saved, and what it would hold of this one."""
        return line.run("stockade allow"), self.name

    def check(self, line: Line) -> str:
        if not self.has("save"):
            return "unacknowledged"
        text, own = self.listing(line)
        assert own in text or self.is_forgotten, f"it is lost: {text}"
        assert own not in text or not self.has("forget"), f"it has come back: {text}"
        return "there" if own in text else "gone"


class Token(Grant):
    def do(self, line: Line) -> None:
        self.is_forgotten = self.random.random() < 0.5
        token = self.note("save", line.stockade("token", "create"))
        if self.is_forgotten:
            self.note("forget", line.stockade("token", "revoke", token["id"]))

    def listing(self, line: Line) -> tuple[str, str]:
        return line.run("stockade token ls"), self.acknowledged["save"]["id"]


class Rule(Grant):
    is_forgotten = False

    def do(self, line: Line) -> None:
        request = {
            "cmd": f"touch ../guarded/{self.name}",
            "permissions": ["write:../guarded"],
            "justification": "-",
        }
        question = line.call("exec_command", request | {"yield_time_ms": 1})
        self.note("save", line.stockade("approve", "--always", question["approval_id"]))

    def listing(self, line: Line) -> tuple[str, str]:
        return line.run("stockade rules"), self.name
