"""TensorFlow reads what we write, and we read what it writes, in its order."""

import random

import pytest
from reference import put, random_records

import tfrecord_rs as tfr

CODECS = {"none": "", "gzip": "GZIP", "zlib": "ZLIB", "snappy": "SNAPPY"}
RECORDS = [*random_records(300, 3000), b"", b"abc" * 400_000, random.Random(1).randbytes(700_000), b"end"]


def tf_read(tf, paths, codec="none", **options):
    return list(tf.data.TFRecordDataset(paths, CODECS[codec], **options).as_numpy_iterator())


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("records", [RECORDS, []], ids=["full", "empty"])
def test_it_reads_ours(tf, tmp_path, codec, records):
    with tfr.RecordWriter(tmp_path / "file", compression=codec, threads=3) as writer:
        writer.write_many(records[:100])
        writer.flush()
        writer.write_many(records[100:])
    assert tf_read(tf, str(tmp_path / "file"), codec) == records


@pytest.mark.parametrize("codec", CODECS)
def test_it_reads_what_we_append(tf, tmp_path, codec):
    for part in (RECORDS[:5], [], RECORDS[5:200], RECORDS[200:]):
        with tfr.RecordWriter(tmp_path / "file", compression=codec, append=True) as writer:
            writer.write_many(part)
    assert tf_read(tf, str(tmp_path / "file"), codec) == RECORDS
    assert list(tfr.read_records(tmp_path / "file")) == RECORDS


@pytest.mark.parametrize("codec", CODECS)
def test_we_read_its(tf, tmp_path, codec):
    path = str(tmp_path / "file")
    dataset = tf.data.Dataset.from_tensor_slices(tf.constant(RECORDS))
    tf.data.experimental.TFRecordWriter(path, CODECS[codec]).write(dataset)
    assert list(tfr.read_records(path)) == RECORDS
    assert list(tfr.read_records(path, compression=CODECS[codec])) == RECORDS
    assert tfr.scan(path).files[0].codec == codec


@pytest.mark.parametrize("seed", range(12))
def test_interleave_has_its_order(tf, tmp_path, seed):
    rng = random.Random(seed)
    files = [
        [b"%d.%d" % (file, n) for n in range(rng.choice([0, 1, 2, 5, 30]))]
        for file in range(rng.randint(1, 9))
    ]
    paths = [put(tmp_path / str(index), records) for index, records in enumerate(files)]
    for width in (1, 2, 3, 12):
        ours = list(tfr.read_records(paths, interleave=width, buffer_size=50))
        assert ours == tf_read(tf, paths, num_parallel_reads=width)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_byte_offsets_mean_the_same(tf, tmp_path, codec):
    paths = [put(tmp_path / name, [b"first", b"second", b"third"], codec) for name in "abcd"]
    starts = [21, 0, 64, 1000]

    def dataset(_):
        op = tf.raw_ops.TFRecordDatasetV2(
            filenames=paths, compression_type=CODECS[codec], buffer_size=0, byte_offsets=starts
        )
        return tf.data.experimental.from_variant(op, tf.TensorSpec([], tf.string))

    theirs = list(tf.data.Dataset.range(1).flat_map(dataset).as_numpy_iterator())
    assert list(tfr.read_records(paths, byte_offsets=starts)) == theirs
    assert len(theirs) == 5
