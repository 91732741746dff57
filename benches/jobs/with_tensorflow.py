"""tf.data shuffles only within a buffer of 2,000 samples."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from . import data

Sample = dict[str, tf.Tensor]


def parsed(paths: list[str], specs: dict[str, Any]) -> Any:
    records = tf.data.TFRecordDataset(paths, num_parallel_reads=len(paths)).repeat()
    return records.map(lambda record: tf.io.parse_single_example(record, specs), tf.data.AUTOTUNE)


def column(
    samples: Any, batch_size: int, name: str, finish: Callable[[Sample], Sample] | None = None
) -> Iterator[Any]:
    samples = samples.shuffle(2000)
    batches = (samples.map(finish, tf.data.AUTOTUNE) if finish else samples).batch(batch_size)
    return (batch[name] for batch in batches.prefetch(2).as_numpy_iterator())


def random_crop(sample: Sample) -> Sample:
    """It does not antialias, as is usual there."""
    corner, extent, _ = tf.image.sample_distorted_bounding_box(
        tf.image.extract_jpeg_shape(sample["image"]),
        bounding_boxes=[[[0.0, 0.0, 1.0, 1.0]]],
        min_object_covered=0,
        area_range=[0.08, 1],
        max_attempts=10,
    )
    box = tf.image.decode_and_crop_jpeg(
        sample["image"], [corner[0], corner[1], extent[0], extent[1]], channels=3
    )
    return {
        "image": tf.image.random_flip_left_right(tf.saturate_cast(tf.image.resize(box, data.SIZE), tf.uint8))
    }


def centre_crop(sample: Sample) -> Sample:
    height, width, _ = tf.unstack(tf.image.extract_jpeg_shape(sample["image"]))
    side = tf.cast(tf.cast(tf.minimum(height, width), tf.float32) * data.CENTRE_FRACTION, tf.int32)
    window = [(height - side) // 2, (width - side) // 2, side, side]
    box = tf.image.decode_and_crop_jpeg(sample["image"], window, channels=3)
    return {"image": tf.saturate_cast(tf.image.resize(box, data.SIZE, antialias=True), tf.uint8)}


def train(paths: list[str], crop: Callable[[Sample], Sample] = random_crop) -> Iterator[Any]:
    return column(
        parsed(paths, {"image": tf.io.FixedLenFeature([], tf.string)}), data.PHOTO_BATCH, "image", crop
    )


def evaluate(paths: list[str]) -> Iterator[Any]:
    return train(paths, centre_crop)


def windows(values: tf.Tensor, offsets: list[int]) -> tf.Tensor:
    count = tf.shape(values)[0]
    return tf.gather(values, tf.clip_by_value(tf.expand_dims(tf.range(count), 1) + offsets, 0, count - 1))


def steps(paths: list[str], finish: Callable[[Sample], Sample] | None = None) -> Iterator[Any]:
    specs = {name: tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True) for name in data.CAMERAS}
    specs["action"] = tf.io.FixedLenSequenceFeature([7], tf.float32, allow_missing=True)

    def cut(episode: Sample) -> Sample:
        return {
            name: windows(values, data.CHUNK if name == "action" else data.HISTORY)
            for name, values in episode.items()
        }

    return column(parsed(paths, specs).map(cut, tf.data.AUTOTUNE).unbatch(), data.STEP_BATCH, "front", finish)


def frames(paths: list[str]) -> Iterator[Any]:
    def pixels(files: tf.Tensor) -> tf.Tensor:
        decoded = [tf.io.decode_jpeg(file, channels=3) for file in tf.unstack(files, len(data.HISTORY))]
        return tf.saturate_cast(tf.image.resize(decoded, data.SIZE, "lanczos3", antialias=True), tf.uint8)

    return steps(paths, lambda step: {**step, **{name: pixels(step[name]) for name in data.CAMERAS}})


def states(paths: list[str]) -> Iterator[Any]:
    def cut(mesh: Sample) -> Sample:
        state = tf.reshape(tf.io.decode_raw(mesh["state"], tf.float32), (data.MESH_STEPS, data.NODES, 2))
        return {"state": tf.signal.frame(state, 3, 1, axis=0)}

    meshes = parsed(paths, {"state": tf.io.FixedLenFeature([], tf.string)})
    return column(meshes.map(cut, tf.data.AUTOTUNE).unbatch(), 1, "state")
