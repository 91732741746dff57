"""Supplies the native reader with the bytes of shards that its own threads cannot read."""

import functools
import itertools
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from .. import _native
from .._options import Options
from .opening import is_remote
from .sources import Shard
from .streams import OpenedStream

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .remote.store import RemoteStore

Part: TypeAlias = tuple[int, int, int]
"""A shard, and where some of its stored bytes start and end."""

RANGE_SIZE = 8 << 20
# What may be under way or waiting, beyond one range for each shard that is being read.
_MOST_BYTES = 96 << 20
_MOST_REQUESTS = 256
# A reader that resumes reads a shard's start only to learn its codec, and then jumps.
_MOST_REQUESTS_EACH = 16


@dataclass
class _Room:
    """What a reader may still request. Its ranges take from it, and give back what is done with."""

    bytes: int
    requests: int

    def holds(self, size: int) -> bool:
        return self.bytes >= size and self.requests > 0


class Ranges:
    """One remote object or a part of it, as consecutive ranges that are fetched ahead of the reader."""

    def __init__(self, store: "RemoteStore", shard: Shard, start: int, end: int, room: _Room) -> None:
        self._store = store
        self._request = functools.partial(store.request_range, shard.name, size=shard.fixed_size)
        self.pending: deque[tuple[int, int, Future[list[bytes]]]] = deque()
        self._next, self._end, self._room = start, end, room

    @property
    def has_more(self) -> bool:
        return self._next < self._end

    @property
    def wants_more(self) -> bool:
        return self.has_more and len(self.pending) < _MOST_REQUESTS_EACH

    def go_to(self, offset: int) -> None:
        while self.pending and not self.pending[0][0] <= offset < self.pending[0][1]:
            self._drop_first()
        # A range that was requested ahead may have failed in an outage that has passed since.
        if self.pending and self.pending[0][2].done() and self.pending[0][2].exception():
            self.close()
        if not self.pending:
            self._next = offset

    def request(self, size: int) -> None:
        start, end = self._next, min(self._next + size, self._end)
        self.pending.append((start, end, self._request(start, end)))
        self._next = end
        self._room.bytes -= end - start
        self._room.requests -= 1

    def read(self, offset: int) -> list[bytes]:
        if not self.pending:
            return []
        start, _, future = self.pending[0]
        pieces = self._store.wait_for(future)
        return pieces if offset == start else [b"".join(pieces)[offset - start :]]

    def close(self) -> None:
        while self.pending:
            self._drop_first()

    def _drop_first(self) -> None:
        start, end, future = self.pending.popleft()
        future.cancel()
        self._room.bytes += end - start
        self._room.requests += 1


class Supplier:
    """Each of a reader's lanes has a number, and reads the shard of that number or else a part of any."""

    def __init__(self, shards: list[Shard], options: Options) -> None:
        self._shards = shards
        self._range_size = options.buffer_size or RANGE_SIZE
        self._room = _Room(_MOST_BYTES, _MOST_REQUESTS if options.reads_ahead else 0)
        self._open: dict[int, Ranges | OpenedStream] = {}
        self._active: list[int] = []
        self._newest = 0
        """The highest lane that has been opened."""

    def read(self, lane: int, offset: int, active: list[int], parts: dict[int, Part] | None) -> list[bytes]:
        """Some bytes of a lane from `offset` on, in pieces, or none at its end.

        `parts` has the open lanes, in order.
        """
        self._parts = parts
        if (stream := self._extent(lane)[0].stream) is not None:
            return [stream.read(offset)]
        if active != self._active:
            self._close_passed(active)
        source = self._source(lane)
        if not isinstance(source, Ranges):
            return [source.read(offset)]
        size = min(self._range_size, max(_MOST_BYTES // (2 * len(active)), 1 << 18))
        source.go_to(offset)
        if source.has_more and not source.pending:
            source.request(size)
        self._read_ahead(active, size)
        return source.read(offset)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
        self._active, self._newest = [], 0

    def _close_passed(self, active: list[int]) -> None:
        """Hundreds may be open, so it looks only at those that the reader may just have left."""
        last = max(active)
        passed = range(max(self._active, default=0), min(last, self._newest + 1))
        for lane in itertools.chain(self._active, passed):
            if lane < last and lane not in active and (source := self._open.pop(lane, None)):
                source.close()
        self._active = [*active, *(lane for lane in self._active if lane > last)]

    def _extent(self, lane: int) -> tuple[Shard, int, int]:
        """A lane's shard, and where its stored bytes start and end."""
        if self._parts is None:
            return self._shards[lane], 0, self._shards[lane].size or 0
        shard, start, end = self._parts[lane]
        return self._shards[shard], start, end

    def _source(self, lane: int) -> Ranges | OpenedStream:
        if lane not in self._open:
            shard, start, end = self._extent(lane)
            name, size, store = shard.name, shard.size, shard.store
            if not is_remote(store):
                self._open[lane] = OpenedStream(functools.partial(open, name, "rb", buffering=0))
            elif size is not None and (size <= self._range_size or store.serves_ranges(name)):
                self._open[lane] = Ranges(store, shard, start, end, self._room)
            else:
                self._open[lane] = store.download(name, size)
            self._newest = max(self._newest, lane)
        return self._open[lane]

    def _read_ahead(self, active: list[int], size: int) -> None:
        """Request evenly for the shards being read, and then for those that follow, while there is room."""
        # Shards are taken up in order, so those before the last one opened have had their share.
        room, first = self._room, max(max(active) + 1, self._newest)
        known = range(len(self._shards)) if self._parts is None else self._parts
        following = ([lane] for lane in range(first, max(active) + 1 + _MOST_REQUESTS) if lane in known)
        for group in itertools.chain([active], following):
            if not room.holds(size):
                return
            sources = [ranges for lane in group if (ranges := self._ranges_ahead(lane))]
            while room.holds(size) and (sources := [one for one in sources if one.wants_more]):
                min(sources, key=lambda source: len(source.pending)).request(size)

    def _ranges_ahead(self, lane: int) -> Ranges | None:
        try:
            source = self._source(lane) if self._extent(lane)[0].store.is_remote else None
        except OSError:
            # It is that shard's failure, and will come again in its turn.
            return None
        return source if isinstance(source, Ranges) else None


class SuppliedReader(_native.Reader):
    """A native reader, with the supplier that it calls on."""

    _supplier: Supplier

    def close(self) -> None:
        """Stop the threads and close the files. A state can still be saved."""
        if self._close():
            self._release()

    def _release(self) -> None:
        self._supplier.close()
