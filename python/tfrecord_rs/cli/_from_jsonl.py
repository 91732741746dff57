"""Records from JSON Lines. The native module parses them twice: first to learn what each name means."""

import io
from collections.abc import Callable

import tfrecord_rs as tfr

from .._native import JsonReader
from ._advice import describe
from ._input import Input
from ._table_files import Dialect, Table, Writer, for_each_table

_PIECE_CHARACTERS = 1 << 18


def write_records(given: Input, dialect: Dialect, writer: Writer) -> None:
    reader = JsonReader(dialect.floats, dialect.keys.choice)

    def go_through(label: str, action: Callable[[str], object]) -> None:
        for_each_table(given, label, lambda table: _for_each_piece(table, dialect, action))

    go_through("checking", reader.note)
    while reader.start_over():
        go_through("checking", reader.note)
    if given.size:
        dialect.keys.check_met()
    go_through("converting", lambda lines: writer.write_many(reader.records(lines)))


def _for_each_piece(table: Table, dialect: Dialect, action: Callable[[str], object]) -> None:
    """A piece is some whole lines."""
    text, first = io.TextIOWrapper(table.file, dialect.encoding), 1
    while lines := text.read(_PIECE_CHARACTERS) + text.readline():
        try:
            action(lines)
        except tfr.ExampleEncodeError as error:
            column = "" if error.offset is None else f", column {error.offset}"
            raise ValueError(f"line {first + (error.record or 0)}{column}: {describe(error)}") from None
        first += lines.count("\n")
        table.show_progress()
