"""What existing indexes answer without reading: `tfrecord count`, and `--skip`."""

from collections.abc import Iterator

import click

import tfrecord_rs as tfr

from .._index.files import RECORDS
from .._index.lookup import candidates, find_indexes
from .._native import Index
from .._options import Options
from .._progress import byte_progress
from .._read.reader import Reader
from ._input import Input, takes_input
from ._terminal import BAD_DATA, tell

# `--skip` looks for this many indexes at a time, since it may need only the first few of thousands.
_GROUP = 64

skip_option = click.option(
    "--skip", type=click.IntRange(0, 2**62), metavar="N", default=0, help="Start after this many records."
)


@click.command()
@takes_input()
def count(given: Input) -> None:
    """Print the number of records. Files without an index are scanned."""
    indexes = list(_indexes(given, len(given.shards)))
    total = sum(index.records for index in indexes if index)
    if others := [shard for shard, index in zip(given.shards, indexes, strict=True) if not index]:
        with byte_progress("scanning") as progress:
            report = tfr.scan(given.source_of(others), progress=progress, **given.options)
        for damage in report.damage:
            raise damage.error
        total += report.records
    click.echo(total)
    if given.listing.missing:
        tell("the count lacks the records of the missing shards")
        raise SystemExit(BAD_DATA)


def read_after(given: Input, skip: int) -> Reader[bytes]:
    """A reader that has passed over some records. It reads none of them as far as there are indexes."""
    reader = tfr.read_records(given.found, **given.options)
    shard = record = offset = 0
    for index in _indexes(given, _GROUP) if skip else ():
        if not index:
            break
        if skip < index.records:
            record, offset, skip = skip, index.offset_of(skip) or 0, 0
            break
        shard, skip = shard + 1, skip - index.records
    if shard == len(given.shards):
        reader._start_at(([], 0, shard, 0))
    elif shard or record:
        reader._start_at(([(shard, record, offset)], 0, shard + 1, 0))
    return reader.skip(skip)


def _indexes(given: Input, group: int) -> Iterator[Index | None]:
    """Each shard's index, if it has one that holds."""
    options = Options(**given.options)
    for start in range(0, len(given.shards), group):
        shards = given.shards[start : start + group]
        files = [shard for shard in shards if shard.size is not None]
        found = iter(find_indexes(RECORDS, files, candidates("auto", files, options), options, []))
        yield from (None if shard.size is None else next(found) for shard in shards)
