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
    """Return a lazy Polars frame of Examples. A query decodes only the columns that it uses.

    This call lists the files and settles the schema. The records are read whenever a query runs.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, or a list
            of these. File objects and pipes are not supported.
        features: A spec for each feature to decode, such as `{"label": Fixed("int64")}`. With a list of
            names, their specs are inferred from a sample of the data. By default every feature is inferred.
        text: The names of the features to give as `str` instead of `bytes`. `True` picks every feature whose
            sampled values are all UTF-8. It applies only to inferred specs.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Examples:
        >>> from tfrecord_rs.polars import scan_tfrecords
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"city": ["Oslo", "Lima"], "id": [1, 2]})
        >>> scan_tfrecords("data.tfrecord", text=True).filter(city="Lima").collect().rows()
        [('Lima', 2)]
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
