"""Goes through epochs and resumes them. `Loader` and `BatchDataset` are both made of this."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import InvalidArgumentsError
from .._features.stacking import StackingHistory
from .._options import AccessOptions, integer, optional_integer
from .batch import Batch, batches_of
from .decoding import Decoding
from .sampler import Consumer, OrderOptions, Position, Sampler
from .samples import Samples

_MASK_KEY = "_mask"


@dataclass
class Progress:
    """Where an iteration began, and how many batches it has delivered since."""

    start: Position
    steps: int = 0
    total: int = 0
    """How many it delivers in all."""

    @property
    def position(self) -> Position:
        if not self.steps:
            return self.start
        *earlier, last = self.start.parts
        return self.start._replace(parts=(*earlier, last._replace(steps=last.steps + self.steps)))


class EpochIterator:
    """The batches from a position to the end of its epoch. Threads may share it, and then take turns.

    A batch counts in `progress` only once it is returned. One that is not, as after Ctrl-C, is made again.
    """

    prepare: Callable[[Any, Progress], Any] | None = None
    """Makes what is returned of a batch. It is given the progress before that batch."""
    on_end: Callable[[Progress], None] | None = None
    """Called once, when the caller asks for a batch beyond the last."""

    def __init__(
        self,
        sampler: Sampler,
        decoding: Decoding,
        position: Position,
        consumer: Consumer,
        threads: int | None = None,
        history: StackingHistory | None = None,
    ) -> None:
        self._sampler, self._decoding, self._consumer, self._threads = sampler, decoding, consumer, threads
        self.progress = Progress(sampler.continued(position, consumer))
        self._history = history
        self._start_reader()
        self._reader_step: int | None = 0
        self._has_ended = False
        self._locks: dict[int, threading.RLock] = {}
        """One for each process, since a fork may catch the lock in another thread's hands."""
        self.progress.total = len(self._reader.schedule)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        counted = None
        try:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                batch = self._make_batch()
                counted = self.progress.steps = self.progress.steps + 1
        except BaseException:
            # Releasing the lock is a call, at whose end Ctrl-C can still strike.
            if counted == self.progress.steps:
                self.progress.steps -= 1
            raise
        return batch

    def close(self) -> None:
        # This lets go of the maps and what they have made ahead. The reader will say that it is closed.
        self._batches: Iterator[Batch] = self._reader
        self._reader.close()

    def _start_reader(self) -> None:
        sampler, decoding, position = self._sampler, self._decoding, self.progress.position
        is_stacked = decoding.starts_stacked(True)
        self._reader = sampler.gather(position, self._consumer, decoding.delivery(is_stacked), self._threads)
        self._first_step = self.progress.steps
        seed = sampler.seed, position.epoch
        gathered = batches_of(self._reader, is_stacked, sampler.samples, seed, self._history)
        threads = self._threads or sampler.samples.catalog.options.threads or 1
        self._batches = decoding.finish_all(gathered, threads)

    def _make_batch(self) -> Any:
        if self._has_ended:
            raise StopIteration
        step = self.progress.steps
        is_in_step, self._reader_step = self._reader_step == step, None
        if not is_in_step:
            self.close()
            self._start_reader()
        if (batch := next(self._batches, None)) is None:
            if self.on_end is not None:
                self.on_end(self.progress)
            self._has_ended = True
            raise StopIteration
        self._reader_step = step + 1
        columns = batch.columns()
        if self._sampler.pads:
            real = self._reader.schedule.count_real(step - self._first_step)
            columns = _with_mask(columns, np.arange(self.progress.start.parts[-1].batch_size) < real)
        return columns if self.prepare is None else self.prepare(columns, self.progress)


def _with_mask(batch: Any, mask: Any) -> dict[str, Any]:
    if not isinstance(batch, Mapping):
        raise _no_place_for_mask(type(batch).__name__)
    if _MASK_KEY in batch:
        raise InvalidArgumentsError(
            f"pad_remainder adds the key {_MASK_KEY!r}, but the batch has it already", hint="rename yours"
        )
    return {**batch, _MASK_KEY: mask}


def _no_place_for_mask(kind: str) -> InvalidArgumentsError:
    return InvalidArgumentsError(
        f"pad_remainder adds the key {_MASK_KEY!r} to each batch, so a batch must be a dict, not {kind}",
        hint="pass features, and have the last map return a dict",
    )


class NextEpoch(NamedTuple):
    number: int = 0
    is_resumed: bool = False
    """Whether it goes on from the state that was loaded. Workers get a copy of that in later epochs too."""


class EpochLoop:
    """Knows which epoch comes next, and how far the one under way has got."""

    _next = NextEpoch()
    _loaded: Position | None = None
    _progress: Progress | None = None
    """That of the latest iteration, until it ends or the loop is moved elsewhere."""

    def _open_epochs(
        self, parts: tuple[Samples, Decoding], order: OrderOptions, options: AccessOptions
    ) -> None:
        self._threads = optional_integer("threads", options.get("threads"), 1)
        samples, self._decoding = parts
        if order.pad_remainder and self._decoding.columns is None and not self._decoding.maps:
            raise _no_place_for_mask("list")
        self._sampler, self._history = Sampler(samples, order), StackingHistory()

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next. An iteration that runs to its end advances it.

        With a DataLoader's workers, it advances once each of them has made its last batch.
        """
        return self._progress.start.epoch if self._progress else self._next.number

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A loaded state keeps its position if the epoch is its own."""
        epoch = integer("epoch", epoch, 0)
        self._next, self._progress = NextEpoch(epoch, self._next == (epoch, True)), None

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch delivered, as a small dict that JSON can hold."""
        return self._sampler.save(self._progress.position if self._progress else self._next_start())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a state, which may be another rank's or another world size's."""
        position = self._sampler.load(state)
        self._check_resumable(position)
        self._loaded, self._next, self._progress = position, NextEpoch(position.epoch, True), None

    def _check_resumable(self, position: Position) -> None:
        """Raises if this process is known to be unable to go on from there."""

    def _iterate(self, consumer: Consumer, threads: int | None = None) -> EpochIterator:
        self._sampler.warn_if_empty(consumer)
        batches = EpochIterator(
            self._sampler,
            self._decoding,
            self._next_start(),
            consumer,
            self._threads or threads,
            self._history,
        )
        self._loaded, self._progress, batches.on_end = None, batches.progress, self._note_end
        return batches

    def _note_end(self, progress: Progress) -> None:
        if self._progress is progress:
            self._progress = None

    def _advance_from(self, epoch: int) -> None:
        if self._next.number == epoch:
            self._next = NextEpoch(epoch + 1)

    def _next_start(self) -> Position:
        return self._loaded if self._loaded and self._next.is_resumed else Position(self._next.number)
