"""What the workers talk to: Temporal, a way to the bucket, and a scripted model."""

import contextlib
import json
import re
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Of this network namespace, which every worker's own has a link to.
HOST = "10.77.0.1"
KEY = "the-workers-own-key"


def wait_for(what, find, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Temporal:
    address = f"{HOST}:7233"

    def __init__(self, folder, *settings):
        # On any single address but the loopback, its parts do not find each other.
        self.command = [
            "temporal",
            "server",
            "start-dev",
            "--headless",
            "--ip",
            "0.0.0.0",
            "--log-level",
            "never",
        ]
        self.command += ["--db-filename", folder / "temporal.db"]
        self.command += [word for setting in settings for word in ("--dynamic-config-value", setting)]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for("Temporal", lambda: self.ask("workflow", "count").returncode == 0)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, *arguments):
        return subprocess.run(
            ["temporal", *arguments, "--address", self.address, "-o", "json"], capture_output=True, text=True
        )

    def executions(self, run):
        listed = json.loads(self.ask("workflow", "list").stdout)
        return [each for each in listed if run in each["execution"]["workflowId"]]

    def history(self, execution):
        ids = execution["execution"]
        return json.loads(self.ask("workflow", "show", "-w", ids["workflowId"], "-r", ids["runId"]).stdout)[
            "events"
        ]


class Relay:
    """Leads to the bucket. It notes what is asked for, and can be cut."""

    def __init__(self):
        self.listener = socket.create_server((HOST, 0), backlog=512)
        self.url = f"http://{HOST}:{self.listener.getsockname()[1]}"
        self.requests, self.is_cut, self.sent = [], False, None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near, (sender, _) = self.listener.accept()
            far = socket.create_connection(("127.0.0.1", 8333))
            for ends in [(near, far, sender), (far, near, None)]:
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self.pass_on, args=ends, daemon=True).start()

    def pass_on(self, source, sink, sender):
        with source, contextlib.suppress(OSError):
            while (data := source.recv(1 << 20)) and not self.is_cut:
                if sender and (line := re.match(rb"(GET|PUT) (\S+)", data)):
                    self.requests.append((sender, line[1].decode(), line[2].decode().rsplit("/", 1)[-1]))
                if sender and self.sent is not None:
                    self.sent += data
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Model(ThreadingHTTPServer):
    """Speaks chat completions. `script(prompt, results, body)` gives a text, or a tool and its arguments."""

    request_queue_size = 512
    daemon_threads = True
    # In millionths of a dollar, as is `billed`.
    PRICE = {"input": 1, "output": 10}

    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.lock = threading.Lock()
        self.play(None)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, script):
        self.script, self.billed, self.requests = script, 0, []

    def handle_error(self, request, client_address):
        """Workers get killed in the middle of a request."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"]))
        body, model = json.loads(text), self.server
        usage = {"prompt_tokens": len(text) // 4, "completion_tokens": min(body["max_tokens"], 100)}
        # On arrival, since a provider bills whether or not anybody reads the reply.
        with model.lock:
            model.billed += (
                usage["prompt_tokens"] * model.PRICE["input"]
                + usage["completion_tokens"] * model.PRICE["output"]
            )
            model.requests.append((self.client_address[0], self.headers["authorization"], body))
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        reply = model.script(body["messages"][0]["content"], results, body)
        if isinstance(reply, str):
            choice = {"delta": {"content": reply}, "finish_reason": "stop"}
        else:
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}
            choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        event = json.dumps({"choices": [{"index": 0, **choice}], "usage": usage})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {event}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass
