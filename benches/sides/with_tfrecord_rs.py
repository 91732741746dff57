from collections.abc import Iterable
from typing import Any

from measure import Task

import tfrecord_rs as tfr
from tfrecord_rs.events import read_scalars


def _features(task: Task) -> dict[str, Any]:
    return {
        key: tfr.VarLen(dtype)
        if length is None
        else tfr.Fixed(dtype, () if length == 1 else length, default=0 if task.has_gaps else None)
        for key, (dtype, length) in task.features.items()
    }


def rows(batch: dict[str, Any]) -> int:
    return len(next(iter(batch.values())))


def iterate(task: Task) -> Iterable[bytes]:
    return tfr.read_records(task.paths)


def verify(task: Task) -> list[int]:
    return [tfr.scan(task.paths).records]


def decode(task: Task) -> Iterable[Any]:
    return tfr.read_batches(task.paths, _features(task), batch_size=task.batch_size)


def dicts(task: Task) -> Iterable[Any]:
    return tfr.read_examples(task.paths)


def shuffle(task: Task) -> Iterable[Any]:
    return tfr.Loader(task.paths, _features(task), batch_size=task.batch_size, shuffle="full")


def scalars(task: Task) -> list[int]:
    return [len(read_scalars(task.paths)["value"])]


def write(task: Task, records: list[bytes]) -> None:
    with tfr.RecordWriter(task.output, compression="gzip" if task.is_gzip else "none") as writer:
        for record in records:
            writer.write(record)


def encode(task: Task, columns: dict[str, Any]) -> None:
    with tfr.RecordWriter(task.output) as writer:
        writer.write_batch(columns)
