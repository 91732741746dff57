"""Image files as arrays, through Pillow."""

import importlib.util
import io
from typing import Any

import numpy as np

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def require_pillow() -> None:
    if importlib.util.find_spec("PIL") is None:
        raise ImportError("decode_images=True needs Pillow: install tfrecord_rs[images]")


def decode_image(data: bytes, dtype: str, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
    from PIL import Image

    with Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "GIF", "BMP", "WEBP"]) as image:
        if dtype == "float32":
            # Each pixel's four bytes are those of one float.
            pixels = np.array(image.convert("RGBA")).view("<f4")
        elif dtype == "uint16":
            if image.mode not in ("I;16", "I"):
                raise ValueError("Pillow reads 16 bits only from grey images; use decode_images=False")
            pixels = np.array(image).astype(np.uint16)
        else:
            # Pillow would cap 16-bit values instead of scaling them.
            is_deep = image.mode in ("I;16", "I")
            narrow = Image.fromarray((np.array(image) >> 8).astype(np.uint8)) if is_deep else image
            own_mode = narrow.mode if narrow.mode in _MODES.values() else "RGB"
            pixels = np.array(narrow.convert(_MODES.get(shape[-1], own_mode)))
    pixels = np.atleast_3d(pixels)
    if any(size not in (-1, found) for size, found in zip(shape, pixels.shape, strict=True)):
        raise ValueError(f"the image has the shape {pixels.shape}, not {shape}")
    return pixels
