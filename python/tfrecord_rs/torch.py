"""Batches of tensors for PyTorch. Only this module imports it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
import torch.distributed
from torch.utils.data import IterableDataset, get_worker_info

from ._errors import InvalidArgumentsError, warn
from ._features.ragged import OWN_FILL, Ragged, fill_of
from ._features.schema import Features
from ._features.stacking import tuple_like
from ._index.lookup import IndexArgument
from ._options import AccessOptions, integer
from ._storage.sources import Source
from ._training.catalog import SHUFFLE_BYTES
from ._training.dataset import Dataset
from ._training.iterator import Progress
from ._training.loop import EpochLoop, NextEpoch
from ._training.mix.source import Mix
from ._training.sampler import Consumer, OrderOptions, Shuffle, consumer_of

__all__ = ["BatchDataset", "MaskedTensors", "RaggedTensors"]

_MOST_WORKERS = 1024
# The places in a `BatchDataset`'s shared memory. From the last on, each worker marks that it has finished,
# or for a mix the first worker marks that it has begun.
_EPOCH, _IS_RESUMED, _HAS_WORKERS, _MARKS = range(4)


class RaggedTensors(NamedTuple):
    """A `Ragged` column of a `BatchDataset`'s batch. Row `i` is `values[offsets[i]:offsets[i + 1]]`.

    Attributes:
        values: The items of all the rows, one after another.
        offsets: Where each row starts, and then where the last one ends.

    Examples:
        >>> import torch
        >>> from tfrecord_rs.torch import RaggedTensors
        >>> RaggedTensors(torch.tensor([5, 6, 7]), torch.tensor([0, 2, 3])).to_dense()
        tensor([[5, 6],
                [7, 0]])
    """

    values: Any
    offsets: torch.Tensor

    @property
    def lengths(self) -> torch.Tensor:
        """How many items each row has."""
        return self.offsets.diff()

    def to_dense(self, fill: float = OWN_FILL, length: int | None = None) -> torch.Tensor:
        """Return the rows as one tensor on their device, with each row padded or cut to the same length.

        Args:
            fill: The value to pad with. For a column that was read with a `FixedLenSequenceFeature`, the
                default is that spec's `default_value`.
            length: The length of every row in the result. The default is that of the longest row.
        """
        fill = getattr(self, "_fill", 0) if fill is OWN_FILL else fill
        values = self.values.to_dense(fill) if isinstance(self.values, RaggedTensors) else self.values
        if not isinstance(values, torch.Tensor):
            raise InvalidArgumentsError("only rows of numbers, without nulls, make a tensor")
        lengths = self.lengths
        length = max(lengths.tolist(), default=0) if length is None else integer("length", length, 0)
        columns = torch.arange(length, device=values.device)
        is_held = columns < lengths[:, None]
        dense = values.new_full((len(lengths), length, *values.shape[1:]), fill)
        dense[is_held] = values[(self.offsets[:-1, None] + columns)[is_held]]
        return dense


@functools.lru_cache(64)
def _padding_with(fill: Any) -> type[RaggedTensors]:
    """The fill belongs to a class, since a DataLoader rebuilds a named tuple from its class and fields."""

    class PaddedTensors(RaggedTensors):
        __slots__ = ()
        _fill = fill

        def __reduce__(self) -> tuple[Any, ...]:
            return _ragged_tensors, (*self, fill)

    return PaddedTensors


def _ragged_tensors(values: Any, offsets: torch.Tensor, fill: Any) -> RaggedTensors:
    return (RaggedTensors if fill is None else _padding_with(fill))(values, offsets)


class MaskedTensors(NamedTuple):
    """A nullable column of a `BatchDataset`'s batch.

    Attributes:
        values: The column. Ignore it where `mask` is true.
        mask: True where a record has no value, as in NumPy's masked arrays.

    Examples:
        >>> from tfrecord_rs.torch import BatchDataset
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"age": [31, None]})
        >>> features = {"age": tfr.Fixed("int64", nullable=True)}
        >>> next(iter(BatchDataset("data.tfrecord", features, batch_size=2, shuffle=False)))["age"].mask
        tensor([False,  True])
    """

    values: torch.Tensor
    mask: torch.Tensor


class BatchDataset(EpochLoop, IterableDataset[Any]):
    """A `Loader` for PyTorch: an `IterableDataset` whose items are whole batches of tensors.

    Loop over it directly, or pass it to `DataLoader(dataset, batch_size=None)`. It shares out the samples and
    the cores among ranks and DataLoader workers by itself. Maps and `transform` run in the workers. With
    workers, save and load its state through torchdata's `StatefulDataLoader`. `set_epoch` reaches persistent
    workers too.

    Args:
        source_or_dataset: A `Dataset`, a `Mix`, or the files to read: a path or URL, a glob, a folder,
            `name@N`, or a list of these.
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
        rank: The number of this process among those that train together, counted from zero. By default it
            comes from `torch.distributed`, or else from the environment variable `RANK`.
        world_size: How many processes train together. By default it comes from `torch.distributed`, or else
            from `WORLD_SIZE`. Give both `rank` and `world_size`, or neither.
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
        >>> from tfrecord_rs.torch import BatchDataset
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"id": np.arange(4)})
        >>> list(BatchDataset("data.tfrecord", {"id": tfr.Fixed("int64")}, batch_size=2, shuffle=False))
        [{'id': tensor([0, 1])}, {'id': tensor([2, 3])}]
    """

    def __init__(
        self,
        source_or_dataset: Source | Dataset | Mix,
        features: Features | Iterable[str] | None = None,
        *,
        batch_size: int,
        shuffle: Shuffle = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        drop_remainder: bool = False,
        pad_remainder: bool = False,
        shuffle_bytes: int = SHUFFLE_BYTES,
        transform: Callable[[Any], Any] | None = None,
        index: IndexArgument = "auto",
        **options: Unpack[AccessOptions],
    ) -> None:
        if (rank is None) != (world_size is None):
            raise InvalidArgumentsError("give both rank and world_size, or neither")
        self._given = None if rank is None else consumer_of(rank, world_size)
        self._inherited: Consumer | None = None
        order = OrderOptions(
            batch_size, shuffle, seed, drop_remainder, pad_remainder, shuffle_bytes
        ).checked()
        self._open_course(source_or_dataset, features, transform, index, order, options)
        self._shared = _shared(torch.zeros(_MARKS + _MOST_WORKERS, dtype=torch.int64, device="cpu"))
        """What the main process and its workers must agree on, under fork and spawn."""
        self._iterations = 0

    def __len__(self) -> int:
        """How many batches each rank gets in a whole epoch, from all its workers together."""
        return self._course.steps(self._rank().world_size)

    def __bool__(self) -> bool:
        return self._course.is_endless or len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        consumer, worker = self._rank(), get_worker_info()
        if worker is not None:
            consumer = consumer._replace(worker=worker.id, workers=worker.num_workers)
        is_resumed = self._loaded is not None
        sharers = consumer.workers * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        batches = self._iterate(consumer, max(self._course.threads // sharers, 1))
        epoch = batches.progress.start.epoch
        # The workers of one iteration agree on this, and no other iteration's do.
        token = hash((worker.seed - worker.id if worker else 0, self._iterations, epoch))
        self._iterations += 1
        self._shared[_HAS_WORKERS] = worker is not None
        watches_restarts = self._course.is_endless and worker is not None and worker.id == 0
        if watches_restarts and self._shared[_MARKS] and not is_resumed:
            warn(
                "the DataLoader is iterated again, but its workers do not know how far you took the Mix, so "
                "they repeat or skip batches; keep one iterator, or load a StatefulDataLoader's state first"
            )

        def prepare(batch: Any, progress: Progress) -> Any:
            tensors = _as_tensors(batch)
            if watches_restarts:
                self._shared[_MARKS] = True
            if progress.steps + 1 == progress.total:
                self._note_last_batch(epoch, consumer, token)
            return tensors

        batches.prepare = prepare
        if worker is not None:
            # A worker stays at the end of its batches, since the others may not be at theirs.
            batches.on_end = None
        if batches.progress.total == 0:
            self._note_last_batch(epoch, consumer, token)
        return batches

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch that this process made.

        With DataLoader workers, use the `StatefulDataLoader`'s state instead. While the workers are reading,
        this method raises `InvalidArgumentsError`. Once they have made their last batch it counts the epoch
        as over, even if you have not had that batch yet.
        """
        if self._shared[_HAS_WORKERS] and get_worker_info() is None:
            raise InvalidArgumentsError(
                "the position is kept in the DataLoader's workers", hint="ask a StatefulDataLoader"
            )
        return super().state_dict()

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return vars(self) | {"_inherited": _distributed_rank() or self._inherited}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _shared=_shared(state["_shared"]))

    @property
    def _next(self) -> NextEpoch:
        return NextEpoch(int(self._shared[_EPOCH]), bool(self._shared[_IS_RESUMED]))

    @_next.setter
    def _next(self, epoch: NextEpoch) -> None:
        self._shared[_IS_RESUMED], self._shared[_EPOCH] = epoch.is_resumed, epoch.number
        self._shared[_HAS_WORKERS] = False

    def _note_last_batch(self, epoch: int, consumer: Consumer, token: int) -> None:
        """The last worker to get here advances the epoch, so one that starts late still sees the old one."""
        marks = self._shared[_MARKS : _MARKS + consumer.workers]
        marks[consumer.worker] = token
        if (marks == token).all():
            marks.zero_()
            self._advance_from(epoch)

    def _rank(self) -> Consumer:
        return (
            self._given
            or _distributed_rank()
            or self._inherited
            or consumer_of(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
        )


def _shared(tensor: torch.Tensor) -> torch.Tensor:
    # Where there is no shared memory, a DataLoader can have no workers either.
    with contextlib.suppress(RuntimeError):
        tensor.share_memory_()  # type: ignore[no-untyped-call]
    return tensor


def _distributed_rank() -> Consumer | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Consumer(torch.distributed.get_rank(), torch.distributed.get_world_size())
    return None


def _as_tensors(value: Any) -> Any:
    """Numbers become tensors without a copy. Bytes, text and other objects come in lists."""
    if isinstance(value, dict):
        return {key: _as_tensors(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple_like(value, map(_as_tensors, value))
    if isinstance(value, Ragged):
        return _ragged_tensors(_as_tensors(value.values), torch.from_numpy(value.offsets), fill_of(value))
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind not in "biufc":
        return [_as_tensors(item) if isinstance(item, np.ndarray) else item for item in value.tolist()]
    if isinstance(value, np.ma.MaskedArray):
        return MaskedTensors(_as_tensors(value.data), _as_tensors(np.ma.getmaskarray(value)))
    return torch.from_numpy(np.require(value, requirements=["C", "W"]))
