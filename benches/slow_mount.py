"""Reading from a simulated network file system, as a multiple of one thread that does nothing but read.

    python benches/slow_mount.py

It needs Linux and a C compiler. `slow_mount.c` makes each read wait, so no real network is used.
"""

import os
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best_rates

import tfrecord_rs as tfr

RECORDS, RECORD_BYTES, THREADS = 1 << 17, 4000, 32
# For each set: its shards, their suffix, and how many of the 256 values its bytes take.
SETS = {
    "128 plain files": (128, ".tfrecord", 256),
    "one plain file": (1, ".tfrecord", 256),
    "16 gzip files of noise": (16, ".gz", 256),
    "16 gzip files that compress": (16, ".gz", 64),
}


def write(folder: Path, shards: int, suffix: str, values: int) -> list[str]:
    rng = np.random.default_rng(0)
    with tfr.ShardedWriter(folder / "part", shards=shards, suffix=suffix, index=True) as writer:
        writer.write_many(
            rng.integers(values, size=RECORD_BYTES, dtype=np.uint8).tobytes() for _ in range(RECORDS)
        )
    for path in writer.paths:
        os.chmod(path, stat.S_ISVTX | stat.S_IRUSR)
    return writer.paths


def one_reader(paths: list[str]) -> float:
    """Records a second, from the time that 32 reads of half a MiB take, one after another."""
    start = time.perf_counter()
    with open(paths[0], "rb", buffering=0) as file:
        size = sum(len(os.pread(file.fileno(), 1 << 19, at % 4 << 19)) for at in range(32))
    seconds = time.perf_counter() - start
    assert seconds > 0.3, "the reads are not slowed down"
    return RECORDS * size / sum(map(os.path.getsize, paths)) / seconds


def compare(paths: list[str]) -> str:
    sides = {
        "scan": lambda: tfr.scan(paths, threads=THREADS).records,
        "read_records": lambda: sum(1 for _ in tfr.read_records(paths, threads=THREADS)),
        "Loader, blocks": lambda: sum(
            map(len, tfr.Loader(paths, batch_size=256, shuffle="blocks", threads=THREADS))
        ),
    }
    alone, rates = one_reader(paths), best_rates(sides, RECORDS, rounds=2)
    return ", ".join(f"{side} {rate / alone:.1f}" for side, rate in rates.items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] != ["preloaded"]:
            library = f"{scratch}/slow_mount.so"
            subprocess.run(
                ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True
            )
            subprocess.run(
                [sys.executable, __file__, "preloaded"], env={**os.environ, "LD_PRELOAD": library}, check=True
            )
        else:
            for number, (name, layout) in enumerate(SETS.items()):
                (folder := Path(scratch, str(number))).mkdir()
                print(f"{name}: {compare(write(folder, *layout))}", flush=True)
