"""The costs of steps, packing and mixing: the value index, opening and resuming at scale, and a mix.

    python benches/cuts.py FOLDER [index] [scale] [mix]

It needs Pillow, and writes about 3 GB into the folder, once. The files are in the page cache.
"""

import functools
import io
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from timing import best_rates

import tfrecord_rs as tfr

SHARDS, WEIGHTS = 8, [0.5, 0.3, 0.2]
TURNS = [0, 1, 0, 2, 0, 1, 0, 2, 0, 1]
TOKENS = {"tokens": tfr.VarLen("int32")}
FRAMES = {"frames": tfr.VarLen("bytes"), "action": tfr.VarLen("float32", 7)}
WINDOWS = {"frames": [-1, 0], "action": range(4)}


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


def filmed(rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    coarse = PIL.Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8))
    coarse.resize((256, 256)).save(file := io.BytesIO(), "JPEG", quality=90)
    for steps in rng.integers(30, 200, 6):
        frames = tfr.Ragged([file.getvalue()] * steps, [0, steps])
        yield {"frames": frames, "action": rng.random((1, steps * 7), np.float32)}


def time_indexing(folder: Path) -> None:
    records, size = len(tfr.Dataset(folder)), sum(path.stat().st_size for path in folder.glob("part-?"))

    def index() -> int:
        return records * len(tfr.build_index(folder, values=True)) // (2 * SHARDS)

    rates = best_rates({"scan": lambda: tfr.scan(folder).records, "value index": index}, records)
    speeds = ", ".join(f"{side} {rate / records * size / 1e9:.1f} GB/s" for side, rate in rates.items())
    stored = sum(path.stat().st_size for path in folder.glob("*.tfrvalues"))
    print(f"{folder.name}: {speeds}; the index is {stored / size:.2%} of the data")


def megabytes() -> tuple[float, float, float]:
    """This process's own memory, its shared tables, and the most that it has had resident."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    maps = [line.split()[0] for line in Path("/proc/self/maps").read_text().splitlines() if "/memfd:" in line]
    shared = sum(int(end, 16) - int(start, 16) for start, end in (own.split("-") for own in maps))
    return int(status["RssAnon"].split()[0]) / 1e3, shared / 1e6, int(status["VmHWM"].split()[0]) / 1e3


def open_and_resume(folder: Path, kind: str) -> str:
    """It runs in a fresh process."""
    (before, _, peak_before), start = megabytes(), time.perf_counter()
    records = tfr.Dataset(folder, TOKENS)
    dataset = records.steps({"tokens": [-1, 0]}) if kind == "steps" else records.pack(2048)
    opening, (own, shared, peak) = time.perf_counter() - start, megabytes()
    line = f"open {opening * 1e3:.0f} ms, {own - before:.0f} MB own, {shared:.0f} shared"
    line += f", peak {peak - peak_before:.0f}"
    for shuffle in ("full", "blocks"):
        loader = tfr.Loader(dataset, batch_size=64, shuffle=shuffle, shuffle_bytes=16 << 20)
        leg = {"ranks": 4, "workers": 1, "batch_size": 64, "drop_remainder": False, "steps": len(loader) // 8}
        state, times = loader.state_dict() | {"legs": [leg]}, []
        for _ in range(3):
            start = time.perf_counter()
            loader.load_state_dict(state)
            next(batches := iter(loader))
            times.append(time.perf_counter() - start)
            own = megabytes()[0]
            del batches
        line += f"; {shuffle}: resume {min(times) * 1e3:.0f} ms, {own - before:.0f} MB own"
    return line


def time_at_scale(root: Path) -> None:
    for kind, millions in [("steps", 3), ("steps", 30), ("pack", 2), ("pack", 20)]:
        records, mean = (millions * 10**4, 100) if kind == "steps" else (millions * 10**6, 20)
        folder = written(root / f"{kind}-{millions}", functools.partial(token_lists, records, mean))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"{kind}, {millions} M: {pool.apply(open_and_resume, (folder, kind))}")


def endless(source: tfr.Dataset | tfr.Mix, batch_size: int) -> Iterator[Any]:
    loader = tfr.Loader(source, batch_size=batch_size, drop_remainder=True)
    return itertools.chain.from_iterable(itertools.repeat(loader))


def copy_arrays(batch: dict[str, Any]) -> list[Any]:
    """The least that putting rows of several batches into one order takes."""
    columns = (getattr(column, "values", column) for column in batch.values())
    return [column.copy() for column in columns if isinstance(column, np.ndarray)]


def seconds_a_batch(batches: Iterator[Any]) -> float:
    """The first batches were read ahead while other loaders had their turn, so they do not count."""
    start = time.perf_counter()
    while time.perf_counter() - start < 0.3:
        next(batches)
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < 0.5:
        next(batches)
        count += 1
    return (time.perf_counter() - start) / count


def time_mixing(name: str, dataset: tfr.Dataset, batch_size: int) -> None:
    """A map has the datasets read apart. Its floor is three loaders that take turns, and one copy."""
    parts = [dataset.select(part) for part in np.array_split(np.arange(len(dataset)), len(WEIGHTS))]
    loaders = [endless(part, batch_size) for part in parts]
    turns = itertools.cycle([loaders[turn] for turn in TURNS])
    floor = (copy_arrays(next(loader)) for loader in turns)
    mixes = [tfr.Mix(own, WEIGHTS) for own in (parts, [*parts[:-1], parts[-1].map(dict, batched=True)])]
    streams = [*(endless(mix, batch_size) for mix in mixes), floor, *loaders]
    alike, apart, least, *alone = np.transpose([list(map(seconds_a_batch, streams)) for _ in range(9)])
    costs = np.median([alike, apart, least] / np.dot(WEIGHTS, alone), axis=1)
    print(
        f"{name}: {batch_size / np.median(alike):,.0f} a second, at {costs[0]:.2f} times the cost;", end=" "
    )
    print(f"read apart {costs[1]:.2f}, whose floor is {costs[2]:.2f}")


def main(root: Path, jobs: list[str]) -> None:
    videos = written(root / "episodes", episodes)
    documents = written(root / "documents", functools.partial(token_lists, 200_000, 400))
    if "index" in jobs:
        time_indexing(videos)
        time_indexing(documents)
    if "scale" in jobs:
        time_at_scale(root)
    if "mix" in jobs:
        cameras = tfr.Dataset(
            written(root / "cameras", filmed), FRAMES | {"frames": tfr.VarLen(tfr.Image(224))}
        )
        time_mixing("a mix of decoded steps", cameras.steps(WINDOWS), 32)
        time_mixing("a mix of steps", tfr.Dataset(videos, FRAMES).steps(WINDOWS), 32)
        time_mixing("a mix of packed rows", tfr.Dataset(documents, TOKENS).pack(2048), 64)
        time_mixing("a mix of records", tfr.Dataset(documents, TOKENS), 256)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["index", "scale", "mix"])
