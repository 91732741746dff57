"""Deals one dataset's passes out to workers and ranks, by arithmetic alone. `docs/formats.md` specifies it.

Samples are dealt in turn, first to workers and then to ranks. That only decides how many of each pass a
consumer gets. It then takes that many adjacent places, so that the block shuffle reads few files.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

Places: TypeAlias = list[tuple[int, int]]
"""Ranges of places in the order of one pass."""


class Deal(NamedTuple):
    """How a pass was first divided among ranks. That fixes its windows, whoever reads the rest."""

    start: int
    """The first of the worker's places."""
    turns: range
    ranks: int

    def cuts(self) -> list[int]:
        return sorted(
            {self.start + _share_start(self.turns, rank, self.ranks) for rank in range(self.ranks + 1)}
        )


class Pass(NamedTuple):
    """Some places of a pass."""

    number: int
    places: Places
    deal: Deal

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.places)

    def between(self, first: int, last: int) -> Places:
        """Its places from the `first` of them up to the `last`."""
        chosen = []
        for start, stop in self.places:
            if max(first, 0) < min(last, stop - start):
                chosen.append((start + max(first, 0), min(start + last, stop)))
            first, last = first - (stop - start), last - (stop - start)
        return chosen


Shares: TypeAlias = Iterator[tuple[Pass, int]]
"""A consumer's share of each pass over a dataset, and how many samples of that share it has had."""


class Remainder(NamedTuple):
    """What one worker of all ranks has left of a dataset. Its samples have the turns 0, 1, 2 and so on."""

    samples: int
    """Those in a whole pass."""
    worker: int
    workers: int
    begun: Sequence[Pass] = ()
    fresh: int = 0
    """The first pass that has not been begun."""

    def shares(self, rank: int, ranks: int, had: int) -> Shares:
        """A rank's share of each pass once it has had some samples, and how many of the share those were."""
        while True:
            whole, turns = self._pass_with(rank + had * ranks, ranks)
            first, last = _share_start(turns, rank, ranks), _share_start(turns, rank + 1, ranks)
            done = had - _turns_below(turns.start, rank, ranks)
            yield whole._replace(places=whole.between(first, last)), done
            had += last - first - done

    def after(self, had: Sequence[int]) -> "Remainder":
        """What is left when each rank has had so many samples."""
        ranks = len(had)
        next_turns = [rank + count * ranks for rank, count in enumerate(had)]
        turn, end = min(next_turns), max(max(next_turns) - ranks + 1, sum(whole.size for whole in self.begun))
        begun: list[Pass] = []
        while True:
            whole, turns = self._pass_with(turn, ranks)
            if turns.start >= end:
                return self._replace(begun=begun, fresh=whole.number)
            places: Places = []
            for rank, count in enumerate(had):
                first, last = _share_start(turns, rank, ranks), _share_start(turns, rank + 1, ranks)
                first += max(count - _turns_below(turns.start, rank, ranks), 0)
                places += whole.between(first, last) if first < last else []
            if places:
                begun.append(whole._replace(places=places))
            turn = turns.stop

    def _pass_with(self, turn: int, ranks: int) -> tuple[Pass, range]:
        """What is left of the pass that has a turn, and all its turns."""
        start = 0
        for whole in self.begun:
            if turn < start + whole.size:
                return whole, range(start, start + whole.size)
            start += whole.size
        samples, worker, workers = self.samples, self.worker, self.workers
        # From here on, a turn is one of the worker's own among those of all workers, less this shift.
        shift = _turns_below(self.fresh * samples, worker, workers) - start
        number = (worker + (turn + shift) * workers) // samples
        everyone = range(number * samples, (number + 1) * samples)
        first, last = (_share_start(everyone, own, workers) for own in (worker, worker + 1))
        start = _turns_below(everyone.start, worker, workers) - shift
        turns = range(start, start + last - first)
        return Pass(number, [(first, last)], Deal(first, turns, ranks)), turns


def _turns_below(end: int, taker: int, takers: int) -> int:
    """How many of the turns before `end` fall to one of those who take them in rotation."""
    return (end - taker + takers - 1) // takers


def _share_start(turns: range, taker: int, takers: int) -> int:
    """How many of `turns` fall to the takers before this one."""
    (rounds_before, odd_before), (rounds, odd) = divmod(turns.start, takers), divmod(turns.stop, takers)
    return (rounds - rounds_before) * taker + min(odd, taker) - min(odd_before, taker)
