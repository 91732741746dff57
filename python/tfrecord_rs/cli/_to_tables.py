"""Parquet and CSV from Examples and from TensorBoard's scalars, which pyarrow writes."""

import base64
import concurrent.futures
import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import click
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

import tfrecord_rs as tfr

from .._features.schema import ColumnSet
from .._options import Options, batch_size_for
from .._read.arrow import open_arrow
from ._input import Input
from ._schema import survey
from ._table_files import Dialect, require_memory

_GUESS_BYTES, _BATCH_BYTES, _ROW_GROUP_BYTES = 8 << 20, 4 << 20, 24 << 20
_CELL_BYTES = 8
_PROBED_VALUES = 4096
# A spreadsheet runs what starts with one of these, also after spaces, unless an apostrophe comes first.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


class Rows(NamedTuple):
    schema: Any
    batches: Iterable[Any]


class WrongGuessError(Exception):
    """A record does not fit the columns that a sample suggested."""


def rows_of_examples(given: Input, dialect: Dialect, *, may_guess: bool) -> Rows:
    """A table's columns cannot change on the way, so they come from a first pass over every record.

    With `may_guess` they come from a sample, and the batches raise `WrongGuessError` unless that pass would
    have found the same.
    """
    keys = dialect.keys
    # The reader notices a new key only if it is to decode all of them.
    may_guess = may_guess and not keys.dropped
    found = survey(given, _GUESS_BYTES if may_guess else None, keys.wants)
    features = {name: spec for name, spec, _ in found.specs(all_nullable=True)}
    is_guess = not found.is_whole and may_guess
    is_unsure = not features or keys.complaint() or {*dialect.texts} - features.keys()
    if is_guess and (is_unsure or any(seen.dtype is None for seen in found.keys.values())):
        return rows_of_examples(given, dialect, may_guess=False)
    if found.records:
        keys.check_columns(features)
        if not features:
            raise tfr.ConversionError("the records have no features, so a table would have no columns")
    for name in dialect.texts:
        features[name] = _as_text(name, features.get(name))
    features = {name: features[name] for name in [*keys.kept, *features] if name in features}
    columns = ColumnSet.of(features)._replace(is_exhaustive=not keys)
    # A row takes room in every column, so batches that are cut by their records' bytes may be far larger.
    cells = found.records * len(features) * _CELL_BYTES
    rows = batch_size_for(_BATCH_BYTES, found.records, cells, 1 << 20) if cells > found.bytes else None
    reader = open_arrow(given.shards, Options(**given.options), columns, rows)
    batches = given.watched(reader, map(pa.record_batch, reader), "converting")
    return Rows(pa.schema(reader), _confirmed(batches) if is_guess else batches)


def _confirmed(batches: Iterator[Any]) -> Iterator[Any]:
    try:
        for batch in batches:
            # A list of one length that some record lacks should have been a list of any length.
            if any(pa.types.is_fixed_size_list(each.type) and each.null_count for each in batch.columns):
                raise WrongGuessError
            yield batch
    except tfr.ConversionError:
        raise WrongGuessError from None


def rows_of_scalars(logs: Input, dialect: Dialect) -> Rows:
    from ..events import read_scalars

    scalars = read_scalars(
        logs.sources, threads=logs.options.get("threads"), storage_options=logs.storage_options
    )
    names = [
        name
        for name in dict.fromkeys([*dialect.keys.kept, *scalars])
        if name in scalars and dialect.keys.wants(name)
    ]
    dialect.keys.check_columns(names)
    table = pa.table(
        {name: pa.array(scalars[name], pa.string() if name in ("run", "tag") else None) for name in names}
    )
    return Rows(table.schema, table.to_batches(1 << 16))


def write_parquet(rows: Rows, file: IO[bytes]) -> None:
    groups = _row_groups(rows)
    group = next(groups, None)
    encodings = {} if group is None else _encodings(group)
    # One group is encoded while the next is read.
    with (
        pa.parquet.ParquetWriter(file, rows.schema, **encodings) as writer,
        concurrent.futures.ThreadPoolExecutor(1) as thread,
    ):
        while group is not None:
            # Columns are written one at a time, each with its levels, its encoding and a compressed copy.
            require_memory(3 * max((column.nbytes for column in group.columns), default=0))
            writing = thread.submit(writer.write_table, group)
            group = next(groups, None)
            writing.result()


def _row_groups(rows: Rows) -> Iterator[Any]:
    group, size = [], 0
    for batch in rows.batches:
        group.append(batch)
        if (size := size + batch.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _encodings(table: Any) -> dict[str, Any]:
    """By default pyarrow tries a dictionary for every column, which takes half of its time."""
    integers, repetitive = [], []
    for path, values in zip(table.column_names, table.slice(0, _PROBED_VALUES).columns, strict=True):
        while pa.types.is_nested(values.type):
            path, values = f"{path}.list.element", pc.list_flatten(values).slice(0, _PROBED_VALUES)
        if pa.types.is_integer(values.type):
            integers.append(path)
        elif values.nbytes < 256 * len(values) and 4 * pc.count_distinct(values).as_py() <= len(values):
            repetitive.append(path)
    return {"use_dictionary": repetitive, "column_encoding": dict.fromkeys(integers, "DELTA_BINARY_PACKED")}


def write_csv(rows: Rows, file: IO[bytes], delimiter: str) -> None:
    names = _defused(pa.array(rows.schema.names, pa.string())).to_pylist()
    types = [field.type if pa.types.is_primitive(field.type) else pa.string() for field in rows.schema]
    schema = pa.schema(zip(names, types, strict=True))
    with pa.csv.CSVWriter(file, schema, write_options=pa.csv.WriteOptions(delimiter=delimiter)) as writer:
        for batch in rows.batches:
            writer.write_batch(pa.record_batch(list(map(_cells, batch.columns)), schema=schema))


def _as_text(name: str, spec: Any) -> Any:
    if isinstance(spec, tfr.FeatureList):
        return dataclasses.replace(spec, spec=_as_text(name, spec.spec))
    if spec is None or spec.dtype != "bytes":
        raise click.UsageError(f"--text needs a feature of bytes, which {name!r} is not")
    return dataclasses.replace(spec, dtype="str")


def _cells(column: Any) -> Any:
    """Numbers stay, bytes become text, and lists JSON."""
    if pa.types.is_primitive(column.type):
        return column
    if pa.types.is_nested(column.type):
        rows = column.to_pylist()
        return pa.array(
            [None if row is None else json.dumps(row, default=_text, ensure_ascii=False) for row in rows],
            pa.string(),
        )
    try:
        return _defused(column.cast(pa.string()))
    except pa.ArrowInvalid:
        return _defused(
            pa.array([None if data is None else _text(data) for data in column.to_pylist()], pa.string())
        )


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return "base64:" + base64.b64encode(data).decode()


def _defused(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, _FORMULA, r"'\1", max_replacements=1)
