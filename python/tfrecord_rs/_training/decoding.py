"""What a dataset makes of its samples' bytes."""

import os
from collections.abc import Callable
from typing import Any, Protocol

from .. import _native
from .._errors import InvalidArgumentsError
from .._features.schema import ColumnSet
from .._features.stacking import stack


class Assembler(Protocol):
    """Makes other values of decoded features."""

    def record(self, features: dict[str, Any]) -> Any: ...

    def batch(self, columns: dict[str, Any]) -> Any: ...


class Decoding:
    """The native module decodes `columns`. What it gives goes through `assembler`, and then `transform`."""

    def __init__(
        self,
        columns: ColumnSet | None,
        transform: Callable[[Any], Any] | None,
        assembler: Assembler | None = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise InvalidArgumentsError(f"transform must be callable, not {transform!r}")
        self.columns, self.transform, self.assembler = columns, transform, assembler
        self._compiled: tuple[int, _native.Schema | None] | None = None
        self.schema()

    def schema(self) -> _native.Schema | None:
        # A schema has a lock, which a fork may have caught in another thread's hands.
        if self._compiled is None or self._compiled[0] != os.getpid():
            self._compiled = os.getpid(), None if self.columns is None else self.columns.compile()
        return self._compiled[1]

    def delivery(self, *, as_rows: bool) -> _native.Delivery:
        """Batches for `finish_rows`, or else for `finish_batch`."""
        as_rows = as_rows or self.transform is not None
        return _native.Delivery.gathered(self.schema(), "rows" if as_rows else "columns")

    def empty(self, *, as_rows: bool) -> Any:
        """What that delivery would give for no samples."""
        schema = self.schema()
        return (
            [] if as_rows or schema is None or self.transform is not None else _native.parse_batch([], schema)
        )

    def finish(self, sample: Any) -> Any:
        if self.assembler is not None:
            sample = self.assembler.record(sample)
        return sample if self.transform is None else self.transform(sample)

    def finish_rows(self, samples: list[Any]) -> list[Any]:
        if self.assembler is None and self.transform is None:
            return samples
        # `map` would take a transform's StopIteration for the end of the batch.
        return [self.finish(sample) for sample in samples]

    def finish_batch(self, batch: Any) -> Any:
        if self.transform is not None:
            return stack(self.finish_rows(batch))
        return batch if self.assembler is None else self.assembler.batch(batch)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": None}
