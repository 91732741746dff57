"""The costs of steps, packing and mixing: the value index, opening and resuming at scale, and a mix.

    python benches/cuts.py FOLDER [index] [scale] [mix]

It writes about 3 GB into the folder, once. The files are in the page cache.
"""

import functools
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from timing import best_rates

import tfrecord_rs as tfr

SHARDS = 8
TOKENS = {"tokens": tfr.VarLen("int32")}
FRAMES = {"frames": tfr.VarLen("bytes"), "action": tfr.VarLen("float32", 7)}
WINDOWS = {"frames": [-1, 0], "action": range(4)}

AT_SCALE = """
import re, sys, time, tfrecord_rs as tfr
def memory():
    status = open("/proc/self/status").read()
    return [int(re.search(name + r":\\s+(\\d+)", status)[1]) / 1000 for name in ("RssAnon", "VmHWM")]
def shared():
    lines = [line for line in open("/proc/self/maps") if "/memfd:" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in (line.split()[0].split("-") for line in lines)) / 1e6
before, start = memory(), time.perf_counter()
records = tfr.Dataset(sys.argv[1], {"tokens": tfr.VarLen("int32")})
dataset = records.steps({"tokens": [-1, 0]}) if sys.argv[2] == "steps" else records.pack(2048)
print(f"open {time.perf_counter() - start:5.2f} s, {shared():4.0f} MB shared, peak {memory()[1] - before[0]:4.0f} MB", end="")
for shuffle in ("full", "blocks"):
    loader = tfr.Loader(dataset, batch_size=64, shuffle=shuffle, shuffle_bytes=16 << 20)
    leg = dict(ranks=4, workers=1, batch_size=64, drop_remainder=False, steps=len(loader) // 8)
    state, times = loader.state_dict() | {"legs": [leg]}, []
    for _ in range(3):
        start = time.perf_counter()
        loader.load_state_dict(state)
        next(batches := iter(loader))
        times.append(time.perf_counter() - start)
        used = memory()[0] - before[0]
        del batches
    print(f"; {shuffle}: resume {min(times) * 1e3:4.0f} ms, {used:3.0f} MB", end="")
print()
"""


def written(folder: Path, batches: Callable[[np.random.Generator], Iterator[dict[str, Any]]]) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        for shard in range(SHARDS):
            with tfr.RecordWriter(folder / f"part-{shard}") as writer:
                for batch in batches(np.random.default_rng(shard)):
                    writer.write_batch(batch)
        tfr.build_index(folder, values=True)
    return folder


def token_lists(records: int, mean: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    for _ in range(25):
        offsets = np.cumsum([0, *rng.integers(1, 2 * mean, records // SHARDS // 25)])
        yield {"tokens": tfr.Ragged(rng.integers(50_000, size=offsets[-1]), offsets)}


def episodes(rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    for steps in rng.integers(30, 200, 24):
        frames = tfr.Ragged([rng.bytes(25_000) for _ in range(steps)], [0, steps])
        yield {"frames": frames, "action": rng.random((1, steps * 7), np.float32)}


def time_indexing(root: Path) -> None:
    for name, batches in [
        ("episodes", episodes),
        ("documents", functools.partial(token_lists, 200_000, 400)),
    ]:
        folder = written(root / name, batches)
        size = sum(path.stat().st_size for path in folder.glob("part-?"))
        sides = {
            "scan": lambda: tfr.scan(folder) and size,  # noqa: B023
            "value index": lambda: tfr.build_index(folder, values=True) and size,  # noqa: B023
        }
        rates = ", ".join(f"{side} {rate / 1e9:.1f} GB/s" for side, rate in best_rates(sides, size).items())  # type: ignore[arg-type]
        stored = sum(path.stat().st_size for path in folder.glob("*.tfrvalues"))
        print(f"{name}: {rates}; the index is {stored / size:.2%} of the data")


def time_at_scale(root: Path) -> None:
    for kind, millions in [("steps", 3), ("steps", 30), ("pack", 2), ("pack", 20)]:
        records, mean = (millions * 10**4, 100) if kind == "steps" else (millions * 10**6, 20)
        folder = written(root / f"{kind}-{millions}", functools.partial(token_lists, records, mean))
        print(f"{kind}, {millions:2} M:", end=" ", flush=True)
        subprocess.run([sys.executable, "-c", AT_SCALE, folder, kind], check=True)


def seconds_a_batch(source: tfr.Dataset | tfr.Mix, batch_size: int) -> float:
    loader = tfr.Loader(source, batch_size=batch_size, drop_remainder=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    list(itertools.islice(batches, 5))
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < 0.5:
        next(batches)
        count += 1
    return (time.perf_counter() - start) / count


def time_mixing(root: Path) -> None:
    weights = [0.5, 0.3, 0.2]
    documents = tfr.Dataset(written(root / "documents", functools.partial(token_lists, 200_000, 400)), TOKENS)
    steps = tfr.Dataset(written(root / "episodes", episodes), FRAMES).steps(WINDOWS)
    for name, dataset, size in [
        ("steps", steps, 32),
        ("packed rows", documents.pack(2048), 64),
        ("records", documents, 1024),
    ]:
        parts = [
            dataset.select(slice(len(dataset) * part // 3, len(dataset) * (part + 1) // 3))
            for part in range(3)
        ]
        rounds = [
            [seconds_a_batch(source, size) for source in (*parts, tfr.Mix(parts, weights))] for _ in range(5)
        ]
        *alone, mixed = np.median(rounds, axis=0)
        print(
            f"{name}: a mix gives {size / mixed:,.0f} a second, and costs {mixed / np.dot(alone, weights):.2f} of its parts"
        )


if __name__ == "__main__":
    jobs = {"index": time_indexing, "scale": time_at_scale, "mix": time_mixing}
    for job in sys.argv[2:] or jobs:
        jobs[job](Path(sys.argv[1]))
