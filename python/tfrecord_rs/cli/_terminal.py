"""How the command talks: data to stdout, messages and progress to stderr, and never a traceback."""

import warnings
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
