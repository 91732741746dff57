"""How far a long pass has got, and the bar that shows it."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TypeAlias

ProgressCallback: TypeAlias = Callable[[int, int | None], object]


class ByteCounter:
    """Counts the stored bytes of a pass that goes part by part, and tells a callback if there is one."""

    def __init__(self, callback: ProgressCallback | None, total: int | None) -> None:
        self._callback, self._total, self._finished = callback, total, 0
        self.done = 0

    def show(self, under_way: int) -> None:
        """Report how far the current part has got."""
        done = self._finished + under_way
        self.done = done if self._total is None else min(done, self._total)
        if self._callback is not None:
            self._callback(self.done, self._total)

    def finish_part(self, size: int | None) -> None:
        self._finished += size or 0
        self.show(0)


@contextlib.contextmanager
def byte_progress(label: str) -> Iterator[ProgressCallback | None]:
    """A `progress` callback that draws a bar with rate and time left, if stderr is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm  # Importing it takes longer than a small scan.

    with tqdm(desc=label, unit="B", unit_scale=True, leave=False, delay=0.2) as bar:

        def advance(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(max(done - bar.n, 0))

        yield advance


@contextlib.contextmanager
def counting_bar(label: str, total: int | None) -> Iterator[ByteCounter]:
    with byte_progress(label) as progress:
        yield ByteCounter(progress, total)
