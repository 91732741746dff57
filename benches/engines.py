"""Polars and DuckDB beside `read_arrow`, and Spark beside its own Parquet reader on the same rows.

    pip install ".[polars,spark]" duckdb
    python benches/engines.py

The files are in the page cache. Spark needs Java, and runs on loopback.
"""

import functools
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from timing import best_rates
from workloads import WORKLOADS, shards

import tfrecord_rs as tfr
from tfrecord_rs.polars import scan_tfrecords
from tfrecord_rs.spark import register

TWO = ["label", "item_20"]
# Spark's cost for each job would hide its rate on fewer rows.
SPARK_COPIES = 3


def in_one_process(paths: list[str]) -> None:
    features, records = tfr.infer_features(paths), WORKLOADS["tabular"].records
    rows, table = scan_tfrecords(paths, features), pa.table(tfr.read_arrow(paths, features))
    assert rows.collect().equals(pl.DataFrame(table))
    assert rows.select(TWO).collect().equals(pl.DataFrame(table.select(TWO)))
    total = pc.sum(table["item_20"]).as_py()
    del table

    def query() -> int:
        database = duckdb.connect().register("records", tfr.read_arrow(paths, features))
        ((count, found),) = database.sql("select count(*), sum(item_20) from records").fetchall()
        return count if found == total else 0

    sides = {
        "read_arrow, keeping the batches": lambda: sum(map(len, list(tfr.read_arrow(paths, features)))),
        "read_arrow, dropping each": lambda: sum(map(len, tfr.read_arrow(paths, features))),
        "Polars, all 40 columns": lambda: len(rows.collect()),
        "Polars, 2 columns": lambda: len(rows.select(TWO).collect()),
        "DuckDB, a sum": query,
    }
    rates = best_rates(sides, records, rounds=15)
    for name, rate in rates.items():
        print(f"{name:40} {rate:12,.0f} records/s  {rate / rates['read_arrow, keeping the batches']:5.2f}x")
    print(f"2 columns against 40: {rates['Polars, 2 columns'] / rates['Polars, all 40 columns']:.2f}x")


def in_spark(name: str, paths: list[str], folder: Path) -> None:
    """On one core, so that the rates can be multiplied up."""
    spark = SparkSession.builder.master("local[1]").config("spark.ui.showConsoleProgress", "false")
    register(session := spark.config("spark.ui.enabled", "false").getOrCreate())
    paths, records = paths * SPARK_COPIES, WORKLOADS[name].records * SPARK_COPIES
    ours = session.read.format("tfrecord").load(paths)
    ours.write.parquet(str(folder / f"{name}.parquet"))
    parquet = session.read.parquet(str(folder / f"{name}.parquet"))

    def audit(table: DataFrame) -> tuple[int, ...]:
        """It needs every value of every column."""
        sums = [
            f"sum(length({key}))" if kind == "binary" else f"sum(cast({key} as long))"
            for key, kind in table.dtypes
        ]
        return tuple(table.selectExpr("count(*)", *sums).collect()[0])

    assert audit(ours) == audit(parquet)
    sides = {
        f"Spark, {name}, TFRecord": lambda: audit(ours)[0],
        f"Spark, {name}, Parquet": lambda: audit(parquet)[0],
        f"scan, {name}": lambda: tfr.scan(paths).records,
    }
    record_size = sum(map(os.path.getsize, paths)) / records
    for side, rate in best_rates(sides, records, rounds=2).items():
        print(f"{side:40} {rate:12,.0f} records/s  {rate * record_size / 1e6:6,.0f} MB/s of TFRecords")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = functools.partial(shards, folder=Path(scratch))
        in_one_process(data("tabular"))
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        os.environ["PYSPARK_SUBMIT_ARGS"] = "--driver-memory 4g pyspark-shell"
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for workload in ("tabular", "large_values"):
            in_spark(workload, data(workload), Path(scratch))
