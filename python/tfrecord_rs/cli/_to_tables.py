"""Parquet and CSV from Examples, which pyarrow writes."""

import base64
import dataclasses
import json
from collections.abc import Iterator
from typing import IO, Any

import click
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

import tfrecord_rs as tfr

from .._options import batch_size_for
from ._input import Input
from ._schema import survey
from ._table_files import Dialect, require_memory

_ROW_GROUP_BYTES, _CSV_BATCH_BYTES = 32 << 20, 4 << 20
_CELL_BYTES = 8
# A spreadsheet runs what starts with one of these, also after spaces, unless an apostrophe comes first.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def write_parquet(given: Input, file: IO[bytes], dialect: Dialect) -> None:
    schema, batches = _batches(given, _ROW_GROUP_BYTES, dialect.texts)
    with pa.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            # Columns are written one at a time, each with its levels, its encoding and a compressed copy.
            require_memory(3 * max((column.nbytes for column in batch.columns), default=0))
            writer.write_batch(batch)


def write_csv(given: Input, file: IO[bytes], delimiter: str) -> None:
    schema, batches = _batches(given, _CSV_BATCH_BYTES, ())
    names = _defused(pa.array(schema.names, pa.string())).to_pylist()
    types = [field.type if pa.types.is_primitive(field.type) else pa.string() for field in schema]
    schema = pa.schema(zip(names, types, strict=True))
    with pa.csv.CSVWriter(file, schema, write_options=pa.csv.WriteOptions(delimiter=delimiter)) as writer:
        for batch in batches:
            writer.write_batch(pa.record_batch(list(map(_cells, batch.columns)), schema=schema))


def _batches(given: Input, size: int, texts: tuple[str, ...]) -> tuple[Any, Iterator[Any]]:
    """A table's columns cannot change on the way, so a first pass looks at every record."""
    found = survey(given, None)
    features = {name: spec for name, spec, _ in found.specs(all_nullable=True)}
    if found.records and not features:
        raise tfr.ConversionError("the records have no features, and so make no table")
    for name in texts:
        features[name] = _as_text(name, features.get(name))
    # A row takes room in every column, even in those for which its record has no value.
    decoded = found.bytes + found.records * len(features) * _CELL_BYTES
    batch_size = batch_size_for(size, found.records, decoded, 1 << 20)
    reader = tfr.read_arrow(given.found, features, batch_size=batch_size, **given.options)
    return pa.schema(reader), given.watched(reader, map(pa.record_batch, reader), "converting")


def _as_text(name: str, spec: Any) -> Any:
    if isinstance(spec, tfr.FeatureList):
        return dataclasses.replace(spec, spec=_as_text(name, spec.spec))
    if spec is None or spec.dtype != "bytes":
        raise click.UsageError(f"--text needs a feature of bytes, unlike {name!r}")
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
