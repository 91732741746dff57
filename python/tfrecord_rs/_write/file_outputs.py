"""Outputs that are Python file objects, which the caller's thread writes to: pipes and uploads."""

import errno
import os
from typing import TYPE_CHECKING, Any

from .._errors import InvalidArgumentsError
from .._storage.urls import label
from .outputs import Layout, Output

if TYPE_CHECKING:
    from .._storage.remote.store import RemoteStore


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

    def __init__(self, store: "RemoteStore", names: list[str], layout: Layout, *, atomic: bool) -> None:
        from .._storage.remote.uploads import Uploads

        if layout.append:
            raise InvalidArgumentsError(f"cannot append to {label(names[0])!r}, since it is not a local file")
        self._uploads = Uploads(store, names, are_final=layout.shards is not None, atomic=atomic)

    def write(self, shard: int, data: bytes | None) -> None:
        if data is None:
            self._uploads.end(shard)
        else:
            self._uploads.write(shard, data)

    def publish(self, names: list[str]) -> None:
        self._uploads.publish(names)

    def discard(self, count: int) -> None:
        self._uploads.discard()

    def forget(self) -> None:
        self._uploads.forget()
