"""Opening a session, keeping it alive, and leaving nothing behind."""

import atexit
import os
import threading
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from ._cancel import shielded
from ._client import Client, Request, given
from ._errors import SessionGone, StockadeError
from ._job import milliseconds
from ._options import SandboxOptions
from ._ports import Forward
from ._servers import Address, LocalServer, Server

DEFAULT_TTL_SECONDS = 3600
_open: dict["Session", None] = {}


def path_of(name: str) -> str:
    return f"/sessions/{quote(name, safe='')}"


class Session:
    def __init__(self, client: Client, info: dict[str, Any], is_owned: bool) -> None:
        self.client, self.info, self.path, self._is_owned = client, info, path_of(info["name"]), is_owned
        self.dependants: dict[Session | Forward, None] = {}
        self._parent: Session | None = None
        self._closed, self._closing, self._process = threading.Event(), threading.Lock(), os.getpid()
        _open[self] = None
        if "ttl_ms" in info:
            threading.Thread(target=self._keep_alive, daemon=True).start()

    @classmethod
    def open(cls, options: SandboxOptions) -> "Session":
        if unknown := options.keys() - SandboxOptions.__annotations__.keys():
            raise TypeError(f"A sandbox has no option {unknown.pop()!r}.")
        client = Client(server_for(options), options.get("on_approval"))
        try:
            with shielded():
                return cls(client, *find_or_make(client, options))
        except BaseException:
            client.close()
            client.server.release()
            raise

    def fork(self, name: str | None, terms: dict[str, Any]) -> "Session":
        terms = {**terms, "ttl_ms": None if name else self.info.get("ttl_ms", DEFAULT_TTL_SECONDS * 1000)}
        with shielded():
            info = self.client.call(
                Request("POST", f"{self.path}/fork", json={"name": name, "terms": given(terms)})
            )
        self.client.server.share()
        fork = Session(Client(self.client.server, self.client.on_approval), info, is_owned=not name)
        if not name:
            fork._parent, self.dependants[fork] = self, None
        return fork

    def close(self, drops: bool = False) -> None:
        # A child that the program has forked must leave it to the parent.
        if self._process != os.getpid():
            return
        with self._closing, shielded():
            if self._closed.is_set():
                if drops and not self._is_owned:
                    raise SessionGone("The sandbox has been closed. Open its session again, to drop it.")
                return
            self._is_owned |= drops
            self._closed.set()
            try:
                for each in list(self.dependants):
                    each.close()
                if self._is_owned:
                    with suppress(SessionGone):
                        self.client.call(Request("DELETE", self.path, {"force": True}))
            finally:
                del _open[self]
                if self._parent:
                    self._parent.dependants.pop(self, None)
                self.client.close()
                self.client.server.release()

    def _keep_alive(self) -> None:
        while not self._closed.wait(min(self.info["ttl_ms"] / 3000, DEFAULT_TTL_SECONDS)):
            # The program hears of it at its next call.
            with suppress(StockadeError):
                self.client.call(Request("GET", self.path))


def server_for(options: SandboxOptions) -> Server:
    workspace, config, url = options.get("workspace"), options.get("config"), options.get("url")
    if url is not None:
        token = (options.get("token") or os.environ.get("STOCKADE_TOKEN", "")).strip()
        if workspace or config:
            raise ValueError(
                "A server has its own workspace and configuration. With a `url`, leave those out."
            )
        if not token:
            raise ValueError(
                "A server takes a `token`: the one that it printed, or one from `stockade token create`."
            )
        if options.get("on_approval") and not options.get("console_token"):
            raise ValueError(
                "With a `url`, `on_approval` takes `console_token`, since `token` cannot approve."
            )
        return Server(Address(url, token, options.get("console_token")), options.get("ca_file"))
    if options.get("token") or options.get("ca_file") or options.get("console_token"):
        raise ValueError("A token or `ca_file` is for a server. Give its `url` too.")
    flags = given(
        {
            "workspace": workspace and os.path.expanduser(workspace),
            "config": config,
            "mode": options.get("mode"),
        }
    )
    words = [f"--{flag}={os.fspath(value)}" for flag, value in flags.items()]
    words += [f"--allow={permission}" for permission in as_list(options.get("allow")) or []]
    return LocalServer.acquire(
        words + ["--no-workspace"] * (workspace is None and bool(options.get("image")))
    )


def as_list(permissions: Any) -> list[str] | None:
    return (
        None if permissions is None else [permissions] if isinstance(permissions, str) else list(permissions)
    )


def find_or_make(client: Client, options: SandboxOptions) -> tuple[dict[str, Any], bool]:
    """Returns the session, and whether it is this program's to drop."""
    name, image, ttl = options.get("session"), options.get("image"), options.get("ttl")
    terms: dict[str, Any] = {"deny": as_list(options.get("deny")) or None}
    own = None
    if not client.server.is_local:
        terms |= {"mode": options.get("mode"), "allow": as_list(options.get("allow"))}
        own = client.call(Request("GET", "/server")).get("session")
    if own or not options.get("create", True):
        if given(terms) or not (name or own):
            raise ValueError(
                "Only a `session` that exists can be opened here, as it is. To narrow it, fork it."
            )
        info = client.call(Request("GET", path_of(name or own or "")))
        if own and image:
            raise ValueError("This token opens one session, whose image is settled. Leave `image` out.")
        return info, False
    terms["ttl_ms"] = milliseconds(ttl if "ttl" in options or name else DEFAULT_TTL_SECONDS)
    new = {"name": name, "image": image, "reuse": bool(name), "terms": given(terms)}
    return client.call(Request("POST", "/sessions", json=new)), not name


@atexit.register
def _close_all() -> None:
    for session in list(_open):
        # Its time to live sees to it.
        with suppress(StockadeError):
            session.close()
