"""Reading, parsing and encoding Examples."""

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from .. import _native
from .._features.schema import Features, compile_once, compile_optional
from .._framing import Buffer
from .._options import Options, ReadOptions, integer
from .._storage.sources import Source, resolve
from .inference import columns_for
from .reader import Reader, open_reader


def read_examples(
    source: Source, features: Features | Iterable[str] | None = None, **options: Unpack[ReadOptions]
) -> Reader[dict[str, Any]]:
    """Iterate over the Examples or SequenceExamples of `source`, one dict a record.

    Args:
        source: As for `read_records`.
        features: A spec for each name, or a list of names whose specs are inferred. Only those keys are
            decoded. Without it every key is, as a 1-D array, a list of bytes, `None` for no kind, or a
            list of those for a feature list.
        **options: As for `read_records`.
    """
    checked = Options(**options)
    shards = resolve(source, checked.storage_options).shards
    reader = open_reader(shards, checked)
    schema = None if features is None else columns_for(features, shards, checked, reader).compile()
    _native.deliver_as(reader, _native.Delivery.examples(schema))
    return reader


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
    size, checked = integer("batch_size", batch_size, 1), Options(**options)
    shards = resolve(source, checked.storage_options).shards
    reader = open_reader(shards, checked)
    schema = columns_for(features, shards, checked, reader).compile()
    _native.deliver_as(reader, _native.Delivery.batches(schema, size, bool(drop_remainder)))
    return reader


def parse_example(record: Buffer, features: Features | None = None) -> dict[str, Any]:
    """Decode one serialized Example or SequenceExample, as `read_examples` does."""
    return _native.parse_example(record, compile_optional(features))


def parse_batch(records: Iterable[Buffer], features: Features) -> dict[str, Any]:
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
