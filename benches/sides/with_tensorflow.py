import functools
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from measure import Task


def _codec(task: Task) -> str:
    return "GZIP" if task.is_gzip else ""


def _batches(task: Task, paths: Any, is_shuffled: bool, calls: int | None) -> Any:
    specs = {}
    for key, (name, length) in task.features.items():
        dtype = tf.as_dtype("string" if name == "bytes" else name)
        shape, default = [] if length == 1 else [length], 0 if task.has_gaps else None
        specs[key] = (
            tf.io.RaggedFeature(dtype) if length is None else tf.io.FixedLenFeature(shape, dtype, default)
        )

    def parse(records: Any) -> dict[str, Any]:
        columns = tf.io.parse_example(records, specs)
        # Making Python's ragged objects is slow, so they are taken apart.
        parts = {
            f"{key}/splits": each.row_splits for key, each in columns.items() if hasattr(each, "row_splits")
        }
        return {"rows": tf.size(records), **parts} | {
            key: getattr(column, "values", column) for key, column in columns.items()
        }

    records = tf.data.TFRecordDataset(paths, _codec(task))
    return (records.shuffle(10_000) if is_shuffled else records).batch(task.batch_size).map(parse, calls)


def _parsing_in_parallel(task: Task, is_shuffled: bool = False) -> Iterable[Any]:
    return _batches(task, task.paths, is_shuffled, tf.data.AUTOTUNE).prefetch(2).as_numpy_iterator()


def _files_in_parallel(task: Task, is_shuffled: bool = False) -> Iterable[Any]:
    batches = tf.data.Dataset.from_tensor_slices(task.paths).interleave(
        lambda path: _batches(task, path, is_shuffled, None), 2, num_parallel_calls=2, deterministic=False
    )
    return batches.prefetch(2).as_numpy_iterator()


decode = [_parsing_in_parallel, _files_in_parallel]
shuffle = [functools.partial(way, is_shuffled=True) for way in decode]


def rows(batch: dict[str, Any]) -> int:
    return int(batch["rows"])


def iterate(task: Task) -> Iterable[bytes]:
    readers = (tf.compat.v1.io.tf_record_iterator(path, _codec(task)) for path in task.paths)
    return itertools.chain.from_iterable(readers)


def verify(task: Task) -> Iterable[int]:
    batches = tf.data.TFRecordDataset(task.paths, _codec(task)).batch(4 * task.batch_size)
    return batches.map(tf.size).as_numpy_iterator()


def dicts(task: Task) -> Iterable[Any]:
    for record in iterate(task):
        features = tf.train.Example.FromString(record).features.feature
        yield {key: np.array(getattr(each, each.WhichOneof("kind")).value) for key, each in features.items()}


def scalars(task: Task) -> list[int]:
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    log = EventAccumulator(task.paths[0], size_guidance={"scalars": 0}).Reload()
    return [sum(len(log.Scalars(tag)) for tag in log.Tags()["scalars"])]


def write(task: Task, records: Iterable[bytes]) -> None:
    with tf.io.TFRecordWriter(task.output, _codec(task)) as writer:
        for record in records:
            writer.write(record)


def encode(task: Task, columns: dict[str, Any]) -> None:
    kinds = ["float_list" if column.dtype.kind == "f" else "int64_list" for column in columns.values()]

    def serialize(row: Iterable[list[Any]]) -> bytes:
        example = tf.train.Example()
        features = example.features.feature
        for key, kind, values in zip(columns, kinds, row, strict=True):
            getattr(features[key], kind).value.extend(values)
        return example.SerializeToString()

    write(task, map(serialize, zip(*(column.tolist() for column in columns.values()), strict=True)))
