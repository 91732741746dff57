"""How the command talks: data to stdout, messages and progress to stderr, and never a traceback."""

import functools
import io
import os
import signal
import sys
import warnings
from typing import Any

import click

from .._errors import InvalidArgumentsError, TFRecordWarning
from .._native import printable
from ._advice import message_of, warning_of

BAD_DATA = 1
WRONG_CALL = 2
# What a shell reports for these signals.
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143

_WRONG_PATHS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def tell(message: str) -> None:
    click.echo(f"tfrecord: {printable(message)}", err=True)


class Group(click.Group):
    """Turns what the library raises and warns of into one line each, and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        # Unwinding removes unfinished output.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", TFRecordWarning)
                tell_once = functools.cache(tell)
                warnings.showwarning = lambda message, *_, **__: tell_once(warning_of(message))
                result = super().invoke(ctx)
                sys.stdout.flush()
                return result
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python would try to flush once more at exit, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except (click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            tell(message_of(error))
            ctx.exit(
                WRONG_CALL
                if isinstance(error, (InvalidArgumentsError, ImportError, *_WRONG_PATHS))
                else BAD_DATA
            )
