"""`tfx-bsl` converts between Examples and Arrow in memory, so TensorFlow reads and writes its files."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import with_tensorflow
from measure import Task
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.coders import example_coder

_KINDS = {"int64": schema_pb2.INT, "float32": schema_pb2.FLOAT, "bytes": schema_pb2.BYTES}


class _Batch:
    """Arrow columns, which become NumPy only to be checked."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch

    def __contains__(self, key: str) -> bool:
        return key in self.batch.schema.names

    def __getitem__(self, key: str) -> Any:
        return self.batch[key].flatten().to_numpy(zero_copy_only=False)


def rows(batch: _Batch) -> int:
    return len(batch.batch)


def decode(task: Task) -> Iterable[_Batch]:
    features = [schema_pb2.Feature(name=key, type=_KINDS[dtype]) for key, (dtype, _) in task.features.items()]
    decoder = example_coder.ExamplesToRecordBatchDecoder(
        schema_pb2.Schema(feature=features).SerializeToString()
    )
    records = iter(with_tensorflow.iterate(task))
    while some := list(itertools.islice(records, task.batch_size)):
        yield _Batch(decoder.DecodeBatch(some))


def dicts(task: Task) -> Iterable[Any]:
    return map(example_coder.ExampleToNumpyDict, with_tensorflow.iterate(task))


def encode(task: Task, columns: dict[str, Any]) -> None:
    lists = {
        key: pa.LargeListArray.from_arrays(np.arange(len(column) + 1) * column.shape[1], column.ravel())
        for key, column in columns.items()
    }
    with_tensorflow.write(task, example_coder.RecordBatchToExamples(pa.RecordBatch.from_pydict(lists)))
