"""Finds out what a store holds, with as few requests as it can."""

import asyncio
import collections
import contextlib
import errno
import glob
import itertools
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any

from fsspec.utils import glob_translate

from ..._digests import digest
from ..stores import Entry
from ..urls import Chain, is_http, is_url, label
from .clients import forget_listings
from .connection import Connection
from .loop import finish, for_each

# What stores call the first thing that they have which changes with an object. The names of cached
# indexes depend on which one is found, so new keys go at the end.
_VERSION_KEYS = (
    *("generation", "ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified", "created"),
    *("xet_hash", "blob_id", "Last-Modified", "Content-MD5", "Digest"),
)
# Fewer names than this are looked up one by one, since their folder may be vast.
_LEAST_NAMES_TO_LIST = 8
# A listing that takes longer than this is given up for look-ups too.
LISTING_SECONDS, _SECONDS_FOR_EACH_NAME = 5.0, 0.02
_NAMES_AT_ONCE = 4096
_HADOOP_MARKER = "_$folder$"


class RemoteNames:
    """The half of a remote store that deals with names. It remembers every answer until `forget`."""

    is_remote = True

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, options
        chain = Chain.of(url)
        self._container, self._is_web = chain.container, is_http(chain.link)
        self._connections: dict[int, Connection] = {}
        self._has_connected = False
        self._answers: dict[str, Entry | OSError] = {}
        self._listings: dict[str, dict[str, Entry] | None] = {}
        """What each folder holds, by name. `None` stands for one that could not be listed."""
        # fsspec shares file systems and remembers listings. A stale size would cut a file short.
        self.connection.fs.invalidate_cache()
        self._has_connected = True

    @property
    def connection(self) -> Connection:
        """Each process opens its own. One that was inherited is left alone."""
        if (pid := os.getpid()) not in self._connections:
            kind = Connection
            if is_http(self._url):
                from .web import WebConnection as kind
            self._connections.setdefault(pid, kind(self._url, self._options, is_known=self._has_connected))
        return self._connections[pid]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_connections": {}, "_answers": {}, "_listings": {}}

    def full_name(self, name: str) -> str:
        return name if name.endswith(self._container) else name + self._container

    def forget(self) -> None:
        """The store has changed."""
        self._answers, self._listings = {}, {}
        forget_listings(self.connection.fs)

    def entry(self, name: str) -> Entry:
        return self.entries([name])[0]

    def entries(self, names: Iterable[str]) -> list[Entry]:
        found: list[Entry] = []
        names = iter(names)
        while some := list(itertools.islice(names, _NAMES_AT_ONCE)):
            self.prepare(some)
            # A listing may spell a name in another way, so one that it lacks is still asked for.
            listed = {name: entry for name in some if (entry := self._listed(name))}
            answers = self._ask([name for name in some if name not in listed], stops_early=True)
            found += (listed.get(name) or _raised(answers[name]) for name in some)
        return found

    def find(self, name: str) -> Entry | None:
        if self._listings.get(_folder_of(name)) is not None and not self._is_web:
            return self._listed(name)
        # A bucket that may not be listed answers "forbidden" for what is not there.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            return self.entry(name)
        return None

    def prepare(self, names: Iterable[str]) -> None:
        if self._is_web or self._container:
            return
        counts = collections.Counter(map(_folder_of, set(names)))
        folders = [
            folder
            for folder, count in counts.items()
            if count >= _LEAST_NAMES_TO_LIST and folder not in self._listings and not folder.endswith(":/")
        ]

        async def try_listing(folder: str) -> None:
            try:
                await self._list(
                    connection, folder, LISTING_SECONDS + _SECONDS_FOR_EACH_NAME * counts[folder]
                )
            except FileNotFoundError:
                self._listings[folder] = {}
            except (PermissionError, NotImplementedError):
                self._listings[folder] = None

        if folders:
            connection = self.connection
            finish(connection.start(for_each(try_listing, folders, connection.width)))

    def look_up(self, names: list[str]) -> None:
        """Ask for these names together, ahead of the calls that will want them one by one."""
        self.prepare(names)
        unlisted = [name for name in names if self._listings.get(_folder_of(name)) is None]
        self._ask(unlisted, stops_early=False)

    def children(self, folder: str) -> list[Entry]:
        if (listing := self._listings.get(_key(folder))) is None:
            connection = self.connection
            listing = finish(connection.start(self._list(connection, folder)))
        return list((listing or {}).values())

    def matches(self, pattern: str) -> list[Entry]:
        chain = self.connection.chain(pattern)
        folder, _, last = chain.link.rpartition("/")
        if not (
            glob.has_magic(folder) or "**" in last or not last or folder.endswith(":/") or chain.container
        ):
            is_match = re.compile(glob_translate(last.replace("?", "[?]") if self._is_web else last)).match
            with contextlib.suppress(FileNotFoundError):
                listed = self.children(f"{chain.caches}{folder}/")
                return [entry for entry in listed if is_match(entry.name.rstrip("/").rpartition("/")[2])]
            return []
        connection, path = self.connection, self.connection.path(pattern)
        found = connection.run(pattern, lambda: connection.call("glob", path, detail=True))
        start = re.split(r"[*?[]", chain.link)[0].rpartition("/")[0]
        infos = [{**info, "name": name} for name, info in found.items()]
        return list(self._spelled(connection, f"{chain.caches}{start}/", infos).values())

    def _listed(self, name: str) -> Entry | None:
        entry = (self._listings.get(_folder_of(name)) or {}).get(name)
        return entry if entry and (entry.is_folder or entry.size is not None) else None

    def _ask(self, names: list[str], *, stops_early: bool) -> Mapping[str, Entry | OSError]:
        """The answers for these names, or with `stops_early` for those up to the first that is refused."""
        answers, connection, has_stopped = self._answers, self.connection, False
        paths = {name: connection.path(name) for name in names if name not in answers}

        async def ask(name: str) -> None:
            nonlocal has_stopped
            try:
                if not has_stopped:
                    answers[name] = await self._entry(connection, name, paths[name])
            except (FileNotFoundError, PermissionError) as error:
                answers[name], has_stopped = error, stops_early

        if paths:
            finish(connection.start(for_each(ask, paths, connection.width)))
        return answers

    async def _entry(self, connection: Connection, name: str, path: str) -> Entry:
        if self._is_web and name.endswith("/") and "?" not in name:
            return Entry(name, is_folder=True, size=None)
        entry = _entry(name, await connection.retries.run(name, lambda: connection.info(path)))
        if entry.size != 0 or entry.is_folder:
            return entry
        if self._is_web:
            # Some web servers give a length of zero for whatever they would have to make first.
            return entry._replace(size=None)
        # Some tools mark a folder with an empty object of its own name.
        with contextlib.suppress(FileNotFoundError, PermissionError, NotADirectoryError, NotImplementedError):
            if not self._container and await self._list(connection, name):
                return entry._replace(is_folder=True)
        return entry

    async def _list(
        self, connection: Connection, folder: str, seconds: float | None = None
    ) -> dict[str, Entry] | None:
        """Lists a folder and remembers the answer, which is `None` if an attempt took over `seconds`."""

        async def attempt() -> Any:
            try:
                async with asyncio.timeout(seconds) as limit:
                    return await connection.call("ls", connection.path(folder), detail=True)
            except TimeoutError:
                if limit.expired():
                    return None
                raise

        try:
            infos = await connection.retries.run(folder, attempt)
        except PermissionError as error:
            advice = "if this store cannot be listed, name the shards in a list or as name@N"
            raise PermissionError(errno.EACCES, f"{error.strerror}; {advice}", label(folder)) from None
        listing = None if infos is None else self._spelled(connection, folder, infos)
        self._listings[_key(folder)] = listing
        return listing

    def _spelled(
        self, connection: Connection, folder: str, infos: Iterable[Mapping[str, Any]]
    ) -> dict[str, Entry]:
        """What was found below a folder, under names that start as the caller's URL does.

        A file system's own names leave out the host, the account and any cache in front.
        """
        chain, fs = connection.chain(folder), connection.fs
        start = ("" if self._container else chain.caches) + chain.link.removesuffix("/") + "/"
        root = fs._strip_protocol(connection.path(folder)).strip("/")
        entries: dict[str, Entry] = {}
        for info in infos:
            path = info["name"].lstrip("/")
            if posixpath.normpath(f"/{path}") == posixpath.normpath(f"/{root}") or path.endswith(
                _HADOOP_MARKER
            ):
                continue  # A folder's marker object.
            if "://" in chain.link and (not root or path.startswith(root + "/")):
                name = start + path.removeprefix(root).removeprefix("/")
            else:
                name = path if is_url(path) else fs.unstrip_protocol(info["name"])
            if self._is_web and name.removeprefix(start).startswith(("?", "#")):
                continue  # A link that sorts the page.
            entry = _entry(name if self._is_web else name.rstrip("/"), info)
            entry = entry._replace(is_folder=entry.is_folder or name.endswith("/"))
            # An object may have the name of a folder. It is only a marker if it is empty.
            other = entries.get(entry.name)
            if not other or (other.is_folder and entry.size) or not (other.is_folder or other.size):
                entries[entry.name] = entry
        return entries


def _entry(name: str, info: Mapping[str, Any]) -> Entry:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), None)
    stamp = int(digest(str(version).encode())[:14], 16) if version else 0
    # A listing gives a link the size of the link itself.
    return Entry(
        name, info["type"] == "directory", None if info["type"] == "link" else info.get("size"), stamp
    )


def _raised(answer: Entry | OSError) -> Entry:
    if isinstance(answer, OSError):
        raise answer
    return answer


def _folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def _key(folder: str) -> str:
    return folder.removesuffix("/")
