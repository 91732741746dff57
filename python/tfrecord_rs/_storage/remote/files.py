"""Remote objects as files and streams, for readers that ask for no ranges themselves."""

import functools
import io
import os
from collections.abc import Callable
from typing import Any

from ..streams import OpenedStream
from .connection import Connection
from .failures import WrongAnswer


class Download(OpenedStream):
    """An object in one request. A retry asks for it again, and reads up to where it was."""

    def __init__(self, connection: Connection, name: str, size: int | None) -> None:
        super().__init__(functools.partial(connection.stream, connection.path(name)))
        self._connection, self._name, self._listed_size = connection, name, size

    def read(self, offset: int) -> bytes:
        return self._connection.retries.run_blocking(self._name, functools.partial(self._attempt, offset))

    def _attempt(self, offset: int) -> bytes:
        try:
            data = super().read(offset)
            if not data and offset < (self._listed_size or 0):
                raise WrongAnswer(f"the answer stops short of the {self._listed_size} bytes that were listed")
        except BaseException:
            # A read that was interrupted may have taken bytes with it.
            self.close()
            raise
        return data


class StreamFile(io.RawIOBase):
    """A stream as a file that cannot seek."""

    def __init__(self, stream: OpenedStream) -> None:
        self._stream, self._offset, self._held = stream, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(self._stream.read(self._offset))
        count = min(len(held), len(buffer))
        buffer[:count], self._held = held[:count], held[count:]
        self._offset += count
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()


class RangeFile(io.RawIOBase):
    """A file that makes a request for each read."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range, self._size, self._offset = read_range, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size}[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._take(self._size)

    def _take(self, count: int) -> bytes:
        data = self._read_range(self._offset, min(self._offset + count, self._size))
        self._offset += len(data)
        return data
