"""Sorts what `write_batch` is given into arrays, Arrow data and lists of Python values."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import _native
from .._errors import ExampleEncodeError, restated, warn
from .._features.arrays import fields_of, holds_dicts, is_instance, plain_array
from .._features.ragged import Ragged, is_feature_list
from .._read.arrow import ArrowReader, refuse_if_read
from .lazy_tables import parts_of


def batches_of(source: Any, schema: _native.Schema | None) -> Iterator[_native.Columns]:
    """The batches in a dict of columns, which is one, in a lazy table, or in anything that speaks Arrow."""
    if (parts := parts_of(source)) is not None:
        for part in parts:
            yield from batches_of(part, schema)
        return
    if _is_table_of_columns(source):
        columns = _native.Columns(schema)
        _add_all(columns, None, source)
        yield columns
        return
    is_empty = True
    for batch in _arrow_batches(source):
        columns, is_empty = _native.Columns(schema), False
        columns.add_arrow(None, batch)
        yield columns
    # Another library's stream does not tell whether it is empty or used up.
    if is_empty and isinstance(source, Iterator) and not isinstance(source, ArrowReader):
        warn(
            "the Arrow stream gave no rows, and the file is written without any from it; "
            "unless it is really empty, it has been read before, and a stream can be read only once"
        )


def _is_table_of_columns(source: Any) -> bool:
    # pandas' own way to Arrow needs pyarrow, and takes a NaN inside an array for a null.
    return isinstance(source, Mapping) or is_instance(source, "pandas", "DataFrame")


def _arrow_batches(source: Any) -> Iterator[_native.ForeignArray]:
    if is_instance(source, "polars", "DataFrame"):
        for column in source:
            with _encoding(column.name):
                _check_polars_type(column)
    if isinstance(source, ArrowReader):
        refuse_if_read(source)
        # Its own exceptions are typed, and those of a C stream are not.
        return map(_native.ForeignArray, source)
    if hasattr(source, "__arrow_c_stream__"):
        return _native.ForeignStream(source)
    if hasattr(source, "__arrow_c_array__"):
        return iter([_native.ForeignArray(source)])
    raise ExampleEncodeError(
        f"a batch is a dict of columns or a table with an Arrow interface, not {type(source).__name__}",
        hint="write rows one by one with write_example" if isinstance(source, list) else None,
    )


def _add_all(columns: _native.Columns, outer: str | None, source: Any) -> None:
    for key, column in source.items() if isinstance(source, Mapping) else _frame_columns(source):
        name = key if outer is None or not isinstance(key, str) else f"{outer}/{key}"
        if _is_table_of_columns(column):
            _add_all(columns, name, column)
        else:
            with _encoding(name):
                _add(columns, name, column)


def _frame_columns(frame: Any) -> Iterator[tuple[str, Any]]:
    """A pandas frame's columns, and the named levels of its index that do not just repeat one."""
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is not None and not (name in frame.columns and list(values) == list(frame[name])):
            yield str(name), values
    yield from ((str(name), column) for name, column in frame.items())


@contextlib.contextmanager
def _encoding(name: str) -> Iterator[None]:
    try:
        yield
    except ExampleEncodeError as error:
        raise error if error.feature is not None else restated(error, feature=name) from None
    except TypeError as problem:
        raise restated(ExampleEncodeError(_native.printable(str(problem))), feature=name) from None


def _add(columns: _native.Columns, name: str, column: Any) -> None:
    if is_instance(column, "pandas", "Index") or is_instance(
        column, "pandas.api.extensions", "ExtensionArray"
    ):
        column = sys.modules["pandas"].Series(column)
    _check_polars_type(column)
    if isinstance(column, list | tuple | range):
        _add_objects(columns, name, list(column), None)
    elif (arrow := _as_arrow_array(column)) is not None:
        columns.add_arrow(name, arrow)
    elif hasattr(column, "to_list") and not is_instance(column, "pandas", "Series"):
        _add_objects(columns, name, column.to_list(), None)
    elif (
        isinstance(column, Ragged)
        or hasattr(column, "typecode")
        or (hasattr(column, "__array__") and np.ndim(column))
    ):
        _add_array(columns, name, column)
    else:
        raise TypeError(f"a column needs a value for each row, and a {type(column).__name__} is one value")


def _add_objects(columns: _native.Columns, name: str, rows: list[Any], is_list: bool | None) -> None:
    if not holds_dicts(rows):
        return columns.add_objects(name, rows, is_list)
    fields = fields_of(name, rows)
    _add_all(columns, name, {key: values or [None] * len(rows) for key, values in fields.items()})


def _check_polars_type(column: Any) -> None:
    if not is_instance(column, "polars", "Series"):
        return
    if column.dtype.is_object():
        raise ExampleEncodeError(
            "Polars hands a column of Objects over as their addresses", hint="convert them first"
        )
    # The type's text shows them inside lists and structs too.
    if re.search(r"Int128($|[,)}])", str(column.dtype)):
        raise ExampleEncodeError("Arrow has no 128-bit integers", hint="cast them to Int64 first")


def _add_array(columns: _native.Columns, name: str, column: Any) -> None:
    values, offsets = column, []
    while isinstance(values, Ragged):
        # The arrays are the caller's, and may have been changed since they were checked.
        offsets.append(Ragged(values.values, values.offsets).offsets.astype(np.uintp))
        values = values.values
    array, nulls = plain_array(values)
    if is_instance(column, "pandas", "Series"):
        nulls = column.isna().to_numpy()
    is_list = is_feature_list(column)
    if array.dtype != object:
        columns.add_array(name, array, None if nulls is None else (~nulls).tobytes(), offsets, is_list)
    elif isinstance(column, Ragged):
        columns.add_objects(name, list(column), is_list)
    else:
        if nulls is not None:
            array = np.where(nulls, np.array(None), array)
        _add_objects(columns, name, list(array), None if array.ndim == 1 else False)


def _as_arrow_array(column: Any) -> _native.ForeignArray | None:
    """The column as one Arrow array, if it is Arrow's in the first place."""
    if is_instance(column, "pandas", "Series"):
        if isinstance(column.dtype, np.dtype) or getattr(column.dtype, "storage", None) == "python":
            return None
        import pyarrow

        try:
            column = pyarrow.array(column)
        except pyarrow.ArrowException:
            raise ExampleEncodeError(
                _native.printable(f"an Example cannot hold the dtype {column.dtype}"), hint="cast it first"
            ) from None
    # These are pyarrow's and Polars' ways to join a column's chunks.
    for join in ("combine_chunks", "rechunk"):
        column = getattr(column, join, lambda same=column: same)()
    if hasattr(column, "__arrow_c_array__"):
        return _native.ForeignArray(column)
    chunks = list(_native.ForeignStream(column)) if hasattr(column, "__arrow_c_stream__") else []
    return chunks[0] if len(chunks) == 1 else None
