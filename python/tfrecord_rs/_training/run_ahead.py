"""Works on later batches in a pool of Python threads, while the caller has the current one."""

import collections
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Task: TypeAlias = Iterator[Any]
"""It does its work as it is gone through, so it can be left between any two results."""

# Each batch that is under way is whole in memory.
_MOST_BATCHES = 16


def run_ahead(batches: Iterator[tuple[T, Sequence[Task]]], threads: int) -> Iterator[tuple[T, list[Any]]]:
    """Gives each batch with the results of its tasks. Batches and errors come in their original order."""
    pool, process, is_over = _Pool(threads), os.getpid(), threading.Event()
    pending: collections.deque[tuple[T, list[Future[Any]]]] = collections.deque()
    failure: Exception | None = None
    try:
        while True:
            if os.getpid() != process:
                raise RuntimeError(
                    "this iterator was started before a fork and belongs to the parent process"
                )
            while failure is None and _has_room([len(futures) for _, futures in pending], threads):
                try:
                    batch, tasks = next(batches)
                except Exception as error:
                    failure = error
                else:
                    pending.append(
                        (batch, [pool.submit(functools.partial(_drain, task, is_over)) for task in tasks])
                    )
            if not pending:
                break
            batch, futures = pending.popleft()
            yield batch, [result for future in futures for result in future.result()]
        if failure is not None and not isinstance(failure, StopIteration):
            raise failure
    finally:
        if os.getpid() == process:
            is_over.set()
            pool.close()


def _drain(task: Task, is_over: threading.Event) -> list[Any]:
    return list(itertools.takewhile(lambda _: not is_over.is_set(), task))


def _has_room(tasks: list[int], threads: int) -> bool:
    """Whether a thread would be idle once the first batch, of `tasks[0]` tasks, has been taken."""
    later = tasks[1:]
    return sum(later) < threads and len(later) < _MOST_BATCHES


class _Pool:
    """Python refuses its pools once the main thread has ended. Then tasks run at once, on the caller."""

    def __init__(self, threads: int) -> None:
        try:
            from concurrent.futures import ThreadPoolExecutor

            self._executor: ThreadPoolExecutor | None = ThreadPoolExecutor(threads, "tfrecord_rs-map")
        except RuntimeError:
            self._executor = None

    def submit(self, task: Callable[[], Any]) -> Future[Any]:
        if self._executor is not None:
            try:
                return self._executor.submit(task)
            except RuntimeError:
                self._executor = None
        future: Future[Any] = Future()
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(wait=False, cancel_futures=True)
