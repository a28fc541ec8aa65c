"""The user's machine and the workers'. Each has its own home and state folder, and a worker its network."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from services import HOST, KEY, Model, Relay, Temporal, wait_for

sys.path.append(str(Path(__file__).parents[1]))
from shipping.place import scratch_folder  # noqa: E402

STOCKADE = Path(os.environ["STOCKADE_TEST_PROGRAMS"]) / "stockade"
numbers = itertools.count(1)


def ip(*arguments, inside=()):
    subprocess.run([*inside, "ip", *arguments], check=True)


class Fleet:
    def __init__(self, *temporal_settings):
        self.scratch = contextlib.ExitStack()
        self.folder = self.scratch.enter_context(scratch_folder())
        ip("address", "replace", f"{HOST}/32", "dev", "lo")
        self.temporal, self.relay, self.model = Temporal(self.folder, *temporal_settings), Relay(), Model()
        self.workers = []

    def add_workers(self, count, *flags):
        added = [Worker(self, flags) for _ in range(count)]
        self.workers += added
        for worker in added:
            worker.await_start()
        return added

    def close(self):
        for worker in self.workers:
            worker.stop(signal.SIGKILL)
        self.temporal.kill()
        self.scratch.close()


class Machine:
    def __init__(self, fleet):
        self.fleet, self.number = fleet, next(numbers)
        self.home = fleet.folder / f"machine-{self.number}"
        (self.home / ".config/stockade").mkdir(parents=True)
        self.configure()
        self.env = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        self.env |= {"HOME": str(self.home), "PATH": f"{STOCKADE.parent}:/usr/bin:/bin"}
        self.env |= {"AWS_ENDPOINT_URL": fleet.relay.url, "TEMPORAL_ADDRESS": fleet.temporal.address}

    def configure(self, settings=""):
        (self.home / ".config/stockade/config.toml").write_text(
            f"{settings}\n[store]\nurl = 's3://bucket/fleet'"
        )


class Worker(Machine):
    def __init__(self, fleet, flags):
        super().__init__(fleet)
        self.flags, self.address, self.log = flags, f"10.77.{self.number}.2", self.home / "log"
        (self.home / "login").write_text("the-workers-login")
        self.env |= {"LLM": KEY, "AWS_SHARED_CREDENTIALS_FILE": str(self.home / "login")}
        self.network = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.network.stdout.readline()
        self.inside, self.link = ["nsenter", "--net", "--target", str(self.network.pid)], f"to-{self.number}"
        ip(
            "link",
            "add",
            self.link,
            "up",
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            str(self.network.pid),
        )
        ip("address", "add", f"10.77.{self.number}.1/24", "dev", self.link)
        ip("address", "add", f"{self.address}/24", "dev", "eth0", inside=self.inside)
        ip("link", "set", "eth0", "up", inside=self.inside)
        ip("route", "add", HOST, "via", f"10.77.{self.number}.1", inside=self.inside)
        self.start()

    def start(self):
        # Every other one is an ordinary user's.
        user = ["unshare", "--map-user", "1000", "--map-group", "1000"] if self.number % 2 else []
        command = [
            *self.inside,
            *user,
            STOCKADE,
            "worker",
            "--allow-server",
            f"LLM@{self.fleet.model.url}",
            *self.flags,
        ]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.home, stdin=subprocess.DEVNULL, stderr=log
            )

    def await_start(self):
        wait_for("a worker", lambda: "Serving" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self, how):
        self.process.send_signal(how)
        return self.process.wait(60)


class User(Machine):
    def __init__(self, fleet):
        super().__init__(fleet)
        self.workspace = self.home / "project"
        self.workspace.mkdir()

    def write_flow(self, steps, top="budget_usd = 1", model="key_env = 'LLM'"):
        price = f"{{ input = {Model.PRICE['input']}, output = {Model.PRICE['output']} }}"
        model += f"\napi = 'openai'\nname = 'm'\nbase_url = '{self.fleet.model.url}'"
        model += f"\nprice = {price}\nmax_output_tokens = 200"
        (self.home / "flow.toml").write_text(f"{top}\n[model]\n{model}\n{steps}")

    def start(self, *arguments, **env):
        """What it says beside its result goes to `self.said()`."""
        with (self.home / "log").open("w") as log:
            options = {
                "cwd": self.workspace,
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": log,
            }
            return subprocess.Popen(
                [STOCKADE, "--json", *arguments], env=self.env | env, text=True, **options
            )

    def said(self):
        return (self.home / "log").read_text()

    def result(self, process, seconds=120):
        printed = process.communicate(timeout=seconds)[0]
        assert printed, self.said()
        return json.loads(printed) | {"exit": process.returncode}

    def stockade(self, *arguments, **env):
        return self.result(self.start(*arguments, **env))

    def submit(self, *flags, **env):
        return self.start("flow", "run", "../flow.toml", "--temporal", *flags, **env)

    def run(self, *flags, **env):
        return self.result(self.submit(*flags, **env))

    def shell(self, script):
        done = subprocess.run(
            ["bash", "-ec", script], env=self.env, cwd=self.workspace, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def forks(self):
        return sorted(each["name"] for each in self.stockade("sessions")["sessions"] if each["parent"])


def over_items(count, settings):
    return f"""[[steps]]\nname = 'list'\nrun = 'echo "[$(seq -s, {count})]"'\noutput = 'json'
        [[steps]]\nname = 'item'\neach = 'list'\n{settings}\n"""
