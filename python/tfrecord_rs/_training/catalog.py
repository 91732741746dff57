"""A dataset's shards and their indexes, which follow it into other processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from .. import _native
from .._errors import InvalidIndex, restated
from .._framing import OVERHEAD
from .._index.files import RECORDS, VALUES, AnyIndex
from .._index.lookup import Candidates, IndexArgument, candidates, find_indexes, get_indexes
from .._options import Options
from .._storage.sources import Shard
from .._storage.supplier import SuppliedReader, Supplier
from .._wording import plural

SHUFFLE_BYTES = 256 << 20


class EpochPart(NamedTuple):
    """A part of an epoch that ran with one set of ranks. A saved state lists them under `legs`."""

    ranks: int
    workers: int
    batch_size: int
    drop_remainder: bool
    steps: int


class Share(NamedTuple):
    """One consumer's part of one pass over a dataset of a mix."""

    places: Sequence[tuple[int, int]]
    """Ranges of places in the pass's order."""
    cuts: Sequence[int]
    """Places that no window crosses, in ascending order. The first and the last enclose the share."""


@dataclass
class Epoch:
    """Which batches to gather, as the native module takes it."""

    parts: Sequence[EpochPart]
    shuffle: str = "none"
    shuffle_bytes: int = SHUFFLE_BYTES
    seed: int = 0
    number: int = 0
    rank: int = 0
    worker: int = 0
    is_padded: bool = False
    share: Share | None = None

    @classmethod
    def in_order(cls, batch_size: int, window_bytes: int) -> "Epoch":
        return cls([EpochPart(1, 1, batch_size, False, 0)], shuffle_bytes=window_bytes)


class Catalog:
    """Numbers the records of some shards through.

    Args:
        listed: Each shard's number of records, where a listing gives it. An index is then fetched or
            built only once it is needed, or at once if the shard's size makes its number doubtful.
    """

    def __init__(
        self, shards: list[Shard], index: IndexArgument, options: Options, listed: list[int] | None = None
    ) -> None:
        self.shards, self.options = shards, options
        self._is_listed = listed is not None
        self._candidates = candidates(index, shards, options)
        self._native: _native.Catalog | None = None
        self._address: str | None = None
        """Where the indexes are in memory, if processes can share them."""
        self._value_indexes: dict[int, _native.ValueIndex | None] = {}
        """Those that have been looked for, by shard."""
        if listed is None:
            indexes = get_indexes(RECORDS, shards, self._candidates, options)
            self.counts = [index.records for index in indexes]
            self._native = self._open(indexes)
        else:
            self.counts = listed
            # A wrong count would hide a shard, or take memory for records that no file of this size holds.
            pairs = enumerate(zip(shards, listed, strict=True))
            self._indexes([number for number, (shard, count) in pairs if not _could_hold(shard, count)])

    @property
    def native(self) -> _native.Catalog:
        return self._native or self._reopen()

    def require(self, shards: Sequence[int]) -> None:
        """See that these shards have their indexes."""
        if self._is_listed and (missing := [shard for shard in shards if self.native.codec(shard) is None]):
            address = self.native.load(missing, self._indexes(missing), self._address)
            self._address = address if len(missing) > 1 else self._address

    def require_values(self, shards: Sequence[int]) -> list[_native.ValueIndex | None]:
        """See that these shards have both indexes. Returns every shard's value index, where it has one."""
        self._reopen()
        if missing := [shard for shard in shards if not self._value_indexes.get(shard)]:
            indexes = get_indexes(VALUES, *self._places(missing), self.options)
            self._value_indexes.update(zip(missing, self._checked(missing, indexes), strict=True))
        # The pass that builds a value index has left the other in the cache.
        self.require(shards)
        return list(map(self._value_indexes.get, range(len(self.shards))))

    def have_plain_values(self, shards: Sequence[int]) -> bool:
        """Whether these shards are uncompressed and have value indexes. None is built."""
        # Most datasets have none, and the first shard tells that.
        for some in (shards[:1], shards):
            if unknown := [shard for shard in some if shard not in self._value_indexes]:
                found = find_indexes(VALUES, *self._places(unknown), self.options, [])
                for shard, index in zip(unknown, found, strict=True):
                    self._value_indexes[shard] = index and self._checked([shard], [index])[0]
            if not all(index and index.codec == "none" for index in map(self._value_indexes.get, some)):
                return False
        return True

    def is_plain(self, shards: Sequence[int]) -> bool:
        return all(self.native.codec(shard) in ("none", None) for shard in shards)

    def is_local(self, shards: Sequence[int]) -> bool:
        return all(self.shards[shard].is_local for shard in shards)

    def gather(
        self,
        selection: _native.Selection,
        delivery: _native.Delivery,
        epoch: Epoch | None = None,
        threads: int | None = None,
    ) -> "Gathering":
        """Batches of a selection: those of an epoch, or else just one."""
        options = self.options if threads is None else self.options.replace(threads=threads)
        # In a new process this lists the shards afresh, so it comes before they are taken.
        native = self.native
        return Gathering(native, self.shards, selection, epoch, options, delivery)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_native": None, "_value_indexes": {}}

    def _reopen(self) -> _native.Catalog:
        """In a new process the shards are listed afresh, and their indexes found again."""
        if self._native is None:
            self.shards = list(map(_afresh, self.shards))
            self._native = self._open(None if self._is_listed else self._indexes(range(len(self.shards))))
        return self._native

    def _open(self, indexes: list[_native.Index] | None) -> _native.Catalog:
        sizes = [shard.size or 0 for shard in self.shards]
        native = _native.Catalog(self.shards, sizes, self.counts, self._is_listed, self.options)
        if indexes is not None:
            self._address = native.load(range(len(indexes)), indexes, self._address)
        return native

    def _indexes(self, numbers: Sequence[int]) -> list[_native.Index]:
        return self._checked(numbers, get_indexes(RECORDS, *self._places(numbers), self.options))

    def _places(self, numbers: Sequence[int]) -> tuple[list[Shard], list[Candidates]]:
        return [self.shards[number] for number in numbers], [self._candidates[number] for number in numbers]

    def _checked(self, numbers: Sequence[int], indexes: list[AnyIndex]) -> list[AnyIndex]:
        for number, index in zip(numbers, indexes, strict=True):
            if index.records != self.counts[number]:
                expected = "that are listed for it" if self._is_listed else "that it had when it was opened"
                found = plural(index.records, "record")
                problem = f"the file has {found}, not the {self.counts[number]:,} {expected}"
                raise restated(InvalidIndex(problem), path=self.shards[number].label)
        return indexes


class Gathering(SuppliedReader):
    """The native reader, over some batches of a selection."""

    def __init__(
        self,
        catalog: _native.Catalog,
        shards: list[Shard],
        selection: _native.Selection,
        epoch: Epoch | None,
        options: Options,
        delivery: _native.Delivery,
    ) -> None:
        self._supplier = Supplier(shards, options)
        self.schedule = self._gather(catalog, selection, epoch, options, delivery)

    def closed(self) -> Self:
        """Closes it. From then on it can stand in for any iterator, since it only ever raises."""
        self.close()
        return self


def _could_hold(shard: Shard, count: int) -> bool:
    """Whether the shard could have this many records, if it is not compressed."""
    return 0 < count * OVERHEAD <= shard.size if shard.size else count == 0


def _afresh(shard: Shard) -> Shard:
    """A local shard as it is now, which may be on another machine."""
    if shard.store.is_remote:
        return shard
    entry = shard.store.entry(shard.name)
    if entry.size != shard.size:
        problem = f"the file has gone from {shard.size} to {entry.size} bytes since the dataset was opened"
        raise restated(InvalidIndex(problem), path=shard.name)
    return Shard(shard.name, entry.size, stamp=entry.stamp)
