"""`RecordWriter` and `ShardedWriter`."""

import contextlib
import errno
import io
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import TracebackType
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from .. import _native
from .._errors import ExampleEncodeError, InvalidArgumentsError, warn
from .._features.schema import Features, compile_optional
from .._index.build import build_index
from .._keywords import explains_keywords
from .._options import AccessOptions, Compression, codec_name, optional_integer
from .._storage.atomic import is_special
from .._storage.opening import is_remote, store_of
from .._storage.shard_names import ShardSet, shard_sets
from .._storage.sources import Path, as_name, base_name, name_of
from .._storage.stores import LOCAL, Store
from .._storage.urls import label
from .columns import batches_of
from .file_outputs import FileObjectOutput, RemoteOutput
from .outputs import Layout, LocalOutput, Output, codec_to_append_to


@runtime_checkable
class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class _WriterOptions(NamedTuple):
    """The arguments that both writers have, as they were given."""

    compression: Compression
    level: int | None
    features: Features | None
    append: bool
    atomic: bool
    sync: bool
    writes_index: bool
    threads: int | None
    storage_options: Mapping[str, Any] | None


class _Writer(_native.Writer):
    """The life of a writer: open, finished (its streams are ended), and then published or not."""

    _is_open = False
    _awaits_publishing = False
    _unindexed: Sequence[str] = ()
    _failure: BaseException | None = None
    _close_failure: Exception | None = None
    """The failure of an earlier `close`, after which the files cannot be finished."""
    _shard_count = _record_count = 0

    def _open(
        self,
        names: list[str],
        store: Store,
        file: Writable | None,
        options: _WriterOptions,
        sharding: tuple[int | None, int | None, int | None],
    ) -> None:
        """`sharding` is the number of shards, and the most records and bytes in one."""
        compression, level, features, append, atomic, sync, index, threads, storage_options = options
        self._schema = compile_optional(features)
        codec = codec_name(compression)
        level = optional_integer("level", level, -7)
        level = level and min(level, 100)
        threads = optional_integer("threads", threads, 1)
        present = codec_to_append_to(names) if append and file is None else None
        # Any other file object may compress by itself, whatever its name says.
        is_named = file is None or isinstance(file, io.BufferedWriter | io.BufferedRandom | io.FileIO)
        codec = _native.writing_codec(
            present if codec is None else codec, level, names[0] if is_named else ""
        )
        if present not in (None, codec):
            raise InvalidArgumentsError(f"cannot append with compression {codec!r} to a {present!r} file")
        layout = Layout(codec, level, threads, *sharding, bool(append), bool(sync))
        if index and (file is not None or is_special(names[0])):
            raise InvalidArgumentsError(
                "index=True needs a path or URL, since the index is written beside the file"
            )
        self._indexing: AccessOptions | None = None
        if index:
            self._indexing = {
                "threads": threads,
                "max_record_size": 2**63,
                "storage_options": storage_options,
            }
        self._folder_at_start = "" if os.path.isabs(names[0]) or store.is_remote or file else os.getcwd()
        self._target, self._name = names[0], label(names[0])
        self._lock = threading.RLock()
        self._output = _open_output(file, names, layout, store, atomic=atomic)
        self._start(layout, self._output.paths, self._output.stem, self._schema)
        self._is_open = True

    def write_batch(self, columns: Any) -> None:
        """Write each row of a table as an Example. Nulls are left out.

        Every value of a dict or an Arrow batch is checked before any of them is written.

        Args:
            columns: A dict with a list or an array for each name, or a table of pandas, Polars, pyarrow,
                DuckDB or Hugging Face, or anything else with an Arrow interface.
        """
        written = 0
        try:
            for batch in batches_of(columns, self._schema):
                written += self._write_columns(batch)
        except (ExampleEncodeError, MemoryError) as error:
            if written:
                error.add_note(
                    f"the {written} rows of earlier Arrow batches were written, and rows count from there"
                )
            raise

    def flush(self) -> None:
        """Wait until another process can read every record so far. With `sync=True`, until it is on disk."""
        self._flush()
        self._output.flush()

    def close(self) -> None:
        """Finish the files and give them their final names.

        If only the naming or indexing fails, the data is kept and `close` can be called again. After any
        other failure the files cannot be finished, and every later `close` raises too.
        """
        if self._is_inherited():
            self._flush()  # Raises, as every other call does in a forked child.
        with self._live_lock():
            if self._close_failure is not None:
                raise self._close_failure
            try:
                if self._is_open:
                    self._end_streams()
                    self._deliver()
                    self._awaits_publishing = True
                if self._awaits_publishing:
                    names = self._final_names(self._shard_count)
                    self._output.publish(names)
                    self._awaits_publishing, self._unindexed = False, names
            except BaseException as error:
                error.add_note(self._whereabouts())
                if not self._awaits_publishing:
                    interrupted = OSError(errno.EINTR, "close() was interrupted, and cannot finish the files")
                    self._close_failure = error if isinstance(error, Exception) else interrupted
                    if not self._output.keeps_partial_files:
                        self._output.discard(self._shard_count)
                raise
            self._write_indexes()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.close()
        elif note := self._abandon():
            error.add_note(note)
            # Python prints no note for sys.exit, a closed generator or a cancelled task.
            if not isinstance(error, Exception | KeyboardInterrupt):
                warn(f"a writer was left by {type(error).__name__} before it was closed: {note}")

    def __del__(self) -> None:
        if note := self._abandon():
            warn(f"a writer was never closed: {note}")

    def _final_names(self, count: int) -> list[str]:
        raise NotImplementedError

    def _write_indexes(self) -> None:
        """Reading the finished files back also verifies them."""
        if self._indexing is not None and self._unindexed:
            try:
                build_index(
                    [os.path.join(self._folder_at_start, name) for name in self._unindexed], **self._indexing
                )
            except BaseException as error:
                error.add_note("the records are written and in place, but not all their indexes")
                raise
            self._unindexed = ()

    def _end_streams(self) -> None:
        self._is_open = False
        self._shard_count, self._record_count, failure = self._finish()
        if failure is not None:
            raise failure

    def _deliver(self) -> None:
        """Pass the bytes that are ready to a file object. After a failure there is a gap, so it is final."""
        with self._live_lock():
            if self._failure is not None:
                raise self._failure
            try:
                while parcel := self._next_parcel():
                    self._output.write(*parcel)
            except Exception as error:
                self._failure = error
                raise
            except BaseException:
                self._failure = OSError(errno.EINTR, "an earlier write was interrupted", self._name)
                raise

    def _abandon(self) -> str | None:
        """Leave the records so far readable but unpublished, and say where they are."""
        if not self._is_open:
            return None
        if self._is_inherited():
            self._output.forget()
            return None
        try:
            lock = self._live_lock()
        except RuntimeError:
            return self._whereabouts()
        keeps = self._output.keeps_partial_files
        # The caller is already dealing with a failure, most likely this same one.
        with lock, contextlib.suppress(Exception):
            self._end_streams()
            if keeps:
                self._deliver()
        if self._record_count == 0 or not keeps:
            self._output.discard(self._shard_count)
        return self._whereabouts()

    def _whereabouts(self) -> str:
        working = self._output.working_names(self._shard_count)
        if self._record_count == 0 or not self._output.keeps_partial_files:
            note = f"the writer has not finished {self._name}"
        elif working:
            others = f" and {len(working) - 1} more such files" if len(working) > 1 else ""
            note = f"{self._name} is unchanged; the records so far are in {working[0]}{others}"
        else:
            note = f"the records so far are in {self._name}"
        return _native.printable(note)


@contextlib.contextmanager
def all_or_nothing(writer: _Writer) -> Iterator[None]:
    """Like `with` on the writer itself, but a failure leaves nothing under a hidden name."""
    try:
        yield
        writer.close()
    except BaseException:
        writer._abandon()
        writer._output.discard(writer._shard_count)
        raise


def _open_output(file: Any, names: list[str], layout: Layout, store: Store, *, atomic: bool) -> Output:
    if file is not None and layout.append:
        raise InvalidArgumentsError("append=True needs a path, so that the file can be verified first")
    if names[0].endswith(("/", os.sep)):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), label(names[0]))
    if file is not None:
        return FileObjectOutput(file, layout, is_ours=False)
    if is_remote(store):
        return RemoteOutput(store, names, layout, atomic=atomic)
    if len(names) == 1 and is_special(names[0]):
        return FileObjectOutput(open(names[0], "wb", buffering=0), layout, is_ours=True)
    return LocalOutput(names, layout, atomic=atomic)


class RecordWriter(_Writer):
    """Writes one TFRecord file. The same calls give the same bytes with any number of threads.

    The file is written under a hidden name, and only a successful `close()` renames it. If the `with` block
    fails, or the writer is never closed, an older file of that name is untouched. A note on the exception, or
    a warning, then says where the records so far are.

    Args:
        target: A path, a URL, or a binary file object. A file object is flushed but not closed.
        compression: `"none"`, or a codec such as `"gzip"` or `"zstd"`. By default the end of the name
            decides, as `.gz` does for gzip.
        level: The compression level, such as 0 to 9 for gzip (default 6) or -7 to 22 for zstd (default 3).
        features: Specs for some or all names. They check the values and say how to store them.
        append: Add to what is already there, after verifying all of it. This writes in place.
        atomic: With `False`, write under the final name from the start, so that others can read along.
        sync: Make `flush()` and `close()` wait until the data is on the disk.
        index: Make `close()` write an index beside each file, for `Dataset` and `Loader`.
        threads: How many threads may work, including the calling one. The default is one for each core.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord.gz") as writer:
        ...     writer.write_example({"label": 3, "tokens": [5, 6, 7]})
        ...     writer.write_batch({"label": [1, 0], "tokens": [[8], [9, 10]]})
        >>> tfr.scan("data.tfrecord.gz").records
        3
    """

    @explains_keywords
    def __init__(
        self,
        target: Path | Writable,
        *,
        compression: Compression = "auto",
        level: int | None = None,
        features: Features | None = None,
        append: bool = False,
        atomic: bool = True,
        sync: bool = False,
        index: bool = False,
        threads: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(target, str | bytes | os.PathLike) and not isinstance(target, io.IOBase):
            name, file = as_name(target), None
        elif isinstance(target, Writable) and not isinstance(target, io.TextIOBase):
            name, file = name_of(target), target
        else:
            raise InvalidArgumentsError(
                f"a target is a path, a URL or a binary file object, not {type(target).__name__}"
            )
        options = _WriterOptions(
            compression, level, features, append, atomic, sync, index, threads, storage_options
        )
        self._open(
            [name], store_of(name, storage_options) if file is None else LOCAL, file, options, (1, None, None)
        )

    def _final_names(self, count: int) -> list[str]:
        return [self._target]


class ShardedWriter(_Writer):
    """Writes a set of files, which are named `prefix-00000-of-0000N.tfrecord` and so on.

    The files get their names when the writer is closed. Give either `shards`, or one or both of
    `max_bytes` and `max_records`. `append=True` and `atomic=False` need `shards`.

    Args:
        prefix: The start of each file's path or URL.
        shards: How many files to write. Each of them gets one record in turn.
        max_bytes: Start a new file before the current one would pass this uncompressed size.
        max_records: Start a new file after this many records.
        suffix: The end of each file's name.
        compression: `"none"`, or a codec such as `"gzip"` or `"zstd"`. By default `suffix` decides, as `.gz`
            does for gzip.
        level: The compression level, such as 0 to 9 for gzip (default 6) or -7 to 22 for zstd (default 3).
        features: Specs for some or all names. They check the values and say how to store them.
        append: Add to what is already there, after verifying all of it. This writes in place.
        atomic: With `False`, write under the final name from the start, so that others can read along.
        sync: Make `flush()` and `close()` wait until the data is on the disk.
        index: Make `close()` write an index beside each file, for `Dataset` and `Loader`.
        threads: How many threads may work, including the calling one. The default is one for each core.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Attributes:
        paths: The names of the files. With `max_bytes` or `max_records` they are known only after `close()`.

    Raises:
        FileExistsError: The prefix already has shards of another count, which readers would mix up with
            these.

    Examples:
        >>> with tfr.ShardedWriter("train", max_records=2) as writer:
        ...     writer.write_many([b"a", b"b", b"c"])
        >>> writer.paths
        ['train-00000-of-00002.tfrecord', 'train-00001-of-00002.tfrecord']
    """

    paths: list[str]

    @explains_keywords
    def __init__(
        self,
        prefix: Path,
        *,
        shards: int | None = None,
        max_bytes: int | None = None,
        max_records: int | None = None,
        suffix: str = ".tfrecord",
        compression: Compression = "auto",
        level: int | None = None,
        features: Features | None = None,
        append: bool = False,
        atomic: bool = True,
        sync: bool = False,
        index: bool = False,
        threads: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        shards = optional_integer("shards", shards, 1)
        if (shards is None) == (max_bytes is None and max_records is None):
            raise InvalidArgumentsError("give either shards, or max_bytes or max_records")
        if shards is None and (append or not atomic):
            raise InvalidArgumentsError(
                "writing in place needs shards=, because the number of shards is part of each name"
            )
        if not isinstance(suffix, str):
            raise InvalidArgumentsError(f'suffix must be text, or "" for none, not {suffix!r}')
        self._prefix, self._suffix = as_name(prefix), suffix
        self._store = store_of(self._prefix, storage_options)
        folder = os.path.dirname(self._prefix)
        self._folder = folder if self._store.is_remote else os.path.abspath(folder)
        self.paths = []
        names = self._final_names(shards) if shards else [f"{self._prefix}-shards{suffix}"]
        limits = optional_integer("max_records", max_records, 1), optional_integer("max_bytes", max_bytes, 1)
        options = _WriterOptions(
            compression, level, features, append, atomic, sync, index, threads, storage_options
        )
        self._open(names, self._store, None, options, (shards, *limits))
        self._name = label(f"{self._prefix}-*{suffix}")

    def _final_names(self, count: int) -> list[str]:
        for other in shard_sets(self._neighbours()):
            if (
                other.prefix == os.path.basename(self._prefix)
                and other.count != count
                and other.suffix == self._suffix
            ):
                problem = (
                    f"{count} new shards would be mixed up with these; remove them or use another prefix"
                )
                folder = self._prefix.removesuffix(other.prefix) if self._store.is_remote else self._folder
                raise FileExistsError(errno.EEXIST, problem, label(os.path.join(folder, str(other))))
        self.paths = list(ShardSet.standard(self._prefix, count, self._suffix).names())
        return self.paths

    def _neighbours(self) -> list[str]:
        if not is_remote(self._store):
            return os.listdir(self._folder)
        self._store.forget()
        try:
            return [base_name(entry.name) for entry in self._store.children(self._folder)]
        except (FileNotFoundError, PermissionError):
            # A folder in a bucket exists only once something is in it. Some users may write but not list.
            return []
