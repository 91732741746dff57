"""Reading: the schema and the partitions on the driver, and each partition's batches on an executor."""

import contextlib
import errno
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.types import StructField, StructType

from .. import _native
from .._errors import ConversionError, InvalidArgumentsError, InvalidIndex, restated
from .._options import Options, batch_size_for
from .._read.arrow import open_arrow
from .._read.inference import Survey, sample
from .._read.reader import Reader, open_reader
from .._storage.sources import Shard, base_name, rereadable, resolve
from .._storage.urls import label
from .._training.catalog import Catalog, Epoch, Gathering
from .._wording import plural
from ._advice import RAW_HINT, advising
from ._partitions import Part, Shards, partitions
from ._settings import ReadSettings
from ._types import RAW_SCHEMA, arrow_schema, check_raw, columns_of, type_of

_BATCH_BYTES = 4 << 20
_WINDOW_BYTES = 32 << 20


def infer_schema(settings: ReadSettings) -> StructType:
    shards, survey = _shards(settings), Survey()
    if settings.record_type == "ByteArray":
        return RAW_SCHEMA
    with advising():
        sample(survey, shards, settings.options, settings.sample_bytes, lenient=False)
    if survey.records and not survey.keys:
        # Spark 4.0 would count no rows.
        raise ConversionError("the records have no features, so a table would have no columns", hint=RAW_HINT)
    return StructType([StructField(name, type_of(spec)) for name, spec, _ in survey.specs()])


class ShardReader(DataSourceReader):
    """It goes to every task, so it holds no list of shards."""

    def __init__(self, settings: ReadSettings, schema: StructType, *, is_inferred: bool) -> None:
        if is_raw := settings.record_type == "ByteArray":
            check_raw(schema)
        self._settings = settings
        self._columns = None if is_raw else columns_of(schema, is_inferred=is_inferred)
        self._arrow_schema = arrow_schema(schema)

    def partitions(self) -> list[InputPartition]:
        settings = self._settings
        return list(partitions(_shards(settings), settings.partition_bytes, settings.index, settings.options))

    def read(self, partition: InputPartition) -> Iterator[Any]:
        options = self._settings.options.replace(threads=task_cores())
        assert isinstance(partition, Part | Shards)
        batches = (
            self._part(partition, options) if isinstance(partition, Part) else self._whole(partition, options)
        )
        with contextlib.closing(batches), advising():
            for batch in batches:
                if self._columns is None:
                    yield pa.record_batch([batch], schema=self._arrow_schema)
                else:
                    # A cast would lose the count of a batch that has no columns.
                    batch = pa.record_batch(batch)
                    yield batch.cast(self._arrow_schema) if batch.num_columns else batch

    def _whole(self, partition: Shards, options: Options) -> Reader[Any]:
        if self._columns is not None:
            return open_arrow(partition.shards, options, self._columns)
        _native.deliver_as(reader := open_reader(partition.shards, options), _native.Delivery.payloads())
        return reader

    def _part(self, part: Part, options: Options) -> Gathering:
        catalog = Catalog([part.shard], self._settings.index, options)
        if catalog.counts != [part.total]:
            problem = (
                f"the file has {plural(catalog.counts[0], 'record')}, "
                f"not the {part.total:,} that the job planned for"
            )
            raise restated(InvalidIndex(problem), path=part.shard.label)
        size = batch_size_for(_BATCH_BYTES, part.total, part.bytes, _BATCH_BYTES)
        delivery = _native.Delivery.gathered(self._columns.compile() if self._columns else None, "arrow")
        return catalog.gather(
            catalog.native.select(part.records), delivery, Epoch.in_order(size, _WINDOW_BYTES)
        )


def task_cores() -> int:
    """Other tasks have the executor's other cores."""
    task = TaskContext.get()
    return max(int(task.cpus()), 1) if task else 1


def _shards(settings: ReadSettings) -> list[Shard]:
    """Spark shows no warnings, so whatever would lose rows unnoticed is an error."""
    listing = resolve(settings.paths, settings.storage_options)
    if listing.missing and settings.options.on_error == "raise":
        problem = "a shard is missing; the option onError=skip reads the others"
        raise FileNotFoundError(errno.ENOENT, problem, listing.missing[0])
    for folder in listing.folders:
        if "=" in base_name(folder.rstrip("/")):
            raise InvalidArgumentsError(
                f"the partition {label(folder)!r} would be left out",
                hint="read it with a glob that ends in /**",
            )
    return rereadable(listing.shards)
