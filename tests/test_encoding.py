import array
import datetime
import decimal
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import by_protobuf, exact, example, floats, ints, strings

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Fixed, Ragged, Raw, Tensor, VarLen


@pytest.fixture
def written(tmp_path):
    def write(columns, **options):
        with tfr.RecordWriter(tmp_path / "f", **options) as writer:
            writer.write_batch(columns)
        return list(tfr.read_records(tmp_path / "f"))

    return write


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (True, ints(1)),
        (-(2**63), ints(-(2**63))),
        (np.uint8(200), ints(200)),
        (range(2), ints(0, 1)),
        (array.array("h", [-1]), ints(-1)),
        (np.datetime64(5, "ms"), ints(5)),
        (np.arange(6).reshape(2, 3).T, ints(0, 3, 1, 4, 2, 5)),
        (np.arange(6, dtype=">i4")[::-2], ints(5, 3, 1)),
        ([np.int8(1), 2, np.uint64(3)], ints(1, 2, 3)),
        (np.array([], np.int32), ints()),
        (0.1, floats(0.1)),
        ([1, 0.5], floats(1, 0.5)),
        (2.0**70, floats(2.0**70)),
        (np.float16(-0.0), floats(-0.0)),
        (float("inf"), floats(float("inf"))),
        (np.array([]), floats()),
        ("é", strings("é".encode())),
        ([b"a\0", bytearray(b"b"), memoryview(b"c")], strings(b"a\0", b"b", b"c")),
        (np.array([["a"], ["bc"]]), strings(b"a", b"bc")),
        (np.array([], object), strings()),
        ([], None),
    ],
    ids=lambda value: re.sub(" at 0x\\w+", "", repr(value)),
)
def test_values_without_a_spec(written, value, stored):
    assert tfr.encode_example({"k": value}) == example({"k": stored})
    assert written({"k": [value, None]}) == [example({"k": stored}), b"\n\0"]


@pytest.mark.parametrize(
    ("value", "spec", "message"),
    [
        (16777217.0, None, r'Fixed\("int64"\) or Raw\("float64".*keeps it.*Fixed\("float32"\) rounds'),
        ([0.5, 2**24 + 1], None, "whole number"),
        (16777217.0, Fixed("float64"), "whole number"),
        (1e300, None, "too large for float32"),
        (1e300, Fixed("float32"), "too large for float32"),
        (2**64, None, "64 bits"),
        (2**63, None, "uint64"),
        ([2**63, -1], None, "no single type"),
        ([1, b"a"], None, "mixes"),
        ([1, None], None, "null"),
        (np.ma.masked_equal([1, 2], 1), None, "null"),
        ("\ud800", None, "surrogate"),
        (1j, None, "complex"),
        (np.complex64(1), None, "Raw or Tensor"),
        ({1, 2}, None, "set"),
        (datetime.time(tzinfo=datetime.UTC), None, "zone"),
        (datetime.timedelta.max, None, "microseconds"),
        (None, Fixed("int64"), "missing"),
        (1.5, Fixed("int64"), "int64 cannot hold 1.5"),
        (float("nan"), Fixed("int64"), "cannot hold NaN"),
        (256, Fixed("uint8"), "uint8 cannot hold 256"),
        (-1, Fixed("uint64"), "cannot hold -1"),
        (b"\xff", Fixed("str"), "UTF-8"),
        (1, Fixed("bytes"), "spec says bytes"),
        ([1, 2], Fixed("int64"), "takes 1 value"),
        (np.zeros((3, 2)), Raw("float32", (2, 3)), r"has \[3, 2\]"),
        ([[1], [1, 2]], VarLen("int64"), "differ in length"),
        (b"abc", Raw("int16", -1), "nor the bytes of one"),
        (5, FeatureList(Fixed("int64")), "list of steps"),
    ],
    ids=ascii,
)
def test_a_refused_value_leaves_the_writer_usable(tmp_path, value, spec, message):
    good = tfr.encode_example({"a": 1})
    with tfr.RecordWriter(tmp_path / "f", features=spec and {"k": spec}) as writer:
        writer.write(good)
        for attempt in (
            lambda: writer.write_example({"a": 1, "k": value}),
            lambda: writer.write_batch({"a": [1], "k": [value]}),
        ):
            with pytest.raises(tfr.ExampleEncodeError, match=message) as caught:
                attempt()
            assert caught.value.feature == "k"
        writer.write(good)
    assert list(tfr.read_records(tmp_path / "f")) == [good, good]


@pytest.mark.parametrize(
    ("value", "spec", "back"),
    [
        (16777217.0, Fixed("float32"), 16777216.0),
        (16777217.0, Fixed("int64"), 16777217),
        (16777217.0, Raw("float64", ()), 16777217.0),
        (3, Fixed("float32", key="other"), 3.0),
        (2**64 - 1, Fixed("uint64"), 2**64 - 1),
        ([[1, 2], [3, 4]], Fixed("int8", (2, 2)), [[1, 2], [3, 4]]),
        ([], VarLen("str"), []),
        (None, Fixed("int64", default=4), 4),
        (b"\1\0", Raw("int16", -1), [1]),
        ([["a"], ["b"]], Tensor("str"), [["a"], ["b"]]),
        ([1, 2, 3, 4], Tensor("float64", (-1, 2)), [[1.0, 2.0], [3.0, 4.0]]),
        (np.eye(2), FeatureList(Raw("uint8", 2)), [[1, 0], [0, 1]]),
        ([1, None], FeatureList(Fixed("int64", nullable=True)), [1, None]),
    ],
    ids=lambda value: re.sub(" at 0x\\w+", "", repr(value)),
)
def test_values_with_a_spec(written, value, spec, back):
    features = {"k": spec}
    record = tfr.encode_example({"k": value}, features)
    assert exact(tfr.parse_example(record, features)) == exact({"k": back})
    assert written(tfr.parse_batch([record], features), features=features) == [record] or value is None


def test_keys_are_sorted_and_never_merged():
    assert tfr.encode_example({"b": 1, "a": {"x": 2}}) == tfr.encode_example({"a/x": 2, "b": 1})
    for values in ({"a/x": 1, "a": {"x": 2}}, {1: 1}, [1]):
        with pytest.raises(tfr.ExampleEncodeError):
            tfr.encode_example(values)
    with pytest.raises(tfr.ExampleEncodeError, match='"needed": it is missing'):
        tfr.encode_example({}, {"needed": Fixed("int64")})


def test_feature_lists():
    want = example({"a": ints(1)}, {"a": [floats(1), floats(2, 3), None]})
    assert tfr.encode_example({"a": 1}, feature_lists={"a": [1.0, [2.0, 3.0], None]}) == want
    assert tfr.encode_example(tfr.parse_example(want)) == want


CELLS = {
    pa.int64(): st.integers(0, 63).flatmap(lambda bits: st.integers(-(2**bits), 2**bits - 1)),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.binary(): st.binary(max_size=150),
}


@given(st.data())
def test_columns_give_the_bytes_of_single_records_and_protobuf_reads_them(written, data):
    rows, columns = data.draw(st.integers(1, 6)), {}
    for key in data.draw(st.sets(st.text("ké", min_size=1, max_size=45), min_size=1, max_size=4)):
        kind = data.draw(st.sampled_from(list(CELLS)))
        cell = CELLS[kind]
        for _ in range(data.draw(st.integers(0, 2))):
            kind, cell = pa.list_(kind), st.lists(cell, min_size=1, max_size=10)
        columns[key] = pa.array(
            data.draw(st.lists(cell | st.none(), min_size=rows + 1, max_size=rows + 1)), kind
        )
    table = pa.table(columns).slice(1)
    records = written(table)
    assert records == [tfr.encode_example(row) for row in table.to_pylist()]
    assert records == written({key: table[key] for key in columns}) == written(table.to_pydict())
    listed = [
        {k: v if isinstance(v, list) else [v] for k, v in row.items() if v is not None}
        for row in table.to_pylist()
    ]
    assert list(map(by_protobuf, records)) == exact(listed)


@pytest.mark.parametrize("options", [{"shards": 3}, {"max_records": 7000}])
def test_large_batches_are_dealt_as_single_records_are(tmp_path, options):
    rng = np.random.default_rng(0)
    columns = {
        "i": rng.integers(-5, 2**40, 20_000),
        "f": rng.random(20_000),
        "t": rng.integers(0, 99_999, (20_000, 50), np.int32),
    }
    with tfr.ShardedWriter(tmp_path / "a", threads=3, suffix=".gz", **options) as batched:
        batched.write_batch(columns)
    with tfr.ShardedWriter(tmp_path / "b", threads=1, suffix=".gz", **options) as single:
        for row in range(20_000):
            single.write_example({key: column[row] for key, column in columns.items()})
    for a, b in zip(batched.paths, single.paths, strict=True):
        assert (tmp_path / a).read_bytes() == (tmp_path / b).read_bytes()


@pytest.mark.parametrize(
    ("column", "stored"),
    [
        (np.ma.masked_array([1e300, 2.0], [True, False]), [..., floats(2)]),
        (np.ma.masked_array([[1, 2], [3, 4]], [[1, 1], [0, 0]]), [..., ints(3, 4)]),
        (np.array(["NaT", "1970-01-02"], "M8[s]"), [..., ints(86400)]),
        (np.asfortranarray(np.arange(8, dtype=">u2").reshape(2, 2, 2)), [ints(0, 1, 2, 3), ints(4, 5, 6, 7)]),
        (np.array([[["a"], ["b"]]]), [strings(b"a", b"b")]),
        (Ragged([1, 2], [0, 0, 2]), [ints(), ints(1, 2)]),
        (Ragged([b"a"], [0, 0, 1]), [strings(), strings(b"a")]),
        (pa.array([True, None]), [ints(1), ...]),
        (pa.array([7], pa.timestamp("us", "UTC")), [ints(7)]),
        (pa.array(["b", None, "b"]).dictionary_encode(), [strings(b"b"), ..., strings(b"b")]),
        (pa.array([5, 6, 5], pa.int16()).dictionary_encode()[1:], [ints(6), ints(5)]),
        (pa.array([None], pa.string()).dictionary_encode(), [...]),
        (pa.array(["a" * 20], pa.string_view()), [strings(b"a" * 20)]),
        (pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), [ints(1, 2), ...]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4).reshape(1, 2, 2)), [ints(0, 1, 2, 3)]),
        (pa.chunked_array([[1], [2]]), [ints(1), ints(2)]),
        (pa.nulls(1), [...]),
        (pl.Series(["a", None], dtype=pl.Categorical), [strings(b"a"), ...]),
        (pl.Series([[1], []]), [ints(1), ints()]),
        (pl.Series([None]), [...]),
        (pd.Series([2**60 + 1, None], dtype="Int64"), [ints(2**60 + 1), ...]),
        (pd.Series([0.5, None]), [floats(0.5), ...]),
        (pd.Series(["a", None]), [strings(b"a"), ...]),
    ],
)
def test_kinds_of_column(written, column, stored):
    want = [b"\n\0" if value is ... else example({"k": value}) for value in stored]
    assert written({"k": column}) == want
    for module, table in [("pyarrow", pa.table), ("polars", pl.DataFrame), ("pandas", pd.DataFrame)]:
        if type(column).__module__.startswith(module):
            assert written(table({"k": column})) == want


def test_structs_and_lists_of_lists(written):
    table = pa.table({"s": [{"a": 1, "b": {"c": "x"}}, None], "l": [[[1], None, []], None]})
    want = example({"s/a": ints(1), "s/b/c": strings(b"x")}, {"l": [ints(1), None, ints()]})
    records = written(table)
    assert (by_protobuf(records[0]), records[1]) == (by_protobuf(want), b"\n\0")


def test_a_pandas_index_is_kept_only_if_named(written):
    frame = pd.DataFrame({"a": [1, 2, 3]})
    assert list(map(by_protobuf, written(frame.iloc[[2, 0]]))) == [{"a": [3]}, {"a": [1]}]
    assert by_protobuf(written(frame.rename_axis("row"))[1]) == {"a": [2], "row": [1]}


def test_ids_that_became_floats_are_never_merged(written):
    frame = pd.DataFrame({"id": [2**24, None, 2**24 + 1]})
    with pytest.raises(tfr.ExampleEncodeError, match='record 2: feature "id"'):
        written(frame)
    assert list(map(by_protobuf, written(frame, features={"id": Fixed("int64", nullable=True)}))) == [
        {"id": [2**24]},
        {},
        {"id": [2**24 + 1]},
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (pa.table({"a": [1], "k": [decimal.Decimal(2**63)]}), "decimal 9223372036854775808"),
        (pa.table({"k": [pa.MonthDayNano([1, 2, 3])]}), "Interval"),
        (pa.table({"k": [[1, None]]}), "null"),
        (pa.table([[1], [2]], ["k", "k"]), "two values"),
        ({"a": [1], "k": [1, 2]}, "2 rows"),
        ({"k": 5}, "a value for each row"),
        ({"k": "text"}, "a value for each row"),
        ({"k": np.zeros(1, "i4,i4")}, "dtype"),
    ],
)
def test_refused_batches_write_nothing(tmp_path, columns, message):
    with (
        tfr.RecordWriter(tmp_path / "f") as writer,
        pytest.raises(tfr.ExampleEncodeError, match=message) as caught,
    ):
        writer.write_batch(columns)
    assert (caught.value.feature, (tmp_path / "f").read_bytes()) == ("k", b"")


TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(6).reshape(1, 2, 3))
PERMUTED = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(6).reshape(1, 2, 3).transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("columns", "spec", "message"),
    [
        (pl.DataFrame({"k": [object()]}), None, "addresses"),
        ({"k": pl.Series([object()])}, None, "addresses"),
        ({"k": PERMUTED}, None, "row-major"),
        ({"k": TENSORS}, Fixed("int64", (3, 2)), r"has \[2, 3\]"),
        ({"k": pa.array([[[1, 2, 3], [4]]])}, Fixed("int64", (2, 2)), "differ in length"),
        ({"k": pa.array([[[1, 2, 3], [4, 5, 6]]])}, Raw("int8", (3, 2)), r"has \[2, 3\]"),
        ({"k": [pa.array([1, None])]}, None, "null"),
        ({"k": [pl.Series([1, None])]}, None, "null"),
        ({"k": [pd.Series([1, None], dtype="Int64")]}, None, "null"),
        ({"k": [np.datetime64("2020-01-01"), np.datetime64("2020-01-01T00")]}, None, "different units"),
        (pd.DataFrame({"k": [1]}, pd.Index([7], name="k")), None, "two values"),
        (pd.DataFrame({"k": [1, "x"]}), None, "mixes"),
        (pd.DataFrame({"k": pd.arrays.SparseArray([1])}), None, "(?i)sparse"),
    ],
)
def test_what_would_be_stored_as_something_else(written, columns, spec, message):
    with pytest.raises(tfr.ExampleEncodeError, match=message) as caught:
        written(columns, features=spec and {"k": spec})
    assert caught.value.feature == "k"


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ({"k": pd.array([1, None], dtype="Int64")}, [{"k": [1]}, {}]),
        ({"k": pd.Categorical([1, None])}, [{"k": [1]}, {}]),
        ({"k": pd.Series(["x", None]).array}, [{"k": [b"x"]}, {}]),
        ({"k": pd.date_range("1970-01-02", periods=1, unit="s")}, [{"k": [86400]}]),
        ({"k": [pd.Timestamp(5, unit="us").as_unit("us"), pd.NA, pd.NaT]}, [{"k": [5]}, {}, {}]),
        ({"k": [datetime.datetime.fromisoformat("1970-01-01T01:00:01+01:00")]}, [{"k": [10**6]}]),
        ({"k": [{"a": 1}, None, {"b": 2}]}, [{"k/a": [1]}, {}, {"k/b": [2]}]),
        (pd.DataFrame({"k": [np.array([[1, np.nan]]), None]}), [{"k": [1.0, np.nan]}, {}]),
        (pd.DataFrame({"k": np.array([1], ">i4")}), [{"k": [1]}]),
        (pd.DataFrame({"k": [1]}).set_index("k", drop=False), [{"k": [1]}]),
        (pa.Table.from_pandas(pd.DataFrame({"k": [1]}, ["unnamed"])), [{"k": [1]}]),
    ],
)
def test_pandas_as_people_use_it(written, columns, rows):
    assert list(map(by_protobuf, written(columns))) == exact(rows)


@pytest.mark.parametrize("column", [TENSORS, pa.array([[[0, 1, 2], [3, 4, 5]]])])
def test_arrow_tensors_keep_their_shape(written, column):
    features = {"k": Tensor("int64")}
    assert tfr.parse_example(written({"k": column}, features=features)[0], features)["k"].tolist() == [
        [0, 1, 2],
        [3, 4, 5],
    ]


def test_what_the_decoder_would_reject_is_not_written():
    with pytest.raises(tfr.ExampleEncodeError, match="control characters"):
        tfr.encode_example({"a\n": []})


def test_a_failing_arrow_stream_is_no_fault_of_the_values(written):
    def batches():
        raise OSError("the disk is gone")
        yield

    with pytest.raises(OSError, match="the disk is gone"):
        written(pa.RecordBatchReader.from_batches(pa.schema({"k": pa.int64()}), batches()))
