"""`Dataset.pack`, compared with a plain packer."""

import itertools
import pickle

import numpy as np
import pytest
from cuts import (
    CODECS,
    SHUFFLES,
    assert_reads_as,
    numbered,
    plain,
    plain_row,
    plain_rows,
    plain_segments,
    through_resumes,
    write_shards,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import python
from servers import WebServer
from shards import flat

import tfrecord_rs as tfr

TOKENS = {"tokens": tfr.VarLen("int32")}

lengths = st.lists(st.lists(st.integers(0, 20), max_size=12), min_size=1, max_size=3)
legs = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 6), st.integers(0, 4)), max_size=3)


def plain_pack(shards, length, **options):
    documents = [[example["tokens"].tolist() for example in shard] for shard in shards]
    return [plain_row(row, length) for shard in documents for row in plain_segments(shard, length, **options)]


@settings(max_examples=250)
@given(lengths, CODECS, st.integers(1, 12), st.booleans(), st.booleans(), st.data())
def test_rows_are_those_of_a_plain_packer(tmp_path_factory, lengths, codecs, length, split, truncate, data):
    shards = numbered(lengths)
    dataset = tfr.Dataset(write_shards(tmp_path_factory.mktemp("data"), shards, codecs), TOKENS)
    if len(dataset) and data.draw(st.booleans()):
        chosen = data.draw(st.lists(st.integers(0, len(dataset) - 1), max_size=15))
        records = [(number, example) for number, shard in enumerate(shards) for example in shard]
        shards = [[records[at][1] for at in chosen if records[at][0] == own] for own in range(len(shards))]
        dataset = dataset.select(chosen)
    rows = dataset.pack(length, split=split, truncate=truncate)
    expected = plain_pack(shards, length, split=split, truncate=truncate)
    assert_reads_as(rows, expected)
    assert_reads_as(pickle.loads(pickle.dumps(rows.select(slice(1, None, 2)))), expected[1::2])


@given(lengths, CODECS, st.booleans(), SHUFFLES, st.sampled_from([1, 150, 10**6]), legs)
def test_each_value_once_through_any_chain_of_resumes(
    tmp_path_factory, lengths, codecs, split, shuffle, window, legs
):
    dataset = tfr.Dataset(write_shards(tmp_path_factory.mktemp("data"), numbered(lengths), codecs), TOKENS)
    if total := sum(flat(lengths)):
        seen = through_resumes(dataset.pack(7, split=split), legs, shuffle=shuffle, shuffle_bytes=window)
        assert sorted(filter(None, flat(row["tokens"] for row in seen))) == list(range(1, total + 1))


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("codec", ["none", "gzip", "zstd"])
def test_several_groups_and_long_documents(tmp_path, codec, split):
    lengths = np.random.default_rng(0).integers(0, 30, 9000)
    lengths[[5, 4095, 8999]] = 20_000
    shards = numbered([lengths, lengths[:10]])
    rows = tfr.Dataset(write_shards(tmp_path, shards, [codec]), TOKENS).pack(512, split=split)
    expected = plain_pack(shards, 512, split=split)
    assert_reads_as(rows, expected)
    seen = through_resumes(rows, [(3, 16, 2)], shuffle="blocks", shuffle_bytes=100_000)
    assert sorted(seen, key=str) == sorted(expected, key=str)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[1, 2, 3, 17, 18, 0], [4, 5, 6, 7, 8, 19], [9, 10, 20, 21, 22, 23], [11, 12, 13, 14, 15, 16]]),
        (
            {"truncate": True},
            [[1, 2, 3, 0, 0, 0], [4, 5, 6, 7, 8, 19], [9, 10, 20, 21, 22, 23], [11, 12, 13, 14, 15, 16]],
        ),
        (
            {"split": True},
            [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12], [13, 14, 15, 16, 17, 18], [19, 20, 21, 22, 23, 0]],
        ),
    ],
)
def test_the_rows_never_change(tmp_path, options, expected):
    dataset = tfr.Dataset(write_shards(tmp_path, numbered([[3, 5, 0, 2, 8, 1, 4]])), TOKENS)
    assert dataset.pack(6, **options).get_batch(slice(None))["tokens"].tolist() == expected


def test_several_features_have_their_own_fills_and_dtypes(tmp_path):
    examples = [
        {"ids": [-1, 2], "mask": [1, 0], "weight": [0.5, 1.5], "box": [1, 2, 3, 4]},
        {},
        {"ids": [3], "mask": [1], "weight": [2.5], "box": [5, 6]},
    ]
    features = {
        "ids": tfr.VarLen("int16"),
        "big": tfr.VarLen("uint64", key="mask"),
        "mask": tfr.VarLen("bool"),
        "weight": tfr.VarLen("float32"),
        "box": tfr.VarLen("uint8", 2),
    }
    dataset = tfr.Dataset(write_shards(tmp_path, [examples]), features)
    (row,) = dataset.pack(4, fill={"ids": -100, "big": 2**64 - 1, "weight": -1, "box": 9})
    assert {name: (str(values.dtype), values.tolist()) for name, values in row.items()} == {
        "ids": ("int16", [-1, 2, 3, -100]),
        "big": ("uint64", [1, 0, 1, 2**64 - 1]),
        "mask": ("bool", [True, False, True, False]),
        "weight": ("float32", [0.5, 1.5, 2.5, -1]),
        "box": ("uint8", [[1, 2], [3, 4], [5, 6], [9, 9]]),
        "_segment_ids": ("int32", [1, 1, 2, 0]),
        "_positions": ("int32", [0, 1, 0, 0]),
    }
    for fill, message in [
        (1, r"would pad all of .* alike; pass a dict such as \{'ids': 1\}"),
        ({"id": 1}, "fill names 'id'"),
        *(
            ({name: value}, "cannot hold the fill")
            for name, value in [("ids", 2**15), ("ids", 0.5), ("box", -1)]
        ),
        *(
            ({name: value}, "cannot hold the fill")
            for name, value in [("mask", 2), ("weight", 1e40), ("ids", "0")]
        ),
    ]:
        with pytest.raises(tfr.InvalidArgumentsError, match=message):
            dataset.pack(4, fill=fill)


@pytest.mark.parametrize(
    ("features", "length", "message"),
    [
        (TOKENS, 0, "length must be an integer of at least 1"),
        (TOKENS, 2**31, "length must be at most"),
        ({"tokens": tfr.Fixed("int64", 3)}, 4, "only VarLen numbers, which 'tokens' is not"),
        (TOKENS | {"text": tfr.VarLen("str")}, 4, "tokenise text"),
        ({"tokens": tfr.FeatureList(tfr.VarLen("int64"))}, 4, "only VarLen numbers"),
        ({"_positions": tfr.VarLen("int64", key="tokens")}, 4, "adds the key '_positions'"),
    ],
)
def test_bad_arguments(tmp_path, features, length, message):
    with pytest.raises(tfr.InvalidArgumentsError, match=message):
        tfr.Dataset(write_shards(tmp_path, numbered([[3]])), features).pack(length)


def test_errors_name_the_record_and_the_feature(tmp_path):
    examples = [{"a": [1], "b": [1]}, {"a": [2], "b": [2]}, {"a": [300], "b": [3, 4]}]
    paths = write_shards(tmp_path, [examples[:1], examples])
    with pytest.raises(tfr.ConversionError, match='it has 2 values, but "a" has 1') as caught:
        tfr.Dataset(paths, dict.fromkeys("ab", tfr.VarLen("int64"))).pack(8)
    assert (caught.value.path, caught.value.record, caught.value.feature) == (paths[1], 2, "b")
    with pytest.raises(tfr.ConversionError, match=r"record 0.*float"):
        tfr.Dataset(paths, {"a": tfr.VarLen("float32")}).pack(8)
    rows = tfr.Dataset(paths, {"a": tfr.VarLen("uint8")}).pack(8)
    for read in (
        lambda: rows[1],
        lambda: rows.get_batch([0, 1]),
        lambda: list(rows),
        lambda: list(tfr.Loader(rows, batch_size=2)),
    ):
        with pytest.raises(tfr.ConversionError, match="300") as caught:
            read()
        assert (caught.value.path, caught.value.record, caught.value.feature) == (paths[1], 2, "a")


def test_blocks_need_records_in_ascending_order(tmp_path):
    rows = tfr.Dataset(write_shards(tmp_path, numbered([[2, 2, 2]]), ["gzip"]), TOKENS).select([2, 0]).pack(4)
    with pytest.raises(tfr.InvalidArgumentsError, match="ascending order"):
        tfr.Loader(rows, batch_size=1)
    assert plain(next(iter(tfr.Loader(rows, batch_size=1, shuffle="full")))["tokens"]) == [[5, 6, 1, 2]]


@pytest.mark.parametrize("shuffle", [True, "full"])
def test_remote_rows(tmp_path, shuffle):
    shards = numbered([[3, 9000, 0, 5] * 3, [40] * 30])
    write_shards(tmp_path, shards)
    with WebServer() as server:
        server.files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        rows = tfr.Dataset([f"{server.url}/part-{number}" for number in range(2)], TOKENS).pack(1000)
        seen = flat(map(plain_rows, tfr.Loader(rows, batch_size=4, shuffle=shuffle)))
    assert sorted(seen, key=str) == sorted(plain_pack(shards, 1000), key=str)


def test_another_process_has_the_same_rows_whether_or_not_it_can_share_them(tmp_path):
    with tfr.RecordWriter(tmp_path / "many") as writer:
        offsets = np.cumsum([0, *itertools.islice(itertools.cycle([1, 3, 2]), 600_000)])
        writer.write_batch({"tokens": tfr.Ragged(np.arange(offsets[-1]), offsets)})
    rows = tfr.Dataset(tmp_path / "many", TOKENS).pack(16)
    (tmp_path / "rows").write_bytes(pickle.dumps(rows))
    code = "import pickle; rows = pickle.load(open(sys.argv[1], 'rb')); print(len(rows), rows[-5]['tokens'])"
    expected = f"{len(rows)} {rows[-5]['tokens']}"
    assert python(code, tmp_path / "rows").stdout.strip() == expected
    del rows
    assert python(code, tmp_path / "rows").stdout.strip() == expected


def test_a_misspelt_feature_is_named(tmp_path, caplog):
    with tfr.RecordWriter(tmp_path / "f") as writer:
        writer.write_example({"tokens": [1, 2]})
    assert len(tfr.Dataset(tmp_path / "f", {"token": tfr.VarLen("int32")}).pack(4)) == 0
    assert "no record has a value for 'token'" in caplog.text
