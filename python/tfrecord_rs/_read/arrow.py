"""Examples as a stream of Arrow batches."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Unpack

from .. import _native
from .._errors import InvalidArgumentsError
from .._features.schema import ColumnSet, Features
from .._options import Options, ReadOptions, optional_integer
from .._storage.sources import Shard, Source, resolve
from .inference import Text, columns_for
from .reader import Reader, new_reader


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
    _first_reader: object = None
    """Stands for whatever has begun to read the stream. No other may."""

    def __arrow_c_schema__(self) -> object:
        return _native.export_schema(self._schema)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        # Engines also ask for streams that they never read, to learn the schema.
        refuse_if_read(self)
        return _native.export_stream(self._schema, functools.partial(self._next_batch, object()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._unclaim()
        self.error = None

    def _next_batch(self, stream: object) -> ArrowBatch | None:
        try:
            self._claim(stream)
            refuse_if_read(self, stream)
            return next(self, None)
        except BaseException as error:
            self.error = error
            raise

    def _skip(self, count: int) -> None:
        is_unread = self._first_reader is None
        super()._skip(count)
        # Skipping past the end leaves an empty stream, not a used one.
        if is_unread:
            self._unclaim()

    def _release(self) -> None:
        """The end has been reached, so there is nothing left for a later reader."""
        self._claim(object())
        super()._release()

    def _claim(self, reader: object) -> None:
        # In one step, so that of two threads only one succeeds.
        vars(self).setdefault("_first_reader", reader)

    def _unclaim(self) -> None:
        vars(self).pop("_first_reader", None)


def refuse_if_read(reader: ArrowReader, allowed: object = None) -> None:
    """A second query, or the other side of a self-join, would see only some rows and say nothing."""
    if reader._first_reader not in (None, allowed):
        raise InvalidArgumentsError("this stream has already been read from", hint="call read_arrow again")


def open_arrow(
    shards: list[Shard],
    options: Options,
    features: ColumnSet | Features | Iterable[str] | None,
    batch_size: int | None = None,
    text: Text = None,
) -> ArrowReader:
    reader = new_reader(ArrowReader, shards, options)
    if not isinstance(features, ColumnSet):
        features = columns_for(features, shards, options, reader, all_nullable=True, text=text)
    reader._schema = features.compile()
    # Inference may have looked as far as the end.
    reader._unclaim()
    _native.deliver_as(reader, _native.Delivery.arrow(reader._schema, batch_size))
    return reader


def read_arrow(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    batch_size: int | None = None,
    text: Text = None,
    **options: Unpack[ReadOptions],
) -> ArrowReader:
    """Read `source` as a stream of Arrow batches, as in `pyarrow.table(read_arrow(source))`.

    The arguments are those of `read_batches`, but by default a batch holds about 4 MiB of records.
    """
    size, checked = optional_integer("batch_size", batch_size, 1), Options(**options)
    return open_arrow(resolve(source, checked.storage_options).shards, checked, features, size, text)
