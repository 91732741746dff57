"""Examples from CSV, which pyarrow parses.

Its own guess at a CSV column's type goes by the first rows, and changes text such as 007 and dates. So
cells are read as text, and a first pass finds the type that holds all of them as they are.
"""

import collections
import functools
from dataclasses import dataclass, field
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._features.arrays import EXACT_UNTIL
from ._advice import FLOAT_ADVICE
from ._csv_cells import check_quotes, matches, text_batches
from ._csv_layout import NUMBER, WHOLE, Layout, find_layout
from ._input import Input
from ._table_files import Dialect, Table, Writer, for_each_table, write_batches
from ._terminal import tell

_GROUPED = r"[1-9]\d{0,2}([,.'\pZ]\d{3})+"
_UNIT = r"\pZ?[\p{Sc}%\x{2212}]?\pZ?"
_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"])
# What a column of nothing else is, narrowest first. The last two need the user's word.
_PATTERNS = {
    "int64": WHOLE,
    "float64": NUMBER,
    "bool": "(?i:true|false)",
    "other mark": rf"{WHOLE}([.,]\d+)?",
    "formatted": rf"[(+\-]?{_UNIT}[+\-]?({_GROUPED}|0|[1-9]\d*)([.,]\d+)?{_UNIT}[)\-]?",
}


def write_records(given: Input, dialect: Dialect, writer: Writer) -> None:
    columns: dict[str, _Column] = collections.defaultdict(_Column)
    layouts: dict[str, Layout] = {}
    has_rows = False

    def check(table: Table) -> None:
        nonlocal has_rows
        layout = layouts[table.shard.name] = find_layout(table, dialect)
        spans_lines = False
        with text_batches(table, layout, dialect) as batches:
            for batch in batches:
                has_rows = True
                for name, cells in zip(batch.column_names, batch.columns, strict=True):
                    column = columns[name]
                    if name not in dialect.texts:
                        column.note(_numerals(cells, dialect))
                    spans_lines = spans_lines or pc.match_substring_regex(cells, "[\\r\\n]").true_count > 0
                table.show_progress()
        if spans_lines:
            check_quotes(table, layout, dialect)

    def convert(table: Table) -> None:
        types = {name: column.choose(name, dialect) for name, column in columns.items()}
        with text_batches(table, layouts[table.shard.name], dialect) as batches:
            write_batches((_typed(batch, types, dialect) for batch in batches), table, writer)

    for_each_table(given, "checking", check)
    if has_rows:
        dialect.keys.check_columns(columns)
    for name in {*dialect.texts, *dialect.floats} - columns.keys() if columns else ():
        raise click.UsageError(f"there is no column {name!r}")
    for_each_table(given, "converting", convert)
    for name, column in columns.items():
        if not column.types and column.numbers >= column.cells / 2:
            tell(f"warning: the column {name!r} became text, because of {column.misfit!r}" + column.advice)


@dataclass
class _Column:
    types: list[str] = field(default_factory=lambda: list(_PATTERNS))
    """Those that fit every cell so far."""
    misfit: str | None = None
    """A cell that is no plain number."""
    advice: str = ""
    cells: int = 0
    numbers: int = 0

    def note(self, cells: Any) -> None:
        cells = cells.drop_null()
        is_number = matches(cells, NUMBER)
        if not self.cells and len(cells) and not is_number[0].as_py():
            self.advice = "; if that is its name, below a title, pass --skip-rows"
        self.cells, self.numbers = self.cells + len(cells), self.numbers + is_number.true_count
        if self.misfit is None and is_number.false_count:
            self.misfit = cells.filter(pc.invert(is_number))[0].as_py()[:50]
        self.types = [name for name in self.types if not matches(cells, _PATTERNS[name]).false_count]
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
    columns = {}
    for name, cells in zip(batch.column_names, batch.columns, strict=True):
        columns[name] = cells
        if chosen := types.get(name):
            columns[name] = _cast(numerals := _numerals(cells, dialect), chosen)
            if chosen == "float64":
                _refuse_lost_digits(name, numerals, columns[name], dialect)
    return pa.record_batch(columns) if columns else batch


def _refuse_lost_digits(name: str, numerals: Any, values: Any, dialect: Dialect) -> None:
    """The encoder sees only the doubles, and cannot tell what was lost in making them."""
    for text in pc.unique(numerals.filter(pc.is_inf(values))).to_pylist():
        if "inf" not in text.lower():
            raise ValueError(f"{text[:50]} is too large for a float; pass --text {name!r} to keep it")
    if name not in dialect.floats:
        large = numerals.filter(pc.greater_equal(pc.abs(values), float(EXACT_UNTIL)))
        for text in large.filter(matches(large, WHOLE)).to_pylist():
            with np.errstate(over="ignore"):
                if float(np.float32(int(text))) != int(text):
                    problem = f"{name!r} has floats, and float32 would change its integer {int(text)}"
                    raise ValueError(f"{problem}; {FLOAT_ADVICE}, or --text {name!r} to keep it")
