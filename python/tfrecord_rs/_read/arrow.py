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

    It can be read only once. You can also iterate over it, and pass each item to `pyarrow.record_batch`.

    Attributes:
        error: The exception that ended the stream, or `None`. An engine gets only the text of an error, so
            look here for its type and its fields.

    Examples:
        >>> import pyarrow as pa
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"id": [1, 2, 3]})
        >>> [pa.record_batch(batch).to_pydict() for batch in tfr.read_arrow("data.tfrecord", batch_size=2)]
        [{'id': [1, 2]}, {'id': [3]}]
    """

    error: BaseException | None = None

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
        """Go on from a saved position.

        Args:
            state: What `state_dict` returned, for files with the same base names and sizes.
        """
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
    """Read Examples as a stream of Arrow batches, for pyarrow, Polars, DuckDB and others.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        features: A spec for each feature to decode, such as `{"label": Fixed("int64")}`. With a list of
            names, their specs are inferred from a sample of the data. By default every feature is inferred.
        batch_size: How many records a batch has. By default a batch holds about 4 MiB of records.
        text: The names of the features to give as `str` instead of `bytes`. `True` picks every feature whose
            sampled values are all UTF-8. It applies only to inferred specs.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Examples:
        >>> import pyarrow as pa
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"city": ["Oslo", "Lima"], "id": [1, 2]})
        >>> pa.table(tfr.read_arrow("data.tfrecord", text=True)).to_pydict()
        {'city': ['Oslo', 'Lima'], 'id': [1, 2]}
    """
    size, checked = optional_integer("batch_size", batch_size, 1), Options(**options)
    return open_arrow(resolve(source, checked.storage_options).shards, checked, features, size, text)
