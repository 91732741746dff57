"""Waits for a pipe's bytes without missing a signal, and without taking a pause for the end."""

import io
import os
import selectors
import stat
import sys
from typing import Any

_POLL_SECONDS = 0.025
# `select` refuses large descriptors, but Windows has nothing else.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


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
    def readinto(self, buffer: Any, /) -> int:
        count = None
        while count is None:
            await_bytes(self)
            count = super().readinto(buffer)
        return count


def awaited(file: Any) -> Any:
    """A file whose reads all go through `await_bytes`, if they may have to wait. `file` must be unread."""
    if not (is_pipe(file) or is_non_blocking(file)):
        return file
    raw = _AwaitedFile(file.fileno(), closefd=False)
    raw.name = file.name
    return io.BufferedReader(raw)
