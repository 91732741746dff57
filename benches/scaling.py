"""How the readers and the writer would scale to many cores, by simulation.

    MATURIN_PEP517_ARGS="--features python,simulation" pip install .
    python benches/scaling.py FOLDER [JOB_PREFIX ...]

That build can run a call's real tasks one at a time and place them on virtual cores, as
`src/pool/simulated.rs` describes. Each figure is the median of five turns. The results also go to
FOLDER/scaling.json, from which `chart.py` draws.
"""

import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sized
from pathlib import Path
from typing import Any, NamedTuple

from workloads import WORKLOADS, shards

import tfrecord_rs as tfr
from tfrecord_rs import _native

CORES = (1, 2, 8, 32, 64)
TURNS = 5


class Job(NamedTuple):
    run: Callable[[int], int]
    """Takes the number of threads, and returns the records that it handled."""
    records: int
    batch_size: int = 0
    prepare: Callable[[], object] = lambda: None
    """Comes before each run, and is not timed."""


def specs(name: str) -> dict[str, Any]:
    return {key: tfr.Fixed(dtype) for key, (dtype, _) in WORKLOADS[name].features.items()}


def rows_in(batches: Iterable[dict[str, Sized]]) -> int:
    return sum(len(batch["label"]) for batch in batches)


def files_of(name: str, folder: Path, copies: int) -> tuple[list[str], int]:
    """The workload's shards, each several times, so that even 64 cores have enough to do."""
    files = shards(name, folder)
    if name.endswith("_gz") and not os.path.exists(files[-1] + ".tfrindex"):
        tfr.build_index(files)
    return files * copies, WORKLOADS[name].records * copies


def scan_many(name: str, folder: Path) -> Job:
    files, records = files_of(name, folder, 12)
    return Job(lambda threads: tfr.scan(files, threads=threads).records, records)


def scan_one(name: str, folder: Path) -> Job:
    files, records = files_of(name, folder, 4)
    if not (whole := folder / f"whole-{name}").exists():
        with tfr.RecordWriter(whole, compression=WORKLOADS[name].compression, index=True) as writer:
            writer.write_many(tfr.read_records(files))
    return Job(lambda threads: tfr.scan(whole, threads=threads).records, records)


def batches(name: str, folder: Path, interleave: int = 1) -> Job:
    (files, records), size = files_of(name, folder, 6), WORKLOADS[name].batch_size

    def run(threads: int) -> int:
        options: tfr.ReadOptions = {"threads": threads, "interleave": interleave}
        return rows_in(tfr.read_batches(files, specs(name), batch_size=size, **options))

    return Job(run, records, size)


def shuffled(name: str, folder: Path, shuffle: Any) -> Job:
    (files, records), size = files_of(name, folder, 4), WORKLOADS[name].batch_size
    loaders = {
        threads: tfr.Loader(files, specs(name), batch_size=size, shuffle=shuffle, threads=threads)
        for threads in CORES
    }
    return Job(lambda threads: rows_in(loaders[threads]), records, size)


def write(name: str, folder: Path) -> Job:
    records, files = 200_000, shards("tabular", folder)
    columns = next(tfr.read_batches(files, specs(name), batch_size=records))
    copies = 1 if name.endswith("_gz") else 4

    def run(threads: int) -> int:
        prefix = folder / "written" / "part"
        with tfr.ShardedWriter(
            prefix, shards=32, compression=WORKLOADS[name].compression, threads=threads
        ) as out:
            for _ in range(copies):
                out.write_batch(columns)
        return records * copies

    def clear() -> None:
        shutil.rmtree(folder / "written", ignore_errors=True)
        (folder / "written").mkdir()

    return Job(run, records * copies, prepare=clear)


JOBS: dict[str, Callable[[Path], Job]] = {
    "scan, many files": lambda folder: scan_many("tabular", folder),
    "scan, one file of tiny records": lambda folder: scan_one("tiny", folder),
    "scan, one file of large values": lambda folder: scan_one("large_values", folder),
    "scan, one gzip file with an index": lambda folder: scan_one("tabular_gz", folder),
    "read_batches, tabular": lambda folder: batches("tabular", folder),
    "read_batches, interleaved": lambda folder: batches("tabular", folder, interleave=8),
    "read_batches, large values": lambda folder: batches("large_values", folder),
    "read_batches, gzip with indexes": lambda folder: batches("tabular_gz", folder),
    "Loader, full": lambda folder: shuffled("tabular", folder, "full"),
    "Loader, blocks of gzip": lambda folder: shuffled("tabular_gz", folder, "blocks"),
    "ShardedWriter, plain": lambda folder: write("tabular", folder),
    "ShardedWriter, gzip": lambda folder: write("tabular_gz", folder),
}


def simulated(job: Job, cores: int) -> list[float]:
    """The seconds in all, on the caller's thread, under the lock and in tasks."""
    job.prepare()
    records, times = _native.simulate(lambda: job.run(cores))
    assert records == job.records
    return times


def real(job: Job, threads: int) -> float:
    job.prepare()
    start = time.perf_counter()
    assert job.run(threads) == job.records
    return time.perf_counter() - start


def turn(job: Job) -> dict[str, float]:
    times = {cores: simulated(job, cores) for cores in CORES}
    one_core, (elapsed, caller, lock, tasks) = times[1][0], times[32]
    return {
        "one core": job.records / one_core,
        "real two": one_core / real(job, 2),
        **{str(cores): one_core / times[cores][0] for cores in CORES},
        "caller": caller / elapsed,
        "lock": lock / elapsed,
        "work": tasks / one_core,
        "caller a batch": caller * job.batch_size / job.records,
    }


def measure(job: Job) -> dict[str, float]:
    real(job, 2)
    turns = [turn(job) for _ in range(TURNS)]
    return {figure: statistics.median(one[figure] for one in turns) for figure in turns[0]}


def main(folder: Path, prefixes: tuple[str, ...]) -> None:
    print("Times one core. The last four columns are at 32 cores.")
    print(f"{'':34}{'one core':>12}{'real 2':>8}", *(f"{cores:6}" for cores in CORES[1:]), end="")
    print("   lock caller   work  caller a batch")
    results = {}
    for name in (name for name in JOBS if name.startswith(prefixes or "")):
        results[name] = row = measure(JOBS[name](folder))
        print(
            f"{name:34}{row['one core']:12,.0f}{row['real two']:8.2f}",
            *(f"{row[str(cores)]:6.2f}" for cores in CORES[1:]),
            *(f"{row[share]:6.0%}" for share in ("lock", "caller", "work")),
            f"{row['caller a batch'] * 1e6:8.0f} µs" if row["caller a batch"] else "",
            flush=True,
        )
    (folder / "scaling.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), tuple(sys.argv[2:]))
