"""One boot of the virtual machine, and the serial lines over which it takes commands."""

import json
import shlex
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SEPARATOR = b"\x1e"
PATIENCE_SECONDS = 600


class PowerCut(Exception):
    """The machine was gone before it had answered."""


@dataclass
class Answer:
    out: str
    err: str
    status: int


class Line:
    """Runs one script at a time, as an ordinary user, in the workspace."""

    def __init__(self, end: socket.socket):
        end.settimeout(PATIENCE_SECONDS)
        self.end, self.unread = end, b""
        self.on_answer: Callable[[], None] = lambda: None

    def field(self) -> str:
        while SEPARATOR not in self.unread:
            try:
                more = self.end.recv(1 << 16)
            except ConnectionError:
                more = b""
            if not more:
                raise PowerCut
            self.unread += more
        field, self.unread = self.unread.split(SEPARATOR, 1)
        return field.decode(errors="replace")

    def attempt(self, script: str) -> Answer:
        try:
            self.end.sendall(script.encode() + b"\n")
        except ConnectionError:
            raise PowerCut from None
        answer = Answer(self.field(), self.field(), int(self.field()))
        self.on_answer()
        return answer

    def run(self, script: str) -> str:
        answer = self.attempt(script)
        assert answer.status == 0, (script, answer)
        return answer.out

    def stockade(self, *arguments: object) -> dict:
        """For what must succeed."""
        return json.loads(self.run(shlex.join(["stockade", "--json", *map(str, arguments)])))

    def call(self, tool: str, arguments: dict, *flags: str) -> dict:
        """A refusal is a result too."""
        return self.stockade(*flags, "call", tool, json.dumps(arguments))


class Machine:
    def __init__(self, folder: Path, variables: dict[str, object]):
        self.console = folder / "console"
        pairs = [socket.socketpair() for _ in range(3)]
        settings = " ".join(f"{name}={value}" for name, value in variables.items())
        command = "qemu-system-x86_64 -m 1024 -smp 2 -display none -no-reboot -nic none -vga none".split()
        command += ["-kernel", "vmlinuz", "-initrd", "initrd", "-serial", "file:console"]
        command += ["-append", f"console=ttyS0 loglevel=1 panic=-1 {settings}"]
        command += [
            "-drive",
            "file=disk,format=raw,if=none,id=home",
            "-device",
            "nvme,drive=home,serial=home",
        ]
        guests = [guest.fileno() for _, guest in pairs]
        for guest in guests:
            command += ["-chardev", f"socket,id=line{guest},fd={guest}", "-serial", f"chardev:line{guest}"]
        self.qemu = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, pass_fds=guests)
        self.lines = [Line(host) for host, _ in pairs]
        for _, guest in pairs:
            guest.close()

    def await_boot(self) -> None:
        for line in self.lines:
            line.field()

    def cut_power(self) -> None:
        """All that the guest's kernel had not yet handed to its disk is lost."""
        self.qemu.kill()
        self.qemu.wait()


def new_disk(folder: Path) -> None:
    (folder / "disk").unlink(missing_ok=True)
    subprocess.run(
        ["/usr/sbin/mke2fs", "-q", "-t", "ext4", folder / "disk", "1G"], check=True, capture_output=True
    )
