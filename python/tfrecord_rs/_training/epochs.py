"""The epochs of one dataset."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._errors import InvalidArgumentsError
from .._features.stacking import StackingHistory
from .batch import Batch, batches_of
from .decoding import Decoding
from .iterator import BatchIterator, Progress
from .sampler import Consumer, OrderOptions, Position, Sampler
from .samples import Samples

_MASK_KEY = "_mask"


class Epochs:
    """A loader's `Course` through a dataset."""

    is_endless = False

    def __init__(self, samples: Samples, decoding: Decoding, order: OrderOptions) -> None:
        if order.pad_remainder and decoding.columns is None and not decoding.maps:
            raise _no_place_for_mask("list")
        self.sampler, self.decoding, self.history = Sampler(samples, order), decoding, StackingHistory()
        self.threads = samples.catalog.options.threads or 1

    def steps(self, world_size: int) -> int:
        return self.sampler.steps(world_size)

    def start(self, epoch: int) -> Position:
        return Position(epoch)

    def save(self, position: Position) -> dict[str, Any]:
        return self.sampler.save(position)

    def load(self, state: Mapping[str, Any]) -> Position:
        return self.sampler.load(state)

    def warn_if_empty(self, consumer: Consumer) -> None:
        self.sampler.warn_if_empty(consumer)

    def iterate(self, position: Position, consumer: Consumer, threads: int | None) -> "EpochIterator":
        return EpochIterator(self, position, consumer, threads)


class _EpochProgress(Progress):
    start: Position

    @property
    def position(self) -> Position:
        if not self.steps:
            return self.start
        *earlier, last = self.start.parts
        return self.start._replace(parts=(*earlier, last._replace(steps=last.steps + self.steps)))


class EpochIterator(BatchIterator):
    """The batches from a position to the end of its epoch."""

    def __init__(self, epochs: Epochs, position: Position, consumer: Consumer, threads: int | None) -> None:
        self._epochs, self._consumer, self._threads = epochs, consumer, threads
        super().__init__(_EpochProgress(epochs.sampler.continued(position, consumer)))
        self.progress.total = len(self._reader.schedule)

    def _stop_reading(self) -> None:
        # This lets go of the maps and what they have made ahead.
        self._batches: Iterator[Batch] = self._reader.closed()

    def _start_reading(self) -> None:
        sampler, decoding, position = self._epochs.sampler, self._epochs.decoding, self.progress.position
        is_stacked = decoding.starts_stacked(True)
        self._reader = sampler.gather(position, self._consumer, decoding.delivery(is_stacked), self._threads)
        self._first_step = self.progress.steps
        seed = sampler.seed, position.epoch
        gathered = batches_of(self._reader, is_stacked, sampler.samples, seed, self._epochs.history)
        self._batches = decoding.finish_all(gathered, self._threads or self._epochs.threads)

    def _read_batch(self) -> Any:
        columns = next(self._batches).columns()
        if self._epochs.sampler.pads:
            real = self._reader.schedule.count_real(self.progress.steps - self._first_step)
            columns = _with_mask(columns, np.arange(self.progress.start.parts[-1].batch_size) < real)
        return columns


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
