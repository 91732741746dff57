"""Finds how a CSV file is laid out: what parts its cells, and which line names its columns."""

import collections
import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from .._errors import warn
from ._table_files import Dialect, Table, open_table

LONGEST_CELL = 16 << 20
WHOLE = r"[+-]?(0|[1-9]\d*)"
NUMBER = rf"(({WHOLE}(\.\d*)?|[+-]?\.\d+)([eE][+-]?\d+)?|(?i:[+-]?(nan|inf|infinity)))"
BLANKS = " \t\x1a"

_SAMPLE_ROWS = 30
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
            if dialect.skip_rows and first:
                raise ValueError(f"no line is left after --skip-rows {dialect.skip_rows}")
            return Layout(delimiter, skipped, [])
    if "" not in dialect.keys.dropped:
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

    def splits_all(mark: str) -> bool:
        return splits_first(mark) and _usual_width(samples[mark])[0] == len(samples[mark]) > 1

    def merit(mark: str) -> tuple[int, bool, int, bool]:
        count, width = _usual_width(rows := samples[mark])
        # Marks that the first line lacks may just stand inside the cells. Numbers under names tell otherwise.
        is_table = splits_first(mark) or (not splits_all(usual) and _has_numbers(rows, _header_below(rows)))
        if count < 2 or width < 2 or not is_table:
            return 0, False, 0, False
        return count, len(rows[0].cells) == width, width, mark == usual

    # Names with bars in them are more common than files that bars divide.
    marks = [mark for mark in samples if mark != "|" or not splits_first(usual)]
    if not any(merit(best := max(marks, key=merit))):
        best = next(filter(splits_first, [usual, *marks]), usual)
    for other in (mark for mark in marks if mark != best):
        if splits_all(other):
            warn(f"the rows split at {other!r} too, but {best!r} was taken; pass --delimiter to choose")
        elif other in "\t;" and not splits_first(best) and _header_below(samples[other]):
            warn("the file was read as one column; if it starts with a title, pass --skip-rows")
    return best


def _header_below(rows: list[_Row]) -> _Row | None:
    """The row that names the columns, if the rows above it are narrower, as a title and its notes are."""
    count, width = _usual_width(rows)
    used = {at for row in rows for at, cell in enumerate(row.cells[:width]) if cell.strip()}
    for row in rows if count > 1 else ():
        names = {at: cell.strip() for at, cell in enumerate(row.cells) if cell.strip()}
        # pandas leaves the first cells empty, for its index.
        is_whole = all(at in names for at in used if at > min(names, default=0))
        if len(row.cells) >= width and (is_whole or len(names) > 1):
            return None if row is rows[0] or any(map(_is_number, names.values())) else row
    return None


def _has_numbers(rows: list[_Row], header: _Row | None) -> bool:
    """Whether every row below the header has one."""
    below = [row for row in rows if header and row.lines_above > header.lines_above]
    return bool(below) and all(any(_is_number(cell.replace(",", ".")) for cell in row.cells) for row in below)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell.strip()))


def _refuse_title(rows: list[_Row]) -> None:
    if header := _header_below(rows):
        shown = " ".join(filter(None, rows[0].cells))[:60]
        raise ValueError(
            f"line {rows[0].lines_above + 1}, {shown!r}, does not name all {len(header.cells)} columns, as "
            f"the first line must; add the names, or if it is a title, pass --skip-rows {header.lines_above}"
        )


def _check_names(header: _Row) -> None:
    names = [name.strip() for name in header.cells if name.strip()]
    if any("\0" in name for name in names):
        raise UnicodeError
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are called {repeated[0]!r}")
    if all(map(_is_number, names)) and any("." in name for name in names):
        raise ValueError(f"line {header.lines_above + 1} holds numbers, but must name the columns")
