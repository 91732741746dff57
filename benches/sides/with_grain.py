"""Grain's own TFRecord reader, which gives the payloads of uncompressed files."""

import itertools
from collections.abc import Iterable

import grain
from measure import Task


def iterate(task: Task) -> Iterable[bytes]:
    return itertools.chain.from_iterable(map(grain.experimental.TFRecordIterDataset, task.paths))
