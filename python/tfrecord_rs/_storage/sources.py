"""Turns a source into the files to read."""

import contextlib
import errno
import glob
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from .. import _native
from .._errors import InvalidArgumentsError, warn
from .._keywords import explains_keywords
from .opening import stores_of
from .shard_names import ShardSet, natural_key, rival_sets, shard_sets
from .stores import LOCAL, Entry, Store
from .streams import Stream
from .urls import Chain, is_http, is_url, label

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

# Windows marks a download in a stream of the file, which becomes a file of its own when copied to Linux.
_DOWNLOAD_MARK = ":zone.identifier"
_INDEX_SUFFIXES = (".idx", ".index", ".tfindex", ".tfrindex", ".tfrvalues")
SIDECAR_SUFFIXES = (*_INDEX_SUFFIXES, ".json", ".txt", ".md", ".crc", _DOWNLOAD_MARK)
_HIDDEN = (".", "_")
_SEPARATORS = re.compile(r"[/\\]+" if os.sep == "\\" else "/+")
# A stray name such as `x-1-of-20240101` must not list millions of missing shards.
_MOST_MISSING = 100_000


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


Source: TypeAlias = Path | Readable | Iterable[Path | Readable]
"""A path or URL, a glob, a directory, `name@N[.ext]`, a binary file object, or a list of these."""


class Shard(NamedTuple):
    """One file to read: a regular local one, a remote one, a file object, or else a named pipe."""

    name: str
    size: int | None
    """`None` unless it is known without reading."""
    store: Store = LOCAL
    stream: Stream | None = None
    stamp: int = 0
    """As for an `Entry`."""
    may_grow: bool = False
    """Whether bytes after `size` are no fault, as in a log that is still being written."""

    @property
    def label(self) -> str:
        """What messages and reports call it."""
        return label(self.name)

    @property
    def fixed_size(self) -> int | None:
        return None if self.may_grow else self.size

    @property
    def is_local(self) -> bool:
        """Whether the native threads can read it by themselves."""
        return self.size is not None and not self.store.is_remote

    @property
    def is_live(self) -> bool:
        """Whether it can be read only once, and may keep a reader waiting."""
        if self.stream is not None:
            return not self.stream.is_seekable
        return self.size is None and not self.store.is_remote

    def open(self) -> IO[bytes]:
        """Its stored bytes, unless it is a file object."""
        return self.store.open(self.name, self.size)

    def read_range(self, start: int, end: int) -> bytes:
        return self.store.read_range(self.name, start, end, self.fixed_size)


class Listing(NamedTuple):
    shards: list[Shard]
    missing: list[str]
    """The holes in the numbering of what directories and globs matched."""
    folders: list[str]
    """Those that they matched, and that were not searched."""


class Resolved(list[str | Readable]):
    """The names of shards that have been found already. As a source, they are not looked up again."""

    def __init__(self, shards: list[Shard]) -> None:
        super().__init__(shard.name for shard in shards)
        self.shards = shards


@explains_keywords
def list_files(source: Source, *, storage_options: Mapping[str, Any] | None = None) -> list[str]:
    """Return the files that a source stands for, in the order in which they are read.

    A list keeps its order. The files of a folder or a glob are sorted naturally, so `part-2` comes before
    `part-10`. Hidden files, indexes and files such as `README.md` are left out of those.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Raises:
        FileNotFoundError: Nothing matches, or a shard of `name@N` is missing.

    Examples:
        >>> tfr.ShardedWriter("data", shards=2).close()
        >>> tfr.list_files("data@2.tfrecord")
        ['data-00000-of-00002.tfrecord', 'data-00001-of-00002.tfrecord']
    """
    return [shard.name for shard in resolve(source, storage_options or {}).shards]


def resolve(source: Source, storage_options: Mapping[str, Any]) -> Listing:
    if isinstance(source, Resolved):
        return Listing(list(source.shards), [], [])
    items = list(flatten(source))
    if not items:
        raise FileNotFoundError(errno.ENOENT, "the list of sources is empty")
    names = [item for item in items if isinstance(item, str)]
    stores = stores_of(names, storage_options)
    listing = Listing([], [], [])
    for item in items:
        if isinstance(item, str):
            entries = _expand(store := stores[item], item, listing)
            listing.shards.extend(
                Shard(entry.name, entry.size, store, stamp=entry.stamp) for entry in entries
            )
        else:
            listing.shards.append(Shard(name_of(item), None, stream=Stream(item)))
    # A shell may have made the list from a glob. Parts of sets, though, were most likely picked by hand.
    named = shard_sets(sorted({shard.name for shard in listing.shards}.intersection(names)))
    _warn_of_rivals({one: numbers for one, numbers in named.items() if len(numbers) == one.count})
    return listing


def glob_matches(store: Store, name: str) -> list[Entry]:
    """The files and folders that `name` matches, in order, or none if it is not a glob."""
    if not _has_wildcards(name):
        return []
    with contextlib.suppress(OSError):
        store.entry(name)
        return []
    return sorted(_matches(store, name), key=lambda entry: natural_key(entry.name))


def total_size(shards: Iterable[Shard]) -> int | None:
    """The stored bytes, if all are known."""
    sizes = [shard.size for shard in shards]
    return None if None in sizes else sum(filter(None, sizes))


def rereadable(shards: list[Shard]) -> list[Shard]:
    """The same shards, if they can be read again, under names that hold in any working directory."""
    for shard in shards:
        if shard.stream or shard.is_live:
            raise InvalidArgumentsError(
                f"this may read {shard.label!r} more than once, so it needs a file or URL",
                hint="save it as a file",
            )
    return [shard._replace(name=absolute(shard.name)) for shard in shards]


def as_name(path: Path) -> str:
    name = os.fsdecode(path)
    if not name.startswith("file://"):
        first, *rest = _SEPARATORS.split(name, 1)
        is_home = first == "~" or (first.startswith("~") and rest)
        return os.path.expanduser(name) if is_home and not os.path.lexists(first) else name
    import urllib.parse

    # fsspec's file URLs are plain paths, and pathlib's are percent-encoded.
    name = name.removeprefix("file://")
    if os.path.splitdrive(name[1:])[0].endswith(":"):
        name = name[1:]
    return name if os.path.exists(name) else urllib.parse.unquote(name, errors="surrogateescape")


def absolute(name: str) -> str:
    return name if is_url(name) or os.path.isabs(name) else os.path.join(os.getcwd(), name)


def name_of(file: object) -> str:
    name = getattr(file, "name", None) or getattr(file, "path", None)
    return label(os.fsdecode(name)) if isinstance(name, str | bytes) else f"<{type(file).__name__}>"


class OpenedData:
    """The base of datasets and mixes, whose samples must not be taken for a list of paths."""


def flatten(source: Source) -> Iterator[str | Readable]:
    if isinstance(source, str | bytes | os.PathLike) and not isinstance(source, io.IOBase):
        if "\0" in as_name(source):
            raise InvalidArgumentsError(
                "the source is not a path", hint="to read data in memory, use io.BytesIO"
            )
        yield as_name(source)
    elif isinstance(source, io.TextIOBase):
        raise InvalidArgumentsError(f"{name_of(source)!r} is open as text", hint="open it in binary mode")
    elif isinstance(source, Readable):
        yield source
    elif isinstance(source, OpenedData):
        raise InvalidArgumentsError(
            f"a {type(source).__name__} cannot stand where paths, URLs or files are expected",
            hint="to draw on several datasets, give Mix(datasets, weights) to a Loader or a BatchDataset",
        )
    elif isinstance(source, set | frozenset):
        yield from flatten(sorted(source, key=lambda item: natural_key(str(item))))
    elif isinstance(source, Iterable):
        for item in source:
            yield from flatten(item)
    else:
        raise InvalidArgumentsError(
            f"a source is a path, a URL, a binary file object or a list of these, not {type(source).__name__}"
        )


def _expand(store: Store, name: str, listing: Listing) -> list[Entry]:
    try:
        entry = store.entry(name)
    except OSError as error:
        # Windows finds `*` invalid in a name, and a bucket that may not be listed forbids what is absent.
        if error.errno not in (errno.ENOENT, errno.EINVAL, errno.EACCES if store.is_remote else errno.ENOENT):
            raise
        if shard_set := ShardSet.from_shorthand(name):
            return store.entries(shard_set.names())
        if not _has_wildcards(name):
            # A writer takes a prefix, so a reader is often given the same.
            if not store.is_remote and _matches(store, f"{name}-[0-9]*-of-[0-9]*"):
                advice = f"{error.strerror} (add -* to read the shards that have this prefix)"
                raise FileNotFoundError(errno.ENOENT, advice, name) from None
            raise
        entries = _select(store, name, _matches(store, name), listing)
        _warn_of_rivals(shard_sets(entry.name for entry in entries))
        return entries
    if not entry.is_folder:
        return [entry]
    found = [child for child in store.children(name) if not base_name(child.name).startswith(_HIDDEN)]
    entries = _select(store, name, found, listing)
    if len(sets := shard_sets(entry.name for entry in entries)) > 1:
        names = ", ".join(base_name(str(shard_set)) for shard_set in itertools.islice(sets, 4))
        warn(
            _native.printable(
                f"{label(name)} mixes {len(sets)} sets of shards ({names}); pick one with a glob"
            )
        )
    return entries


def _has_wildcards(name: str) -> bool:
    link = Chain.of(name).link if is_url(name) else name
    # Neither the address of a web server nor a query is a pattern.
    return glob.has_magic(link.partition("?")[0].split("/", 3)[-1] if is_http(link) else link)


def _matches(store: Store, pattern: str) -> list[Entry]:
    return [entry for entry in store.matches(pattern) if not _is_hidden_from(pattern, entry.name)]


def _warn_of_rivals(sets: dict[ShardSet, set[int]]) -> None:
    if rivals := rival_sets(sets):
        warn(
            _native.printable(
                f"both {label(str(rivals[0]))} and {base_name(label(str(rivals[1])))} are read, so records "
                "may come twice; pick one set of shards with a narrower glob"
            )
        )


def _select(store: Store, source: str, found: list[Entry], listing: Listing) -> list[Entry]:
    """The data files among what a directory or glob holds, in order, with holes noted."""
    files = [entry for entry in found if not entry.is_folder and not is_sidecar(store, entry)]
    if not files:
        has_folders = "**" not in source and any(entry.is_folder for entry in found)
        hint = " (directories are not searched recursively; a glob with ** is)" if has_folders else ""
        raise FileNotFoundError(errno.ENOENT, f"no TFRecord files found{hint}", label(source))
    searched = {os.path.dirname(entry.name) for entry in found}
    listing.folders.extend(entry.name for entry in found if entry.is_folder and entry.name not in searched)
    files.sort(key=lambda entry: natural_key(entry.name))
    for shard_set, numbers in shard_sets(entry.name for entry in files).items():
        if holes := _holes(store, shard_set, numbers):
            listing.missing.extend(map(label, holes))
            first = f"the first is {base_name(holes[0])}"
            warn(
                _native.printable(f"{len(holes)} of the shards {label(str(shard_set))} are missing; {first}")
            )
    unsized = iter(store.entries(entry.name for entry in files if entry.size is None))
    return [entry if entry.size is not None else next(unsized) for entry in files]


def _holes(store: Store, shard_set: ShardSet, numbers: set[int]) -> list[str]:
    """A glob that picks some shards of a whole set has no holes."""
    if next(shard_set.absent(numbers), None) is None:
        return []
    siblings = store.children(os.path.dirname(shard_set.name(0)) or os.curdir)
    present = {base_name(entry.name) for entry in siblings}
    absent = (name for name in shard_set.absent(numbers) if base_name(name) not in present)
    return list(itertools.islice(absent, _MOST_MISSING))


def _is_hidden_from(pattern: str, name: str) -> bool:
    """Whether a wildcard reached a hidden file or folder, such as Spark's `_temporary`."""
    spelled_out = sum(part.startswith(_HIDDEN) for part in _SEPARATORS.split(pattern) if part != os.curdir)
    return (
        sum(part.startswith(_HIDDEN) for part in _SEPARATORS.split(name) if part != os.curdir) > spelled_out
    )


def is_sidecar(store: Store, entry: Entry) -> bool:
    if not entry.name.lower().endswith(SIDECAR_SUFFIXES):
        return False
    return not entry.size or _native.detect_codec(store.head(entry.name, 512)) is None


def base_name(name: str) -> str:
    # A signed URL's query changes from one day to the next.
    return _SEPARATORS.split(name.partition("?")[0] if is_http(name) else name)[-1]
