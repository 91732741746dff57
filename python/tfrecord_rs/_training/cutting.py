"""What steps and packed rows have in common: both are cut from records, by the shards' value indexes."""

import abc
import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from .. import _native
from .._digests import json_digest
from .._errors import ConversionError, InvalidArgumentsError, InvalidIndex, TFRecordError, restated
from .._features.arrays import Array
from .._features.base import STRINGS
from .._features.schema import ColumnSet, NativeSpec
from .._options import batch_size_for
from .._storage.parallel import in_parallel
from .assembly import Assembler, Output, assembler_for, outputs_of, specs_of
from .catalog import Epoch
from .decoding import Decoding
from .samples import Numbers, Samples

T = TypeVar("T")

_VERSION = 1
"""That of the numbering of steps and rows, which saved states rely on."""
_MANY_RECORDS = 100_000


class Axis(NamedTuple):
    """How a feature's values make steps, as the native module takes it."""

    kind: str
    """The kind of list on the wire."""
    is_raw: bool = False
    steps: int | None = None
    width: int = 1
    """The values in a step, or if they are raw their bytes."""
    is_open: bool = False
    """Whether a step may have any multiple of those."""
    is_optional: bool = False
    """Whether a record without the feature has no steps, and is not an error."""

    @classmethod
    def of(cls, dtype: str, shape: Sequence[int], *, is_raw: bool = False) -> "Axis":
        """The first axis of one record's values, whose `shape` may have a -1."""
        first, *rest = shape
        width = math.prod(size for size in rest if size != -1) * (np.dtype(dtype).itemsize if is_raw else 1)
        kind = "bytes" if is_raw or dtype in STRINGS else "float" if dtype.startswith("float") else "int64"
        steps = None if first == -1 else min(first, 2**63)
        return cls(kind, is_raw, steps, min(width, 2**63), -1 in rest, steps is None and not is_raw)


class CutFeature(NamedTuple):
    """A feature that samples are cut from. A sample has it under `name`, and a record under `key`."""

    name: str
    key: str
    is_list: bool = False
    axis: Axis | None = None


def whole_features(name: str, key: str) -> list[CutFeature]:
    """A key both as a feature and as a feature list, so that errors are those that its record gives."""
    return [CutFeature(name, key, is_list) for is_list in (False, True)]


class ShardPart(NamedTuple):
    """The chosen records of one shard."""

    shard: int
    first: int
    """The catalog's number for the shard's first record."""
    records: Numbers
    """Their numbers in the shard."""
    rows: slice | Array
    """Their places among all the chosen records."""


class Cut(abc.ABC):
    """A way to cut chosen records into samples. Every selection of those samples shares it."""

    kind: str
    arguments: object
    """What decides the samples besides the records, in a form that JSON can hold."""

    most_records: int | None = None
    """How many records one sample may have."""

    def __init__(self, records: Samples, columns: ColumnSet) -> None:
        self.records, self.catalog, self._columns = records, records.catalog, columns
        self.shards = self.catalog.native.select(records.numbers).shards
        self._native: _native.Cutter | None = None
        self._fingerprints: dict[int, tuple[int, int]] = {}

    @property
    def native(self) -> _native.Cutter:
        if self._native is None:
            self._native = self._open(self._value_indexes())
        return self._native

    def best_shuffle(self) -> str:
        return self.records.best_shuffle(self.shards)

    def check_shuffle(self, shuffle: str) -> None:  # noqa: B027
        """As for `Samples`."""

    def trace(self, error: ConversionError) -> None:
        """A sample's error names its first record, and counts frames within the sample.

        Decoding the feature in the whole records from there on finds the record and the frame to blame.
        """
        specs = [spec for spec in self._columns.specs if spec.name == error.feature]
        delivery = Decoding(self._columns._replace(specs=specs, is_exhaustive=False)).delivery(True)
        for shard, first, records, _ in self._parts():
            if specs and self.catalog.shards[shard].name == error.path and error.record in records:
                chosen = np.arange(records.start, records.stop) if isinstance(records, range) else records
                suspects = chosen[np.argmax(chosen == error.record) :][: self.most_records]
                selection, epoch = self.catalog.native.select(first + suspects), Epoch.in_order(256, 16 << 20)
                with contextlib.closing(self.catalog.gather(selection, delivery, epoch)) as batches:
                    try:
                        collections.deque(batches, maxlen=0)
                    except ConversionError as exact:
                        raise exact from None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": None}

    @abc.abstractmethod
    def _open(self, indexes: Sequence[_native.ValueIndex | None]) -> _native.Cutter: ...

    def _value_indexes(self) -> list[_native.ValueIndex | None]:
        """In another process they must still be those of the files that the samples were numbered by."""
        indexes = self.catalog.require_values(self.shards)
        for shard in self.shards:
            fingerprint = (index := indexes[shard]) and index.identity[:2]
            if fingerprint and self._fingerprints.setdefault(shard, fingerprint) != fingerprint:
                error = InvalidIndex(f"the file has changed since {self.kind} was called")
                raise restated(error, path=self.catalog.shards[shard].name)
        return indexes

    def _for_each_shard(self, action: Callable[[_native.ValueIndex, ShardPart], T]) -> list[T]:
        """The results for each shard that has chosen records. Errors are given its name."""
        indexes = self._value_indexes()

        def act(part: ShardPart) -> T:
            index = indexes[part.shard]
            assert index is not None
            try:
                return action(index, part)
            except TFRecordError as error:
                if error.path is None:
                    restated(error, path=self.catalog.shards[part.shard].name)
                raise

        if len(self.records) < _MANY_RECORDS:
            return list(map(act, self._parts()))
        return in_parallel(act, self._parts(), self.catalog.options.threads or 1)

    def _parts(self) -> Iterator[ShardPart]:
        numbers, starts = self.records.numbers, [0, *itertools.accumulate(self.catalog.counts)]
        if isinstance(numbers, range):
            for shard in self.shards:
                first = starts[shard]
                start, stop = max(first, numbers.start), min(starts[shard + 1], numbers.stop)
                rows = slice(start - numbers.start, stop - numbers.start)
                yield ShardPart(shard, first, range(start - first, stop - first), rows)
            return
        shards = np.searchsorted(starts, numbers, "right") - 1
        order = np.argsort(shards, kind="stable")
        bounds = np.searchsorted(shards[order], np.arange(len(starts)))
        for shard in self.shards:
            places = order[bounds[shard] : bounds[shard + 1]]
            yield ShardPart(shard, starts[shard], numbers[places] - starts[shard], places)


class CutSamples(Samples):
    """Some of the samples of a `Cut`."""

    noun = "sample"

    def __init__(self, cut: Cut) -> None:
        super().__init__(cut.catalog, [range(len(cut.native))])
        self._cut = cut

    def read_directly(self, index: SupportsIndex, schema: _native.Schema | None) -> Any:
        try:
            return self._cut.native.read(self._number(index), schema)
        except ConversionError as error:
            self.trace(error)
            raise

    def select(self) -> _native.Selection:
        return self._cut.native.select(self._numbers, self._cut.shards if len(self) else [])

    def batch_size_for(self, batch_bytes: int, most: int) -> int:
        return batch_size_for(batch_bytes, 1, self._cut.native.typical_size, most)

    def best_shuffle(self, shards: Sequence[int]) -> str:
        return self._cut.best_shuffle()

    def check_shuffle(self, shuffle: str) -> None:
        self._cut.check_shuffle(shuffle)

    def trace(self, error: ConversionError) -> None:
        self._cut.trace(error)

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        cut, own = self._cut, super().identity
        digest = json_digest([cut.records.identity["selection"], cut.arguments, len(cut.native)])
        # With the kind in the selection, a release that knows only records refuses the state.
        selection = f"{cut.kind}:{own['selection']}"
        return own | {
            "selection": selection,
            "samples": {"kind": cut.kind, "version": _VERSION, "digest": digest},
        }

    def _first_record(self, index: SupportsIndex) -> int:
        return self._cut.native.first_record(self._number(index))


class Uncut(NamedTuple):
    """What a dataset of records decodes, before it is cut."""

    columns: ColumnSet
    assembler: Assembler | None

    @classmethod
    def of(cls, samples: Samples, decoding: Decoding, method: str) -> "Uncut":
        if isinstance(samples, CutSamples):
            raise InvalidArgumentsError(
                f"{method} takes a dataset of records, not one of steps or packed rows"
            )
        if decoding.maps:
            raise InvalidArgumentsError(
                f"{method} must come before any map or transform", hint=f"call map on what {method} returns"
            )
        if decoding.columns is None:
            raise InvalidArgumentsError(
                f"{method} needs a dataset with features", hint="pass them to Dataset"
            )
        return cls(decoding.columns, decoding.assembler)

    @property
    def outputs(self) -> Sequence[Output]:
        return outputs_of(self.columns, self.assembler)

    @property
    def has_paths(self) -> bool:
        return self.assembler is not None and self.assembler.has_paths

    def decoding_for(self, outputs: Sequence[Output]) -> Decoding:
        columns = ColumnSet(specs_of(outputs), self.columns.is_inferred)
        return Decoding(columns, assembler_for(outputs, has_paths=self.has_paths))


def stored_shape(spec: NativeSpec) -> tuple[int, ...]:
    """The shape of one record's values, or of one step of a feature list. It has -1 for any size."""
    if spec.extent == "any":
        return tuple(-1 if size is None else size for size in spec.pattern)
    return (-1, *spec.shape) if spec.extent == "many" else spec.shape


def check_names_are_free(outputs: Sequence[Output], names: Sequence[str], method: str) -> None:
    for output in outputs:
        if output.path[0] in names:
            raise InvalidArgumentsError(
                f"{method} adds the key {output.path[0]!r}, but the dataset has it already",
                hint="read it under another name, with key=",
            )
