"""Splits a CSV file into cells of text."""

import contextlib
import csv
import functools
import itertools
from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._errors import warn
from ._csv_layout import BLANKS, LONGEST_CELL, Layout, text_of
from ._keys import Keys
from ._lending import Loan, lending
from ._table_files import THREAD_HEAP_BYTES, Dialect, Table, require_memory

_BLOCK_BYTES = LONGEST_CELL


def matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def text_batches(
    table: Table, layout: Layout, dialect: Dialect
) -> contextlib.closing[Generator[Any, None, None]]:
    """The columns that are wanted and have a name, without empty rows."""
    return contextlib.closing(_text_batches(table, layout, dialect))


def _text_batches(table: Table, layout: Layout, dialect: Dialect) -> Generator[Any, None, None]:
    if not layout.names:
        return
    _require_memory_to_start()
    require_memory(2 * _BLOCK_BYTES)
    misfits: list[str] = []
    rows = 0
    with lending(table.file, dialect.encoding, layout.lines_above) as loan:
        try:
            for batch in _open(loan, layout.names, layout.delimiter, misfits):
                loan.check()
                if (filled := _filled(batch, layout, dialect.keys, rows)) is not None:
                    yield filled
                rows += len(batch)
        except pa.ArrowInvalid as error:
            if not misfits:
                raise
            raise ValueError(
                f"{str(error)[:200]}; line {layout.lines_above + 1} must name every column, "
                "so check --delimiter, or pass --skip-rows if it is a title"
            ) from None


@functools.cache
def _require_memory_to_start() -> None:
    """The reader hangs if its first thread starts, and takes a heap, and its second then cannot."""
    require_memory(THREAD_HEAP_BYTES + 2 * _BLOCK_BYTES)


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


def _filled(batch: Any, layout: Layout, keys: Keys, rows_before: int) -> Any:
    named: dict[str, Any] = {}
    for name, cells in zip(map(str.strip, layout.names), batch.columns, strict=True):
        if name:
            named[name] = cells
        elif cells.null_count == len(cells) or not keys.wants(""):
            continue
        elif named:
            raise ValueError(
                f"a column has values but no name in line {layout.lines_above + 1}; name it there, "
                "or pass --drop '' to leave it out, or --skip-rows if the line is a title"
            )
        elif not _counts_rows(cells, rows_before):
            warn("a first column with no name was left out; to keep its values, name it in the file")
    if not named:
        return None
    filled = pa.record_batch(named).filter(functools.reduce(pc.or_, map(pc.is_valid, named.values())))
    return filled.select([name for name in named if keys.wants(name)])


def _counts_rows(cells: Any, rows_before: int) -> bool:
    """pandas writes its index first, and that mostly just numbers the rows from 0. R numbers them from 1."""
    numbers = (np.arange(len(cells)) + rows_before + first for first in (0, 1))
    return any(cells.equals(pa.array(each).cast(pa.string())) for each in numbers)


def check_quotes(table: Table, layout: Layout, dialect: Dialect) -> None:
    """A quote that is never closed would swallow the rows after it."""
    with text_of(table, dialect) as text:
        lines = itertools.islice(text, layout.lines_above, None)
        rows, done = csv.reader(lines, delimiter=layout.delimiter, strict=True), 0
        try:
            for _ in rows:
                done = rows.line_num
        except csv.Error as error:
            line = layout.lines_above + done + 1
            raise ValueError(f"line {line}: a quote is not closed properly ({error})") from None


def _pass_blank(misfits: list[str], row: Any) -> str:
    """Judges a row that has too few or too many cells, and notes it unless it is blank."""
    if not row.text.strip(BLANKS):
        return "skip"
    misfits.append(row.text)
    return "error"
