"""Which batches an epoch has for each process, and the saved state of a position in it."""

import copy
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from .. import _native
from .._errors import InvalidArgumentsError, warn
from .._options import integer, seed_of
from .._read.state import check_counts, check_header
from .._wording import plural
from .catalog import Epoch, EpochPart, Gathering
from .samples import Samples

Shuffle: TypeAlias = bool | Literal["full", "blocks"]

_FORMAT = "tfrecord_rs.loader"
_VERSION = 1
# More than this many ranks, or workers on one, is a mistake.
MOST_PROCESSES = 1 << 20


class Position(NamedTuple):
    """How far an epoch has got. It is the same on every rank."""

    epoch: int = 0
    parts: tuple[EpochPart, ...] = ()
    worker: int = 0


class Consumer(NamedTuple):
    """The process that batches are for: a rank, and one of its DataLoader's workers."""

    rank: int
    world_size: int
    worker: int = 0
    workers: int = 1


def consumer_of(rank: object, world_size: object) -> Consumer:
    consumer = Consumer(integer("rank", rank, 0), integer("world_size", world_size, 1))
    if not consumer.rank < consumer.world_size <= MOST_PROCESSES:
        raise InvalidArgumentsError(f"there is no rank {rank} in a world_size of {world_size}")
    return consumer


class OrderOptions(NamedTuple):
    """The arguments of a loader that decide its order."""

    batch_size: int
    shuffle: Shuffle
    seed: int
    drop_remainder: bool
    pad_remainder: bool
    shuffle_bytes: int

    def checked(self) -> "OrderOptions":
        batch_size, shuffle, seed, drops, pads, shuffle_bytes = self
        if shuffle not in (True, False, "full", "blocks"):
            raise InvalidArgumentsError(f'shuffle must be True, False, "full" or "blocks", not {shuffle!r}')
        if drops and pads:
            raise InvalidArgumentsError("pass drop_remainder or pad_remainder, not both")
        seed = seed_of(seed, "pass the same one on every rank")
        size, window = integer("batch_size", batch_size, 1), integer("shuffle_bytes", shuffle_bytes, 1)
        return OrderOptions(size, shuffle, seed, bool(drops), bool(pads), window)


class Sampler:
    """Decides the order from checked options, the epoch's number and who is reading."""

    def __init__(self, samples: Samples, options: OrderOptions) -> None:
        self.samples = samples
        self._batch_size, asked, self.seed, self._drop_remainder, self.pads, self._shuffle_bytes = options
        self._selection: _native.Selection | None = None
        self._is_automatic = bool(asked) and not isinstance(asked, str)
        self.shuffle = (
            samples.best_shuffle(self.selection.shards) if self._is_automatic else str(asked or "none")
        )
        samples.check_shuffle(self.shuffle)
        self.require_indexes()

    @property
    def selection(self) -> _native.Selection:
        if self._selection is None:
            self._selection = self.samples.select()
        return self._selection

    def steps(self, world_size: int) -> int:
        return _native.count_steps(
            len(self.samples), world_size, self._batch_size, self._drop_remainder, self.pads
        )

    def warn_if_empty(self, consumer: Consumer) -> None:
        if consumer.worker == 0 and not self.steps(consumer.world_size):
            noun = self.samples.noun
            cause = (
                f"{plural(len(self.samples), noun)} cannot fill a batch of {self._batch_size:,} on "
                f"{plural(consumer.world_size, 'rank')}, and drop_remainder leaves out short batches"
                if len(self.samples)
                else f"the dataset has no {noun}s"
            )
            warn(f"the epoch has no batches, because {cause}")

    def continued(self, position: Position, consumer: Consumer) -> Position:
        """The same position, with a last part that `consumer` can go on with."""
        divided = next((part.workers for part in position.parts if part.workers > 1), None)
        if divided and (divided, position.worker) != (consumer.workers, consumer.worker):
            raise InvalidArgumentsError(
                f"the state is that of worker {position.worker} of {divided}",
                hint=f"resume it through a StatefulDataLoader with num_workers={divided}",
            )
        last = EpochPart(consumer.world_size, consumer.workers, self._batch_size, self._drop_remainder, 0)
        if position.parts and position.parts[-1]._replace(steps=0) == last:
            return position
        earlier = (part for part in position.parts if part.steps or part.workers > 1)
        return Position(position.epoch, (*earlier, last), consumer.worker)

    def gather(
        self, position: Position, consumer: Consumer, delivery: _native.Delivery, threads: int | None
    ) -> Gathering:
        """The batches that follow a position that `continued` has given."""
        epoch = Epoch(
            parts=position.parts,
            shuffle=self.shuffle,
            shuffle_bytes=self._shuffle_bytes,
            seed=self.seed,
            number=position.epoch,
            rank=consumer.rank,
            worker=consumer.worker,
            is_padded=self.pads,
        )
        return self.gather_epoch(epoch, delivery, threads)

    def gather_epoch(self, epoch: Epoch, delivery: _native.Delivery, threads: int | None) -> Gathering:
        self.require_indexes()
        return self.samples.catalog.gather(self.selection, delivery, epoch, threads)

    def require_indexes(self) -> None:
        # The other orders read listed shards from front to back.
        if self.shuffle == "full":
            self.samples.catalog.require(self.selection.shards)

    def shuffle_after(self, saved: object) -> str:
        """The shuffle to resume with. Moving the files must not change the order within an epoch."""
        return str(saved) if self._is_automatic and saved in ("full", "blocks") else self.shuffle

    def save(self, position: Position) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "version": _VERSION,
            **copy.deepcopy(self.samples.identity),
            **self._settings(self.shuffle),
            "epoch": position.epoch,
            "worker": position.worker,
            "legs": [part._asdict() for part in position.parts],
        }

    def load(self, state: Mapping[str, Any]) -> Position:
        check_header(state, _FORMAT, _VERSION, self.samples.catalog.shards)
        try:
            position = Position(
                state["epoch"], tuple(EpochPart(**part) for part in state["legs"]), state["worker"]
            )
            shuffle = self.shuffle_after(state["shuffle"])
            differing = [name for name, value in self._settings(shuffle).items() if state[name] != value]
            is_same_selection = state["selection"] == self.samples.identity["selection"]
        except (KeyError, TypeError) as error:
            raise InvalidArgumentsError(f"the state is incomplete ({error!r})") from None
        if state.get("samples") != self.samples.identity.get("samples"):
            raise InvalidArgumentsError(
                "the state was saved for other samples of these files",
                hint="select the same records, and give steps or pack the same arguments",
            )
        if not is_same_selection:
            noun = self.samples.noun
            raise InvalidArgumentsError(f"the state was saved for another selection of these files' {noun}s")
        if differing:
            value = False if state[differing[0]] == "none" else state[differing[0]]
            raise InvalidArgumentsError(
                f"the state was saved with {differing[0]}={value!r}", hint="pass the same"
            )
        check_counts(position.epoch, position.worker, *(number for part in position.parts for number in part))
        if not all(
            min(part[:3]) >= 1 and max(part[:2]) <= MOST_PROCESSES and isinstance(part.drop_remainder, bool)
            for part in position.parts
        ):
            raise InvalidArgumentsError(
                "the state is damaged: its ranks, workers or batch sizes are impossible"
            )
        self.shuffle = shuffle
        return position

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_selection": None}

    def _settings(self, shuffle: str) -> dict[str, Any]:
        """Those that the order depends on."""
        return {
            "shuffle": shuffle,
            "seed": None if shuffle == "none" else self.seed,
            "shuffle_bytes": self._shuffle_bytes if shuffle == "blocks" else None,
        }
