"""Rows of one length, each made of the values of several records."""

import contextlib
import logging
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _native
from .._errors import InvalidArgumentsError
from .._features.base import STRINGS
from .._features.ragged import holds
from .._features.schema import ColumnSet, NativeSpec, native_spec
from .._features.specs import Fixed, Raw
from .._options import integer
from .assembly import Output
from .cutting import Axis, Cut, CutFeature, CutSamples, Uncut, check_names_are_free, stored_shape
from .decoding import Decoding
from .samples import Samples

Fill: TypeAlias = float | Mapping[str, float]

_MARKS = {"_segment_ids": "segment_ids", "_positions": "positions"}
"""The keys that a row gains, each with the name of the native storage that decodes it."""
_LENGTHS_KEY = "_segment_ids"
"""Where a row has its segments' lengths before it is decoded. It is `LENGTHS_KEY` in `example/marks.rs`."""
_LONGEST = 2**31 - 1


class Packing(NamedTuple):
    length: int
    split: bool
    truncate: bool


def rows_of(records: Samples, uncut: Uncut, packing: Packing, fill: Fill) -> tuple[Samples, Decoding]:
    """The parts of the dataset that `Dataset.pack` returns."""
    length = integer("length", packing.length, 1)
    if length > _LONGEST:
        raise InvalidArgumentsError(f"length must be at most {_LONGEST}, since positions are int32")
    stored = uncut.outputs
    check_names_are_free(stored, list(_MARKS), "pack")
    specs = list(map(_packable_spec, stored))
    if not specs:
        raise InvalidArgumentsError("pack needs at least one feature")
    features = [
        CutFeature(spec.name, spec.key, axis=Axis.of(spec.dtype, stored_shape(spec))) for spec in specs
    ]
    outputs = [
        Output(output.path, [native_spec(spec.name, Fixed(spec.dtype, (length, *spec.shape)), spec.origin)])
        for output, spec in zip(stored, specs, strict=True)
    ]
    marks = Raw("int32", length, key=_LENGTHS_KEY)
    outputs += (
        Output((name,), [native_spec(name, marks)._replace(storage=storage)])
        for name, storage in _MARKS.items()
    )
    filled, decoding = list(zip(features, _fills(fill, specs), strict=True)), uncut.decoding_for(outputs)
    checked = Packing(length, bool(packing.split), bool(packing.truncate))
    rows = CutSamples(_Rows(records, uncut.columns, filled, checked))
    if len(records) and not len(rows):
        message = "tfrecord_rs: pack gives no rows, because no record has a value for %r; check its spelling"
        logging.getLogger("tfrecord_rs").warning(message, specs[0].key)
    return rows, decoding


class _Rows(Cut):
    kind = "pack"

    def __init__(
        self, records: Samples, columns: ColumnSet, filled: list[tuple[CutFeature, float]], packing: Packing
    ) -> None:
        super().__init__(records, columns)
        self.arguments = self._packing = packing
        self._filled = filled
        self._table_name = os.urandom(16).hex()
        self._address: str | None = None
        """Where the rows are in memory, if processes can share them."""

    def check_shuffle(self, shuffle: str) -> None:
        chosen = self.records.numbers
        if shuffle == "blocks" and not isinstance(chosen, range) and (np.diff(chosen) < 0).any():
            raise InvalidArgumentsError(
                'the shuffle "blocks" needs the records of packed rows in ascending order',
                hint='sort the numbers that select is given before pack, or pass shuffle="full"',
            )

    def _open(self, indexes: Sequence[_native.ValueIndex | None]) -> _native.Cutter:
        table = self._address and _native.RowTable.attach(self._table_name, self._address)
        if not table:
            features = [feature for feature, _ in self._filled]
            shards = self._for_each_shard(
                lambda index, part: _native.ShardRows(
                    index, part.first, part.records, features, self._packing
                )
            )
            table = _native.RowTable(self._table_name, shards)
            self._address = table.address
        return _native.Cutter.pack(self.catalog.native, indexes, self._filled, self._packing.length, table)


def _packable_spec(output: Output) -> NativeSpec:
    spec = output.specs[0]
    is_plain = not (output.builder or spec.is_list or spec.partitions) and spec.storage == "list"
    if not is_plain or spec.extent != "many" or spec.dtype in STRINGS or 0 in spec.shape:
        raise InvalidArgumentsError(
            f"pack takes only VarLen numbers, which {output.name!r} is not",
            hint="give it a VarLen spec or leave it out, and tokenise text beforehand",
        )
    return spec


def _fills(fill: Fill, specs: list[NativeSpec]) -> list[float]:
    names = [spec.name for spec in specs]
    if not isinstance(fill, Mapping):
        if len(specs) > 1 and not (isinstance(fill, numbers.Real) and fill == 0):
            raise InvalidArgumentsError(
                f"fill={fill!r} would pad all of {names} alike",
                hint=f"pass a dict such as {{{names[0]!r}: {fill!r}}}, and the others are padded with 0",
            )
        fill = dict.fromkeys(names, fill)
    if unknown := [name for name in fill if name not in names]:
        raise InvalidArgumentsError(f"fill names {unknown[0]!r}, which is not among {names}")
    return [_as_stored(fill.get(spec.name, 0), spec) for spec in specs]


def _as_stored(fill: Any, spec: NativeSpec) -> float:
    """An int64 or a float, which is what a record would hold for it."""
    dtype = np.dtype(spec.dtype)
    if isinstance(fill, numbers.Real | np.bool_):
        if dtype.kind != "f" and holds(dtype, fill):
            return int(np.array(fill, dtype).astype(np.int64))
        with contextlib.suppress(FloatingPointError, OverflowError), np.errstate(over="raise"):
            if dtype.kind == "f":
                return float(np.float32(dtype.type(fill)))
    raise InvalidArgumentsError(f"{spec.name!r} is {spec.dtype}, which cannot hold the fill {fill!r}")
