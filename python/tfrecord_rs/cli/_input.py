"""The sources and reading options that every subcommand takes."""

import contextlib
import functools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import click

from .._errors import TFRecordError, restated
from .._native import bytes_fetched
from .._options import AccessOptions
from .._progress import counting_bar
from .._read.reader import Reader
from .._storage.pipes import awaited
from .._storage.sources import Listing, Readable, Resolved, Shard, Source, base_name, resolve, total_size
from .._storage.streams import Stream
from .._storage.urls import label

T = TypeVar("T")


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    # On Windows, a file that is still open goes only when it is closed, and its folder stays.
    return tempfile.TemporaryDirectory(prefix="tfrecord-", ignore_cleanup_errors=True)


@dataclass(frozen=True)
class Input:
    sources: list[str | Readable]
    options: AccessOptions
    originals: dict[str, str] = field(default_factory=dict)
    """The pipe that each temporary file stands for."""

    @property
    def storage_options(self) -> dict[str, Any]:
        return dict(self.options.get("storage_options") or {})

    @functools.cached_property
    def listing(self) -> Listing:
        return resolve(self.sources, self.storage_options)

    @property
    def shards(self) -> list[Shard]:
        return self.listing.shards

    @property
    def found(self) -> Source:
        """The same files, as a source that neither lists a folder again nor repeats a warning."""
        return self.source_of(self.shards)

    def source_of(self, shards: list[Shard]) -> Source:
        return Resolved([shard._replace(stream=shard.stream and Stream(self.stdin)) for shard in shards])

    @property
    def stdin(self) -> Any:
        """Standard input, which must be one of the sources."""
        return next(source for source in self.sources if not isinstance(source, str))

    @property
    def title(self) -> str:
        first = label(self.sources[0]) if isinstance(self.sources[0], str) else "standard input"
        return first + (f" and {len(self.sources) - 1:,} more" if len(self.sources) > 1 else "")

    def label(self, shard: Shard) -> str:
        return self.originals.get(shard.name, shard.label)

    @functools.cached_property
    def size(self) -> int | None:
        return total_size(self.shards)

    @contextlib.contextmanager
    def rereadable(self) -> Iterator["Input"]:
        """The same data, with each pipe saved as a temporary file of its base name."""
        if self.size is not None:
            yield self
            return
        with scratch_folder() as folder:
            names = [
                self._saved(shard, os.path.join(folder, str(number)))
                for number, shard in enumerate(self.shards)
            ]
            originals = {
                name: shard.label
                for name, shard in zip(names, self.shards, strict=True)
                if name != shard.name
            }
            try:
                yield Input(list(names), self.options, originals)
            except TFRecordError as error:
                if error.path in originals:
                    restated(error, path=originals[error.path])
                raise

    def _saved(self, shard: Shard, folder: str) -> str:
        if shard.size is not None:
            return shard.name
        os.mkdir(folder)
        path = os.path.join(folder, "stdin" if shard.stream else base_name(shard.label))
        with open(path, "wb") as copy:
            if shard.stream:
                shutil.copyfileobj(self.stdin, copy)
            else:
                with shard.open() as pipe:
                    shutil.copyfileobj(awaited(pipe), copy)
        return path

    def watched(self, reader: Reader[Any], items: Iterable[T], label: str) -> Iterator[T]:
        """Items that come from `reader`, with a progress bar."""
        with reader, counting_bar(label, self.size) as counter:
            for item in items:
                yield item
                counter.show(bytes_fetched(reader))


def batched(reader: Reader[bytes]) -> Iterator[list[bytes]]:
    """Lists of about a megabyte. Whatever came before an error is given first."""
    batch, size = [], 0
    try:
        for record in reader:
            batch.append(record)
            if (size := size + len(record) + 64) >= 1 << 20:
                yield batch
                batch, size = [], 0
    except Exception:
        yield batch
        raise
    yield batch


def takes_input(*, names_codec: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the argument SOURCE and the reading options, as its first parameter."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
        @click.option(
            "--threads", type=click.IntRange(1), help="How many threads to use.  [default: one a core]"
        )
        @click.option(
            "--max-record-size",
            type=click.IntRange(0),
            default=2**31,
            metavar="BYTES",
            help="The longest record.  [default: 2 GiB]",
        )
        @click.option(
            "--storage-options",
            metavar="JSON",
            default="{}",
            callback=_as_dict,
            help="fsspec's options, for URLs.",
        )
        @functools.wraps(command)
        def wrapper(
            sources: tuple[str, ...],
            threads: int | None,
            max_record_size: int,
            storage_options: dict[str, Any],
            **rest: Any,
        ) -> None:
            if sources.count("-") > 1:
                raise click.UsageError("standard input can be read only once")
            if "-" in sources and sys.stdin is None:
                raise click.UsageError("standard input is closed")
            options = AccessOptions(
                threads=threads, max_record_size=max_record_size, storage_options=storage_options
            )
            if names_codec:
                options["compression"] = rest.pop("compression")
            opened = [awaited(sys.stdin.buffer) if source == "-" else source for source in sources]
            command(Input(opened, options), **rest)

        codec = click.option(
            "--compression", metavar="CODEC", default="auto", help="The codec that every file must have."
        )
        return codec(wrapper) if names_codec else wrapper

    return decorate


def _as_dict(context: click.Context, parameter: click.Parameter, text: str) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise click.BadParameter('it must be a JSON object, such as {"anon": true}')
