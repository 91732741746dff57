"""Streams NASBench-101, whose records are JSON and not Examples, and prints its most accurate models.

    python examples/nasbench.py nasbench_only108.tfrecord

The dataset is by Ying et al., "NAS-Bench-101: Towards Reproducible Neural Architecture Search" (2019).
"""

import base64
import heapq
import itertools
import json
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

import tfrecord_rs as tfr

EVALUATION_FIELDS = ("epoch", "training_time", "train_accuracy", "validation_accuracy", "test_accuracy")


@dataclass
class Training:
    """One model, trained once."""

    module_hash: str
    epochs: int
    adjacency: npt.NDArray[np.int8]
    operations: list[str]
    parameters: int
    total_time: float
    evaluations: list[dict[str, float]]
    """At the start, halfway and at the end."""


def read_nasbench(source: str) -> Iterator[Training]:
    for record in tfr.read_records(source):
        module_hash, epochs, edges, joined, encoded = json.loads(record)
        operations = joined.split(",")
        adjacency = np.array(list(edges), np.int8).reshape(len(operations), len(operations))
        # The base64 has line breaks, which only a lenient decoder takes.
        metrics = fields(base64.b64decode(encoded))
        evaluations = [
            {name: last(evaluation[number]) for number, name in enumerate(EVALUATION_FIELDS, 1)}
            for evaluation in map(fields, metrics[1])
        ]
        yield Training(
            module_hash, epochs, adjacency, operations, last(metrics[2]), last(metrics[3]), evaluations
        )


def fields(message: bytes) -> defaultdict[int, list[Any]]:
    """A protobuf message's integers, doubles and bytes, by field number."""
    found, data = defaultdict(list), iter(message)
    while key := varint(data):
        value: Any
        match key & 7:
            case 0:
                value = varint(data)
            case 1:
                (value,) = struct.unpack("<d", take(data, 8))
            case 2:
                value = take(data, varint(data))
            case other:
                raise ValueError(f"the metrics have a field of the unexpected wire type {other}")
        found[key >> 3].append(value)
    return found


def varint(data: Iterator[int]) -> int:
    value = 0
    for position, byte in enumerate(data):
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            break
    return value


def take(data: Iterator[int], count: int) -> bytes:
    if len(taken := bytes(itertools.islice(data, count))) < count:
        raise ValueError("the metrics are cut short")
    return taken


def last(values: list[Any]) -> Any:
    """A field that is zero is left out."""
    return values[-1] if values else 0


def accuracy(training: Training) -> float:
    return training.evaluations[-1]["test_accuracy"]


if __name__ == "__main__":
    for best in heapq.nlargest(5, read_nasbench(sys.argv[1]), key=accuracy):
        print(
            f"{accuracy(best):.4f} {best.module_hash!r} {best.epochs} epochs, {best.parameters:,} parameters"
        )
