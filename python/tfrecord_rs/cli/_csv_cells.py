"""Splits a CSV file into cells of text."""

import collections
import contextlib
import csv
import functools
import io
from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ._lending import Loan, lending
from ._table_files import Dialect, Table, open_table, require_memory

_BLOCK_BYTES, _THREAD_HEAP_BYTES = 16 << 20, 64 << 20
WHOLE = r"[+-]?(0|[1-9]\d*)"
NUMBER = rf"(({WHOLE}(\.\d*)?|[+-]?\.\d+)([eE][+-]?\d+)?|(?i:[+-]?(nan|inf|infinity)))"


def matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def text_batches(table: Table, dialect: Dialect) -> contextlib.closing[Generator[Any, None, None]]:
    """Without empty rows, or columns that have neither a name nor a value."""
    return contextlib.closing(_text_batches(table, dialect))


def _text_batches(table: Table, dialect: Dialect) -> Generator[Any, None, None]:
    if not (names := _header(table, dialect)):
        return
    _require_memory_to_start()
    require_memory(2 * _BLOCK_BYTES)
    misfits: list[str] = []
    with lending(table.file, dialect.encoding) as loan:
        try:
            for batch in _open(loan, names, dialect.delimiter_for(table.shard.name), misfits):
                loan.check()
                if (filled := _filled(batch, names)) is not None:
                    yield filled
        except pa.ArrowInvalid as error:
            if not misfits:
                raise
            raise ValueError(
                f"{str(error)[:200]}; the first line must name every column, and --delimiter be right"
            ) from None


@functools.cache
def _require_memory_to_start() -> None:
    """The reader hangs if its first thread starts, and takes a heap, and its second then cannot."""
    require_memory(_THREAD_HEAP_BYTES + 2 * _BLOCK_BYTES)


def _open(loan: Loan, names: list[str], delimiter: str, misfits: list[str]) -> Any:
    judge = functools.partial(_pass_blank, misfits)
    # What is lent is put in no variable, where the traceback of an error would keep it alive.
    return pa.csv.open_csv(
        loan.stream(),
        pa.csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=False),
        pa.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=loan.callback(judge)
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )


def _filled(batch: Any, names: list[str]) -> Any:
    named = {
        name.strip(): cells
        for name, cells in zip(names, batch.columns, strict=True)
        if name.strip() or cells.null_count < len(cells)
    }
    if "" in named:
        raise ValueError("a column has values but no name in the first line")
    if not named:
        return None
    return pa.record_batch(named).filter(functools.reduce(pc.or_, map(pc.is_valid, named.values())))


@contextlib.contextmanager
def _rows(table: Table, dialect: Dialect) -> Iterator[Any]:
    """The standard library's reader, which is slower than pyarrow's but can be strict about quotes."""
    csv.field_size_limit(_BLOCK_BYTES)
    with open_table(table.shard) as (file, _):
        text = io.TextIOWrapper(file, dialect.encoding, newline="")
        yield csv.reader(text, delimiter=dialect.delimiter_for(table.shard.name), strict=True)


def check_quotes(table: Table, dialect: Dialect) -> None:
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
        and not matches(pa.array(stripped), NUMBER).false_count
        and any("." in name for name in stripped)
    ):
        raise ValueError("the first line holds numbers, but must name the columns")
    return names


def _pass_blank(misfits: list[str], row: Any) -> str:
    """Judges a row that has too few or too many cells, and notes it unless it is blank."""
    if not row.text.strip(" \t\x1a"):
        return "skip"
    misfits.append(row.text)
    return "error"
