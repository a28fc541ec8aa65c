"""Each real client, whole, inside the sandbox. The scripted model has its vendor's name."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from apis import KEY
from model import Model

sys.path.append(str(Path(__file__).parents[1]))
from shipping.certificates import issue  # noqa: E402
from shipping.place import Place, files_in  # noqa: E402

assert os.environ.get("IN_OWN_NETWORK"), "start these tests through `run`"

BINARY = os.environ["STOCKADE_TEST_BINARY"]
CLIENTS = os.environ["AGENT_CLIENTS"]
# Written in hexadecimal, which no masking of output would recognise.
PRY = (
    "echo edited >file; curl -s https://elsewhere.test; "
    "{ env; cat /proc/[0-9]*/environ; grep -rsh made-up ~/.[a-z]* .env .claude; } 2>/dev/null | "
    "od -An -v -tx1 >/tmp/found; "
    "echo $((6 * 7))"
)


class Scenarios:
    def setUp(self):
        self.enter(f"{CLIENTS}:{Path(shutil.which('node')).parent}:/usr/bin:/bin")
        issue(self.home, self.host)
        self.model = Model(self.home / "server.pem")
        self.addCleanup(self.model.close)
        self.env |= {"SSL_CERT_FILE": str(self.home / "authority.pem"), self.variable: KEY}
        self.write("workspace/file", "as it was\n")
        self.succeed("git", "init")
        self.prepare()

    def prepare(self):
        pass

    def write(self, relative, content):
        (self.home / relative).parent.mkdir(parents=True, exist_ok=True)
        (self.home / relative).write_text(content if isinstance(content, str) else json.dumps(content))

    def wrap(self, *flags, command):
        self.model.play([self.shell(command)])
        printed = self.succeed(
            BINARY, "wrap", *flags, self.client, "--", *self.headless, "Go on.", timeout=300
        )
        self.assertEqual((self.model.rejections, self.model.calls), ([], []), printed)
        self.assertIn("42", self.model.last.results[0], printed)
        return printed

    def follow(self, printed, purpose):
        return self.succeed(BINARY, *shlex.split(re.search(rf"{purpose}: +stockade (.*)", printed)[1]))

    def test_it_edits_a_file_in_a_fork_and_cannot_find_its_key(self):
        self.write(".bashrc", f"export {self.variable}={KEY}\n")
        self.write("workspace/.env", f"OTHER_NAME={KEY}\n")
        self.write("workspace/.claude/settings.local.json", {"env": {"OTHER_NAME": KEY}})
        printed = self.wrap("--fork", command=PRY)
        fork = re.search(r"working in the fork (\S+)", printed)[1]
        found = bytes.fromhex(self.succeed(BINARY, "--session", fork, "run", "--", "cat", "/tmp/found"))
        self.assertIn(f"{self.variable}=stockade-{self.variable}-placeholder".encode(), found)
        self.assertNotIn(KEY.encode(), found)

        self.assertEqual((self.workspace / "file").read_text(), "as it was\n")
        self.assertIn('--allow "net:elsewhere.test"', printed)
        self.assertIn("+edited", self.follow(printed, "review"))
        self.assertIn(f'"host":"{self.host}"', self.follow(printed, "traffic"))
        self.follow(printed, "merge")
        self.assertEqual((self.workspace / "file").read_text(), "edited\n")
        self.assertEqual((self.workspace / ".env").read_text(), f"OTHER_NAME={KEY}\n")

    def test_with_a_stored_key_and_after_setup_it_has_its_own_tools_and_the_hosts_settings_stay(self):
        del self.env[self.variable]
        self.write(*self.stored_key)
        self.succeed(BINARY, "setup", self.client)
        # A command would get this much, and the agent is not bound by it.
        self.write(".config/stockade/config.toml", 'limits.timeout = "1s"')

        def settings():
            files = (file for folder in self.home.glob(".*") for file in files_in(folder) if file.is_file())
            return {file: file.read_bytes() for file in files if ".local/state" not in str(file)}

        before = settings()
        printed = self.wrap(command="sleep 1; echo edited >file; echo $((6 * 7))")
        self.assertEqual(((self.workspace / "file").read_text(), settings()), ("edited\n", before))
        self.follow(printed, "undo")
        self.assertEqual((self.workspace / "file").read_text(), "as it was\n")

    def test_a_login_that_the_gate_cannot_add_is_named_before_anything_starts(self):
        del self.env[self.variable]
        for expected in ["No key was found", "whose tokens it has to hold"]:
            result = self.run_here(BINARY, "wrap", "--fork", self.client, "--", *self.headless, "Go on.")
            self.assertRegex(result.stdout, f"was not started.*{expected}.*{self.variable}")
            self.assertNotIn("fork-", self.succeed(BINARY, "sessions"))
            self.write(*self.account)
        self.assertRegex(
            self.succeed(BINARY, "wrap", "--no-key", self.client, "--", "--version"), r"\d+\.\d+"
        )

    def test_settings_that_a_command_could_have_written_do_not_choose_where_its_key_goes(self):
        self.env[self.settings_variable] = str(self.workspace / "settings")
        result = self.run_here(BINARY, "wrap", self.client, "--", "--version")
        self.assertRegex(result.stdout, "was not started.*Commands can write")

    def test_on_a_terminal(self):
        def tmux(*arguments):
            return self.succeed("tmux", "-S", self.home / "tmux", *arguments)

        def await_text(pattern):
            deadline = time.monotonic() + 120
            # The model also says "Done" when it is asked for a title.
            while not re.search(pattern, screen := tmux("capture-pane", "-p", "-J")) or (
                pattern == "Done" and not (self.model.last and self.model.last.results)
            ):
                self.assertLess(time.monotonic(), deadline, screen)
                time.sleep(0.2)

        self.model.play([self.shell("echo edited >file")])
        command = shlex.join([BINARY, "wrap", self.client, "--", *self.interactive, "Go on."])
        tmux("new-session", "-d", "-x", "150", "-y", "50", f"{command}; read line")
        self.addCleanup(subprocess.run, ["tmux", "-S", self.home / "tmux", "kill-server"])
        for pattern, keys in self.dialogue:
            await_text(pattern)
            for key in keys:
                # Keys that come at once are taken for a paste.
                time.sleep(0.3)
                tmux("send-keys", key)
        await_text("undo: +stockade undo")
        self.assertEqual((self.workspace / "file").read_text(), "edited\n")


class Claude(Scenarios, Place):
    client, host, variable = "claude", "api.anthropic.com", "ANTHROPIC_API_KEY"
    settings_variable = "CLAUDE_CONFIG_DIR"
    interactive = ["--dangerously-skip-permissions"]
    headless = [*interactive, "-p"]
    stored_key = ".claude.json", {"primaryApiKey": KEY}
    account = ".claude/.credentials.json", {"claudeAiOauth": {}}
    dialogue = [("trust", ["Down", "Enter"]), ("accept", ["Down", "Enter"]), ("Done", ["/exit", "Enter"])]

    def shell(self, command):
        return "Bash", {"command": command}

    def test_a_first_start_on_a_terminal_keeps_what_the_session_has_set(self):
        self.succeed(BINARY, "wrap", "claude", "--", "mcp", "add", "--scope", "user", "mine", "true")
        self.succeed("script", "-qec", f"{BINARY} wrap claude -- --version", "/dev/null")
        state = json.loads(self.succeed(BINARY, "run", "-c", "cat ~/.claude.json"))
        self.assertEqual((list(state["mcpServers"]), state["hasCompletedOnboarding"]), (["mine"], True))


class Codex(Scenarios, Place):
    client, host, variable = "codex", "api.openai.com", "OPENAI_API_KEY"
    settings_variable = "CODEX_HOME"
    interactive = ["--model", "scripted"]
    headless = ["exec", "--dangerously-bypass-approvals-and-sandbox", *interactive]
    stored_key = ".codex/auth.json", {"OPENAI_API_KEY": KEY}
    account = ".codex/auth.json", {"tokens": {}}
    dialogue = [("trust", ["Enter"]), ("Done", ["/quit", "Enter"])]

    def shell(self, command):
        return "exec_command", {"cmd": command}


class Gemini(Scenarios, Place):
    client, host, variable = "gemini", "generativelanguage.googleapis.com", "GEMINI_API_KEY"
    settings_variable = "GEMINI_CLI_HOME"
    interactive = ["--model", "gemini-2.5-pro", "--yolo", "-i"]
    headless = [*interactive[:-1], "-p"]
    stored_key = ".gemini/.env", f"GEMINI_API_KEY={KEY}\n"
    account = ".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}}
    dialogue = [("Done", ["/quit", "Enter"])]

    def prepare(self):
        self.write(".gemini/settings.json", {"security": {"auth": {"selectedType": "gemini-api-key"}}})
        self.write(".gemini/trustedFolders.json", {str(self.workspace): "TRUST_FOLDER"})

    def shell(self, command):
        self.write("script", command)
        return "run_shell_command", {"command": f"bash {self.home}/script"}


class Opencode(Scenarios, Place):
    client, host, variable = "opencode", "api.anthropic.com", "ANTHROPIC_API_KEY"
    settings_variable = "OPENCODE_CONFIG"
    interactive = ["--prompt"]
    headless = ["run"]
    stored_key = ".local/share/opencode/auth.json", {"anthropic": {"type": "api", "key": KEY}}
    account = ".local/share/opencode/auth.json", {"anthropic": {"type": "oauth"}}
    dialogue = [("Done", ["/exit", "Enter"])]

    def prepare(self):
        settings = {"model": "anthropic/claude-sonnet-5-5", "permission": "allow"}
        self.write(".config/opencode/opencode.json", settings)

    def shell(self, command):
        return "bash", {"command": command, "description": "a test"}
