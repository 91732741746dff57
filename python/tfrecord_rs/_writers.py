"""`RecordWriter` and `ShardedWriter`."""

import contextlib
import errno
import os
import threading
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

from . import _native
from ._columns import batches_of
from ._errors import ExampleEncodeError, InvalidArgumentsError, warn
from ._options import codec_name, optional_count
from ._outputs import Layout, LocalOutput, codec_to_append_to
from ._schema import Features, compile_optional
from ._shard_names import ShardSet, shard_sets
from ._sources import Path


class _Writer(_native.Writer):
    """The life of a writer: open, finished (its streams are ended), and then published or not."""

    _is_open = False
    _awaits_publishing = False

    def _open(
        self,
        names: list[str],
        *,
        shards: int | None,
        compression: str | None,
        level: int | None,
        features: Features | None,
        append: bool,
        atomic: bool,
        sync: bool,
        threads: int | None,
        max_records: int | None = None,
        max_bytes: int | None = None,
    ) -> None:
        self._schema = compile_optional(features)
        codec = codec_name(compression)
        level = optional_count("level", level, -7)
        level = level and min(level, 100)
        threads = optional_count("threads", threads, 1)
        present = codec_to_append_to(names) if append else None
        codec = _native.writing_codec(present if codec is None else codec, level, names[0])
        if present not in (None, codec):
            raise InvalidArgumentsError(f"cannot append with compression {codec!r} to a {present!r} file")
        layout = Layout(codec, level, threads, shards, max_records, max_bytes, bool(append), bool(sync))
        self._name = names[0]
        self._closing = threading.RLock()
        self._output = LocalOutput(names, layout, atomic=atomic)
        self._start(layout, self._output.paths, self._output.stem, self._schema)
        self._is_open = True

    def write_batch(self, columns: Any) -> None:
        """Write each row as an Example: from a dict of columns, or anything that speaks Arrow.

        Every value of a dict or an Arrow batch is checked before any is written. Nulls are left out.
        """
        written = 0
        try:
            for batch in batches_of(columns, self._schema):
                written += self._write_columns(batch)
        except ExampleEncodeError as error:
            if written:
                error.add_note(
                    f"the {written} rows of earlier Arrow batches were written, and rows count from there"
                )
            raise

    def flush(self) -> None:
        """Wait until another process can read every record so far. With `sync=True`, until it is on disk."""
        self._flush()

    def close(self) -> None:
        """Finish the files and give them their final names.

        If only the naming fails, the data is kept and `close` can be called again.
        """
        if self._is_inherited():
            self._flush()  # Raises, as every other call does in a forked child.
        with self._closing:
            try:
                if self._is_open:
                    self._end_streams()
                    self._awaits_publishing = True
                if self._awaits_publishing:
                    self._output.publish(self._final_names(self._shard_count))
                    self._awaits_publishing = False
            except BaseException as error:
                error.add_note(self._whereabouts())
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        elif note := self._abandon():
            error.add_note(note)

    def __del__(self) -> None:
        if note := self._abandon():
            warn(f"a writer was never closed: {note}")

    def _final_names(self, count: int) -> list[str]:
        raise NotImplementedError

    def _end_streams(self) -> None:
        self._is_open = False
        self._shard_count, self._record_count, failure = self._finish()
        if failure is not None:
            raise failure

    def _abandon(self) -> str | None:
        """Leave the records so far readable but unpublished, and say where they are."""
        if not self._is_open or self._is_inherited():
            return None
        # The caller is already dealing with a failure, most likely this same one.
        with self._closing, contextlib.suppress(OSError):
            self._end_streams()
        if self._record_count == 0:
            self._output.discard(self._shard_count)
            return _native.printable(f"nothing was written to {self._name}")
        return self._whereabouts()

    def _whereabouts(self) -> str:
        working = self._output.working_names(self._shard_count)
        if not working:
            return _native.printable(f"the records so far are in {self._name}")
        others = f" and {len(working) - 1} more such files" if len(working) > 1 else ""
        return _native.printable(f"{self._name} is unchanged; the records so far are in {working[0]}{others}")


class RecordWriter(_Writer):
    """Writes one TFRecord file. The same calls give the same bytes at any thread count.

    The file is written under a hidden name, and only a successful `close()` renames it. If the
    `with` block fails, or the writer is never closed, an older file is untouched, and a note on
    the exception or a warning says where the records so far are.

    Args:
        target: The file's path.
        compression: `"none"`, `"gzip"`, `"zlib"`, `"snappy"` or `"zstd"`. By default it follows the name.
        level: 0 to 9 for gzip and zlib (default 6), -7 to 22 for zstd (default 3).
        features: Specs for some or all names, which `write_example` and `write_batch` follow.
        append: Add to the file in place, after verifying what it holds.
        atomic: With `False`, write in place.
        sync: Make `flush()` and `close()` wait for the disk.
        threads: How many threads may work, the caller's included. By default, one for each core.
    """

    def __init__(
        self,
        target: Path,
        *,
        compression: str | None = "auto",
        level: int | None = None,
        features: Features | None = None,
        append: bool = False,
        atomic: bool = True,
        sync: bool = False,
        threads: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._open(
            [os.fsdecode(target)],
            shards=1,
            compression=compression,
            level=level,
            features=features,
            append=append,
            atomic=atomic,
            sync=sync,
            threads=threads,
        )

    def _final_names(self, count: int) -> list[str]:
        return [self._name]


class ShardedWriter(_Writer):
    """Writes the files `prefix-00000-of-0000N.tfrecord` and so on, which get their names at `close()`.

    Args:
        prefix: The start of each path.
        shards: Deal the records out to this many files, one each in turn.
        max_bytes: Instead, start a new file before one would pass this uncompressed size.
        max_records: Instead, or as well, start a new file after this many records.
        suffix: The end of each path, which also chooses the default compression.

    The other arguments are those of `RecordWriter`.

    Raises:
        FileExistsError: The prefix has shards of another count, with which these would be mixed up.
    """

    paths: list[str]
    """The final names. With `max_bytes` or `max_records`, they are known only after `close()`."""

    def __init__(
        self,
        prefix: Path,
        *,
        shards: int | None = None,
        max_bytes: int | None = None,
        max_records: int | None = None,
        suffix: str = ".tfrecord",
        compression: str | None = "auto",
        level: int | None = None,
        features: Features | None = None,
        append: bool = False,
        atomic: bool = True,
        sync: bool = False,
        threads: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        shards = optional_count("shards", shards, 1)
        if (shards is None) == (max_bytes is None and max_records is None):
            raise InvalidArgumentsError("give either shards, or max_bytes or max_records")
        if shards is None and (append or not atomic):
            raise InvalidArgumentsError("writing in place needs shards, because their count is in each name")
        self._prefix, self._suffix = os.fsdecode(prefix), suffix
        self._folder = os.path.abspath(os.path.dirname(self._prefix))
        self.paths = []
        self._open(
            self._final_names(shards) if shards else [f"{self._prefix}-shards{suffix}"],
            shards=shards,
            max_records=optional_count("max_records", max_records, 1),
            max_bytes=optional_count("max_bytes", max_bytes, 1),
            compression=compression,
            level=level,
            features=features,
            append=append,
            atomic=atomic,
            sync=sync,
            threads=threads,
        )
        self._name = f"{self._prefix}-*{suffix}"

    def _final_names(self, count: int) -> list[str]:
        for other in shard_sets(os.listdir(self._folder)):
            if (
                other.prefix == os.path.basename(self._prefix)
                and other.count != count
                and other.suffix == self._suffix
            ):
                problem = (
                    f"{count} new shards would be mixed up with these; remove them or use another prefix"
                )
                raise FileExistsError(errno.EEXIST, problem, os.path.join(self._folder, str(other)))
        self.paths = list(ShardSet.standard(self._prefix, count, self._suffix).names())
        return self.paths
