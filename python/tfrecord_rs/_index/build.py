"""Builds indexes, by scanning."""

import contextlib
import errno
import os
from collections.abc import Sequence
from typing import Literal, Unpack

from .. import _native
from .._errors import ExampleDecodeError, InvalidArgumentsError, InvalidIndex, NotTFRecord, restated
from .._options import AccessOptions, Options, access_options
from .._progress import ByteCounter, ProgressCallback
from .._storage.opening import store_of
from .._storage.sources import Path, Shard, Source, as_name, base_name, total_size
from .._storage.supplier import Supplier
from .._storage.urls import is_http, is_url, label
from .files import (
    DALI_SUFFIX,
    SUFFIX,
    VALUES_SUFFIX,
    can_have_sidecars,
    for_each_shard,
    identity,
    indexable_shards,
    save_index,
)


def build_index(
    source: Source,
    folder: Path | None = None,
    *,
    format: Literal["native", "dali"] = "native",
    values: bool = False,
    progress: ProgressCallback | None = None,
    **options: Unpack[AccessOptions],
) -> list[str]:
    """Verify each shard, write its index, and return the names of the indexes.

    `Dataset` and `Loader` build missing indexes by themselves, in your cache folder. Call this to keep them
    beside the data, so that other machines need not build their own.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, or a list
            of these. File objects and pipes are not supported.
        folder: A path or URL to put the indexes in. By default each goes beside its shard.
        format: `"native"` writes `NAME.tfrindex`. `"dali"` writes `NAME.idx`, the text that DALI and PyPI's
            `tfrecord` read.
        values: Also write `NAME.tfrvalues`, the value index that `Dataset.steps` and `Dataset.pack` use. In
            the result, it comes after the shard's other index.
        progress: A function that is called now and then, and at the end, with the stored bytes read so far
            and their total.
        **options: How the files are read: `compression` (detected by default), `threads` (one for each core),
            `verify` (check payload checksums), `max_record_size` in bytes, and `storage_options` for a URL.
            `AccessOptions` has the details.

    Raises:
        CorruptData: A shard is damaged. The indexes of the shards before it have been written.
        ExampleDecodeError: With `values`, a record is not an Example or a SequenceExample.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_example({"tokens": [5, 6, 7]})
        >>> [path.rpartition(".")[2] for path in tfr.build_index("data.tfrecord", values=True)]
        ['tfrindex', 'tfrvalues']
    """
    suffixes = suffixes_for(format, values)
    checked = access_options(options)
    shards = indexable_shards(source, checked)
    place = None if folder is None else as_name(folder)
    stems = writable_stems(place, shards, suffixes[0])
    names = [stem + suffix for stem in stems for suffix in suffixes]
    store = store_of(place or os.curdir, checked.storage_options)
    if place and not store.is_remote:
        os.makedirs(place, exist_ok=True)
    for parent in {os.path.dirname(name) for name in names if not is_url(name)}:
        if not os.access(parent or os.curdir, os.W_OK):
            raise PermissionError(errno.EACCES, "cannot write indexes here; name a folder for them", parent)
    counter, size = ByteCounter(progress, total_size(shards)), group_size(checked)
    for first in range(0, len(shards), size):
        group = shards[first : first + size]
        for number, files in enumerate(scan_for_indexes(group, checked, counter, format, values), first):
            if isinstance(files, Exception):
                raise files
            for suffix, data in zip(suffixes, files, strict=True):
                shard = shards[number]
                save_index(stems[number] + suffix, data, shard, store if place else shard.store)
    return names


def suffixes_for(format: str, values: bool) -> list[str]:
    """The suffixes of the files that each shard gets."""
    if format not in ("native", "dali"):
        raise InvalidArgumentsError(f'format must be "native" or "dali", not {format!r}')
    if format == "dali" and values:
        raise InvalidArgumentsError("DALI's format has no value index", hint="use the native format")
    return [DALI_SUFFIX] if format == "dali" else [SUFFIX, VALUES_SUFFIX] if values else [SUFFIX]


def writable_stems(folder: str | None, shards: Sequence[Shard], suffix: str) -> list[str]:
    """As `names_in`, but it refuses a place that cannot take a new file, such as an archive."""
    stems = names_in(folder, shards)
    for stem, shard in zip(stems, shards, strict=True):
        name = shard.store.full_name(stem) if folder is None and shard.store.is_remote else stem
        if is_http(name) or not can_have_sidecars(name):
            raise InvalidArgumentsError(
                f"cannot write the index {label(stem + suffix)!r}", hint="name a folder for it"
            )
    return stems


def names_in(folder: str | None, shards: Sequence[Shard]) -> list[str]:
    """The names that the shards would have in a folder of indexes."""
    if folder is None:
        return [shard.name for shard in shards]
    owners: dict[str, str] = {}
    for shard in shards:
        if (owner := owners.setdefault(base_name(shard.name), shard.name)) != shard.name:
            raise InvalidArgumentsError(
                f"{label(owner)!r} and {shard.label!r} cannot have their indexes in one folder"
            )
    folder = folder.rstrip("/") + "/" if is_url(folder) else os.path.join(folder, "")
    return [folder + base_name(shard.name) for shard in shards]


def group_size(options: Options) -> int:
    """How many shards to scan together: enough for every thread, and few enough that a kill loses little."""
    return max(options.threads or 1, 8)


def scan_for_indexes(
    shards: list[Shard], options: Options, counter: ByteCounter, format: str = "native", values: bool = False
) -> list[list[bytes] | Exception]:
    """Each shard's index, with `values` followed by its value index, or why it can have none."""
    identities = (
        for_each_shard(lambda number: identity(shards[number]), shards) if format == "native" else None
    )
    with contextlib.closing(Supplier(shards, options)) as supplier:
        results = _native.build_indexes(shards, identities, values, options, supplier, counter.show)
    counter.finish_part(total_size(shards))
    for number, (shard, result) in enumerate(zip(shards, results, strict=True)):
        now = None if shard.store.is_remote else shard.store.entry(shard.name)
        if now and (now.size, now.stamp) != (shard.size, shard.stamp):
            results[number] = restated(InvalidIndex("the file is being written to"), path=shard.name)
        elif isinstance(result, Exception) and not isinstance(result, ExampleDecodeError | NotTFRecord):
            result.add_note("only a whole file can be indexed; `tfrecord repair` keeps the intact records")
    return results
