"""`Dataset`: records by number."""

import collections
import concurrent.futures
import io
import pickle

import needs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import flip, frame, offsets, put, python, random_records
from shards import ID, flat, ids, write_ids

import tfrecord_rs as tfr

CODECS = ["none", "gzip", "zlib", "snappy", "zstd"]


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=5),
    st.lists(st.sampled_from(CODECS), min_size=1),
    st.data(),
)
def test_any_choice_of_records_equals_that_of_a_list(tmp_path_factory, counts, codecs, data):
    paths = write_ids(tmp_path_factory.mktemp("data"), counts, codecs)
    dataset, expected = tfr.Dataset(paths), list(tfr.read_records(paths))
    for _ in range(3):
        size = len(expected)
        assert len(dataset) == size
        assert list(dataset) == [dataset[number] for number in range(size)] == expected
        picks = data.draw(st.slices(size) | st.lists(st.integers(-size, size - 1)) if size else st.just([]))
        expected = expected[picks] if isinstance(picks, slice) else [expected[number] for number in picks]
        assert dataset.get_batch(picks) == dataset.__getitems__(picks) == expected
        dataset = pickle.loads(pickle.dumps(dataset.select(picks)))


@pytest.mark.corpus_kinds("example", "sequence_example")
def test_corpus_files_decode_as_they_do_in_order(corpus, corpus_entry):
    path = corpus / corpus_entry["file"]
    features = tfr.infer_features(path, sample_bytes=None)
    dataset, records = tfr.Dataset(path, features), list(tfr.read_records(path))
    picks = np.random.default_rng(0).permutation(len(records))[:50]
    batch, expected = dataset.get_batch(picks), tfr.parse_batch([records[at] for at in picks], features)
    np.testing.assert_equal(
        {k: v.tolist() for k, v in batch.items()}, {k: v.tolist() for k, v in expected.items()}
    )
    assert repr(dataset[picks[0]]) == repr(tfr.parse_example(records[picks[0]], features))


def test_kinds_of_indices(tmp_path):
    dataset = tfr.Dataset(write_ids(tmp_path, [3, 3]), ID)
    for picks in ([4, 2], (4, 2), iter([4, 2]), np.uint8([4, 2]), range(4, 0, -2), [-2, -4], slice(4, 0, -2)):
        assert dataset.get_batch(picks)["id"].tolist() == [4, 2]
    assert dataset.get_batch(np.arange(6) % 2 == 1)["id"].tolist() == [1, 3, 5]
    assert dataset.get_batch([])["id"].shape == (0,)
    assert dataset[[5, 0]]["id"].tolist() == [5, 0]
    assert dataset[np.int32(-1)] == {"id": 5}
    for outside in (6, -7, 2**70):
        with pytest.raises(IndexError, match=f"no record {outside} in a dataset of 6"):
            dataset[outside]
    for outside in ([0, 6], [-7], np.uint64([2**64 - 1]), range(7)):
        with pytest.raises(IndexError):
            dataset.get_batch(outside)
    for wrong in ([0.5], [[1]], [True], 3, "1"):
        with pytest.raises(tfr.InvalidArgumentsError):
            dataset.select(wrong)
    for wrong in (1.0, "id"):
        with pytest.raises(TypeError):
            dataset[wrong]
    for several in (slice(2), np.arange(2), (0, 1), range(2)):
        with pytest.raises(TypeError, match="get_batch"):
            dataset[several]
    assert dataset[np.array(2)] == {"id": 2}


def test_wrong_calls(tmp_path):
    paths = write_ids(tmp_path, [3])
    with pytest.raises(tfr.InvalidArgumentsError, match="file or URL"):
        tfr.Dataset(io.BytesIO())
    with pytest.raises(tfr.InvalidArgumentsError, match="tfrecord repair"):
        tfr.Dataset(paths, on_error="skip")
    with pytest.raises(tfr.InvalidArgumentsError, match="list of names"):
        tfr.Dataset(paths, 3)
    with pytest.raises(TypeError, match="interleave"):
        tfr.Dataset(paths, interleave=2)


def test_locate_and_a_change_of_folder(tmp_path, monkeypatch):
    records = random_records(5, 30)
    put(tmp_path / "a", records[:2]), put(tmp_path / "b", records[2:], "gzip")
    monkeypatch.chdir(tmp_path)
    dataset = tfr.Dataset(["a", "b"]).select([4, 0])
    monkeypatch.chdir("/")
    assert dataset.locate(0) == tfr.Location(str(tmp_path / "b"), 2, offsets(records[2:])[2])
    assert list(pickle.loads(pickle.dumps(dataset))) == [records[4], records[0]]


def test_the_repr_tells_datasets_apart_but_not_places(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        write_ids(tmp_path / name, [4])
    here, there = tfr.Dataset(tmp_path / "a"), tfr.Dataset(tmp_path / "b")
    assert repr(here) == repr(there) == repr(here.select([0, 1, 2, 3]))
    assert len({repr(here.select(picks)) for picks in ([0, 1], [1, 0], [1, 2])}) == 3


def reads(dataset, number):
    yield lambda: dataset[number]
    yield lambda: dataset.get_batch([0, number, 1])
    yield lambda: dataset.__getitems__([number])
    for shuffle in ("full", "blocks", False):
        yield lambda shuffle=shuffle: list(tfr.Loader(dataset, batch_size=3, shuffle=shuffle))


@pytest.mark.parametrize(("at", "part"), [(3, "length"), (20, "data")])
def test_damage_after_indexing_is_placed(tmp_path, at, part):
    records = [bytes([number]) * 30 for number in range(9)]
    paths = [put(tmp_path / "a", records), put(tmp_path / "b", records)]
    dataset, unverified = tfr.Dataset(paths), tfr.Dataset(paths, verify=False)
    (tmp_path / "b").write_bytes(flip(frame(*records), 46 * 4 + at))
    for read in reads(dataset, 13):
        with pytest.raises(tfr.ChecksumMismatch) as caught:
            read()
        error = caught.value
        assert (error.path, error.record, error.offset, error.part) == (paths[1], 4, 46 * 4, part)
    assert dataset.get_batch([12, 14]) == [records[3], records[5]]
    if part == "data":
        assert unverified[13] == flip(records[4], at - 12)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_record_that_does_not_decode_or_is_too_large_is_placed(tmp_path, codec):
    records = [tfr.encode_example({"id": b"text" * 9 if number == 6 else number}) for number in range(9)]
    paths = [put(tmp_path / "a", records[:4], codec), put(tmp_path / "b", records[4:], codec)]
    tfr.build_index(paths)
    cases = {
        tfr.ConversionError: tfr.Dataset(paths, ID),
        tfr.RecordTooLarge: tfr.Dataset(paths, max_record_size=30),
    }
    for kind, dataset in cases.items():
        for read in reads(dataset, 6):
            with pytest.raises(kind) as caught:
                read()
            assert (caught.value.path, caught.value.record, caught.value.offset) == dataset.locate(6)


Pair = collections.namedtuple("Pair", "left right")


def test_a_batch_stacks_what_the_transform_gives(tmp_path):
    def transform(record):
        number = int(record["id"])
        return {
            "number": number,
            "pair": Pair(np.full((2, 2), number, np.uint8), (b"a\0" * number, "text")),
            "tokens": list(range(number)),
            "maybe": number or None,
            "image": np.zeros((number + 1, number + 1)),
            "rows": tfr.Ragged(np.arange(number), [0, number]),
        }

    dataset = tfr.Dataset(write_ids(tmp_path, [4]), ID, transform=transform)
    assert dataset[2]["number"] == dataset.__getitems__([2])[0]["number"] == list(dataset)[2]["number"] == 2
    batch = dataset.get_batch([2, 0])
    assert batch["number"].tolist() == [2, 0]
    assert (batch["pair"].left.shape, batch["pair"].left.dtype) == ((2, 2, 2), np.uint8)
    assert [column.tolist() for column in batch["pair"].right] == [[b"a\0a\0", b""], ["text", "text"]]
    assert (batch["tokens"].tolist(), batch["tokens"].values.dtype) == ([[0, 1], []], np.int64)
    assert batch["maybe"].tolist() == [2, None]
    assert [image.shape for image in batch["image"]] == [(3, 3), (1, 1)]
    assert batch["rows"].tolist() == [[[0, 1]], [[]]]
    with pytest.raises(tfr.InvalidArgumentsError, match="same keys"):
        tfr.Dataset(tmp_path, transform=lambda record: {record: 1}).get_batch([0, 1])


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_threads_share_a_dataset(tmp_path, codec):
    dataset = tfr.Dataset(write_ids(tmp_path, [300] * 4, codec), ID)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert [row["id"] for row in pool.map(dataset.__getitem__, range(1200))] == list(range(1200))
        assert flat(ids(pool.map(dataset.get_batch, np.arange(1200).reshape(-1, 40)))) == list(range(1200))


@needs.linux
def test_a_dataset_and_a_loader_work_after_a_fork(tmp_path):
    code = """
    dataset = tfr.Dataset(sys.argv[1], {"id": tfr.Fixed("int64")})
    loader = tfr.Loader(dataset, batch_size=100)
    running = iter(loader)
    first = next(running)["id"].tolist()
    if os.fork() == 0:
        assert dataset[7]["id"] == 7 and next(iter(loader))["id"].tolist() == first
        sys.exit(0)
    assert os.wait()[1] == 0 and len(list(running)) == 199
    """
    python(code, *write_ids(tmp_path, [20_000], pad=100))


def test_a_list_of_names_as_features(tmp_path):
    paths = write_ids(tmp_path, [3, 2], pad=5)
    dataset = pickle.loads(pickle.dumps(tfr.Dataset(paths, ["id"])))
    assert dataset[4] == {"id": 4}
    for source in (paths, tfr.Dataset(paths)):
        assert ids(tfr.Loader(source, ("id",), batch_size=5, shuffle=False)) == [[0, 1, 2, 3, 4]]
    with pytest.raises(tfr.TFRecordError, match="absent"):
        tfr.Dataset(paths, ["absent"])
