"""The value index: what it lets a sample leave unread, and how damage and changes are found out."""

import os
import pickle
import re
from pathlib import Path

import needs
import numpy as np
import pytest
from cuts import plain, write_shards
from oracles import example, ints, strings
from reference import flip, run
from servers import WebServer

import tfrecord_rs as tfr

FRAME = 20_000
FEATURES = {"frames": tfr.VarLen("bytes"), "action": tfr.VarLen("float32", 7)}
ACTIONS = {"action": FEATURES["action"]}
WINDOWS = {"frames": [-10, -1, 0], "action": range(4)}


def write_episodes(folder, seed=0, codec="none"):
    """One shard of three episodes, each of 60 steps and over a megabyte."""
    rng = np.random.default_rng(seed)
    episodes = [
        {"frames": [rng.bytes(FRAME) for _ in range(60)], "action": rng.random((60, 7), np.float32)}
        for _ in range(3)
    ]
    return Path(*write_shards(folder, [episodes], [codec])), episodes


def rewrite(path, data):
    """Changes a file in place, as a bad disk would, and keeps its time."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def reads_of(action):
    """The bytes that this process reads from files meanwhile, and its calls to do so."""

    def counts():
        return np.array(re.findall(r"(?:rchar|syscr): (\d+)", Path("/proc/self/io").read_text()), int)

    first, second = counts(), counts()
    action()
    return (counts() - second) - (second - first)


def sizes_of(requests):
    return [int(last) + 1 - int(first) for first, last in (re.findall(r"\d+", own) for own in requests)]


@needs.linux
def test_a_local_sample_reads_little_more_than_its_values(tmp_path):
    steps = tfr.Dataset(write_episodes(tmp_path)[0], FEATURES).steps(WINDOWS)
    steps[0]
    size, calls = reads_of(lambda: steps[90])
    # There are three runs of adjacent steps. Each takes one read, and so do the two parts of the index.
    assert 3 * FRAME < size < 3 * FRAME + 3 * 8192 + 8192
    assert calls == 5


def test_a_remote_sample_takes_a_request_for_each_run_of_steps(tmp_path):
    path, episodes = write_episodes(tmp_path)
    tfr.build_index(path, values=True)
    with WebServer() as server:
        server.files = {own.name: own.read_bytes() for own in tmp_path.iterdir()}
        steps = tfr.Dataset(f"{server.url}/{path.name}", FEATURES).steps(WINDOWS)
        assert sum(sizes_of(filter(None, server.requests))) < 50_000, "the published indexes were not used"
        server.requests.clear()
        assert steps[90]["frames"].tolist() == [episodes[1]["frames"][step] for step in (20, 29, 30)]
        assert len(server.requests) == 3
        assert 3 * FRAME < sum(sizes_of(server.requests)) < 3 * FRAME + 3 * 8192
        server.requests.clear()
        assert sum(len(batch["action"]) for batch in tfr.Loader(steps, batch_size=16)) == 180
        assert len(server.requests) <= 3 * 180
        assert sum(sizes_of(server.requests)) < 2 * 180 * 3 * FRAME


@needs.linux
def test_a_few_small_keys_are_read_alone_once_the_index_exists(tmp_path):
    path, episodes = write_episodes(tmp_path)
    expected = [own["action"].tolist() for own in episodes]
    assert reads_of(lambda: tfr.Dataset(path, ACTIONS).get_batch(slice(None)))[0] > 180 * FRAME
    before = [plain(list(tfr.Loader(path, ACTIONS, batch_size=2, shuffle=own))) for own in ("full", "blocks")]
    tfr.Dataset(path, FEATURES).steps(WINDOWS)
    dataset, found = pickle.loads(pickle.dumps(tfr.Dataset(path, ACTIONS))), []
    for read in (
        lambda: dataset.get_batch(slice(None))["action"],
        lambda: [dataset[number]["action"] for number in range(3)],
        lambda: [record["action"] for record in dataset],
        lambda: next(iter(tfr.Loader(tfr.Dataset(path), ACTIONS, batch_size=3, shuffle=False)))["action"],
    ):
        assert reads_of(lambda: found.append(read()))[0] < 200_000  # noqa: B023
        assert plain(found.pop()) == expected
    assert [
        plain(list(tfr.Loader(dataset, batch_size=2, shuffle=own))) for own in ("full", "blocks")
    ] == before
    with pytest.raises(tfr.ConversionError, match="record 0") as caught:
        tfr.Dataset(path, ACTIONS | {"absent": tfr.Fixed("int64")})[0]
    assert caught.value.feature == "absent"


@pytest.mark.parametrize("place", ["local", "http"])
@pytest.mark.parametrize("shuffle", ["full", "blocks"])
def test_a_flipped_bit_in_a_frame_raises(tmp_path, place, shuffle):
    path, episodes = write_episodes(tmp_path)
    tfr.build_index(path, values=True)
    data = path.read_bytes()
    rewrite(path, flip(data, data.index(episodes[1]["frames"][30]) + FRAME // 2))
    with WebServer() as server:
        server.files = {own.name: own.read_bytes() for own in tmp_path.iterdir()}
        dataset = tfr.Dataset(path if place == "local" else f"{server.url}/{path.name}", FEATURES)
        steps = dataset.steps({"frames": 0, "action": 0})
        assert steps[89]["frames"] == episodes[1]["frames"][29]
        with pytest.raises(tfr.ChecksumMismatch, match='feature "frames"') as caught:
            steps[90]
        assert (caught.value.path, caught.value.record, caught.value.offset) == tuple(dataset.locate(1))
        with pytest.raises(tfr.ChecksumMismatch, match="record 1"):
            list(tfr.Loader(steps, batch_size=8, shuffle=shuffle))


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_shard_that_changes_under_a_dataset_raises_and_is_then_indexed_anew(tmp_path, codec):
    path, _ = write_episodes(tmp_path, codec=codec)
    steps = tfr.Dataset(path, FEATURES).steps(WINDOWS)
    (tmp_path / "other").mkdir()
    other, episodes = write_episodes(tmp_path / "other", seed=1, codec=codec)
    path.write_bytes(other.read_bytes())
    with pytest.raises((tfr.InvalidIndex, tfr.CorruptData), match="part-0"):
        steps[90]
    assert tfr.Dataset(path, FEATURES).steps({"frames": 0})[90]["frames"] == episodes[1]["frames"][30]


def test_a_pickle_is_refused_if_its_records_have_changed(tmp_path):
    def write(*lengths):
        return write_shards(tmp_path, [[{"tokens": [1] * length} for length in lengths]])

    dataset = tfr.Dataset(write(2, 4, 3), {"tokens": tfr.VarLen("int64")})
    pickles = list(map(pickle.dumps, [dataset.steps({"tokens": 0}), dataset.pack(5)]))
    write(4, 3, 2)
    for own in pickles:
        with pytest.raises(tfr.InvalidIndex, match="part-0"):
            pickle.loads(own)[0]


def test_any_damage_to_the_index_is_found_out(tmp_path, cache):
    path, _ = write_episodes(tmp_path)
    index = Path(tfr.build_index(path, values=True)[1])
    sound = index.read_bytes()
    expected = plain(tfr.Dataset(path, FEATURES).steps(WINDOWS).get_batch(slice(0, None, 7)))
    assert not cache.exists()
    errors = set()
    for damaged in [*(flip(sound, at) for at in range(0, len(sound), 211)), sound[:-1], sound + b"\0", b""]:
        rewrite(index, damaged)
        try:
            assert plain(tfr.Dataset(path, FEATURES).steps(WINDOWS).get_batch(slice(0, None, 7))) == expected
        except tfr.InvalidIndex as error:
            errors.add((error.path, error.hint))
    # Damage to the summary is met on opening, and the index is then built anew.
    assert errors == {(str(index), "build it again")}


def test_an_index_that_is_cut_short_under_a_dataset(tmp_path):
    path, _ = write_episodes(tmp_path)
    index = Path(tfr.build_index(path, values=True)[1])
    steps = tfr.Dataset(path, FEATURES).steps(WINDOWS)
    rewrite(index, index.read_bytes()[:200])
    with pytest.raises(tfr.InvalidIndex, match=r"part-0\.tfrvalues"):
        steps[90]


def test_an_index_of_a_later_version_is_passed_over(tmp_path, caplog):
    path, _ = write_episodes(tmp_path)
    index = Path(tfr.build_index(path, values=True)[1])
    assert index.read_bytes().startswith(b"TFRVALUE\1\0\0\0")
    rewrite(index, b"TFRVALUE\2" + index.read_bytes()[9:])
    assert len(tfr.Dataset(path, FEATURES).steps(WINDOWS)) == 180
    assert "version 2" in caplog.text


def test_building_beside_the_shards_or_in_a_folder(tmp_path, cache):
    (folder := tmp_path / "data").mkdir()
    path, _ = write_episodes(folder)
    seen = []
    names = tfr.build_index(folder, tmp_path / "indexes", values=True, progress=lambda *own: seen.append(own))
    assert names == [str(tmp_path / "indexes" / f"part-0.{suffix}") for suffix in ("tfrindex", "tfrvalues")]
    assert seen[-1] == (path.stat().st_size,) * 2
    assert len(tfr.Dataset(folder, FEATURES, index=tmp_path / "indexes").steps(WINDOWS)) == 180
    run("index", "--values", folder)
    assert Path(f"{path}.tfrvalues").read_bytes() == Path(names[1]).read_bytes()
    for source in (folder, folder / "*"):
        assert len(tfr.Dataset(source, FEATURES).steps(WINDOWS)) == 180
    assert not cache.exists()


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("record", "count", "values", "features"),
    [
        (example({"a": ints(1)}), 50_000, 0, 1),
        (example({"a": ints(*range(2**40, 2**40 + 4000))}), 100, 0, 1),
        (example({"a": strings(*[bytes(2100)] * 300), "b": ints(1)}), 10, 300, 2),
        (example({}, {"a": [ints(1)] * 9000}), 30, 0, 1),
    ],
    ids=["tiny", "integers", "strings", "list"],
)
def test_the_index_is_small_and_the_same_at_any_thread_count(
    tmp_path, threads, record, count, values, features
):
    (path,) = write_shards(tmp_path, [[record] * count])
    built = [Path(tfr.build_index(path, values=True, threads=own)[1]).read_bytes() for own in (2, threads)]
    assert built[0] == built[1]
    assert len(built[0]) <= os.path.getsize(path) / 100 + count * (8 * values + 32 * features)


@pytest.mark.parametrize("padding", [0, 30_000])
def test_every_wire_form_of_a_feature_has_the_steps_of_the_whole_record(tmp_path, padding):
    def entry(feature):
        body = b"\x0a\x01a\x12" + bytes([len(feature)]) + feature
        return b"\x0a" + bytes([len(body) + 2, 0x0A, len(body)]) + body

    pad = example({"pad": strings(bytes(padding))})
    records = [
        pad + entry(b"\x1a\x04\x08\x05\x08\x06"),  # Its numbers are not packed.
        pad + entry(b"\x1a\x07\x0a\x02\x01\x02\x0a\x01\x03"),  # It has two packed runs.
        example({"a": ints(9, 9, 9)}) + pad + example({"a": ints(7, 8)}),  # The later entry wins.
        pad + entry(b""),
        pad,
    ]
    dataset = tfr.Dataset(write_shards(tmp_path, [records]), {"a": tfr.VarLen("int64")})
    assert dataset.get_batch(slice(None))["a"].values.tolist() == [5, 6, 1, 2, 3, 7, 8]
    assert [sample["a"] for sample in dataset.steps({"a": 0})] == [5, 6, 1, 2, 3, 7, 8]
    assert dataset.pack(7)[0]["a"].tolist() == [5, 6, 1, 2, 3, 7, 8]


def test_records_that_cannot_be_indexed_are_named(tmp_path):
    paths = write_shards(tmp_path, [[example({"a": ints(1)}), b"\xff not an Example"]])
    with pytest.raises(tfr.ExampleDecodeError, match="part-0: record 1"):
        tfr.Dataset(paths, {"a": tfr.VarLen("int64")}).steps({"a": 0})
    path, _ = write_episodes(tmp_path)
    dataset = tfr.Dataset(path, FEATURES)
    rewrite(path, flip(path.read_bytes(), 2_000_000))
    with pytest.raises(tfr.ChecksumMismatch, match="part-0: record 1"):
        dataset.steps(WINDOWS)
