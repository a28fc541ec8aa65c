"""Running a command, and a handle on one that goes on."""

import json
import os
import threading
import uuid
from binascii import a2b_base64
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any, Literal

from ._cancel import shielded
from ._client import CUT_OFF, Backoff, Client, Request
from ._errors import ApprovalRequired, ConnectionLost, NotReached, StockadeError, error_of, unconfirmed
from ._options import Command, CommandOptions
from ._results import Chunk, ExecResult, Result, Stream, read

DEFAULT_MAX_OUTPUT_BYTES = 256 << 20
INPUT_PIECE_BYTES = 1 << 20
LONGEST_WAIT_SECONDS = 600

OnOutput = Callable[[Chunk], object]
Until = Literal["now", "exit", "end"]


def milliseconds(seconds: float | None) -> int | None:
    if not isinstance(seconds, int | float | None):
        raise TypeError(f"A time is a number of seconds, and not {seconds!r}.")
    return None if seconds is None else max(round(seconds * 1000), 1 if seconds > 0 else 0)


def result_of(fields: dict[str, Any]) -> Result:
    return read(Result, fields, json=fields)


def start_request(
    client: Client, session: str, command: Command, options: CommandOptions, **more: Any
) -> Request:
    fields: dict[str, Any] = dict(options)
    if unknown := fields.keys() - CommandOptions.__annotations__.keys():
        raise TypeError(f"A command has no option {unknown.pop()!r}.")
    cwd, terminal, key = fields.pop("cwd", None), fields.pop("terminal", None), fields.pop("key", None)
    fields["cmd" if isinstance(command, str) else "argv"] = (
        command if isinstance(command, str) else list(map(os.fspath, command))
    )
    fields["workdir"] = cwd and os.fspath(cwd)
    fields["timeout_ms"] = milliseconds(fields.pop("timeout", None))
    rows, columns = terminal if isinstance(terminal, tuple | list) else (24, 80)
    fields["terminal"] = {"rows": rows, "columns": columns} if terminal else None
    fields["env"] = dict(fields.get("env") or {})
    fields = {**fields, "keep_leftovers": True, **more}
    return Request("POST", f"{session}/jobs", json=fields, key=key or client.new_key())


class Following:
    """A job's stream, which goes on where it was after a lost connection."""

    def __init__(self, client: Client, session: str, request: Request, until: Until = "exit") -> None:
        self._client, self._session, self._request, self._until = client, session, request, until
        self.job: Job | None = None
        self.result: dict[str, Any] = {}
        self._cursors = {stream: request.query.get(stream, 0) for stream in ("stdout", "stderr")}

    def chunks(self, on_start: Callable[["Job"], object] = bool) -> Generator[Chunk, None, None]:
        request, backoff = self._request, None
        while not self.result:
            try:
                with self._client.open(request) as response:
                    for line in response:
                        backoff = None
                        # A line without its end was cut off.
                        if line.endswith(b"}\n") and (chunk := self._take(json.loads(line), on_start)):
                            yield chunk
            except CUT_OFF as error:
                if isinstance(error, StockadeError):
                    if self.job and error.code == "unreachable":
                        raise unconfirmed(f"{error} Job {self.job.id} may still run.") from error
                    raise
            if not self.result:
                backoff = backoff or Backoff()
                request = self._resumption(backoff)

    def _take(self, event: dict[str, Any], on_start: Callable[["Job"], object]) -> Chunk | None:
        if event["type"] in ("output", "gap"):
            chunk = Chunk(
                event["stream"], a2b_base64(event.get("data", "")), event["cursor"], event.get("length", 0)
            )
            self._cursors[chunk.stream] = chunk.cursor + len(chunk.data) + chunk.lost
            return chunk
        if event["type"] == "started" and not self.job:
            self.job = Job(self._client, self._session, event["job_id"])
            on_start(self.job)
        elif event["type"] == "result":
            self.result = event["result"]
        elif event["type"] == "error":
            raise error_of(event["error"])
        return None

    def _resumption(self, backoff: Backoff) -> Request:
        if backoff.wait():
            if self.job:
                budget = (self._request.json or {}).get("max_output_tokens")
                query = {**self._cursors, "until": self._until, "max_output_tokens": budget}
                return Request("GET", f"{self._session}/jobs/{self.job.id}/output", query)
            if self._request.key or self._request.method == "GET":
                return self._request
        doubt = f"Job {self.job.id} may still run." if self.job else "The command may have started."
        raise unconfirmed(f"The connection to {self._client.server.address.url} was lost. {doubt}")

    def collect(
        self, on_output: OnOutput | None, most: int, on_start: Callable[["Job"], object] = bool
    ) -> ExecResult:
        kept: dict[Stream, bytearray] = {"stdout": bytearray(), "stderr": bytearray()}
        lost = dict.fromkeys(kept, 0)
        with closing(self.chunks(on_start)) as chunks:
            for chunk in chunks:
                if on_output:
                    on_output(chunk)
                piece = chunk.data[: most - len(kept[chunk.stream])]
                kept[chunk.stream] += piece
                lost[chunk.stream] += chunk.lost + len(chunk.data) - len(piece)
        whole = {stream: bytes(data) for stream, data in kept.items()}
        return read(ExecResult, self.result, json=self.result, kept=whole, lost_bytes=lost)

    def abandon(self) -> None:
        """Stops the job, if one has started."""
        with shielded(), suppress(StockadeError):
            # Without a key, closing the connection has seen to it.
            if not self.job and self._request.key and self._request.was_sent:
                self._request.json = {**(self._request.json or {}), "stop_on_disconnect": True}
                with closing(self.chunks(Job.stop)) as chunks:
                    next(chunks, None)
            elif self.job and not self.result:
                self.job.stop()


def execute(
    client: Client,
    session: str,
    command: Command,
    options: CommandOptions,
    stdin: str | bytes | None,
    on_output: OnOutput | None,
    most: int,
) -> ExecResult:
    is_inline = stdin is None or isinstance(stdin, str) and len(stdin) < INPUT_PIECE_BYTES
    request = start_request(
        client, session, command, options, stdin=stdin if is_inline else None, open_stdin=not is_inline
    )
    assert request.json is not None
    request.json["stop_on_disconnect"] = not request.key
    following, failures = Following(client, session, request), []

    def feed(job: Job) -> None:
        try:
            job.write(stdin or b"", eof=True, key=request.key)
        except Exception as error:
            failures.append(error)
            with suppress(StockadeError):
                job.stop()

    def on_start(job: Job) -> None:
        # Beside the reading, since a command may write before it has read all.
        if not is_inline:
            threading.Thread(target=feed, args=[job], daemon=True).start()

    try:
        result = following.collect(on_output, most, on_start)
    except ApprovalRequired as pending:
        streams: tuple[Stream, Stream] = ("stdout", "stderr")
        return ExecResult(
            status="pending_approval",
            text=str(pending),
            approval_id=pending.approval_id,
            kept=dict.fromkeys(streams, b""),
            lost_bytes=dict.fromkeys(streams, 0),
        )
    except BaseException as error:
        if not isinstance(error, ConnectionLost) and (following.job or not isinstance(error, Exception)):
            following.abandon()
        raise
    if failures:
        raise failures[0]
    return result


class Job:
    """A command that runs by itself. It lasts until it ends, is stopped, or its session is dropped."""

    def __init__(self, client: Client, session: str, id: int) -> None:
        self.id, self._client, self._session, self._path = id, client, session, f"{session}/jobs/{id}"
        self._at_last_write: dict[str, int] = {}

    def __repr__(self) -> str:
        return f"Job({self.id})"

    def status(self, *, wait: float = 0) -> Result:
        """How it stands: now, or when it has ended or `wait` seconds have passed."""
        return self._wait(wait) if wait else result_of(self._client.call(Request("GET", self._path)))

    def wait(
        self, *, on_output: OnOutput | None = None, max_output_bytes: int = DEFAULT_MAX_OUTPUT_BYTES
    ) -> ExecResult:
        """Waits for the command's end. The result has all of its output."""
        return self._follow("exit", 0, 0).collect(on_output, max_output_bytes)

    def wait_for(self, pattern: str | None = None, *, port: int | None = None, timeout: float = 60) -> Result:
        """Waits for output that matches a regular expression, or a listener. Raises `NotReached` if not.

        After `write`, only what has come since counts.
        """
        if pattern is None and port is None:
            raise TypeError("Give `pattern` or `port`. `wait` waits for the job's end.")
        result = self._wait(timeout, pattern=pattern, port=port, **self._at_last_write)
        if not result.json.get("matched"):
            raise NotReached(result.text)
        return result

    def output(
        self, *, until: Until = "exit", stdout: int = 0, stderr: int = 0
    ) -> Generator[Chunk, None, None]:
        """Its output after these offsets, until `now`, the command's `exit`, or the `end` of all it left."""
        return self._follow(until, stdout, stderr).chunks()

    def write(self, data: str | bytes, *, eof: bool = False, key: str | None = None) -> bool:
        """Sends it input, and waits while it is far behind. Returns false if it takes no more."""
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data) or 1, INPUT_PIECE_BYTES):
            end = start + INPUT_PIECE_BYTES
            piece_key = key and uuid.uuid5(uuid.NAMESPACE_URL, f"{self._path} {key} {start}").hex
            query = {"eof": eof and end >= len(data)}
            request = Request("POST", f"{self._path}/input", query, body=data[start:end], key=piece_key)
            answer = self._client.call(request)
            if start == 0:
                self._at_last_write = {stream: answer[stream] for stream in ("stdout", "stderr")}
            if not answer["delivered"]:
                return False
        return True

    def resize(self, rows: int, columns: int) -> None:
        self._client.call(Request("POST", f"{self._path}/resize", json={"rows": rows, "columns": columns}))

    def stop(self) -> Result:
        """Ends it, and returns once all its processes are gone."""
        return result_of(self._client.call(Request("POST", f"{self._path}/stop")))

    def _follow(self, until: Until, stdout: int, stderr: int) -> Following:
        request = Request("GET", f"{self._path}/output", {"stdout": stdout, "stderr": stderr, "until": until})
        return Following(self._client, self._session, request, until)

    def _wait(self, seconds: float, **goal: Any) -> Result:
        while True:
            part = min(seconds, LONGEST_WAIT_SECONDS)
            request = Request("POST", f"{self._path}/wait", json={**goal, "timeout_ms": milliseconds(part)})
            result, seconds = result_of(self._client.call(request)), seconds - part
            if seconds <= 0 or result.json.get("matched") or result.status != "running":
                return result
