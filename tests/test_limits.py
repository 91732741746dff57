"""Sizes and counts at which other readers break, and the memory that they take."""

import os
import struct

import needs
import pytest
from reference import WORKERS, frame, header, put, python

import tfrecord_rs as tfr

PEAK = "print(next(int(line.split()[1]) >> 10 for line in open('/proc/self/status') if 'VmHWM' in line))"


def write_zero_records(path, sizes, last=b""):
    """A sparse file, so that gigabytes cost no disk."""
    checksums = {size: struct.pack("<I", tfr.masked_crc32c(bytes(size))) for size in set(sizes)}
    with open(path, "wb") as file:
        for size in sizes:
            file.write(header(size))
            file.seek(size, os.SEEK_CUR)
            file.write(checksums[size])
        file.write(last)


def test_a_record_above_2_gib_and_one_past_4_gib(tmp_path):
    size = 2**31 + 5
    write_zero_records(tmp_path / "f", [size, size], frame(b"last") + b"cut")
    with pytest.raises(tfr.RecordTooLarge):
        next(tfr.read_records(tmp_path / "f"))
    reader = tfr.read_records(tmp_path / "f", max_record_size=2**32)
    assert len(next(reader)) == size
    assert next(reader.skip(1)) == b"last"
    with pytest.raises(tfr.UnexpectedEof) as caught:
        next(reader)
    assert caught.value.offset == 2 * (size + 16) + 20


@needs.linux
@pytest.mark.parametrize("gigabytes", [0.8, 8])
@pytest.mark.parametrize("threads", [2, 8, 32])
def test_memory_does_not_follow_the_data(tmp_path, gigabytes, threads):
    write_zero_records(tmp_path / "f", [100_000] * 1000)
    code = f"""
        files = [sys.argv[1]] * {round(gigabytes * 10)}
        print(sum(1 for _ in tfr.read_records(files, threads={threads})))
        print(tfr.scan(files, threads={threads}).records)
        {PEAK}"""
    read, scanned, megabytes = map(int, python(code, tmp_path / "f").stdout.split())
    assert read == scanned == gigabytes * 10_000
    assert megabytes < 128 + 4 * max(threads - 8, 0)


@needs.linux
def test_a_slow_consumer_holds_up_the_threads(tmp_path):
    with tfr.RecordWriter(tmp_path / "f.gz", level=1) as writer:
        writer.write_many([bytes(1000)] * 300_000)
    code = f"""
        import time
        reader = tfr.read_records([sys.argv[1]] * 20, threads=8)
        for _ in range(5):
            next(reader.skip(2000))
            time.sleep(0.2)
        {PEAK}"""
    assert int(python(code, tmp_path / "f.gz").stdout) < 128


@needs.linux
def test_thousands_of_shards_under_64_descriptors(tmp_path):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        records = [b"%05d" % n * 2000 for n in range(6000)]
        for suffix in (".tfrecord", ".gz"):
            with tfr.ShardedWriter(sys.argv[1], shards=2000, suffix=suffix) as writer:
                writer.write_many(records)
            assert list(tfr.read_records(writer.paths, interleave=2000, buffer_size=5000)) == records
            assert sorted(tfr.read_records(writer.paths)) == records
            print(tfr.scan(writer.paths, threads=8).records)"""
    assert python(code, tmp_path / "t").stdout.split() == ["6000", "6000"]


@needs.linux
def test_threads_start_lazily_and_stop(tmp_path):
    write_zero_records(tmp_path / "large", [100_000] * 1000)
    code = """
        import time
        def running():
            time.sleep(0.05)
            return len(workers())
        small = tfr.read_records(sys.argv[1], threads=4).skip(1)
        large = tfr.read_records(sys.argv[2], threads=2)
        print(running(), large.skip(100) and running(), large.close() or running())
        large = tfr.read_records(sys.argv[2], threads=2).skip(100)
        del large
        print(running())"""
    done = python(code, put(tmp_path / "small", [b"a", b"b"]), tmp_path / "large", prelude=WORKERS)
    assert done.stdout.split() == ["0", "1", "0", "0"]


@needs.linux
@pytest.mark.parametrize("copies", [4, 40])
def test_decoding_memory_does_not_follow_the_data(tmp_path, copies):
    import numpy as np

    with tfr.RecordWriter(tmp_path / "f") as writer:
        writer.write_batch({"tokens": np.full((10_000, 2048), 300), "text": [bytes(1000)] * 10_000})
    code = f"""
        files = [sys.argv[1]] * {copies}
        print(sum(len(batch["tokens"]) for batch in tfr.read_batches(files, batch_size=256, threads=2)))
        print(sum(map(len, tfr.read_arrow(files, batch_size=256, threads=2))))
        {PEAK}"""
    *rows, megabytes = map(int, python(code, tmp_path / "f").stdout.split())
    assert rows == [10_000 * copies] * 2
    assert megabytes < 128
