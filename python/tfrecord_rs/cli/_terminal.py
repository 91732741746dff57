"""How the command talks: data to stdout, messages and progress to stderr, and never a traceback."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click

from .. import InvalidArgumentsError, TFRecordError, TFRecordWarning
from .._native import printable

BAD_DATA = 1
WRONG_CALL = 2
INTERRUPTED = 130


def tell(message: str) -> None:
    click.echo(f"tfrecord: {printable(message)}", err=True)


class Group(click.Group):
    """Turns what the library raises and warns of into one line each, and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", TFRecordWarning)
                warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
                return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            tell(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            ctx.exit(WRONG_CALL if isinstance(error, FileNotFoundError) else BAD_DATA)
        except TFRecordError as error:
            tell(str(error))
            ctx.exit(WRONG_CALL if isinstance(error, InvalidArgumentsError) else BAD_DATA)


@contextlib.contextmanager
def byte_progress(label: str) -> Iterator[Callable[[int, int | None], None] | None]:
    """A `progress` callback that draws a bar with rate and time left, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm  # Importing it takes longer than a small scan.

    with tqdm(desc=label, unit="B", unit_scale=True, leave=False, delay=0.2) as bar:

        def advance(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance
