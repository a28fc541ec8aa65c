"""A model on the loopback that makes the tool calls that it is given, in order."""

import itertools
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from apis import APIS, Rejected


class Model(ThreadingHTTPServer):
    def __init__(self, certificate=None):
        """With a certificate it is on the port of HTTPS, to which `run` leads the vendors' names."""
        super().__init__(("127.0.0.1", 443 if certificate else 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.ids = itertools.count()
        self.rejections = []
        self.play([])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, calls):
        """Each call is a tool's name and its arguments."""
        self.calls, self.last = list(calls), None

    def close(self):
        self.shutdown()
        self.server_close()

    def next_call(self, request):
        # Clients also ask for titles and the like, with no tools.
        if not request.tools:
            return None
        self.last = request
        return self.calls.pop(0) if self.calls else None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"]))
        api = next((api for api in APIS if re.fullmatch(api.path, urlsplit(self.path).path)), None)
        if api is None:
            return self.answer(404, "application/json", '{"error": {"message": "not found"}}')
        try:
            request = api.read(self.headers, body := json.loads(text))
        except Rejected as rejection:
            self.server.rejections.append(str(rejection))
            error = {"type": "invalid_request_error", "code": 400, "message": str(rejection)}
            return self.answer(400, "application/json", json.dumps({"type": "error", "error": error}))
        turn = next(self.server.ids), self.server.next_call(request)
        if hasattr(api, "whole_reply") and not body.get("stream"):
            return self.answer(200, "application/json", json.dumps(api.whole_reply(*turn)))
        self.answer(200, "text/event-stream", api.reply(*turn))

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
