"""Lends a Python file to pyarrow's CSV reader, and waits to get it back.

The reader reads ahead on threads of its own, which outlive it by a moment. If one of them asks for the
GIL while the interpreter is shutting down, the process aborts.
"""

import contextlib
import io
import time
import weakref
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa

_PIECE = 1 << 20
_PAUSE, _PATIENCE = 0.001, 30.0


class Loan:
    """The text of a file as UTF-8, and callbacks, in objects that only pyarrow holds on to."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._ready = text, bytearray()
        self._error: BaseException | None = None
        self._is_over = False
        self._lent: weakref.WeakSet[_Lent] = weakref.WeakSet()

    def stream(self) -> Any:
        # With a buffer, pyarrow copies what it reads, and keeps no Python bytes that it must free later.
        return pa.input_stream(pa.PythonFile(self.callback(self._read), "r"), None, _PIECE)

    def callback(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        self._lent.add(lent := _Lent(function))
        return lent

    def check(self) -> None:
        """Raise what went wrong in reading, which pyarrow has taken for the end of the file."""
        if self._error is not None:
            raise self._error

    def _read(self, size: int) -> bytes:
        try:
            while len(self._ready) < size and not self._is_over and (piece := self._text.read(_PIECE)):
                self._ready += piece.encode()
        except Exception as error:
            # pyarrow would keep the exception, whose traceback holds on to what was lent.
            self._error, self._is_over = error.with_traceback(None), True
        data = bytes(memoryview(self._ready)[:size])
        del self._ready[:size]
        return data

    def call_in(self) -> None:
        self._is_over = True
        deadline = time.monotonic() + _PATIENCE
        while self._lent and time.monotonic() < deadline:
            time.sleep(_PAUSE)


class _Lent:
    """A function, which also passes for a file that reads with it."""

    closed = False

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.read = function

    def __call__(self, argument: Any) -> Any:
        return self.read(argument)

    def close(self) -> None:
        """The file stays open for its owner."""


@contextlib.contextmanager
def lending(file: IO[bytes], encoding: str, skipped_lines: int) -> Iterator[Loan]:
    """The caller must drop every pyarrow object that was made from the loan before the block ends."""
    text = io.TextIOWrapper(file, encoding, newline="")
    loan = Loan(text)
    try:
        for _ in range(skipped_lines):
            text.readline()
        yield loan
    except Exception:
        loan.check()
        raise
    finally:
        loan.call_in()
        text.detach()
    loan.check()
