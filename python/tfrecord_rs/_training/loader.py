"""Shuffled, resumable batches for training."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Unpack

from .._features.schema import Features
from .._index.lookup import IndexArgument
from .._options import AccessOptions, integer
from .._storage.sources import Source
from .catalog import SHUFFLE_BYTES
from .dataset import Dataset
from .iterator import Progress
from .loop import EpochLoop
from .mix.source import Mix
from .sampler import OrderOptions, Shuffle, consumer_of


class Loader(EpochLoop):
    """Gives one epoch of batches an iteration, gathered and decoded ahead on its own threads.

    Every record comes once an epoch, on one rank, and every rank gets the same number of batches.
    The order depends only on the files and these arguments.

    Args:
        source_or_dataset: A `Dataset`, the source of one, or a `Mix`. The batches of a `Mix` never end,
            and a further iteration goes on where the one before it was left.
        features: A spec for each name, or a list of names whose specs are inferred. Without it a batch
            is a list of `bytes`.
        batch_size: The records in one rank's batch. The last two of an epoch may have fewer.
        shuffle: `"full"` permutes all records. `"blocks"` permutes stretches of files and mixes those
            in a window. `True` is `"full"` for plain local files and for the steps of any plain files,
            and otherwise `"blocks"`.
        seed: Decides the order and the random draws. It must be the same on every rank.
        drop_remainder: Leave out what does not fill a batch on every rank.
        pad_remainder: Fill short batches up by repeating samples. Each batch then has the key `"_mask"`,
            which is true for each sample of the epoch exactly once.
        shuffle_bytes: The size of the window. Up to twice as much is in memory.
        transform: One last function for each sample, as for `Dataset.map`.
        index: As for `Dataset`.
        **options: As for `Dataset`.
    """

    def __init__(
        self,
        source_or_dataset: Source | Dataset | Mix,
        features: Features | Iterable[str] | None = None,
        *,
        batch_size: int,
        shuffle: Shuffle = True,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_remainder: bool = False,
        pad_remainder: bool = False,
        shuffle_bytes: int = SHUFFLE_BYTES,
        transform: Callable[[Any], Any] | None = None,
        index: IndexArgument = "auto",
        **options: Unpack[AccessOptions],
    ) -> None:
        self._consumer = consumer_of(rank, world_size)
        order = OrderOptions(
            batch_size, shuffle, seed, drop_remainder, pad_remainder, shuffle_bytes
        ).checked()
        self._open_course(source_or_dataset, features, transform, index, order, options)
        if not self._course.is_endless:
            # Ranks that cannot be given equally many batches should fail now, not in the training loop.
            len(self)

    def __len__(self) -> int:
        """The batches that each rank gets in a whole epoch."""
        return self._course.steps(self._consumer.world_size)

    def __bool__(self) -> bool:
        return self._course.is_endless or len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        """Go through the epoch: from a state that was just loaded, or else from its start."""
        return self._iterate(self._consumer)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A loaded state keeps its position if the epoch is its own."""
        if self._course.is_endless or integer("epoch", epoch, 0) != self.epoch:
            super().set_epoch(epoch)

    def _note_end(self, progress: Progress) -> None:
        if self._progress is progress:
            self._advance_from(progress.start.epoch)
        super()._note_end(progress)

    def _check_resumable(self, position: Any) -> None:
        # A state that cannot be gone on from should fail when it is loaded, not in the training loop.
        self._course.iterate(position, self._consumer, self._threads).close()
