"""Makes one batch of rows from several datasets, which must agree in keys, dtypes and shapes."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._errors import InvalidArgumentsError
from .arrays import Array, exact_array
from .ragged import Ragged, fill_of, is_feature_list, unchecked
from .stacking import (
    Keys,
    StackingHistory,
    concatenate,
    is_numeric,
    keyed_columns,
    stack,
    tuple_like,
    unstack,
)


class Piece(NamedTuple):
    """Some adjacent rows of a batch."""

    values: Any
    """Columns, or else a list of samples."""
    is_stacked: bool
    start: int
    stop: int


class _Layout(NamedTuple):
    """What one row has of a column."""

    dtype: Any = None
    """A dtype, or the name of a type. `None` stands for any, since a null or an empty list tells nothing."""
    shape: tuple[int | None, ...] | None = None
    """`None` stands for any shape, and in a shape for any size."""

    def agrees_with(self, other: "_Layout") -> bool:
        if self.dtype is not None and other.dtype is not None and str(self.dtype) != str(other.dtype):
            return False
        if self.shape is None or other.shape is None:
            return True
        sizes = itertools.zip_longest(self.shape, other.shape, fillvalue=-1)
        return all(one == two or (None in (one, two) and -1 not in (one, two)) for one, two in sizes)

    def __str__(self) -> str:
        return (
            f"{self.dtype or 'values'} of the shape {self.shape}" if self.shape else f"a single {self.dtype}"
        )


class Merger:
    """Remembers what each dataset gives, so that a column is of one kind whichever datasets a batch has."""

    def __init__(self) -> None:
        self._layouts: dict[int, dict[Keys, _Layout]] = {}
        self._depths: dict[Keys, int] = {}
        """How many `Ragged`s deep each column is, if any dataset has it as one."""
        self._masked: set[Keys] = set()
        self._history = StackingHistory()

    def compare(self, dataset: int, piece: Piece) -> None:
        """Raises unless a dataset's batch agrees with the latest of each other dataset."""
        if piece.is_stacked:
            columns = list(keyed_columns(piece.values))
            layouts = {keys: _layout_of_column(column) for keys, column in columns}
            for keys, column in columns:
                if isinstance(column, Ragged):
                    self._depths[keys] = max(self._depths.get(keys, 0), _depth(column))
                elif isinstance(column, np.ma.MaskedArray):
                    self._masked.add(keys)
        else:
            layouts = {keys: _layout_of_value(value) for keys, value in keyed_columns(piece.values[0])}
        if layouts != self._layouts.get(dataset):
            for other, known in self._layouts.items():
                if other != dataset:
                    _check_agreement((other, known), (dataset, layouts))
            self._layouts[dataset] = layouts

    def merge(self, pieces: Sequence[Piece], sources: Array) -> Any:
        """`sources` has the number of the piece that gives each row. A piece's rows keep their order."""
        if all(piece.is_stacked for piece in pieces):
            return self._merge([own.values for own in pieces], pieces, sources, ())
        stacked = [piece for piece in pieces if piece.is_stacked]
        samples = [None if own.is_stacked else iter(own.values[own.start : own.stop]) for own in pieces]
        loose = [next(own) for source in sources.tolist() if (own := samples[source])]
        # The samples of all datasets are stacked as one piece, which comes last.
        is_stacked = np.array([piece.is_stacked for piece in pieces])
        sources = np.where(is_stacked, is_stacked.cumsum() - 1, len(stacked))[sources]
        pieces = [*stacked, Piece(stack(loose), True, 0, len(loose))]
        batch = self._merge([own.values for own in pieces], pieces, sources, ())
        self._history.compare(-1, batch)
        return batch

    def _merge(self, values: Sequence[Any], pieces: Sequence[Piece], sources: Array, keys: Keys) -> Any:
        first = values[0]
        if not isinstance(first, np.ndarray | Ragged) and isinstance(first, Mapping | tuple):
            names = first if isinstance(first, Mapping) else range(len(first))
            merged = {
                key: self._merge([own[key] for own in values], pieces, sources, (*keys, key)) for key in names
            }
            return merged if isinstance(first, Mapping) else tuple_like(first, merged.values())
        depth = self._depths.get(keys, 0)
        column = _interleaved_ragged(values, pieces, sources) if depth == 1 else None
        if column is None:
            columns = [own[piece.start : piece.stop] for own, piece in zip(values, pieces, strict=True)]
            column = _interleaved(columns, depth, sources)
        if keys in self._masked and type(column) is np.ndarray and column.dtype != object:
            return np.ma.masked_array(column, False)
        return column


def _interleaved_ragged(columns: Sequence[Any], pieces: Sequence[Piece], sources: Array) -> Ragged | None:
    """`None` unless they are all `Ragged`s of the same plain numbers."""
    if not all(isinstance(column, Ragged) for column in columns):
        return None
    offsets = [own.offsets[piece.start :] for own, piece in zip(columns, pieces, strict=True)]
    merged = _native.interleave([column.values for column in columns], offsets, sources)
    return merged and unchecked(*merged, is_feature_list(columns[0]), fill_of(columns[0]))


def _interleaved(columns: Sequence[Any], depth: int, sources: Array) -> Any:
    """It takes columns of any kinds."""
    if not depth and (numbers := _native.interleave(columns, None, sources)):
        return numbers[0]
    joined, order = _joined(columns, depth), sources.argsort(kind="stable").argsort()
    return [joined[row] for row in order] if isinstance(joined, list) else joined[order]


def _joined(columns: Sequence[Any], depth: int) -> Any:
    """The rows of all the columns, in the plainest kind of column that holds them."""
    kinds = {(own.dtype, own.shape[1:]) if type(own) is np.ndarray else None for own in columns}
    if not depth and len(kinds) == 1 and None not in kinds:
        return np.concatenate(columns)
    if all(isinstance(column, list) for column in columns):
        return list(itertools.chain(*columns))
    if (torch := sys.modules.get("torch")) and all(
        isinstance(column, torch.Tensor) and column.shape[1:] == columns[0].shape[1:] for column in columns
    ):
        return torch.cat(list(columns))
    if all(isinstance(column, np.ndarray | Ragged) for column in columns):
        depth = max(depth, *map(_depth, columns))
        deepened = [_deepened(column, depth) for column in columns]
        if (
            all(column is not None for column in deepened)
            and len({_innermost(own).shape[1:] for own in deepened}) == 1
        ):
            return concatenate(deepened)
    return stack([row for column in columns for row in unstack(column, len(column))])


def _deepened(column: Any, depth: int) -> Any:
    """The same rows as so many `Ragged`s deep, or `None` if they have too few dimensions."""
    if _depth(column) == depth:
        return column
    if isinstance(column, Ragged):
        values, offsets = column.values, column.offsets
    elif column.ndim > 1:
        rows, length, *rest = column.shape
        values, offsets = column.reshape(rows * length, *rest), np.arange(rows + 1) * length
    else:
        return None
    values = _deepened(values, depth - 1)
    return None if values is None else unchecked(values, offsets, False)


def _depth(column: Any) -> int:
    return 1 + _depth(column.values) if isinstance(column, Ragged) else 0


def _innermost(column: Any) -> Any:
    return _innermost(column.values) if isinstance(column, Ragged) else column


def _layout_of_column(column: Any) -> _Layout:
    if type(column) is np.ndarray and column.dtype != object:
        return _Layout(column.dtype, column.shape[1:])
    values, lengths = _innermost(column), (None,) * _depth(column)
    shape = lengths + tuple(getattr(values, "shape", ())[1:])
    if str(getattr(values, "dtype", "object")) != "object":
        return _Layout(str(values.dtype).removeprefix("torch."), shape)
    # Objects tell their type one by one.
    item = _layout_of_value(next(iter(getattr(values, "flat", values)), None))
    return _Layout(item.dtype, None if item.shape is None else shape + item.shape)


def _layout_of_value(value: Any) -> _Layout:
    """Each sample may have other sizes, so only their number counts."""
    if value is None or value is np.ma.masked or (isinstance(value, list) and not value):
        return _Layout()
    if not isinstance(value, Ragged) and not is_numeric(value):
        return _Layout(type(value).__name__, ())
    if not isinstance(value, Ragged) and not hasattr(value, "dtype"):
        value = exact_array(value)
    dtype, shape = _layout_of_column(value if isinstance(value, Ragged) else value.reshape(1, *value.shape))
    return _Layout(dtype, None if shape is None else (None,) * (len(shape) + isinstance(value, Ragged)))


def _check_agreement(*datasets: tuple[int, dict[Keys, _Layout]]) -> None:
    hint = "give one of them a map that makes them agree"
    for (number, layouts), (other_number, others) in itertools.permutations(sorted(datasets)):
        for keys, layout in layouts.items():
            if keys not in others:
                raise InvalidArgumentsError(
                    f"dataset {number} of the Mix has {_name(keys)}, but dataset {other_number} does not",
                    hint=hint,
                )
            if not layout.agrees_with(others[keys]):
                raise InvalidArgumentsError(
                    f"{_name(keys)} is {layout} in dataset {number} of the Mix, "
                    f"but {others[keys]} in dataset {other_number}",
                    hint=hint,
                )


def _name(keys: Keys) -> str:
    return "sample" + "".join(f"[{key!r}]" for key in keys) if keys else "a sample without keys"
