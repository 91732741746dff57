"""Stores that fsspec reaches. It is imported only when a URL turns up."""

import contextlib
import errno
import functools
import glob
import itertools
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, TypeVar

from .._digests import digest
from .._errors import InvalidArgumentsError
from .stores import LOCAL, Entry, Store

T = TypeVar("T")
R = TypeVar("R")

ATTEMPTS = 6
FIRST_PAUSE = 0.1
_MOST_LOOKUPS = 96
_URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# A request that goes on from a short answer asks for its end again, to see that the two fit.
_OVERLAP = 32
# What stores call the first thing that they have which changes with an object.
_VERSION_KEYS = ("generation", "ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created")
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotImplementedError, TypeError, ImportError)


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def is_http(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


class RemoteStore:
    is_remote = True

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url = url
        self._connection: tuple[int, Any] | None = None
        self._is_chained = "::" in url and not is_http(url)
        self._serves_ranges: bool | None = None if is_http(url) else True
        self._options = options
        self._entries: dict[str, Entry] = {}
        # fsspec shares instances and remembers listings. A stale size would cut a file short.
        self.fs.invalidate_cache()

    @property
    def fs(self) -> Any:
        """The file system. Each process opens its own, since fsspec's do not survive a fork."""
        if self._connection is None or self._connection[0] != os.getpid():
            try:
                import fsspec
            except ImportError:
                raise ImportError("URLs need fsspec: install tfrecord_rs[remote]") from None
            try:
                self._connection = os.getpid(), fsspec.core.url_to_fs(self._url, **self._options)[0]
            except ValueError as error:
                raise InvalidArgumentsError(f"cannot use {self._url!r}: {error}") from error
        return self._connection[1]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_connection": None, "_entries": {}}

    def path(self, name: str) -> str:
        """What the file system itself calls a URL."""
        if not self._is_chained:
            return name
        import fsspec

        path: str = fsspec.core.url_to_fs(name, **self._options)[1] if "::" in name else name
        return path

    def entry(self, name: str) -> Entry:
        if is_http(name) and name.endswith("/"):
            return Entry(name, is_folder=True, size=None)
        if name not in self._entries:
            info = retrying(name, lambda: self.fs.info(self.path(name)))
            # Some web servers give a length of zero for whatever they would have to make first.
            size = (info.get("size") or None) if is_http(name) else info.get("size")
            self._entries[name] = Entry(name, info["type"] == "directory", size, _stamp(info))
        return self._entries[name]

    def entries(self, names: Iterable[str]) -> list[Entry]:
        return in_parallel(self.entry, names)

    def children(self, folder: str) -> list[Entry]:
        listed = retrying(folder, lambda: self.fs.ls(self.path(folder), detail=True))
        return [self._listed(info["name"], info) for info in listed]

    def matches(self, pattern: str) -> list[Entry]:
        found = retrying(pattern, lambda: self.fs.glob(self.path(pattern), detail=True))
        return [self._listed(name, info) for name, info in found.items()]

    def head(self, name: str, size: int) -> bytes:
        data: bytes = retrying(name, lambda: self.fs.cat_file(self.path(name), start=0, end=size))
        return data[:size]

    def read(self, name: str) -> bytes:
        data: bytes = retrying(name, lambda: self.fs.cat_file(self.path(name)))
        return data

    def open(self, name: str, size: int | None) -> IO[bytes]:
        # Without a size there are no ranges to ask for.
        file: IO[bytes] = self.fs.open(self.path(name), **({"block_size": 0} if size is None else {}))
        return file

    def write(self, name: str, data: bytes, stamp: int | None = None) -> None:
        retrying(name, lambda: self.fs.pipe_file(self.path(name), data))

    def move(self, source: str, target: str) -> None:
        if self._is_pattern(target):
            self.fs.cp_file(source, target)
            self.fs.rm_file(source)
        else:
            self.fs.mv(source, target)

    def remove(self, path: str) -> None:
        """A file, or a folder with all that is in it."""
        if self._is_pattern(path):
            in_parallel(self.fs.rm_file, self.fs.find(path))
        else:
            self.fs.rm(path, recursive=True)

    def serves_ranges(self, name: str) -> bool:
        """Whether asking for part of an object gives that part. Simple web servers send it all."""

        def probe() -> bool:
            headers = {**self.fs.kwargs.get("headers", {}), "Range": "bytes=1-1"}
            with self.fs.open(name, block_size=0, headers=headers) as reply:
                return len(reply.read(2)) == 1 and not reply.read(1)

        if self._serves_ranges is None:
            self._serves_ranges = retrying(name, probe)
        return self._serves_ranges

    def read_range(self, name: str, start: int, end: int, size: int) -> bytes:
        """Exactly the bytes `start:end` of an object that is listed with `size`."""
        pieces: list[bytes] = []
        at, misfits = start, 0

        def ask(first: int, least: int) -> bytes:
            # One byte past the end shows whether the listed size is the true one.
            data: bytes = self.fs.cat_file(self.path(name), start=first, end=end + (end == size))
            if len(data) > end - first and len(data) != size:
                problem = (
                    f"the server sends more than the {size} bytes that it lists; it may unzip the object"
                )
                raise _WrongSize(errno.EIO, problem, name)
            if len(data) < least:
                raise ConnectionError(f"the answer stops short of the {size} bytes listed")
            # A server that ignores ranges sends it all.
            return data[first:end] if len(data) > end - first else data

        while at < end:
            known = pieces[-1][-_OVERLAP:] if pieces else b""
            data = retrying(name, functools.partial(ask, at - len(known), len(known) + 1))
            if data.startswith(known):
                pieces.append(data[len(known) :])
                at += len(pieces[-1])
            elif (misfits := misfits + 1) < ATTEMPTS:
                pieces, at = [], start
            else:
                raise OSError(errno.EIO, "the answers to range requests do not fit together", name)
        return b"".join(pieces)

    def _is_pattern(self, path: str) -> bool:
        """Whether fsspec's own `mv` and `rm` would take it for one."""
        return glob.has_magic(path) and not getattr(self.fs, "local_file", False)

    def _listed(self, path: str, info: Mapping[str, Any]) -> Entry:
        name = path if is_url(path) else self.fs.unstrip_protocol(path)
        return Entry(name, info["type"] == "directory", info.get("size"), _stamp(info))


def _stamp(info: Mapping[str, Any]) -> int:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
    return int(digest(str(version).encode())[:14], 16) if version else 0


def in_parallel(action: Callable[[T], R], items: Iterable[T], threads: int = _MOST_LOOKUPS) -> list[R]:
    """For actions that release the GIL. The default suits those that wait on a store."""
    from concurrent.futures import ThreadPoolExecutor

    results: list[R] = []
    items = iter(items)
    with ThreadPoolExecutor(threads) as pool:
        while some := list(itertools.islice(items, 8 * _MOST_LOOKUPS)):
            results += pool.map(action, some)
    return results


def store_of(name: str, options: Mapping[str, Any] | None) -> Store:
    return RemoteStore(name, options or {}) if is_url(name) else LOCAL


def stores_of(names: list[str], options: Mapping[str, Any]) -> dict[str, Store]:
    """The store of each of `names`. The URLs of one host share theirs."""
    by_host: dict[str, list[str]] = {}
    for url in filter(is_url, names):
        by_host.setdefault(url if "::" in url else "/".join(url.split("/")[:3]), []).append(url)
    stores: dict[str, Store] = dict.fromkeys(names, LOCAL)
    for urls in by_host.values():
        store = RemoteStore(urls[0], options)
        stores |= dict.fromkeys(urls, store)
        if len(urls) > 1:
            # This only saves time. Whatever it cannot find is looked for again in its turn.
            with contextlib.suppress(FileNotFoundError):
                store.entries(url for url in urls if "*" not in url)
    return stores


class _WrongSize(OSError):
    """No retry will help."""


def retrying(name: str, action: Callable[[], T]) -> T:
    """Call `action` until it works, a few times at most. Then raise an `OSError` that names the object."""
    for attempt in range(ATTEMPTS):
        try:
            return action()
        except Exception as error:
            # fsspec's HTTP client reports every failure to reach a server as a missing file.
            is_masked = isinstance(error, FileNotFoundError) and is_http(name) and error.__cause__ is not None
            cause = error.__cause__ if is_masked else error
            status = getattr(cause, "status", None)
            if status in (404, 410) or isinstance(cause, FileNotFoundError):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name) from error
            if status in (401, 403):
                raise PermissionError(errno.EACCES, f"the server answered {status}", name) from error
            if isinstance(cause, (*_FINAL, _WrongSize)):
                raise
            if attempt == ATTEMPTS - 1 or (
                isinstance(status, int) and status < 500 and status not in (408, 429)
            ):
                problem = f"the transfer failed ({type(cause).__name__}: {cause})"
                raise OSError(errno.EIO, problem, name) from error
            time.sleep(FIRST_PAUSE * 2**attempt)
    raise AssertionError("the last attempt raises")
