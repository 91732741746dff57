"""Finds how a CSV file is laid out: what parts its cells, and which line names its columns."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from ._table_files import Dialect, Table, open_table

LONGEST_CELL = 16 << 20
WHOLE = r"[+-]?(0|[1-9]\d*)"
NUMBER = rf"(({WHOLE}(\.\d*)?|[+-]?\.\d+)([eE][+-]?\d+)?|(?i:[+-]?(nan|inf|infinity)))"
BLANKS = " \t\x1a"

_SAMPLE_ROWS = 30
# Of two that split the rows equally well, the first is less likely to stand inside a name.
_DELIMITERS = "\t;,|"
# Excel's way to state the delimiter. When it saves such a file again, it may pad the line.
_STATED = re.compile(r'"?sep=([^"\r\n\0])"?[,;\s]*', re.IGNORECASE)


class Layout(NamedTuple):
    delimiter: str
    lines_above: int
    """Those before the one that names the columns."""
    names: list[str]


class _Row(NamedTuple):
    lines_above: int
    cells: list[str]


@contextlib.contextmanager
def text_of(table: Table, dialect: Dialect) -> Iterator[IO[str]]:
    """The whole file, for the standard library's reader, which is slow but can be strict about quotes."""
    csv.field_size_limit(LONGEST_CELL)
    with open_table(table.shard) as (file, _):
        yield io.TextIOWrapper(file, dialect.encoding, newline="")


def find_layout(table: Table, dialect: Dialect) -> Layout:
    """It has no names if the file is empty."""
    with text_of(table, dialect) as text:
        first = text.readline()
        if "\0" in first:
            raise UnicodeError
        stated = _STATED.fullmatch(first) if first.isascii() else None
        skipped = max(dialect.skip_rows, bool(stated))
        known = dialect.delimiter or (stated and stated[1])
        copies = itertools.tee(itertools.islice(itertools.chain([first], text), skipped, None), 5)
        samples = {
            mark: _first_rows(lines, mark, skipped)
            for mark, lines in zip(known or _DELIMITERS, copies, strict=False)
        }
        delimiter = known or _best(samples, dialect.delimiter_for(table.shard.name))
        if not (rows := samples[delimiter]):
            _refuse_unless_empty(copies[-1], delimiter, skipped)
            return Layout(delimiter, skipped, [])
    _refuse_title(rows)
    _check_names(rows[0])
    return Layout(delimiter, *rows[0])


def _rows(lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[_Row]:
    """Those that are not blank."""
    reader, above = csv.reader(lines, delimiter=delimiter, strict=True), skipped
    for cells in reader:
        if any(cell.strip(BLANKS) for cell in cells):
            yield _Row(above, cells)
        above = skipped + reader.line_num


def _first_rows(lines: Iterable[str], delimiter: str, skipped: int) -> list[_Row]:
    rows: list[_Row] = []
    # With the wrong delimiter, quotes stand where they may not.
    with contextlib.suppress(csv.Error):
        rows.extend(itertools.islice(_rows(lines, delimiter, skipped), _SAMPLE_ROWS))
    return rows


def _refuse_unless_empty(lines: Iterable[str], delimiter: str, skipped: int) -> None:
    try:
        next(_rows(lines, delimiter, skipped), None)
    except csv.Error as error:
        raise ValueError(
            f"line {skipped + 1} cannot be split ({error}); pass --delimiter, or --skip-rows if it is a title"
        ) from None


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have the most common number of cells, and that number."""
    widths = collections.Counter(len(row.cells) for row in rows)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _best(samples: dict[str, list[_Row]], usual: str) -> str:
    """The delimiter that splits the most rows alike, or else the one that splits the first line."""

    def splits_first(mark: str) -> bool:
        return bool(samples[mark]) and len(samples[mark][0].cells) > 1

    def merit(mark: str) -> tuple[int, bool, int]:
        count, width = _usual_width(rows := samples[mark])
        if count < 2 or width < 2 or not (splits_first(mark) or _header_below(rows)):
            return 0, False, 0
        return count, len(rows[0].cells) == width, width

    # Names with bars in them are more common than files that bars divide.
    marks = [mark for mark in samples if mark != "|" or not splits_first(usual)]
    if any(merit(best := max(marks, key=merit))):
        return best
    return next(filter(splits_first, [usual, *marks]), usual)


def _header_below(rows: list[_Row]) -> _Row | None:
    """The row that names the columns, if the rows above it are narrower, as a title and its notes are."""
    count, width = _usual_width(rows)
    used = {at for row in rows for at, cell in enumerate(row.cells[:width]) if cell.strip()}
    for row in rows if count > 1 else ():
        names = {at: cell.strip() for at, cell in enumerate(row.cells) if cell.strip()}
        # pandas leaves the first cells empty, for its index.
        if len(row.cells) >= width and all(at in names for at in used if at > min(names, default=0)):
            is_data = all(re.fullmatch(NUMBER, name) for name in names.values())
            return None if row is rows[0] or is_data else row
    return None


def _refuse_title(rows: list[_Row]) -> None:
    if header := _header_below(rows):
        shown = " ".join(filter(None, rows[0].cells))[:60]
        raise ValueError(
            f"line {rows[0].lines_above + 1}, {shown!r}, does not name all {len(header.cells)} columns; "
            f"the first line must, "
            f"so if it is a title, pass --skip-rows {header.lines_above}"
        )


def _check_names(header: _Row) -> None:
    names = [name.strip() for name in header.cells if name.strip()]
    if any("\0" in name for name in names):
        raise UnicodeError
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are called {repeated[0]!r}")
    if all(re.fullmatch(NUMBER, name) for name in names) and any("." in name for name in names):
        raise ValueError(f"line {header.lines_above + 1} holds numbers, but must name the columns")
