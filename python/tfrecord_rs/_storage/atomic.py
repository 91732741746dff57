"""Local files that get their names only once they are whole."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO


def hidden_name(name: str) -> str:
    """A fresh name beside `name` that directories and globs leave out."""
    base = os.path.basename(name)
    # Fifty characters of any script leave room within a file name's 255 bytes.
    return f"{name.removesuffix(base)}.{base[:50]}.{os.urandom(4).hex()}.partial"


@contextlib.contextmanager
def replacing(name: str) -> Iterator[str]:
    """Gives a hidden name to write under. It becomes `name` if the block succeeds, and goes if not."""
    hidden = hidden_name(name)
    try:
        yield hidden
        os.replace(hidden, name)
    except OSError as error:
        if error.filename == hidden:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(hidden)


def is_special(name: str) -> bool:
    """Whether it is a pipe, a device or the like, which must not be renamed over."""
    return os.path.exists(name) and not os.path.isfile(name)


@contextlib.contextmanager
def open_replacing(name: str) -> Iterator[IO[bytes]]:
    """A file to write, through any link. An older one stays unless the block succeeds."""
    if is_special(name):
        with open(name, "wb") as file:
            yield file
    else:
        with replacing(os.path.realpath(name)) as hidden, open(hidden, "xb") as file:
            yield file
