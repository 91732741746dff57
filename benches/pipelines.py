"""Whole training pipelines beside tf.data, torchvision and Grain, with the peak memory of each.

    pip install grain pillow psutil scikit-image tensorflow-cpu torchvision
    python benches/pipelines.py FOLDER [JOB ...]

FOLDER keeps the data (1 GB) and `pipelines.json`. Each side runs in a fresh process. After it has filled its
buffers, it is timed for three stretches of three seconds, and the best one counts. It needs Linux.
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from jobs import data
from sides.measure import peak_memory

# For each job: its data, the shape of one sample's main value, and the sides that can do it.
JOBS = {
    "train": ("photos", (224, 224, 3), ["tfrecord_rs", "tensorflow", "torchvision"]),
    "evaluate": ("photos", (224, 224, 3), ["tfrecord_rs", "tensorflow", "torchvision", "pillow"]),
    "steps": ("episodes", (2,), ["tfrecord_rs", "tensorflow"]),
    "frames": ("episodes", (2, 224, 224, 3), ["tfrecord_rs", "tensorflow"]),
    "states": ("meshes", (3, data.NODES, 2), ["tfrecord_rs", "tensorflow"]),
    "packed": ("documents", (data.ROW,), ["tfrecord_rs", "grain"]),
}


def measure(job: str, side: str, paths: list[str]) -> tuple[float, int]:
    """Samples a second, and the process's peak memory plus what its workers do not share with it."""
    batches = getattr(importlib.import_module(f"jobs.with_{side}"), job)(paths)
    for _ in range(5):
        assert np.shape(next(batches)[0]) == JOBS[job][1]
    rates = []
    for _ in range(3):
        count, start = 0, time.perf_counter()
        while time.perf_counter() - start < 3:
            count += len(next(batches))
        rates.append(count / (time.perf_counter() - start))
    workers = sum(child.memory_full_info().uss for child in psutil.Process().children())
    return max(rates), peak_memory() + workers


def main(folder: Path, jobs: list[str]) -> None:
    results: dict[str, dict[str, float]] = {}
    for job in jobs:
        name, _, sides = JOBS[job]
        paths, rates = data.shards(name, folder), []
        for side in sides:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rate, peak = process.submit(measure, job, side, paths).result()
            rates.append(rate)
            results.setdefault(job, {})[side] = rate
            print(
                f"{job:9}{side:12}{rate:10,.0f} a second{peak / 1e6:7,.0f} MB{rates[0] / rate:7.2f}",
                flush=True,
            )
    (folder / "pipelines.json").write_text(json.dumps(results))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        raise SystemExit(__doc__)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    main(Path(sys.argv[1]), sys.argv[2:] or list(JOBS))
