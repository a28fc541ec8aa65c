"""Someone who follows a page: an ordinary user, who types each of its commands into one shell."""

import os
import re
import shlex
import signal
import subprocess

from .pages import fenced
from .place import Place

NOBODY = 65534
SHOWN_HOME = "/home/you"
END = "\x1e"
# What differs from run to run: a duration, a size, or a time.
VARYING = r"\b[\d.]+ ?(?:ms|s|[KMG]iB)\b|\b\d{4}-\d\d-\d\dT[\d:]+Z"
ID = r"\b(?:[0-9a-f]{12}|[0-9a-f]{10})\b"


def commands(transcript):
    """Each command, which a backslash continues, and the output that is shown for it."""
    assert transcript.startswith("$ "), transcript
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", transcript, re.M)


def pattern(shown):
    """A line of `...` stands for any lines. Each id is a group."""
    stands_for = {r"^\.\.\.\n": r"(?:.*\n)*?", VARYING: f"(?:{VARYING})", ID: f"({ID})"}
    parts = re.split(f"({'|'.join(stands_for)})", shown, flags=re.M)
    return "".join(
        next((wide for kind, wide in stands_for.items() if re.fullmatch(kind, part)), re.escape(part))
        for part in parts
    )


class Reader(Place):
    def open_shell(self):
        """The home is the reader's from here on."""
        user = {}
        if os.getuid() == 0:
            self.succeed("chown", "-R", f"{NOBODY}:{NOBODY}", self.home)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        options = {"env": self.env, "cwd": self.workspace, "text": True, "start_new_session": True}
        self.shell = self.enterContext(
            subprocess.Popen(["bash", "-o", "pipefail"], **pipes, **options, **user)
        )
        self.addCleanup(os.killpg, self.shell.pid, signal.SIGKILL)
        self.addCleanup(self.type, "stockade stop --all")
        # The real id behind each one that the page shows.
        self.ids = {}

    def type(self, command):
        """Returns what it printed, and its exit code."""
        command = re.sub(ID, lambda shown: self.ids.get(shown[0], shown[0]), command)
        print(f"eval {shlex.quote(command)} </dev/null; echo {END}$?", file=self.shell.stdin, flush=True)
        printed = ""
        for line in self.shell.stdout:
            output, has_ended, code = line.partition(END)
            printed += output
            if has_ended:
                return printed.replace(str(self.home), SHOWN_HOME), int(code)
        self.fail(f"The shell has ended, at {command}:\n{printed}")

    def assert_succeeds(self, command):
        printed, code = self.type(command)
        self.assertEqual(code, 0, f"{command}\n{printed}")
        return printed

    def assert_transcript(self, transcript):
        for command, shown in commands(transcript):
            printed, code = self.type(command)
            report = f"\n$ {command}\nThe page shows:\n{shown}It exited with {code}, and printed:\n{printed}"
            # A page cannot show whether output ends in blank lines.
            match = re.fullmatch(pattern(shown) + r"\n*", printed + "\n")
            self.assertTrue(match, report)
            self.assertTrue(code == 0 or re.search(r"^stockade: .*denied", shown, re.M), report)
            self.ids.update(zip(re.findall(ID, shown), match.groups(), strict=True))

    def follow(self, markdown):
        """Runs scripts and transcripts, and saves settings in the file that their first line names."""
        found = fenced(markdown)
        self.assertTrue(found)
        for language, text in found:
            if language == "console":
                self.assert_transcript(text)
            elif language == "sh":
                self.assert_succeeds(f"bash -ec {shlex.quote(text)}")
            else:
                self.assertEqual(language, "toml")
                self.assert_succeeds(f"printf %s {shlex.quote(text)} >{re.match('# (.*)', text)[1]}")
