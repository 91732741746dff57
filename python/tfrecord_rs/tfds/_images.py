"""The image features of a dataset: which specs decode them, and what is left to do afterwards."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._errors import InvalidArgumentsError, warn
from .._features.arrays import Array
from .._features.images import Image, lenient_image
from ._leaves import Leaf

_PILLOW_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def chosen_images(decode_images: object, leaves: list[Leaf]) -> dict[str, Image | None]:
    """The spec of each feature that is decoded. `None` asks for it as `features.json` describes it."""
    paths = [leaf.key for leaf in leaves if leaf.encoding == "image"]
    if isinstance(decode_images, Image):
        raise InvalidArgumentsError(
            "decode_images needs a dict that says which feature the Image is for",
            hint=f"use a path of {paths}",
        )
    if not isinstance(decode_images, Mapping):
        if isinstance(decode_images, Iterable) and decode_images:
            warn(
                f"decode_images={decode_images!r} counts as True, and decodes every image; to choose some, "
                "pass a dict that gives an Image for each of their paths"
            )
        return dict.fromkeys(paths if decode_images else ())
    for path, spec in decode_images.items():
        if path not in paths:
            raise InvalidArgumentsError(f"there is no image feature {path!r} among {paths}")
        if not isinstance(spec, Image):
            raise InvalidArgumentsError(f"decode_images needs an Image for {path!r}, not {spec!r}")
        if any(leaf.key == path and leaf.dtype == "float32" for leaf in leaves):
            raise InvalidArgumentsError(
                f"{path!r} holds float32 values, which an Image would take for colours",
                hint='pass decode_images=True, or map it to decode_image(data, Image(channels=4)).view("f4")',
            )
        if spec.key not in (None, path):
            raise InvalidArgumentsError(
                f"the Image for {path!r} takes no key, since the path says where it is"
            )
    return dict(decode_images)


def described_spec(leaf: Leaf) -> Image:
    """The spec whose results `as_described` takes."""
    if leaf.dtype == "float32":
        # Each pixel's four bytes are those of one float.
        return lenient_image(4, "uint8")
    channels = leaf.shape[-1] if leaf.shape[-1] in _PILLOW_MODES else None
    return lenient_image(channels, "uint16" if leaf.dtype == "uint16" else "uint8")


def as_described(pixels: Array, leaf: Leaf) -> Array:
    if pixels.ndim == 1:
        pixels = _through_pillow(pixels.astype(np.uint8).tobytes(), described_spec(leaf))
    if leaf.dtype == "float32":
        pixels = pixels.view("<f4")
    if any(size not in (-1, found) for size, found in zip(leaf.shape, pixels.shape, strict=True)):
        raise ValueError(f"the image has the shape {pixels.shape}, not {leaf.shape}")
    return pixels


def _through_pillow(data: bytes, spec: Any) -> Array:
    """TFDS also stores GIF and BMP files, both of eight bits."""
    if not data.startswith((b"GIF", b"BM")):
        raise ValueError("it is not a JPEG, PNG, WebP, GIF or BMP picture")
    try:
        import PIL.Image
    except ImportError:
        raise ImportError("GIF and BMP pictures need Pillow: install tfrecord_rs[images]") from None

    with PIL.Image.open(io.BytesIO(data), formats=["GIF", "BMP"]) as image:
        own_mode = image.mode if image.mode in _PILLOW_MODES.values() else "RGB"
        pixels = np.atleast_3d(np.array(image.convert(_PILLOW_MODES.get(spec.channels, own_mode))))
    return pixels.astype(np.uint16) * 257 if spec.dtype == "uint16" else pixels
