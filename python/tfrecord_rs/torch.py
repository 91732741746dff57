"""Batches of tensors for PyTorch. Only this module imports it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Unpack

import numpy as np
import torch
import torch.distributed
from torch.utils.data import IterableDataset, get_worker_info

from ._errors import InvalidArgumentsError
from ._features.ragged import OWN_FILL, Ragged, fill_of
from ._features.schema import Features
from ._index.lookup import IndexArgument
from ._options import AccessOptions, count
from ._storage.sources import Source
from ._training.catalog import SHUFFLE_BYTES
from ._training.dataset import Dataset
from ._training.epochs import Pass, Place, Plan, Progress, Seat, Shuffle, seat_of

__all__ = ["BatchDataset", "MaskedTensors", "RaggedTensors"]

_MOST_WORKERS = 1024


class RaggedTensors(NamedTuple):
    """A `Ragged` column. Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Any
    offsets: torch.Tensor

    @property
    def lengths(self) -> torch.Tensor:
        return self.offsets.diff()

    def to_dense(self, fill: float = OWN_FILL, length: int | None = None) -> torch.Tensor:
        """The rows as one tensor on their device, each padded with `fill` or cut to `length`.

        A column that was read with a `FixedLenSequenceFeature` is by default padded with its `default_value`.
        """
        fill = getattr(self, "_fill", 0) if fill is OWN_FILL else fill
        values = self.values.to_dense(fill) if isinstance(self.values, RaggedTensors) else self.values
        if not isinstance(values, torch.Tensor):
            raise InvalidArgumentsError("only rows of numbers, without nulls, make a tensor")
        lengths = self.lengths
        length = max(lengths.tolist(), default=0) if length is None else count("length", length, 0)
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
    """A nullable column. As in NumPy, `mask` is true where there is no value."""

    values: torch.Tensor
    mask: torch.Tensor


class BatchDataset(IterableDataset[Any]):
    """`Loader` as an `IterableDataset` of tensor batches, for `DataLoader(dataset, batch_size=None)`.

    It splits the records among ranks and DataLoader workers by itself, and shares the cores among
    them. With workers, save and load its state through torchdata's `StatefulDataLoader`.

    Args:
        rank: By default that of `torch.distributed`, or else the variable `RANK`.
        world_size: Likewise, or else `WORLD_SIZE`. Give both or neither.
        transform: Applied to each record, in the workers. A batch stacks its results.

    The other arguments are those of `Loader`.
    """

    def __init__(
        self,
        source_or_dataset: Source | Dataset,
        features: Features | Iterable[str] | None = None,
        *,
        batch_size: int,
        shuffle: Shuffle = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        drop_remainder: bool = False,
        shuffle_bytes: int = SHUFFLE_BYTES,
        transform: Callable[[Any], Any] | None = None,
        index: IndexArgument = "auto",
        **options: Unpack[AccessOptions],
    ) -> None:
        if (rank is None) != (world_size is None):
            raise InvalidArgumentsError("give both rank and world_size, or neither")
        self._given = None if rank is None else seat_of(rank, world_size)
        self._inherited: Seat | None = None
        self._plan = Plan(
            source_or_dataset,
            features,
            transform,
            index,
            options,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_remainder=drop_remainder,
            shuffle_bytes=shuffle_bytes,
        )
        self._clock = _Clock()
        self._loaded: Place | None = None
        self._progress: Progress | None = None
        self._iterations = 0

    def __len__(self) -> int:
        """The batches that each rank gets in a whole epoch, from all its workers together."""
        return self._plan.steps(self._rank().world_size)

    def __iter__(self) -> Iterator[Any]:
        seat, worker = self._rank(), get_worker_info()
        if worker is not None:
            seat = seat._replace(worker=worker.id, workers=worker.num_workers)
        sharers = seat.workers * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        threads = max((self._plan.dataset._catalog.options.threads or 1) // sharers, 1)
        self._plan.warn_if_empty(seat)
        batches = _Iteration(self, seat, threads, worker.seed - worker.id if worker else 0)
        self._loaded, self._progress, self._iterations = None, batches.progress, self._iterations + 1
        self._clock.has_workers = worker is not None
        batches.note_steps(0)
        return batches

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next. With workers, it advances once each has made its last batch."""
        return self._progress.start.epoch if self._progress else self._clock.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch, in persistent workers too. A loaded state keeps its position
        if the epoch is its own."""
        self._clock.set(count("epoch", epoch, 0))
        self._progress = None

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch that this process made."""
        if self._clock.has_workers and get_worker_info() is None:
            raise InvalidArgumentsError("only the workers know how far they are; ask a StatefulDataLoader")
        return self._plan.save(self._progress.place if self._progress else self._next_start())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a state, which may be another rank's or a `Loader`'s."""
        self._loaded, self._progress = self._plan.load(state), None
        self._clock.set(self._loaded.epoch, is_resuming=True)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return self.__dict__ | {"_inherited": _distributed_rank() or self._inherited}

    def _rank(self) -> Seat:
        return (
            self._given
            or _distributed_rank()
            or self._inherited
            or seat_of(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
        )

    def _next_start(self) -> Place:
        return self._loaded if self._loaded and self._clock.is_resuming else Place(self._clock.epoch)


class _Iteration(Pass):
    def __init__(self, dataset: BatchDataset, seat: Seat, threads: int, base_seed: int) -> None:
        super().__init__(dataset._plan, dataset._next_start(), seat, threads)
        self._dataset = dataset
        # The workers of one iteration agree on this, and no other iteration's do.
        self._token = hash((base_seed, dataset._iterations, self.progress.start.epoch))

    def note_steps(self, steps: int) -> None:
        if steps == self.batches:
            self._dataset._clock.finish(self.progress.start.epoch, self._seat, self._token)

    def _prepare(self, batch: Any) -> Any:
        tensors = _as_tensors(batch)
        self.note_steps(self.progress.steps + 1)
        return tensors

    def _note_end(self) -> None:
        # A worker stays at the end of its share, since the others may not be at theirs.
        if get_worker_info() is None and self._dataset._progress is self.progress:
            self._dataset._progress = None


class _Clock:
    """The epoch, in memory that the main process shares with its workers under fork and spawn."""

    def __init__(self) -> None:
        self._shared = torch.zeros(3 + _MOST_WORKERS, dtype=torch.int64, device="cpu")
        self._share()

    @property
    def epoch(self) -> int:
        return int(self._shared[0])

    @property
    def is_resuming(self) -> bool:
        """Whether a state was loaded for this epoch. Workers get their copy of it in later epochs too."""
        return bool(self._shared[1])

    @property
    def has_workers(self) -> bool:
        """Whether workers have started on this epoch."""
        return bool(self._shared[2])

    @has_workers.setter
    def has_workers(self, value: bool) -> None:
        self._shared[2] = value

    def set(self, epoch: int, *, is_resuming: bool = False) -> None:
        self._shared[1] = is_resuming or (self.is_resuming and epoch == self.epoch)
        self._shared[0], self.has_workers = epoch, False

    def finish(self, epoch: int, seat: Seat, token: int) -> None:
        """The last worker to get here advances the epoch, so one that starts late still sees the old one."""
        marks = self._shared[3 : 3 + seat.workers]
        marks[seat.worker] = token
        if (marks == token).all():
            marks.zero_()
            if self.epoch == epoch:
                self.set(epoch + 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._share()

    def _share(self) -> None:
        # Where there is no shared memory, a DataLoader can have no workers either.
        with contextlib.suppress(RuntimeError):
            self._shared.share_memory_()  # type: ignore[no-untyped-call]


def _distributed_rank() -> Seat | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Seat(torch.distributed.get_rank(), torch.distributed.get_world_size())
    return None


def _as_tensors(value: Any) -> Any:
    """Numbers become tensors without a copy. Bytes, text and other objects come in lists."""
    if isinstance(value, dict):
        return {key: _as_tensors(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return (
            value._make(map(_as_tensors, value))
            if hasattr(value, "_make")
            else tuple(map(_as_tensors, value))
        )
    if isinstance(value, Ragged):
        return _ragged_tensors(_as_tensors(value.values), torch.from_numpy(value.offsets), fill_of(value))
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind not in "biufc":
        return [_as_tensors(item) if isinstance(item, np.ndarray) else item for item in value.tolist()]
    if isinstance(value, np.ma.MaskedArray):
        return MaskedTensors(_as_tensors(value.data), _as_tensors(np.ma.getmaskarray(value)))
    return torch.from_numpy(np.require(value, requirements=["C", "W"]))
