"""TFDS folders whose metadata is unusual or wrong."""

import json
import zlib

import needs
import numpy as np
import pytest
from reference import put

import tfrecord_rs as tfr
from tfrecord_rs.tfds import load

TEMPLATE = "{SPLIT}-{SHARD_INDEX}"


def tensor(dtype, *shape, **more):
    return {"tensor": {"dtype": dtype, "shape": {"dimensions": shape}, **more}}


def steps(feature):
    return {"sequence": {"feature": feature, "length": "-1"}}


def prepare(folder, feature, shards, lengths=None, **info):
    """A split "train" of one feature "x", with no name for the dataset. `None` is an absent value."""
    folder.mkdir(parents=True, exist_ok=True)
    split = {"name": "train", "filepathTemplate": TEMPLATE, "shardLengths": lengths or list(map(len, shards))}
    (folder / "dataset_info.json").write_text(json.dumps({"splits": [split], **info}))
    (folder / "features.json").write_text(json.dumps({"featuresDict": {"features": {"x": feature}}}))
    for number, values in enumerate(shards):
        put(folder / f"train-{number:05}", [tfr.encode_example({"x": value}) for value in values])
    return folder


@pytest.mark.parametrize("lengths", [[2, 0, 2], [0, 2, 2], [2, 2, 0], [2, 2], [2, 2**47, 2]], ids=str)
@pytest.mark.parametrize("split", ["train", "train[1:]", "all", "train[:99%]+train[:1]"])
def test_lengths_that_the_files_contradict(tmp_path, lengths, split):
    prepare(tmp_path, tensor("int64"), [[1, 2]] * 3, lengths)
    with pytest.raises(tfr.InvalidIndex, match=r"train-0000\d: the file has 2 records, not the [\d,]+ that"):
        load(tmp_path, split)


def test_a_split_that_lists_no_shards(tmp_path):
    prepare(tmp_path, tensor("int64"), [])
    (tmp_path / "dataset_info.json").write_text('{"name": "toy", "splits": [{"name": "train"}]}')
    assert len(load(tmp_path, "train")) == 0
    put(tmp_path / "toy-train.tfrecord-00000-of-00004", [b""])
    with pytest.raises(tfr.InvalidIndex, match="has 1 record,"):
        load(tmp_path, "train")


def test_empty_and_absent_shards_that_are_not_needed(tmp_path, cache):
    prepare(tmp_path, tensor("int64"), [[1], [], [], [2]])
    (tmp_path / "train-00002").unlink()
    dataset = load(tmp_path, "train")
    assert not cache.exists()
    assert list(dataset) == [{"x": 1}, {"x": 2}]
    (tmp_path / "train-00003").unlink()
    assert list(load(tmp_path, "train[:1]")) == [{"x": 1}]


def test_an_absurd_shape_of_an_optional_tensor(tmp_path):
    with pytest.raises(tfr.CorruptData, match=r"features\.json.*no shard is large enough"):
        load(prepare(tmp_path, tensor("int64", 2**30, optional=True), [[None]]), "train")


@needs.posix
def test_an_alternative_format_under_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    formats = {"fileFormat": "array_record", "alternativeFileFormats": ["parquet", "tfrecord"]}
    prepare(tmp_path / "toy" / "1.0.0", tensor("int64"), [[7]], **formats)
    assert load("~/toy", "train")[0] == {"x": 7}


def test_an_absent_text(tmp_path):
    dataset = load(prepare(tmp_path, {"text": {}}, [["a", None]]), "train")
    assert (dataset[1], dataset.get_batch([0, 1])["x"].tolist()) == ({"x": b""}, [b"a", b""])


@pytest.mark.parametrize(("encoding", "encode"), [("bytes", bytes), ("zlib", zlib.compress)])
@pytest.mark.parametrize("size", [-1, 4])
def test_encoded_bfloat16(tf, tmp_path, encoding, encode, size):
    values = [1, -2.5, 2.0**100, np.inf]
    data = encode(tf.constant(values, tf.bfloat16).numpy().tobytes())
    feature = tensor("bfloat16", size, encoding=encoding)
    dataset = load(prepare(tmp_path / "one", feature, [[data]]), "train")
    assert (dataset[0]["x"].dtype, dataset.get_batch([0])["x"].tolist()) == (np.float32, [values])
    episodes = load(prepare(tmp_path / "steps", steps(feature), [[[data] * 2]]), "train")
    assert episodes[0]["x"].tolist() == [values] * 2


@pytest.mark.parametrize(("shape", "kind"), [((-1, 2), tfr.Ragged), ((2, -1), np.ndarray)])
def test_steps_of_an_open_shape_have_one_type(tmp_path, shape, kind):
    episodes = [
        [np.ones(size, "<i2").reshape(shape) for size in sizes] for sizes in ([2, 4], [4, 4], [2], [])
    ]
    stored = [np.array([step.tobytes() for step in episode], object) for episode in episodes]
    dataset = load(prepare(tmp_path, steps(tensor("int16", *shape, encoding="bytes")), [stored]), "train")
    for found, episode in zip([row["x"] for row in dataset], episodes, strict=True):
        assert (type(found), getattr(found, "dtype", object)) == (kind, object)
        assert [step.tolist() for step in found] == [step.tolist() for step in episode]


@pytest.mark.parametrize("records", [[0], [1], [0, 1]])
def test_an_optional_encoded_tensor_is_always_masked(tmp_path, records):
    feature = tensor("int16", 2, encoding="bytes", optional=True)
    column = load(prepare(tmp_path, feature, [[b"\1\0\2\0", None]]), "train").get_batch(records)["x"]
    assert (type(column), column.dtype) == (np.ma.MaskedArray, np.int16)
    assert column.tolist() == [[[1, 2], [None, None]][record] for record in records]


def test_a_value_that_cannot_be_built_is_traced_through_a_mix(tmp_path):
    good = zlib.compress(b"\1\0")
    shards = [[good] * 3, [good, good, b"no zlib", good]]
    dataset = load(prepare(tmp_path, tensor("int16", 1, encoding="zlib"), shards), "train")
    mix = tfr.Mix([dataset.select([0, 1]), dataset.select([3, 5, 6])])
    with pytest.raises(tfr.ConversionError, match=r"not as features\.json says") as caught:
        next(iter(tfr.Loader(mix, batch_size=6)))
    assert (caught.value.path, caught.value.record) == (str(tmp_path / "train-00001"), 2)
