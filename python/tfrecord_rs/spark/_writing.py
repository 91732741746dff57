"""Writing: each attempt at a task stages its own shards, and the driver commits those that Spark accepted."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from .._errors import ExampleEncodeError
from .._index.files import SUFFIX as INDEX_SUFFIX
from .._write.writers import ShardedWriter, all_or_nothing
from ._advice import advising, advising_on_rounding
from ._commit import Job
from ._reading import task_cores
from ._settings import WriteSettings
from ._types import check_raw, check_writable

# Hadoop's own, by which its readers choose a codec.
_EXTENSIONS = {
    "none": "",
    "gzip": ".gz",
    "zlib": ".deflate",
    "snappy": ".snappy",
    "hadoop-snappy": ".snappy",
    "zstd": ".zst",
    "bzip2": ".bz2",
    "xz": ".xz",
}


@dataclass
class Staged(WriterCommitMessage):
    paths: list[str]


class ShardWriter(DataSourceArrowWriter):
    def __init__(self, settings: WriteSettings, schema: StructType, *, overwrite: bool) -> None:
        if settings.record_type == "ByteArray":
            check_raw(schema)
        else:
            check_writable(schema, settings.record_type)
        self._settings = settings
        self._suffix = ".tfrecord" + _EXTENSIONS[settings.codec or "none"]
        self._job = Job(settings.folder, settings.storage_options, overwrite=overwrite)

    def write(self, iterator: Iterator[Any]) -> Staged:
        batches = filter(len, iterator)
        first = next(batches, None)
        return Staged([] if first is None else self._stage(itertools.chain([first], batches)))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        """`messages` are in the order of the partitions."""
        staged: list[str] = []
        for message in messages:
            assert isinstance(message, Staged)
            staged += message.paths
        moves = {}
        # With no rows, one empty shard keeps the folder readable.
        for number, path in enumerate(staged or self._stage(iter(()))):
            name = f"part-{number:05}-{self._job.id}{self._suffix}"
            moves[path] = name
            if self._settings.index:
                moves[path + INDEX_SUFFIX] = name + INDEX_SUFFIX
        self._job.commit(moves)

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        self._job.clean_up()

    def _stage(self, batches: Iterator[Any]) -> list[str]:
        settings = self._settings
        writer = ShardedWriter(
            self._job.staging_prefix(),
            shards=None if settings.max_records else 1,
            max_records=settings.max_records,
            suffix=self._suffix,
            compression=settings.codec,
            level=settings.level,
            index=settings.index,
            threads=task_cores(),
            storage_options=settings.storage_options,
        )
        with all_or_nothing(writer):
            for batch in batches:
                if settings.record_type == "ByteArray":
                    _write_payloads(writer, batch)
                else:
                    _write_rows(writer, batch)
        return writer.paths


def _write_payloads(writer: ShardedWriter, batch: Any) -> None:
    if batch.column(0).null_count:
        raise ExampleEncodeError(
            f"the column {batch.schema.names[0]!r} has a null, but a record cannot be null"
        )
    writer.write_many(batch.column(0).to_pylist())


def _write_rows(writer: ShardedWriter, batch: Any) -> None:
    with advising(), advising_on_rounding():
        writer.write_batch(batch)
