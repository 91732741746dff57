"""The progress bar of long passes."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def byte_progress(label: str) -> Iterator[Callable[[int, int | None], None] | None]:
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
