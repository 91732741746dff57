"""Real Spark sessions on loopback."""

import contextlib
import signal

import needs
from pyspark.sql import SparkSession

from tfrecord_rs.spark import register


@contextlib.contextmanager
def spark_session(master, folder):
    needs.java()
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    on_interrupt = signal.getsignal(signal.SIGINT)
    session = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    register(session)
    try:
        yield session
    finally:
        session.stop()
        # PySpark leaves its own handler behind, which fails once the session has stopped.
        signal.signal(signal.SIGINT, on_interrupt)


def load(spark, source, schema=None, **options):
    paths = list(map(str, source)) if isinstance(source, list) else str(source)
    return spark.read.load(paths, "tfrecord", schema, **options)


def save(table, folder, mode="overwrite", **options):
    table.write.save(str(folder), "tfrecord", mode, **options)
