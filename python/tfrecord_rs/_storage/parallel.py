"""Runs one action for many items side by side."""

import collections
import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# On Windows, Ctrl-C is noticed only between two waits.
POLL_SECONDS = 0.2


def in_parallel(action: Callable[[T], R], items: Iterable[T], threads: int = 96) -> list[R]:
    """For actions that release the GIL. The default number of threads suits those that wait on a store.

    After a failure no further action starts, and those under way are waited for. Ctrl-C waits for none.
    An executor would not do, since it joins its threads at exit, where a stalled server holds them up.
    """
    waiting = collections.deque(enumerate(items))
    results: dict[int, R] = {}
    failures: dict[int, BaseException] = {}

    def work() -> None:
        while not failures:
            try:
                number, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[number] = action(item)
            except BaseException as error:
                failures[number] = error

    workers: list[threading.Thread] = []
    try:
        while waiting and not failures and len(workers) < threads:
            worker = threading.Thread(target=work, name="tfrecord-parallel", daemon=True)
            try:
                worker.start()
            except RuntimeError:
                # The process is shutting down, or is out of threads.
                work()
            else:
                workers.append(worker)
        for worker in workers:
            while worker.is_alive():
                worker.join(POLL_SECONDS)
    finally:
        waiting.clear()
    if failures:
        raise failures[min(failures)]
    return [results[number] for number in range(len(results))]
