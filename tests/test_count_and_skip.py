"""`tfrecord count`, `--skip` and `--keys` on `head` and `cat`, the report's sample, and advice on flags."""

import gzip
import json
import os

import pytest
from reference import put, run

import tfrecord_rs as tfr
from tfrecord_rs._options import Options
from tfrecord_rs._read.scan import scan_and_sample
from tfrecord_rs._storage.sources import resolve

SIZES = [40, 0, 25, 35]


def write_set(folder, indexed, suffix=""):
    start = 0
    for number, size in enumerate(SIZES):
        with tfr.RecordWriter(folder / f"x-{number:05}-of-00004{suffix}", index=number in indexed) as writer:
            writer.write_batch({"id": range(start, start + size), "pad": [os.urandom(1000)] * size})
        start += size


def damage_the_middle(path):
    """An index tells a shard by its size, its time and its two ends."""
    data, before = bytearray(path.read_bytes()), path.stat()
    data[len(data) // 2 + 500] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def ids(done):
    return [json.loads(line)["id"][0] for line in done.stdout.splitlines()]


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("indexed", [(), (0, 1, 3), range(4)])
def test_count_and_skip_with_any_of_the_indexes(tmp_path, indexed, suffix):
    write_set(tmp_path, indexed, suffix)
    assert run("count", tmp_path, code=0).stdout == "100\n"
    for skip in (1, 40, 64, 65, 99, 100, 101):
        assert ids(run("cat", tmp_path, "--skip", skip, "--keys", "id", code=0)) == list(range(skip, 100))
    shown = run("head", tmp_path, "--skip", 66, "-n", 1, "--keys", "id", code=0).stdout
    assert shown.startswith("record 66,")
    assert shown.split()[-3:] == ["id", "int64[1]", "66"]


def test_what_an_index_passes_over_is_not_read(tmp_path):
    write_set(tmp_path, range(4))
    damage_the_middle(tmp_path / "x-00000-of-00004")
    assert run("count", tmp_path, code=0).stdout == "100\n"
    assert ids(run("cat", tmp_path, "--skip", 30, code=0)) == list(range(30, 100))
    assert "record 20 at" in run("cat", tmp_path, "--skip", 10, code=1).stderr


def test_count_gives_no_wrong_number_in_silence(tmp_path):
    write_set(tmp_path, range(4))
    with tfr.RecordWriter(first := tmp_path / "x-00000-of-00004", append=True) as writer:
        writer.write(b"")
    assert run("count", tmp_path, code=0).stdout == "101\n"
    with first.open("rb") as file:
        assert run("count", "-", code=0, stdin=file).stdout == "41\n"
    (tmp_path / "x-00002-of-00004").unlink()
    assert "missing" in run("count", tmp_path, code=1).stderr
    damage_the_middle(first)
    done = run("count", first, code=1)
    assert not done.stdout
    assert "checksum" in done.stderr


def test_skip_goes_on_into_a_pipe(tmp_path):
    write_set(tmp_path, range(4))
    with (tmp_path / "x-00002-of-00004").open("rb") as file:
        done = run("cat", tmp_path / "x-00000-of-00004", "-", "--skip", 60, code=0, stdin=file)
    assert ids(done) == [60, 61, 62, 63, 64]


def test_keys_that_nothing_has_and_records_that_have_none(tmp_path):
    path = put(tmp_path / "x", [tfr.encode_example({"id": 1})] * 2 + [b"plain text"])
    assert "'di'" in run("head", path, "-n", 1, "--keys", "di", code=0).stderr
    done = run("cat", path, "--keys", "id", "--skip", 1, code=1)
    assert ids(done) == [1]
    assert "record 2" in done.stderr


def test_the_sample_is_even_whatever_the_threads(tmp_path):
    for number, (start, end) in enumerate([(0, 90_000), (90_000, 91_000), (91_000, 100_000)]):
        with tfr.RecordWriter(tmp_path / str(number)) as writer:
            writer.write_batch({"id": range(start, end)})
    listing = resolve(tmp_path, {})
    report, sample = scan_and_sample(listing, Options(threads=1), None, 256 * 1000)
    assert sample == scan_and_sample(listing, Options(threads=4), None, 256 * 1000)[1]
    assert (report.records, len(sample)) == (100_000, 1000)
    for count in (1000, 200):
        found = [tfr.parse_example(record)["id"][0] for *_, record in sample[:count]]
        for part in ([id // 10_000 for id in found], [id % 10 for id in found]):
            assert all(abs(part.count(value) - count / 10) <= 4 for value in range(10))


def test_the_report_sees_the_ends_of_files(tmp_path):
    with tfr.RecordWriter(tmp_path / "x") as writer:
        writer.write_batch({"id": range(400_000)})
        writer.write_batch({"late": ["seen"] * 1000})
    run("report", tmp_path / "x", "-o", tmp_path / "x.html", code=0)
    page = (tmp_path / "x.html").read_text()
    assert "399,9" in page
    assert "seen" in page


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["cat", "zipped", "--compression", "zlib"], "--compression zlib was given"),
        (["cat", "zipped", "--compression", "none"], "--compression auto"),
        (["cat", "zipped", "--max-record-size", "1"], "raise --max-record-size"),
        (["scan", "zipped", "--max-record-size", "1"], "raise --max-record-size"),
        (["scan", "zipped", "--max-record-size", "1", "--json"], "raise --max-record-size"),
        (["repair", "zipped", "--max-record-size", "1", "-o", "out"], "--max-record-size"),
        (["convert", "zipped", "-o", "x.parquet", "--text", "a"], "--text"),
    ],
)
def test_advice_names_flags(tmp_path, arguments, advice):
    (tmp_path / "zipped").write_bytes(gzip.compress(tfr.encode_record(tfr.encode_example({"a": b"\xff"}))))
    done = run(*arguments, cwd=tmp_path)
    said = done.stdout + done.stderr
    assert advice in said
    assert "compression=" not in said
    assert "max_record_size" not in said
