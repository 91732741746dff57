"""Parquet, CSV and JSON Lines files: their names, their options, and going through them."""

import codecs
import contextlib
import csv
import gzip
import importlib.util
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, Self, TypeAlias

import click
import numpy as np

import tfrecord_rs as tfr

from .._native import detect_codec, writing_codec
from .._progress import ByteCounter, counting_bar
from .._read.inference import LIST_PREFIX
from .._storage.sources import Shard, base_name
from ._advice import describe
from ._input import Input
from ._keys import Keys

Writer: TypeAlias = tfr.RecordWriter | tfr.ShardedWriter

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "csv"}
_FORMATS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl")
# Enough for pyarrow's small buffers, and for the stack of a thread.
_PYARROW_BYTES = 32 << 20
# What the C library sets aside for each new thread.
THREAD_HEAP_BYTES = 64 << 20


@dataclass(frozen=True)
class Dialect:
    """The options that say how to take a table."""

    delimiter: str | None
    decimal: str
    encoding: str
    skip_rows: int
    texts: tuple[str, ...]
    floats: tuple[str, ...]
    keys: Keys

    def checked(self) -> Self:
        """The same, with the delimiter and the encoding as the parsers take them."""
        delimiter, encoding = self.delimiter, self.encoding
        delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
        if delimiter is not None and (len(delimiter.encode(errors="replace")) != 1 or delimiter in '"\r\n\0'):
            raise click.UsageError("--delimiter is one ASCII character, or the word tab")
        try:
            "x".encode(encoding)
        except LookupError:
            raise click.UsageError(f"there is no encoding called {encoding!r}") from None
        encoding = codecs.lookup(encoding).name
        return replace(self, delimiter=delimiter, encoding="utf-8-sig" if encoding == "utf-8" else encoding)

    def features(self) -> dict[str, Any]:
        """The specs that `--float` stands for. It names a feature or a feature list."""
        spec = tfr.VarLen("float32")
        lists = {LIST_PREFIX + name: tfr.FeatureList(spec, key=name) for name in self.floats}
        return dict.fromkeys(self.floats, spec) | lists

    def delimiter_for(self, name: str) -> str:
        return self.delimiter or ("\t" if _extension(name) == ".tsv" else ",")


@dataclass
class Table:
    """One input file."""

    shard: Shard
    file: IO[bytes]
    stored: IO[bytes]
    """The file as it is stored, which may be compressed."""
    counter: ByteCounter

    def show_progress(self) -> None:
        self.counter.show(self.stored.tell())


def format_by_name(name: str) -> str:
    stem = os.path.splitext(name)[0]
    if writing_codec(None, None, name) != "none" and _extension(stem) in _FORMATS.keys() - {_extension(name)}:
        raise click.UsageError(
            f"a table can be compressed only as .gz, which {name} is not; pipe it through the codec"
        )
    return _FORMATS.get(_extension(name), "tfrecord")


def require_pyarrow() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise ImportError("Parquet and CSV need pyarrow: pip install 'tfrecord_rs[arrow]'")
    # Its own allocator sets a gigabyte of addresses aside, which under a limit leaves none for the rest.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def require_memory(size: int) -> None:
    """Raise `MemoryError` unless that much could be had. In places pyarrow would abort or hang instead."""
    try:
        np.empty(size + _PYARROW_BYTES, np.uint8)
    except MemoryError:
        raise MemoryError(f"pyarrow needs about {(size + _PYARROW_BYTES) >> 20} MiB more") from None


def for_each_table(given: Input, label: str, action: Callable[[Table], None]) -> None:
    """Whatever is wrong with a file's content comes out as an error that names the file."""
    with counting_bar(label, given.size) as counter:
        for shard in given.shards:
            with open_table(shard) as (file, stored), _as_damage_in(given.label(shard)):
                action(Table(shard, file, stored, counter))
            counter.finish_part(shard.size)


def write_batches(batches: Iterator[Any], table: Table, writer: Writer) -> None:
    """An error names its row in the file."""
    rows = 0
    for batch in batches:
        try:
            if batch.num_columns:
                writer.write_batch(batch)
            else:
                # This file has none of the columns that are wanted, but it still has rows.
                writer.write_many([tfr.encode_example({})] * len(batch))
        except tfr.ExampleEncodeError as error:
            if error.record is None:
                raise
            raise ValueError(f"row {rows + error.record + 1}: {describe(error)}") from error
        rows += len(batch)
        table.show_progress()


@contextlib.contextmanager
def open_table(shard: Shard) -> Iterator[tuple[Any, IO[bytes]]]:
    """Its content, and the file as it is stored."""
    is_gzip = base_name(shard.name).lower().endswith(".gz")
    # The saved copy of a pipe has no name that would tell.
    is_gzip = is_gzip or (shard.is_local and detect_codec(shard.store.head(shard.name, 512)) == "gzip")
    with shard.open() as stored:
        yield gzip.GzipFile(fileobj=stored) if is_gzip else stored, stored


@contextlib.contextmanager
def _as_damage_in(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, OSError, csv.Error, zlib.error) as error:
        # pyarrow and gzip raise OSError for bad content too, but with no number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        problem = describe(error).strip()
        if isinstance(error, UnicodeError):
            problem = "the text is not in this encoding; pass --encoding, such as cp1252 or utf-16"
        raise tfr.CorruptData(f"{name}: {problem}") from error


def _extension(name: str) -> str:
    return os.path.splitext(base_name(name).lower().removesuffix(".gz"))[1]
