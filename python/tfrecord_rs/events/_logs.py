"""Finds a log's files and runs, and tells a file that is still being written from a damaged one."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from .. import _native
from .._errors import CorruptData, UnexpectedEof
from .._frames import OVERHEAD, header
from .._remote import RemoteStore, remote_store
from .._sources import SIDECAR_SUFFIXES, Shard, Source, base_name, flatten, resolve
from .._stores import LocalStore


class LogFile(NamedTuple):
    run: str
    shard: Shard


def find(source: Source, storage_options: Mapping[str, Any]) -> list[LogFile]:
    """Folders are searched as TensorBoard does. A run is a folder, named from where all have their root."""
    shards: list[Shard] = []
    roots: list[str] = []
    for item in flatten(source):
        store = remote_store(item, storage_options) if isinstance(item, str) else None
        if isinstance(item, str) and _is_folder(item, store):
            shards += _walk(item, store, set())
            roots.append(_path(item, store))
        else:
            shards += (found := resolve(item, storage_options).shards)
            roots += map(_folder_of, found)
    root = os.path.commonpath(roots or [os.sep])
    return [LogFile(os.path.relpath(_folder_of(shard), root).replace(os.sep, "/"), shard) for shard in shards]


def is_unfinished(error: BaseException, shard: Shard) -> bool:
    """Whether the file ends in part of a record, or in zeros that stand where the rest of one will be."""
    if isinstance(error, UnexpectedEof):
        return True
    if not isinstance(error, CorruptData) or not shard.size or (start := error.offset or 0) >= shard.size:
        return False
    rest = (shard.store or LocalStore()).read_range(shard.name, start, shard.size, shard.size)
    written, length = len(rest.rstrip(b"\0")), int.from_bytes(rest[:8], "little")
    if written < len(header(length)):
        return written < len(rest)
    end = length + OVERHEAD
    try:
        # If it holds now, the zeros have just been overwritten.
        return bool(_native.decode_records(rest[:end]))
    except CorruptData:
        return written < end and rest.startswith(header(length))


def _is_folder(name: str, store: RemoteStore | None) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return store.entry(name).is_folder if store else os.path.isdir(name)
    return False


def _walk(folder: str, store: RemoteStore | None, seen: set[str]) -> Iterator[Shard]:
    # Runs are often linked into one folder, and a link may lead back up.
    if (real := _path(folder, store) if store else os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    try:
        children = sorted((store or LocalStore()).children(folder), key=lambda child: child.name)
    except FileNotFoundError:
        return  # The run has just been deleted.
    for child in children:
        name = base_name(child.name)
        is_log = "tfevents" in name and not name.endswith((".profile-empty", *SIDECAR_SUFFIXES))
        if is_log and not name.startswith(".") and not child.is_folder and child.size is not None:
            yield Shard(child.name, child.size, store, stamp=child.stamp)
    for child in children:
        if child.is_folder:
            yield from _walk(child.name, store, seen)


def _path(name: str, store: RemoteStore | None) -> str:
    return os.path.abspath(os.sep + name.rpartition("://")[2].lstrip("/") if store else name)


def _folder_of(shard: Shard) -> str:
    return os.path.dirname(_path(shard.name, shard.store))
