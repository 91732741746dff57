"""Reads, writes and moves the objects of a store."""

import contextlib
import errno
import functools
import glob
import io
from concurrent.futures import Future
from typing import IO, Any

from fsspec.spec import AbstractFileSystem

from ..parallel import in_parallel
from ..streams import OpenedStream
from ..urls import label
from .clients import AZURE, GCS, S3, layers_of, open_file_system
from .connection import Connection
from .failures import WrongAnswer, restating
from .files import Download, RangeFile, StreamFile
from .loop import finish, result_of
from .names import RemoteNames
from .retries import QUICK_ATTEMPTS

# A request that goes on from a short answer asks for its end again, to see that the two fit.
_OVERLAP = 32
# s3fs copies in parts of 50 MiB, and S3 allows 10,000 of them.
_S3_COPY_PART, _S3_COPY_PARTS = 50 << 20, 9000


class RemoteStore(RemoteNames):
    def head(self, name: str, size: int) -> bytes:
        connection, path = self.connection, self.connection.path(name)
        return b"".join(connection.run(name, lambda: connection.read_range(path, 0, size, None)))[:size]

    def read(self, name: str) -> bytes:
        connection, path = self.connection, self.connection.path(name)
        return connection.run(name, lambda: connection.read(path))

    def read_range(self, name: str, start: int, end: int, size: int | None) -> bytes:
        return b"".join(finish(self.request_range(name, start, end, size)))

    def request_range(self, name: str, start: int, end: int, size: int | None) -> Future[list[bytes]]:
        """Starts `read_range` without waiting for it. Cancelling the result ends the request."""
        connection = self.connection
        return connection.start(_exactly(connection, name, connection.path(name), start, end, size))

    @staticmethod
    def wait_for(request: Future[list[bytes]]) -> list[bytes]:
        """The bytes of a range, in pieces. After Ctrl-C the request goes on, and can be waited for again."""
        return result_of(request)

    def serves_ranges(self, name: str) -> bool:
        connection, path = self.connection, self.connection.path(name)
        return connection.run(name, lambda: connection.serves_ranges(path))

    def download(self, name: str, size: int | None) -> OpenedStream:
        """The object in one request, for servers without ranges or sizes."""
        return Download(self.connection, name, size)

    def open(self, name: str, size: int | None) -> IO[bytes]:
        if size is None or not self.serves_ranges(name):
            return io.BufferedReader(StreamFile(self.download(name, size)))
        return io.BufferedReader(
            RangeFile(functools.partial(self.read_range, name, size=size), size), 4 << 20
        )

    def write(self, name: str, data: bytes, stamp: int | None = None) -> None:
        self._change(name, "pipe_file", self.connection.path(name), data)
        self.connection.drop_copy(name)

    def open_for_uploads(self) -> Any:
        """A file system whose client repeats failed requests by itself."""
        with restating(self._url):
            return open_file_system(self._url, self._options, for_uploads=True)

    def move(self, source: str, target: str) -> None:
        """Renames an object. Where that takes a copy, the source goes only once the copy is whole."""
        connection = self.connection
        paths, inner = (connection.path(source), connection.path(target)), layers_of(connection.fs)[-1]
        if connection.protocols & GCS:
            self._change(target, "mv_file", *paths)
        elif type(inner).mv is not AbstractFileSystem.mv and not any(map(self._is_pattern, paths)):
            self._change(target, "mv", *paths)
        else:
            self._copy(source, target)
            self.remove_file(source)

    def remove_file(self, name: str) -> None:
        # An attempt that seemed to fail may have removed it.
        with contextlib.suppress(FileNotFoundError):
            self._change(name, "rm_file", self.connection.path(name))

    def remove(self, name: str) -> None:
        """Removes a file, or a folder with all that is in it."""
        connection, path = self.connection, self.connection.path(name)
        if self._is_pattern(path):
            in_parallel(self.remove_file, connection.run(name, lambda: connection.call("find", path)))
        else:
            self._change(name, "rm", path, recursive=True)

    def _copy(self, source: str, target: str) -> None:
        connection, original = self.connection, self.entry(source)
        is_late = bool(connection.protocols & AZURE)
        older, size, keywords = self.find(target) if is_late else None, original.size or 0, {}
        if connection.protocols & S3 and size > _S3_COPY_PART * _S3_COPY_PARTS:
            keywords["block"] = size // _S3_COPY_PARTS
        self._change(target, "cp_file", connection.path(source), connection.path(target), **keywords)

        async def check() -> None:
            # Azure answers before it has copied. Until then the target is empty, or is the older object.
            connection.fs.invalidate_cache()
            with contextlib.suppress(FileNotFoundError):
                copy = await self._entry(connection, target, connection.path(target))
                if copy.size == original.size and not (older and older.stamp and copy.stamp == older.stamp):
                    return
            raise TimeoutError(f"the copy of {label(source)} is not complete; that object is kept")

        connection.run(target, check)

    def _change(self, name: str, method: str, *arguments: Any, **keywords: Any) -> None:
        connection = self.connection
        try:
            connection.run(name, lambda: connection.call(method, *arguments, **keywords))
        finally:
            self.forget()

    def _is_pattern(self, path: str) -> bool:
        """Whether fsspec's own `mv` and `rm` would take it for one."""
        return glob.has_magic(path) and not getattr(self.connection.fs, "local_file", False)


async def _exactly(
    connection: Connection, name: str, path: str, start: int, end: int, size: int | None
) -> list[bytes]:
    """The bytes `start:end` of an object that is listed with `size`, however many requests they take."""
    # One byte past the end shows whether the listed size is the true one.
    stop = end + (end == size)

    async def ask(first: int, least: int) -> list[bytes]:
        pieces = await connection.read_range(path, first, stop, size)
        if _length(pieces) > stop - first and size in (None, _length(pieces)):
            # A store that ignores ranges sends it all.
            pieces = [b"".join(pieces)[first:end]]
        if _length(pieces) > end - first:
            raise WrongAnswer(
                f"the object has more than the {size} bytes that were listed; "
                "it may have changed, or the server may unzip it"
            )
        if _length(pieces) < least:
            raise WrongAnswer("the object has fewer bytes than were listed; it may have changed")
        return pieces

    pieces: list[bytes] = []
    misfits = 0
    while (at := start + _length(pieces)) < end:
        known = b"".join(pieces[-_OVERLAP:])[-_OVERLAP:]
        more = await connection.retries.run(name, functools.partial(ask, at - len(known), len(known) + 1))
        if not known:
            pieces = more
        elif (data := b"".join(more)).startswith(known):
            pieces.append(data.removeprefix(known))
        elif (misfits := misfits + 1) < QUICK_ATTEMPTS:
            pieces = []
        else:
            raise OSError(errno.EIO, "the answers to range requests do not fit together", label(name))
    return pieces


def _length(pieces: list[bytes]) -> int:
    return sum(map(len, pieces))
