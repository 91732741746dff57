"""TFRecords as a data source of Spark 4. After `register(session)`, `format("tfrecord")` reads and writes."""

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from ._reading import ShardReader, infer_schema
from ._settings import ReadSettings, WriteSettings
from ._writing import ShardWriter

__all__ = ["register"]


def register(session: SparkSession) -> None:
    """Add the format `"tfrecord"` to a Spark session. The executors need this package installed too.

    Args:
        session: The session that will read or write the format.

    Examples:
        >>> from pyspark.sql import SparkSession
        >>> from tfrecord_rs.spark import register
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"id": [1, 2]})
        >>> register(spark := SparkSession.builder.master("local[1]").getOrCreate())
        >>> spark.read.format("tfrecord").load("data.tfrecord").collect()
        [Row(id=1), Row(id=2)]
    """
    session.dataSource.register(_Source)


class _Source(DataSource):
    """Spark pickles it between its calls, which run in Python processes on the driver."""

    _is_inferred = False

    @classmethod
    def name(cls) -> str:
        return "tfrecord"

    def schema(self) -> StructType:
        self._is_inferred = True
        return infer_schema(ReadSettings(self.options))

    def reader(self, schema: StructType) -> ShardReader:
        return ShardReader(ReadSettings(self.options), schema, is_inferred=self._is_inferred)

    def writer(self, schema: StructType, overwrite: bool) -> ShardWriter:
        return ShardWriter(WriteSettings(self.options), schema, overwrite=overwrite)
