"""Rows of different lengths, in two arrays."""

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from .._errors import InvalidArgumentsError
from .._options import integer
from .arrays import exact_array


class _OwnFill(int):
    """The default of `to_dense`: zero, unless the column has a fill of its own."""


OWN_FILL = _OwnFill()


class Ragged:
    """A column whose rows have different lengths. Row `i` is `values[offsets[i]:offsets[i + 1]]`.

    Args:
        values: The items of all the rows, one after another, as an array or as another `Ragged`.
        offsets: Where each row starts, and then where the last one ends. They run from 0 to `len(values)`.

    Examples:
        >>> tokens = tfr.Ragged([5, 6, 7, 8], [0, 3, 4])
        >>> tokens[1], tokens.lengths
        (array([8]), array([3, 1]))
        >>> tokens.to_dense()
        array([[5, 6, 7],
               [8, 0, 0]])
    """

    __slots__ = ("_fill", "_is_list", "_offsets", "_values")

    _fill: Any
    """What the spec pads with. It is set only if the spec says."""

    def __init__(self, values: "npt.ArrayLike | Ragged", offsets: npt.ArrayLike) -> None:
        if isinstance(values, list | tuple) and values and isinstance(values[0], bytes | str):
            # NumPy's own string types would drop trailing zeros.
            values = np.array(values, object)
        self._values: Any = values if isinstance(values, Ragged) else exact_array(values)
        bounds = np.asarray(offsets)
        is_sound = (
            bounds.ndim == 1
            and bounds.dtype.kind in "iu"
            and len(bounds)
            and getattr(self._values, "ndim", 1)
        )
        if not (
            is_sound
            and bounds[0] == 0
            and bounds[-1] == len(self._values)
            and (bounds[1:] >= bounds[:-1]).all()
        ):
            raise InvalidArgumentsError("offsets must be integers that rise from 0 to len(values)")
        self._offsets: npt.NDArray[np.int64] = bounds.astype(np.int64, copy=False)
        # Whether the rows are a SequenceExample's lists, so that writing gives those again.
        self._is_list = isinstance(values, Ragged)

    @property
    def values(self) -> Any:
        """Every row's items, one after another: an array, or another `Ragged`."""
        return self._values

    @property
    def offsets(self) -> npt.NDArray[np.int64]:
        """Where each row starts, and where the last one ends."""
        return self._offsets

    @property
    def lengths(self) -> npt.NDArray[np.int64]:
        """The number of items in each row."""
        # Unlike `np.diff`, this works on JAX's traced arrays too.
        return self._offsets[1:] - self._offsets[:-1]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: SupportsIndex | slice | npt.ArrayLike) -> Any:
        """Return one row as a view, or several rows as a `Ragged`.

        Args:
            index: A row's number, a slice, or an array of numbers or booleans.
        """
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            offsets = self._offsets[start : max(start, stop) + 1]
            return self._like(self._values[offsets[0] : offsets[-1]], offsets - offsets[0])
        # Python 3.11 is slow to check a protocol, so plain integers skip that.
        if isinstance(index, (int, SupportsIndex)) and not getattr(index, "ndim", 0):
            row, count = operator.index(index), len(self)
            if not -count <= row < count:
                raise IndexError(f"there is no row {row} in a Ragged of {count}")
            row %= count
            return self._values[self._offsets[row] : self._offsets[row + 1]]
        rows: Any = index
        starts, lengths = self._offsets[:-1][rows], self.lengths[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        items = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return self._like(self._values[items], offsets)

    def __iter__(self) -> Iterator[Any]:
        bounds = self._offsets.tolist()
        return map(self._values.__getitem__, map(slice, bounds, bounds[1:]))

    def tolist(self) -> list[Any]:
        """The rows as nested Python lists."""
        values, bounds = self._values.tolist(), self._offsets.tolist()
        return list(map(values.__getitem__, map(slice, bounds, bounds[1:])))

    def to_dense(self, fill: Any = OWN_FILL, length: int | None = None) -> npt.NDArray[Any]:
        """Return the rows as one array, with each row padded or cut to the same length.

        Nested rows are padded to the longest of their level.

        Args:
            fill: The value to pad with. For bytes and text the default is the empty string. For a column that
                was read with a `FixedLenSequenceFeature`, it is that spec's `default_value`.
            length: The length of every row in the result. The default is that of the longest row.
        """
        if fill is OWN_FILL:
            fill = 0 if (own := fill_of(self)) is None else own
        values = self._values.to_dense(fill) if isinstance(self._values, Ragged) else self._values
        lengths = self.lengths
        length = int(lengths.max(initial=0)) if length is None else integer("length", length, 0)
        if values.dtype == object and isinstance(fill, int) and fill == 0:
            fill = "" if values.size and isinstance(values.flat[0], str) else b""
        elif values.dtype.kind in "biu" and not holds(values.dtype, fill):
            raise InvalidArgumentsError(f"{values.dtype} cannot hold the fill {fill!r}")
        dense = np.empty((len(self), length, *values.shape[1:]), values.dtype)
        dense.fill(fill)
        if isinstance(values, np.ma.MaskedArray):
            dense = np.ma.MaskedArray(dense, mask=False)
        if lengths.max(initial=0) > length:
            values = values[np.arange(len(values)) - np.repeat(self._offsets[:-1], lengths) < length]
        dense[np.arange(length) < lengths[:, None]] = values
        return dense

    def __repr__(self) -> str:
        return f"Ragged(values={self._values!r}, offsets={self._offsets!r})"

    def _like(self, values: Any, offsets: npt.NDArray[np.int64]) -> "Ragged":
        return unchecked(values, offsets, self._is_list, fill_of(self))


def fill_of(column: object) -> Any:
    """What its spec pads it with, or `None` if that does not say."""
    while isinstance(column, Ragged) and not hasattr(column, "_fill"):
        column = column.values
    return column._fill if isinstance(column, Ragged) else None


def is_feature_list(column: object) -> bool:
    return isinstance(column, Ragged) and column._is_list


def holds(dtype: np.dtype[Any], value: Any) -> bool:
    try:
        return bool(dtype.type(value) == value)
    except (OverflowError, ValueError):
        return False


def unchecked(values: Any, offsets: npt.NDArray[np.int64], is_list: bool, fill: Any = None) -> Ragged:
    """A `Ragged` from parts that are known to be sound."""
    ragged = object.__new__(Ragged)
    ragged._values, ragged._offsets, ragged._is_list = values, offsets, is_list
    if fill is not None:
        ragged._fill = fill
    return ragged
