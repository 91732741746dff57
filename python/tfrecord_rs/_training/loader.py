"""Shuffled, resumable batches for training."""

import logging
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
    """Gives shuffled batches for training, which it reads and decodes ahead on its own threads.

    Each loop over the loader is one epoch. Every sample comes once in an epoch, on one rank, and every rank
    gets the same number of batches. The order depends only on the files and on these arguments.

    If you leave a loop early, the next one repeats that epoch from its start, unless you call `set_epoch`.

    Args:
        source_or_dataset: A `Dataset`, a `Mix`, or the files to read: a path or URL, a glob, a folder,
            `name@N`, or a list of these. A loop over a `Mix` never ends, and a second loop goes on where the
            first one stopped.
        features: A spec for each feature to decode, such as `{"label": Fixed("int64")}`. With a list of
            names, their specs are inferred from a sample of the data. Without it, records are `bytes`. A
            `Dataset` has its own features.
        batch_size: How many samples one rank gets in a batch. The last two batches of an epoch may be
            shorter.
        shuffle: `"full"` shuffles all the samples. `"blocks"` shuffles stretches of the files and mixes them
            in memory, which suits compressed and remote files. `True` picks `"full"` for uncompressed local
            files and for the steps of any uncompressed files, and otherwise `"blocks"`. `False` keeps the
            file order.
        seed: Decides the order, and the randomness of crops, flips and maps. All ranks need the same one.
        rank: The number of this process among those that train together, counted from zero.
        world_size: How many processes train together. They share out the samples of each epoch.
        drop_remainder: Leave out the last samples of an epoch if they do not fill a batch on every rank.
        pad_remainder: Fill short batches by repeating samples. Each batch then has the key `"_mask"`, which
            is true exactly once for each sample of the epoch.
        shuffle_bytes: How many bytes `"blocks"` mixes at a time, 256 MiB by default. Up to twice as much is
            held in memory.
        transform: A function that is applied to each sample, after any maps of the dataset.
        index: Where the indexes are. `"auto"` looks beside each shard. You can also give a folder, or a list
            with one file for each shard. A missing or stale index is built in your cache folder.
        **options: How the files are read: `compression` (detected by default), `threads` (one for each core),
            `verify` (check payload checksums), `max_record_size` in bytes, and `storage_options` for a URL.
            `AccessOptions` has the details.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"id": np.arange(6)})
        >>> loader = tfr.Loader("data.tfrecord", {"id": tfr.Fixed("int64")}, batch_size=3, seed=1)
        >>> [batch["id"].tolist() for batch in loader]
        [[1, 5, 0], [4, 3, 2]]
        >>> loader.epoch
        1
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
        self._is_shuffled = bool(shuffle)
        self._may_restart = False
        """Whether the user manages the epochs, or has been told once that one starts again."""
        self._open_course(source_or_dataset, features, transform, index, order, options)
        if not self._course.is_endless:
            # Ranks that cannot be given equally many batches should fail now, not in the training loop.
            len(self)

    def __len__(self) -> int:
        """How many batches each rank gets in a whole epoch."""
        return self._course.steps(self._consumer.world_size)

    def __bool__(self) -> bool:
        return self._course.is_endless or len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        """Go through the epoch, from a state that was just loaded or else from its start."""
        self._note_restart()
        return self._iterate(self._consumer)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop.

        Args:
            epoch: Its number, counted from zero. If a state of this same epoch has been loaded, the loop
                still goes on from that state.
        """
        if self._course.is_endless or integer("epoch", epoch, 0) != self.epoch:
            super().set_epoch(epoch)
        self._may_restart = True

    def _note_restart(self) -> None:
        """A restart is allowed, so this is no warning that a filter could turn into an error."""
        left = self._progress
        if left is None or self._course.is_endless or self._may_restart:
            return
        # Looking at one batch and then starting properly loses nothing, unless it used up a loaded state.
        if self._next.is_resumed or (left.steps > 1 and self._is_shuffled):
            self._may_restart = True
            logging.getLogger("tfrecord_rs").warning(
                f"tfrecord_rs: the last loop over this Loader did not run to its end, so epoch {self.epoch} "
                "starts again from its first batch, in the same order; call set_epoch for a new order"
            )

    def _note_end(self, progress: Progress) -> None:
        if self._progress is progress:
            self._advance_from(progress.start.epoch)
        super()._note_end(progress)

    def _check_resumable(self, position: Any) -> None:
        # A state that cannot be gone on from should fail when it is loaded, not in the training loop.
        self._course.iterate(position, self._consumer, self._threads).close()
