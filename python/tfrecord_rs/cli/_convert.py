"""`tfrecord convert`, and `tfrecord cat`, which is one case of it."""

import contextlib
import gzip
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import click

import tfrecord_rs as tfr

from .._native import JsonLines, detect_codec
from .._options import batch_size_for
from .._progress import counting_bar
from .._storage.shard_names import ShardSet
from . import _from_json
from ._input import Input, batched, takes_input
from ._output import Destination, codec_option, force_option
from ._table_files import Dialect, Writer, format_by_name, require_pyarrow

_FORMATS = click.Choice(["tfrecord", "parquet", "jsonl", "csv"])
_COUNT = click.IntRange(1)


@click.command()
@takes_input()
def cat(given: Input) -> None:
    """Print the records as JSON Lines, without loss."""
    _write_json(given, sys.stdout.buffer, is_quiet=sys.stdout.isatty())


@click.command(short_help="Convert to or from tables, or recompress, reshard and shuffle.")
@takes_input(names_codec=False)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="OUT",
    help="A file, a URL, NAME@N for N shards, or - for standard output.",
)
@click.option("--from", "source_format", type=_FORMATS, help="The input's format.  [default: by its name]")
@click.option("--to", "output_format", type=_FORMATS, help="The output's format.  [default: by its name]")
@codec_option
@click.option("--level", type=int, metavar="N", help="The compression level.")
@click.option("--shards", type=_COUNT, metavar="N", help="Deal the records out to this many files.")
@click.option("--max-records", type=_COUNT, metavar="N", help="Start a new file after this many records.")
@click.option("--max-bytes", type=_COUNT, metavar="N", help="Start a new file at this uncompressed size.")
@click.option("--shuffle", is_flag=True, help="Permute all the records.")
@click.option("--seed", type=int, metavar="N", default=0, help="Which permutation.")
@click.option("--delimiter", metavar="CHAR", help="Between CSV cells.  [default: a comma, or for .tsv a tab]")
@click.option("--decimal", type=click.Choice([".", ","]), default=".", help="The decimal mark in CSV input.")
@click.option("--encoding", metavar="NAME", default="utf-8", help="That of CSV or JSON input, if not UTF-8.")
@click.option(
    "--text",
    "texts",
    metavar="KEY",
    multiple=True,
    help="Make text of this CSV column, or of this feature in Parquet.",
)
@click.option(
    "--float",
    "floats",
    metavar="KEY",
    multiple=True,
    help="Make float32 of this column, even if that rounds it.",
)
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
    texts: tuple[str, ...],
    floats: tuple[str, ...],
    force: bool,
    **sharding: int | None,
) -> None:
    """Convert between TFRecord and Parquet, JSON Lines or CSV; or recompress, reshard and shuffle."""
    source_format, output_format = source_format or _format_of(given), output_format or format_by_name(output)
    dialect, destination = (
        Dialect.checked(delimiter, decimal, encoding, texts, floats),
        Destination(output, given, force),
    )
    if {source_format, output_format} & {"parquet", "csv"}:
        require_pyarrow()
    if output_format == "tfrecord":
        features = dialect.features()
        with destination.records(sharding, compression=compression, level=level, features=features) as writer:
            if not shuffle:
                return _write_records(given, source_format, dialect, writer)
            with _plain_files(given, source_format, dialect, features) as (dataset, size):
                return _write_shuffled(dataset, size, seed, writer)
    if source_format != "tfrecord":
        raise click.UsageError("the input or the output must be TFRecord")
    is_sharded = any(sharding.values()) or ShardSet.from_shorthand(output)
    if shuffle or level is not None or compression != "auto" or is_sharded:
        raise click.UsageError("compressing, sharding and shuffling are for TFRecord output")
    with destination.file() as file, _gzip_by_name(file, output) as target:
        if output_format == "jsonl":
            return _write_json(given, target)
        from . import _to_tables

        with given.rereadable() as files:
            if output_format == "parquet":
                return _to_tables.write_parquet(files, target, dialect)
            _to_tables.write_csv(files, target, dialect.delimiter_for(output))


def _format_of(given: Input) -> str:
    if given.shards[0].stream is not None:
        head = sys.stdin.buffer.peek(12)[:512]  # type: ignore[union-attr]
        if detect_codec(head):
            return "tfrecord"
        if head.lstrip(b"\xef\xbb\xbf \r\n").startswith((b'{"', b"{}", b"{ ")):
            return "jsonl"
        return "parquet" if head.startswith(b"PAR1") else "tfrecord"
    if len(formats := {format_by_name(shard.name) for shard in given.shards}) > 1:
        raise click.UsageError(f"the input mixes {' and '.join(sorted(formats))}")
    return formats.pop()


def _write_json(given: Input, file: IO[bytes], *, is_quiet: bool = False) -> None:
    reader, lines = tfr.read_records(given.found, **given.options), JsonLines()
    # A pipe's records are passed on as they come.
    batches = batched(reader) if given.size is not None else ([record] for record in reader)
    for batch in batches if is_quiet else given.watched(reader, batches, "converting"):
        file.write(lines.encode(batch))
        if given.size is None:
            file.flush()


def _write_records(given: Input, source_format: str, dialect: Dialect, writer: Writer) -> None:
    if source_format == "tfrecord":
        reader = tfr.read_records(given.found, **given.options)
        for batch in given.watched(reader, batched(reader), "converting"):
            writer.write_many(batch)
        return
    with given.rereadable() as files:
        if source_format == "jsonl":
            return _from_json.write_records(files, dialect, writer)
        from . import _from_tables

        (_from_tables.from_csv if source_format == "csv" else _from_tables.from_parquet)(
            files, dialect, writer
        )


@contextlib.contextmanager
def _plain_files(
    given: Input, source_format: str, dialect: Dialect, features: dict[str, Any]
) -> Iterator[tuple[tfr.Dataset, int]]:
    """A full shuffle is fast only from plain local files, so anything else is first made into one."""
    with tempfile.TemporaryDirectory(prefix="tfrecord-") as folder:
        is_plain = (
            shard.is_local and detect_codec(shard.store.head(shard.name, 512)) == "none"
            for shard in given.shards
        )
        names = [shard.name for shard in given.shards]
        if source_format != "tfrecord" or not all(is_plain):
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
