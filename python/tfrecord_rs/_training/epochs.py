"""What `Loader` and `BatchDataset` are made of: an epoch's settings, a place in it, and its batches."""

import copy
import operator
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, SupportsIndex, TypeAlias

from .. import _native
from .._errors import InvalidArgumentsError, warn
from .._features.schema import Features
from .._index.lookup import IndexArgument
from .._options import AccessOptions, count, optional_count
from .._read import state as _state
from .._storage.sources import Source
from .catalog import Epoch, Gathering
from .dataset import Dataset, columns_of

Shuffle: TypeAlias = bool | Literal["full", "blocks"]

_FORMAT = "tfrecord_rs.loader"
_VERSION = 1
# More than this many ranks, or workers on one, is a mistake.
_MOST_PROCESSES = 1 << 20


class Leg(NamedTuple):
    """A part of an epoch that ran with one set of ranks."""

    ranks: int
    workers: int
    batch_size: int
    drop_remainder: bool
    steps: int


class Place(NamedTuple):
    """How far an epoch has got. It is the same on every rank."""

    epoch: int = 0
    legs: tuple[Leg, ...] = ()
    worker: int = 0


class Seat(NamedTuple):
    """Who is reading."""

    rank: int
    world_size: int
    worker: int = 0
    workers: int = 1


def seat_of(rank: object, world_size: object) -> Seat:
    seat = Seat(count("rank", rank, 0), count("world_size", world_size, 1))
    if not seat.rank < seat.world_size <= _MOST_PROCESSES:
        raise InvalidArgumentsError(f"there is no rank {rank} in a world_size of {world_size}")
    return seat


class Plan:
    """What decides the order, apart from the epoch's number and who is reading."""

    def __init__(
        self,
        source: Source | Dataset,
        features: Features | Iterable[str] | None,
        transform: Callable[[Any], Any] | None,
        index: IndexArgument,
        options: AccessOptions,
        *,
        batch_size: int,
        shuffle: Shuffle,
        seed: int,
        drop_remainder: bool,
        shuffle_bytes: int,
    ) -> None:
        if shuffle not in (True, False, "full", "blocks"):
            raise InvalidArgumentsError(f'shuffle must be True, False, "full" or "blocks", not {shuffle!r}')
        if not isinstance(seed, SupportsIndex):
            raise InvalidArgumentsError(f"seed must be an integer, the same on every rank, not {seed!r}")
        self._batch_size = count("batch_size", batch_size, 1)
        self._seed = operator.index(seed) % 2**64
        self._drop_remainder = bool(drop_remainder)
        self._shuffle_bytes = count("shuffle_bytes", shuffle_bytes, 1)
        self.threads = optional_count("threads", options.get("threads"), 1)
        self.dataset = _as_dataset(source, features, transform, index, options)
        self._selection: _native.Selection | None = None
        self._is_automatic = bool(shuffle) and not isinstance(shuffle, str)
        if self._is_automatic:
            shuffle = "full" if self.dataset._catalog.is_plain_and_local(self.selection.shards) else "blocks"
        self._shuffle = str(shuffle or "none")
        self._require_indexes()

    @property
    def selection(self) -> _native.Selection:
        if self._selection is None:
            self._selection = self.dataset._select(self.dataset._records)
        return self._selection

    def steps(self, world_size: int) -> int:
        return _native.count_steps(len(self.dataset), world_size, self._batch_size, self._drop_remainder)

    def warn_if_empty(self, seat: Seat) -> None:
        if seat.worker == 0 and not self.steps(seat.world_size):
            cause = (
                f"drop_remainder leaves out all {len(self.dataset)} records, which are too few to give "
                f"each of {seat.world_size} ranks a batch of {self._batch_size}"
                if len(self.dataset)
                else "the dataset has no records"
            )
            warn(f"the epoch has no batches, because {cause}")

    def seated(self, place: Place, seat: Seat) -> Place:
        """The same place, with a last leg that `seat` can go on with."""
        divided = next((leg.workers for leg in place.legs if leg.workers > 1), None)
        if divided and (divided, place.worker) != (seat.workers, seat.worker):
            raise InvalidArgumentsError(
                f"the state is that of worker {place.worker} of {divided}; "
                f"resume it through a StatefulDataLoader with num_workers={divided}"
            )
        leg, legs = Leg(seat.world_size, seat.workers, self._batch_size, self._drop_remainder, 0), place.legs
        if legs and legs[-1]._replace(steps=0) == leg:
            return place
        return Place(place.epoch, (*(leg for leg in legs if leg.steps or leg.workers > 1), leg), seat.worker)

    def gather(self, place: Place, seat: Seat, threads: int | None) -> Gathering:
        """The batches that follow a place that is `seated`."""
        self._require_indexes()
        epoch = Epoch(
            parts=place.legs,
            shuffle=self._shuffle,
            shuffle_bytes=self._shuffle_bytes,
            seed=self._seed,
            number=place.epoch,
            rank=seat.rank,
            worker=seat.worker,
        )
        return self.dataset._gather(self.selection, False, epoch, self.threads or threads)

    def save(self, place: Place) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "version": _VERSION,
            **copy.deepcopy(self.dataset._identity),
            **self._settings(self._shuffle),
            "epoch": place.epoch,
            "worker": place.worker,
            "legs": [leg._asdict() for leg in place.legs],
        }

    def load(self, state: Mapping[str, Any]) -> Place:
        _state.check_header(state, _FORMAT, _VERSION, self.dataset._catalog.shards)
        try:
            place = Place(state["epoch"], tuple(Leg(**leg) for leg in state["legs"]), state["worker"])
            # Where the files are must not change the order in the middle of an epoch.
            is_adopted = self._is_automatic and state["shuffle"] in ("full", "blocks")
            shuffle = state["shuffle"] if is_adopted else self._shuffle
            differing = [name for name, value in self._settings(shuffle).items() if state[name] != value]
            is_same_selection = state["selection"] == self.dataset._identity["selection"]
        except (KeyError, TypeError) as error:
            raise InvalidArgumentsError(f"the state is incomplete ({error!r})") from None
        if not is_same_selection:
            raise InvalidArgumentsError("the state was saved for another selection of these files' records")
        if differing:
            value = False if state[differing[0]] == "none" else state[differing[0]]
            raise InvalidArgumentsError(f"the state was saved with {differing[0]}={value!r}; pass the same")
        _state.check_counts(place.epoch, place.worker, *(number for leg in place.legs for number in leg))
        if not all(
            min(leg[:3]) >= 1 and max(leg[:2]) <= _MOST_PROCESSES and isinstance(leg.drop_remainder, bool)
            for leg in place.legs
        ):
            raise InvalidArgumentsError("the state is damaged: its ranks, workers and batch sizes cannot be")
        self._shuffle = shuffle
        return place

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_selection": None}

    def _settings(self, shuffle: str) -> dict[str, Any]:
        """Those that the order depends on."""
        return {
            "shuffle": shuffle,
            "seed": None if shuffle == "none" else self._seed,
            "shuffle_bytes": self._shuffle_bytes if shuffle == "blocks" else None,
        }

    def _require_indexes(self) -> None:
        # The other orders read listed shards from front to back.
        if self._shuffle == "full":
            self.dataset._catalog.require(self.selection.shards)


@dataclass
class Progress:
    """Where a pass began, and how many batches it has delivered since."""

    start: Place
    steps: int = 0

    @property
    def place(self) -> Place:
        if not self.steps:
            return self.start
        *earlier, last = self.start.legs
        return self.start._replace(legs=(*earlier, last._replace(steps=last.steps + self.steps)))


class Pass:
    """The batches from a place to the end of its epoch. Threads may share it, and then take turns.

    A batch counts in `progress` only once it is returned. One that is not, as after Ctrl-C, is made again.
    """

    def __init__(self, plan: Plan, place: Place, seat: Seat, threads: int | None = None) -> None:
        self._plan, self._seat, self._threads = plan, seat, threads
        self.progress = Progress(plan.seated(place, seat))
        self._reader = plan.gather(self.progress.start, seat, threads)
        self._reader_step: int | None = 0
        self._has_ended = False
        self._locks: dict[int, threading.RLock] = {}
        """One for each process, since a fork may catch the lock in another thread's hands."""
        self.batches = self._reader.batches

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        counted = None
        try:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                batch = self._make_batch()
                counted = self.progress.steps = self.progress.steps + 1
        except BaseException:
            # Releasing the lock is a call, at whose end Ctrl-C can still strike.
            if counted == self.progress.steps:
                self.progress.steps -= 1
            raise
        return batch

    def close(self) -> None:
        self._reader.close()

    def _prepare(self, batch: Any) -> Any:
        """What is returned for a batch."""
        return batch

    def _note_end(self) -> None:
        """Called once, when the caller asks for a batch beyond the last."""

    def _make_batch(self) -> Any:
        if self._has_ended:
            raise StopIteration
        step = self.progress.steps
        is_in_step, self._reader_step = self._reader_step == step, None
        if not is_in_step:
            self.close()
            self._reader = self._plan.gather(self.progress.place, self._seat, self._threads)
        if (batch := next(self._reader, None)) is None:
            self._note_end()
            self._has_ended = True
            raise StopIteration
        self._reader_step = step + 1
        try:
            return self._prepare(self._plan.dataset._finish_batch(batch))
        except StopIteration as error:
            raise RuntimeError("the transform raised StopIteration") from error


def _as_dataset(
    source: Source | Dataset,
    features: Features | Iterable[str] | None,
    transform: Callable[[Any], Any] | None,
    index: IndexArgument,
    options: AccessOptions,
) -> Dataset:
    if not isinstance(source, Dataset):
        return Dataset(source, features, transform=transform, index=index, **options)
    given = [name for name in options if name != "threads"]
    given += [] if isinstance(index, str) and index == "auto" else ["index"]
    given += ["features"] if features is not None and (source._columns or source._transform) else []
    given += ["transform"] if transform is not None and source._transform else []
    if given:
        raise InvalidArgumentsError(f"the Dataset has its own {given[0]}; pass it there")
    dataset = copy.copy(source)
    columns = columns_of(features, source._catalog.shards, source._catalog.options) or source._columns
    dataset._set_decoding(columns, transform or source._transform)
    return dataset
