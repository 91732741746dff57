import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import COMPRESS, flip, frame, interleaved, offsets, put, random_records, until_error

import tfrecord_rs as tfr

shard = st.tuples(
    st.sampled_from(["none", "gzip", "zlib", "zstd", "snappy"]), st.lists(st.binary(max_size=200))
)
tuning = st.fixed_dictionaries(
    {"threads": st.integers(1, 4), "buffer_size": st.sampled_from([None, 1, 7, 12, 16, 100, 5000])}
)


def write_shards(folder, shards):
    paths = [folder / str(index) for index in range(len(shards))]
    for path, (codec, records) in zip(paths, shards, strict=True):
        with tfr.RecordWriter(path, compression=codec) as writer:
            writer.write_many(records)
    return paths


@given(st.lists(shard, min_size=1, max_size=5), st.integers(1, 4), st.data())
def test_round_trip_with_skips_and_resumes(tmp_path, shards, width, data):
    paths = write_shards(tmp_path, shards)
    left = interleaved([records for _, records in shards], width)
    reader = tfr.read_records(paths, interleave=width, **data.draw(tuning))
    for action, count in data.draw(st.lists(st.tuples(st.sampled_from(["read", "skip"]), st.integers(0, 8)))):
        if action == "skip":
            reader.skip(count)
        else:
            assert [record for _, record in zip(range(count), reader, strict=False)] == left[:count]
        del left[:count]
        if data.draw(st.booleans()):
            state = json.loads(json.dumps(reader.state_dict()))
            reader = tfr.read_records(paths, interleave=width, **data.draw(tuning))
            reader.load_state_dict(state)
    assert list(reader) == left


@given(st.lists(shard, min_size=1, max_size=5), tuning)
def test_unordered_keeps_each_files_order(tmp_path, shards, options):
    shards = [(codec, [bytes([index]) + r for r in records]) for index, (codec, records) in enumerate(shards)]
    found = list(tfr.read_records(write_shards(tmp_path, shards), ordered=False, **options))
    assert sorted(found, key=lambda record: record[0]) == [r for _, records in shards for r in records]


@pytest.mark.parametrize("codec", ["none", "gzip"])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_large_files_on_threads(tmp_path, codec, threads):
    shards = [
        (codec, random_records(count, longest, count))
        for count, longest in [(20_000, 300), (9, 2 << 20), (0, 0)]
    ]
    paths = write_shards(tmp_path, shards * 2)
    want = [record for _, records in shards * 2 for record in records]
    reader = tfr.read_records(paths, threads=threads)
    # A list of them all shows that no record shares memory with a later one.
    assert list(reader) == want
    reader.load_state_dict(tfr.read_records(paths, threads=threads).skip(15_000).state_dict())
    assert list(reader) == want[15_000:]
    report = tfr.scan(paths, threads=threads)
    assert [file.records for file in report.files] == [20_000, 9, 0] * 2
    assert report.bytes == offsets(want)[-1]


def test_payloads_that_hold_frames_are_not_mistaken_for_records(tmp_path):
    records = [frame(*random_records(40, 30, seed)) for seed in range(50)]
    assert list(tfr.read_records(put(tmp_path / "f", records), threads=4, buffer_size=333)) == records


def test_codecs_go_by_content(tmp_path):
    paths = [
        put(tmp_path / name, [name.encode()], codec)
        for name, codec in [("a.tfrecord", "gzip"), ("b.gz", "none")]
    ]
    assert list(tfr.read_records(paths)) == [b"a.tfrecord", b"b.gz"]


@pytest.mark.parametrize("length", [376, 35_615, 40_056, 559_903])
def test_a_valid_header_outranks_magic(tmp_path, length):
    assert list(tfr.read_records(put(tmp_path / "f", [bytes(length)]))) == [bytes(length)]


@pytest.mark.parametrize(
    ("real", "named", "message"),
    [
        ("zlib", "gzip", "is zlib"),
        ("none", "GZIP", "not compressed"),
        ("gzip", "zlib", "is gzip"),
        ("gzip", "", "gzip-compressed"),
    ],
)
def test_a_wrong_codec_names_the_real_one(tmp_path, real, named, message):
    with pytest.raises(tfr.CorruptData, match=message):
        next(tfr.read_records(put(tmp_path / "f", [b"a"], real), compression=named))


@pytest.mark.parametrize("codec", ["gzip", "zlib"])
def test_joined_streams(tmp_path, codec):
    data = frame(b"one", b"two", b"three")
    (tmp_path / "f").write_bytes(b"".join(map(COMPRESS[codec], [b"", data[:25], b"", data[25:], b""])))
    for size in (None, 1):
        assert list(tfr.read_records(tmp_path / "f", buffer_size=size)) == [b"one", b"two", b"three"]


@pytest.mark.parametrize("codec", COMPRESS)
def test_empty_shards_come_first(tmp_path, codec):
    (tmp_path / "a").touch()
    paths = [tmp_path / "a", put(tmp_path / "b", [], codec), put(tmp_path / "c", [b"x"], codec)]
    assert list(tfr.read_records(paths)) == list(tfr.read_records(paths, compression=codec)) == [b"x"]
    assert [(file.ok, file.records) for file in tfr.scan(paths).files] == [(True, 0), (True, 0), (True, 1)]


def test_verify_false_skips_payload_checksums_only(tmp_path):
    (tmp_path / "f").write_bytes(flip(flip(frame(b"a", b"b"), 12), 17))
    records, error = until_error(tfr.read_records(tmp_path / "f", verify=False))
    assert (records, error.part) == ([b"`"], "length")


def test_skip_verifies(tmp_path):
    (tmp_path / "f").write_bytes(flip(frame(b"a", b"b"), 12))
    with pytest.raises(tfr.ChecksumMismatch):
        tfr.read_records(tmp_path / "f").skip(2)


def test_byte_offsets_inside_a_record_are_damage(tmp_path):
    with pytest.raises(tfr.ChecksumMismatch) as caught:
        next(tfr.read_records(put(tmp_path / "f", [b"abc", b"def"]), byte_offsets=[3]))
    assert caught.value.offset == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compression": "gzp"}, "gzp.*none, gzip, zlib"),
        ({"compression": 2}, "compression must be a name"),
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"interleave": -1}, "interleave"),
        ({"buffer_size": -2}, "buffer_size"),
        ({"byte_offsets": [0, 0]}, "2 offsets for 1 file$"),
        ({"byte_offsets": [-1]}, "byte_offsets"),
        ({"byte_offsets": 5}, "byte_offsets"),
        ({"on_error": "ignore"}, "on_error"),
        ({"max_errors": 1}, "on_error"),
    ],
)
@pytest.mark.parametrize("call", [tfr.read_records, tfr.scan])
def test_wrong_options_fail_at_the_call(tmp_path, call, options, message):
    with pytest.raises(tfr.InvalidArgumentsError, match=message):
        call(put(tmp_path / "f", []), **options)


@pytest.mark.parametrize("size", [0, -1, 2**70])
def test_any_buffer_size_that_tensorflow_takes(tmp_path, size):
    assert list(tfr.read_records(put(tmp_path / "f", [b"a"]), buffer_size=size)) == [b"a"]


def test_a_closed_reader_says_so_and_keeps_its_state(tmp_path):
    path = put(tmp_path / "f", [b"a", b"b"])
    with tfr.read_records(path) as reader:
        next(reader)
    with pytest.raises(ValueError, match="closed"):
        next(reader)
    resumed = tfr.read_records(path)
    resumed.load_state_dict(reader.state_dict())
    assert list(resumed) == [b"b"]


def test_changing_directory_does_not_change_the_files(tmp_path, monkeypatch):
    put(tmp_path / "f", [b"here"])
    monkeypatch.chdir(tmp_path)
    reader = tfr.read_records("f")
    monkeypatch.chdir("/")
    assert list(reader) == [b"here"]


class TestState:
    @pytest.fixture
    def paths(self, tmp_path):
        (tmp_path / "old").mkdir()
        return [put(tmp_path / "old" / name, [name.encode(), b"2"]) for name in "ab"]

    def test_data_may_move(self, tmp_path, paths):
        state = tfr.read_records(paths).skip(3).state_dict()
        shutil.move(tmp_path / "old", tmp_path / "new")
        reader = tfr.read_records(tmp_path / "new")
        reader.load_state_dict(state)
        assert list(reader) == [b"2"]

    def test_stays_small(self, paths):
        assert len(json.dumps(tfr.read_records(paths * 2000).skip(7).state_dict())) < 400

    def test_is_refused_for_other_files_or_options(self, tmp_path, paths):
        state = tfr.read_records(paths).skip(1).state_dict()
        for source, options in [
            (paths[::-1], {}),
            (paths[:1], {}),
            ([paths[0], put(tmp_path / "b", [b"longer"])], {}),
            (paths, {"interleave": 2}),
            (paths, {"byte_offsets": [0, 17]}),
            (paths, {"ordered": False}),
        ]:
            with pytest.raises(tfr.InvalidArgumentsError):
                tfr.read_records(source, **options).load_state_dict(state)

    @pytest.mark.parametrize(
        "change",
        [
            {"version": 2},
            {"format": "x"},
            {"turn": 1},
            {"turn": -1},
            {"next_file": 9},
            {"open": []},
            {"open": [{}]},
            {"errors": "0"},
        ],
    )
    def test_a_damaged_one_is_refused_and_changes_nothing(self, paths, change):
        reader = tfr.read_records(paths).skip(1)
        with pytest.raises(tfr.InvalidArgumentsError):
            reader.load_state_dict(reader.state_dict() | change)
        assert list(reader) == [b"2", b"b", b"2"]

    def test_stays_at_a_failure_to_read(self, paths):
        reader = tfr.read_records(paths, threads=1)
        os.rename(paths[1], paths[1] + "~")
        records, error = until_error(reader)
        assert (records, type(error), error.filename) == ([b"a", b"2"], FileNotFoundError, paths[1])
        os.rename(paths[1] + "~", paths[1])
        reader.load_state_dict(reader.state_dict())
        assert list(reader) == [b"b", b"2"]


def test_scan_reports_progress(tmp_path):
    paths = [put(tmp_path / codec, [b"abc"] * 100, codec) for codec in COMPRESS]
    calls = []
    tfr.scan(paths, progress=lambda *call: calls.append(call))
    total = sum(map(os.path.getsize, paths))
    assert calls == sorted(calls)
    assert calls[-1] == (total, total)


def test_a_version_1_state_loads(tmp_path):
    paths = [put(tmp_path / name, [name.encode() + b"%d" % n for n in range(3)]) for name in "abc"]
    state = {
        "format": "tfrecord_rs.reader",
        "version": 1,
        "files": {"count": 3, "digest": "7faf6bf073e9df2c896c9c7a82409b46"},
        "interleave": 2,
        "byte_offsets": None,
        "open": [{"file": 0, "record": 2, "offset": 36}, {"file": 1, "record": 1, "offset": 18}],
        "turn": 1,
        "next_file": 2,
        "errors": 0,
    }
    reader = tfr.read_records(paths, interleave=2)
    reader.load_state_dict(state)
    assert list(reader) == [b"b1", b"a2", b"b2", b"c0", b"c1", b"c2"]


def test_rewinding_lists_a_loss_once(tmp_path):
    (tmp_path / "f").write_bytes(flip(frame(b"a", b"b"), 12))
    reader = tfr.read_records(tmp_path / "f", on_error="skip")
    start = reader.state_dict()
    for _ in range(2):
        reader.load_state_dict(start)
        with pytest.warns(tfr.TFRecordWarning):
            assert (list(reader), len(reader.damage)) == ([b"b"], 1)


def test_options_are_checked_before_any_work(tmp_path, cache):
    path = put(tmp_path / "f", [b"a"])
    with pytest.raises(TypeError, match="unexpected keyword argument 'thread'"):
        tfr.read_records(path, thread=2)
    with pytest.raises(tfr.InvalidArgumentsError, match="gzip"):
        tfr.Dataset(path, compression="gzp")
    assert not cache.exists()
    with tfr.RecordWriter(tmp_path / "f.gz", compression=None) as writer:
        writer.write(b"a")
    assert (tmp_path / "f.gz").read_bytes() == frame(b"a")
