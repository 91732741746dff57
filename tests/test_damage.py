"""Damage gives exactly the intact records, and then the right error."""

import bisect
import gzip
import io
import pickle
import random
import tarfile
import zlib

import needs
import pytest
from reference import COMPRESS, flip, frame, header, offsets, put, random_records, until_error

import tfrecord_rs as tfr

RECORDS = [b"first", b"", b"x" * 40, frame(b"nested"), b"last"]
DATA = frame(*RECORDS)
STARTS = offsets(RECORDS)


def outcome(path, data, **options):
    path.write_bytes(data)
    records, error = until_error(tfr.read_records(path, **options))
    report = tfr.scan(path, **options)
    assert report.records == len(records)
    assert [str(damage.error) for damage in report.damage] == ([str(error)] if error else [])
    if error:
        assert (error.path, error.record, error.offset) == (str(path), len(records), offsets(records)[-1])
    return records, error


@pytest.mark.parametrize("size", [None, 1, 13])
def test_cut_at_every_byte(tmp_path, size):
    for cut in range(len(DATA) + 1):
        records, error = outcome(tmp_path / "f", DATA[:cut], buffer_size=size)
        assert records == RECORDS[: bisect.bisect(STARTS, cut) - 1]
        assert error is None if cut in STARTS else type(error) is tfr.UnexpectedEof


@pytest.mark.parametrize("size", [None, 13])
def test_flipped_at_every_bit(tmp_path, size):
    for at in range(len(DATA)):
        index = bisect.bisect(STARTS, at) - 1
        for bit in range(8):
            records, error = outcome(tmp_path / "f", flip(DATA, at, bit), buffer_size=size)
            assert (records, type(error)) == (RECORDS[:index], tfr.ChecksumMismatch)
            assert error.part == ("length" if at - STARTS[index] < 12 else "data")


@pytest.mark.parametrize(("codec", "wbits"), [("gzip", 31), ("zlib", 15)])
def test_compressed_and_cut_at_every_byte(tmp_path, codec, wbits):
    data = COMPRESS[codec](DATA)
    for cut in range(1, len(data)):
        records, error = outcome(tmp_path / "f", data[:cut])
        inflated = len(zlib.decompressobj(wbits).decompress(data[:cut]))
        assert (records, type(error)) == (RECORDS[: bisect.bisect(STARTS, inflated) - 1], tfr.UnexpectedEof)


@pytest.mark.parametrize("codec", ["gzip", "zlib"])
def test_compressed_and_flipped_at_every_bit(tmp_path, codec):
    data = COMPRESS[codec](DATA)
    for at in range(len(data)):
        for bit in range(8):
            records, error = outcome(tmp_path / "f", flip(data, at, bit))
            assert records == RECORDS[: len(records)]
            # Some bits, such as those of gzip's timestamp, mean nothing.
            assert isinstance(error, tfr.CorruptData) or (error is None and records == RECORDS)
            if at >= len(data) - 4:
                assert (records, type(error)) == (RECORDS, tfr.DecompressionError)


@pytest.mark.parametrize("junk", [b"\0", b"junk", bytes(512)])
def test_junk_after_a_compressed_stream(tmp_path, junk):
    records, error = outcome(tmp_path / "f", gzip.compress(DATA) + junk)
    assert records == RECORDS
    assert isinstance(error, tfr.CorruptData)


@pytest.mark.parametrize("lead", [0, 1, 8, 11, 12, 13, 60, 113, 115], ids="record starts {} before".format)
def test_damage_on_a_chunk_boundary(tmp_path, lead):
    boundary = 3 << 20
    before = random_records(3000, 2000)
    before.append(bytes(boundary - lead - offsets(before)[-1] - 16))
    want = [*before, random.Random(0).randbytes(100), *random_records(1000, 2000, 1)]
    data, starts = b"".join(map(tfr.encode_record, want)), offsets(want)
    for at in (boundary - 1, boundary, boundary + 1):
        intact = want[: bisect.bisect(starts, at) - 1]
        records, error = outcome(tmp_path / "f", flip(data, at), threads=3)
        assert (records == intact, type(error)) == (True, tfr.ChecksumMismatch)
        records, error = outcome(tmp_path / "f", data[:at], threads=3)
        assert records == intact
        assert error is None if at in starts else type(error) is tfr.UnexpectedEof


@pytest.mark.parametrize("width", [1, 2])
def test_after_an_error_comes_the_next_file(tmp_path, width):
    (tmp_path / "a").write_bytes(flip(frame(b"a0", b"a1", b"a2"), 31))
    reader = tfr.read_records([tmp_path / "a", put(tmp_path / "b", [b"b0", b"b1"])], interleave=width)
    before, error = until_error(reader)
    state = reader.state_dict()
    after = list(reader)
    assert (before + after, error.record) == ([b"a0", b"b0", b"b1"], 1)
    reader.load_state_dict(state)
    assert list(reader) == after


@pytest.mark.parametrize("codec", COMPRESS)
def test_a_lying_length(tmp_path, codec):
    data = COMPRESS[codec](frame(b"a") + header(2**60) + b"more")
    records, error = outcome(tmp_path / "f", data)
    assert (records, type(error)) == ([b"a"], tfr.RecordTooLarge)
    assert "max_record_size" in str(error)
    assert type(outcome(tmp_path / "f", data, max_record_size=2**64)[1]) is tfr.UnexpectedEof


def test_the_size_limit_is_inclusive(tmp_path):
    records, error = outcome(tmp_path / "f", frame(b"four", b"five!"), max_record_size=4)
    assert (records, type(error)) == ([b"four"], tfr.RecordTooLarge)


@pytest.mark.parametrize("size", [1, 11, 12, 16, 4096])
def test_zeros_are_not_an_empty_file(tmp_path, size):
    assert type(outcome(tmp_path / "f", bytes(size))[1]) is (
        tfr.UnexpectedEof if size < 12 else tfr.ChecksumMismatch
    )


def tar():
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a"))
    return out.getvalue()


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html><title>403</title></html>", "HTML"),
        (b'<?xml version="1.0"?><Error><Code>NoSuchKey</Code></Error>', "XML"),
        (b"\x93NUMPY\x01\x00v\x00{'descr': '<f8'}", r"\.npy"),
        (b"PAR1\x15\x04\x15\x10\x15\x14L\x15\x02", "Parquet"),
        (b"id,name\r\n1,a\r\n", "CSV"),
        (b"80;90\n" * 200, "CSV"),
        ("id,name\n1,a\n".encode("utf-16"), "UTF-16 text"),
        (b'\xef\xbb\xbf{"a": 1}\n', "JSON"),
        (b"Not Found", "plain text"),
        (gzip.compress(b"id,name\n1,a\n2,b\n"), "CSV"),
        (gzip.compress(gzip.compress(DATA)), "compressed twice"),
        (tar(), "tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("size", [None, 3])
def test_other_formats_are_named(tmp_path, data, what, size):
    with pytest.raises(tfr.NotTFRecord, match=what):
        raise outcome(tmp_path / "f", data, buffer_size=size)[1]


@needs.posix
def test_messages_say_where_and_what_and_stay_text(tmp_path):
    error = outcome(tmp_path / "a\x1b[2J\n", flip(frame(b"a", b"b"), 29))[1]
    assert str(error) == (
        f"{tmp_path}/a\\u{{1b}}[2J\\n: record 1 at offset 17: the data checksum does not match "
        f"(stored {error.expected:#010x}, computed {error.found:#010x}); "
        "the file is damaged, so fetch or write it again"
    )


def test_errors_pickle_with_their_fields(tmp_path):
    error = outcome(tmp_path / "f", flip(DATA, 13))[1]
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
    assert pickle.loads(pickle.dumps(tfr.scan(tmp_path / "f"))).damage[0].length == len(DATA)


def test_the_error_tree():
    corrupt = [tfr.ChecksumMismatch, tfr.UnexpectedEof, tfr.DecompressionError, tfr.NotTFRecord]
    values = [tfr.ExampleDecodeError, tfr.ExampleEncodeError, tfr.ConversionError, tfr.InvalidArgumentsError]
    for kind in [*corrupt, *values, tfr.RecordTooLarge]:
        error = kind("message")
        assert (str(error), error.path, error.record, error.offset) == ("message", None, None, None)
        assert isinstance(error, tfr.TFRecordError)
        assert not isinstance(error, EOFError | OSError)
        assert isinstance(error, tfr.CorruptData) == (kind in corrupt)
        assert isinstance(error, ValueError) == (kind in values)
