"""Goes through epochs and resumes them. `Loader` and `BatchDataset` are both made of this."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from .._errors import InvalidArgumentsError
from .._features.schema import Features
from .._index.lookup import IndexArgument
from .._options import AccessOptions, integer, optional_integer
from .._storage.sources import Source
from .dataset import Dataset, parts_for_loader
from .epochs import Epochs
from .iterator import BatchIterator, Progress
from .mix.course import Ingredient, MixCourse
from .mix.source import Mix, weighted_datasets
from .sampler import Consumer, OrderOptions


class Course(Protocol):
    """What a loader goes through: a dataset's epochs, or a mix. Of a position, only `epoch` is known here."""

    is_endless: bool
    threads: int
    """How many a process uses by default."""

    def steps(self, world_size: int) -> int: ...

    def start(self, epoch: int) -> Any: ...

    def save(self, position: Any) -> dict[str, Any]: ...

    def load(self, state: Mapping[str, Any]) -> Any: ...

    def warn_if_empty(self, consumer: Consumer) -> None: ...

    def iterate(self, position: Any, consumer: Consumer, threads: int | None) -> BatchIterator: ...


class NextEpoch(NamedTuple):
    number: int = 0
    is_resumed: bool = False
    """Whether it goes on from the state that was loaded. Workers get a copy of that in later epochs too."""


class EpochLoop:
    """Knows which epoch comes next, and how far the one under way has got."""

    _next = NextEpoch()
    _loaded: Any = None
    """The position of a loaded state, until an iteration starts."""
    _progress: Progress | None = None
    """That of the latest iteration, until it ends or the loop is moved elsewhere."""

    def _open_course(
        self,
        source: Source | Dataset | Mix,
        features: Features | Iterable[str] | None,
        transform: Callable[[Any], Any] | None,
        index: IndexArgument,
        order: OrderOptions,
        options: AccessOptions,
    ) -> None:
        self._course: Course
        if isinstance(source, Mix):
            features = features if features is None or isinstance(features, Mapping | str) else list(features)
            ingredients = [
                Ingredient(number, weight, *parts_for_loader(dataset, features, transform, index, options))
                for number, weight, dataset in weighted_datasets(source)
            ]
            self._course = MixCourse(ingredients, order)
        else:
            self._course = Epochs(*parts_for_loader(source, features, transform, index, options), order)
        self._threads = optional_integer("threads", options.get("threads"), 1)

    @property
    def epoch(self) -> int:
        """The number of the current epoch, or of the next one. A loop that runs to its end advances it.

        With a DataLoader's workers, it advances once each of them has made its last batch.
        """
        return int(self._progress.start.epoch) if self._progress else self._next.number

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop.

        Args:
            epoch: Its number, counted from zero. If a state of this same epoch has been loaded, the loop
                still goes on from that state.
        """
        if self._course.is_endless:
            raise InvalidArgumentsError(
                "a Mix has no epochs, since each dataset goes through passes of its own",
                hint="leave out set_epoch, and count steps instead",
            )
        epoch = integer("epoch", epoch, 0)
        self._next, self._progress = NextEpoch(epoch, self._next == (epoch, True)), None

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch delivered, as a small dict that JSON can hold."""
        return self._course.save(self._progress.position if self._progress else self._next_start())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position.

        Args:
            state: What `state_dict` returned. It may come from another rank, world size or batch size. The
                files, `shuffle`, `seed`, `shuffle_bytes` and any `select`, `steps` or `pack` must match.
        """
        position = self._course.load(state)
        self._check_resumable(position)
        self._loaded, self._next, self._progress = position, NextEpoch(position.epoch, True), None

    def _check_resumable(self, position: Any) -> None:
        """Raises if this process is known to be unable to go on from there."""

    def _iterate(self, consumer: Consumer, threads: int | None = None) -> BatchIterator:
        self._course.warn_if_empty(consumer)
        batches = self._course.iterate(self._next_start(), consumer, self._threads or threads)
        self._loaded, self._progress, batches.on_end = None, batches.progress, self._note_end
        return batches

    def _note_end(self, progress: Progress) -> None:
        if self._progress is progress:
            self._progress = None

    def _advance_from(self, epoch: int) -> None:
        if self._next.number == epoch:
            self._next = NextEpoch(epoch + 1)

    def _next_start(self) -> Any:
        if self._progress and self._course.is_endless:
            return self._progress.position
        return (
            self._loaded if self._loaded and self._next.is_resumed else self._course.start(self._next.number)
        )
