"""Write shards, verify them on all cores, read them back, and see what a flipped bit does."""

import tempfile
import time
from pathlib import Path

import tfrecord_rs as tfr

RECORDS = 1_000_000

with tempfile.TemporaryDirectory() as folder:
    start = time.perf_counter()
    with tfr.ShardedWriter(Path(folder, "train"), shards=4) as writer:
        writer.write_many(b"%0200d" % number for number in range(RECORDS))
    print(f"wrote {RECORDS:,} records to {len(writer.paths)} shards in {time.perf_counter() - start:.2f} s")

    start = time.perf_counter()
    report = tfr.scan(folder)
    print(f"verified {report.bytes / 1e6:.0f} MB in {time.perf_counter() - start:.3f} s: {report}")

    start = time.perf_counter()
    count = sum(1 for _ in tfr.read_records(Path(folder, "train@4.tfrecord")))
    print(f"read {count:,} records back in {time.perf_counter() - start:.2f} s")

    with open(writer.paths[2], "r+b") as shard:
        shard.seek(1_000_000)
        shard.write(b"1")
    print("after flipping one bit:", tfr.scan(folder).damage[0].error)
