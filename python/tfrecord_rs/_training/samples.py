"""Which samples a dataset has, in what order, and where they are stored."""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from .. import _native
from .._digests import digest
from .._errors import ConversionError, InvalidArgumentsError
from .._options import batch_size_for
from .._read.state import describe_files
from .catalog import Catalog
from .location import Location

Indices: TypeAlias = slice | Iterable[SupportsIndex]
Numbers: TypeAlias = range | npt.NDArray[np.int64]
"""Sample numbers through all shards: a range that counts up by one, wherever that can be."""

_MEASURED_RECORDS = 1024


class Samples:
    """Some of a catalog's samples, by number. Here a sample is one record.

    Datasets and loaders only pick, shuffle and resume numbers, so a subclass can number other samples.

    Args:
        ranges: The numbers, in order. By default they are all that there are.
    """

    noun = "record"

    def __init__(self, catalog: Catalog, ranges: list[range] | None = None) -> None:
        self.catalog = catalog
        self._numbers = range(sum(catalog.counts)) if ranges is None else _joined(ranges)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def numbers(self) -> Numbers:
        return self._numbers

    def pick(self, indices: Indices) -> Self:
        return self._with(self._numbers_at(indices))

    def pick_one(self, index: SupportsIndex) -> Self:
        number = self._number(index)
        return self._with(range(number, number + 1))

    def locate(self, index: SupportsIndex) -> Location:
        self.catalog.require([self.catalog.native.locate(self._first_record(index))[0]])
        path, record, offset = self.place(index)
        return Location(path, record, offset or 0)

    def place(self, index: SupportsIndex) -> tuple[str, int, int | None]:
        """Its location for a message. The offset is left out if an index would have to be built for it."""
        shard, record, offset = self.catalog.native.locate(self._first_record(index))
        return self.catalog.shards[shard].name, record, offset

    def read_directly(self, index: SupportsIndex, schema: _native.Schema | None) -> Any:
        """One sample, or `None` if it has to be gathered."""
        return self.catalog.native.read(self._number(index), schema)

    def select(self) -> _native.Selection:
        """The samples, as the native module gathers them."""
        return self.catalog.native.select(self._numbers)

    def batch_size_for(self, batch_bytes: int, most: int) -> int:
        """How many samples take about `batch_bytes` before they are decoded."""
        some = np.asarray(self._numbers[:: len(self) // _MEASURED_RECORDS + 1], np.int64)
        return batch_size_for(batch_bytes, len(some), self.catalog.native.size_of(some), most)

    def best_shuffle(self, shards: Sequence[int]) -> str:
        """What `shuffle=True` stands for, given the shards that the samples draw on."""
        return "full" if self.catalog.is_local(shards) and self.catalog.is_plain(shards) else "blocks"

    def check_shuffle(self, shuffle: str) -> None:
        """Raises if the samples cannot be given in that order."""

    def trace(self, error: ConversionError) -> None:
        """Raises an error that says better which record is to blame, if there is one."""

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """What a saved state knows them by."""
        numbers = self._numbers
        selection = (
            f"{numbers.start}:{numbers.stop}" if isinstance(numbers, range) else digest(numbers.tobytes())
        )
        return {"files": describe_files(self.catalog.shards), "selection": selection}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "identity"}

    def _with(self, numbers: Numbers) -> Self:
        # Every batch of a DataLoader comes through here, and `copy.copy` is several times slower.
        picked = object.__new__(type(self))
        vars(picked).update(self.__getstate__(), _numbers=numbers)
        return picked

    def _first_record(self, index: SupportsIndex) -> int:
        return self._number(index)

    def _number(self, index: SupportsIndex) -> int:
        try:
            return int(self._numbers[operator.index(index)])
        except (IndexError, OverflowError):
            raise IndexError(f"there is no {self.noun} {index} in a dataset of {len(self)}") from None

    def _numbers_at(self, indices: Indices) -> Numbers:
        if isinstance(indices, slice):
            return _compact(self._numbers[indices])
        if (
            isinstance(indices, range)
            and indices.step == 1
            and 0 <= indices.start <= indices.stop <= len(self)
        ):
            return _compact(self._numbers[indices.start : indices.stop])
        is_iterator = isinstance(indices, Iterable) and not hasattr(indices, "__getitem__")
        places = np.asarray(list(indices) if is_iterator else indices)
        if places.dtype == bool and places.shape == (len(self),):
            places = np.flatnonzero(places)
        if places.ndim != 1 or (places.size and places.dtype.kind not in "iu"):
            raise InvalidArgumentsError(
                f"indices must be a slice, a list of integers, or a boolean for each {self.noun}"
            )
        if not places.size:
            return range(0)
        for extreme in (least := int(places.min()), int(places.max())):
            self._number(extreme)
        places = places.astype(np.int64)
        if least < 0:
            places[places < 0] += len(self)
        return _compact(
            places + self._numbers.start if isinstance(self._numbers, range) else self._numbers[places]
        )


def _joined(ranges: list[range]) -> Numbers:
    if all(before.stop == after.start for before, after in itertools.pairwise(ranges)):
        return range(ranges[0].start, ranges[-1].stop) if ranges else range(0)
    return _compact(np.concatenate([np.arange(part.start, part.stop) for part in ranges]))


def _compact(numbers: Numbers) -> Numbers:
    if not len(numbers):
        return range(0)
    if isinstance(numbers, range):
        return (
            numbers if numbers.step == 1 else _compact(np.arange(numbers.start, numbers.stop, numbers.step))
        )
    first, last = int(numbers[0]), int(numbers[-1])
    is_range = last - first == len(numbers) - 1 and (np.diff(numbers) == 1).all()
    return range(first, last + 1) if is_range else np.ascontiguousarray(numbers, np.int64)
