"""Shuffled, resumable batches for training."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

from .._features.schema import Features
from .._index.lookup import IndexArgument
from .._options import AccessOptions, count
from .._storage.sources import Source
from .catalog import SHUFFLE_BYTES
from .dataset import Dataset
from .epochs import Pass, Place, Plan, Progress, Shuffle, seat_of


class Loader:
    """Gives one epoch of batches an iteration, gathered and decoded ahead on its own threads.

    Every record comes once an epoch, on one rank, and every rank gets the same number of batches.
    The order depends only on the files and these arguments.

    Args:
        source_or_dataset: A `Dataset`, or the source of one.
        features: A spec for each name, or a list of names whose specs are inferred. Without it a batch
            is a list of `bytes`.
        batch_size: The records in one rank's batch. The last two of an epoch may have fewer.
        shuffle: `"full"` permutes all records. `"blocks"` permutes stretches of files and mixes those
            in a window. `True` is `"full"` for plain local files, and otherwise `"blocks"`.
        seed: The same on every rank.
        drop_remainder: Leave out what does not fill a batch on every rank.
        shuffle_bytes: The size of the window. Up to twice as much is in memory.
        index: As for `Dataset`.
        **options: As for `Dataset`.
    """

    _start: Place
    """Where the next iteration starts."""
    _progress: Progress

    def __init__(
        self,
        source_or_dataset: Source | Dataset,
        features: Features | Iterable[str] | None = None,
        *,
        batch_size: int,
        shuffle: Shuffle = True,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_remainder: bool = False,
        shuffle_bytes: int = SHUFFLE_BYTES,
        index: IndexArgument = "auto",
        **options: Unpack[AccessOptions],
    ) -> None:
        self._seat = seat_of(rank, world_size)
        self._plan = Plan(
            source_or_dataset,
            features,
            None,
            index,
            options,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_remainder=drop_remainder,
            shuffle_bytes=shuffle_bytes,
        )
        self._steps = self._plan.steps(self._seat.world_size)
        self._go_to(Place())

    def __len__(self) -> int:
        """The batches that each rank gets in a whole epoch."""
        return self._steps

    def __iter__(self) -> Iterator[Any]:
        """Go through the epoch: from a state that was just loaded, or else from its start."""
        self._plan.warn_if_empty(self._seat)
        batches = _Iteration(self)
        self._start, self._progress = Place(self._start.epoch), batches.progress
        return batches

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next. An iteration that runs to its end advances it."""
        return self._start.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A loaded state keeps its position if the epoch is its own."""
        epoch = count("epoch", epoch, 0)
        if epoch != self._start.epoch:
            self._go_to(Place(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch delivered, as a small dict that JSON can hold."""
        return self._plan.save(self._progress.place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a state, which may be another rank's or another world size's."""
        place = self._plan.load(state)
        # A state that cannot be gone on from should fail here, not in the training loop.
        with contextlib.closing(Pass(self._plan, place, self._seat)):
            self._go_to(place)

    def _go_to(self, place: Place) -> None:
        self._start, self._progress = place, Progress(place)


class _Iteration(Pass):
    """Moves its loader along, until something else does. Dropping it stops its threads."""

    def __init__(self, loader: Loader) -> None:
        super().__init__(loader._plan, loader._start, loader._seat)
        self._loader = loader

    def _note_end(self) -> None:
        if self._loader._progress is self.progress:
            self._loader._go_to(Place(self._loader.epoch + 1))
