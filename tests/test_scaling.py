"""What lets many threads share the work gives the same results as one thread, within the budget."""

import gzip
import itertools
import os
import time
import zlib

import needs
import numpy as np
import pytest
from reference import WORKERS, frame, python

import tfrecord_rs as tfr

PEAK = "print(next(int(line.split()[1]) >> 10 for line in open('/proc/self/status') if 'VmHWM' in line))"


def write(path, records, **options):
    with tfr.RecordWriter(path, **options) as writer:
        writer.write_many(records)
    return path


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tfr.Ragged):
        return plain(value.values), value.offsets.tolist()
    return value.tolist() if isinstance(value, np.ndarray) else value


def transcript(reader):
    """Each item and each error, in turn."""
    seen = []
    while True:
        try:
            seen.append(plain(next(reader)))
        except tfr.TFRecordError as error:
            seen.append((type(error), str(error)))
        except StopIteration:
            return seen


@pytest.mark.parametrize("place", ["beside", "cache"])
def test_an_indexed_gzip_file_reads_as_without_its_index(tmp_path, place):
    rng, path = np.random.default_rng(0), tmp_path / "a.gz"
    records = [rng.integers(16, size=3000, dtype="u1").tobytes() for _ in range(2000)]
    path.write_bytes(data := gzip.compress(b"".join(map(frame, records)), 1))
    (tfr.build_index if place == "beside" else tfr.Dataset)(path)
    reader = tfr.read_records(path, threads=4).skip(1234)
    resumed = tfr.read_records(path, threads=4)
    resumed.load_state_dict(reader.state_dict())
    assert list(reader) == list(resumed) == records[1234:]

    status = path.stat()
    for at in (len(data) - 5, len(data) // 2):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        expected = transcript(tfr.read_records(path, threads=1))
        assert isinstance(expected[-1], tuple)
        assert transcript(tfr.read_records(path, threads=4)) == expected


@pytest.mark.parametrize("name", ["a.gz", "a.zlib"])
def test_blocks_that_hardly_shrink_are_stored(tmp_path, name):
    rng = np.random.default_rng(0)
    noise = [rng.bytes(4000) for _ in range(200)]
    data = write(tmp_path / name, records := [*noise, *[b"text" * 1000] * 200]).read_bytes()
    assert zlib.decompress(data, 47) == b"".join(map(frame, records))
    assert noise[1] in data
    assert len(data) < 820_000


def test_interleaved_states_resume_from_every_place(tmp_path):
    shards = [[b"%d-%d" % (shard, n) for n in range(count)] for shard, count in enumerate([9, 4, 0, 12, 7])]
    files = [write(tmp_path / str(number), records) for number, records in enumerate(shards)]
    # Reads of a byte give one record at a time, so no two runs are ever woven.
    single, woven = (tfr.read_records(files, interleave=3, buffer_size=size) for size in (1, None))
    for record in single:
        assert (next(woven), woven.state_dict()) == (record, single.state_dict())
    assert list(woven) == []


EPISODE = {
    "id": tfr.Fixed("int32"),
    "note": tfr.Fixed("str", nullable=True),
    "tags": tfr.VarLen("bytes"),
    "steps": tfr.FeatureList(tfr.VarLen("float32")),
}


def episode(number, bulk):
    values = {"id": number, "tags": [b"x"] * (number % 3), "video": bytes([number % 256]) * bulk}
    lists = {"steps": [np.ones(step, "f4") for step in range(number % 4)], "frames": [[b"frame"]]}
    return tfr.encode_example(values | ({"note": "é"} if number % 5 else {}), feature_lists=lists)


def test_slimmed_records_give_the_same_values_errors_and_states(tmp_path):
    records = [episode(number, 40_000) for number in range(60)]
    records[20] = records[20][:-3]
    records[30] = tfr.encode_example({"id": b"text", "video": bytes(40_000)})
    records[40] = tfr.encode_example({"id": 1, "steps": [1.0], "video": bytes(40_000)})
    path = write(tmp_path / "a", records)
    # Both give the same batches, but only a size at which they would fill the budget has them slimmed.
    whole, slimmed = (tfr.read_batches(path, EPISODE, batch_size=size) for size in (60, 10_000))
    assert plain(next(slimmed)) == plain(next(whole))
    assert slimmed.state_dict() == whole.state_dict()
    expected = transcript(whole)
    assert transcript(slimmed) == expected
    assert sum(isinstance(item, tuple) for item in expected) == 3


def test_a_batch_that_is_decoded_in_parts_is_the_same(tmp_path):
    path = write(tmp_path / "a", [episode(number, 1000) for number in range(997)] * 15)
    features = EPISODE | {"video": tfr.Fixed("bytes")}
    whole, parts = (tfr.read_batches(path, features, batch_size=14_000, threads=count) for count in (1, 8))
    assert transcript(parts) == transcript(whole)


@pytest.mark.parametrize(("threads", "longest"), [(4, 40_000), (2, 150_000)])
def test_large_values_that_threads_copy_are_the_same(tmp_path, threads, longest):
    rng = np.random.default_rng(0)
    values = [[rng.bytes(rng.integers(longest)) for _ in range(number % 3)] for number in range(300)]
    records = [tfr.encode_example({"all": some, **({"first": some[0]} if some else {})}) for some in values]
    path, default = write(tmp_path / "a", records), bytes(20_000)
    features = {"all": tfr.VarLen("bytes"), "first": tfr.Fixed("bytes", default=default)}
    reader = tfr.read_batches(path, features, batch_size=32, threads=threads)
    batches = [next(reader), *reader.skip(5)]
    del values[32:37]
    assert [value for batch in batches for value in batch["all"].values] == list(itertools.chain(*values))
    assert [value for batch in batches for value in batch["first"]] == [
        [*some, default][0] for some in values
    ]
    assert list(itertools.chain(*tfr.Loader(path, batch_size=32, shuffle=False, threads=threads))) == records


@needs.linux
@pytest.mark.parametrize(
    "batches",
    [
        "tfr.read_batches(files, features, threads=8)",
        "tfr.Loader(files, features, batch_size=64, threads=8)",
        "tfr.Loader(files, features, batch_size=64, shuffle='blocks', threads=8)",
    ],
)
def test_a_batch_of_labels_does_not_hold_its_videos(tmp_path, batches):
    write(tmp_path / "a", [episode(number, 4 << 20) for number in range(4)], index=True)
    code = f"""
        files, features = [sys.argv[1]] * 16, {{"id": tfr.Fixed("int64")}}
        print(*(batch["id"].sum() for batch in {batches}))
        {PEAK}"""
    total, megabytes = map(int, python(code, tmp_path / "a").stdout.split())
    assert total == 16 * 6
    assert megabytes < 128


@needs.linux
def test_a_window_of_skewed_records_keeps_its_order_and_its_size(tmp_path):
    path = write(tmp_path / "a.gz", [b"x" * 100] * 50_000 + [bytes(1 << 20)] * 200, level=1, index=True)
    code = f"""
        loader = tfr.Loader(sys.argv[1], batch_size=4, shuffle="blocks", shuffle_bytes=8 << 20, threads=2)
        sizes = [len(record) for batch in loader for record in batch]
        print(len(sizes), sum(place for place, size in enumerate(sizes) if size > 100))
        {PEAK}"""
    count, places, megabytes = map(int, python(code, path).stdout.split())
    # The places are those that version 0.1.0 gives.
    assert (count, places) == (50_200, 6_533_865)
    assert megabytes < 128


@needs.linux
def test_repeats_do_not_read_a_zstd_shard_again(tmp_path):
    def bytes_read():
        return int(next(line for line in open("/proc/self/io") if line.startswith("rchar")).split()[1])

    rng = np.random.default_rng(0)
    records = [rng.bytes(500) for _ in range(2000)]
    dataset, picks = tfr.Dataset(write(tmp_path / "a.zst", records)), rng.integers(2000, size=2000)
    loader, before = tfr.Loader(dataset.select(picks), batch_size=100), bytes_read()
    assert sorted(itertools.chain(*loader)) == sorted(records[pick] for pick in picks)
    assert bytes_read() - before < 3 * os.path.getsize(tmp_path / "a.zst")


@needs.linux
@pytest.mark.parametrize("call", ["len(dataset.get_batch(range(4000)))", "tfr.scan(path, threads=2).records"])
def test_short_calls_share_their_threads_but_leave_none_at_a_fork(tmp_path, call):
    code = f"""
        import time
        dataset, seen = tfr.Dataset(path := sys.argv[1], threads=2), set()
        for _ in range(20):
            {call}
            time.sleep(0.01)
            seen |= workers()
        if (child := os.fork()) == 0:
            os._exit({call} != 4000)
        print(len(seen), os.waitpid(child, 0)[1], len(workers()), {call})
        time.sleep(1.5)
        print(len(workers()))"""
    path = write(tmp_path / "a", [bytes(500)] * 4000)
    started, *rest = map(int, python(code, path, prelude=WORKERS).stdout.split())
    assert 1 <= started < 5
    assert rest == [0, 0, 4000, 0]


@needs.linux
def test_kept_threads_do_not_escape_a_later_pinning(tmp_path):
    code = """
        tfr.scan(sys.argv[1], threads=2)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        tfr.scan(sys.argv[1], threads=2)
        print([len(os.sched_getaffinity(task)) for task in workers()])"""
    assert python(code, write(tmp_path / "a", [bytes(500)] * 4000), prelude=WORKERS).stdout == "[1]\n"


@needs.linux
@pytest.mark.timeout(20)
def test_closing_does_not_wait_for_a_stalled_read(tmp_path):
    files = [write(tmp_path / name, [bytes(1000)] * 2000) for name in "ab"]
    reader = tfr.read_records(files, threads=2)
    # Opening a pipe waits for a writer, just as a read from a stalled mount waits.
    files[1].unlink()
    os.mkfifo(files[1])
    time.sleep(0.2 * bool(next(reader)))
    reader.close()
    # This fails unless a thread is still waiting there, and it lets that thread go.
    os.close(os.open(files[1], os.O_WRONLY | os.O_NONBLOCK))
    assert reader.state_dict()


def test_new_indexes_list_each_folder_of_the_cache_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TFRECORD_CACHE", str(tmp_path / "cache"))
    files, listed, listdir = [write(tmp_path / str(n), [b"x"]) for n in range(100)], [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    assert len(tfr.Dataset(files)) == 100
    assert 0 < len(listed) == len(set(listed))


def test_reading_needs_no_cache_folder(tmp_path, monkeypatch):
    def homeless(*_, **__):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("TFRECORD_CACHE", raising=False)
    monkeypatch.setattr("platformdirs.user_cache_dir", homeless)
    path = write(tmp_path / "a", [bytes(1000)] * 3000)
    assert len(list(tfr.read_records(path, threads=2))) == tfr.scan(path, threads=2).records == 3000


def test_slow_indexes_open_after_the_main_thread_has_ended(tmp_path):
    code = """
        import threading, time
        isfile, os.path.isfile = os.path.isfile, lambda path: time.sleep(0.02) or isfile(path)
        def count():
            threading.main_thread().join()
            print(len(tfr.Dataset([sys.argv[1]] * 4)))
        threading.Thread(target=count).start()"""
    assert python(code, write(tmp_path / "a", [b"x"], index=True)).stdout.split() == ["4"]


@needs.linux
def test_small_batches_do_not_pin_a_writers_buffers(tmp_path):
    code = f"""
        import numpy as np
        with tfr.RecordWriter(sys.argv[1], threads=2) as writer:
            for _ in range(30_000):
                writer.write_batch({{"x": np.ones((3, 100), "f4")}})
        {PEAK}"""
    assert int(python(code, tmp_path / "a").stdout) < 64
