"""Shuffled access, beside ArrayRecord and Bagz on the same records, and the cost of resuming.

    pip install array-record bagz
    python benches/shuffle.py

The files are in the page cache. Each figure is the best of five turns, taken in rotation.
"""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sized

import bagz
import numpy as np
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from timing import best_rates
from workloads import first_rows, serialize, write_table

import tfrecord_rs as tfr

RECORDS, BATCH = 400_000, 1024

RESUME = """
import re, sys, time, tfrecord_rs as tfr
def memory():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
before, start = memory(), time.perf_counter()
loader = tfr.Loader(sys.argv[1], batch_size=1024, shuffle=sys.argv[2], shuffle_bytes=16 << 20)
opening = time.perf_counter() - start
state = loader.state_dict() | {"legs": [dict(ranks=4, workers=1, batch_size=1024, steps=len(loader) // 8)]}
state["legs"][0]["drop_remainder"] = False
times = []
for _ in range(5):
    start = time.perf_counter()
    loader.load_state_dict(state)
    next(batches := iter(loader))
    times.append(time.perf_counter() - start)
    used = memory() - before
    del batches
print(f"open {opening * 1e3:5.1f} ms, resume {min(times) * 1e3:5.1f} ms,", end=" ")
print(f"{used / 1e6:5.1f} MB beyond the shared index")
"""


def count_records(side: Callable[[], Iterable[Sized]]) -> int:
    return sum(map(len, side()))


def compare(folder: str) -> None:
    write_table(f"{folder}/table", RECORDS, 40, index=True)
    records = list(tfr.read_records(f"{folder}/table"))
    writer = ArrayRecordWriter(f"{folder}/array_record", "group_size:1,uncompressed")
    with bagz.Writer(f"{folder}/table.bag") as bag_writer:
        for record in records:
            writer.write(record)
            bag_writer.write(record)
    writer.close()

    order = np.random.default_rng(1).permutation(RECORDS).tolist()
    picks = [order[at : at + BATCH] for at in range(0, RECORDS, BATCH)]
    dataset = tfr.Dataset(f"{folder}/table")
    array_record = ArrayRecordReader(f"{folder}/array_record", "readahead_buffer_size:0")
    bag = bagz.Reader(f"{folder}/table.bag")
    bag_in_memory = bagz.Reader(
        f"{folder}/table.bag",
        bagz.Reader.Options(limits_storage=bagz.LimitsStorage.IN_MEMORY, max_parallelism=1),
    )

    def singly(source: tfr.Dataset) -> Callable[[], Iterable[Sized]]:
        return lambda: ([source[number] for number in some] for some in picks)

    starts = [0, *itertools.accumulate(len(record) + 16 for record in records)]
    file = os.open(f"{folder}/table", os.O_RDONLY)
    places = [[(len(records[number]), starts[number] + 12) for number in some] for some in picks]

    sides: dict[str, Callable[[], Iterable[Sized]]] = {
        "Loader": lambda: tfr.Loader(dataset, batch_size=BATCH),
        "Loader, blocks": lambda: tfr.Loader(dataset, batch_size=BATCH, shuffle="blocks"),
        "Dataset.get_batch": lambda: map(dataset.get_batch, picks),
        "Dataset, one at a time": singly(dataset),
        "os.pread alone": lambda: ([os.pread(file, size, start) for size, start in some] for some in places),
        "ArrayRecord, batched": lambda: map(array_record.read, picks),
        "Bagz, batched": lambda: map(bag.read_indices, picks),
        "Bagz, one at a time": singly(bag),
        "Bagz tuned, batched": lambda: map(bag_in_memory.read_indices, picks),
        "Bagz tuned, one at a time": singly(bag_in_memory),
    }
    for name, side in sides.items():
        assert sorted(itertools.chain.from_iterable(side())) == sorted(records), name
    counters = {name: functools.partial(count_records, side) for name, side in sides.items()}
    rates = best_rates(counters, RECORDS, rounds=5)
    os.close(file)
    print(f"{RECORDS:,} records of {sum(map(len, records)) // RECORDS} bytes")
    best_bagz = max(rate for name, rate in rates.items() if "Bagz" in name)
    for name, rate in rates.items():
        ratios = (
            f"{rate / rates['ArrayRecord, batched']:5.2f}x ArrayRecord  {rate / best_bagz:5.2f}x Bagz's best"
        )
        print(f"{name:26} {rate:12,.0f} records/s  {ratios}")


def from_gzip(folder: str) -> None:
    """One record at a time, which inflates from the seek point before it."""
    for name in ("tabular", "tokens"):
        with tfr.RecordWriter(f"{folder}/{name}.gz", index=True) as writer:
            writer.write_many(map(serialize, first_rows(name, 8000)))
        dataset, picks = tfr.Dataset(f"{folder}/{name}.gz"), np.random.default_rng(1).integers(8000, size=300)
        start = time.perf_counter()
        assert all(dataset[pick] for pick in picks)
        print(f"one gzip record, {name}: {(time.perf_counter() - start) / len(picks) * 1e3:.1f} ms")


def resume(folder: str) -> None:
    for rows in (2_000_000, 20_000_000):
        write_table(f"{folder}/narrow", rows, 2, index=True)
        for shuffle in ("full", "blocks"):
            print(f"{rows:12,} records, {shuffle:7}", end="", flush=True)
            subprocess.run([sys.executable, "-c", RESUME, f"{folder}/narrow", shuffle], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(scratch)
        from_gzip(scratch)
        resume(scratch)
