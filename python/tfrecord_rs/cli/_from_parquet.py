"""Examples from Parquet, which pyarrow reads. It also casts away what is not wanted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from .._errors import warn
from .._options import batch_size_for
from .._read.inference import LIST_PREFIX
from ._input import Input
from ._keys import Keys
from ._table_files import (
    THREAD_HEAP_BYTES,
    Dialect,
    Table,
    Writer,
    for_each_table,
    require_memory,
    write_batches,
)

_BATCH_BYTES = 16 << 20


class _Column(NamedTuple):
    """The types that one of a file's columns is cast through."""

    name: str
    unmapped: Any
    """A map must become a list before a cast can take a part out of it."""
    wanted: Any
    stored: Any
    """The field that is written. It has int64 in place of uint64."""


def write_records(given: Input, dialect: Dialect, writer: Writer) -> None:
    found: list[_Column] = []

    def check(table: Table) -> None:
        found.extend(_columns(pa.parquet.read_schema(table.file), dialect))

    def convert(table: Table) -> None:
        file = pa.parquet.ParquetFile(table.file, buffer_size=1 << 20, pre_buffer=False)
        size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        rows = batch_size_for(_BATCH_BYTES, file.metadata.num_rows, size, 16384)
        columns = _columns(file.schema_arrow, dialect)
        names = [column.name for column in columns] if dialect.keys else None
        batches = file.iter_batches(rows, columns=names)
        # pyarrow takes a dot in a name for a step into a struct, so it may give more than was asked for.
        chosen = batches if names is None else (batch.select(names) for batch in batches)
        write_batches((_fitted(batch, columns) if columns else batch for batch in chosen), table, writer)

    # A thread of pyarrow's aborts the process if it starts without room.
    require_memory(THREAD_HEAP_BYTES)
    if dialect.keys:
        for_each_table(given, "checking", check)
        dialect.keys.check_columns(found)
    for_each_table(given, "converting", convert)


def _columns(schema: Any, dialect: Dialect) -> list[_Column]:
    """Those of which some part is wanted."""

    def signed(kind: Any, path: list[str]) -> Any:
        return pa.int64() if kind == pa.uint64() and path[-1] not in dialect.floats else kind

    columns = []
    for field in schema:
        if wanted := _wanted(field, dialect.keys):
            unmapped = _rebuilt(field, [field.name], lambda kind, path: kind)
            # Under this name, the spec of --float leaves a feature list its steps.
            is_steps = field.name in dialect.floats and _has_steps(wanted)
            stored = _rebuilt(wanted, [field.name], signed).with_name(LIST_PREFIX * is_steps + field.name)
            columns.append(_Column(field.name, unmapped.type, wanted.type, stored))
    return columns


def _fitted(batch: Any, columns: list[_Column]) -> Any:
    arrays = [_cast(values, column) for values, column in zip(batch.columns, columns, strict=True)]
    return pa.record_batch(arrays, schema=pa.schema(column.stored for column in columns))


def _wanted(field: Any, keys: Keys) -> Any:
    """The column's field with only the parts that are wanted, or `None` if it has none."""

    def leaf(kind: Any, path: list[str]) -> Any:
        is_kept: bool | None = False
        for name in path:
            if (is_kept := keys.choice.enter(name, bool(is_kept))) is None:
                return None
        return kind if is_kept else None

    return _rebuilt(field, [field.name], leaf)


def _cast(values: Any, column: _Column) -> Any:
    """The bits of a uint64 stay, as they do under `Fixed("uint64")`."""
    values = values.cast(column.unmapped).cast(column.wanted)
    try:
        return values.cast(column.stored.type)
    except pa.ArrowInvalid:
        warn(
            f"the column {column.name!r} has uint64 values from 2^63 on, which are stored as the negative "
            'int64 of the same bits; in Python, the spec Fixed("uint64") reads them back'
        )
        return values.cast(column.stored.type, safe=False)


def _rebuilt(field: Any, path: list[str], leaf: Callable[[Any, list[str]], Any]) -> Any:
    """The field with `leaf` applied to each type at its bottom. `None` from that leaves a part out.

    `path` holds the keys of the structs on the way, and then its own. A map becomes a list of structs.
    """
    kind = field.type
    if pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field.with_name("key"), kind.item_field.with_name("value")]))
        return _rebuilt(field.with_type(entries), path, leaf)
    if pa.types.is_struct(kind) and kind.num_fields:
        parts = [part for each in kind if (part := _rebuilt(each, [*path, f"{path[-1]}/{each.name}"], leaf))]
        kind = pa.struct(parts) if parts else None
    elif isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        item = _rebuilt(kind.value_field, path, leaf)
        is_large, size = pa.types.is_large_list(kind), getattr(kind, "list_size", -1)
        kind = item and (pa.large_list(item) if is_large else pa.list_(item, size))
    else:
        kind = leaf(kind, path)
    return None if kind is None else field.with_type(kind)


def _has_steps(column: Any) -> bool:
    """Whether `write_batch` takes it for a feature list."""
    if (hint := (column.metadata or {}).get(b"tfrecord_rs.feature_list")) is not None:
        return bool(hint == b"true")
    outer, inner = column.type, getattr(column.type, "value_type", None)
    is_varying = [isinstance(kind, pa.ListType | pa.LargeListType) for kind in (outer, inner)]
    return any(is_varying) and (is_varying[1] or isinstance(inner, pa.FixedSizeListType))
