"""Requests to the sandbox API: kept connections, repeats where they are safe, and approvals."""

import inspect
import json
import select
import socket
import ssl
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, BinaryIO
from urllib.parse import urlencode

from ._cancel import CURRENT
from ._errors import ApprovalRequired, ConnectionLost, StockadeError, error_of, unconfirmed
from ._options import OnApproval
from ._results import Approval, read
from ._servers import Server

PIECE_BYTES = 256 << 10
# For how long a server that has answered before is tried again.
PATIENCE_SECONDS = 30
# The server closes a connection after 30.
MAX_IDLE_SECONDS = 20
MAX_IDLE_CONNECTIONS = 4
CUT_OFF = (OSError, HTTPException)

Body = bytes | BinaryIO | Iterable[bytes]


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    json: dict[str, Any] | None = None
    body: Body | None = None
    key: str | None = None
    is_for_person: bool = False
    was_sent: bool = False

    def __post_init__(self) -> None:
        self._start = self.body.tell() if getattr(self.body, "seekable", bool)() else None  # type: ignore[union-attr]

    @property
    def target(self) -> str:
        query = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in given(self.query).items()
        }
        return f"{self.path}?{urlencode(query)}" if query else self.path

    def rewind(self) -> bool:
        """Returns whether its body can be sent again."""
        if self._start is not None:
            self.body.seek(self._start)  # type: ignore[union-attr]
        return self._start is not None or self.body is None or isinstance(self.body, bytes)


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Backoff:
    def __init__(self) -> None:
        self._deadline, self._pause = time.monotonic() + PATIENCE_SECONDS, 0.01

    def wait(self) -> bool:
        """Returns whether it is worth another try."""
        CURRENT.get().pause(self._pause)
        self._pause = min(self._pause * 2, 1)
        return time.monotonic() < self._deadline


class SourceFailed(Exception):
    """The caller's own body has raised, which is no fault of the connection."""


class Client:
    def __init__(self, server: Server, on_approval: OnApproval | None) -> None:
        self.server, self.on_approval = server, on_approval
        self._idle: list[tuple[HTTPConnection, float]] = []
        self._has_answered = server.is_local

    def new_key(self) -> str | None:
        """Makes a request safe to repeat. That costs a sync, and only a network loses connections."""
        return None if self.server.is_local else uuid.uuid4().hex

    def call(self, request: Request) -> dict[str, Any]:
        if request.method != "GET":
            request.key = request.key or self.new_key()
        backoff = Backoff()
        while True:
            try:
                with self.open(request) as response:
                    return dict(json.loads(response.read()))
            except CUT_OFF as error:
                if isinstance(error, StockadeError):
                    raise
                self._prepare_repeat(request, error, backoff)

    @contextmanager
    def open(self, request: Request) -> Iterator[HTTPResponse]:
        """Gives a response that is a success. Its connection is kept if it is read to its end."""
        backoff = Backoff()
        while True:
            connection, response = self._connection(backoff), None
            try:
                with CURRENT.get().watching(connection.sock):
                    try:
                        response = self._exchange(connection, request)
                        problem = None if response.status == 200 else problem_in(response)
                    except CUT_OFF as error:
                        self._prepare_repeat(request, error, backoff)
                        continue
                    except SourceFailed as failure:
                        raise failure.args[0] from None
                    if not problem:
                        yield response
                        return
            finally:
                self._keep_or_close(connection, response)
            if not (self.may_clear(problem, backoff) and request.rewind()):
                raise problem

    def may_clear(self, problem: StockadeError, backoff: Backoff) -> bool:
        """Does what may let a request through that was refused."""
        if not isinstance(problem, ApprovalRequired) or not self.on_approval:
            return problem.code == "too_many_requests" and backoff.wait()
        path = f"/approvals/{problem.approval_id}"
        try:
            approval = read(Approval, self.call(Request("GET", path, is_for_person=True)))
        except StockadeError as error:
            # Someone else has answered already.
            if error.code == "not_found":
                return True
            raise
        answer = self.on_approval(approval)
        if answer is not None and not isinstance(answer, bool):
            if inspect.iscoroutine(answer):
                answer.close()
            raise TypeError("`on_approval` must return True, False or None. Only AsyncSandbox can await it.")
        if answer is not None:
            self.call(Request("POST", path, json={"approve": answer}, is_for_person=True))
        return answer is not None

    def headers(self, request: Request) -> dict[str, str]:
        address = self.server.address
        token = address.console_token if request.is_for_person else address.token
        return {"Host": self.server.host, "Authorization": f"Bearer {token}"}

    def connect(self, backoff: Backoff) -> socket.socket:
        while True:
            try:
                return self.server.connect()
            except OSError as error:
                is_final = isinstance(error, ssl.SSLCertVerificationError) or not self._has_answered
                if is_final or not backoff.wait():
                    fix = "Check `url`, that `stockade serve` runs there, and for TLS `ca_file`."
                    raise ConnectionLost(f"Cannot reach {self.server.address.url}: {error}. {fix}") from error

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _connection(self, backoff: Backoff) -> HTTPConnection:
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                poll = select.poll()
                poll.register(connection.sock, select.POLLIN)
                # Only its end would make it readable.
                if time.monotonic() - since < MAX_IDLE_SECONDS and not poll.poll(0):
                    return connection
                connection.close()
        connection = HTTPConnection("localhost")
        connection.sock, connection.auto_open = self.connect(backoff), 0
        return connection

    def _keep_or_close(self, connection: HTTPConnection, response: HTTPResponse | None) -> None:
        # One that was cut off is closed too, and shows when it is next taken.
        is_clean = response and response.isclosed() and response.status == 200 and connection.sock
        if is_clean and len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append((connection, time.monotonic()))
        else:
            connection.close()

    def _exchange(self, connection: HTTPConnection, request: Request) -> HTTPResponse:
        headers, body = self.headers(request), request.body
        if request.key:
            headers["Idempotency-Key"] = request.key
        if request.json is not None:
            headers["Content-Type"], body = "application/json", json.dumps(given(request.json)).encode()
        # The server may have refused it without reading on, and its answer says why.
        with suppress(BrokenPipeError, ConnectionResetError):
            content = body if body is None or isinstance(body, bytes) else pieces_of(body)
            connection.request(request.method, self.server.prefix + request.target, content, headers)
        request.was_sent = True
        response = connection.getresponse()
        self._has_answered = True
        return response

    def _prepare_repeat(self, request: Request, error: Exception, backoff: Backoff) -> None:
        may_repeat = (request.method == "GET" or request.key) and self._has_answered
        if not (backoff.wait() and may_repeat and request.rewind()):
            doubt = (
                "The request may have taken effect." if self._has_answered else "Check `url`, and its scheme."
            )
            raise unconfirmed(
                f"The connection to {self.server.address.url} was lost: {error!r}. {doubt}"
            ) from error


def pieces_of(body: BinaryIO | Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from iter(lambda: body.read(PIECE_BYTES), b"") if hasattr(body, "read") else body
    except Exception as error:
        raise SourceFailed(error) from None


def problem_in(response: HTTPResponse) -> StockadeError:
    text = response.read()
    try:
        return error_of(json.loads(text)["error"])
    except (ValueError, KeyError, TypeError):
        # It is a proxy's, or that of a server with no room for the connection.
        code = "too_many_requests" if response.status == 503 else "unconfirmed"
        return error_of(
            {"code": code, "message": f"{response.status}: {text[:500].decode(errors='replace')}"}
        )
