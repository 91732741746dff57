"""Reads each dataset of a mix by itself, pass after pass, and merges their rows."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._features.merging import Merger, Piece
from ..._features.stacking import StackingHistory
from ..batch import Batch, batches_of
from ..catalog import Epoch, EpochPart, Gathering, Share
from ..decoding import Decoding
from ..sampler import Sampler
from .passes import Pass, Shares
from .turns import Counts, Turns


class Portion(NamedTuple):
    """A dataset, with its part of what the loader has."""

    number: int
    sampler: Sampler
    decoding: Decoding
    batch_size: int
    window_bytes: int
    threads: int

    @property
    def is_stacked(self) -> bool:
        return self.decoding.starts_stacked(True)

    def gather(self, share: Pass, first: int) -> Gathering:
        """Batches of a share, from its `first` sample on."""
        shuffle = self.sampler.shuffle
        epoch = Epoch(
            parts=[EpochPart(1, 1, self.batch_size, False, 0)],
            shuffle=shuffle,
            shuffle_bytes=self.window_bytes,
            seed=self.sampler.seed,
            number=share.number,
            share=Share(share.between(first, share.size), share.deal.cuts() if shuffle == "blocks" else []),
        )
        return self.sampler.gather_epoch(epoch, self.decoding.delivery(self.is_stacked), self.threads)


class Feeds:
    """The batches of any mix, from the place that `counts` has in the turns."""

    def __init__(
        self,
        portions: Sequence[Portion],
        shares: Sequence[Shares],
        turns: Turns,
        counts: Counts,
        batch_size: int,
        merger: Merger,
    ) -> None:
        self._feeds = [_Feed(portion, own, merger) for portion, own in zip(portions, shares, strict=True)]
        self._turns, self._counts, self._batch_size, self._merger = turns, counts, batch_size, merger

    def read(self) -> Any:
        before = self._counts
        turns, self._counts = self._turns.take(before, self._batch_size)
        needs = zip(self._feeds, before, self._counts, strict=True)
        pieces = [piece for feed, had, has in needs for piece in feed.take(has - had)]
        sources = np.empty_like(turns)
        sources[turns.argsort(kind="stable")] = np.arange(len(pieces)).repeat(
            [own.stop - own.start for own in pieces]
        )
        return self._merger.merge(pieces, sources)

    def close(self) -> None:
        for feed in self._feeds:
            feed.close()


class _Feed:
    """Reads a dataset in batches of its own, and gives out any number of their rows."""

    def __init__(self, portion: Portion, shares: Shares, merger: Merger) -> None:
        self._number, self._merger, self._has_maps = portion.number, merger, bool(portion.decoding.maps)
        share, done = next(shares)
        # A batched map must be given the same batches as if the stream had never stopped.
        self._skipped = done % portion.batch_size
        self._reader = [portion.gather(share, done - self._skipped)]
        """The current pass's. The generator shares the list, since with the feed it would make a cycle."""
        passes = _batches_of_passes(portion, share, shares, self._reader)
        self._batches = portion.decoding.finish_all(passes, portion.threads)
        self._left: Piece | None = None

    def take(self, count: int) -> list[Piece]:
        """The first call reads a batch even for no rows, so that datasets are compared at once."""
        left, pieces = self._left or self._read(), []
        while count:
            values, is_stacked, start, stop = left if left.start < left.stop else self._read()
            end = min(start + count, stop)
            pieces.append(Piece(values, is_stacked, start, end))
            left, count = Piece(values, is_stacked, end, stop), count - (end - start)
        self._left = left
        return pieces

    def close(self) -> None:
        # This lets go of the maps and what they have made ahead.
        self._batches, self._left = self._reader[0].closed(), None

    def _read(self) -> Piece:
        values, is_stacked, origin = next(self._batches)
        piece = Piece(values if is_stacked else list(values), is_stacked, self._skipped, origin.rows)
        self._skipped = 0
        # Without maps, the specs alone decide what a batch is like.
        if self._has_maps or self._left is None:
            self._merger.compare(self._number, piece)
        return piece


def _batches_of_passes(
    portion: Portion, share: Pass, later: Shares, reader: list[Gathering]
) -> Iterator[Batch]:
    sampler, history = portion.sampler, StackingHistory()
    while True:
        with contextlib.closing(reader[0]) as batches:
            yield from batches_of(
                batches, portion.is_stacked, sampler.samples, (sampler.seed, share.number), history
            )
        share, _ = next(later)
        reader[0] = portion.gather(share, 0)
