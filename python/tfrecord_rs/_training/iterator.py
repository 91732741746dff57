"""Hands out batches so that a saved position counts exactly those that the caller has got."""

import abc
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from .._native import live_lock


@dataclass
class Progress(abc.ABC):
    """Where an iteration began, and how many batches it has delivered since."""

    start: Any
    steps: int = 0
    total: int | None = None
    """How many it delivers in all, if it ends."""

    @property
    @abc.abstractmethod
    def position(self) -> Any:
        """The one after those batches."""


class BatchIterator(abc.ABC):
    """The batches that follow a position. Threads may share it, and then take turns.

    A batch counts in `progress` only once it is returned. One that is not, as after Ctrl-C, is made again.
    """

    prepare: Callable[[Any, Progress], Any] | None = None
    """Makes what is returned of a batch. It is given the progress before that batch."""
    on_end: Callable[[Progress], None] | None = None
    """Called once, when the caller asks for a batch beyond the last."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._start_reading()
        self._reader_step: int | None = 0
        self._has_ended = self._is_closed = False
        self._locks: dict[int, threading.RLock] = {}
        """One for each process, since a fork may catch the lock in another thread's hands."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        counted = None
        try:
            with live_lock(self._locks.setdefault(os.getpid(), threading.RLock())):
                batch = self._make_batch()
                counted = self.progress.steps = self.progress.steps + 1
        except BaseException:
            # Releasing the lock is a call, at whose end Ctrl-C can still strike.
            if counted == self.progress.steps:
                self.progress.steps -= 1
            raise
        return batch

    def close(self) -> None:
        """Stop the threads for good. Any thread may call it, and a state can still be saved."""
        self._is_closed = True
        self._stop_reading()

    @abc.abstractmethod
    def _stop_reading(self) -> None:
        """Another thread may be in `_read_batch`, which must then give its batch or raise."""

    @abc.abstractmethod
    def _start_reading(self) -> None:
        """Starts afresh at the position that `progress` has."""

    @abc.abstractmethod
    def _read_batch(self) -> Any:
        """The next batch. It raises `StopIteration` at the end."""

    def _make_batch(self) -> Any:
        if self._has_ended:
            raise StopIteration
        if self._is_closed:
            raise ValueError("the iterator is closed")
        step = self.progress.steps
        is_in_step, self._reader_step = self._reader_step == step, None
        if not is_in_step:
            self._stop_reading()
            self._start_reading()
        try:
            batch = self._read_batch()
        except StopIteration:
            if step != self.progress.total:
                raise RuntimeError(
                    "the garbage collector has stopped this iterator, as it may when Python exits; "
                    "a saved state still counts just the batches that were delivered"
                ) from None
            if self.on_end is not None:
                self.on_end(self.progress)
            self._has_ended = True
            raise
        self._reader_step = step + 1
        return batch if self.prepare is None else self.prepare(batch, self.progress)
