"""An intact file is read in its own codec, whatever it holds and whoever compressed it."""

import bz2
import gzip
import io
import lzma
import random
import struct
import zlib

import cramjam
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_codecs import hadoop_snappy, snappy

import tfrecord_rs as tfr

LEVELS = {"gzip": (0, 9), "zlib": (0, 9), "zstd": (-7, 19), "bzip2": (1, 9), "xz": (0, 3)}
PAYLOADS = {
    "noise": lambda rng, size: rng.randbytes(size),
    "zeros": lambda _, size: bytes(size),
    "text": lambda rng, size: rng.randbytes(size // 2).hex().encode(),
    "frames": lambda rng, size: tfr.encode_record(rng.randbytes(size)),
    "streams": lambda rng, size: zlib.compress(tfr.encode_record(rng.randbytes(size))),
}


def deflate(data, level, rng, container):
    strategy = rng.choice([zlib.Z_DEFAULT_STRATEGY, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED])
    stream = zlib.compressobj(
        level, zlib.DEFLATED, rng.randint(9, 15) + container, rng.randint(1, 9), strategy
    )
    cut = rng.choice([0, 5, 12, len(data)])
    return (
        stream.compress(data[:cut])
        + stream.flush(zlib.Z_SYNC_FLUSH)
        + stream.compress(data[cut:])
        + stream.flush()
    )


OTHER_WRITERS = {
    "none": [lambda data, *_: data],
    "gzip": [lambda data, level, _: gzip.compress(data, level), lambda *given: deflate(*given, 16)],
    "zlib": [lambda data, level, _: zlib.compress(data, level), lambda *given: deflate(*given, 0)],
    "zstd": [
        lambda data, level, _: bytes(cramjam.zstd.compress(data, level)),
        lambda data, level, _: pa.Codec("zstd", level).compress(data, asbytes=True),
    ],
    "bzip2": [lambda data, level, _: bz2.compress(data, level)],
    "xz": [lambda data, level, _: lzma.compress(data, preset=level)],
    "snappy": [lambda data, _, rng: snappy(data, rng.choice([20, 1000, 1 << 18]))],
    "hadoop-snappy": [lambda data, *_: hadoop_snappy(data)],
}


def ours(records, codec, level):
    with tfr.RecordWriter(file := io.BytesIO(), compression=codec, level=level) as writer:
        writer.write_many(records)
    return file.getvalue()


@pytest.mark.parametrize("codec", OTHER_WRITERS)
@settings(max_examples=max(settings.default.max_examples, 250))
@given(
    st.sampled_from(list(PAYLOADS)), st.integers(1, 4), st.sampled_from([30, 1000, 30_000]), st.integers(0)
)
@example("noise", 2, 1000, 0)
def test_every_level_and_kind_of_payload(codec, payload, count, longest, seed):
    rng = random.Random(seed)
    records = [PAYLOADS[payload](rng, rng.randint(0, longest)) for _ in range(count)]
    level = rng.randint(*LEVELS[codec]) if codec in LEVELS else None
    framed = b"".join(map(tfr.encode_record, records))
    for data in [ours(records, codec, level), *(write(framed, level, rng) for write in OTHER_WRITERS[codec])]:
        assert tfr.scan(io.BytesIO(data)).files[0].codec == codec
        assert list(tfr.read_records(io.BytesIO(data), buffer_size=rng.choice([None, 7]))) == records
        assert list(tfr.read_records(io.BytesIO(data), compression=codec)) == records


@pytest.mark.parametrize(("codec", "sizes"), [("zlib", range(10_000, 30_000, 67)), ("zstd", range(1, 2000))])
def test_stored_blocks_that_also_read_as_snappy(codec, sizes):
    """The length of a stored block can pass for the tag of a Snappy literal."""
    noise = random.Random(0).randbytes(30_000)
    for size in sizes:
        records = [noise[:size], noise[-size:]]
        framed = b"".join(map(tfr.encode_record, records))
        data = zlib.compress(framed) if codec == "zlib" else ours(records, codec, None)
        assert list(tfr.read_records(io.BytesIO(data))) == records


@pytest.mark.parametrize("codec", ["brotli", "lz4_raw"])
def test_an_unknown_codec_is_allowed_for(codec):
    framed = b"".join(tfr.encode_record(b"%d" % number) for number in range(300))
    data = pa.compress(framed, codec, asbytes=True)
    data = data if codec == "brotli" else struct.pack(">II", len(framed), len(data)) + data
    with pytest.raises(tfr.CorruptData, match="codec"):
        next(tfr.read_records(io.BytesIO(data)))
