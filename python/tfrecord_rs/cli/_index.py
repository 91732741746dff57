"""`tfrecord index`."""

import contextlib
import itertools
import os
from typing import Literal

import click

import tfrecord_rs as tfr

from .._errors import restated
from .._index.build import suffixes_for, writable_stems
from .._native import printable
from .._progress import byte_progress
from .._storage.urls import is_url, label
from ._input import Input, takes_input
from ._output import Destination, force_option


@click.command()
@takes_input()
@click.option("-o", "--folder", metavar="FOLDER", help="Where the indexes go.  [default: beside each shard]")
@click.option(
    "--format",
    type=click.Choice(["native", "dali"]),
    default="native",
    help="Our own format, or the text that DALI and PyPI's tfrecord read.",
)
@click.option("--values", is_flag=True, help="Also write the value indexes, for steps and packing.")
@force_option
def index(
    given: Input, folder: str | None, format: Literal["native", "dali"], values: bool, force: bool
) -> None:
    """Write indexes for random access, and list them."""
    if given.size is None and folder is None:
        raise click.UsageError("the index of a pipe needs a --folder")
    suffixes = suffixes_for(format, values)
    with given.rereadable() as files, byte_progress("indexing") as progress:
        try:
            stems = writable_stems(folder, files.shards, suffixes[0])
        except tfr.InvalidArgumentsError as error:
            raise (error if folder else restated(error, hint="pass --folder")) from None
        for stem, suffix in itertools.product(stems, suffixes):
            with contextlib.suppress(FileNotFoundError):  # The folder is made later.
                Destination(stem + suffix, files, force).check()
        names = tfr.build_index(
            files.found, folder, format=format, values=values, progress=progress, **files.options
        )
    for name, shard in zip(names, (shard for shard in files.shards for _ in suffixes), strict=True):
        if shard.name in files.originals and not is_url(name):
            # With the time of the pipe's copy, it would take the real file for a later version.
            with contextlib.suppress(OSError):  # Some mounts have no times to set.
                os.utime(name, ns=(shard.stamp - 2 * 10**9,) * 2)
    click.echo("\n".join(printable(label(name)) for name in names))
