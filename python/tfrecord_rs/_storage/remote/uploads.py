"""Uploads, none of which gets its name before all are whole."""

import contextlib
import enum
import errno
import os
import sys
import threading
from typing import IO, Any

from ..._errors import InvalidArgumentsError
from ..atomic import hidden_name
from ..urls import Chain, is_http, label
from .clients import GCS, HUB, S3, protocols_of
from .failures import restating
from .store import RemoteStore

S3_MOST_PARTS = 10_000
_S3_LARGEST_PART = 5 << 30
_SMALL_PART = 8 << 20
_PATIENCE_SECONDS = 3


class _Way(enum.Enum):
    """How an object is kept out of sight until it is published."""

    COMMIT = enum.auto()
    """The store shows it only once its upload is committed."""
    CLOSE = enum.auto()
    """The client keeps it on the local disk until it is closed. A Hub repository never forgets an upload."""
    MOVE = enum.auto()
    """It is written under a hidden name."""
    NONE = enum.auto()


class Uploads:
    """Numbered objects, which are written in any order.

    Args:
        names: The final names, or if their number is not known yet, one name to hide them behind.
    """

    def __init__(self, store: RemoteStore, names: list[str], *, are_final: bool, atomic: bool = True) -> None:
        if is_http(Chain.of(names[0]).link):
            raise InvalidArgumentsError(f"cannot write to {label(names[0])!r}, since it is on a web server")
        self._store, self._names, self._fs = store, names, store.open_for_uploads()
        self._hidden_stem = hidden_name(store.connection.path(names[0])) + "-"
        self._protocols = protocols_of(self._fs)
        self._options: dict[str, Any] = {}
        self._files: dict[int, Any] = {}
        self._published = 0
        self._way = _Way.MOVE if atomic else _Way.NONE
        if self._protocols & GCS and self._is_zonal():
            self._options["finalize_on_close"] = True
        elif are_final and self._protocols & (S3 | GCS):
            self._way, self._options = _Way.COMMIT, {"autocommit": False}
            # Every open upload buffers one part.
            if len(names) > 4 and not {"default_block_size", "block_size"} & self._fs.storage_options.keys():
                self._options["block_size"] = _SMALL_PART
        elif are_final and self._protocols & HUB:
            self._way = _Way.CLOSE

    def write(self, number: int, data: bytes) -> None:
        with restating(self._name(number)):
            file = self._file(number)
            file.write(data)
        if self._protocols & S3:
            self._fit_parts(number, file)

    def end(self, number: int) -> None:
        """All of the object's bytes have been written."""
        with restating(self._name(number)):
            file = self._file(number)
            if self._way is not _Way.CLOSE:
                file.close()

    def publish(self, names: list[str]) -> None:
        """Gives the objects their names. After a failure it can be called again."""
        try:
            if self._way is _Way.MOVE:
                self._refuse_folders(names[self._published :])
            for number in range(self._published, len(names)):
                if self._way is _Way.MOVE:
                    self._store.move(self._working_path(number), names[number])
                elif self._way is not _Way.NONE:
                    with restating(names[number]):
                        self._commit(self._files[number])
                self._store.connection.drop_copy(names[number])
                del self._files[number]
                self._published += 1
        finally:
            self._store.forget()

    def discard(self) -> None:
        """Removes what has not been published. After Ctrl-C, it waits only while the store answers."""
        if not isinstance(sys.exception(), KeyboardInterrupt):
            return self._discard()
        (thread := threading.Thread(target=self._discard, daemon=True)).start()
        left = None
        while thread.is_alive() and left != (left := len(self._files)):
            thread.join(_PATIENCE_SECONDS)
        self.forget()

    def _discard(self) -> None:
        while self._files:
            number, file = self._files.popitem()
            # The store is probably what failed, and that failure is the one to report.
            with contextlib.suppress(Exception):
                try:
                    file.discard() if self._way in (_Way.COMMIT, _Way.CLOSE) else file.close()
                finally:
                    _disarm(file)
            with contextlib.suppress(Exception):
                if self._way is _Way.MOVE:
                    self._fs.rm_file(self._working_path(number))
        self._store.forget()

    def forget(self) -> None:
        """Makes sure that no upload is finished by accident, as it would be in a forked child."""
        for file in list(self._files.values()):
            _disarm(file)

    def _commit(self, file: Any) -> None:
        # A close that has failed leaves the file closed and the upload undone.
        if self._way is _Way.COMMIT or file.closed:
            file.commit()
        else:
            file.close()

    def _file(self, number: int) -> Any:
        if number not in self._files:
            self._files[number] = self._fs.open(self._working_path(number), "wb", **self._options)
        return self._files[number]

    def _name(self, number: int) -> str:
        return self._names[min(number, len(self._names) - 1)]

    def _working_path(self, number: int) -> str:
        if self._way is _Way.MOVE:
            return f"{self._hidden_stem}{number:05}"
        return self._store.connection.path(self._names[number])

    def _is_zonal(self) -> bool:
        """Whether objects show from their first byte on. gcsfs tells that only by the kind of file."""
        with restating(self._names[0]):
            file = self._fs.open(f"{self._hidden_stem}{0:05}", "wb", autocommit=False)
        _disarm(file)
        return hasattr(file, "finalize_on_close")

    def _fit_parts(self, number: int, file: Any) -> None:
        """S3 allows an object only so many parts, so they grow with it."""
        if not getattr(self._fs, "fixed_upload_size", False):
            file.blocksize = min(max(file.blocksize, file.tell() // (S3_MOST_PARTS // 10)), _S3_LARGEST_PART)
        elif file.tell() > file.blocksize * S3_MOST_PARTS:
            problem = (
                f"with fixed_upload_size, an object holds at most {file.blocksize * S3_MOST_PARTS} bytes; "
                "write more shards, or raise default_block_size in storage_options"
            )
            raise OSError(errno.EFBIG, problem, label(self._name(number)))

    def _refuse_folders(self, names: list[str]) -> None:
        """A move would put the file inside the folder, under its hidden name."""
        self._store.forget()
        self._store.prepare(names)
        for name in names:
            if (entry := self._store.find(name)) and entry.is_folder:
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), label(name))


def upload(file: IO[bytes], store: RemoteStore, name: str) -> None:
    """Copies a file to the store. An older object of that name stays unless this succeeds."""
    uploads = Uploads(store, [name], are_final=True)
    try:
        while data := file.read(_SMALL_PART):
            uploads.write(0, data)
        uploads.end(0)
        uploads.publish([name])
    finally:
        uploads.discard()


def _disarm(file: Any) -> None:
    """fsspec's files finish their uploads when they are collected, unless they count as closed."""
    with contextlib.suppress(AttributeError):
        file.closed = True
