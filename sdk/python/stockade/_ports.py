"""Reaching a session's ports."""

import select
import socket
import ssl
import threading
from contextlib import suppress
from http.client import HTTPResponse
from types import SimpleNamespace
from typing import Any

from ._client import PIECE_BYTES, Backoff, Client, Request, problem_in
from ._errors import StockadeError

NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def connect(client: Client, path: str) -> socket.socket:
    backoff = Backoff()
    while True:
        connection = client.connect(backoff)
        try:
            headers = {**client.headers(Request("GET", path)), "Connection": "upgrade", "Upgrade": "tcp"}
            lines = [f"GET {client.server.prefix}{path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
            connection.sendall("\r\n".join(lines).encode())
            # A buffer would swallow the port's first bytes.
            unbuffered: Any = SimpleNamespace(makefile=lambda mode, it=connection: it.makefile(mode, 0))
            with HTTPResponse(unbuffered) as response:
                response.begin()
                if response.status == 101:
                    return connection
                problem = problem_in(response)
        except BaseException:
            connection.close()
            raise
        connection.close()
        if not client.may_clear(problem, backoff):
            raise problem


class Forward:
    """A port of this machine's loopback that leads to a port of the session, until it is closed."""

    def __init__(self, client: Client, path: str, local_port: int) -> None:
        self._client, self._path = client, path
        self._listener = socket.create_server(("127.0.0.1", local_port))
        self.port: int = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Connections that are open go on."""
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> "Forward":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self) -> None:
        with self._listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, local: socket.socket) -> None:
        # Its client is told by the end of its connection.
        with local, suppress(OSError, StockadeError), connect(self._client, self._path) as remote:
            relay(local, remote)


def relay(one: socket.socket, other: socket.socket) -> None:
    """In one thread, since two cannot share a connection of TLS."""
    unsent = {(one, other): b"", (other, one): b""}
    one.setblocking(False)
    other.setblocking(False)
    while unsent:
        wanted, has_moved = {one: 0, other: 0}, False
        for source, sink in list(unsent):
            try:
                data = unsent[source, sink] = unsent[source, sink] or source.recv(PIECE_BYTES)
                if data:
                    unsent[source, sink] = data[sink.send(data) :]
                elif isinstance(sink, ssl.SSLSocket):
                    return
                else:
                    del unsent[source, sink]
                    sink.shutdown(socket.SHUT_WR)
                has_moved = True
            except NOT_NOW:
                end, event = (sink, select.POLLOUT) if unsent[source, sink] else (source, select.POLLIN)
                wanted[end] |= event
        if not has_moved:
            poll = select.poll()
            for end in filter(wanted.get, wanted):
                poll.register(end, wanted[end])
            poll.poll()
