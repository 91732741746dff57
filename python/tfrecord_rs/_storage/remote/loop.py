"""Requests are coroutines on fsspec's event loop. This starts them, waits for them and gives them up."""

import asyncio
import contextlib
import functools
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from ..parallel import POLL_SECONDS

T = TypeVar("T")


def result_of(future: Future[T]) -> T:
    """Waits for it, in a way that Ctrl-C can end. The request then goes on."""
    while not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(POLL_SECONDS)
    return future.result()


def finish(future: Future[T]) -> T:
    """Waits for it. Ctrl-C cancels it."""
    try:
        return result_of(future)
    finally:
        future.cancel()


async def for_each(action: Callable[[T], Awaitable[object]], items: Iterable[T], width: int) -> None:
    """Awaits at most `width` actions at a time. The first failure cancels the others."""
    waiting = deque(items)

    async def work() -> None:
        while waiting:
            await action(waiting.popleft())

    workers = [asyncio.create_task(work()) for _ in range(min(width, len(waiting)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()


class Threads:
    """Runs blocking calls for the event loop, in the order of their arrival and at most `width` at a time.

    The threads are daemons, unlike an executor's, so a stalled call cannot hold up the process's exit.
    """

    def __init__(self, width: int) -> None:
        self._room = asyncio.Semaphore(width)

    async def call(self, action: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        loop, future = asyncio.get_running_loop(), Future[T]()
        work = functools.partial(action, *arguments, **keywords)

        def run() -> None:
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
            finally:
                # A call that was cancelled keeps its place until it has really ended.
                loop.call_soon_threadsafe(self._room.release)

        await self._room.acquire()
        try:
            threading.Thread(target=run, name="tfrecord-fetch", daemon=True).start()
        except RuntimeError:
            # The process is shutting down, or is out of threads.
            run()
        return await asyncio.wrap_future(future)
