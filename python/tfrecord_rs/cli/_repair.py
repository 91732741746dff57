"""`tfrecord repair`."""

import os
import warnings

import click

import tfrecord_rs as tfr

from .._index.build import names_in
from .._native import printable
from .._storage.sources import Resolved
from .._storage.urls import is_url, label
from .._wording import plural
from . import _describe
from ._input import Input, batched, takes_input
from ._output import STDOUT, Destination, codec_option, force_option
from ._terminal import BAD_DATA, tell


@click.command()
@takes_input(names_codec=False)
@click.option(
    "-o", "--output", required=True, metavar="OUT", help="One file for all, or FOLDER/ for a copy of each."
)
@codec_option
@force_option
def repair(given: Input, output: str, compression: str, force: bool) -> None:
    """Copy every intact record, and report what was lost. The input is never touched."""
    parts = [(given, output)]
    if output.endswith(("/", os.sep)) or os.path.isdir(output):
        if given.size is None:
            raise click.UsageError("a pipe has no name to keep, so OUT must be a file")
        parts = [
            (Input(Resolved([shard]), given.options), copy)
            for shard, copy in zip(given.shards, names_in(output, given.shards), strict=True)
        ]
        if not is_url(output):
            os.makedirs(output, exist_ok=True)
    for _, name in parts:
        Destination(name, given, force).check()
    outcomes = [_copy(part, Destination(name, part, force), compression) for part, name in parts]
    if not all(outcomes):
        raise SystemExit(BAD_DATA)


class _NothingIntact(Exception):
    pass


def _copy(given: Input, destination: Destination, compression: str) -> bool:
    """Returns whether there was anything to write."""
    reader, count = tfr.read_records(given.found, on_error="skip", **given.options), 0
    try:
        with destination.records({}, compression=compression) as writer, warnings.catch_warnings():
            warnings.simplefilter("ignore", tfr.TFRecordWarning)
            for batch in given.watched(reader, batched(reader), "repairing"):
                writer.write_many(batch)
                count += len(batch)
            if reader.damage and not count:
                raise _NothingIntact
        outcome = f"{plural(count, 'record')} kept"
    except _NothingIntact:
        outcome = "not written, since no record is intact"
    lines = [_loss(damage) for damage in reader.damage]
    lost = f"{plural(len(lines), 'damaged part')} lost" if lines else "nothing lost"
    for line in [*lines, f"{label(destination.name)}: {outcome}, {lost}"]:
        tell(line) if destination.name == STDOUT else click.echo(printable(line))
    return bool(count or not lines)


def _loss(damage: tfr.Damage) -> str:
    extent = "the rest of the file" if damage.length is None else _describe.size(damage.length)
    return f"lost {extent}{', up to a guessed boundary' if damage.guessed else ''}: {damage.error}"
