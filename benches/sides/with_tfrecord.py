"""PyPI's `tfrecord`. It has no batches, so decoding gives a dict for each record."""

import itertools
from collections.abc import Iterable
from typing import Any

from measure import Task
from tfrecord.reader import tfrecord_iterator, tfrecord_loader
from tfrecord.writer import TFRecordWriter


def iterate(task: Task) -> Iterable[memoryview]:
    """Views of one buffer, each valid only until the next."""
    return itertools.chain.from_iterable(map(tfrecord_iterator, task.paths))


def decode(task: Task) -> Iterable[Any]:
    # It fails on a key that is asked for and absent.
    keys, codec = None if task.has_gaps else list(task.features), "gzip" if task.is_gzip else None
    readers = (tfrecord_loader(path, None, keys, compression_type=codec) for path in task.paths)
    return itertools.chain.from_iterable(readers)


dicts = decode


def encode(task: Task, columns: dict[str, Any]) -> None:
    kinds = ["float" if column.dtype.kind == "f" else "int" for column in columns.values()]
    writer = TFRecordWriter(task.output)
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        writer.write(dict(zip(columns, zip(row, kinds, strict=True), strict=True)))
    writer.close()
