"""Where a writer's shards go, and how they get their final names."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .. import _native
from .._errors import InvalidArgumentsError, restated
from .._read.scan import scan
from .._storage.atomic import hidden_name


@dataclass
class Layout:
    """How records become shards, as the native module takes it."""

    codec: str
    level: int | None
    threads: int | None
    shards: int | None
    max_records: int | None
    max_bytes: int | None
    append: bool
    sync: bool


class Output:
    """Where shards go. With no `paths` or `stem`, their bytes come to `write`."""

    paths: Sequence[str] = ()
    stem: str | None = None
    keeps_partial_files = True

    def write(self, shard: int, data: bytes | None) -> None:
        """Take a shard's next bytes, or `None` for its end."""

    def flush(self) -> None:
        """Make what was written visible, where that can be done."""

    def working_names(self, count: int) -> list[str]:
        """Where the records are until they are published, if that is elsewhere."""
        return []

    def publish(self, names: list[str]) -> None:
        """Give the closed shards their names. After a failure it can be called again."""

    def discard(self, count: int) -> None:
        """Remove what has not been published."""

    def forget(self) -> None:
        """In a forked child, leave everything to the parent."""


class LocalOutput(Output):
    """Local files, which the writer's own threads fill.

    Args:
        names: The final names, or if their number is not known yet, a name to hide them behind.
    """

    def __init__(self, names: list[str], layout: Layout, *, atomic: bool) -> None:
        self._sync = layout.sync
        self._published = 0
        self._is_hidden = atomic and not layout.append
        self._start_folder = os.getcwd() if not all(map(os.path.isabs, names)) else ""
        self.paths: list[str] = []
        self.stem = hidden_name(self._real(names[0])) + "-" if layout.shards is None else None
        try:
            for name in names:
                with _under_name(name):
                    self.paths.append(self._create(name, layout.append))
        except BaseException:
            self.discard(len(self.paths))
            raise
        if self._sync:
            self._sync_folders(self.paths)

    def working_names(self, count: int) -> list[str]:
        if not self._is_hidden:
            return []
        return self.paths if self.stem is None else [f"{self.stem}{shard:05}" for shard in range(count)]

    def publish(self, names: list[str]) -> None:
        working = self.working_names(len(names))
        finals = list(map(self._real, names))
        for index, path in enumerate(working):
            if index < self._published:
                continue
            try:
                # Some mounts have no modes to copy.
                with contextlib.suppress(OSError):
                    os.chmod(path, stat.S_IMODE(os.stat(finals[index]).st_mode))
                os.replace(path, finals[index])
            except OSError as error:
                advice = "if this file system cannot rename, write with atomic=False"
                raise OSError(error.errno, f"{error.strerror} ({advice})", path, None, names[index]) from None
            self._published = index + 1
        if self._sync:
            self._sync_folders(finals)

    def discard(self, count: int) -> None:
        for path in self.working_names(count):
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _create(self, name: str, append: bool) -> str:
        path = self._real(name)
        if self.stem is not None:
            path = f"{self.stem}{0:05}"
        elif self._is_hidden:
            # A rename would quietly get past what opening the older file would refuse.
            if os.path.isdir(path):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            if os.path.exists(path) and not os.access(path, os.W_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            path = hidden_name(path)
        with open(path, "xb" if self._is_hidden else "ab" if append else "wb"):
            return path

    def _real(self, name: str) -> str:
        """Writes through a link, and stays put if the working directory changes."""
        return os.path.realpath(os.path.join(self._start_folder, name))

    @staticmethod
    def _sync_folders(paths: list[str]) -> None:
        if os.name != "posix":
            return
        for folder in set(map(os.path.dirname, paths)):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def codec_to_append_to(names: list[str]) -> str | None:
    """The codec of those files that have content, once they are verified to be whole."""
    existing = [name for name in names if os.path.isfile(name) and os.path.getsize(name)]
    if not existing:
        return None
    report = scan(existing, max_record_size=2**63)
    for damage in report.damage:
        hints = filter(None, [damage.error.hint, "`tfrecord repair` keeps its intact records"])
        damage.error.args = (f"cannot append: {restated(damage.error, hint='; '.join(hints))}",)
        raise damage.error
    if len(codecs := {file.codec for file in report.files}) > 1:
        raise InvalidArgumentsError(_native.printable(f"cannot append: {existing} have different codecs"))
    return codecs.pop()


@contextlib.contextmanager
def _under_name(name: str) -> Iterator[None]:
    """Reports a failure under the name that the caller gave, not a hidden one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
