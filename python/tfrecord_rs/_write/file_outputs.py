"""Outputs that are Python file objects, which the caller's thread writes to: pipes and uploads."""

import contextlib
import errno
import os
from typing import Any

from .._errors import InvalidArgumentsError
from .._storage.atomic import hidden_name
from .._storage.remote import RemoteStore, is_http
from .outputs import Layout, Output

# These show an object only once its upload is complete, so they need no hidden name.
_ATOMIC_PROTOCOLS = {"s3", "s3a", "gs", "gcs"}


def _write_all(file: Any, data: bytes) -> None:
    rest: bytes | memoryview = data
    while rest:
        written = file.write(rest)
        if written is None and not hasattr(file, "readall"):
            return  # Only a raw file takes part of what it is given, and simple objects return nothing.
        if not written:
            raise BlockingIOError(errno.EAGAIN, "the file object takes no more bytes")
        rest = memoryview(rest)[written:]


class FileObjectOutput(Output):
    """A file object, or a pipe or device that was opened for the writer and is closed with it."""

    def __init__(self, file: Any, layout: Layout, *, is_ours: bool) -> None:
        self._file, self._sync, self._is_ours = file, layout.sync and not is_ours, is_ours

    def write(self, shard: int, data: bytes | None) -> None:
        if data is not None:
            return _write_all(self._file, data)
        self.flush()
        self.discard(1)

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()
        if self._sync:
            os.fsync(self._file.fileno())

    def discard(self, count: int) -> None:
        if self._is_ours:
            self._file.close()


class RemoteOutput(Output):
    """Uploads, none of which is published before all are whole."""

    keeps_partial_files = False

    def __init__(self, store: RemoteStore, names: list[str], layout: Layout, *, atomic: bool) -> None:
        if is_http(names[0]) or layout.append:
            raise InvalidArgumentsError(f"cannot {'append' if layout.append else 'write'} to {names[0]!r}")
        protocols = {store.fs.protocol} if isinstance(store.fs.protocol, str) else set(store.fs.protocol)
        self._store, self._names = store, names
        self._commits = layout.shards is not None and not protocols.isdisjoint(_ATOMIC_PROTOCOLS)
        self._hidden_stem = hidden_name(names[0]) + "-" if atomic and not self._commits else None
        self._options: dict[str, Any] = {"autocommit": False} if self._commits else {}
        if self._commits and len(names) > 4:
            # Every open upload buffers one part.
            self._options["block_size"] = 8 << 20
        self._files: dict[int, Any] = {}
        self._published = 0

    def write(self, shard: int, data: bytes | None) -> None:
        if shard not in self._files:
            self._files[shard] = self._store.fs.open(self._working_path(shard), "wb", **self._options)
        if data is None:
            self._files[shard].close()
        else:
            _write_all(self._files[shard], data)

    def publish(self, names: list[str]) -> None:
        while self._published < len(names):
            if self._commits:
                self._files[self._published].commit()
            elif self._store.fs.isdir(self._store.path(names[self._published])):
                # A move would put the file inside it, under its hidden name.
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), names[self._published])
            elif self._hidden_stem is not None:
                self._store.move(
                    self._working_path(self._published), self._store.path(names[self._published])
                )
            del self._files[self._published]
            self._published += 1

    def discard(self, count: int) -> None:
        while self._files:
            shard, file = self._files.popitem()
            # The store is probably what failed, and that failure is the one to report.
            with contextlib.suppress(Exception):
                try:
                    file.discard() if self._commits else file.close()
                finally:
                    _disarm(file)
                if self._hidden_stem is not None:
                    self._store.fs.rm_file(self._working_path(shard))

    def forget(self) -> None:
        for file in self._files.values():
            _disarm(file)

    def _working_path(self, shard: int) -> str:
        return self._store.path(
            self._names[shard] if self._hidden_stem is None else f"{self._hidden_stem}{shard:05}"
        )


def _disarm(file: Any) -> None:
    """fsspec's files finish their uploads when they are collected, unless they count as closed."""
    with contextlib.suppress(AttributeError):
        file.closed = True
