"""Which dataset gives each of a consumer's samples. `docs/formats.md` specifies it."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ... import _native
from ..._features.arrays import Array
from ..sampler import Consumer

Counts: TypeAlias = Sequence[int]
"""How many turns each dataset has had. Their sum is a place in the sequence of turns."""

_WIDEST_STAGGER = 1 << 16
_MOST_AT_ONCE = 1 << 20


class Turns:
    """The one sequence of datasets that all consumers follow, each from a place of its own."""

    def __init__(self, weights: Sequence[int]) -> None:
        self.weights = weights
        # Consumers are spread over one round of the rarest dataset, so that it does not reach all at once.
        self._stagger = min(-(-sum(weights) // min(weights)), _WIDEST_STAGGER)

    def take(self, counts: Counts, turns: int) -> tuple[Array, Counts]:
        """The datasets of the next turns, and the counts after those."""
        return _native.take_turns(self.weights, counts, turns)

    def skip(self, counts: Counts, turns: int) -> Counts:
        for start in range(0, turns, _MOST_AT_ONCE):
            _, counts = self.take(counts, min(turns - start, _MOST_AT_ONCE))
        return counts

    def of_ranks(self, counts: Counts, consumer: Consumer) -> Array:
        """That worker's counts on every rank, by rank and dataset, when the first consumer has `counts`."""
        ranks, workers = consumer.world_size, consumer.workers
        leads = self._stagger * (np.arange(ranks) * workers + consumer.worker) // (ranks * workers)
        turns, _ = self.take(counts, self._stagger)
        ahead = [np.searchsorted(np.flatnonzero(turns == dataset), leads) for dataset in range(len(counts))]
        return np.add(np.stack(ahead, axis=1), counts)

    def can_reach(self, counts: Counts) -> bool:
        """Whether each count is less than one from its share, as it is at every place."""
        total, place = sum(self.weights), sum(counts)
        return len(counts) == len(self.weights) and all(
            abs(count * total - place * weight) < total
            for count, weight in zip(counts, self.weights, strict=True)
        )
