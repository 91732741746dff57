import pyarrow as pa
import pytest
from oracles import exact, example, floats, ints, rows_of, strings
from reference import put, until_error

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Fixed, VarLen
from tfrecord_rs._read import inference


def test_each_rule(tmp_path):
    first = {
        "one": ints(1),
        "gap": floats(1),
        "pair": ints(1, 2),
        "any": strings(b"a"),
        "part": ints(1, 2),
        "none": None,
    }
    second = {
        "one": ints(2),
        "gap": floats(),
        "pair": ints(3, 4),
        "any": strings(b"a", b"b"),
        "text": strings(b"a"),
    }
    records = [example(first, {"one": [ints(1)], "steps": [floats(1, 2), None]}), example(second)]
    features = tfr.infer_features(put(tmp_path / "f", records))
    assert features == {
        "one": Fixed("int64"),
        "gap": Fixed("float32", nullable=True),
        "text": Fixed("bytes", nullable=True),
        "pair": Fixed("int64", 2),
        "any": VarLen("bytes"),
        "part": VarLen("int64"),
        "none": VarLen("bytes"),
        "feature_lists/one": FeatureList(Fixed("int64", 1), key="one"),
        "steps": FeatureList(VarLen("float32")),
    }
    assert eval(repr(features), vars(tfr)) == features


def test_the_sample_is_spread_and_passes_empty_shards(tmp_path):
    paths = [
        put(tmp_path / str(n), [example({"a": ints(1)} | ({"b": ints(1)} if n > 150 else {}))])
        for n in range(200)
    ]
    assert set(tfr.infer_features(paths, sample_bytes=1)) == {"a", "b"}
    empty = [put(tmp_path / "zero", []), put(tmp_path / "gzip", [], "gzip")]
    assert set(tfr.infer_features([*empty * 100, paths[0], *empty * 100])) == {"a"}
    assert (
        tfr.infer_features(empty),
        list(tfr.read_batches(empty)),
        list(tfr.read_batches(empty, ["a"])),
    ) == ({}, [], [])


def test_a_list_of_names(tmp_path):
    path = put(
        tmp_path / "f", [example({"a": ints(1), "b": ints(2), "odd": kind(1)}) for kind in (ints, floats)]
    )
    assert exact(list(next(tfr.read_batches(path, ["b", "a"])).items())) == [["b", [2, 2]], ["a", [1, 1]]]
    with pytest.raises(tfr.ConversionError, match='"c": none of the 2 records'):
        tfr.read_batches(path, ["c"])
    with pytest.raises(tfr.InvalidArgumentsError):
        tfr.read_batches(path, "a")


@pytest.mark.parametrize(
    ("late", "feature", "message"),
    [
        ({"a": ints(1), "new": ints(1)}, "new", "this key was not in the sample"),
        ({"a": ints(1, 2)}, "a", "there are 2"),
        ({}, "a", "no such key"),
        ({"a": floats(1)}, "a", "float32 here, but int64 in .*first"),
    ],
)
def test_a_later_record_contradicts_the_sample(tmp_path, monkeypatch, late, feature, message):
    monkeypatch.setattr(inference, "SAMPLE_BYTES", 100)
    usual = [example({"a": ints(1)})] * 2000
    paths = [put(tmp_path / "first", usual), put(tmp_path / "second", [*usual, example(late), *usual])]
    assert tfr.infer_features(paths, sample_bytes=100) == {"a": Fixed("int64")}
    batches, error = until_error(tfr.read_batches(paths))
    assert (len(rows_of(batches)), error.feature, error.path, error.record) == (4000, feature, paths[1], 2000)
    with pytest.raises(tfr.ConversionError, match=f"{message}.*sample_bytes=None"):
        raise error
    if not late:
        assert pa.table(tfr.read_arrow(paths))["a"].null_count == 1
    if "float32" not in message:
        assert len(rows_of(tfr.read_batches(paths, tfr.infer_features(paths, sample_bytes=None)))) == 6001


def test_a_bad_record_does_not_end_the_sample(tmp_path):
    reader = tfr.read_batches(put(tmp_path / "f", [b'{"a": 1}', example({"a": ints(1)})]))
    assert type(until_error(reader)[1]) is tfr.ExampleDecodeError
    assert rows_of(reader) == [{"a": 1}]


def test_a_file_object_is_put_back(tmp_path):
    with open(put(tmp_path / "f", [example({"a": ints(1)})]), "rb") as file:
        assert rows_of(tfr.read_batches(file, tfr.infer_features(file))) == [{"a": 1}]
