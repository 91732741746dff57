"""Waits for a pipe's bytes without missing a signal, and without taking a pause for the end."""

import io
import os
import selectors
import stat
import sys
from typing import Any

_POLL_SECONDS = 0.025
# `select` refuses large descriptors, but Windows has nothing else and macOS cannot poll a terminal.
_Selector = selectors.PollSelector if sys.platform == "linux" else selectors.SelectSelector
_BYTES_THAT_TELL_A_FORMAT = 12


def is_pipe(file: Any) -> bool:
    """Whether the object reads straight from a pipe. Only Linux polls every kind of pipe reliably."""
    raw = file.raw if type(file) is io.BufferedReader else file
    return (
        sys.platform == "linux" and type(raw) is io.FileIO and stat.S_ISFIFO(os.fstat(raw.fileno()).st_mode)
    )


def is_non_blocking(file: Any) -> bool:
    try:
        return not os.get_blocking(file.fileno())
    except (AttributeError, OSError, ValueError):
        return False


def await_bytes(file: Any) -> None:
    """A blocking read would miss a signal that came just before it, or that went to another thread."""
    with _Selector() as selector:
        selector.register(file, selectors.EVENT_READ)
        while not selector.select(_POLL_SECONDS):
            pass


class _AwaitedFile(io.FileIO):
    # `peek` makes only one read, so the first one waits for more than a byte.
    _least = _BYTES_THAT_TELL_A_FORMAT

    def readinto(self, buffer: Any, /) -> int:
        view, filled, count = memoryview(buffer), 0, None
        while count != 0 and filled < min(self._least, len(view)):
            await_bytes(self)
            count = super().readinto(view[filled:])
            filled += count or 0
        self._least = 1
        return filled


def awaited(file: Any) -> Any:
    """A file whose sized reads go through `await_bytes`, if they may have to wait. `file` must be unread."""
    if not (is_pipe(file) or is_non_blocking(file)):
        return file
    raw = _AwaitedFile(file.fileno(), closefd=False)
    raw.name = file.name
    return io.BufferedReader(raw)
