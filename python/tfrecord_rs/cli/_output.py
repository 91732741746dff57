"""Where the command writes. Nothing is overwritten unasked, and nothing unfinished is left behind."""

import contextlib
import errno
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import click

import tfrecord_rs as tfr

from .._storage.atomic import open_replacing
from .._storage.opening import is_remote, store_of
from .._storage.shard_names import ShardSet, shard_sets
from .._storage.sources import Shard, as_name, base_name
from .._storage.stores import Store
from .._storage.urls import is_url, label
from .._write.writers import all_or_nothing
from ._input import Input

STDOUT = "-"
_EXTENSIONS = re.compile(r"(.+?)((?:\.[A-Za-z]\w*){0,2})")

force_option = click.option("-f", "--force", is_flag=True, help="Overwrite existing files.")
codec_option = click.option(
    "--compression",
    metavar="CODEC",
    default="auto",
    help="For TFRecord output: none, gzip, zlib, snappy, zstd and so on.  [default: by its name]",
)


@dataclass(frozen=True)
class Destination:
    name: str
    given: Input
    force: bool

    @property
    def can_start_over(self) -> bool:
        """Whether nobody sees a file before it is whole, unlike a pipe or a device."""
        return self.name != STDOUT and (
            os.path.isfile(name := as_name(self.name)) or not os.path.exists(name)
        )

    def check(self) -> None:
        """Refuse it before any work is done."""
        if self.name == STDOUT:
            if sys.stdout.isatty():
                raise click.UsageError("this output is not for a terminal; redirect it, or name a file")
            return
        name = as_name(self.name)
        try:
            entry = self._store().entry(name)
        except FileNotFoundError:
            if not is_url(name):
                os.stat(os.path.dirname(name) or os.curdir)
            return
        except PermissionError as error:
            # A bucket that may not be listed answers "forbidden" for what is not there.
            if is_url(name) and self.force:
                return
            if is_url(name):
                error.add_note("to write without knowing whether it exists, pass --force")
            raise
        if entry.is_folder:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), label(name))
        place = _location(self._store(), name)
        if any(self._is_at(shard, place) for shard in self.given.shards):
            raise click.UsageError(f"{label(name)} is also an input, which is never overwritten")
        if not self.force and (entry.size is not None or is_url(name)):
            raise FileExistsError(errno.EEXIST, "it exists; pass --force to overwrite it", label(name))

    @contextlib.contextmanager
    def file(self) -> Iterator[IO[bytes]]:
        self.check()
        name = as_name(self.name)
        if name == STDOUT:
            yield sys.stdout.buffer
        elif is_remote(store := self._store()):
            from .._storage.remote.uploads import upload

            with tempfile.TemporaryFile() as file:
                yield file
                file.seek(0)
                upload(file, store, name)
        else:
            with open_replacing(name) as file:
                yield file

    @contextlib.contextmanager
    def records(
        self, sharding: dict[str, Any], **options: Any
    ) -> Iterator[tfr.RecordWriter | tfr.ShardedWriter]:
        """A writer of one file, or of shards that are numbered before the name's extensions."""
        options |= {
            "threads": self.given.options.get("threads"),
            "storage_options": self.given.storage_options,
        }
        name = as_name(self.name)
        if shorthand := ShardSet.from_shorthand(name):
            if sharding.get("shards") not in (None, shorthand.count):
                raise click.UsageError(f"{label(name)} and --shards give different counts")
            prefix, suffix, sharding = (
                shorthand.prefix,
                shorthand.suffix,
                sharding | {"shards": shorthand.count},
            )
        else:
            suffix = parts[2] if (parts := _EXTENSIONS.fullmatch(os.path.basename(name))) else ""
            prefix, suffix = name.removesuffix(suffix), suffix or ".tfrecord"
        writer: tfr.RecordWriter | tfr.ShardedWriter
        if any(sharding.values()):
            self._check_shards(prefix, suffix)
            writer = tfr.ShardedWriter(prefix, suffix=suffix, **sharding, **options)
        else:
            self.check()
            writer = tfr.RecordWriter(sys.stdout.buffer if name == STDOUT else name, **options)
        with all_or_nothing(writer):
            yield writer

    def _check_shards(self, prefix: str, suffix: str) -> None:
        if prefix == STDOUT or not os.path.basename(prefix):
            raise click.UsageError("shards need a name to be numbered, such as out/train.tfrecord")
        try:
            neighbours = self._store().children(os.path.dirname(prefix) or os.curdir)
        except FileNotFoundError:
            return
        except PermissionError:
            if self.force:
                return
            raise
        for entry in neighbours:
            for found in shard_sets([base_name(entry.name)]):
                if (found.prefix, found.suffix) == (os.path.basename(prefix), suffix):
                    Destination(entry.name, self.given, self.force).check()

    def _is_at(self, shard: Shard, place: tuple[str, str]) -> bool:
        if shard.stream is None:
            return _is_same(_location(shard.store, shard.name), place)
        # The shell may have redirected standard input from that very file.
        is_file = place[0] == "file" and os.path.isfile(place[1])
        return is_file and os.path.samestat(os.fstat(self.given.stdin.fileno()), os.stat(place[1]))

    def _store(self) -> Store:
        return store_of(as_name(self.name), self.given.storage_options)


def _location(store: Store, name: str) -> tuple[str, str]:
    return store.connection.location(name) if is_remote(store) else ("file", name)


def _is_same(one: tuple[str, str], other: tuple[str, str]) -> bool:
    return os.path.samefile(one[1], other[1]) if one[0] == other[0] == "file" else one == other
