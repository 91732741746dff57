"""The `tfrecord` command as a whole process: `head` and `scan` on 10 GB, and `convert` both ways.

    python benches/command.py [FOLDER]

It needs pyarrow, Linux, 11 GB of disk in FOLDER or the temporary folder, and as much memory to cache it.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from workloads import write_table

import tfrecord_rs as tfr

COMMAND = [sys.executable, "-m", "tfrecord_rs"]
COPIES = 100
BY_PYARROW = """
import sys, pyarrow.json, tfrecord_rs
with tfrecord_rs.RecordWriter(sys.argv[2]) as writer:
    writer.write_batch(pyarrow.json.read_json(sys.argv[1]))
"""


def measure(*command: str) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    # A child's peak starts from its parent's, so a small process goes in between.
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = subprocess.check_output([sys.executable, "-I", "-S", "-c", watcher, *command]).split()
    return float(seconds), int(peak) / 1000


def write_json_lines(path: str, rows: int) -> None:
    """Each line has an id, a category, a price, some words and twelve tokens."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshr", k=rng.randrange(2, 9))) for _ in range(5000)]
    with open(path, "w") as file:
        for number in range(rows):
            row = {
                "id": number,
                "city": rng.choice(["Oslo", "Lima", "Zürich"]),
                "price": rng.randrange(10_000) / 100,
                "text": " ".join(rng.choices(words, k=rng.randrange(30))),
                "tokens": rng.choices(range(50_000), k=12),
            }
            file.write(json.dumps(row) + "\n")


def main(folder: str) -> None:
    small, large = f"{folder}/small", f"{folder}/large"
    write_table(small, 117_000, 40)
    with open(large, "wb") as copies:
        for _ in range(COPIES):
            with open(small, "rb") as file:
                shutil.copyfileobj(file, copies)
        os.fsync(copies.fileno())
    print(f"one plain shard of {os.path.getsize(large) / 1e9:.1f} GB")
    print(f"head: {statistics.median(measure(*COMMAND, 'head', large)[0] for _ in range(7)):.2f} s")

    library = [
        sys.executable,
        "-c",
        "import sys, tfrecord_rs; assert tfrecord_rs.scan(sys.argv[1]).ok",
        large,
    ]
    rounds = []
    for _ in range(7):
        start = time.perf_counter()
        assert tfr.scan(large).records == 117_000 * COPIES
        call = time.perf_counter() - start
        rounds.append((measure(*COMMAND, "scan", large)[0], measure(*library)[0], call))
    command, script, call = map(statistics.median, zip(*rounds, strict=True))
    print(f"scan: {command:.2f} s; a script with tfr.scan: {script:.2f} s; the call alone: {call:.2f} s")
    os.unlink(large)

    for copies_read in (3, 30):
        seconds, peak = measure(
            *COMMAND, "convert", *[small] * copies_read, "-o", f"{folder}/x.parquet", "--force"
        )
        size = copies_read * os.path.getsize(small) / 1e9
        print(f"convert {size:.1f} GB to Parquet: {seconds:.1f} s, {peak:.0f} MB")

    lines, records = f"{folder}/x.jsonl", f"{folder}/x.tfrecord"
    for rows in (200_000, 2_000_000):
        write_json_lines(lines, rows)
        seconds, peak = measure(*COMMAND, "convert", lines, "-o", records, "--force")
        plain_seconds, plain_peak = measure(sys.executable, "-c", BY_PYARROW, lines, records)
        print(
            f"convert {os.path.getsize(lines) / 1e6:.0f} MB of JSON Lines: {seconds:.1f} s, {peak:.0f} MB; "
            f"pyarrow and write_batch: {plain_seconds:.1f} s, {plain_peak:.0f} MB"
        )
    seconds, peak = measure(*COMMAND, "convert", *[records] * 5, "-o", f"{folder}/x.parquet", "--force")
    size = 5 * os.path.getsize(records) / 1e9
    print(f"convert {size:.1f} GB of those records to Parquet: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        main(scratch)
