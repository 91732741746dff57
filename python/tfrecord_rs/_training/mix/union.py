"""Reads datasets that are alike as if they were one, so that their rows need no merging.

It gives the same batches as `Feeds`, for less: one pipeline decodes each sample straight into its place.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex

from ... import _native
from ..._errors import ConversionError
from ..batch import batches_of
from ..catalog import SHUFFLE_BYTES, Epoch, Gathering
from ..decoding import Decoding
from ..sampler import Sampler
from .passes import Places, Shares
from .turns import Counts, Turns

# The samples are listed a stretch at a time, while the caller waits. A stretch grows until it has about so
# many samples, or until it would have so many passes, each of which has its cost in Python.
_LEAST_BATCHES = 4
_GROWTH = 4
_MOST_SAMPLES = 1 << 17
_MOST_PASSES = 1024


class PassPart(NamedTuple):
    """Some places of a pass, as the native module takes them."""

    seed: int
    number: int
    places: Places


class Union:
    """Numbers the shards and the samples of some datasets through."""

    def __init__(self, native: _native.Union, samplers: Sequence[Sampler], decoding: Decoding) -> None:
        self.native, self.samplers, self.decoding = native, samplers, decoding
        self.shards = [shard for sampler in samplers for shard in sampler.samples.catalog.shards]

    @classmethod
    def of(cls, samplers: Sequence[Sampler], decodings: Sequence[Decoding]) -> Self | None:
        """`None` if they differ, or if it is faster to read each one's samples in runs or windows."""
        if not all(map(decodings[0].is_like, decodings)) or any(own.shuffle != "full" for own in samplers):
            return None
        for sampler in samplers:
            sampler.require_indexes()
        native = _native.Union.of([(own.samples.catalog.native, own.selection) for own in samplers])
        return None if native is None else cls(native, samplers, decodings[0])


class UnionReader:
    """The batches of a mix of a union's datasets, from the place that `counts` has in the turns."""

    def __init__(
        self,
        union: Union,
        shares: Sequence[Shares],
        turns: Turns,
        counts: Counts,
        batch_size: int,
        threads: int,
    ) -> None:
        self._decoding, self._batch_size = union.decoding, batch_size
        self._options = union.samplers[0].samples.catalog.options.replace(threads=threads)
        self._stretches = _stretches(union, shares, turns, counts, batch_size)
        self._start_stretch()

    def read(self) -> Any:
        if (batch := next(self._batches, None)) is None:
            self._reader.close()
            self._start_stretch()
            batch = next(self._batches)
        return self._decoding.finish(batch).values

    def close(self) -> None:
        self._reader.close()

    def _start_stretch(self) -> None:
        stretch = next(self._stretches)
        union, epoch = stretch.union, Epoch.in_order(self._batch_size, SHUFFLE_BYTES)
        delivery = self._decoding.delivery(True)
        self._reader = Gathering(
            union.native.catalog, union.shards, stretch.selection, epoch, self._options, delivery
        )
        self._batches = batches_of(self._reader, True, stretch)


class _Stretch:
    """The samples of some consecutive batches."""

    def __init__(self, union: Union, selection: _native.Selection) -> None:
        self.union, self.selection, self.noun = union, selection, union.samplers[0].samples.noun

    def place(self, index: SupportsIndex) -> tuple[str, int, int | None]:
        first = self.selection.first_record(operator.index(index))
        shard, record, offset = self.union.native.catalog.locate(first)
        return self.union.shards[shard].name, record, offset

    def trace(self, error: ConversionError) -> None:
        for sampler in self.union.samplers:
            sampler.samples.trace(error)


def _stretches(
    union: Union, shares: Sequence[Shares], turns: Turns, counts: Counts, batch_size: int
) -> Iterator[_Stretch]:
    cursors = [_Cursor(sampler.seed, own) for sampler, own in zip(union.samplers, shares, strict=True)]
    batches, most = _LEAST_BATCHES, max(_MOST_SAMPLES // batch_size, _LEAST_BATCHES)
    while True:
        order, after = turns.take(counts, batches * batch_size)
        passes = [own.take(has - had) for own, had, has in zip(cursors, counts, after, strict=True)]
        yield _Stretch(union, union.native.select(order, passes))
        counts, new_passes = after, sum(len(own[1:]) for own in passes)
        if _GROWTH * new_passes <= _MOST_PASSES:
            batches = min(_GROWTH * batches, most)


class _Cursor:
    """How far a consumer has got in its shares of one dataset."""

    def __init__(self, seed: int, shares: Shares) -> None:
        self._seed, self._shares = seed, shares
        self._share, self._done = next(shares)

    def take(self, count: int) -> list[PassPart]:
        """The next samples, pass by pass."""
        passes = []
        while count:
            if self._done == self._share.size:
                self._share, self._done = next(self._shares)
            end = min(self._done + count, self._share.size)
            passes.append(PassPart(self._seed, self._share.number, self._share.between(self._done, end)))
            self._done, count = end, count - (end - self._done)
        return passes
