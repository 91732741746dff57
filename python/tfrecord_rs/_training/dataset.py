"""Random access to records."""

import contextlib
import copy
import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, Self, SupportsIndex, TypeAlias, Unpack

import numpy as np
import numpy.typing as npt

from .. import _native
from .._digests import digest
from .._errors import InvalidArgumentsError, OutOfMemory, TFRecordError, placed
from .._features.schema import ColumnSet, Features
from .._features.stacking import stack
from .._index.files import indexable_shards
from .._index.lookup import IndexArgument
from .._options import AccessOptions, Options, access_options, batch_size_for
from .._read.inference import columns_in
from .._read.state import describe_files
from .._storage.sources import Shard, Source, total_size
from .catalog import Catalog, Epoch, Gathering

Indices: TypeAlias = slice | Iterable[SupportsIndex]
Records: TypeAlias = range | npt.NDArray[np.int64]
"""Record numbers through all shards: a range that counts up by one, wherever that can be."""


_ITERATION_BYTES = 1 << 20


class Location(NamedTuple):
    """Where a record is stored."""

    path: str
    record: int
    """Its number in that file."""
    offset: int
    """Where it starts, in the uncompressed stream."""


class Assembler(Protocol):
    """Makes other values of decoded features."""

    def record(self, features: dict[str, Any]) -> Any: ...

    def batch(self, columns: dict[str, Any]) -> Any: ...


class Dataset:
    """The records of a source by number, for PyTorch's `DataLoader`, Grain and `Loader`.

    It is thread-safe and picklable, and every record is verified as it is read.

    Args:
        source: As for `read_records`, but for file objects and pipes.
        features: A spec for each name, or a list of names whose specs are inferred. Without it records
            are `bytes`.
        transform: Applied to each record. A batch stacks its results.
        index: `"auto"` looks beside each shard. A folder, or a list with a file for each shard, says
            where to look instead. An index that is missing or stale is built in the user's cache.
        **options: `compression`, `threads`, `verify`, `max_record_size` and `storage_options`.
    """

    _assembler: Assembler | None = None
    _decoding: tuple[int, _native.Schema | None] | None = None

    def __init__(
        self,
        source: Source,
        features: Features | Iterable[str] | None = None,
        *,
        transform: Callable[[Any], Any] | None = None,
        index: IndexArgument = "auto",
        **options: Unpack[AccessOptions],
    ) -> None:
        checked = access_options(options)
        shards = indexable_shards(source, checked)
        self._set_decoding(columns_of(features, shards, checked), transform)
        self._catalog = Catalog(shards, index, checked)
        self._records: Records = range(sum(self._catalog.counts))

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: SupportsIndex | list[int]) -> Any:
        """One record. Negative numbers count from the end. A `BatchSampler`'s list gives a batch."""
        if isinstance(index, list):
            return self.get_batch(index)
        if isinstance(index, slice):
            raise TypeError("a Dataset takes one number; use .select or .get_batch for a slice")
        record = self._record(index)
        value = self._catalog.native.read(record, self._schema())
        if value is None:
            (value,) = self._read(range(record, record + 1), as_rows=True)
        try:
            return self._finish(value)
        except TFRecordError as error:
            if error.path is None:
                placed(error, *self.locate(index))
            raise

    def __getitems__(self, indices: Indices) -> list[Any]:
        """A list of records, read in parallel. PyTorch's `DataLoader` calls it for each batch."""
        return self._finish_rows(self._read(self._pick(indices), as_rows=True))

    def __iter__(self) -> Iterator[Any]:
        """Every record in order, read ahead."""
        total = total_size(self._catalog.shards) or 0
        size = batch_size_for(_ITERATION_BYTES, sum(self._catalog.counts), total, 1024)
        done = 0
        while True:
            epoch = Epoch.in_order(size, 16 * _ITERATION_BYTES)
            try:
                with contextlib.closing(
                    self._gather(self._select(self._records[done:]), True, epoch)
                ) as batches:
                    for batch in batches:
                        for record in batch:
                            yield self._finish(record)
                            done += 1
                return
            except OutOfMemory:
                # The caller asked for no batches, so small records that decode to much must not fail as one.
                if size == 1:
                    raise
                size //= 2

    def get_batch(self, indices: Indices) -> Any:
        """These records as one batch: a dict of columns, or without features a list of `bytes`."""
        return self._finish_batch(self._read(self._pick(indices), as_rows=False))

    def select(self, indices: Indices) -> Self:
        """A dataset of these records, in this order. It takes a slice, numbers, or a boolean mask."""
        chosen = copy.copy(self)
        chosen._records = self._pick(indices)
        return chosen

    def locate(self, index: SupportsIndex) -> Location:
        """The file, the number there and the offset of a record."""
        record = self._record(index)
        self._catalog.require([self._catalog.native.locate(record)[0]])
        shard, number, offset = self._catalog.native.locate(record)
        return Location(self._catalog.shards[shard].name, number, offset or 0)

    def __repr__(self) -> str:
        """The same in every process and wherever the files are, since Grain's checkpoints compare it."""
        files, selection = self._identity["files"]["digest"], self._identity["selection"]
        return f"<Dataset records={len(self)} files={files} selection={selection}>"

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in self.__dict__.items() if name not in ("_decoding", "_identity")
        }

    @functools.cached_property
    def _identity(self) -> dict[str, Any]:
        """What a saved state knows it by."""
        records = self._records
        if isinstance(records, range):
            selection = f"{records.start}:{records.stop}"
        else:
            selection = digest(records.tobytes())
        return {"files": describe_files(self._catalog.shards), "selection": selection}

    def _set_decoding(self, columns: ColumnSet | None, transform: Callable[[Any], Any] | None) -> None:
        if transform is not None and not callable(transform):
            raise InvalidArgumentsError(f"transform must be callable, not {transform!r}")
        self._columns, self._transform, self._decoding = columns, transform, None
        self._schema()

    def _schema(self) -> _native.Schema | None:
        # A schema has a lock, which a fork may have caught in another thread's hands.
        if self._decoding is None or self._decoding[0] != os.getpid():
            self._decoding = os.getpid(), None if self._columns is None else self._columns.compile()
        return self._decoding[1]

    def _record(self, index: SupportsIndex) -> int:
        try:
            return int(self._records[operator.index(index)])
        except (IndexError, OverflowError):
            raise IndexError(f"there is no record {index} in a dataset of {len(self)}") from None

    def _pick(self, indices: Indices) -> Records:
        if isinstance(indices, slice):
            return compact(self._records[indices])
        if (
            isinstance(indices, range)
            and indices.step == 1
            and 0 <= indices.start <= indices.stop <= len(self)
        ):
            return compact(self._records[indices.start : indices.stop])
        is_iterator = isinstance(indices, Iterable) and not hasattr(indices, "__getitem__")
        places = np.asarray(list(indices) if is_iterator else indices)
        if places.dtype == bool and places.shape == (len(self),):
            places = np.flatnonzero(places)
        if places.ndim != 1 or (places.size and places.dtype.kind not in "iu"):
            raise InvalidArgumentsError(
                "indices must be a slice, a list of integers, or a boolean for each record"
            )
        if places.size:
            for extreme in (places.min(), places.max()):
                self._record(int(extreme))
        places = places.astype(np.int64)
        places[places < 0] += len(self)
        return compact(
            places + self._records.start if isinstance(self._records, range) else self._records[places]
        )

    def _select(self, records: Records) -> _native.Selection:
        return self._catalog.native.select(records)

    def _read(self, records: Records, *, as_rows: bool) -> Any:
        if not len(records):
            schema = self._schema()
            return (
                []
                if as_rows or schema is None or self._transform is not None
                else _native.parse_batch([], schema)
            )
        selection = self._select(records)
        self._catalog.require(selection.shards)
        with contextlib.closing(self._gather(selection, as_rows)) as batches:
            (batch,) = batches
        return batch

    def _gather(
        self,
        selection: _native.Selection,
        as_rows: bool,
        epoch: Epoch | None = None,
        threads: int | None = None,
    ) -> Gathering:
        as_rows = as_rows or self._transform is not None
        delivery = _native.Delivery.gathered(self._schema(), "rows" if as_rows else "columns")
        return self._catalog.gather(selection, delivery, epoch, threads)

    def _finish(self, record: Any) -> Any:
        if self._assembler is not None:
            record = self._assembler.record(record)
        return record if self._transform is None else self._transform(record)

    def _finish_rows(self, records: list[Any]) -> list[Any]:
        # `map` would take a transform's StopIteration for the end of the batch.
        return (
            [self._finish(record) for record in records]
            if self._assembler or self._transform is not None
            else records
        )

    def _finish_batch(self, batch: Any) -> Any:
        if self._transform is not None:
            return stack(self._finish_rows(batch))
        return batch if self._assembler is None else self._assembler.batch(batch)


def columns_of(
    features: Features | Iterable[str] | None, shards: list[Shard], options: Options
) -> ColumnSet | None:
    """What a dataset decodes for the argument `features`."""
    return None if features is None else columns_in(shards, options, features, all_nullable=False)


def compact(records: Records) -> Records:
    if not len(records):
        return range(0)
    if isinstance(records, range):
        return records if records.step == 1 else compact(np.arange(records.start, records.stop, records.step))
    first, last = int(records[0]), int(records[-1])
    is_range = last - first == len(records) - 1 and (np.diff(records) == 1).all()
    return range(first, last + 1) if is_range else np.ascontiguousarray(records, np.int64)
