"""Examples from Parquet and CSV, which pyarrow parses.

Its own guess at a CSV column's type goes by the first rows, and changes text such as 007 and dates. So
cells are read as text, and a first pass finds the type that holds all of them as they are.
"""

import collections
import contextlib
import csv
import functools
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

import tfrecord_rs as tfr

from .._options import batch_size_for
from ._input import Input
from ._table_files import Dialect, Table, Writer, for_each_table, open_table
from ._terminal import tell

_BATCH_BYTES = 16 << 20
_WHOLE = r"[+-]?(0|[1-9]\d*)"
_GROUPED = r"[1-9]\d{0,2}([,.'\pZ]\d{3})+"
_UNIT = r"\pZ?[\p{Sc}%\x{2212}]?\pZ?"
_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"])
# What a column of nothing else is, narrowest first. The last two need the user's word.
_PATTERNS = {
    "int64": _WHOLE,
    "float64": rf"(({_WHOLE}(\.\d*)?|[+-]?\.\d+)([eE][+-]?\d+)?|(?i:[+-]?(nan|inf|infinity)))",
    "bool": "(?i:true|false)",
    "other mark": rf"{_WHOLE}([.,]\d+)?",
    "formatted": rf"[(+\-]?{_UNIT}[+\-]?({_GROUPED}|0|[1-9]\d*)([.,]\d+)?{_UNIT}[)\-]?",
}


def from_parquet(given: Input, dialect: Dialect, writer: Writer) -> None:
    def convert(table: Table) -> None:
        file = pa.parquet.ParquetFile(table.file, buffer_size=1 << 20, pre_buffer=False)
        size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        rows = batch_size_for(_BATCH_BYTES, file.metadata.num_rows, size, 16384)
        _write(file.iter_batches(rows), table, writer)

    for_each_table(given, "converting", convert)


def from_csv(given: Input, dialect: Dialect, writer: Writer) -> None:
    columns: dict[str, _Column] = collections.defaultdict(_Column)

    def check(table: Table) -> None:
        spans_lines = False
        for batch in _text_batches(table, dialect):
            for name, cells in zip(batch.column_names, batch.columns, strict=True):
                column = columns[name]
                if name not in dialect.texts:
                    column.note(_numerals(cells, dialect))
                spans_lines = spans_lines or pc.match_substring_regex(cells, "[\\r\\n]").true_count > 0
            table.show_progress()
        if spans_lines:
            _check_quotes(table, dialect)

    def convert(table: Table) -> None:
        types = {name: column.choose(name, dialect) for name, column in columns.items()}
        _write((_typed(batch, types, dialect) for batch in _text_batches(table, dialect)), table, writer)

    for_each_table(given, "checking", check)
    for name in {*dialect.texts, *dialect.floats} - columns.keys() if columns else ():
        raise click.UsageError(f"there is no column {name!r}")
    for_each_table(given, "converting", convert)
    for name, column in columns.items():
        if not column.types and column.numbers >= column.cells / 2:
            tell(f"warning: the column {name!r} became text, because of {column.misfit!r}")


def _write(batches: Iterator[Any], table: Table, writer: Writer) -> None:
    rows = 0
    for batch in batches:
        try:
            writer.write_batch(batch)
        except tfr.ExampleEncodeError as error:
            if error.record is not None:
                error.args = (
                    str(error).replace(f"record {error.record}:", f"row {rows + error.record + 1}:"),
                )
            raise
        rows += len(batch)
        table.show_progress()


@dataclass
class _Column:
    types: list[str] = field(default_factory=lambda: list(_PATTERNS))
    """Those that fit every cell so far."""
    misfit: str | None = None
    """A cell that is no plain number."""
    cells: int = 0
    numbers: int = 0

    def note(self, cells: Any) -> None:
        cells = cells.drop_null()
        is_number = _matches(cells, "float64")
        self.cells, self.numbers = self.cells + len(cells), self.numbers + is_number.true_count
        if self.misfit is None and is_number.false_count:
            self.misfit = cells.filter(pc.invert(is_number))[0].as_py()[:50]
        self.types = [name for name in self.types if not _matches(cells, name).false_count]
        if "int64" in self.types:
            try:
                _cast(cells, "int64")
            except pa.ArrowInvalid:
                self.types, self.misfit = [], "a whole number beyond 64 bits"

    def choose(self, name: str, dialect: Dialect) -> str | None:
        """`None` stands for text."""
        chosen = next(iter(self.types), None) if self.cells else None
        if chosen in ("other mark", "formatted"):
            fix = (
                f"pass --decimal '{_swap_marks(pa.scalar(dialect.decimal))}'"
                if chosen == "other mark"
                else "save it as plain numbers"
            )
            shown = _swap_marks(pa.scalar(self.misfit)).as_py() if dialect.decimal == "," else self.misfit
            raise ValueError(
                f"the column {name!r} has numbers such as {shown!r}; {fix}, or pass --text {name!r}"
            )
        return "float64" if chosen == "int64" and name in dialect.floats else chosen


def _matches(cells: Any, name: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{_PATTERNS[name]})$")


def _swap_marks(cells: Any) -> Any:
    return functools.reduce(
        lambda cells, pair: pc.replace_substring(cells, *pair), [".\0", ",.", "\0,"], cells
    )


def _numerals(cells: Any, dialect: Dialect) -> Any:
    """The cells as they would be if they were numbers: trimmed, with a point, and null where missing."""
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
    return _swap_marks(cells) if dialect.decimal == "," else cells


def _cast(cells: Any, name: str) -> Any:
    return pc.utf8_ltrim(cells, "+").cast(name)


def _typed(batch: Any, types: dict[str, str | None], dialect: Dialect) -> Any:
    columns = zip(batch.column_names, batch.columns, strict=True)
    return pa.record_batch(
        {
            name: _cast(_numerals(cells, dialect), chosen) if (chosen := types.get(name)) else cells
            for name, cells in columns
        }
    )


def _text_batches(table: Table, dialect: Dialect) -> Iterator[Any]:
    """Without empty rows, or columns that have neither a name nor a value."""
    if not (names := _header(table, dialect)):
        return
    reading = pa.csv.ReadOptions(encoding=dialect.encoding, block_size=_BATCH_BYTES, use_threads=False)
    parsing = pa.csv.ParseOptions(
        delimiter=dialect.delimiter_for(table.shard.name),
        newlines_in_values=True,
        invalid_row_handler=_pass_blank,
    )
    try:
        converting = pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        for batch in pa.csv.open_csv(table.file, reading, parsing, converting):
            named = {
                name.strip(): cells
                for name, cells in zip(names, batch.columns, strict=True)
                if name.strip() or cells.null_count < len(cells)
            }
            if "" in named:
                raise ValueError("a column has values but no name in the first line")
            if named:
                yield pa.record_batch(named).filter(
                    functools.reduce(pc.or_, map(pc.is_valid, named.values()))
                )
    except pa.ArrowInvalid as error:
        if "columns, got" not in str(error):
            raise
        raise ValueError(
            f"{str(error)[:200]}; the first line must name every column, and --delimiter be right"
        ) from None


@contextlib.contextmanager
def _rows(table: Table, dialect: Dialect) -> Iterator[Any]:
    """The standard library's reader, which is slower than pyarrow's but can be strict about quotes."""
    csv.field_size_limit(_BATCH_BYTES)
    with open_table(table.shard) as (file, _):
        text = io.TextIOWrapper(file, dialect.encoding, newline="")
        yield csv.reader(text, delimiter=dialect.delimiter_for(table.shard.name), strict=True)


def _check_quotes(table: Table, dialect: Dialect) -> None:
    """A quote that is never closed would swallow the rows after it."""
    with _rows(table, dialect) as rows:
        line = 0
        try:
            for _ in rows:
                line = rows.line_num
        except csv.Error as error:
            raise ValueError(f"line {line + 1}: a quote is not closed properly ({error})") from None


def _header(table: Table, dialect: Dialect) -> list[str]:
    with _rows(table, dialect) as rows:
        try:
            names: list[str] = next(filter(None, rows), [])
        except csv.Error as error:
            raise ValueError(f"the first line cannot be split ({error}); is --delimiter right?") from None
    if any("\0" in name for name in names):
        raise UnicodeError
    if len(names) == 1 and not dialect.delimiter:
        for mark, typed in {";": "';'", "\t": "tab", "|": "'|'"}.items():
            if mark in names[0]:
                raise ValueError(
                    f"the first line, {names[0][:60]!r}, is one column; pass --delimiter {typed}"
                )
    stripped = [name.strip() for name in names if name.strip()]
    if repeated := [name for name, count in collections.Counter(stripped).items() if count > 1]:
        raise ValueError(f"two columns are called {repeated[0]!r}")
    if (
        stripped
        and not _matches(pa.array(stripped), "float64").false_count
        and any("." in name for name in stripped)
    ):
        raise ValueError("the first line holds numbers, but must name the columns")
    return names


def _pass_blank(row: Any) -> str:
    return "error" if row.text.strip(" \t\x1a") else "skip"
