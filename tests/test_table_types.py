"""How the types of ordinary tables are stored, and `text=` on the way back."""

import datetime
import io
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_rs as tfr
from tfrecord_rs.polars import scan_tfrecords

DAY, NOON, WAIT = datetime.date(2024, 3, 1), datetime.time(12), datetime.timedelta(seconds=3)
CHAT = [{"role": "user", "ids": [1, 2], "at": {"ms": 5}}, {"role": "bot", "ids": [], "at": {"ms": 6}}]
CHAT_ROW = {"x/role": [b"user", b"bot"], "x/ids": [[1, 2], []], "x/at/ms": [5, 6]}


def records_of(batch, **options):
    with tfr.RecordWriter(file := io.BytesIO(), **options) as writer:
        writer.write_batch(batch)
    return list(tfr.decode_records(file.getvalue()))


def plain(value):
    return [plain(item) for item in value] if isinstance(value, list | np.ndarray) else value


def rows_of(batch, **options):
    rows = map(tfr.parse_example, records_of(batch, **options))
    return [{key: plain(value) for key, value in row.items()} for row in rows]


@pytest.mark.parametrize(
    ("kind", "value", "stored"),
    [
        (pa.date32(), DAY, 19783),
        (pa.date64(), DAY, 19783),
        (pa.date64(), datetime.date(1969, 12, 31), -1),
        (pa.time32("s"), NOON, 43200),
        (pa.time32("ms"), NOON, 43200 * 10**3),
        (pa.time64("ns"), NOON, 43200 * 10**9),
        (pa.duration("ms"), -WAIT, -3000),
        (pa.decimal32(5, 0), Decimal(-7), -7),
        (pa.decimal64(12, 2), Decimal("-0.25"), -0.25),
        (pa.decimal128(38, 0), Decimal(2**63 - 1), 2**63 - 1),
        (pa.decimal128(5, -2), Decimal(1200), 1200),
        (pa.decimal256(70, 50), Decimal("1.5"), 1.5),
        (pa.uuid(), b"0123456789abcdef", b"0123456789abcdef"),
    ],
    ids=str,
)
def test_a_type_alone_in_lists_and_as_a_category(tf, kind, value, stored):
    column = pa.array([value, None, value], kind)
    assert rows_of(pa.table({"x": column.slice(1)})) == [{}, {"x": [stored]}]
    lists = pa.ListArray.from_arrays([0, 2], column.drop_null())
    assert rows_of(pa.table({"x": lists})) == [{"x": [stored] * 2}]
    categories = pa.DictionaryArray.from_arrays(pa.array([2, 1]), column)
    assert rows_of(pa.table({"x": categories})) == [{"x": [stored]}, {}]
    feature = tf.train.Example.FromString(records_of(pa.table({"x": column}))[0]).features.feature["x"]
    assert (
        feature.WhichOneof("kind")
        == {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(stored)]
    )


@pytest.mark.parametrize("value", [DAY, NOON, WAIT, Decimal(12), Decimal("12.34"), CHAT], ids=str)
def test_pythons_own_values_are_stored_as_arrows_are(value):
    (expected,) = records_of(pa.table({"x": [value]}))
    assert tfr.encode_example({"x": value}) == expected
    assert records_of({"x": [value]}) == [expected]
    assert records_of(pa.table({"x": [value]}).to_pandas()) == [expected]
    assert records_of(pl.DataFrame({"x": [value]})) == [expected] or value is NOON


def test_durations_of_numpy_and_pandas_keep_their_unit():
    assert rows_of({"x": np.array([3, "NaT"], "m8[ms]")}) == [{"x": [3]}, {}]
    assert rows_of({"x": [pd.Timedelta(5, "ns"), pd.NaT]}) == [{"x": [5]}, {}]
    with pytest.raises(tfr.ExampleEncodeError, match="different units"):
        records_of({"x": [DAY, datetime.datetime(2024, 3, 1)]})


@given(st.integers(-(10**38) + 1, 10**38 - 1) | st.integers(-(10**9), 10**9), st.integers(1, 38))
def test_a_decimal_becomes_the_nearest_float(digits, scale):
    column = pa.array([Decimal(f"{digits}e-{scale}")], pa.decimal128(38, scale))
    features = {"x": tfr.Raw("float64", ())}
    (record,) = records_of(pa.table({"x": column}), features=features)
    assert tfr.parse_example(record, features)["x"] == float(Fraction(digits, 10**scale))


def test_a_decimal_is_never_changed_unasked():
    table = pa.table({"x": pa.array([1, 2**63], pa.decimal128(38, 0))})
    with pytest.raises(tfr.ExampleEncodeError, match=f"int64 cannot hold the decimal {2**63}") as caught:
        records_of(table)
    assert caught.value.record == 1
    assert rows_of(table, features={"x": tfr.Fixed("uint64")})[1] == {"x": [-(2**63)]}
    assert rows_of(table, features={"x": tfr.Fixed("float32")})[1] == {"x": [2.0**63]}
    hidden = pa.StructArray.from_arrays([table["x"].chunk(0)], ["n"], mask=pa.array([False, True]))
    assert rows_of(pa.table({"x": hidden})) == [{"x/n": [1]}, {}]

    cents = pa.table({"x": pa.array([2**60 + 1, Decimal("0.5")], pa.decimal128(38, 2))})
    assert rows_of(cents[:1], features={"x": tfr.Fixed("int64")}) == [{"x": [2**60 + 1]}]
    with pytest.raises(tfr.ExampleEncodeError, match="cannot hold the decimal"):
        records_of(cents, features={"x": tfr.Fixed("int64")})
    with pytest.raises(tfr.ExampleEncodeError, match="would change the whole number"):
        records_of(pa.table({"x": pa.array([2**24 + 1], pa.decimal128(12, 2))}))
    with pytest.raises(tfr.ExampleEncodeError, match="too many digits"):
        tfr.encode_example({"x": Decimal(f"{2**60 + 1}.00")})


def test_maps():
    column = pa.array([[("z", 0)], [("a", 1), ("b", 2)], [], None], pa.map_(pa.string(), pa.int8()))
    expected = [{"x/key": [b"a", b"b"], "x/value": [1, 2]}, {"x/key": [], "x/value": []}, {}]
    assert rows_of(pa.table({"x": column.slice(1)})) == expected
    assert rows_of(duckdb.sql("select map {'a': 1, 'b': 2} as x")) == expected[:1]


@pytest.mark.parametrize("convert", [dict, pa.table, lambda columns: pa.table(columns).to_pandas()])
def test_lists_of_structs(convert):
    rows = [CHAT, [], None, [{"role": "user"}]]
    empty = {"x/role": [], "x/ids": [], "x/at/ms": []}
    found = rows_of(convert({"x": rows}))
    assert found[:3] == [CHAT_ROW, empty, {}]
    assert found[3]["x/role"] == [b"user"]
    assert "x/at/ms" not in found[3]
    with pytest.raises(tfr.ExampleEncodeError, match="null") as caught:
        records_of(convert({"x": [CHAT, [{"role": "user"}, {"ids": [1]}]]}))
    assert (caught.value.feature, caught.value.record) == ("x/role", 1)


def test_a_list_of_dicts_and_other_values_is_refused():
    loop = [{"a": 1}]
    loop.append(loop)
    for value in ([{"a": 1}, 2], loop):
        with pytest.raises(tfr.ExampleEncodeError, match="mixes dicts"):
            tfr.encode_example({"x": value})


@pytest.mark.parametrize(
    ("table", "way_out"),
    [
        (pa.table({"x": [pa.MonthDayNano([1, 2, 3])]}), "number of seconds"),
        (pa.table({"x": pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])}), "its own"),
        (pa.table({"x": pc.run_end_encode(pa.array([1, 1]))}), "run_end_decode"),
        (pa.table({"x": pa.array([[1]], pa.list_view(pa.int8()))}), "cast"),
        (pa.table({"x": pa.array([[1]], pa.large_list_view(pa.int8()))}), "cast"),
        (pa.table({"x": pa.array([1], pa.int64()).view(pa.date64())}), "timestamp"),
        (pl.DataFrame({"x": pl.Series([1], dtype=pl.Int128)}), "cast"),
        (pl.LazyFrame({"x": pl.Series([[1]], dtype=pl.List(pl.UInt128))}), "cast"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_types_are_refused_with_a_way_out(table, way_out):
    with pytest.raises(tfr.ExampleEncodeError) as caught:
        records_of(table)
    assert caught.value.feature == "x"
    assert way_out in caught.value.hint


def test_a_lazy_frame_is_streamed_in_order():
    sizes = []
    frame = pl.LazyFrame({"x": np.arange(1_000_000)}).filter(pl.col("x") % 2 == 1)
    frame = frame.map_batches(lambda part: sizes.append(len(part)) or part, streamable=True)
    with tfr.RecordWriter(file := io.BytesIO()) as writer:
        writer.write_batch(frame)
    (batch,) = tfr.read_batches(io.BytesIO(file.getvalue()), batch_size=1_000_000)
    assert np.array_equal(batch["x"], np.arange(1, 1_000_000, 2))
    assert max(sizes) < 500_000


@pytest.mark.heavy
def test_hugging_face_datasets(tmp_path):
    import datasets

    whole = datasets.Dataset.from_dict({"id": range(3000), "name": list(map(str, range(3000)))})
    chosen = whole.filter(lambda row: row["id"] % 3 == 0).shuffle(seed=1)
    expected = [{"id": [row["id"]], "name": [row["name"].encode()]} for row in chosen]
    assert rows_of(chosen) == expected
    assert rows_of(chosen.to_iterable_dataset()) == expected
    assert rows_of(chosen.with_format("numpy", columns=["id"])) == [{"id": row["id"]} for row in expected]
    doubled = whole.select([4]).with_transform(lambda rows: {"twice": [2 * id for id in rows["id"]]})
    assert rows_of(doubled) == [{"twice": [8]}]
    with pytest.raises(tfr.ExampleEncodeError, match="splits"):
        records_of(datasets.DatasetDict(train=whole))

    PIL.Image.new("RGB", (2, 2)).save(path := tmp_path / "a.png")
    pictures = datasets.Dataset.from_dict({"x": [str(path)]}).cast_column("x", datasets.Image())
    for source in (pictures, pictures.to_iterable_dataset()):
        assert rows_of(source) == [{"x/bytes": [path.read_bytes()], "x/path": [b"a.png"]}]


@pytest.fixture
def cities(tmp_path):
    with tfr.RecordWriter(path := tmp_path / "cities") as writer:
        for city, flag in [("Oslo", b"ok"), ("Zürich", b"\xff")]:
            writer.write_example({"city": city, "flag": flag, "n": 1}, {"words": [["a"], ["b", "c"]]})
    return path


@pytest.mark.parametrize("text", [True, ["city", "words"]])
def test_text_in_every_reader(cities, text):
    features = tfr.infer_features(cities, text=text)
    assert (features["city"].dtype, features["flag"].dtype, features["words"].spec.dtype) == (
        "str",
        "bytes",
        "str",
    )
    assert list(next(tfr.read_batches(cities, text=text))["city"]) == ["Oslo", "Zürich"]
    for source in (cities, io.BytesIO(cities.read_bytes())):
        row = next(tfr.read_examples(source, text=text))
        assert (row["city"], row["flag"], row["words"]) == (["Oslo"], [b"ok"], [["a"], ["b", "c"]])
    assert next(tfr.read_examples(cities, ["city", "words"], text=text))["city"] == "Oslo"
    frame = pa.table(tfr.read_arrow(cities, text=text)).to_pandas()
    assert list(frame[frame.city == "Oslo"].flag) == [b"ok"]
    assert scan_tfrecords(cities, text=text).collect_schema()["city"] == pl.String


def test_text_that_is_not_utf8_is_an_error_at_its_record(cities):
    for features in (None, ["flag"]):
        reader = tfr.read_examples(cities, features, text=["flag"])
        assert next(reader)["flag"] in ("ok", ["ok"])
        with pytest.raises(tfr.ConversionError, match="not valid UTF-8") as caught:
            next(reader)
        assert (caught.value.record, caught.value.feature) == (1, "flag")


@pytest.mark.parametrize(
    ("features", "text", "error", "why"),
    [
        (None, ["cty"], tfr.ConversionError, "spelling"),
        (None, ["n"], tfr.ConversionError, "it is int64"),
        (None, "city", tfr.InvalidArgumentsError, "a list of names"),
        (None, "", tfr.InvalidArgumentsError, "a list of names"),
        (["n"], ["city"], tfr.InvalidArgumentsError, "which features lacks"),
        ({"city": tfr.Fixed("bytes")}, True, tfr.InvalidArgumentsError, 'the dtype "str"'),
    ],
)
def test_text_is_never_ignored(cities, features, text, error, why):
    for read in (tfr.read_examples, tfr.read_batches, tfr.read_arrow, scan_tfrecords):
        with pytest.raises(error, match=why):
            read(cities, features, text=text)
