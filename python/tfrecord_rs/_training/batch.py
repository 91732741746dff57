"""A batch on its way from the native module through a dataset's maps."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, SupportsIndex

import numpy as np

from .._errors import ConversionError, TFRecordError, record_in_words
from .._features.arrays import Array
from .._features.stacking import StackingHistory, stack, unstack
from .._native import printable
from .catalog import Gathering


class Traceable(Protocol):
    """What errors need of some samples. `Samples` explains each part."""

    noun: str

    def place(self, index: SupportsIndex) -> tuple[str, int, int | None]: ...

    def trace(self, error: ConversionError) -> None: ...


class Origin(NamedTuple):
    """Which samples a batch has."""

    samples: Traceable
    rows: int
    indexes: Callable[[], Sequence[int] | Array]
    """Gives the index in `samples` of each row. Most batches never need them."""
    epoch_seed: tuple[int, int] | None = None
    """The loader's seed and the epoch. Outside a loader there are none."""
    history: StackingHistory | None = None
    """How the loader's earlier batches were stacked."""

    def generator(self, stream: int, indexes: Iterable[int]) -> "np.random.Generator":
        """Random draws that depend on nothing but the epoch's seed and these arguments."""
        assert self.epoch_seed is not None
        # NumPy would give a small integer fewer words than a large one, so different lists could collide.
        return np.random.default_rng(np.array([*self.epoch_seed, stream, *indexes], "<u8").view("<u4"))

    def describe(self, row: int) -> str:
        path, record, _ = self.samples.place(index := self.indexes()[row])
        sample = "" if self.samples.noun == "record" else f"sample {index}, from "
        return f"{sample}record {record} of {printable(path)}"

    def blame(self, error: BaseException, row: int) -> None:
        """Gives a row's place to one of our errors that has none."""
        if isinstance(error, TFRecordError) and error.path is None:
            path, record, offset = self.samples.place(self.indexes()[row])
            error.path, error.record, error.offset = path, record, offset
            # It may be a user's own subclass, with a message that its fields do not give.
            error.args = (f"{printable(path)}: {record_in_words(record, offset)}: {error}",)


class Batch(NamedTuple):
    values: Any
    """Columns, or else an iterable of samples, which may be computed only as it is gone through."""
    is_stacked: bool
    origin: Origin

    def rows(self) -> Iterable[Any]:
        return unstack(self.values, self.origin.rows) if self.is_stacked else self.values

    def columns(self, stage: int = -1) -> Any:
        """`stage` is the number of the map that they are for, or -1 if they are for the caller."""
        if self.is_stacked:
            return self.values
        columns = stack(list(self.values))
        if self.origin.history is not None:
            self.origin.history.compare(stage, columns)
        return columns


def batches_of(
    gathering: Gathering,
    is_stacked: bool,
    samples: Traceable,
    epoch_seed: tuple[int, int] | None = None,
    history: StackingHistory | None = None,
) -> Iterator[Batch]:
    """What a gathering of `samples` delivers, with the origin of each batch."""
    schedule, numbers = gathering.schedule, itertools.count()

    def read() -> Batch:
        try:
            values, number = next(gathering), next(numbers)
        except ConversionError as error:
            samples.trace(error)
            raise
        rows, indexes = schedule.count_rows(number), functools.partial(schedule.indexes, number)
        return Batch(values, is_stacked, Origin(samples, rows, indexes, epoch_seed, history))

    # A generator would seem to have ended if the garbage collector closed it before a user's finalizer ran.
    return iter(read, None)
