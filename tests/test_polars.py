import io

import polars as pl
import pyarrow as pa
import pytest
from oracles import example, floats, ints, strings
from polars.testing import assert_frame_equal
from reference import flip, frame, put
from shards import write_ids

import tfrecord_rs as tfr
from tfrecord_rs.polars import scan_tfrecords

ID = pl.col("id")
QUERIES = {
    "all": lambda rows: rows,
    "reordered": lambda rows: rows.select("pad", "id"),
    "count": lambda rows: rows.select(pl.len()),
    "filter on another column": lambda rows: rows.filter(ID % 7 == 0).select("pad"),
    "no match": lambda rows: rows.filter(ID < 0),
    "no rows": lambda rows: rows.head(0),
    "limit, then filter": lambda rows: rows.head(9000).filter(ID % 2 == 1),
    "filter, then limit": lambda rows: rows.filter(ID % 5000 == 1).head(3),
    "slice": lambda rows: rows.slice(8000, 4000),
    "tail": lambda rows: rows.tail(3),
    "numbered": lambda rows: rows.with_row_index().filter(ID > 19_990),
    "whole-column filter": lambda rows: rows.filter(ID.mean() < ID).select(ID.min()),
    "self-join": lambda rows: rows.join(rows.select(ID * 2), on="id").sort("id"),
}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_ids(tmp_path_factory.mktemp("polars"), [12_000, 0, 8000], ["none", "gzip"], pad=600)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_query_gives_what_it_does_in_memory(shards, query, engine):
    rows = [{"id": row["id"][0], "pad": row["pad"][0]} for row in tfr.read_examples(shards)]
    assert_frame_equal(
        query(scan_tfrecords(shards)).collect(engine=engine), query(pl.LazyFrame(rows)).collect()
    )


def test_unused_columns_and_later_rows_are_not_decoded(tmp_path):
    path = put(
        tmp_path / "f", [example({"a": ints(n), "b": ints(n) if n < 5 else floats(1)}) for n in range(9)]
    )
    rows = scan_tfrecords(path, {"a": tfr.Fixed("int8"), "b": tfr.Fixed("int64")})
    assert rows.collect_schema() == {"a": pl.Int8, "b": pl.Int64}
    assert rows.select(pl.sum("a")).collect().item() == 36
    assert rows.head(5).collect()["b"].to_list() == [0, 1, 2, 3, 4]
    with pytest.raises(tfr.ConversionError, match=r'record 5 .*feature "b"'):
        rows.collect()


def test_every_inferred_type_has_the_schema_that_was_promised(tmp_path):
    context = {"one": floats(1), "pair": ints(1, 2), "text": strings(b"a")}
    records = [example(context | {"some": ints(*range(n))}, {"steps": [ints(n)] * n}) for n in range(3)]
    rows = scan_tfrecords(path := put(tmp_path / "f", records))
    assert rows.collect().schema == rows.collect_schema()
    assert rows.collect().to_dicts() == pa.table(tfr.read_arrow(path)).to_pylist()
    assert scan_tfrecords(path, ["text", "one"]).collect().columns == ["text", "one"]


def test_damage_fails_the_query_or_is_skipped(tmp_path):
    (tmp_path / "f").write_bytes(flip(frame(*[example({"a": ints(n)}) for n in range(3)]), 45))
    with pytest.raises(tfr.ChecksumMismatch, match="record 1 at offset 30"):
        scan_tfrecords(tmp_path / "f").select(pl.len()).collect()
    with pytest.warns(tfr.TFRecordWarning, match="skipped 30 bytes"):
        assert scan_tfrecords(tmp_path / "f", on_error="skip").collect()["a"].to_list() == [0, 2]


def test_the_frame_outlives_a_change_of_directory(tmp_path, monkeypatch):
    write_ids(tmp_path, [3])
    monkeypatch.chdir(tmp_path)
    rows = scan_tfrecords("part-*")
    monkeypatch.chdir("/")
    assert [rows.collect().height for _ in range(2)] == [3, 3]


def test_a_bucket(bucket):
    url, options, _ = bucket
    with tfr.RecordWriter(f"{url}/f.gz", **options) as writer:
        writer.write_batch({"a": range(10)})
    assert scan_tfrecords(url, **options).select(pl.sum("a")).collect().item() == 45


def test_what_cannot_be_scanned_fails_at_the_call(tmp_path):
    with pytest.raises(FileNotFoundError):
        scan_tfrecords(tmp_path / "nothing")
    with pytest.raises(tfr.InvalidArgumentsError, match="needs a file or URL"):
        scan_tfrecords(io.BytesIO())
    assert scan_tfrecords(put(tmp_path / "empty", [])).collect().shape == (0, 0)
