"""Reading, parsing and encoding Examples."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._errors import InvalidArgumentsError
from ._inference import SAMPLE_BYTES, Survey, sample
from ._options import Options, ReadOptions, count
from ._reader import Reader
from ._schema import Features, compile_features, compile_once, compile_optional, native_spec
from ._sources import Source, resolve

if TYPE_CHECKING:
    from typing_extensions import Buffer


class ArrowReader(Reader[_native.ArrowBatch]):
    """A stream of Arrow batches, for pyarrow, Polars, DuckDB and others. `read_arrow` makes it.

    It can be read once. Iterating over it gives batches with `__arrow_c_array__`.
    """

    error: BaseException | None = None
    """What ended the C stream, which itself carries only the text."""

    _schema: _native.Schema
    _is_spent = False

    def __arrow_c_schema__(self) -> object:
        return _native.export_schema(self._schema)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        if self._is_spent:
            # A second query would otherwise find no rows, and say nothing.
            raise InvalidArgumentsError(
                "this stream has been read to its end, or to an error; call read_arrow again"
            )
        return _native.export_stream(self._schema, self._next_batch)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._is_spent = False

    def _next_batch(self) -> _native.ArrowBatch | None:
        try:
            batch = next(self, None)
        except BaseException as error:
            self.error, self._is_spent = error, isinstance(error, Exception)
            raise
        self._is_spent = batch is None
        return batch


def read_examples(
    source: Source, features: Features | None = None, **options: Unpack[ReadOptions]
) -> Reader[dict[str, Any]]:
    """Iterate over the Examples or SequenceExamples of `source`, one dict a record.

    Args:
        source: As for `read_records`.
        features: A spec for each name. Only those keys are decoded. Without it every key is, as a
            1-D array, a list of bytes, `None` for no kind, or a list of those for a feature list.
        **options: As for `read_records`.
    """
    checked, delivery = Options(**options), _native.Delivery.examples(compile_optional(features))
    return Reader(resolve(source, checked.storage_options).shards, checked, delivery)


def read_batches(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    batch_size: int = 1024,
    drop_remainder: bool = False,
    **options: Unpack[ReadOptions],
) -> Reader[dict[str, Any]]:
    """Iterate over `source` as dicts of NumPy columns, decoded on all cores. Batches run across files.

    Args:
        source: As for `read_records`.
        features: A spec for each name. Without it the specs are inferred from a sample, and a list
            of names infers just those.
        batch_size: The records in a batch. The last one, and one before an error, may have fewer.
        drop_remainder: Leave out those shorter batches.
        **options: As for `read_records`.
    """
    size, checked = count("batch_size", batch_size, 1), Options(**options)
    reader: Reader[dict[str, Any]] = Reader(resolve(source, checked.storage_options).shards, checked)
    schema = _schema_for(reader, features, as_arrow=False)
    reader._deliver_as(_native.Delivery.batches(schema, size, bool(drop_remainder), False))
    return reader


def read_arrow(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    batch_size: int = 4096,
    **options: Unpack[ReadOptions],
) -> ArrowReader:
    """Read `source` as a stream of Arrow batches, as in `pyarrow.table(read_arrow(source))`.

    The arguments are those of `read_batches`.
    """
    size, checked = count("batch_size", batch_size, 1), Options(**options)
    reader = ArrowReader(resolve(source, checked.storage_options).shards, checked)
    reader._schema = _schema_for(reader, features, as_arrow=True)
    reader._deliver_as(_native.Delivery.batches(reader._schema, size, False, True))
    return reader


def _schema_for(
    reader: Reader[Any], features: Features | Iterable[str] | None, *, as_arrow: bool
) -> _native.Schema:
    if isinstance(features, Mapping):
        return compile_features(features)
    if isinstance(features, str | bytes) or not isinstance(features, Iterable | None):
        raise InvalidArgumentsError(f"features must be a dict of specs or a list of names, not {features!r}")
    names = None if features is None else list(dict.fromkeys(features))
    if not all(isinstance(name, str) for name in names or ()):
        raise InvalidArgumentsError(f"a list of features holds their names, unlike {names!r}")
    survey, shards = Survey(names), reader._shards
    if not any(shard.is_live or shard.stream for shard in shards):
        sample(survey, shards, reader._options, SAMPLE_BYTES, lenient=True)
    elif stretch := reader._peek(_native.Delivery.surveys(SAMPLE_BYTES)):
        # A pipe cannot be read twice, so the reader keeps its sample and decodes it again.
        survey.add(stretch, shards[0].name)
    specs = [native_spec(name, spec, seen.origin) for name, spec, seen in survey.specs(all_nullable=as_arrow)]
    return _native.Schema(specs, True, names is None or len(specs) < len(names))


def parse_example(record: "Buffer", features: Features | None = None) -> dict[str, Any]:
    """Decode one serialized Example or SequenceExample, as `read_examples` does."""
    return _native.parse_example(record, compile_optional(features))


def parse_batch(records: "Iterable[Buffer]", features: Features) -> dict[str, Any]:
    """Decode serialized Examples or SequenceExamples into one batch, as `read_batches` does."""
    return _native.parse_batch(records, compile_once(features))


def encode_example(
    values: Mapping[str, Any],
    features: Features | None = None,
    *,
    feature_lists: Mapping[str, Any] | None = None,
) -> bytes:
    """Return `values` as a serialized Example, or with feature lists as a SequenceExample.

    Args:
        values: Numbers, bytes or text, or lists or arrays of them. `None` is left out.
        features: Specs for some or all of the names, to check the values and say how to store them.
        feature_lists: For each name, a list with one such value a step.

    Raises:
        ExampleEncodeError: A value cannot be stored without changing it.
    """
    return _native.encode_example(values, feature_lists, compile_optional(features))
