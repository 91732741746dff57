"""Sorts what `write_batch` is given into arrays, Arrow data and lists of Python values."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import plain_array
from ._errors import ExampleEncodeError
from ._ragged import Ragged
from ._reader import Reader


def batches_of(source: Any, schema: _native.Schema | None) -> Iterator[_native.Columns]:
    """The batches in a dict of columns, which is one, or in anything that speaks Arrow."""
    if isinstance(source, Mapping):
        columns = _native.Columns(schema)
        _add_all(columns, None, source)
        yield columns
        return
    for batch in _arrow_batches(source):
        columns = _native.Columns(schema)
        columns.add_arrow(None, batch)
        yield columns


def _arrow_batches(source: Any) -> Iterator[_native.ForeignArray]:
    if _is_pandas(source, "DataFrame"):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        source = (source.reset_index(named) if named else source).reset_index(drop=True)
    if isinstance(source, Reader) and hasattr(source, "__arrow_c_stream__"):
        # Its own exceptions are typed, and those of a C stream are not.
        return map(_native.ForeignArray, source)
    if hasattr(source, "__arrow_c_stream__"):
        return _native.ForeignStream(source)
    if hasattr(source, "__arrow_c_array__"):
        return iter([_native.ForeignArray(source)])
    raise ExampleEncodeError(
        f"a batch is a dict of columns or a table that speaks Arrow, not {type(source).__name__}"
    )


def _add_all(columns: _native.Columns, outer: str | None, source: Mapping[str, Any]) -> None:
    for key, column in source.items():
        name = key if outer is None or not isinstance(key, str) else f"{outer}/{key}"
        if isinstance(column, Mapping):
            _add_all(columns, name, column)
            continue
        try:
            _add(columns, name, column)
        except TypeError as problem:
            error = ExampleEncodeError(_native.printable(f'feature "{name}": {problem}'))
            error.feature = name
            raise error from None


def _add(columns: _native.Columns, name: str, column: Any) -> None:
    if isinstance(column, list | tuple | range):
        columns.add_objects(name, list(column), None)
    elif (arrow := _as_arrow_array(column)) is not None:
        columns.add_arrow(name, arrow)
    elif hasattr(column, "to_list") and not _is_pandas(column, "Series"):
        columns.add_objects(name, column.to_list(), None)
    elif (
        isinstance(column, Ragged)
        or (hasattr(column, "__array__") and np.ndim(column))
        or hasattr(column, "typecode")
    ):
        _add_array(columns, name, column)
    else:
        raise TypeError(f"a column needs a value for each row, and a {type(column).__name__} is one value")


def _add_array(columns: _native.Columns, name: str, column: Any) -> None:
    values, offsets = column, []
    while isinstance(values, Ragged):
        # The arrays are the caller's, and may have been changed since they were checked.
        offsets.append(Ragged(values.values, values.offsets).offsets.tolist())
        values = values.values
    array, nulls = plain_array(values)
    if _is_pandas(column, "Series"):
        nulls = column.isna().to_numpy()
    is_list = isinstance(column, Ragged) and column._is_list
    if array.dtype != object:
        columns.add_array(name, array, None if nulls is None else (~nulls).tobytes(), offsets, is_list)
    elif isinstance(column, Ragged):
        columns.add_objects(name, list(column), is_list)
    else:
        rows = list(array if nulls is None else np.ma.MaskedArray(array, nulls))
        columns.add_objects(name, rows, None if array.ndim == 1 else False)


def _as_arrow_array(column: Any) -> _native.ForeignArray | None:
    """The column as one Arrow array, if it is Arrow's in the first place."""
    if _is_pandas(column, "Series"):
        if isinstance(column.dtype, np.dtype):
            return None
        import pyarrow

        column = pyarrow.array(column)
    # These are pyarrow's and Polars' ways to join a column's chunks.
    for join in ("combine_chunks", "rechunk"):
        column = getattr(column, join, lambda same=column: same)()
    if hasattr(column, "__arrow_c_array__"):
        return _native.ForeignArray(column)
    chunks = list(_native.ForeignStream(column)) if hasattr(column, "__arrow_c_stream__") else []
    return chunks[0] if len(chunks) == 1 else None


def _is_pandas(value: object, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))
