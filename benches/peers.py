"""Measures tfrecord_rs beside its peers, each in a fresh process and its own environment.

    pip install .
    python benches/peers.py FOLDER [ROW ...]

FOLDER keeps the data (3 GB), the peers' environments (10 GB) and `results.json`. A ROW is the start of a
name, such as `decode` or `iterate/tiny`. It needs Linux, and Python 3.11 for the oldest peer to install.
"""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import workloads
from sides.measure import WRITING, Task, digest

import tfrecord_rs as tfr

OURS = "tfrecord_rs"
SAMPLE_RECORDS = {"tiny": 20_000, "large_values": 100, "wide": 100, "tokens": 500}


@dataclasses.dataclass(frozen=True)
class Side:
    module: str
    jobs: str
    packages: tuple[str, ...] = ()


SIDES = {
    OURS: Side("with_tfrecord_rs", "iterate verify decode dicts shuffle scalars write encode"),
    "TensorFlow": Side(
        "with_tensorflow",
        "iterate verify decode dicts shuffle scalars write encode",
        ("tensorflow-cpu", "tensorboard"),
    ),
    "tfrecord": Side("with_tfrecord", "iterate decode dicts encode", ("tfrecord",)),
    "rustfrecord": Side("with_rustfrecord", "decode dicts", ("rustfrecord",)),
    "tfx-bsl": Side("with_tfx_bsl", "decode dicts encode", ("tfx-bsl",)),
    "Grain": Side("with_grain", "iterate", ("grain",)),
    "read()": Side("with_read", "verify"),
}
ROWS = [
    *(f"iterate/{name}" for name in ("tiny", "tabular", "large_values")),
    *(f"verify/{name}" for name in ("tiny", "large_values")),
    *(f"decode/{name}" for name in ("tabular", "mixed", "wide", "tokens", "large_values", "tabular_gz")),
    "dicts/tabular",
    "shuffle/tabular",
    "scalars/events",
    *(f"write/{name}" for name in ("tiny", "tabular_gz")),
    *(f"encode/{name}" for name in ("tabular", "tokens")),
]


def environment(side: Side, folder: Path) -> str | None:
    """Its Python, unless it would not install."""
    if not side.packages:
        return sys.executable
    python = folder / "envs" / side.packages[0] / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    done = subprocess.run(
        [python, "-m", "pip", "install", "-q", *side.packages], capture_output=True, text=True
    )
    if done.returncode:
        print(f"{side.packages[0]} would not install:\n{done.stderr[-500:]}")
        return None
    code = "import importlib.metadata, sys; print(sys.argv[1], importlib.metadata.version(sys.argv[1]))"
    subprocess.run([python, "-c", code, side.packages[0]], check=True)
    return str(python)


def prepare(row: str, folder: Path) -> tuple[Task, str | None]:
    """A row's task, and the digest that its sample must give."""
    job, name = row.split("/")
    output = str(folder / "output.tfrecord")
    if job == "scalars":
        return Task(
            job, [workloads.event_file(folder)], workloads.EVENTS, {}, 0, False, False, "", output
        ), None
    workload = workloads.WORKLOADS[name]
    task = Task(
        job,
        workloads.shards(name, folder / "data"),
        workload.records,
        workload.features,
        workload.batch_size,
        workload.compression == "gzip",
        workload.has_gaps,
        str(folder / "data" / f"{name}.sample"),
        output,
    )
    rows = workloads.first_rows(name, SAMPLE_RECORDS.get(name, 2000))
    records = list(map(workloads.serialize, rows))
    with tfr.RecordWriter(task.sample_path, compression=workload.compression, index=True) as writer:
        writer.write_many(records)
    sample = records if job in ("iterate", "write") else rows
    # Lists, because one NumPy may not read another's pickles.
    plain = (
        [{key: each.tolist() for key, each in item.items()} for item in rows] if job == "encode" else records
    )
    Path(task.sample_path + ".pickle").write_bytes(pickle.dumps(plain))
    if job == "shuffle":
        tfr.build_index(task.paths)
    return task, None if job == "verify" else digest(sample, task)


def measure(python: str, side: Side, cores: int, task: Task) -> Any:
    for path in task.paths:
        tfr.scan(path)  # Brings it into the page cache.
    script, fields = Path(__file__).parent / "sides" / "measure.py", json.dumps(dataclasses.asdict(task))
    done = subprocess.run([python, script, side.module, str(cores), fields], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{side.module} failed at {task.job}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def report_checksums(pythons: dict[str, str], folder: Path) -> None:
    task, _ = prepare("damage/large_values", folder)
    data = bytearray(Path(task.sample_path).read_bytes())
    data[1000] ^= 1
    (damaged := folder / "damaged.tfrecord").write_bytes(data)
    for name, python in pythons.items():
        if {"dicts", "iterate"} & {*SIDES[name].jobs.split()}:
            notices = measure(python, SIDES[name], 1, dataclasses.replace(task, paths=[str(damaged)]))
            print(f"{name} {'notices' if notices else 'skips checksums: it misses'} a flipped bit")


def run_row(row: str, pythons: dict[str, str], folder: Path) -> dict[str, dict[str, Any]]:
    task, expected = prepare(row, folder)
    results: dict[str, dict[str, Any]] = {}
    for name, python in pythons.items():
        if task.job not in SIDES[name].jobs.split():
            continue
        result = results[name] = measure(python, SIDES[name], 2, task)
        result["one_core"] = measure(python, SIDES[name], 1, task)["rate"]
        if task.job in WRITING:
            result["digest"] = digest(
                (tfr.read_records if task.job == "write" else tfr.read_examples)(task.output), task
            )
        assert result.pop("digest", None) == expected, f"{name} gives other values at {row}"
        rates = "".join(
            f"{result[key]:13,.0f}" if key in result else " " * 13 for key in ("rate", "one_core", "cold")
        )
        ratio = results[OURS]["rate"] / result["rate"]
        print(f"{row:22}{name:12}{rates}{result['peak'] / 1e6:9,.0f}{ratio:9.2f}", flush=True)
    return results


def main(folder: Path, wanted: tuple[str, ...]) -> None:
    pythons = {name: python for name, side in SIDES.items() if (python := environment(side, folder))}
    report_checksums(pythons, folder)
    print(f"{'records a second':38}two cores     one core   cold cache  peak MB our lead")
    results = {row: run_row(row, pythons, folder) for row in ROWS if row.startswith(wanted or "")}
    (folder / "results.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        raise SystemExit(__doc__)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    main(Path(sys.argv[1]).absolute(), tuple(sys.argv[2:]))
