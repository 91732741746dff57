"""Runs an entry point under one cap on memory after another, each in a child process.

Usage: capped.py ENTRY SEED RUNS, in a folder that `write_inputs` has filled. It prints a line for each run.
"""

import contextlib
import importlib
import os
import random
import resource
import signal
import sys
import traceback

import numpy as np

import tfrecord_rs as tfr
from tfrecord_rs import FeatureList, Image, Raw, Tensor, VarLen, events
from tfrecord_rs.cli import _table_files, main

MIB = 1 << 20
SPECS = {
    "zeros": {"x": VarLen("int64")},
    "strings": {"x": VarLen("str")},
    "steps": {"x": FeatureList(VarLen("int64"))},
    "filled": {"x": Tensor("float32")},
    "huge": {"x": Raw("uint8", -1)},
    "keys": {"k0": VarLen("int64")},
}
RECORDS = 3
SCATTERED = np.arange(500_000) * 7919 % 2_000_000


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def filled_tensor(count):
    """A TensorProto of `count` float32 ones, of which one is stored."""
    return b"\x08\x01" + field(2, field(2, b"\x08" + varint(count))) + field(5, b"\0\0\x80\x3f")


def write_inputs(folder):
    """Small files that decode to much, each in its own way."""
    import pyarrow.parquet
    from pictures import encoded, write_examples

    records = {
        "zeros": tfr.encode_example({"x": np.zeros(2 * MIB, np.int8)}),
        "strings": tfr.encode_example({"x": [b"ab"] * 200_000}),
        "steps": field(2, field(1, field(1, b"x") + field(2, field(1, b"") * 500_000))),
        "filled": tfr.encode_example({"x": filled_tensor(4 * MIB)}),
        "huge": tfr.encode_example({"x": bytes(12 * MIB)}),
        "keys": tfr.encode_example({f"k{number}": number for number in range(20_000)}),
    }
    for name, record in records.items():
        for suffix in ("", ".gz", ".zst"):
            with tfr.RecordWriter(folder / f"{name}{suffix}", index=True) as writer:
                writer.write_many([record] * RECORDS)
    for name in ("many", "many.gz"):
        with tfr.RecordWriter(folder / name, index=True) as writer:
            writer.write_many([b""] * 2_000_000)
    pixels = np.zeros((2000, 2000, 3), np.uint8)
    files = {
        "zeros": encoded(pixels, "JPEG"),
        "strings": encoded(pixels, "JPEG", "CMYK", progressive=True),
        "steps": encoded(pixels, "PNG", "RGBA"),
        "filled": encoded(pixels, "PNG", "P"),
        "huge": encoded(pixels, "WEBP", method=0),
        "keys": encoded(pixels, "WEBP", lossless=True, method=0),
    }
    for name, data in files.items():
        write_examples(folder / f"{name}.pictures", [{"x": data}] * RECORDS, index=True)
    (folder / "in.csv").write_text("id,name\n" + "".join(f"{id},n{id}\n" for id in range(100_000)))
    pyarrow.parquet.write_table(pyarrow.table({"x": [np.zeros(MIB, np.int64)] * 3}), folder / "in.parquet")
    summary = field(5, field(1, field(1, b"tag") + field(8, filled_tensor(4 * MIB))))
    with tfr.RecordWriter(folder / "events.out.tfevents.1") as writer:
        writer.write_many([summary] * RECORDS)


def rows(batches):
    return sum(len(next(iter(batch.values()))) for batch in batches)


def total(items):
    return sum(1 for _ in items)


def scanned(report):
    for damage in report.damage:
        raise damage.error
    return report.records


def first_record(path):
    return next(tfr.read_records(path, threads=1))


def many(path, threads):
    return tfr.Dataset("many.gz" if path.endswith(".gz") else "many", threads=threads)


def first_batch(dataset, shuffle, **options):
    return len(next(iter(tfr.Loader(dataset, batch_size=RECORDS, shuffle=shuffle, **options))))


def pictures(path, spec, threads):
    """Each kind of input stands for one kind of picture here."""
    return rows(tfr.Loader(path.partition(".")[0] + ".pictures", {"x": spec}, batch_size=2, threads=threads))


def written(write, threads):
    with tfr.RecordWriter("/dev/null", compression="zstd", threads=threads) as writer:
        return total(write(writer) for _ in range(RECORDS))


def command(*arguments):
    """The command tells of a shortage in one line, and exits 1."""
    with open("told", "w+") as told, open(os.devnull, "w") as nowhere:
        with contextlib.redirect_stderr(told), contextlib.redirect_stdout(nowhere):
            code = main(list(map(str, arguments)), standalone_mode=False)
        told.seek(0)
        if code and "memory" in (text := told.read()):
            raise MemoryError(text)
    assert not code, text
    return RECORDS


def to_table(path, output, threads):
    """Twenty thousand columns would be slow."""
    return command("convert", path.replace("keys", "zeros"), "-o", output, "--force", "--threads", threads)


# Each takes a path, its specs and a number of threads, and gives the number of records that it has seen.
ENTRIES = {
    "read_records": lambda path, _, n: total(tfr.read_records(path, threads=n)),
    "salvage": lambda path, _, n: total(tfr.read_records(path, threads=n, on_error="skip")),
    "scan": lambda path, _, n: scanned(tfr.scan(path, threads=n)),
    "read_examples": lambda path, specs, n: total(tfr.read_examples(path, specs, threads=n)),
    "untyped": lambda path, _, n: total(tfr.read_examples(path, threads=n)),
    "read_batches": lambda path, specs, n: rows(tfr.read_batches(path, specs, threads=n)),
    "inferred": lambda path, _, n: rows(tfr.read_batches(path.replace("keys", "huge"), threads=n)),
    "read_arrow": lambda path, specs, n: sum(map(len, tfr.read_arrow(path, specs, threads=n))),
    "infer_features": lambda path, _, n: tfr.infer_features(path, threads=n) and RECORDS,
    "parse_example": lambda path, specs, _: tfr.parse_example(first_record(path), specs) and RECORDS,
    "parse_batch": lambda path, specs, _: rows([tfr.parse_batch([first_record(path)] * RECORDS, specs)]),
    "getitem": lambda path, specs, n: total(map(tfr.Dataset(path, specs, threads=n).__getitem__, [0, 1, 2])),
    "get_batch": lambda path, specs, n: rows([tfr.Dataset(path, specs, threads=n).get_batch([2, 0, 1])]),
    "Loader": lambda path, specs, n: rows(tfr.Loader(path, specs, batch_size=2, threads=n)),
    "pictures": lambda path, _, n: pictures(path, Image(), n),
    "resized": lambda path, _, n: pictures(path, Image(1500, channels=4, flip=True), n),
    "load_index": lambda *_: len(tfr.Dataset(["many.gz"] * 4).get_batch([0, 1, -1])),
    "get_many": lambda path, _, n: len(many(path, n).get_batch(SCATTERED)) - len(SCATTERED) + RECORDS,
    "load_selection": lambda path, _, n: first_batch(many(path, n).select(SCATTERED), "blocks"),
    "load_many": lambda path, _, n: first_batch(many(path, n), "blocks", shuffle_bytes=n * 64),
    "build_index": lambda path, _, n: len(tfr.build_index(["many.gz", path], "built", threads=n)) + 1,
    "write": lambda path, _, n: written(lambda writer: writer.write(first_record(path)), n),
    "write_example": lambda path, _, n: written(
        lambda writer: writer.write_example(tfr.parse_example(first_record(path.replace("steps", "keys")))), n
    ),
    "write_batch": lambda path, specs, n: written(
        lambda writer: writer.write_batch(tfr.parse_batch([first_record(path)], specs)), n
    ),
    "write_arrow": lambda path, specs, n: written(
        lambda writer: writer.write_batch(tfr.read_arrow(path, specs, threads=n)), n
    ),
    "read_events": lambda *_: total(events.read_events("events.out.tfevents.1")),
    "cat": lambda path, _, n: command("cat", path, "--threads", n),
    "head": lambda path, _, n: command("head", path, "--threads", n),
    "schema": lambda path, _, n: command("schema", path, "--threads", n),
    "report": lambda path, _, n: command("report", path, "-o", "out.html", "--force", "--threads", n),
    "repair": lambda path, _, n: command("repair", path, "-o", "out", "--force", "--threads", n),
    "to_parquet": lambda path, _, n: to_table(path, "out.parquet", n),
    "to_csv": lambda path, _, n: to_table(path, "out.csv", n),
    "from_csv": lambda *_: command("convert", "in.csv", "-o", "out", "--force"),
    "from_parquet": lambda *_: command("convert", "in.parquet", "-o", "out", "--force"),
    "convert": lambda path, _, n: command("convert", path, "-o", "out.gz", "--force", "--threads", n),
}


def allow(more):
    with open("/proc/self/statm") as status:
        taken = int(status.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + more, resource.RLIM_INFINITY))


def outcome(entry, arguments, more):
    """One of "done" and "refused", or else what went wrong."""
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return {0: "done", 3: "refused"}.get(code, f"exit {code}")
    code = 1
    try:
        signal.alarm(60)
        allow(more)
        code = 0 if entry(*arguments) == RECORDS else 4
    except (MemoryError, tfr.RecordTooLarge):
        code = 3
    except BaseException:
        allow(1 << 30)
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    name, seed, runs = sys.argv[1:]
    powers = (20, 28)
    if name.startswith(("to_", "from_")):
        powers = (26, 29)
        # A library that cannot even be loaded is another matter.
        _table_files.require_pyarrow()
        for module in ("_from_csv", "_from_parquet", "_to_tables"):
            importlib.import_module(f"tfrecord_rs.cli.{module}")
    if name == "report":
        # Python 3.11 raises SystemError if it has no room for a frame, as happens deep inside imports.
        importlib.import_module("tfrecord_rs.cli._page")
    rng = random.Random(f"{name} {seed}")
    for run in range(int(runs)):
        kind = list(SPECS)[run % len(SPECS)]
        arguments = kind + rng.choice(["", ".gz", ".zst"]), SPECS[kind], rng.choice([1, 3])
        # The first run has room enough, and the second next to none.
        more = [4000 * MIB, MIB][run] if run < 2 else int(2 ** rng.uniform(*powers))
        print(outcome(ENTRIES[name], arguments, more), arguments[::2], more, sep="\t", flush=True)
