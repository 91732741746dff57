import os
import pty
import subprocess
import sys

from reference import flip, frame, put

COMMAND = [sys.executable, "-m", "tfrecord_rs"]


def run(*arguments, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options
    )
    assert "Traceback" not in done.stderr
    return done


def test_scan_of_whole_files(tmp_path):
    done = run("scan", put(tmp_path / "a", [b"x"] * 1200), put(tmp_path / "b", [b"y"], "gzip"))
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.split() for line in done.stdout.splitlines()[1:3]] == [
        ["ok", "1,200", "20,400", "none", str(tmp_path / "a")],
        ["ok", "1", "17", "gzip", str(tmp_path / "b")],
    ]
    assert done.stdout.endswith("1,201 records, 20,417 bytes in 2 files: all intact\n")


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


def test_progress_shows_on_a_terminal(tmp_path):
    import fcntl
    import struct
    import termios
    import time

    os.mkfifo(tmp_path / "pipe")
    ours, theirs = pty.openpty()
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
