"""Parsing and encoding Examples that are already in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

from .. import _native
from .._framing import Buffer
from .schema import Features, compile_once, compile_optional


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
