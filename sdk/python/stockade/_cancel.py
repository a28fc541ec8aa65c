"""Lets the async classes cut short a call that blocks in another thread."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar


class Cancelled(BaseException):
    pass


class Cancellation:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._interrupts: list[Callable[[], object]] = []

    def cancel(self) -> None:
        with self._lock:
            self._event.set()
            for interrupt in self._interrupts:
                with suppress(OSError):
                    interrupt()

    def pause(self, seconds: float) -> None:
        if self._event.wait(seconds):
            raise Cancelled

    @contextmanager
    def calling(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Has `interrupt` called if this is cancelled meanwhile."""
        with self._lock:
            if self._event.is_set():
                interrupt()
                raise Cancelled
            self._interrupts.append(interrupt)
        try:
            yield
        finally:
            with self._lock:
                self._interrupts.remove(interrupt)

    def watching(self, connection: socket.socket) -> AbstractContextManager[None]:
        # An SSLSocket's own would take its state from under the thread that reads it.
        return self.calling(lambda: socket.socket.shutdown(connection, socket.SHUT_RDWR))


CURRENT = ContextVar("stockade_cancellation", default=Cancellation())  # noqa: B039


@contextmanager
def shielded() -> Iterator[None]:
    """For clearing up, and for what would leak if it were cut short."""
    before = CURRENT.set(Cancellation())
    try:
        yield
    finally:
        CURRENT.reset(before)
