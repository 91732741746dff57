"""A loader's way through a mix, and the saved state of a position on it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ... import _native
from ..._digests import json_digest
from ..._errors import InvalidArgumentsError
from ..._features.merging import Merger
from ..._read.state import check_counts, check_format
from ..decoding import Decoding
from ..iterator import BatchIterator, Progress
from ..sampler import MOST_PROCESSES, Consumer, OrderOptions, Sampler
from ..samples import Samples
from .feed import Feeds, Portion
from .passes import Remainder
from .turns import Counts, Turns
from .union import Union, UnionReader

_FORMAT = "tfrecord_rs.mix"
_VERSION = 1
_LEAST_WINDOW_RECORDS = 8
_SHARES_AT_ONCE = 8
_BYTES_AT_ONCE = 8 << 20
"""What one read of each dataset may take together, unless a single batch takes more."""


class Ingredient(NamedTuple):
    number: int
    """Its place in the list that `Mix` was given."""
    weight: int
    samples: Samples
    decoding: Decoding


class Leg(NamedTuple):
    """A part of the stream that ran with one number of ranks."""

    ranks: int
    counts: Counts
    """The first consumer's place in the turns at its end."""


class MixPosition(NamedTuple):
    """How far one worker has got. It is the same on every rank."""

    legs: tuple[Leg, ...] = ()
    worker: int = 0
    workers: int = 1
    epoch: int = 0
    """A mix stays in its first."""


class MixCourse:
    """A loader's `Course` through a mix."""

    is_endless = True

    def __init__(self, ingredients: Sequence[Ingredient], order: OrderOptions) -> None:
        if order.pad_remainder:
            raise InvalidArgumentsError("a Mix never ends, so pad_remainder has nothing to pad")
        self._ingredients, self._order = ingredients, order
        self._samplers = [
            Sampler(samples, order._replace(seed=_native.derive_seed(order.seed, number)))
            for number, _, samples, _ in ingredients
        ]
        self.turns = Turns([ingredient.weight for ingredient in ingredients])
        self.batch_size, self._merger = order.batch_size, Merger()
        self.threads = max(ingredient.samples.catalog.options.threads or 1 for ingredient in ingredients)

    def steps(self, world_size: int) -> NoReturn:
        # `list`, `tqdm` and the like take a TypeError to mean that there is no length.
        raise TypeError("the batches of a Mix never end, so they have no len")

    def start(self, epoch: int) -> MixPosition:
        return MixPosition()

    def warn_if_empty(self, consumer: Consumer) -> None:
        """It never is."""

    def iterate(self, position: MixPosition, consumer: Consumer, threads: int | None) -> "_MixIterator":
        if position.legs and (position.worker, position.workers) != (consumer.worker, consumer.workers):
            raise InvalidArgumentsError(
                f"the state is that of worker {position.worker} of {position.workers}",
                hint="a Mix resumes only with as many workers as it had",
            )
        start = MixPosition(position.legs, consumer.worker, consumer.workers)
        return _MixIterator(self, start, consumer, threads or self.threads)

    def open(self, position: MixPosition, consumer: Consumer, threads: int) -> Feeds | UnionReader:
        """A consumer's batches from a position on."""
        left = [Remainder(len(own.samples), consumer.worker, consumer.workers) for own in self._ingredients]
        *earlier, last = legs = _legs_for(position, consumer.world_size, len(left))
        starts = [[0] * len(left), *(leg.counts for leg in earlier)]
        for before, leg in zip(starts, legs, strict=True):
            then = consumer._replace(world_size=leg.ranks)
            counts = self.turns.of_ranks(leg.counts, then)
            had = counts - self.turns.of_ranks(before, then)
            if leg is not last:
                left = [own.after(column.tolist()) for own, column in zip(left, had.T, strict=True)]
        rank, ranks = consumer.rank, consumer.world_size
        shares = [own.shares(rank, ranks, int(count)) for own, count in zip(left, had[rank], strict=True)]
        start = shares, self.turns, counts[rank].tolist(), self.batch_size
        if union := Union.of(self._samplers, [own.decoding for own in self._ingredients]):
            return UnionReader(union, *start, threads)
        return Feeds(self._portions(threads), *start, self._merger)

    def save(self, position: MixPosition) -> dict[str, Any]:
        shuffles = [sampler.shuffle for sampler in self._samplers]
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "datasets": self._describe(shuffles),
            **self._settings(shuffles),
            "worker": position.worker,
            "workers": position.workers,
            "legs": [{"ranks": leg.ranks, "counts": list(leg.counts)} for leg in position.legs],
        }

    def load(self, state: Mapping[str, Any]) -> MixPosition:
        check_format(state, _FORMAT, _VERSION)
        try:
            legs = tuple(Leg(leg["ranks"], list(leg["counts"])) for leg in state["legs"])
            position = MixPosition(legs, state["worker"], state["workers"])
            shuffles = self._check_same_mix(state)
        except (KeyError, TypeError) as error:
            raise InvalidArgumentsError(f"the state is incomplete ({error!r})") from None
        self._check_position(position)
        for sampler, shuffle in zip(self._samplers, shuffles, strict=True):
            sampler.shuffle = shuffle
        return position

    def _portions(self, threads: int) -> list[Portion]:
        """Shares the batch, the window and the threads out by weight."""
        pairs = list(zip(self._ingredients, self._samplers, strict=True))
        total = sum(self.turns.weights)
        windowed = sum(ingredient.weight for ingredient, sampler in pairs if sampler.shuffle == "blocks")
        portions = []
        for (number, weight, samples, decoding), sampler in pairs:
            window = (
                self._order.shuffle_bytes * weight // (windowed if sampler.shuffle == "blocks" else total)
            )
            least_window = _LEAST_WINDOW_RECORDS * samples.catalog.native.record_size(
                sampler.selection.shards
            )
            batch_size = self._own_batch_size(samples, decoding, weight, total)
            # Datasets differ in what a sample costs, so each may use a little more than its share.
            own_threads = min(math.ceil(threads * weight / total) + 1, threads)
            portions.append(
                Portion(number, sampler, decoding, batch_size, max(window, least_window), own_threads)
            )
        return portions

    def _own_batch_size(self, samples: Samples, decoding: Decoding, weight: int, total: int) -> int:
        """Small samples come for several mixed batches at once, since each read has its cost in Python."""
        share = -(-self.batch_size * weight // total)
        if decoding.has_pictures:
            return share
        # A batched map is never given more rows than the loader's batches have.
        most = self.batch_size if decoding.maps else max(self.batch_size, _SHARES_AT_ONCE * share)
        return max(share, samples.batch_size_for(_BYTES_AT_ONCE * weight // total, most))

    def _describe(self, shuffles: list[str]) -> list[dict[str, Any]]:
        return [
            {"number": number, "weight": weight, "samples": json_digest(samples.identity), "shuffle": shuffle}
            for (number, weight, samples, _), shuffle in zip(self._ingredients, shuffles, strict=True)
        ]

    def _settings(self, shuffles: list[str]) -> dict[str, Any]:
        """Those that the order depends on."""
        return {
            "seed": None if "none" in shuffles else self._order.seed,
            "shuffle_bytes": self._order.shuffle_bytes if "blocks" in shuffles else None,
        }

    def _check_same_mix(self, state: Mapping[str, Any]) -> list[str]:
        """Returns the shuffles to go on with."""
        saved = state["datasets"]
        if [(own["number"], own["weight"]) for own in saved] != [own[:2] for own in self._ingredients]:
            raise InvalidArgumentsError(
                "the state was saved for a Mix with other weights, or more or fewer datasets"
            )
        shuffles = [
            sampler.shuffle_after(own["shuffle"]) for sampler, own in zip(self._samplers, saved, strict=True)
        ]
        for then, now in zip(saved, self._describe(shuffles), strict=True):
            if then["samples"] != now["samples"]:
                raise InvalidArgumentsError(
                    f"the state was saved for other samples in dataset {now['number']} of the Mix",
                    hint="give it the same files and selection, and give steps or pack the same arguments",
                )
            if then["shuffle"] != now["shuffle"]:
                value = False if then["shuffle"] == "none" else then["shuffle"]
                raise InvalidArgumentsError(
                    f"the state was saved with shuffle={value!r}", hint="pass the same"
                )
        for name, setting in self._settings(shuffles).items():
            if state[name] != setting:
                raise InvalidArgumentsError(
                    f"the state was saved with {name}={state[name]!r}", hint="pass the same"
                )
        return shuffles

    def _check_position(self, position: MixPosition) -> None:
        legs, worker, workers, _ = position
        check_counts(worker, workers, *(number for leg in legs for number in (leg.ranks, *leg.counts)))
        if not (
            worker < workers <= MOST_PROCESSES
            and all(1 <= leg.ranks <= MOST_PROCESSES and sum(leg.counts) < 2**62 for leg in legs)
            and all(self.turns.can_reach(leg.counts) for leg in legs)
            and all(np.less_equal(one.counts, other.counts).all() for one, other in itertools.pairwise(legs))
        ):
            raise InvalidArgumentsError(
                "the state is damaged: no run of this Mix has such ranks, workers and counts"
            )


def _legs_for(position: MixPosition, ranks: int, datasets: int) -> tuple[Leg, ...]:
    """The position's legs, with a last one that this many ranks can go on with."""
    legs = position.legs
    if legs and legs[-1].ranks == ranks:
        return legs
    return (*legs, Leg(ranks, legs[-1].counts if legs else [0] * datasets))


class _MixProgress(Progress):
    start: MixPosition

    def __init__(self, start: MixPosition, turns: Turns, ranks: int, batch_size: int) -> None:
        super().__init__(start)
        self._turns, self._batch_size = turns, batch_size
        *self._earlier, self._leg = _legs_for(start, ranks, len(turns.weights))
        self._known = 0, self._leg.counts
        """Some steps, and the counts after them."""

    @property
    def position(self) -> MixPosition:
        steps, (known_steps, counts) = self.steps, self._known
        if not steps:
            return self.start
        if steps < known_steps:
            known_steps, counts = 0, self._leg.counts
        counts = self._turns.skip(counts, (steps - known_steps) * self._batch_size)
        self._known = steps, counts
        return self.start._replace(legs=(*self._earlier, self._leg._replace(counts=counts)))


class _MixIterator(BatchIterator):
    def __init__(self, course: MixCourse, start: MixPosition, consumer: Consumer, threads: int) -> None:
        self._course, self._consumer, self._threads = course, consumer, threads
        super().__init__(_MixProgress(start, course.turns, consumer.world_size, course.batch_size))

    def _stop_reading(self) -> None:
        self._reader.close()

    def _start_reading(self) -> None:
        self._reader = self._course.open(self.progress.position, self._consumer, self._threads)

    def _read_batch(self) -> Any:
        return self._reader.read()
