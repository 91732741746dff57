"""Examples as a stream of Arrow batches."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self, Unpack

from . import _native
from ._errors import InvalidArgumentsError
from ._inference import columns_for
from ._options import Options, ReadOptions, optional_count
from ._reader import Reader
from ._schema import ColumnSet, Features
from ._sources import Source, resolve


class ArrowBatch(Protocol):
    """What `pyarrow.record_batch` and `polars.DataFrame` take."""

    def __len__(self) -> int: ...

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...


class ArrowReader(Reader[ArrowBatch]):
    """A stream of Arrow batches, for pyarrow, Polars, DuckDB and others. `read_arrow` makes it.

    It can be read once. Iterating over it gives batches with `__arrow_c_array__`.
    """

    error: BaseException | None = None
    """What ended the C stream, which itself carries only the text."""

    _schema: _native.Schema
    _readers: list[object]
    """The first of these stands for whatever has begun to read the stream, and no other may."""

    def __arrow_c_schema__(self) -> object:
        return _native.export_schema(self._schema)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # Engines also ask for streams that they never read, to learn the schema.
        self._refuse_all_but(None)
        return _native.export_stream(self._schema, functools.partial(self._next_batch, object()))

    def __next__(self) -> ArrowBatch:
        try:
            return super().__next__()
        except StopIteration:
            self._claim(object())
            raise

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._readers, self.error = [], None

    def _decoding(self, columns: ColumnSet, batch_size: int | None = None) -> Self:
        self._schema, self._readers = columns.compile(), []
        self._deliver_as(_native.Delivery.arrow(self._schema, batch_size))
        return self

    def _next_batch(self, stream: object) -> ArrowBatch | None:
        try:
            self._claim(stream)
            self._refuse_all_but(stream)
            return next(self, None)
        except BaseException as error:
            self.error = error
            raise

    def _claim(self, reader: object) -> None:
        # Of two threads that both find it unclaimed, only one comes first in the list.
        if not self._readers:
            self._readers.append(reader)

    def _refuse_all_but(self, reader: object) -> None:
        """A second query, or the other side of a self-join, would see only some rows and say nothing."""
        if self._readers and self._readers[0] is not reader:
            raise InvalidArgumentsError("this stream has already been read from; call read_arrow again")


def read_arrow(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    batch_size: int | None = None,
    **options: Unpack[ReadOptions],
) -> ArrowReader:
    """Read `source` as a stream of Arrow batches, as in `pyarrow.table(read_arrow(source))`.

    The arguments are those of `read_batches`, but by default a batch holds about 4 MiB of records.
    """
    size, checked = optional_count("batch_size", batch_size, 1), Options(**options)
    reader = ArrowReader._open(resolve(source, checked.storage_options).shards, checked)
    return reader._decoding(columns_for(reader, features, all_nullable=True), size)
