"""Where a shard's index may be, and whether it still describes that shard."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from .. import _native
from .._digests import digest
from .._errors import InvalidArgumentsError, InvalidIndex, restated
from .._framing import OVERHEAD, header
from .._options import Options
from .._storage.atomic import replacing
from .._storage.parallel import in_parallel
from .._storage.sources import Shard, Source, absolute, rereadable, resolve
from .._storage.stores import LOCAL, Store
from .._storage.urls import is_http, is_url, label

T = TypeVar("T")
AnyIndex = TypeVar("AnyIndex", _native.Index, _native.ValueIndex)

SUFFIX = ".tfrindex"
VALUES_SUFFIX = ".tfrvalues"
DALI_SUFFIX = ".idx"
_SAMPLE_BYTES = 4096
_SLOW_SECONDS = 0.005
# A smaller file is inflated before a second thread has got going.
_LEAST_INFLATED_IN_PARALLEL = 1 << 20
# How many headers a DALI index is compared with, since it says nothing else about its shard.
_LOCAL_PROBES, _REMOTE_PROBES = 64, 4


@dataclass(frozen=True)
class Kind(Generic[AnyIndex]):
    """One of a shard's two indexes. They are found, checked and cached in the same way."""

    suffix: str
    open: Callable[[str], AnyIndex]
    activity: str
    """What building one is called."""

    def names_among(self, names: list[str]) -> list[str]:
        """Where it may be, given the names that the index of the records may have."""
        if self.suffix == SUFFIX:
            return names
        return [name.removesuffix(SUFFIX) + self.suffix for name in names if name.endswith(SUFFIX)]


RECORDS = Kind(SUFFIX, _native.Index, "indexing")
VALUES = Kind(VALUES_SUFFIX, _native.ValueIndex, "indexing the values of")


def indexable_shards(source: Source, options: Options) -> list[Shard]:
    return list(map(_with_size, rereadable(resolve(source, options.storage_options).shards)))


def _with_size(shard: Shard) -> Shard:
    if shard.size is not None:
        return shard
    # Web servers list the size 0 both for an empty file and for one whose size they do not know.
    with shard.store.open(shard.name, None) as file:
        if not file.read(1):
            return shard._replace(size=0)
    raise InvalidArgumentsError(
        f"random access needs a size, but the server gives none for {shard.label!r}", hint="save it as a file"
    )


def for_each_shard(action: Callable[[int], T], shards: Sequence[Shard]) -> list[T]:
    """The results for each shard's number. Shards on slow storage are waited for side by side."""
    if any(shard.store.is_remote for shard in shards):
        return in_parallel(action, range(len(shards)))
    results: list[T] = []
    start, busy_before = time.monotonic(), time.thread_time()
    while len(results) < len(shards):
        results.append(action(len(results)))
        # Threads only slow down the work on files that the page cache has.
        if time.monotonic() - start > 2 * (time.thread_time() - busy_before) + _SLOW_SECONDS:
            return results + in_parallel(action, range(len(results), len(shards)))
    return results


def can_have_sidecars(name: str) -> bool:
    """A suffix on a query or a chain of URLs would name something else."""
    return not is_url(name) or not ("::" in name or (is_http(name) and "?" in name))


def sidecar_names(name: str) -> list[str]:
    """What we, DALI and PyPI's `tfrecord` call the index of `name`, best first."""
    stems = dict.fromkeys([name, os.path.splitext(name)[0]])
    texts = [stem + suffix for suffix in (DALI_SUFFIX, ".tfindex", ".index") for stem in stems]
    return [name + SUFFIX, *texts] if can_have_sidecars(name) else []


def identity(shard: Shard) -> tuple[int, int, int]:
    """A shard's size, a checksum of its two ends, and its stamp."""
    size = shard.size or 0
    head = shard.read_range(0, min(size, _SAMPLE_BYTES))
    tail = head if size <= _SAMPLE_BYTES else shard.read_range(size - _SAMPLE_BYTES, size)
    return size, _native.masked_crc32c(head) << 32 | _native.masked_crc32c(tail), shard.stamp


def _open(
    kind: Kind[AnyIndex], path: str, shard: Shard, options: Options, *, is_cached: bool = False
) -> AnyIndex:
    """Raises `InvalidIndex` unless the local file at `path` is an index of `shard`."""
    index = kind.open(path)
    if options.compression not in (None, index.codec):
        raise _stale(path, f"is not for a file with compression={options.compression!r}")
    if is_cached and shard.store.is_remote and shard.stamp:
        # It was checked when it was put there, under a name that holds the object's version.
        return index
    if index.identity is None:
        if index.bytes != shard.size or not _headers_match(index, shard):
            raise _stale(path, "does not match the file, or the file is compressed")
        return index
    *content, stamp = index.identity
    # An index is given its shard's time. If it has kept that and the shard has not, the shard was
    # written again. If neither has, the two were copied.
    is_outdated = not shard.store.is_remote and os.stat(path).st_mtime_ns == stamp != shard.stamp
    if is_outdated or tuple(content) != identity(shard)[:2]:
        raise _stale(path, "is for another file, or the file has changed since")
    return index


def open_stored(
    kind: Kind[AnyIndex], name: str, store: Store, shard: Shard, options: Options
) -> AnyIndex | None:
    """The index of that name, if there is one. A remote one is copied into the cache, unless it is there."""
    if not store.is_remote:
        return _open(kind, name, shard, options) if os.path.isfile(name) else None
    if (entry := store.find(name)) is None or entry.is_folder:
        return None
    path = _cache_path(
        name, f"{entry.size} {entry.stamp} {shard.name} {shard.size} {shard.stamp}", kind.suffix
    )
    if entry.stamp and (index := open_cached(kind, shard, options, path)):
        return index
    data = store.read(name)
    with in_cache(path), replacing(path) as hidden:
        with open(hidden, "xb") as file:
            file.write(data)
        try:
            _open(kind, hidden, shard, options)
        except InvalidIndex as error:
            raise restated(error, path=label(name)) from None
    return kind.open(path)


def open_cached(
    kind: Kind[AnyIndex], shard: Shard, options: Options, path: str | None = None
) -> AnyIndex | None:
    """The index that was built here for a shard, or else the one at `path` in the cache."""
    own = path or cache_path(shard, kind.suffix)
    with contextlib.suppress(InvalidIndex, FileNotFoundError):
        if os.path.isfile(own):
            return _open(kind, own, shard, options, is_cached=True)
        if not path and shard.store.is_remote and shard.stamp:
            # It may have been built when the object's version was not known, by an earlier release.
            index = _open(
                kind, unversioned := cache_path(shard._replace(stamp=0), kind.suffix), shard, options
            )
            with contextlib.suppress(OSError):
                os.replace(unversioned, own)
            return index
    return None


def save_index(name: str, data: bytes, shard: Shard, store: Store = LOCAL) -> None:
    """Only a store without atomic uploads can show part of it, and then its checksums tell."""
    store.write(name, data, None if shard.store.is_remote else shard.stamp)


def cache_path(shard: Shard, suffix: str = SUFFIX) -> str:
    """Where the index that is built for this version of a shard goes."""
    return _cache_path(shard.store.full_name(shard.name), f"{shard.size} {shard.stamp}", suffix)


def cached_indexes(shards: Sequence[Shard], options: Options) -> list[str | None]:
    """Where each shard's index may be in the cache, for a reader that would inflate from its seek points."""

    def is_large(shard: Shard) -> bool:
        return shard.is_local and (shard.size or 0) >= _LEAST_INFLATED_IN_PARALLEL

    # Shards are indexed together, so the first one tells whether naming thousands more is worth the time.
    first = next(filter(is_large, shards), None)
    # A process without a home folder has no cache, and reads all the same.
    with contextlib.suppress(RuntimeError, OSError):
        if first is not None and options.threads != 1 and os.path.exists(cache_path(first)):
            return [cache_path(shard) if is_large(shard) else None for shard in shards]
    return []


def _cache_path(name: str, version: str, suffix: str) -> str:
    if not (folder := os.environ.get("TFRECORD_CACHE")):
        import platformdirs

        folder = platformdirs.user_cache_dir("tfrecord_rs", appauthor=False)
    key, version = digest(os.fsencode(name)), digest(os.fsencode(version))
    return os.path.join(absolute(os.path.expanduser(folder)), key[:2], f"{key}-{version[:16]}{suffix}")


@contextlib.contextmanager
def in_cache(path: str) -> Iterator[None]:
    """For writing `path`: makes its folder, and afterwards removes the indexes of older versions."""
    folder, name = os.path.split(path)
    try:
        os.makedirs(folder, exist_ok=True)
        yield
    except OSError as error:
        if str(error.filename).startswith(os.path.dirname(folder)) or not os.path.isdir(folder):
            error.strerror = f"{error.strerror} (set TFRECORD_CACHE to a folder where indexes can be kept)"
        raise
    if os.path.exists(path):
        versions, key, version = _versions_in(folder), name.partition("-")[0], os.path.splitext(name)[0]
        for other in versions.get(key, set()) - {version}:
            for suffix in (SUFFIX, VALUES_SUFFIX):
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(folder, other + suffix))
        versions[key] = {version}


@functools.cache
def _versions_in(folder: str) -> dict[str, set[str]]:
    """The stems of the indexes in a folder of the cache, by shard. A process lists it only once."""
    versions: dict[str, set[str]] = {}
    for name in os.listdir(folder):
        if name.endswith((SUFFIX, VALUES_SUFFIX)):
            versions.setdefault(name.partition("-")[0], set()).add(os.path.splitext(name)[0])
    return versions


def _headers_match(index: _native.Index, shard: Shard) -> bool:
    probes = _REMOTE_PROBES if shard.store.is_remote else _LOCAL_PROBES
    for start, end in index.extents(index.records // probes + 1):
        expected = header(end - start - OVERHEAD)
        if shard.read_range(start, start + len(expected)) != expected:
            return False
    return True


def _stale(path: str, problem: str) -> InvalidIndex:
    return restated(InvalidIndex(f"the index {problem}"), path=path)
