import duckdb
import needs
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import by_protobuf, example, floats, ints, strings
from reference import flip, frame, put, python
from shards import write_ids

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Fixed, Tensor, VarLen

TENSOR = tfr.parse_example(tfr.encode_example({"t": [[1, 2]]}, {"t": Tensor("int8")}))["t"]


@pytest.mark.parametrize(
    ("spec", "record", "kind", "value"),
    [
        (Fixed("bool"), example({"k": ints(1)}), pa.bool_(), True),
        (Fixed("float16"), example({"k": floats(0.5)}), pa.float16(), 0.5),
        (Fixed("str"), example({"k": strings(b"a")}), pa.large_string(), "a"),
        (Fixed("bytes", nullable=True), b"\n\0", pa.large_binary(), None),
        (Fixed("int8", (1, 2)), example({"k": ints(1, 2)}), pa.list_(pa.list_(pa.int8(), 2), 1), [[1, 2]]),
        (Fixed("int8", 2, nullable=True), b"\n\0", pa.list_(pa.int8(), 2), None),
        (VarLen("uint16", 2), example({"k": ints(1, 2)}), pa.large_list(pa.list_(pa.uint16(), 2)), [[1, 2]]),
        (
            FeatureList(Fixed("int64")),
            example({}, {"k": [ints(1), ints(2)]}),
            pa.large_list(pa.int64()),
            [1, 2],
        ),
        (
            FeatureList(VarLen("int64")),
            example({}, {"k": [ints(1), ints()]}),
            pa.large_list(pa.large_list(pa.int64())),
            [[1], []],
        ),
    ],
)
def test_each_spec_there_and_back(tmp_path, spec, record, kind, value):
    table = pa.table(tfr.read_arrow(put(tmp_path / "f", [record] * 3), {"k": spec}, batch_size=2))
    table.validate(full=True)
    assert (table.schema.field("k").type, table.schema.field("k").nullable, table["k"].to_pylist()) == (
        kind,
        True,
        [value] * 3,
    )
    with tfr.RecordWriter(tmp_path / "back") as writer:
        writer.write_batch(table)
    assert list(map(by_protobuf, tfr.read_records(tmp_path / "back"))) == [by_protobuf(record)] * 3


def test_tensors_of_any_shape(tmp_path):
    table = pa.table(
        tfr.read_arrow(put(tmp_path / "f", [example({"t": strings(*TENSOR)})]), {"t": Tensor("int8")})
    )
    assert table.to_pylist() == [{"t": {"data": [1, 2], "shape": [1, 2]}}]


def test_what_arrow_cannot_hold_fails_at_the_call(tmp_path):
    for features in ({"t": Tensor("complex64")}, {"a\0": Fixed("int64")}):
        with pytest.raises(tfr.InvalidArgumentsError, match="Arrow"):
            tfr.read_arrow(put(tmp_path / "f", []), features)


def test_batches_schema_and_a_second_read(tmp_path):
    path = put(tmp_path / "f", [example({"a": ints(n)}) for n in range(5)])
    assert [pa.record_batch(batch)["a"].to_pylist() for batch in tfr.read_arrow(path, batch_size=3)] == [
        [0, 1, 2],
        [3, 4],
    ]
    stream = tfr.read_arrow(path)
    assert pa.schema(stream) == pa.schema({"a": pa.int64()})
    assert pl.DataFrame(stream.skip(3))["a"].to_list() == [3, 4]
    with pytest.raises(tfr.InvalidArgumentsError, match="already been read"):
        pa.table(stream)


def test_the_typed_error_stays_on_the_stream(tmp_path):
    (tmp_path / "f").write_bytes(flip(frame(*[example({"a": ints(1)})] * 2), 45))
    stream = tfr.read_arrow(tmp_path / "f")
    with pytest.raises(pa.ArrowException, match="record 1 at offset 30"):
        pa.table(stream)
    assert type(stream.error) is tfr.ChecksumMismatch
    with pytest.raises(tfr.InvalidArgumentsError, match="already been read"):
        pa.table(stream)
    stream = tfr.read_arrow(put(tmp_path / "f", [b""]), {"a": Fixed("int64", key="nul\0")})
    with pytest.raises(pa.ArrowException, match="no such key"):
        pa.table(stream)


def test_no_framework_is_imported(tmp_path):
    code = """
        with tfr.RecordWriter(sys.argv[1]) as writer:
            writer.write_batch({"a": [1, 2]})
        with tfr.RecordWriter(sys.argv[1]) as writer:
            writer.write_batch(tfr.read_arrow(sys.argv[1]))
        print(*{"pyarrow", "pandas", "polars", "tensorflow", "click", "fsspec"} & set(sys.modules))"""
    assert python(code, tmp_path / "f").stdout.strip() == ""


def test_batches_are_sized_by_bytes_at_any_thread_count(tmp_path):
    paths = write_ids(tmp_path, [150, 150], ["none", "gzip"], pad=100_000)
    sizes = [[len(batch) for batch in tfr.read_arrow(paths, threads=threads)] for threads in (1, 2, 8)]
    assert sizes[0] == sizes[1] == sizes[2]
    assert sum(sizes[0]) == 300
    assert all(30 < size < 55 for size in sizes[0][:-1])


def test_duckdb(tmp_path):
    paths = write_ids(tmp_path, [30_000, 20_000], pad=200)
    query = "select count(*), sum(id) from records where id % 2 = 0"
    database = duckdb.connect().register("records", tfr.read_arrow(paths))
    assert database.sql(query).fetchall() == [(25_000, sum(range(0, 50_000, 2)))]
    with pytest.raises(Exception, match="already been read"):
        database.sql(query).fetchall()
    with open(paths[1], "ab") as file:
        file.write(b"cut")
    with pytest.raises(duckdb.Error, match="part-1: record 20000"):
        database.register("records", tfr.read_arrow(paths)).sql(query).fetchall()


def test_duckdb_never_answers_from_half_a_stream(tmp_path):
    database = duckdb.connect().register("records", tfr.read_arrow(write_ids(tmp_path, [200_000], pad=200)))
    assert database.sql("select id from records limit 1").fetchall() == [(0,)]
    with pytest.raises(Exception, match="call read_arrow again"):
        database.sql("select count(*) from records").fetchall()


def test_duckdb_never_joins_two_halves_of_a_stream(tmp_path):
    database = duckdb.connect().register("records", tfr.read_arrow(write_ids(tmp_path, [200_000], pad=200)))
    with pytest.raises(Exception, match="call read_arrow again"):
        database.sql("select count(*) from records a join records b on a.id = b.id + 1").fetchall()


def test_pandas_keeps_ids_with_nulls_exact(tmp_path):
    path = put(tmp_path / "f", [example({"id": ints(2**60 + 1)}), example({"other": ints(1)})])
    table = pa.table(tfr.read_arrow(path)).to_pandas(types_mapper=pd.ArrowDtype)
    assert table["id"].tolist() == [2**60 + 1, pd.NA]


@pytest.mark.parametrize("query", ["select * from stream", "select * from stream limit 1"])
def test_an_engine_calls_our_stream_while_we_read_its_own(tmp_path, query):
    code = """
        import duckdb
        for _ in range(100):
            stream = tfr.read_arrow(sys.argv[1], batch_size=2)
            with tfr.RecordWriter(sys.argv[2]) as writer:
                writer.write_batch(duckdb.sql(sys.argv[3]))"""
    python(code, *write_ids(tmp_path, [5]), tmp_path / "out", query)
    assert tfr.scan(tmp_path / "out").records == (1 if "limit" in query else 5)


@pytest.mark.parametrize(
    "use", [pa.table, list, lambda stream: next(pa.RecordBatchReader.from_stream(stream))]
)
def test_a_used_stream_is_refused_by_write_batch(tmp_path, use):
    use(stream := tfr.read_arrow(write_ids(tmp_path, [5]), batch_size=2))
    with (
        pytest.raises(tfr.InvalidArgumentsError, match="already"),
        tfr.RecordWriter(tmp_path / "out") as writer,
    ):
        writer.write_batch(stream)
    assert not (tmp_path / "out").exists()
    with pytest.raises(tfr.InvalidArgumentsError, match="already"):
        pa.table(stream)


def test_another_librarys_used_stream_warns(tmp_path):
    table = pa.table({"id": [1]})
    with tfr.RecordWriter(tmp_path / "out") as writer:
        writer.write_batch(stream := table.to_reader())
        writer.write_batch(table[:0])
        with pytest.warns(tfr.TFRecordWarning, match="only once"):
            writer.write_batch(stream)


def test_an_empty_stream_is_not_a_used_one(tmp_path):
    full, empty = write_ids(tmp_path, [5, 0])
    assert [len(pa.table(stream)) for stream in (tfr.read_arrow(full).skip(9), tfr.read_arrow(empty))] == [
        0,
        0,
    ]


@needs.linux
def test_interrupts_lose_no_batch(tmp_path):
    code = """
        import signal
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        stream, batches, armed = tfr.read_arrow(sys.argv[1], batch_size=2, threads=1), [], False
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
        for interrupts in range(10**6):
            try:
                armed = True
                batches.extend(stream)
                armed = False
                break
            except KeyboardInterrupt:
                pass
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(batches), interrupts > 0)"""
    assert python(code, *write_ids(tmp_path, [100_000])).stdout == "50000 True\n"
