"""Our Loader with Pillow in a parallel map, in place of an Image spec."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image

import tfrecord_rs as tfr

from . import data
from .with_tfrecord_rs import column


def centre_crop(sample: dict[str, bytes]) -> dict[str, Any]:
    image = PIL.Image.open(io.BytesIO(sample["image"])).convert("RGB")
    centre, reach = np.divide(image.size, 2), min(image.size) * data.CENTRE_FRACTION / 2
    return {
        "image": np.asarray(image.resize(data.SIZE, PIL.Image.BILINEAR, (*centre - reach, *centre + reach)))
    }


def evaluate(paths: list[str]) -> Iterator[Any]:
    files = tfr.Dataset(paths, {"image": tfr.Fixed("bytes")})
    return column(files.map(centre_crop, parallel=True), data.PHOTO_BATCH, "image")
