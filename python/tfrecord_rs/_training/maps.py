"""The user's functions, which a dataset applies to its samples or its batches."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, NamedTuple

from .._errors import InvalidArgumentsError
from .._features.stacking import column_name, keyed_columns
from .._wording import plural
from .batch import Batch, Origin


class Map(NamedTuple):
    function: Callable[..., Any]
    is_batched: bool = False
    takes_rng: bool = False
    is_parallel: bool = False
    number: int = 0
    """Its place in the chain of maps, which sets its draws apart from those of the others."""

    @property
    def name(self) -> str:
        return repr(getattr(self.function, "__name__", type(self.function).__name__))

    def apply(self, batch: Batch) -> Batch:
        # With no samples to go by, stacking could not give a batched function its keys.
        if self.is_batched and (batch.is_stacked or batch.origin.rows):
            return Batch(self._on_batch(batch.columns(self.number), batch.origin), True, batch.origin)
        return Batch(self._on_samples(batch.rows(), batch.origin), False, batch.origin)

    def apply_to_all(self, batches: Iterator[Batch], threads: int) -> Iterator[Batch]:
        if not self.is_parallel:
            # `map` would take a StopIteration from the function for the end of the stream.
            return (self.apply(batch) for batch in batches)
        from .run_ahead import run_ahead  # Its imports take several milliseconds.

        done = run_ahead(((batch.origin, self._tasks(batch, threads)) for batch in batches), threads)
        return (Batch(made[0] if self.is_batched else made, self.is_batched, origin) for origin, made in done)

    def _tasks(self, batch: Batch, threads: int) -> list[Iterator[Any]]:
        """Earlier maps are finished here, since they may not be safe on another thread."""
        if self.is_batched:
            return [(self._on_batch(columns, batch.origin) for columns in [batch.columns(self.number)])]
        samples = list(batch.rows())
        size = -(-len(samples) // threads)
        return [
            self._on_samples(samples[row : row + size], batch.origin, row)
            for row in range(0, len(samples), size)
        ]

    def _on_samples(self, samples: Iterable[Any], origin: Origin, first_row: int = 0) -> Iterator[Any]:
        function, indexes = self.function, origin.indexes() if self.takes_rng else ()
        for row, sample in enumerate(samples, first_row):
            try:
                if self.takes_rng:
                    sample = function(sample, origin.generator(self.number, [indexes[row]]))
                else:
                    sample = function(sample)
            except Exception as error:
                origin.blame(error, row)
                self._note(error, origin.describe(row))
                raise
            yield sample

    def _on_batch(self, columns: Any, origin: Origin) -> Any:
        try:
            rng = [origin.generator(self.number, origin.indexes())] if self.takes_rng else []
            columns = self.function(columns, *rng)
            _check_rows(columns, origin.rows)
        except Exception as error:
            if origin.rows:
                self._note(error, f"a batch that starts with {origin.describe(0)}")
            raise
        return columns

    def _note(self, error: Exception, given: str) -> None:
        # An exception that is a frozen dataclass takes no note.
        with contextlib.suppress(AttributeError):
            error.add_note(f"The map {self.name} was given {given}.")


def _check_rows(batch: Any, rows: int) -> None:
    """Other rows would put masks, saved states and the places in errors out of step with the samples."""
    for keys, column in keyed_columns(batch):
        has_rows = (
            isinstance(column, Sized)
            and not isinstance(column, str | bytes)
            and getattr(column, "ndim", 1) > 0
        )
        if not has_rows or len(column) != rows:
            found = f"has {len(column):,}" if has_rows else f"is a single {type(column).__name__}"
            raise InvalidArgumentsError(
                f"a batched map must keep the {plural(rows, 'row')} of its batch, "
                f"but {column_name(keys)} {found}"
            )
