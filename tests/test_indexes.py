"""Building indexes, finding them, and never trusting a wrong one."""

import gzip
import os
import pickle
import shutil
import signal
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import needs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import flip, frame, masked_crc, offsets, put, python, random_records
from shards import ID, write_ids

import tfrecord_rs as tfr

RECORDS = random_records(40, 60)


def cached(cache):
    return sorted(cache.rglob("*.tfrindex"))


def right_or_refused(dataset, records):
    """Reads by every route. Returns how many reads were refused."""
    refused = 0
    for number in range(len(dataset)):
        for read in (dataset.__getitem__, lambda number: dataset.get_batch([number])[0]):
            try:
                assert read(number) == records[number]
            except tfr.CorruptData:
                refused += 1
    return refused


def test_the_format_is_as_documented(tmp_path):
    path = put(tmp_path / "data", [b"hello", b"", b"x" * 300])
    data = Path(path).read_bytes()
    sample = masked_crc(data) << 32 | masked_crc(data)
    summary = struct.pack("<5Q", len(data), sample, os.stat(path).st_mtime_ns, 3, len(data)) + b"none"
    tags = b"".join(data[end - 2 : end] for end in (21, 37, 353))
    assert tfr.build_index(path) == [path + ".tfrindex"]
    assert Path(path + ".tfrindex").read_bytes() == b"TFRINDEX\1\0\0\0" + frame(
        summary, b"\5\0\xac\2", tags, b""
    )


@pytest.mark.parametrize("codec", ["none", "gzip", "zlib"])
@pytest.mark.parametrize("records", [[], [b""], [b"one"], RECORDS], ids=len)
def test_an_index_beside_the_shard_is_used(tmp_path, cache, caplog, codec, records):
    path = put(tmp_path / "data", records, codec)
    tfr.build_index(path)
    assert list(tfr.Dataset(tmp_path)) == records
    assert not caplog.records
    assert not cache.exists()


def test_a_missing_index_is_built_once_in_the_cache(tmp_path, cache, caplog):
    paths = write_ids(tmp_path, [3, 0, 2])
    for _ in range(2):
        assert len(tfr.Dataset(paths + paths)) == 10
    (announcement,) = caplog.messages
    assert "part-0 and 2 more" in announcement
    assert str(cache) in announcement
    assert len([file for file in cache.rglob("*") if file.is_file()]) == len(cached(cache)) == 3
    assert sorted(map(str, tmp_path.iterdir())) == paths


def test_a_cache_that_cannot_be_made_names_the_variable(tmp_path, monkeypatch):
    path = put(tmp_path / "data", RECORDS)
    monkeypatch.setenv("TFRECORD_CACHE", path + "/below")
    with pytest.raises(OSError, match="TFRECORD_CACHE"):
        tfr.Dataset(path)


@pytest.mark.parametrize("format", ["native", "dali"])
def test_a_folder_or_a_list_of_indexes(tmp_path, cache, format):
    paths, seen = write_ids(tmp_path, range(20)), []
    names = tfr.build_index(
        paths, tmp_path / "new/folder", format=format, progress=lambda *done: seen.append(done)
    )
    assert seen == sorted(seen)
    assert seen[-1] == (sum(map(os.path.getsize, paths)),) * 2
    for index in (tmp_path / "new/folder", names):
        assert tfr.Dataset(paths, ID, index=index).get_batch(range(190))["id"].tolist() == list(range(190))
    assert not cache.exists()
    with pytest.raises(tfr.InvalidArgumentsError, match="19 files for 20 shards"):
        tfr.Dataset(paths, index=names[1:])
    with pytest.raises(FileNotFoundError):
        tfr.Dataset(paths, index=tmp_path / "typo")


def test_shards_of_one_name_cannot_share_a_folder(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        put(tmp_path / name / "part", RECORDS)
    with pytest.raises(tfr.InvalidArgumentsError, match="in one folder"):
        tfr.build_index(tmp_path / "*/part", tmp_path / "indexes")


def test_indexes_move_with_their_data(tmp_path, cache):
    (tmp_path / "a").mkdir()
    write_ids(tmp_path / "a", [5, 5], index=True)
    shutil.copytree(tmp_path / "a", tmp_path / "times kept")
    shutil.copytree(tmp_path / "a", tmp_path / "times lost", copy_function=shutil.copyfile)
    assert len(tfr.Dataset([tmp_path / "times kept", tmp_path / "times lost"])) == 20
    assert not cache.exists()


def test_writers_index_what_they_write(tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tfr.ShardedWriter("x", max_records=15, suffix=".gz", index=True) as writer:
        writer.write_many(RECORDS)
        os.chdir("/")
    for some in (RECORDS[:9], RECORDS[9:]):
        with tfr.RecordWriter(tmp_path / "y", append=True, index=True) as writer:
            writer.write_many(some)
    assert list(tfr.Dataset([tmp_path / "x-*", tmp_path / "y"])) == RECORDS * 2
    assert not cache.exists()
    with open(tmp_path / "z", "wb") as file, pytest.raises(tfr.InvalidArgumentsError, match="index=True"):
        tfr.RecordWriter(file, index=True)


def test_a_damaged_shard_gets_no_index(tmp_path, cache):
    (tmp_path / "data").write_bytes(frame(*RECORDS)[:-1])
    for build in (tfr.build_index, tfr.Dataset):
        with pytest.raises(tfr.UnexpectedEof, match="tfrecord repair") as caught:
            build(tmp_path / "data")
        assert caught.value.record == 39
    assert os.listdir(tmp_path) == ["data"]
    assert not cached(cache)


def test_a_named_codec_is_checked_against_an_index_too(tmp_path):
    paths = write_ids(tmp_path, [3], index=True)
    assert len(tfr.Dataset(paths, compression="")) == 3
    with pytest.raises(tfr.DecompressionError, match="not compressed"):
        tfr.Dataset(paths, compression="GZIP")


def test_any_cut_or_flipped_index_is_replaced(tmp_path):
    path = put(tmp_path / "data", RECORDS[:4])
    index = Path(tfr.build_index(path)[0])
    data = index.read_bytes()
    for at in range(len(data)):
        for bad in (data[:at], flip(data, at), data + b"\0"):
            index.write_bytes(bad)
            assert list(tfr.Dataset(path)) == RECORDS[:4]


# The two ends and the size stay the same, and the records between them move.
ENDS = [b"e" * 5000]
BEFORE = [*ENDS, b"a" * 10, b"b" * 36, b"c" * 10, b"d" * 10, *ENDS]
AFTER = [*ENDS, b"a" * 10, b"w" * 10, b"x" * 10, b"y" * 10, b"d" * 10, *ENDS]


@pytest.mark.parametrize("beside", [True, False])
@pytest.mark.parametrize("after", [AFTER, BEFORE[::-1], BEFORE[:-1], []], ids=len)
def test_a_rewritten_shard_is_indexed_again(tmp_path, cache, caplog, beside, after):
    path = put(tmp_path / "data", BEFORE)
    os.utime(path, (1, 1))
    (tfr.build_index if beside else tfr.Dataset)(path)
    put(tmp_path / "data", after)
    assert list(tfr.Dataset(path)) == after
    assert ("has changed" in caplog.text) == beside
    assert len(cached(cache)) == 1


def test_a_change_that_leaves_no_trace_outside_gives_no_wrong_record(tmp_path):
    path = put(tmp_path / "data", BEFORE)
    tfr.build_index(path)
    opened, times = tfr.Dataset(path), os.stat(path)
    put(tmp_path / "data", AFTER)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    # The new "y" lies exactly where "c" was, and only its checksum tells them apart.
    for dataset in (opened, tfr.Dataset(path)):
        assert right_or_refused(dataset, BEFORE) == 4
        for shuffle in ("full", "blocks"):
            with pytest.raises(tfr.InvalidIndex, match="not the one that was indexed"):
                list(tfr.Loader(dataset, batch_size=2, shuffle=shuffle))


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_shard_that_changes_size_under_a_dataset(tmp_path, codec):
    path = put(tmp_path / "data", RECORDS, codec)
    used, unused = tfr.Dataset(path), tfr.Dataset(path)
    assert used[0] == RECORDS[0]
    put(tmp_path / "data", RECORDS[1:], codec)
    assert right_or_refused(used, RECORDS) == 80
    for dataset in (unused, pickle.loads(pickle.dumps(unused))):
        with pytest.raises(tfr.InvalidIndex, match="has gone from"):
            dataset[0]


@given(
    st.lists(st.binary(max_size=20), min_size=1, max_size=12),
    st.randoms(),
    st.sampled_from(["native", "dali"]),
)
def test_swapped_indexes_of_equal_shards(tmp_path_factory, records, rng, format):
    folder, shuffled = tmp_path_factory.mktemp("swap"), rng.sample(records, len(records))
    paths = [put(folder / "a", records), put(folder / "b", shuffled)]
    names = tfr.build_index(paths, format=format)
    assert list(tfr.Dataset(paths, index=names[::-1])) == records + shuffled


def test_dali_text(tmp_path, cache):
    path = put(tmp_path / "x.tfrecord", [b"hello", b"world"])
    (name,) = tfr.build_index(path, format="dali")
    assert Path(name).read_bytes() == b"0 21\n21 21\n"
    os.unlink(name)
    for suffix in (".tfrecord.idx", ".idx", ".tfindex", ".index"):
        for text in (b"0 21\n21 21", b"\xef\xbb\xbf0 21\r\n\r\n21\t21 \r\n\r\n"):
            (index := tmp_path / f"x{suffix}").write_bytes(text)
            assert tfr.Dataset(path)[1] == b"world"
            index.unlink()
    assert not cache.exists()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (b"0 21\n", "does not match"),
        (b"0 20\n20 22\n", "does not match"),
        (b"0 21\n22 20\n", "line 2"),
        (b"0 5\n", "line 1"),
        (b"0 21\n21 18446744073709551615\n", "line 2"),
        ("0 21\n21 21\n".encode("utf-16"), "line 1"),
        (b"TFRINDEX\2\0\0\0", "version 2"),
    ],
)
def test_a_bad_index_is_named_and_replaced(tmp_path, caplog, text, why):
    path = put(tmp_path / "x", [b"hello", b"world"])
    (tmp_path / "x.idx").write_bytes(text)
    assert list(tfr.Dataset(path)) == [b"hello", b"world"]
    assert "x.idx" in caplog.text
    assert why in caplog.text


def test_dalis_own_index(corpus, cache, tmp_path):
    shard, index = corpus / "dali/sequential.tfrecord", corpus / "dali/sequential.idx"
    records = list(tfr.read_records(shard))
    for dataset in (tfr.Dataset(shard), tfr.Dataset(shard, index=[index])):
        assert [dataset[number] for number in range(len(dataset))] == records
    assert not cache.exists()
    assert Path(tfr.build_index(shard, tmp_path, format="dali")[0]).read_bytes() == index.read_bytes()


def sync_flushed(data):
    compressor = zlib.compressobj(wbits=31)
    pieces = (data[at : at + 70_000] for at in range(0, len(data), 70_000))
    return (
        b"".join(compressor.compress(piece) + compressor.flush(zlib.Z_SYNC_FLUSH) for piece in pieces)
        + compressor.flush()
    )


def joined(compress, size):
    return lambda data: b"".join(
        compress(data[at : at + size]) + compress(b"") for at in range(0, len(data), size)
    )


COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "zlib": zlib.compress,
    "stored": lambda data: gzip.compress(data, 0),
    "flushed": sync_flushed,
    "gzip members": joined(gzip.compress, 60_000),
    "zlib streams": joined(zlib.compress, 1_700_000),
}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The bytes and the records of a plain shard of 10 MB, whose records repeat parts of each other."""
    rng, path = np.random.default_rng(1), tmp_path_factory.mktemp("large") / "plain"
    words = [rng.bytes(20).hex().encode() for _ in range(2000)]
    records = [
        b"".join(words[at] for at in rng.integers(2000, size=size)) for size in rng.integers(250, size=2000)
    ]
    with tfr.RecordWriter(path) as writer:
        writer.write_many(records)
    return path.read_bytes(), records


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_seek_points(tmp_path, large, kind):
    data, records = large
    path, stored = tmp_path / "data", COMPRESSORS[kind](data)
    path.write_bytes(stored)
    (index,) = tfr.build_index(path)
    assert os.path.getsize(index) < len(stored) * 0.05
    dataset, picks = tfr.Dataset(path), np.random.default_rng(0).integers(2000, size=300).tolist()
    assert [dataset[number] for number in range(0, 2000, 37)] == records[::37]
    assert dataset.get_batch(picks) == [records[number] for number in picks]
    assert list(dataset) == records
    assert dataset.locate(1500) == (str(path), 1500, offsets(records)[1500])
    # The start of the file is not even looked at on the way to a late record.
    with open(path, "r+b") as file:
        file.write(bytes(len(stored) // 2))
    assert list(dataset.select(range(1400, 2000))) == records[1400:]
    with pytest.raises(tfr.CorruptData):
        dataset[3]


def test_a_damaged_window_names_the_index(tmp_path, large):
    (tmp_path / "data").write_bytes(gzip.compress(large[0], 1))
    index = Path(tfr.build_index(tmp_path / "data")[0])
    index.write_bytes(flip(index.read_bytes(), index.stat().st_size - 100))
    with pytest.raises(tfr.InvalidIndex, match="the index is damaged") as caught:
        tfr.Dataset(tmp_path / "data")[-1]
    assert caught.value.path == str(index)


RANK = """
import os, sys, time, tfrecord_rs as tfr
from tfrecord_rs._index import lookup
save = lookup.save_index
def counted(name, *rest):
    save(name, *rest)
    print("built", flush=True)
def stuck(hidden, name):
    os.truncate(hidden, 20)
    print("stuck", flush=True)
    time.sleep(100)
lookup.save_index = counted
if sys.argv[2] == "victim":
    os.replace = stuck
dataset = tfr.Dataset(sys.argv[1], {"id": tfr.Fixed("int64")})
assert dataset.get_batch(range(len(dataset)))["id"].tolist() == list(range(3000))
"""


@needs.linux
def test_eight_ranks_share_the_work_and_one_is_killed(tmp_path, cache):
    paths = write_ids(tmp_path, [100] * 30)
    tmp_path.chmod(0o555)

    def start(role):
        return subprocess.Popen(
            [sys.executable, "-c", RANK, tmp_path, role], stdout=subprocess.PIPE, text=True
        )

    with start("victim") as victim:
        assert victim.stdout.readline() == "stuck\n"
        ranks = [start("rank") for _ in range(7)]
        while len(cached(cache)) < 22:
            time.sleep(0.05)
        # The rest wait for the eight shards that the victim has locked.
        assert all(rank.poll() is None for rank in ranks)
        victim.send_signal(signal.SIGKILL)
    assert sum(rank.communicate(timeout=60)[0].count("built") for rank in ranks) == 30
    assert [rank.returncode for rank in ranks] == [0] * 7
    assert sorted(map(str, tmp_path.iterdir())) == sorted(paths)


@needs.linux
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_an_index_of_six_bytes_a_record(tmp_path, method):
    count = 4_000_000
    (tmp_path / "data").write_bytes(frame(b"x") * count)
    assert os.path.getsize(tfr.build_index(tmp_path / "data")[0]) < 3.01 * count
    (tmp_path / "job.py").write_text("""
import multiprocessing, re, sys
from tfrecord_rs import Dataset
def memory(*names):
    text = open("/proc/self/smaps_rollup").read()
    return sum(int(re.search(name + r":\\s+(\\d+)", text)[1]) for name in names) * 1024
def touch(dataset):
    assert all(dataset[number] == b"x" for number in range(0, len(dataset), 500))
def work(dataset):
    before = memory("Private_Dirty")
    touch(dataset)
    print(memory("Private_Dirty") - before)
if __name__ == "__main__":
    before = memory("Rss")
    touch(dataset := Dataset("data"))
    print(memory("Rss") - before, flush=True)
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=work, args=(dataset,))
    worker.start()
    worker.join()
""")
    output = subprocess.check_output([sys.executable, "job.py", method], cwd=tmp_path, text=True)
    parent, worker = map(int, output.split())
    assert 5 * count < parent < 8 * count
    assert worker < count


@needs.linux
def test_thousands_of_shards_with_few_descriptors(tmp_path):
    write_ids(tmp_path, [2] * 1500, ["none"] * 9 + ["gzip"])
    code = """
    import resource
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    dataset = tfr.Dataset(sys.argv[1], {"id": tfr.Fixed("int64")})
    assert [dataset[number]["id"] for number in range(3000)] == list(range(3000))
    for shuffle in ("full", "blocks"):
        batches = tfr.Loader(dataset, batch_size=64, shuffle=shuffle)
        assert sorted(number for batch in batches for number in batch["id"]) == list(range(3000))
    """
    python(code, tmp_path)


@pytest.mark.parametrize("suffix", [".idx", ".index", ".tfindex"])
def test_a_text_index_under_the_shards_whole_name(tmp_path, cache, suffix):
    path = put(tmp_path / "a.tfrecord-00000-of-00001", [b"one", b"three"])
    Path(path + suffix).write_text("0 19\n19 21\n")
    assert (tfr.Dataset(path)[1], cache.exists()) == (b"three", False)


@pytest.mark.parametrize("codec", ["gzip", "zstd", "snappy"])
def test_an_index_cannot_promise_more_than_its_shard_holds(tmp_path, caplog, codec):
    with tfr.RecordWriter(tmp_path / "f", compression=codec, index=True) as writer:
        writer.write(b"one")
    data = (tmp_path / "f.tfrindex").read_bytes()
    summary, _, *rest = tfr.decode_records(data[12:])
    summary = summary[:32] + struct.pack("<Q", 2**42 + 16) + summary[40:]
    (tmp_path / "f.tfrindex").write_bytes(data[:12] + frame(summary, b"\x80" * 6 + b"\x01", *rest))
    assert tfr.Dataset(tmp_path / "f")[0] == b"one"
    assert "the index is damaged" in caplog.text
