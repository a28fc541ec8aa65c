"""A scratch home and workspace, servers in them, and raw requests."""

import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import unittest
from contextlib import suppress
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).parents[1]))
from shipping.place import processes_of, scratch_folder  # noqa: E402

BINARY = os.environ["STOCKADE_TEST_BINARY"]
IMAGES = os.environ.get("STOCKADE_TEST_IMAGES")
TOKEN, CONSOLE_TOKEN = "the-token-of-the-program", "the-token-of-the-person"
PATIENCE = 60
REPOSITORY = Path(__file__).resolve().parents[2]


def eventually(look, what):
    """For what nothing announces."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


def make_certificate(folder):
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=test",
    ]
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run(
        ["openssl", *request, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


def install_typescript_sdk(home):
    """Returns a folder in which `stockade` and the checkout's other packages can be imported."""
    modules = home / "program/node_modules"
    modules.mkdir(parents=True)
    (modules / "stockade").symlink_to(REPOSITORY / "sdk/typescript")
    for each in (REPOSITORY / "node_modules").iterdir():
        (modules / each.name).symlink_to(each)
    return modules.parent


class World(unittest.TestCase):
    """The SDK starts its server with this process's environment, which is replaced meanwhile."""

    def setUp(self):
        self.home = self.enterContext(scratch_folder())
        self.workspace = self.home / "workspace"
        self.workspace.mkdir()
        env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "STOCKADE_BINARY": BINARY}
        self.enterContext(
            mock.patch.dict(os.environ, env | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}, clear=True)
        )

    def configure(self, text):
        file = self.home / ".config/stockade/config.toml"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def stockade(self, *arguments):
        return json.loads(subprocess.check_output([BINARY, "--json", *arguments], cwd=self.workspace))

    def sessions(self):
        return {each["name"] for each in self.stockade("sessions")["sessions"]} - {"default"}

    def processes(self):
        return processes_of(self.home)

    def serve(self, *flags, tls=False, listen="0"):
        served = Served(self, flags, tls, listen)
        self.addCleanup(served.stop)
        return served


class Served:
    def __init__(self, world, flags, tls, listen):
        self.ca_file = None
        if tls:
            self.ca_file, self.key_file = make_certificate(world.home)
            flags = [*flags, "--tls-cert", self.ca_file, "--tls-key", self.key_file]
        self.command = [BINARY, "serve", "--json", "-C", world.workspace, *flags]
        self.start(listen)

    def start(self, listen=None):
        env = {**os.environ, "STOCKADE_TOKEN": TOKEN, "STOCKADE_CONSOLE_TOKEN": CONSOLE_TOKEN}
        command = [*self.command, "--listen", listen or str(self.port)]
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with self.process.stdout as printed:
            self.url = json.loads(printed.readline())["url"]
        self.port = None if self.url.startswith("unix:") else int(self.url.rpartition(":")[2])

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    @property
    def options(self):
        return {"url": self.url, "token": TOKEN, "ca_file": self.ca_file}

    def open(self, method, path, body=None, token=TOKEN, **headers):
        if self.ca_file:
            context = ssl.create_default_context(cafile=self.ca_file)
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=PATIENCE, context=context
            )
        else:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        headers = {"Connection": "close", "Authorization": f"Bearer {token}"} | {
            name.replace("_", "-"): value for name, value in headers.items()
        }
        connection.request(method, path, json.dumps(body) if isinstance(body, dict | list) else body, headers)
        return connection.getresponse()

    def ask(self, method, path, body=None, **more):
        """Returns the status, and the body as JSON: for a stream, its last line."""
        with self.open(method, path, body, **more) as response:
            text = response.read()
        is_json = "json" in response.getheader("content-type", "")
        return response.status, json.loads(text.splitlines()[-1]) if is_json else text

    def do(self, *request, **more):
        status, answer = self.ask(*request, **more)
        assert status == 200, answer
        return answer

    def refusal(self, *request, **more):
        status, answer = self.ask(*request, **more)
        return status, answer["error"]["code"]


class Cutter:
    """A relay to a server, which can break its connections as a network would."""

    def __init__(self, world, served):
        self.listener, self.port = socket.create_server(("127.0.0.1", 0)), served.port
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        # The next answer that holds these bytes is lost with its connection.
        self.cut_at, self.cuts = [], 0
        world.addCleanup(self.listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with self.listener, suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                for ends in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, sink, is_answer):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                if is_answer and self.cut_at and self.cut_at[0] in data:
                    self.cuts += 1
                    del self.cut_at[0]
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
