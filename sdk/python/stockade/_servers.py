"""Where requests go: to a server that is there, or to one that is started for this program."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import ConnectionLost, SessionGone, error_of
from ._options import StrPath

CONNECT_SECONDS = 10
# A program may have hundreds of sandboxes, each with a server and a command.
LOCAL_FLAGS = ["--private", "--allow-image=*", "--max-jobs=2048", "--max-connections=2048"]


@dataclass(frozen=True)
class Address:
    url: str
    token: str = field(repr=False)
    console_token: str | None = field(repr=False)


class Server:
    is_local = False

    def __init__(self, address: Address, ca_file: StrPath | None = None) -> None:
        self.address = address
        parts = urlsplit(address.url)
        if parts.scheme not in ("http", "https", "unix") or parts.scheme != "unix" and not parts.hostname:
            raise ValueError(
                f"{address.url!r} is no server's URL. Give http://HOST:PORT, https://… or unix:PATH."
            )
        if ca_file and not os.path.isfile(ca_file):
            raise FileNotFoundError(f"`ca_file` names {os.fspath(ca_file)}, which is no file.")
        self._tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "https" else None
        self.host = "localhost" if parts.scheme == "unix" else parts.netloc
        self.prefix = "/v1" if parts.scheme == "unix" else re.sub(r"(/v1|/mcp)?/*$", "", parts.path) + "/v1"

    def connect(self) -> socket.socket:
        parts = urlsplit(self.address.url)
        if parts.scheme == "unix":
            connection = socket.socket(socket.AF_UNIX)
        else:
            port = parts.port or (443 if self._tls else 80)
            connection = socket.create_connection((parts.hostname, port), CONNECT_SECONDS)
        try:
            if parts.scheme == "unix":
                connection.connect(self.address.url.removeprefix("unix:"))
            else:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # A call can be silent for long, so only the kernel can tell that the server has gone.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
                    connection.setsockopt(socket.IPPROTO_TCP, option, 5)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_hostname=parts.hostname)
        except BaseException:
            connection.close()
            raise
        connection.settimeout(None)
        return connection

    def share(self) -> None:
        """Adds a user, who will release it too."""

    def release(self) -> None:
        """Is called once by each user."""


class LocalServer(Server):
    """A process's sandboxes with the same flags and environment share one, which ends with the last."""

    is_local = True
    _all: dict[object, "LocalServer"] = {}
    _all_lock = threading.Lock()

    def __init__(self, flags: list[str], identity: object) -> None:
        self._command = [find_binary(), "serve", "--json", *LOCAL_FLAGS, *flags]
        self._folder, self._environment = os.getcwd(), dict(os.environ)
        self._identity, self._users, self._lock = identity, 0, threading.Lock()
        super().__init__(self._start())

    @classmethod
    def acquire(cls, flags: list[str]) -> "LocalServer":
        identity = (os.getpid(), os.getcwd(), tuple(flags), tuple(os.environb.items()))
        with cls._all_lock:
            if identity not in cls._all:
                cls._all[identity] = cls(flags, identity)
            cls._all[identity]._users += 1
            return cls._all[identity]

    def share(self) -> None:
        with self._all_lock:
            self._users += 1

    def release(self) -> None:
        with self._all_lock:
            self._users -= 1
            if self._users:
                return
            del self._all[self._identity]
        with self._lock:
            self._stop()

    def connect(self) -> socket.socket:
        # Sessions and jobs outlast a server that has been killed.
        with self._lock:
            if self._process.poll() is not None:
                if not self._users:
                    raise SessionGone("The sandbox has been closed.")
                self._stop()
                self.address = self._start()
        return super().connect()

    def _start(self) -> Address:
        with tempfile.TemporaryFile() as errors:
            # In a session of its own, Ctrl-C does not end it before this program has cleared up.
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
            )
            assert self._process.stdout
            with self._process.stdout as printed:
                announced = json.loads(printed.readline() or "{}")
            errors.seek(0)
            warnings = errors.read().decode(errors="replace")
        if "url" in announced:
            print(warnings, end="", file=sys.stderr)
            return Address(announced["url"], announced["token"], announced["console_token"])
        self._stop()
        raise error_of(announced.get("error", {"code": "invalid_config", "message": warnings.strip()}))

    def _stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        # A child that this program has forked may hold the pipe open too.
        self._process.terminate()
        self._process.wait()


def find_binary() -> str:
    """`$STOCKADE_BINARY`, else the one that was installed with this package, else the one on the PATH."""
    site = Path(__file__).parent.parent
    records = (record.read_text() for record in site.glob("stockade-*.dist-info/RECORD"))
    listed = (line.split(",")[0] for record in records for line in record.splitlines())
    # `pip install --target` moves it after it has been listed.
    own = [site / path for path in listed if path.endswith("bin/stockade")] + [site / "bin/stockade"]
    found = (
        os.environ.get("STOCKADE_BINARY")
        or next(filter(os.path.isfile, own), None)
        or shutil.which("stockade")
    )
    if not found:
        raise ConnectionLost("The stockade binary was not found. Install the wheel, or set STOCKADE_BINARY.")
    return os.fspath(found)
