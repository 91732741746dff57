"""Every codec, as other libraries write it."""

import bz2
import lzma
import struct

import cramjam
import pytest
from reference import COMPRESS, flip, frame, random_records, until_error

import tfrecord_rs as tfr


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def snappy(data, size=1000):
    blocks = (bytes(cramjam.snappy.compress_raw(piece)) for piece in pieces(data, size))
    return b"".join(struct.pack(">I", len(block)) + block for block in blocks)


def hadoop_snappy(data):
    return b"".join(struct.pack(">I", len(group)) + snappy(group) for group in pieces(data, 2500) or [b""])


CODECS = COMPRESS | {
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "snappy": snappy,
    "hadoop-snappy": hadoop_snappy,
}
RECORDS = [record * 2 for record in random_records(60, 100)]
DATA = frame(*RECORDS)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("size", [None, 1, 100])
def test_detected_and_joined(tmp_path, codec, size):
    (tmp_path / "f").write_bytes(b"".join(map(CODECS[codec], [DATA[:3000], b"", DATA[3000:], b""])))
    assert list(tfr.read_records(tmp_path / "f", buffer_size=size)) == RECORDS
    assert list(tfr.read_records(tmp_path / "f", compression=codec.upper()).skip(50)) == RECORDS[50:]
    assert tfr.scan(tmp_path / "f").files[0].codec == codec
    for other in set(CODECS) - {codec, "none"}:
        with pytest.raises(tfr.DecompressionError, match=f'the file is .*"?{codec}'):
            next(tfr.read_records(tmp_path / "f", compression=other))


@pytest.mark.parametrize("codec", ["zstd", "bzip2", "xz"])
def test_empty_streams(tmp_path, codec):
    (tmp_path / "f").write_bytes(CODECS[codec](b""))
    assert list(tfr.read_records(tmp_path / "f")) == []


def test_what_formats_allow_between_streams(tmp_path):
    (tmp_path / "xz").write_bytes(lzma.compress(DATA) + bytes(8) + lzma.compress(DATA) + bytes(4))
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"
    (tmp_path / "zstd").write_bytes((skippable + CODECS["zstd"](DATA)) * 2)
    assert list(tfr.read_records(tmp_path)) == RECORDS * 4


def test_a_snappy_block_too_large_for_tensorflow(tmp_path):
    (tmp_path / "f").write_bytes(snappy(DATA * 200, 2**30))
    assert list(tfr.read_records(tmp_path / "f")) == RECORDS * 200


@pytest.mark.parametrize("codec", ["zstd", "bzip2", "xz", "snappy", "hadoop-snappy"])
def test_cut_and_flipped(tmp_path, codec):
    records = RECORDS[:6]
    data = CODECS[codec](frame(*records))
    for at in range(1, len(data)):
        (tmp_path / "f").write_bytes(data[:at])
        found, error = until_error(tfr.read_records(tmp_path / "f"))
        # Snappy has no magic, so its first few bytes could be a damaged plain file's.
        assert isinstance(error, tfr.UnexpectedEof if at > 30 else tfr.CorruptData)
        assert found == records[: len(found)]
        (tmp_path / "f").write_bytes(flip(data, at, at % 8))
        found, error = until_error(tfr.read_records(tmp_path / "f"))
        assert found == records[: len(found)]
        assert isinstance(error, tfr.CorruptData) or (error, found) == (None, records)


def test_our_zstd_is_standard_and_loses_nothing_to_a_bad_trailer(tmp_path):
    with tfr.RecordWriter(tmp_path / "f.zst") as writer:
        writer.write_many(RECORDS * 1000)
    data = (tmp_path / "f.zst").read_bytes()
    assert bytes(cramjam.zstd.decompress(data)) == DATA * 1000
    (tmp_path / "f.zst").write_bytes(flip(data, len(data) - 1))
    found, error = until_error(tfr.read_records(tmp_path / "f.zst"))
    assert (found == RECORDS * 1000, type(error)) == (True, tfr.DecompressionError)


@pytest.mark.parametrize(("name", "library"), [("f.bz2", bz2), ("f.xz", lzma)])
@pytest.mark.parametrize("repeats", [0, 1000])
def test_our_bzip2_and_xz_are_standard(tmp_path, name, library, repeats):
    with tfr.RecordWriter(tmp_path / name, level=1) as writer:
        writer.write_many(RECORDS * repeats)
    with library.open(tmp_path / name) as file:
        assert file.read() == DATA * repeats
