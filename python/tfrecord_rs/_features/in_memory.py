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
    """Decode one serialized Example or SequenceExample into a dict.

    Args:
        record: The record's payload, as any bytes-like object.
        features: A spec for each feature to decode. By default every feature comes as it is stored: numbers
            as a 1-D array, and bytes as a list.

    Examples:
        >>> tfr.parse_example(tfr.encode_example({"tokens": [5, 6]}))
        {'tokens': array([5, 6])}
    """
    return _native.parse_example(record, compile_optional(features))


def parse_batch(records: Iterable[Buffer], features: Features) -> dict[str, Any]:
    """Decode serialized Examples or SequenceExamples into one dict of NumPy columns.

    Args:
        records: The payloads, each as a bytes-like object.
        features: A spec for each feature to decode.

    Examples:
        >>> records = [tfr.encode_example({"label": label}) for label in (3, 1)]
        >>> tfr.parse_batch(records, {"label": tfr.Fixed("int64")})
        {'label': array([3, 1])}
    """
    return _native.parse_batch(records, compile_once(features))


def decode_image(data: Buffer, spec: Image | None = None, *, seed: int | None = None) -> Any:
    """Decode one JPEG, PNG or WebP file to the same pixels that a reader gives. It releases the GIL.

    Args:
        data: The bytes of the file.
        spec: An `Image` that says how to crop and resize it. The default is RGB in the picture's own size.
        seed: Chooses the box and the flip. It is required if the spec has a random crop or a flip.

    Raises:
        ConversionError: The picture cannot be decoded, or does not fit the spec.

    Examples:
        >>> import PIL.Image
        >>> PIL.Image.new("RGB", (64, 48), "red").save(file := io.BytesIO(), "PNG")
        >>> tfr.decode_image(file.getvalue()).shape
        (48, 64, 3)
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
    """Return a serialized Example, or a SequenceExample if there are feature lists.

    Args:
        values: For each name, a number, bytes or text, or a list or array of them. `None` is left out.
        features: Specs for some or all of the names. They check the values and say how to store them.
        feature_lists: For each name, a list with one such value for each step.

    Raises:
        ExampleEncodeError: A value cannot be stored without changing it.

    Examples:
        >>> record = tfr.encode_example({"city": "Oslo"}, feature_lists={"words": [[1, 2], [3]]})
        >>> tfr.parse_example(record)
        {'city': [b'Oslo'], 'words': [array([1, 2]), array([3])]}
    """
    return _native.encode_example(values, feature_lists, compile_optional(features))
