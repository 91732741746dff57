"""The kinds of data that the benchmarks read. Each is made once, from a fixed seed."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tfrecord_rs as tfr
from tfrecord_rs.events import EventWriter

SHARDS = 4
EVENTS = 200_000
# Distinct records fill this much and then repeat, far beyond what a compressor remembers.
_POOL_BYTES = 16 << 20

Row = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    records: int
    make_row: Callable[[np.random.Generator], Row | bytes]
    features: dict[str, tuple[str, int | None]]
    """What is decoded: each key's dtype, and its length unless that varies."""
    batch_size: int = 1024
    compression: str = "none"
    has_gaps: bool = False


_TABLE: dict[str, tuple[str, int | None]] = {
    "label": ("int64", 1),
    **{f"score_{n}": ("float32", 1) for n in range(13)},
    **{f"item_{n}": ("int64", 1) for n in range(26)},
}


def _table_row(rng: np.random.Generator) -> Row:
    values = [rng.integers(2), *rng.exponential(size=13).round(2), *rng.integers(16 << np.arange(26))]
    return {
        key: np.array([value], dtype) for (key, (dtype, _)), value in zip(_TABLE.items(), values, strict=True)
    }


def _untidy_row(rng: np.random.Generator) -> Row:
    items = list(_table_row(rng).items())
    return dict(items[at] for at in rng.permutation(len(items)) if rng.integers(10))


def _wide_row(rng: np.random.Generator) -> Row:
    lengths = rng.integers(9, size=500)
    return {f"viewer/recent/list_{n}": np.frombuffer(rng.bytes(8 * lengths[n]), np.int64) for n in range(500)}


def _tokens_row(rng: np.random.Generator) -> Row:
    return {"tokens": (128_000 ** rng.random(2048)).astype(np.int64)}


def _large_row(rng: np.random.Generator) -> Row:
    return {"image": rng.bytes(60_000 + rng.integers(100_000)), "label": rng.integers(1000, size=1)}


WORKLOADS = {
    "tiny": Workload(4_000_000, lambda rng: rng.bytes(100), {}),
    "tabular": Workload(400_000, _table_row, _TABLE),
    "tabular_gz": Workload(400_000, _table_row, _TABLE, compression="gzip"),
    "mixed": Workload(400_000, _untidy_row, _TABLE, has_gaps=True),
    "wide": Workload(
        8000, _wide_row, {f"viewer/recent/list_{n * 25}": ("int64", None) for n in range(20)}, 256
    ),
    "tokens": Workload(80_000, _tokens_row, {"tokens": ("int64", 2048)}, 256),
    "large_values": Workload(8000, _large_row, {"image": ("bytes", 1), "label": ("int64", 1)}, 64),
}


def serialize(row: Row | bytes) -> bytes:
    """An Example that keeps the row's order of keys, where our writer would sort them."""
    if isinstance(row, bytes):
        return row
    # Each Example is one tag, a length, and the entries.
    singles = (tfr.encode_example({key: value}) for key, value in row.items())
    entries = b"".join(single[next(at for at in range(1, 6) if single[at] < 128) + 1 :] for single in singles)
    size, length = len(entries), bytearray()
    while size >= 128:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([10, *length, size]) + entries


def first_rows(name: str, count: int) -> list[Row | bytes]:
    rng = np.random.default_rng(0)
    return [WORKLOADS[name].make_row(rng) for _ in range(count)]


def shards(name: str, folder: Path) -> list[str]:
    """The workload's files, which are written unless they are there."""
    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    paths = [str(folder / f"{name}-{number:05}-of-{SHARDS:05}.tfrecord") for number in range(SHARDS)]
    if not all(map(os.path.exists, paths)):
        folder.mkdir(parents=True, exist_ok=True)
        pool = [serialize(workload.make_row(rng))]
        pool += (serialize(workload.make_row(rng)) for _ in range(_POOL_BYTES // len(pool[0])))
        for path in paths:
            with tfr.RecordWriter(path, compression=workload.compression, sync=True) as writer:
                writer.write_many(pool[at % len(pool)] for at in rng.permutation(workload.records // SHARDS))
    return paths


def event_file(folder: Path) -> str:
    """A training log with ten scalars a step."""
    if not (logdir := folder / "events").exists():
        with EventWriter(logdir) as writer:
            for number, value in enumerate(np.random.default_rng(0).random(EVENTS)):
                writer.add_scalar(f"loss/part_{number % 10}", value, number // 10)
    return tfr.list_files(logdir)[0]


def write_table(path: str, rows: int, columns: int, *, index: bool = False) -> None:
    """One file of integers, quickly made at any size. Forty columns take about 840 bytes."""
    rng = np.random.default_rng(0)
    with tfr.RecordWriter(path, index=index) as writer:
        for start in range(0, rows, 100_000):
            size = min(rows - start, 100_000)
            writer.write_batch(
                {f"column_{at}": rng.integers(10 ** (1 + at % 7), size=size) for at in range(columns)}
            )
