"""Examples from Parquet, which pyarrow reads. It also casts away what is not wanted."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from .._errors import warn
from .._options import batch_size_for
from .._read.inference import LIST_PREFIX
from ._input import Input
from ._keys import Keys
from ._table_files import Dialect, Table, Writer, for_each_table, write_batches

_BATCH_BYTES = 16 << 20


def write_records(given: Input, dialect: Dialect, writer: Writer) -> None:
    def wanted_in(schema: Any) -> list[Any]:
        return [wanted for field in schema if (wanted := _wanted(field, dialect.keys))]

    def convert(table: Table) -> None:
        file = pa.parquet.ParquetFile(table.file, buffer_size=1 << 20, pre_buffer=False)
        size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        rows = batch_size_for(_BATCH_BYTES, file.metadata.num_rows, size, 16384)
        fields = wanted_in(file.schema_arrow)
        names = [field.name for field in fields] if dialect.keys else None
        batches = file.iter_batches(rows, columns=names)
        # pyarrow takes a dot in a name for a step into a struct, so it may give more than was asked for.
        chosen = batches if names is None else (batch.select(names) for batch in batches)
        write_batches(
            (_fitted(batch, fields, dialect) if fields else batch for batch in chosen), table, writer
        )

    if dialect.keys:
        found: list[Any] = []
        for_each_table(
            given, "checking", lambda table: found.extend(wanted_in(pa.parquet.read_schema(table.file)))
        )
        dialect.keys.check_columns(found)
    for_each_table(given, "converting", convert)


def _fitted(batch: Any, fields: list[Any], dialect: Dialect) -> Any:
    columns, named = [], []
    for column, given, field in zip(batch.columns, batch.schema, fields, strict=True):
        # A map must become a list before a cast can take a part out of it.
        unmapped = _rebuilt(given, [given.name], lambda kind, path: kind)
        columns.append(_signed(column.cast(unmapped.type).cast(field.type), field, dialect))
        # Under this name, the spec of --float leaves a feature list its steps.
        is_steps = field.name in dialect.floats and _has_steps(field)
        named.append(field.with_type(columns[-1].type).with_name(LIST_PREFIX * is_steps + field.name))
    return pa.record_batch(columns, schema=pa.schema(named))


def _wanted(field: Any, keys: Keys) -> Any:
    """The column's field with only the parts that are wanted, or `None` if it has none."""

    def leaf(kind: Any, path: list[str]) -> Any:
        is_kept: bool | None = False
        for name in path:
            if (is_kept := keys.choice.enter(name, bool(is_kept))) is None:
                return None
        return kind if is_kept else None

    return _rebuilt(field, [field.name], leaf)


def _signed(column: Any, field: Any, dialect: Dialect) -> Any:
    """The column with int64 in place of uint64. The bits stay, as they do under `Fixed("uint64")`."""

    def leaf(kind: Any, path: list[str]) -> Any:
        return pa.int64() if kind == pa.uint64() and path[-1] not in dialect.floats else kind

    signed = _rebuilt(field, [field.name], leaf).type
    try:
        return column.cast(signed)
    except pa.ArrowInvalid:
        warn(
            f"the column {field.name!r} has uint64 values from 2^63 on, which are stored as the negative "
            'int64 of the same bits; in Python, the spec Fixed("uint64") reads them back'
        )
        return column.cast(signed, safe=False)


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
