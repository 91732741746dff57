"""Batches of cropped and resized JPEGs, beside tf.data and beside Pillow in a parallel map.

    pip install pillow tensorflow-cpu
    python benches/pictures.py FOLDER_OF_JPEGS

The files are repeated to make 2,048 records. Each figure is the best of five passes, taken in rotation.
"""

import functools
import io
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tensorflow as tf
from timing import best_rates

import tfrecord_rs as tfr

RECORDS, BATCH, SIZE, FRACTION = 2048, 64, (224, 224), 0.875


def random_crop_in_tensorflow(jpeg: tf.Tensor) -> tf.Tensor:
    """It does not antialias, as is usual there."""
    corner, extent, _ = tf.image.sample_distorted_bounding_box(
        tf.image.extract_jpeg_shape(jpeg),
        bounding_boxes=[[[0.0, 0.0, 1.0, 1.0]]],
        min_object_covered=0,
        area_range=[0.08, 1],
        max_attempts=10,
    )
    box = tf.image.decode_and_crop_jpeg(jpeg, [corner[0], corner[1], extent[0], extent[1]], channels=3)
    return tf.image.random_flip_left_right(tf.saturate_cast(tf.image.resize(box, SIZE), tf.uint8))


def centre_crop_in_tensorflow(jpeg: tf.Tensor) -> tf.Tensor:
    height, width, _ = tf.unstack(tf.image.extract_jpeg_shape(jpeg))
    side = tf.cast(tf.cast(tf.minimum(height, width), tf.float32) * FRACTION, tf.int32)
    window = [(height - side) // 2, (width - side) // 2, side, side]
    box = tf.image.decode_and_crop_jpeg(jpeg, window, channels=3)
    return tf.saturate_cast(tf.image.resize(box, SIZE, antialias=True), tf.uint8)


def centre_crop_in_pillow(sample: dict[str, bytes]) -> dict[str, Any]:
    image = PIL.Image.open(io.BytesIO(sample["image"])).convert("RGB")
    centre, reach = np.divide(image.size, 2), min(image.size) * FRACTION / 2
    return {"image": np.asarray(image.resize(SIZE, PIL.Image.BILINEAR, (*centre - reach, *centre + reach)))}


def tf_data(path: str, crop: Callable[[tf.Tensor], tf.Tensor]) -> Iterable[Any]:
    def sample(record: tf.Tensor) -> dict[str, tf.Tensor]:
        parsed = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature([], tf.string)})
        return {"image": crop(parsed["image"])}

    return tf.data.TFRecordDataset(path).map(sample, tf.data.AUTOTUNE).batch(BATCH).prefetch(tf.data.AUTOTUNE)


def count(batches: Iterable[Any]) -> int:
    return sum(batch["image"].shape == (BATCH, *SIZE, 3) for batch in batches) * BATCH


def main(photos: Path, path: str) -> None:
    files = sorted(file for file in photos.iterdir() if file.suffix.lower() in (".jpg", ".jpeg"))
    with tfr.RecordWriter(path, index=True) as writer:
        for file in itertools.islice(itertools.cycle(files), RECORDS):
            writer.write_example({"image": file.read_bytes()})

    def loader(spec: tfr.Image) -> tfr.Loader:
        return tfr.Loader(path, {"image": spec}, batch_size=BATCH)

    in_pillow = tfr.Dataset(path, {"image": tfr.Fixed("bytes")}).map(centre_crop_in_pillow, parallel=True)
    sides = {
        "random crop, Image": loader(tfr.Image(SIZE, crop=tfr.RandomCrop(), flip=True)),
        "random crop, tf.data": tf_data(path, random_crop_in_tensorflow),
        "centre crop, Image": loader(tfr.Image(SIZE, crop=tfr.CenterCrop(FRACTION))),
        "centre crop, tf.data": tf_data(path, centre_crop_in_tensorflow),
        "centre crop, Pillow in a map": tfr.Loader(in_pillow, batch_size=BATCH),
    }
    passes = {name: functools.partial(count, batches) for name, batches in sides.items()}
    for name, rate in best_rates(passes, RECORDS, rounds=5).items():
        print(f"{name:30} {rate:8,.0f} pictures a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), f"{folder}/photos.tfrecord")
