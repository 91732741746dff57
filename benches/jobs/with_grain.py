"""Grain's first-fit packing. It has no random access to TFRecords, so our Dataset gives it the documents."""

from collections.abc import Iterator
from typing import Any

import grain

import tfrecord_rs as tfr

from . import data


def packed(paths: list[str]) -> Iterator[Any]:
    documents = grain.MapDataset.source(tfr.Dataset(paths, {"tokens": tfr.VarLen("int32")}))
    stream = (
        documents.shuffle(seed=1)
        .repeat()
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    )
    rows = grain.experimental.FirstFitPackIterDataset(
        stream, length_struct={"tokens": data.ROW}, num_packing_bins=128
    )
    return (batch["tokens"] for batch in rows.batch(data.ROW_BATCH))
