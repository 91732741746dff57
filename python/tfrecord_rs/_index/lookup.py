"""Gets an index for each shard: one that exists and holds, or else a new one in the cache."""

import collections
import contextlib
import errno
import os
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from .. import _native
from .._errors import InvalidArgumentsError, InvalidIndex
from .._options import Options
from .._progress import ByteCounter, counting_bar
from .._storage.opening import stores_of
from .._storage.sources import Path, Shard, absolute, as_name, total_size
from .._storage.stores import Store
from .._storage.urls import label
from .._wording import plural
from .build import group_size, names_in, scan_for_indexes
from .files import (
    SUFFIX,
    VALUES_SUFFIX,
    AnyIndex,
    Kind,
    cache_path,
    for_each_shard,
    in_cache,
    open_cached,
    open_stored,
    save_index,
    sidecar_names,
)

IndexArgument: TypeAlias = Path | Iterable[Path]

_PAUSE = 0.05


class Candidates(NamedTuple):
    """The names under which one shard's index may be."""

    names: list[str]
    store: Store


def candidates(index: IndexArgument, shards: list[Shard], options: Options) -> list[Candidates]:
    """What the argument `index` stands for."""
    if isinstance(index, str) and index == "auto":
        return [Candidates(sidecar_names(shard.name), shard.store) for shard in shards]
    is_one = isinstance(index, str | bytes | os.PathLike)
    if not is_one and not isinstance(index, Iterable):
        raise InvalidArgumentsError(f'index must be "auto", a folder or a list of files, not {index!r}')
    names = [absolute(as_name(name)) for name in ([index] if is_one else index)]  # type: ignore[arg-type, union-attr]
    stores = stores_of(names, options.storage_options)
    is_folder = [stores[name].entry(name).is_folder for name in names]
    if is_one and is_folder[0]:
        return [Candidates(sidecar_names(name), stores[names[0]]) for name in names_in(names[0], shards)]
    if any(is_folder):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), label(names[is_folder.index(True)]))
    if len(names) != len(shards):
        raise InvalidArgumentsError(
            f"index lists {plural(len(names), 'file')} for {plural(len(shards), 'shard')}"
        )
    return [Candidates([name], stores[name]) for name in names]


def get_indexes(
    kind: Kind[AnyIndex], shards: list[Shard], places: Sequence[Candidates], options: Options
) -> list[AnyIndex]:
    flaws: list[str] = []
    found = find_indexes(kind, shards, places, options, flaws)
    missing = list(
        {shard.name: shard for shard, index in zip(shards, found, strict=True) if not index}.values()
    )
    built = _build(kind, missing, options, flaws) if missing else {}
    return [index or built[shard.name] for shard, index in zip(shards, found, strict=True)]


def find_indexes(
    kind: Kind[AnyIndex],
    shards: list[Shard],
    places: Sequence[Candidates],
    options: Options,
    flaws: list[str],
) -> list[AnyIndex | None]:
    """The indexes that exist and hold. What is wrong with any others is added to `flaws`."""

    def find_first(number: int) -> AnyIndex | None:
        # One that was built here spares the search of a remote store.
        return open_cached(kind, shards[number], options) if places[number].store.is_remote else None

    found = for_each_shard(find_first, shards)

    def find(number: int) -> AnyIndex | None:
        shard, place = shards[number], places[number]
        index = found[number] or find_published(kind, shard, place, options, flaws)
        return index or (None if place.store.is_remote else open_cached(kind, shard, options))

    prepare_search(kind, [place for place, index in zip(places, found, strict=True) if not index])
    return for_each_shard(find, shards)


def prepare_search(kind: Kind[AnyIndex], places: Iterable[Candidates]) -> None:
    """Lets each remote store answer for all these names from a listing."""
    names: dict[Store, list[str]] = collections.defaultdict(list)
    for place in places:
        if place.store.is_remote:
            names[place.store] += kind.names_among(place.names)
    for store in names:
        store.prepare(names[store])


def find_published(
    kind: Kind[AnyIndex], shard: Shard, place: Candidates, options: Options, flaws: list[str]
) -> AnyIndex | None:
    """An index that other machines can find too. What is wrong with any others is added to `flaws`."""
    for name in kind.names_among(place.names):
        try:
            if index := open_stored(kind, name, place.store, shard, options):
                return index
        except InvalidIndex as error:
            flaws.append(str(error))
        except (FileNotFoundError, PermissionError):
            # It has just been removed, or is not for this user.
            continue
    return None


def _build(
    kind: Kind[AnyIndex], shards: list[Shard], options: Options, flaws: list[str]
) -> dict[str, AnyIndex]:
    """Processes that need the same indexes share the work: each takes shards that no other has locked."""
    _announce(kind.activity, shards, flaws)
    built: dict[str, AnyIndex] = {}
    waiting = collections.deque(shards)
    with counting_bar("indexing", total_size(shards)) as counter:
        while waiting:
            with contextlib.ExitStack() as locks:
                group: list[Shard] = []
                for _ in range(len(waiting)):
                    shard = waiting.popleft()
                    if not (lock := _lock(path := cache_path(shard, kind.suffix))):
                        waiting.append(shard)
                    elif index := open_cached(kind, shard, options):
                        _unlock(path, lock)
                        built[shard.name] = index
                        counter.finish_part(shard.size)
                    else:
                        locks.callback(_unlock, path, lock)
                        group.append(shard)
                        if len(group) == group_size(options):
                            break
                if group:
                    built |= _build_group(kind, group, options, counter)
                    waiting.extend(shard for shard in group if shard.name not in built)
                elif waiting:
                    time.sleep(_PAUSE)
    return built


def _build_group(
    kind: Kind[AnyIndex], shards: list[Shard], options: Options, counter: ByteCounter
) -> dict[str, AnyIndex]:
    built = {}
    results = scan_for_indexes(shards, options, counter, values=kind.suffix == VALUES_SUFFIX)
    for shard, files in zip(shards, results, strict=True):
        if isinstance(files, Exception):
            raise files
        for suffix, data in zip((SUFFIX, VALUES_SUFFIX), files, strict=False):
            # The pass for the values gives the index of the records too, which others may have open.
            if not os.path.exists(path := cache_path(shard, suffix)) or suffix == kind.suffix:
                with in_cache(path):
                    save_index(path, data, shard)
        # Another process, which sees another version of the shard, may have removed it already.
        with contextlib.suppress(FileNotFoundError):
            built[shard.name] = kind.open(cache_path(shard, kind.suffix))
    return built


def _lock(path: str) -> _native.FileLock | None:
    with in_cache(path):
        return _native.FileLock.attempt(path + ".lock")


def _unlock(path: str, lock: _native.FileLock) -> None:
    # Two may then hold a lock of this name at once, but both will find the index.
    with contextlib.suppress(OSError):
        os.unlink(path + ".lock")
    lock.release()


def _announce(activity: str, shards: list[Shard], flaws: list[str]) -> None:
    import logging

    what = shards[0].label + (f" and {len(shards) - 1} more" if len(shards) > 1 else "")
    size = (total_size(shards) or 0) / 1e6
    cache = os.path.dirname(os.path.dirname(cache_path(shards[0])))
    message = f"tfrecord_rs: {activity} {what} ({size:,.1f} MB) once, into {cache}"
    logging.getLogger("tfrecord_rs").warning(_native.printable(message + (f"; {flaws[0]}" if flaws else "")))
