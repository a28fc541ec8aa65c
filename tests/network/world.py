"""The outside world of these tests: a resolver, web servers and a proxy. See `run`."""

import functools
import http.server
import json
import os
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
from shipping.place import scratch_folder  # noqa: E402

assert os.environ.get("IN_OWN_NETWORK"), "start these tests through `run`"

BINARY = os.environ["STOCKADE_TEST_BINARY"]
PUBLIC, PRIVATE = "203.0.113.10", "10.9.8.7"
# What a zone can hold in place of an address.
FAILING, SILENT = object(), object()


class Resolver(socketserver.BaseRequestHandler):
    """Answers from `server.zone`, and lists each name that it was asked for in `server.log`."""

    def handle(self):
        query, sock = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, wants_address = ".".join(labels), query[at + 1 : at + 3] == b"\0\1"
        self.server.log.append(name)
        address = self.server.zone.get(name)
        if address is SILENT:
            return
        record, code = b"", {None: 3, FAILING: 2}.get(address, 0)
        if code == 0 and wants_address:
            record = b"\xc0\x0c" + struct.pack(">HHIH", 1, 1, 0, 4) + socket.inet_aton(address)
        header = query[:2] + struct.pack(">5H", 0x8180 | code, 1, bool(record), 0, 0)
        sock.sendto(header + query[12 : at + 5] + record, self.client_address)


class Web(http.server.SimpleHTTPRequestHandler):
    """Serves files, and at `/` the address on which it was reached."""

    def do_GET(self):
        if self.path != "/":
            return super().do_GET()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"reached {self.connection.getsockname()[0]}\n".encode())

    def log_message(self, *_):
        self.server.log.append(self.path)


class Proxy(socketserver.StreamRequestHandler):
    """Answers in place of any host. Like most proxies, it makes no tunnel to port 80."""

    def head(self):
        return [line.decode().strip() for line in iter(self.rfile.readline, b"\r\n")]

    def handle(self):
        head = self.head()
        self.server.log.append(head)
        if head[0].startswith("CONNECT"):
            if ":80 " in head[0]:
                return self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.head()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nproxied\n")


class World(unittest.TestCase):
    def setUp(self):
        self.root = self.enterContext(scratch_folder())
        for folder in ["home", "workspace", "site"]:
            (self.root / folder).mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root / "home"),
            "STOCKADE_STATE_DIR": str(self.root / "state"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }
        self.addCleanup(self.end_session)
        self.resolver = self.serve(socketserver.UDPServer(("127.0.0.1", 53), Resolver))
        self.resolver.zone = {"www.site.test": PUBLIC, "other.test": PUBLIC, "inner.site.test": PRIVATE}
        web = functools.partial(Web, directory=self.root / "site")
        self.web = [self.serve(self.tcp(port, web)) for port in [80, 8080]]

    def tcp(self, port, handler):
        socketserver.ThreadingTCPServer.allow_reuse_address = True
        socketserver.ThreadingTCPServer.request_queue_size = 128
        return socketserver.ThreadingTCPServer(("", port), handler)

    def serve(self, server):
        server.log = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    def stockade(self, *arguments):
        command = [BINARY, *arguments]
        return subprocess.check_output(command, env=self.env, cwd=self.root / "workspace", text=True)

    def call(self, tool, allow=(), **arguments):
        flags = [flag for permission in allow for flag in ["--allow", permission]]
        return json.loads(self.stockade(*flags, "call", tool, json.dumps(arguments)))

    def exec(self, script, *allow, **arguments):
        return self.call("exec_command", allow, cmd=script, **arguments)

    def output(self, script, *allow):
        result = self.exec(script, *allow, yield_time_ms=300_000)
        self.assertEqual((result["status"], result.get("denied")), ("completed", None), result["text"])
        return result.get("stdout", "")

    def keepers(self):
        return [int(file.read_text()) for file in self.root.glob("state/workspaces/*/sessions/*/keeper.pid")]

    def end_session(self):
        self.stockade("stop", "--all")
        self.stockade("gc", "--all")
