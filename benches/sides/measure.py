"""Measures one side at one job, in that side's own environment. It needs only NumPy.

A side is a module beside this one, with a function for each job that it can do. A reading job takes the task
and gives an iterable. A writing job takes the task and what to write. Either may be a list of ways, of which
the fastest counts.
"""

import hashlib
import importlib
import itertools
import json
import os
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

# A slow side is stopped early, and a fast one repeats.
PASS_SECONDS, TOTAL_SECONDS = 1.5, 2.0
# One stall of a shared disk can halve the rate of a single pass.
COLD_PASSES = 3
WRITING = ("write", "encode")


@dataclass
class Task:
    job: str
    paths: list[str]
    records: int
    features: dict[str, tuple[str, int | None]]
    batch_size: int
    is_gzip: bool
    has_gaps: bool
    sample_path: str
    """A small file of the same kind. Beside it is a pickle of its rows."""
    output: str


def digest(items: Iterable[Any], task: Task) -> str:
    """Of records, or of rows or batches, however a side shapes them. Zeros do not count: they fill gaps."""
    if task.job in ("iterate", "write"):
        return hashlib.sha256(b"".join(hashlib.sha256(record).digest() for record in items)).hexdigest()
    items, total = list(items), hashlib.sha256()
    for key, (dtype, _) in task.features.items():
        parts = [flat(item[key], dtype) for item in items if key in item]
        if dtype == "bytes":
            total.update(b"".join(parts))
        else:
            values = np.concatenate(parts)
            total.update((np.sort(values) if task.job == "shuffle" else values).tobytes())
    return total.hexdigest()


def flat(column: Any, dtype: str) -> Any:
    if hasattr(column, "offsets"):
        column = column.values
    if dtype != "bytes":
        values = np.asarray(column, dtype).ravel()
        return values[values != 0]
    if isinstance(column, list) or getattr(column, "dtype", None) == np.dtype(object):
        return b"".join(flat(value, dtype) for value in column)
    return bytes(column) if isinstance(column, bytes) else np.asarray(column).tobytes()


def read_once(way: Callable[[Task], Iterable[Any]], task: Task, rows: Callable[[Any], int] | None) -> float:
    start, done = time.perf_counter(), 0
    items = iter(way(task))
    while not done or time.perf_counter() - start < PASS_SECONDS:
        count = 0
        if rows is None:
            for _ in itertools.islice(items, 500):
                count += 1
        else:
            count = sum(map(rows, itertools.islice(items, 4)))
        if not count:
            assert done == task.records, f"{done} of {task.records} records"
            break
        done += count
    return done / (time.perf_counter() - start)


def read_cold(way: Callable[[Task], Iterable[Any]], task: Task, rows: Callable[[Any], int] | None) -> float:
    for path in task.paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return read_once(way, task, rows)


def reading(side: Any, ways: list[Any], task: Task, is_cold_too: bool) -> dict[str, Any]:
    rows = {"verify": int, "scalars": int}.get(task.job)
    if task.job in ("decode", "shuffle"):
        rows = getattr(side, "rows", None)
    rates = []
    for way in ways:
        start = time.perf_counter()
        while time.perf_counter() - start < TOTAL_SECONDS:
            rates.append((read_once(way, task, rows), way))
    rate, way = max(rates, key=lambda pair: pair[0])
    result = {"rate": rate, "peak": peak_memory()}
    if is_cold_too:
        result["cold"] = statistics.median(read_cold(way, task, rows) for _ in range(COLD_PASSES))
    if rows is not int:
        result["digest"] = digest(way(replace(task, paths=[task.sample_path])), task)
    return result


def writing(way: Callable[[Task, Any], None], task: Task) -> dict[str, Any]:
    """The sample, repeated until writing it takes a while. The output is left holding it once."""
    sample = pickle.loads(Path(task.sample_path + ".pickle").read_bytes())

    def rate(copies: int) -> float:
        if task.job == "write":
            data = sample * copies
        else:
            data = {
                key: np.array([row[key] for row in sample] * copies, kind)
                for key, (kind, _) in task.features.items()
            }
        Path(task.output).unlink(missing_ok=True)
        start = time.perf_counter()
        way(task, data)
        return len(sample) * copies / (time.perf_counter() - start)

    rate(1)
    copies = int(np.clip(rate(1) / 2 / len(sample), 1, task.records // 4 // len(sample)))
    result = {"rate": max(rate(copies) for _ in range(3)), "peak": peak_memory()}
    rate(1)
    return result


def notices_damage(side: Any, task: Task) -> bool:
    """`task.paths` has a flipped bit that only a checksum can find."""
    read = side.dicts if hasattr(side, "dicts") else side.iterate
    list(read(replace(task, paths=[task.sample_path])))
    try:
        list(read(task))
    except BaseException:  # A panic in Rust is no Exception.
        return True
    return False


def peak_memory() -> int:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def main(name: str, cores: str, fields: str) -> object:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    side, task = importlib.import_module(name), Task(**json.loads(fields))
    if task.job == "damage":
        return notices_damage(side, task)
    ways = getattr(side, task.job)
    if task.job in WRITING:
        return writing(ways, task)
    return reading(side, ways if isinstance(ways, list) else [ways], task, cores != "1")


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
