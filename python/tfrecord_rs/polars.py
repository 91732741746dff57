"""TFRecords as a Polars `LazyFrame`."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Unpack

import polars as pl
from polars.io.plugins import register_io_source

from ._features.schema import ColumnSet, Features
from ._options import Options, ReadOptions
from ._read.arrow import open_arrow
from ._read.inference import Text, columns_for
from ._storage.sources import Shard, Source, rereadable, resolve

__all__ = ["scan_tfrecords"]


def scan_tfrecords(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    text: Text = None,
    **options: Unpack[ReadOptions],
) -> pl.LazyFrame:
    """Return a frame of the Examples in `source`. A query decodes only the columns that it uses.

    The files are listed and the schema is settled now, and they are read whenever a query runs.

    Args:
        source: As for `read_records`, but for file objects and pipes.
        features: As for `read_batches`.
        text: As for `read_batches`.
        **options: As for `read_records`.
    """
    checked = Options(**options)
    shards = rereadable(resolve(source, checked.storage_options).shards)
    columns = columns_for(features, shards, checked, all_nullable=True, text=text)
    with open_arrow(shards, checked, columns) as reader:
        schema = pl.Schema(reader)
    return register_io_source(_Scan(shards, checked, columns), schema=schema)


@dataclasses.dataclass(frozen=True)
class _Scan:
    shards: list[Shard]
    options: Options
    columns: ColumnSet

    def __call__(
        self, names: list[str] | None, predicate: pl.Expr | None, limit: int | None, batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        """`limit` counts rows before the filter. Batches are sized by their bytes, not by Polars' hint."""
        columns = self.columns if names is None else self.columns.select(names)
        with open_arrow(self.shards, self.options, columns) as batches:
            while limit != 0 and (batch := next(batches, None)) is not None:
                frame = pl.DataFrame(batch)
                if limit is not None:
                    frame = frame.head(limit)
                    limit -= len(frame)
                yield frame if predicate is None else frame.filter(predicate)
