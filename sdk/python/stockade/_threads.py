"""Runs the blocking calls for asyncio, each in a thread."""

import asyncio
import contextvars
import inspect
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from ._cancel import CURRENT, Cancellation

P = ParamSpec("P")
T = TypeVar("T")
IDLE_SECONDS = 5

LOOP: contextvars.ContextVar[asyncio.AbstractEventLoop] = contextvars.ContextVar("stockade_loop")
# A call can wait for hours, so there is no bound on the threads, and none holds up the program's end.
_idle: list[queue.SimpleQueue[Callable[[], None]]] = []


def _work(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            task = inbox.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            # Unless it has just been chosen.
            with suppress(ValueError):
                return _idle.remove(inbox)
            continue
        task()
        del task
        _idle.append(inbox)


def _submit(task: Callable[[], None]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=[inbox], daemon=True).start()
    inbox.put(task)


async def in_thread(function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
    """Cancelling it cuts the call short, and waits until that has cleared up."""
    return await _run(Cancellation(), lambda: function(*arguments, **options))


async def _run(
    cancellation: Cancellation, function: Callable[[], T], context: contextvars.Context | None = None
) -> T:
    loop, context = asyncio.get_running_loop(), context or contextvars.copy_context()
    done = loop.create_future()
    outcome: Future[T] = Future()

    def call() -> T:
        CURRENT.set(cancellation)
        LOOP.set(loop)
        return function()

    def task() -> None:
        # The context is left before the caller goes on, since its next call may enter it in another thread.
        try:
            outcome.set_result(context.run(call))
        except BaseException as error:
            outcome.set_exception(error)
        # The loop may have closed.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set_result, None)

    _submit(task)
    try:
        await asyncio.shield(done)
    except asyncio.CancelledError:
        cancellation.cancel()
        await asyncio.shield(done)
        raise
    return outcome.result()


async def iterate(start: Callable[[], Generator[T, None, None]]) -> AsyncGenerator[T, None]:
    cancellation, context = Cancellation(), contextvars.copy_context()
    items = await _run(cancellation, start, context)
    try:
        while (item := await _run(cancellation, lambda: next(items, None), context)) is not None:
            yield item
    finally:
        cancellation.cancel()
        # It may still be running, and then ends by the cancellation.
        with suppress(ValueError):
            items.close()


def on_loop(callback: Callable[[T], Any] | None) -> Callable[[T], Any] | None:
    """The same, for a thread to call: it runs on the loop that the call came from, and may be async."""

    async def run(argument: T) -> Any:
        returned = callback and callback(argument)
        return await returned if inspect.isawaitable(returned) else returned

    def call(argument: T) -> Any:
        if LOOP.get(None) is None:
            return callback and callback(argument)
        running = asyncio.run_coroutine_threadsafe(run(argument), LOOP.get())
        with CURRENT.get().calling(running.cancel):
            return running.result()

    return callback and call
