"""What the rest of the package asks of the place where a file is, and the answers for local files."""

import contextlib
import glob
import os
import stat
from collections.abc import Iterable
from typing import IO, NamedTuple, Protocol

from .atomic import replacing


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int | None
    """`None` if it cannot be known in advance, as for a pipe."""
    stamp: int = 0
    """Changes when the file is written again. It is zero if the store does not tell."""


class Store(Protocol):
    is_remote: bool

    def entry(self, name: str) -> Entry:
        """Raises `FileNotFoundError` if nothing has this name."""

    def entries(self, names: Iterable[str]) -> list[Entry]: ...

    def find(self, name: str) -> Entry | None:
        """For a name that is only being tried. It gives `None` unless the store says that it is there."""

    def prepare(self, names: Iterable[str]) -> None:
        """These names may be asked for soon, so a store may list their folders."""

    def full_name(self, name: str) -> str:
        """A name that no file of another store has. The listed name of an archive's member is not one."""

    def children(self, folder: str) -> list[Entry]: ...

    def matches(self, pattern: str) -> list[Entry]: ...

    def head(self, name: str, size: int) -> bytes: ...

    def read(self, name: str) -> bytes: ...

    def read_range(self, name: str, start: int, end: int, size: int | None) -> bytes:
        """The bytes `start:end` of a file. If its `size` is given, a remote one must still have it."""

    def open(self, name: str, size: int | None) -> IO[bytes]: ...

    def write(self, name: str, data: bytes, stamp: int | None = None) -> None:
        """Make or replace a whole file, and give it `stamp` if the store lets that be set."""


class LocalStore:
    is_remote = False

    def entry(self, name: str) -> Entry:
        status = os.stat(name)
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        return Entry(name, stat.S_ISDIR(status.st_mode), size, min(max(status.st_mtime_ns, 0), 2**63 - 1))

    def entries(self, names: Iterable[str]) -> list[Entry]:
        return list(map(self.entry, names))

    def find(self, name: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return self.entry(name)
        return None

    def prepare(self, names: Iterable[str]) -> None:
        pass

    def full_name(self, name: str) -> str:
        return os.path.realpath(name)

    def children(self, folder: str) -> list[Entry]:
        return [self._listed(os.path.join(folder, name)) for name in os.listdir(folder)]

    def matches(self, pattern: str) -> list[Entry]:
        # A folder that exists is meant as written, even with brackets in its name.
        folder = os.path.dirname(pattern)
        while folder and not os.path.isdir(folder) and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        names = glob.glob(glob.escape(folder) + pattern[len(folder) :], recursive=True)
        # A pattern with two `**` reaches a file in several ways.
        return [self._listed(name) for name in dict.fromkeys(names)]

    def head(self, name: str, size: int) -> bytes:
        return self.read_range(name, 0, size, size)

    def read(self, name: str) -> bytes:
        with open(name, "rb") as file:
            return file.read()

    def read_range(self, name: str, start: int, end: int, size: int | None) -> bytes:
        with open(name, "rb", buffering=0) as file:
            file.seek(start)
            return file.read(end - start)

    def open(self, name: str, size: int | None) -> IO[bytes]:
        return open(name, "rb")

    def write(self, name: str, data: bytes, stamp: int | None = None) -> None:
        with replacing(name) as hidden:
            with open(hidden, "xb") as file:
                file.write(data)
            # Some mounts have no times to set.
            with contextlib.suppress(OSError):
                if stamp is not None:
                    os.utime(hidden, ns=(stamp, stamp))

    def _listed(self, name: str) -> Entry:
        try:
            return self.entry(name)
        except FileNotFoundError:
            # A broken link, or a file that has just gone. It is an error only if it is wanted.
            return Entry(name, is_folder=False, size=None)


LOCAL = LocalStore()
