"""What a dataset makes of its samples' bytes."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .. import _native
from .._errors import InvalidArgumentsError, TFRecordError
from .._features.schema import ColumnSet
from .assembly import Assembler
from .batch import Batch, Origin
from .maps import Map


class Decoding:
    """The native module decodes `columns`. What it gives goes through `assembler`, and then `maps`."""

    def __init__(
        self, columns: ColumnSet | None, assembler: Assembler | None = None, maps: Sequence[Map] = ()
    ) -> None:
        self.columns, self.assembler, self.maps = columns, assembler, maps
        self._compiled: tuple[int, _native.Schema] | None = None
        self.schema()
        pictures = [spec for spec in columns.specs if spec.image] if columns else []
        self.has_pictures = bool(pictures)
        self.is_random = any(spec.image and spec.image.is_random for spec in pictures) or any(
            step.takes_rng for step in maps
        )
        self.is_native = assembler is None and not maps
        """Whether the native module's results are final."""
        self.suits_direct_reads = not self.starts_stacked(False) and not any(
            spec.is_list or spec.extent == "many" for spec in pictures
        )
        """Whether a lone sample is best decoded on the caller's thread. A list of pictures is not."""

    def then(
        self,
        function: Callable[..., Any],
        *,
        is_batched: bool = False,
        takes_rng: bool = False,
        is_parallel: bool = False,
    ) -> "Decoding":
        """With one more map."""
        if not callable(function):
            raise InvalidArgumentsError(f"a map or transform must be callable, not {function!r}")
        last = Map(function, is_batched, takes_rng, is_parallel, len(self.maps))
        return Decoding(self.columns, self.assembler, (*self.maps, last))

    def transformed(self, transform: Callable[[Any], Any] | None) -> "Decoding":
        return self if transform is None else self.then(transform)

    def is_like(self, other: "Decoding") -> bool:
        """Whether either could decode the samples of both in one batch, and give what they give apart."""
        # Maps and draws belong to one dataset. As text, a fill of NaN equals itself and -0.0 differs from 0.
        return (
            not (self.maps or other.maps or self.is_random)
            and repr(self.columns) == repr(other.columns)
            and self.assembler == other.assembler
        )

    def schema(self) -> _native.Schema | None:
        if self.columns is None:
            return None
        # A schema has a lock, which a fork may have caught in another thread's hands.
        if self._compiled is None or self._compiled[0] != os.getpid():
            self._compiled = os.getpid(), self.columns.compile()
        return self._compiled[1]

    def check_unseeded(self) -> None:
        """Raises if it draws at random. The same draws in every epoch would go unnoticed."""
        if self.is_random:
            if (schema := self.schema()) is not None:
                schema.check_unseeded()
            name = next(step.name for step in self.maps if step.takes_rng)
            raise InvalidArgumentsError(
                f"the map {name} takes a random generator, but only a loader has an epoch to seed it with",
                hint="read the dataset through a Loader or a BatchDataset",
            )

    def starts_stacked(self, ends_stacked: bool) -> bool:
        """Whether the native module should give columns, and not samples."""
        return self.maps[0].is_batched if self.maps else ends_stacked

    def delivery(self, is_stacked: bool) -> _native.Delivery:
        return _native.Delivery.gathered(self.schema(), "columns" if is_stacked else "rows")

    def empty(self, is_stacked: bool) -> Any:
        """What that delivery would give for no samples."""
        schema = self.schema()
        return _native.parse_batch([], schema) if is_stacked and schema is not None else []

    def finish(self, batch: Batch) -> Batch:
        """Does all the rest on this thread."""
        batch = self._assemble(batch)
        for step in self.maps:
            batch = step.apply(batch)
        return batch

    def finish_all(self, batches: Iterator[Batch], threads: int) -> Iterator[Batch]:
        """Does the same to a stream, through which parallel maps can run ahead."""
        batches = map(self._assemble, batches)
        for step in self.maps:
            batches = step.apply_to_all(batches, threads)
        return batches

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": None}

    def _assemble(self, batch: Batch) -> Batch:
        if self.assembler is None:
            return batch
        if not batch.is_stacked:
            return batch._replace(values=_assembled(self.assembler, batch.values, batch.origin))
        try:
            return batch._replace(values=self.assembler.batch(batch.values))
        except TFRecordError as error:
            batch.origin.blame(error, error.record or 0)
            raise


def _assembled(assembler: Assembler, samples: Iterable[Any], origin: Origin) -> Iterator[Any]:
    for row, sample in enumerate(samples):
        try:
            sample = assembler.record(sample)
        except TFRecordError as error:
            origin.blame(error, row)
            raise
        yield sample
