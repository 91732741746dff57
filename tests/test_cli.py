"""The command, as a process. test_convert.py and test_report.py have those two subcommands."""

import gzip
import html
import io
import json
import os
import re
import signal
import subprocess
import time

import fsspec
import needs
import pytest
from PIL import Image
from reference import COMMAND, flip, frame, put, python, run
from shards import write_ids

import tfrecord_rs as tfr

HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\x7f"


def test_scan_of_whole_files(tmp_path):
    done = run("scan", put(tmp_path / "a", [b"x"] * 1200), put(tmp_path / "b", [b"y"], "gzip"))
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.split() for line in done.stdout.splitlines()[1:3]] == [
        ["ok", "1,200", "20,400", "none", str(tmp_path / "a")],
        ["ok", "1", "17", "gzip", str(tmp_path / "b")],
    ]
    assert done.stdout.endswith("1,201 records, 20,417 bytes in 2 files: all intact\n")


@needs.posix
def test_scan_of_damaged_and_missing_shards(tmp_path):
    (tmp_path / "\x1b[31m-00000-of-00002").write_bytes(flip(frame(b"a", b"b"), 29))
    done = run("scan", tmp_path)
    assert done.returncode == 1
    assert "record 1 at offset 17" in done.stdout
    assert "1 damaged, 1 missing" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


def test_wrong_calls(tmp_path):
    for arguments in (
        ["scan"],
        ["scan", tmp_path / "absent"],
        ["scan", put(tmp_path / "f", []), "--compression=gzp"],
    ):
        done = run(*arguments)
        assert (done.returncode, done.stdout) == (2, "")


@needs.linux
def test_progress_shows_on_a_terminal(tmp_path):
    import fcntl
    import struct
    import termios

    os.mkfifo(tmp_path / "pipe")
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    with subprocess.Popen(
        [*COMMAND, "scan", tmp_path / "pipe"], stdout=subprocess.PIPE, stderr=theirs
    ) as process:
        with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
            for _ in range(8):
                pipe.write(frame(b"record"))
                time.sleep(0.1)
        assert b"8 records" in process.stdout.read()
    os.close(theirs)
    assert b"scanning" in os.read(ours, 10_000)
    os.close(ours)


@pytest.mark.corpus_kinds("example", "sequence_example", "raw", "event")
def test_looking_at_the_corpus(corpus, corpus_entry):
    path, count = corpus / corpus_entry["file"], corpus_entry["records"]
    assert json.loads(run("scan", "--json", path, code=0).stdout)["records"] == count
    titles = [
        line for line in run("head", "-n", 2, path, code=0).stdout.splitlines() if line.startswith("record")
    ]
    assert len(titles) == min(count, 2)
    words = {"raw": "not an Example", "event": "TensorBoard event"}.get(corpus_entry["kind"])
    assert all(words in title if words else title.count(",") == 1 for title in titles)
    if "example" in corpus_entry["kind"]:
        exec(run("schema", "--all", path, code=0).stdout.partition("\n\n")[2], pasted := {})
        assert pasted["features"] == tfr.infer_features(path, sample_bytes=None)
    elif count:
        assert "not an Example" in run("schema", path, code=1).stderr


def test_scan_as_json(tmp_path):
    (path := tmp_path / "x").write_bytes(flip(flip(frame(b"a", b"b", b"c", b"d"), 29), 63))
    first, every = (
        json.loads(run("scan", "--json", *more, path, code=1).stdout) for more in ([], ["--all-damage"])
    )
    assert (first["ok"], first["records"], every["records"], every["missing"]) == (False, 1, 2, [])
    assert [(each["error"], each["offset"], each["length"]) for each in every["files"][0]["damage"]] == [
        ("ChecksumMismatch", 17, 17),
        ("ChecksumMismatch", 51, 17),
    ]


def test_head_shortens_and_names(tmp_path):
    Image.new("RGB", (64, 48)).save(jpeg := io.BytesIO(), "JPEG")
    values = {
        "image": jpeg.getvalue(),
        "long": "é" * 5000,
        "many": range(5000),
        "blob": b"\xff" * 99,
        "bm": "BM" * 20,
    }
    records = [tfr.encode_example(values | {"none": []}), b'["json"]', b"\xff\xfe", b""]
    lines = run("head", put(tmp_path / "x", records), code=0).stdout.splitlines()
    assert max(map(len, lines)) < 110
    for expected in (
        "<JPEG 64x48, ",
        "int64[5000]  0, 1, 2",
        "(10.0 kB)",
        "<99 bytes: ffff",
        '"BMBM',
        "no kind",
    ):
        assert any(expected in line for line in lines), expected
    assert lines[-5:] == [
        "record 1, 8 bytes, not an Example",
        '  "["json"]"',
        "record 2, 2 bytes, not an Example",
        "  <2 bytes: fffe>",
        "record 3, 0 bytes, with no features",
    ]


def test_schema(tmp_path):
    records = [
        tfr.encode_example({"a": [1] * count, "b": "x" * 80 if count == 1 else None})
        for count in (1, 2, 3, 4)
    ]
    lines = run("schema", put(tmp_path / "x", records), code=0).stdout.splitlines()
    assert [line.split()[:-1] for line in lines[1:3]] == [
        ["a", "int64", "1", "to", "4", "100%"],
        ["b", "bytes", "1", "25.0%"],
    ]
    assert sum(float(line.split()[-1][:-1]) for line in lines[1:3]) == pytest.approx(100)
    assert "# From 4 records." in lines


OUTPUTS = {"index": "indexes", "repair": "fixed", "convert": "table.parquet", "report": "page.html"}
SUBCOMMANDS = ["scan", "head", "cat", "schema", *OUTPUTS]


def called(subcommand, folder):
    return [subcommand, *(["-o", folder / OUTPUTS[subcommand]] if subcommand in OUTPUTS else [])]


@needs.posix
@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_a_pipe_gives_what_a_file_does(tmp_path, cache, subcommand):
    (path,) = write_ids(tmp_path, [300], "gzip")
    results = []

    def unnamed(text, folder):
        """Only the names of the input and the output, the spacing around them, and rates may differ."""
        for name in (path, os.path.basename(path), "standard input", "<stdin>", "stdin", tmp_path / folder):
            text = text.replace(html.escape(str(name)), "NAME").replace(str(name), "NAME")
        return re.sub(r" in [\d.]+ m?s.*", "", text).split()

    def content(file, folder):
        if subcommand == "index":
            # An index holds its shard's time, so it is compared by what it finds.
            dataset = tfr.Dataset(path, index=[file])
            return [dataset.locate(number).offset for number in range(len(dataset))]
        return unnamed(file.read_text(), folder) if subcommand == "report" else file.read_bytes()

    for name, source in [("file", path), ("pipe", "-")]:
        (tmp_path / name).mkdir()
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            done = run(*called(subcommand, tmp_path / name), source, stdin=cat.stdout, code=0)
        (written,) = [file for file in (tmp_path / name).rglob("*") if file.is_file()] or [None]
        results.append((unnamed(done.stdout, name), done.stderr, written and content(written, name)))
    assert results[0] == results[1]
    assert results[0][0] or results[0][2]
    assert not cache.exists(), "an index was passed over and built anew"


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_a_bucket(s3, tmp_path, subcommand):
    url = f"s3://cli-{subcommand}"
    (fs := fsspec.filesystem("s3", **s3, use_listings_cache=False)).mkdir(url)
    fs.pipe_file(f"{url}/x", frame(tfr.encode_example({"a": 1})))
    output = ["-o", f"{url}/{OUTPUTS[subcommand]}"] if subcommand in OUTPUTS else []
    run(subcommand, f"{url}/x", *output, "--storage-options", json.dumps(s3), code=0)
    assert len(fs.find(url)) == 1 + bool(output)


@needs.posix
@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_damage_and_hostile_text(tmp_path, subcommand):
    (tmp_path / "out").mkdir()
    record = tfr.encode_example({HOSTILE: HOSTILE})
    (path := tmp_path / f"{HOSTILE}\udcff").write_bytes(frame(record, record)[:-1])
    done = run(
        *called(subcommand, tmp_path / "out"), path, code=0 if subcommand in ("repair", "report") else 1
    )
    assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b\u202e\x7f")
    assert "record 1 at offset" in done.stdout + done.stderr or subcommand == "report"
    assert len(done.stderr.splitlines()) == (subcommand not in ("scan", "repair", "report"))
    assert done.returncode == 0 or not [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert ("\\u" in done.stdout) == (subcommand in ("scan", "head", "cat", "repair"))


@needs.posix
@pytest.mark.parametrize("subcommand", OUTPUTS)
def test_nothing_is_overwritten_unasked(tmp_path, subcommand):
    (path,) = write_ids(tmp_path, [3])
    run(*called(subcommand, tmp_path), path, code=0)
    (output,) = [file for file in tmp_path.rglob("*") if file.is_file() and str(file) != path]
    output.write_text("precious")
    assert "--force" in run(*called(subcommand, tmp_path), path, code=2).stderr
    assert output.read_text() == "precious"
    run(*called(subcommand, tmp_path), path, "--force", code=0)
    assert output.read_bytes() != b"precious"
    if subcommand != "index":
        (tmp_path / "link").symlink_to(path)
        assert "also an input" in run(subcommand, path, "-o", tmp_path / "link", "--force", code=2).stderr


@needs.posix
@pytest.mark.parametrize("subcommand", ["convert", "repair", "report"])
def test_the_file_behind_standard_input_is_never_overwritten(tmp_path, subcommand):
    (path := tmp_path / "x").write_bytes(data := frame(tfr.encode_example({"id": 1})))
    with open(path) as file:
        assert "also an input" in run(subcommand, "-", "-o", path, "--force", stdin=file, code=2).stderr
    assert path.read_bytes() == data


@needs.posix
def test_closed_standard_input_is_named():
    assert "standard input is closed" in run("count", "-", preexec_fn=lambda: os.close(0), code=2).stderr


def test_index(tmp_path, cache):
    paths = write_ids(tmp_path, [2, 3])
    assert run("index", tmp_path, code=0).stdout.split() == [f"{path}.tfrindex" for path in paths]
    assert run("index", tmp_path, "--format=dali", code=0).stdout.split() == [f"{path}.idx" for path in paths]
    assert len(tfr.Dataset(tmp_path)) == 5
    assert not cache.exists()


def test_repair(tmp_path):
    (tmp_path / "in").mkdir()
    damaged = flip(frame(b"a", b"b", b"c", b"d"), 29)[:-1]
    (tmp_path / "in/a").write_bytes(damaged)
    put(tmp_path / "in/b.gz", [b"e"], "gzip")
    lines = run("repair", tmp_path / "in", "-o", tmp_path / "one", code=0).stdout.splitlines()
    assert [line.partition(":")[0] for line in lines[:2]] == ["lost 17 bytes", "lost 16 bytes"]
    assert lines[2].endswith("3 records kept, 2 damaged parts lost")
    (tmp_path / "in/c").write_text("<html>This is no TFRecord file.</html>")
    assert "not written" in run("repair", tmp_path / "in", "-o", f"{tmp_path}/each/", code=1).stdout
    assert [(file.codec, file.records) for file in tfr.scan(tmp_path / "each").files] == [
        ("none", 2),
        ("gzip", 1),
    ]
    assert (
        list(tfr.read_records(tmp_path / "one"))
        == list(tfr.read_records(tmp_path / "each"))
        == [b"a", b"c", b"e"]
    )
    run("repair", tmp_path / "in", "-o", tmp_path / "in", "--force", code=2)
    assert (tmp_path / "in/a").read_bytes() == damaged


@needs.posix
@pytest.mark.parametrize("arguments", [["cat"], ["head", "-n", "99999"], ["convert", "-o", "-"]], ids=str)
def test_a_closed_pipe_ends_quietly(tmp_path, arguments):
    command = [*COMMAND, *arguments, *write_ids(tmp_path, [99_999])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@needs.linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("output", ["x.gz", "x@3", "x.jsonl"])
def test_an_interrupt_leaves_nothing(tmp_path, number, output):
    command = [*COMMAND, "convert", "-", "-o", tmp_path / output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(frame(b"record") * 200_000)
        process.stdin.flush()
        while not os.listdir(tmp_path):
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"", 128 + number)
    assert not os.listdir(tmp_path)


@needs.linux
@pytest.mark.parametrize("flags", [[], ["--from=tfrecord"], ["--from=jsonl"]])
def test_quiet_input_notices_a_signal_that_went_to_another_thread(tmp_path, flags):
    code = """
        import signal, threading
        from tfrecord_rs.cli import main
        threading.Timer(1, signal.raise_signal, [signal.SIGTERM]).start()
        main()"""
    source, sink = os.pipe()
    with open(source) as quiet, open(sink, "wb"):
        done = python(code, "convert", "-", *flags, "-o", tmp_path / "x", stdin=quiet, check=False)
    assert (done.returncode, os.listdir(tmp_path)) == (128 + signal.SIGTERM, [])


@needs.linux
@pytest.mark.parametrize(("pause_at", "is_blocking"), [(0, False), (2, False), (2, True), (14, False)])
def test_a_pause_in_the_input_changes_nothing(tmp_path, pause_at, is_blocking):
    text = b'\n{"id": 1000}\n{"id": 1}\n'
    source, sink = os.pipe()
    os.set_blocking(source, is_blocking)
    os.write(sink, text[:pause_at])
    with subprocess.Popen([*COMMAND, "convert", "-", "-o", tmp_path / "x"], stdin=source) as process:
        os.close(source)
        with open(sink, "wb") as rest:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)
            rest.write(text[pause_at:])
        assert process.wait() == 0
    assert [row["id"].item() for row in tfr.read_examples(tmp_path / "x")] == [1000, 1]


@pytest.mark.parametrize(("kind", "text"), [("jsonl", b'{"id": 7}\n'), ("csv", b"id\n7\n")])
def test_a_gzipped_table_on_standard_input(tmp_path, kind, text):
    (path := tmp_path / "table").write_bytes(gzip.compress(text))
    with open(path) as file:
        run("convert", "-", "--from", kind, "-o", tmp_path / "x", stdin=file, code=0)
    assert [row["id"].item() for row in tfr.read_examples(tmp_path / "x")] == [7]


def test_a_missing_extra_is_named_and_others_need_none(tmp_path):
    code = "sys.modules['pyarrow'] = sys.modules['PIL'] = None; from tfrecord_rs.cli import main; main()"
    (path,) = write_ids(tmp_path, [3])
    done = python(code, "convert", path, "-o", tmp_path / "x.csv", check=False)
    assert (done.returncode, "tfrecord_rs[arrow]" in done.stderr) == (2, True)
    python(code, "convert", path, "-o", tmp_path / "x.jsonl")
    python(code, "report", tmp_path / "part-0", "-o", tmp_path / "x.html")
