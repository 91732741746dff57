"""Finds a log's files and runs, and tells a file that is still being written from a damaged one."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import _native
from .._errors import CorruptData, DecompressionError, NotTFRecord, TFRecordError, UnexpectedEof, warn
from .._framing import OVERHEAD, header
from .._options import Options
from .._read.reader import open_reader
from .._storage.opening import store_of
from .._storage.sources import (
    SIDECAR_SUFFIXES,
    Shard,
    Source,
    base_name,
    flatten,
    glob_matches,
    is_sidecar,
    resolve,
)
from .._storage.stores import LOCAL, Entry, Store
from .._storage.urls import label

_LOG_NAME = re.compile(r"tfevents\.\d")
_ARCHIVE = re.compile(r"\.(zip|7z|rar|tgz|tar(\.\w+)?)$", re.IGNORECASE)


class LogFile(NamedTuple):
    run: str
    shard: Shard


def find(source: Source, storage_options: Mapping[str, Any]) -> list[LogFile]:
    """Folders are searched as TensorBoard does. A run is a folder, named from where all have their root."""
    shards: list[Shard] = []
    roots: list[str] = []
    for item in flatten(source):
        store = store_of(item, storage_options) if isinstance(item, str) else LOCAL
        if isinstance(item, str) and _is_folder(item, store):
            shards += _walk(item, store, set())
            roots.append(_path(item, store))
            continue
        found = _search_glob(item, store) if isinstance(item, str) else []
        found = found or [(_folder_of(shard), shard) for shard in resolve(item, storage_options).shards]
        roots += (root for root, _ in found)
        shards += (shard for _, shard in found)
    root = os.path.commonpath(roots or [os.sep])
    return [
        LogFile(os.path.relpath(_folder_of(shard), root).replace(os.sep, "/"), shard._replace(may_grow=True))
        for shard in shards
    ]


def holds_only_logs(source: Source, storage_options: Mapping[str, Any]) -> bool:
    """Whether it has logs, and no other records that reading it as a source would give."""
    with warnings.catch_warnings(action="ignore"):
        try:
            shards = resolve(source, storage_options).shards
        except FileNotFoundError:
            shards = []
        # Beside the logs there are often checkpoints and settings.
        others = (shard for shard in shards if "tfevents" not in base_name(shard.name))
        if any(shard.size is None or _has_a_record(shard) for shard in others):
            return False
        return any("tfevents" in base_name(file.shard.name) for file in find(source, storage_options))


def _has_a_record(shard: Shard) -> bool:
    with contextlib.suppress(TFRecordError), open_reader([shard], Options(threads=1)) as records:
        return next(records, None) is not None
    return False


def is_unfinished(error: BaseException, shard: Shard) -> bool:
    """Whether the file ends in part of a record, or in zeros that stand where the rest of one will be."""
    if isinstance(error, UnexpectedEof):
        return True
    if not isinstance(error, CorruptData) or not shard.size or (start := error.offset or 0) >= shard.size:
        return False
    rest = shard.read_range(start, shard.size)
    written, length = len(rest.rstrip(b"\0")), int.from_bytes(rest[:8], "little")
    if written < len(header(length)):
        return written < len(rest)
    end = length + OVERHEAD
    try:
        # If it holds now, the zeros have just been overwritten.
        return bool(_native.decode_records(rest[:end]))
    except CorruptData:
        return written < end and rest.startswith(header(length))


def _is_folder(name: str, store: Store) -> bool:
    if not store.is_remote:
        return os.path.isdir(name)
    return (entry := store.find(name)) is not None and entry.is_folder


def _search_glob(pattern: str, store: Store) -> list[tuple[str, Shard]]:
    """The logs that a glob matches, and those in the folders that it matches, each with its root.

    There are none if it can be read as any other source, which is also checked for missing shards.
    """
    matches = glob_matches(store, pattern)
    files = [entry for entry in matches if not entry.is_folder and not is_sidecar(store, entry)]
    found = {shard.name: (_folder_of(shard), shard) for shard in _without_strays(files, store)}
    seen: set[str] = set()
    for folder in (entry.name for entry in matches if entry.is_folder):
        for shard in _walk(folder, store, seen):
            found.setdefault(shard.name, (_path(folder, store), shard))
    return [] if found.keys() == {file.name for file in files} else list(found.values())


def _walk(folder: str, store: Store, seen: set[str]) -> Iterator[Shard]:
    # Runs are often linked into one folder, and a link may lead back up.
    if (real := _path(folder, store) if store.is_remote else os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    try:
        children = sorted(store.children(folder), key=lambda child: child.name)
    except FileNotFoundError:
        return  # The run has just been deleted.
    yield from _without_strays(list(filter(_is_named_as_a_log, children)), store)
    for child in children:
        if child.is_folder:
            yield from _walk(child.name, store, seen)


def _is_named_as_a_log(entry: Entry) -> bool:
    name = base_name(entry.name)
    is_log = "tfevents" in name and not name.lower().endswith((".profile-empty", *SIDECAR_SUFFIXES))
    return is_log and not name.startswith(".") and not entry.is_folder and entry.size is not None


def _without_strays(files: list[Entry], store: Store) -> Iterator[Shard]:
    """A stray has a name that no logger gives and holds no records. A damaged log is not one."""
    names = {file.name for file in files}
    for file in files:
        shard = Shard(file.name, file.size, store, stamp=file.stamp, may_grow=True)
        extends_another = any(file.name[: mark.start()] in names for mark in re.finditer(r"\W", file.name))
        is_odd = extends_another or not _LOG_NAME.search(base_name(file.name)) or _ARCHIVE.search(file.name)
        if not (is_odd and file.size and _is_foreign(shard)):
            yield shard


def _is_foreign(shard: Shard) -> bool:
    """Whether the file starts with something other than a record's header."""
    try:
        with open_reader([shard], Options(threads=1)) as records:
            next(records, None)
    except NotTFRecord:
        return True
    except TFRecordError as error:
        if isinstance(error, DecompressionError) or getattr(error, "part", None) == "length":
            # It is of no format that we know, so it could be a log after all.
            warn(_native.printable(f"passed over {shard.label}, which does not start as an event log does"))
            return True
    return False


def _path(name: str, store: Store) -> str:
    return os.path.abspath(os.sep + label(name).rpartition("://")[2].lstrip("/") if store.is_remote else name)


def _folder_of(shard: Shard) -> str:
    return os.path.dirname(_path(shard.name, shard.store))
