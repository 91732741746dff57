"""`tfrecord convert`, and `tfrecord cat`, which is one case of it."""

import contextlib
import gzip
import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

import click

import tfrecord_rs as tfr

from .._native import JsonLines, detect_codec
from .._options import batch_size_for
from .._progress import counting_bar
from .._storage.shard_names import ShardSet
from ._indexed import read_after, skip_option
from ._input import Input, batched, scratch_folder, takes_input
from ._keys import Keys, drop_option, keys_option
from ._output import Destination, codec_option, force_option
from ._table_files import Dialect, Writer, format_by_name, require_pyarrow

_FORMATS = ["tfrecord", "parquet", "jsonl", "csv"]
_TABLES = {"parquet", "csv"}
_COUNT = click.IntRange(1)


@click.command()
@takes_input()
@skip_option
@keys_option
def cat(given: Input, skip: int, kept: list[str]) -> None:
    """Print the records as JSON Lines, without loss."""
    _write_json(given, sys.stdout.buffer, Keys(kept, []), skip, is_quiet=sys.stdout.isatty())


@click.command(short_help="Convert to or from tables, or recompress, reshard and shuffle.")
@takes_input(names_codec=False)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="A file, a URL, NAME@N for N shards, or - for standard output.",
)
@click.option(
    "--from",
    "source_format",
    type=click.Choice([*_FORMATS, "tensorboard"]),
    help="The input's format.  [default: by its name]",
)
@click.option(
    "--to", "output_format", type=click.Choice(_FORMATS), help="The output's format.  [default: by its name]"
)
@codec_option
@click.option("--level", type=int, metavar="N", help="The compression level.")
@click.option("--shards", type=_COUNT, metavar="N", help="Spread the records over this many files.")
@click.option("--max-records", type=_COUNT, metavar="N", help="Start a new file after this many records.")
@click.option("--max-bytes", type=_COUNT, metavar="N", help="Start a new file at this uncompressed size.")
@click.option("--shuffle", is_flag=True, help="Shuffle all the records.")
@click.option("--seed", type=int, metavar="N", default=0, help="Which permutation.")
@click.option(
    "--delimiter",
    metavar="CHAR",
    help="The separator of CSV cells.  [default: as the input has it, or a comma]",
)
@click.option(
    "--skip-rows",
    type=click.IntRange(0, 2**31),
    metavar="N",
    default=0,
    help="How many lines come before a CSV file's header.",
)
@click.option("--decimal", type=click.Choice([".", ","]), default=".", help="The decimal mark in CSV input.")
@click.option(
    "--encoding",
    metavar="NAME",
    default="utf-8",
    help="The encoding of CSV or JSON input, if it is not UTF-8.",
)
@click.option(
    "--text",
    "texts",
    metavar="KEY",
    multiple=True,
    help="Treat this CSV column, or this feature in Parquet output, as text.",
)
@click.option(
    "--float",
    "floats",
    metavar="KEY",
    multiple=True,
    help="Store this column as float32, even if that rounds it.",
)
@keys_option
@drop_option
@force_option
def convert(
    given: Input,
    output: str,
    source_format: str | None,
    output_format: str | None,
    compression: str,
    level: int | None,
    shuffle: bool,
    seed: int,
    delimiter: str | None,
    decimal: str,
    encoding: str,
    skip_rows: int,
    texts: tuple[str, ...],
    floats: tuple[str, ...],
    kept: list[str],
    dropped: list[str],
    force: bool,
    **sharding: int | None,
) -> None:
    """Convert between TFRecord and Parquet, JSON Lines or CSV; or recompress, reshard and shuffle.

    A TensorBoard log folder gives its scalars, as CSV or Parquet.
    """
    output_format = output_format or format_by_name(output)
    source_format = source_format or _format_of(given, output_format)
    dialect = Dialect(delimiter, decimal, encoding, skip_rows, texts, floats, Keys(kept, dropped)).checked()
    destination = Destination(output, _log_files(given) if source_format == "tensorboard" else given, force)
    if skip_rows and source_format != "csv":
        raise click.UsageError("--skip-rows is for CSV input")
    if source_format == "tensorboard" and output_format not in _TABLES:
        raise click.UsageError("a log's scalars go to CSV or Parquet")
    if {source_format, output_format} & _TABLES:
        require_pyarrow()
    if output_format == "tfrecord":
        features = dialect.features()
        with destination.records(sharding, compression=compression, level=level, features=features) as writer:
            if not shuffle:
                return _write_records(given, source_format, dialect, writer)
            with _plain_files(given, source_format, dialect, features) as (dataset, size):
                return _write_shuffled(dataset, size, seed, writer)
    if source_format not in ("tfrecord", "tensorboard"):
        raise click.UsageError("the input or the output must be TFRecord")
    is_sharded = any(sharding.values()) or ShardSet.from_shorthand(output)
    if shuffle or level is not None or compression != "auto" or is_sharded:
        raise click.UsageError("compressing, sharding and shuffling are for TFRecord output")
    if source_format == "tensorboard":
        return _write_table(given, source_format, output_format, dialect, destination)
    if output_format == "jsonl":
        with destination.file() as file, _gzip_by_name(file, output) as target:
            return _write_json(given, target, dialect.keys)
    destination.check()
    with given.rereadable() as files:
        _write_table(files, source_format, output_format, dialect, destination)


def _write_table(
    given: Input, source_format: str, output_format: str, dialect: Dialect, destination: Destination
) -> None:
    from ._to_tables import WrongGuessError, rows_of_examples, rows_of_scalars, write_csv, write_parquet

    def attempt(may_guess: bool) -> None:
        with destination.file() as file, _gzip_by_name(file, destination.name) as target:
            if source_format == "tensorboard":
                rows = rows_of_scalars(given, dialect)
            else:
                rows = rows_of_examples(given, dialect, may_guess=may_guess)
            if output_format == "parquet":
                return write_parquet(rows, target)
            write_csv(rows, target, dialect.delimiter_for(destination.name))

    try:
        with contextlib.suppress(WrongGuessError):
            return attempt(destination.can_start_over)
        attempt(False)
    except tfr.ConversionError as error:
        if error.feature in dialect.texts:
            error.add_note("without --text, it is kept as bytes")
        raise


def _log_files(given: Input) -> Input:
    from ..events._logs import find

    names = [
        file.shard.name for file in find(given.sources, given.storage_options) if file.shard.size is not None
    ]
    return Input(list(names) or given.sources, given.options)


def _format_of(given: Input, output_format: str) -> str:
    if output_format in _TABLES:
        from ..events._logs import holds_only_logs

        if holds_only_logs(given.sources, given.storage_options):
            return "tensorboard"
    if given.shards[0].stream is not None:
        head = given.stdin.peek(12)[:512]
        if detect_codec(head):
            return "tfrecord"
        if head.lstrip(b"\xef\xbb\xbf \r\n").startswith((b'{"', b"{}", b"{ ")):
            return "jsonl"
        return "parquet" if head.startswith(b"PAR1") else "tfrecord"
    if len(formats := {format_by_name(shard.name) for shard in given.shards}) > 1:
        raise click.UsageError(f"the input mixes {' and '.join(sorted(formats))}")
    return formats.pop()


def _write_json(given: Input, file: IO[bytes], keys: Keys, skip: int = 0, *, is_quiet: bool = False) -> None:
    reader, lines = read_after(given, skip), JsonLines()
    # A pipe's records are passed on as they come.
    batches = batched(reader) if given.size is not None else ([record] for record in reader)
    for batch in _chosen(batches if is_quiet else given.watched(reader, batches, "converting"), keys, skip):
        file.write(lines.encode(batch))
        if given.size is None:
            file.flush()


def _write_records(given: Input, source_format: str, dialect: Dialect, writer: Writer) -> None:
    if source_format == "tfrecord":
        reader = tfr.read_records(given.found, **given.options)
        for batch in _chosen(given.watched(reader, batched(reader), "converting"), dialect.keys):
            writer.write_many(batch)
        return
    # Two of these import pyarrow.
    module = importlib.import_module(f"._from_{source_format}", __package__)
    with given.rereadable() as files:
        module.write_records(files, dialect, writer)


def _chosen(batches: Iterable[list[bytes]], keys: Keys, first: int = 0) -> Iterator[list[bytes]]:
    is_empty = True
    for batch in keys.trimmed(batches, first):
        is_empty = is_empty and not batch
        yield batch
    if not is_empty:
        keys.check_met()


@contextlib.contextmanager
def _plain_files(
    given: Input, source_format: str, dialect: Dialect, features: dict[str, Any]
) -> Iterator[tuple[tfr.Dataset, int]]:
    """A full shuffle is fast only from plain local files, so anything else is first made into one."""
    with scratch_folder() as folder:
        is_plain = (
            shard.is_local and detect_codec(shard.store.head(shard.name, 512)) == "none"
            for shard in given.shards
        )
        names = [shard.name for shard in given.shards]
        if source_format != "tfrecord" or dialect.keys or not all(is_plain):
            names = [os.path.join(folder, "records")]
            with Destination(names[0], given, False).records({}, features=features) as writer:
                _write_records(given, source_format, dialect, writer)
        indexes = [
            tfr.build_index(name, os.path.join(folder, str(at)), **given.options)[0]
            for at, name in enumerate(names)
        ]
        yield tfr.Dataset(names, index=indexes, **given.options), sum(map(os.path.getsize, names))


def _write_shuffled(dataset: tfr.Dataset, size: int, seed: int, writer: Writer) -> None:
    batch_size = batch_size_for(2**20, len(dataset), size, 4096)
    with counting_bar("shuffling", size) as counter:
        for batch in tfr.Loader(dataset, batch_size=batch_size, shuffle="full", seed=seed):
            writer.write_many(batch)
            counter.finish_part(size * len(batch) // len(dataset))


def _gzip_by_name(file: IO[bytes], name: str) -> contextlib.AbstractContextManager[Any]:
    return (
        gzip.GzipFile("", "wb", 6, file, mtime=0)
        if name.lower().endswith(".gz")
        else contextlib.nullcontext(file)
    )
