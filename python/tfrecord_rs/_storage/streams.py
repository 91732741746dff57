"""Bytes that can only be read from front to back: file objects and pipes."""

import contextlib
import errno
import io
import os
from collections.abc import Callable
from typing import Any

from .._errors import InvalidArgumentsError
from .pipes import await_bytes, is_non_blocking, is_pipe

_READ_SIZE = 1 << 20


class Stream:
    """A binary file object, read by offset from where it stood when it was given. It is never closed."""

    def __init__(self, file: Any, *, may_seek: bool = True) -> None:
        self._file = file
        self._start: int | None = None
        with contextlib.suppress(AttributeError, OSError):
            self._start = file.tell() if may_seek and file.seekable() else None
        # `read` would wait to fill its buffer, holding back records that a pipe has already delivered.
        is_buffered = getattr(type(file), "read", None) is io.BufferedReader.read
        self._read = file.read1 if is_buffered and self._start is None else file.read
        # What was read last, and its offset. It is kept until a later offset is asked for.
        self._held: list[Any] = []
        self._offset = 0 if self._start is None else -1
        self._size: int | None = None
        self._is_pipe = self._start is None and is_pipe(file)
        # Waiting on the pipe would overlook bytes that are already in the file object's buffer.
        self._has_empty_buffer = not is_buffered

    @property
    def is_seekable(self) -> bool:
        return self._start is not None

    def size(self) -> int | None:
        """Finding the end may mean decompressing everything, so it is done only on demand."""
        if self._start is not None and self._size is None:
            here = self._file.tell()
            try:
                self._file.seek(0, os.SEEK_END)
                self._size = self._file.tell() - self._start
            finally:
                self._file.seek(here)
        return self._size

    def rewind(self) -> None:
        """Put the file object back where it stood, if it can seek."""
        if self._start is not None:
            self._file.seek(self._start)
            self._offset, self._held = 0, []

    def read(self, offset: int) -> bytes:
        while True:
            if self._held:
                data = self._bytes_held()
                if self._offset <= offset and (not data or offset < self._offset + len(data)):
                    return data[offset - self._offset :]
                self._has_empty_buffer = len(data) < _READ_SIZE
                self._offset, self._held = self._offset + len(data), []
            if self._start is not None and offset != self._offset:
                self._file.seek(self._start + offset)
                self._offset = offset
            if self._is_pipe and self._has_empty_buffer:
                await_bytes(self._file)
            # Ctrl-C strikes right after a call returns. This stores the bytes before it can.
            self._held.extend(map(self._read, [_READ_SIZE]))

    def _bytes_held(self) -> bytes:
        if not self._held[0] and is_non_blocking(self._file):
            # No bytes mean the end only once there is something to read.
            self._held.clear()
            await_bytes(self._file)
            self._held.extend(map(self._read, [_READ_SIZE]))
        data = self._held[0]
        if isinstance(data, bytes | bytearray | memoryview):
            return bytes(data)
        self._held.clear()
        if data is None:
            raise BlockingIOError(errno.EAGAIN, "the file object has no data yet, and cannot be waited on")
        raise InvalidArgumentsError(
            f"the file object gives {type(data).__name__}", hint="open it in binary mode"
        )


class OpenedStream:
    """A stream that is opened when it is first read, and closed when it is done with."""

    def __init__(self, open_file: Callable[[], Any]) -> None:
        self._open_file = open_file
        self._file: Any = None

    def read(self, offset: int) -> bytes:
        if self._file is None:
            file = self._open_file()
            self._stream, self._file = Stream(file, may_seek=False), file
        return self._stream.read(offset)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()
