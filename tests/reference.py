"""The file format once more, in plain Python that shares nothing with the product."""

import gzip
import itertools
import random
import struct
import subprocess
import sys
import textwrap
import zlib

import forked


def _table_entry(byte):
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte


_TABLE = [_table_entry(byte) for byte in range(256)]


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def header(length):
    length = struct.pack("<Q", length)
    return length + struct.pack("<I", masked_crc(length))


def frame(*records):
    return b"".join(
        header(len(record)) + record + struct.pack("<I", masked_crc(record)) for record in records
    )


def offsets(records):
    """Where each record starts, and where the last one ends."""
    return list(itertools.accumulate((len(record) + 16 for record in records), initial=0))


COMPRESS = {"none": bytes, "gzip": lambda data: gzip.compress(data, mtime=0), "zlib": zlib.compress}


def put(path, records, codec="none"):
    path.write_bytes(COMPRESS[codec](frame(*records)))
    return str(path)


def flip(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def random_records(count, longest, seed=0):
    rng = random.Random(seed)
    return [rng.randbytes(rng.randrange(longest + 1)) for _ in range(count)]


def interleaved(files, width):
    """TensorFlow's order for `num_parallel_reads`."""
    waiting = [list(records) for records in files]
    slots, waiting, order = waiting[:width], waiting[width:], []
    while waiting or any(slots):
        for index, slot in enumerate(slots):
            if slot:
                order.append(slot.pop(0))
            elif waiting:
                slots[index] = waiting.pop(0)
    return order


def until_error(reader):
    """The items before the reader's first error, and that error or None."""
    items = []
    try:
        items.extend(reader)
    except Exception as error:
        return items, error
    return items, None


# A prelude for `python`. Its function gives the ids of our native threads, any of which may be ending.
WORKERS = """
import contextlib
def workers():
    found = set()
    for task in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{task}/comm") as name:
            if name.read().strip() == "tfrecord":
                found.add(int(task))
    return found
"""


def python(code, *arguments, prelude="", check=True, **options):
    """Runs code in a fresh interpreter, with `tfr`, `os` and `sys` imported."""
    code = "import os, sys, tfrecord_rs as tfr\n" + prelude + textwrap.dedent(code)
    # From 3.12 on, Python warns of any fork beside a thread.
    command = [sys.executable, "-Wignore:This process:DeprecationWarning", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0 or not check, done.stderr
    return done


COMMAND = [sys.executable, "-m", "tfrecord_rs"]


def run(*arguments, code=None, **options):
    """Runs the command, and checks its exit code if one is given."""
    arguments = list(map(str, arguments))
    if forked.is_enabled and options.keys() <= {"cwd"}:
        done = forked.run(arguments, timeout=60, **options)
    else:
        done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=60, **options)
    assert "Traceback" not in done.stderr
    assert code in (None, done.returncode), done.stderr
    return done
