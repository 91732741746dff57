"""Parsing and encoding Examples, and decoding pictures, that are already in memory."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _native
from .._errors import ConversionError, InvalidArgumentsError, restated
from .._framing import Buffer
from .._options import seed_of
from .images import Image, NativeImage, shape_of
from .schema import Features, compile_once, compile_optional


def parse_example(record: Buffer, features: Features | None = None) -> dict[str, Any]:
    """Decode one serialized Example or SequenceExample, as `read_examples` does."""
    return _native.parse_example(record, compile_optional(features))


def parse_batch(records: Iterable[Buffer], features: Features) -> dict[str, Any]:
    """Decode serialized Examples or SequenceExamples into one batch, as `read_batches` does."""
    return _native.parse_batch(records, compile_once(features))


def decode_image(data: Buffer, spec: Image | None = None, *, seed: int | None = None) -> Any:
    """Decode one JPEG, PNG or WebP file to the pixels that a reader would give. It releases the GIL.

    Args:
        data: The bytes of the file.
        spec: What to make of it. By default that is RGB, in the picture's own size.
        seed: Chooses the box and the flip. A spec with a random crop or a flip needs one.

    Raises:
        ConversionError: The picture cannot be decoded, or does not fit the spec.
    """
    if not isinstance(spec, Image | None):
        raise InvalidArgumentsError(f"spec must be an Image, not {spec!r}")
    if isinstance(data, str | os.PathLike):
        raise TypeError("decode_image takes the bytes of a file, not its name")
    image = NativeImage.of(spec := spec or Image())
    if image.is_random and seed is None:
        raise InvalidArgumentsError("the spec has a random crop or flip", hint="pass a seed")
    if image.nullable and not memoryview(data).nbytes:
        return np.ma.masked_array(np.zeros(shape_of(spec), spec.dtype), True) if spec.size else None
    try:
        return _native.decode_image(data, image, 0 if seed is None else seed_of(seed))
    except ConversionError as error:
        raise restated(error, feature=None) from None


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
