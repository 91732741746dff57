"""One process's file system for a store, and the single requests that the store makes of it."""

import asyncio
import collections
import contextlib
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import IO, Any, TypeVar

import fsspec.asyn
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.caching import BaseCache
from fsspec.implementations.cached import CachingFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from ..atomic import replacing
from ..urls import Chain
from .clients import HUB, layers_of, most_requests, open_file_system, protocols_of
from .failures import WrongAnswer, restating
from .loop import Threads, finish
from .retries import Retries, retry_seconds, stall_seconds

T = TypeVar("T")

_MOST_THREADS = 96
_MOST_OPEN_MEMBERS = 16
# All requests to one of these share a file position, a socket or a table, as those to an archive do.
_ONE_AT_A_TIME = {"ftp", "sftp", "ssh", "blockcache", "cached", "filecache"}
# The Hub counts requests over five minutes, and its client waits for the end of them.
_HUB_RETRY_SECONDS = 360

# fsspec gives equal calls the same file system, so several connections may have to take turns at one.
_turns: weakref.WeakKeyDictionary[Any, Threads] = weakref.WeakKeyDictionary()


class Connection:
    """Its coroutines make one attempt each, and `run` repeats them. It does not survive a fork."""

    def __init__(self, url: str, options: Mapping[str, Any], *, is_known: bool) -> None:
        self._options, self._is_chained = options, Chain.of(url).link != url
        retries = Retries(retry_seconds(), is_known=is_known)
        if Chain.of(url).container:
            # Opening an archive reads its table of contents.
            self.fs = retries.run_blocking(url, lambda: open_file_system(url, options))
        else:
            with restating(url):
                self.fs = open_file_system(url, options)
        layers = layers_of(self.fs)
        self.protocols = set().union(*map(protocols_of, layers))
        self._is_async = len(layers) == 1 and self.fs.async_impl and self.fs.mirror_sync_methods
        self._is_archive = any(isinstance(layer, AbstractArchiveFileSystem) for layer in layers)
        self._is_hub = bool(self.protocols & HUB)
        self.loop = (self._is_async and self.fs.loop) or fsspec.asyn.get_loop()
        self.retries = Retries(retry_seconds(_HUB_RETRY_SECONDS)) if self._is_hub else retries
        self.width = most_requests() if self._is_async else min(most_requests(), _MOST_THREADS)
        """How many requests are worth having under way."""
        if self._is_archive or self.protocols & _ONE_AT_A_TIME:
            self._threads = _turns.setdefault(self.fs, Threads(1))
        else:
            self._threads = Threads(self.width)
        self._members: dict[str, IO[bytes]] = {}
        self._locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
        self._copied: set[str] = set()

    def path(self, name: str) -> str:
        """What the file system itself takes for a URL."""
        if not self._is_chained:
            return name
        link = self.chain(name).link
        # A link that is only a protocol takes its path from the next one.
        is_bare = link != name and "://" not in link
        return str(
            fsspec.core.url_to_fs(name, **self._options)[1] if is_bare else self.fs._strip_protocol(link)
        )

    def chain(self, name: str) -> Chain:
        """Unless the store's own URL is a chain, `::` is just a part of a name."""
        return Chain.of(name) if self._is_chained else Chain("", name, "")

    def location(self, name: str) -> tuple[str, str]:
        """The kind of store and the path in it, which are the same for every spelling of a URL."""
        inner = layers_of(self.fs)[-1]
        chain = self.chain(name)
        return min(protocols_of(inner)), inner._strip_protocol(
            (chain.container or chain.link).rpartition("::")[2]
        )

    def drop_copy(self, name: str) -> None:
        """A cache does not notice that an object has been replaced."""
        if isinstance(self.fs, CachingFileSystem):
            self._copied.discard(path := self.path(name))
            with contextlib.suppress(FileNotFoundError):
                os.unlink(_copies(self.fs, path)[-1])

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def run(self, name: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Waits for the first attempt that succeeds."""
        return finish(self.start(self.retries.run(name, attempt)))

    async def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        """Calls a method of the file system."""
        if self._is_async and hasattr(self.fs, f"_{method}"):
            return await getattr(self.fs, f"_{method}")(*arguments, **keywords)
        # A cache would look for a file by listing its folder.
        fs = self.fs.fs if method == "info" and isinstance(self.fs, CachingFileSystem) else self.fs
        call = self._threads.call(getattr(fs, method), *arguments, **keywords)
        # The Hub's client has a timeout for downloads, but would wait for a listing for ever.
        is_endless = self._is_hub and method in ("info", "ls")
        return await asyncio.wait_for(call, stall_seconds() if is_endless else None)

    async def info(self, path: str) -> Mapping[str, Any]:
        found: Mapping[str, Any] = await self.call("info", path)
        return found

    async def read(self, path: str) -> bytes:
        if "simplecache" in protocols_of(self.fs):
            await self._threads.call(self._copy_once, path, None)
        return bytes(await self.call("cat_file", path))

    async def read_range(self, path: str, start: int, end: int, size: int | None) -> list[bytes]:
        """What the store gives for `start:end` of an object that is listed with `size`, in pieces."""
        if self._is_async or type(self.fs).cat_file is not AbstractFileSystem.cat_file:
            return [bytes(await self.call("cat_file", path, start=start, end=end))]
        return [await self._threads.call(self._read_from_file, path, start, end, size)]

    async def serves_ranges(self, path: str) -> bool:
        """Whether asking for part of an object gives that part."""
        return True

    def stream(self, path: str) -> IO[bytes]:
        """The whole object, in a single request. This blocks."""
        file: IO[bytes] = self.fs.open(path, block_size=0)
        return file

    def _read_from_file(self, path: str, start: int, end: int, size: int | None) -> bytes:
        if self._is_archive:
            return _part_of(self._member(path), start, end)
        if "simplecache" in protocols_of(self.fs):
            self._copy_once(path, size)
        if self._is_hub:
            # Each file that is opened before the first has listed their folder would list it again.
            with self._locks[""]:
                file = self.fs.open(path, "rb")
        else:
            file = self.fs.open(path, "rb")
        with file:
            # It would fetch megabytes past the end of the range.
            if isinstance(file, AbstractBufferedFile) and not self.protocols & _ONE_AT_A_TIME:
                file.cache = BaseCache(file.blocksize, file.cache.fetcher, file.size)
            return _part_of(file, start, end)

    def _member(self, path: str) -> IO[bytes]:
        """A compressed member that was opened anew for each range would be inflated from its start."""
        self._members[path] = self._members.pop(path) if path in self._members else self.fs.open(path, "rb")
        if len(self._members) > _MOST_OPEN_MEMBERS:
            self._members.pop(next(iter(self._members))).close()
        return self._members[path]

    def _copy_once(self, path: str, size: int | None) -> None:
        """Fills `simplecache`, which would take a half-written copy for a whole one."""
        with self._locks[path]:
            if path in self._copied or self.fs.compression:
                return
            copies = _copies(self.fs, path)
            if not any(os.path.isfile(one) and size in (None, os.path.getsize(one)) for one in copies):
                os.makedirs(self.fs.storage[-1], exist_ok=True)
                with replacing(copies[-1]) as hidden:
                    self.fs.fs.get_file(path, hidden)
                    if size is not None and os.path.getsize(hidden) < size:
                        raise WrongAnswer("the object has fewer bytes than were listed; it may have changed")
            self._copied.add(path)


def _copies(cache: CachingFileSystem, path: str) -> list[str]:
    """Where a cache may keep an object. It writes only to the last of these."""
    return [os.path.join(folder, cache.hash_name(cache._strip_protocol(path))) for folder in cache.storage]


def _part_of(file: IO[bytes], start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)
