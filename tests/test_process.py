"""Life in a real process: forks, exits, signals, threads, and a machine that runs out."""

import errno
import os
import signal
import zlib
from concurrent.futures import ThreadPoolExecutor

import needs
import numpy as np
import pytest
from reference import frame, header, put, python, until_error

import tfrecord_rs as tfr

COUNT = 200_000


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "f"
    with tfr.RecordWriter(path) as writer:
        writer.write_batch({"n": np.arange(COUNT), "pad": [bytes(100)] * COUNT})
    return path


@needs.linux
def test_fork_with_readers_and_writers_open(numbers, tmp_path):
    code = """
        reader = tfr.read_batches(sys.argv[1], threads=3).skip(50_000)
        first = next(reader)
        with tfr.RecordWriter(sys.argv[2], threads=3) as writer:
            writer.write_many([b"parent" * 100] * 5000)
            for _ in range(10):
                if (child := os.fork()) == 0:
                    for call in (reader.__next__, reader.state_dict, lambda: writer.write(b""), writer.close):
                        try:
                            call()
                            os._exit(9)
                        except RuntimeError as error:
                            assert "fork" in str(error)
                    reader.close()
                    del first
                    assert tfr.scan(sys.argv[1], threads=3).ok
                    sys.exit(0)
                assert os.waitpid(child, 0)[1] == 0
        print(len(first["n"]) + sum(len(batch["n"]) for batch in reader))"""
    done = python(code, numbers, tmp_path / "out.gz")
    assert (done.stdout, done.stderr, os.listdir(tmp_path)) == ("150000\n", "", ["out.gz"])
    assert list(tfr.read_records(tmp_path / "out.gz")) == [b"parent" * 100] * 5000


def test_exit_with_generators_half_read_after_their_modules_are_cleared(numbers, tmp_path):
    code = """
        from tfrecord_rs import events
        with events.EventWriter(sys.argv[2]) as writer:
            writer.add_scalar("loss", 1)
        dataset = tfr.Dataset(sys.argv[1])
        held = [iter(dataset), iter(tfr.Loader(dataset.map(len, parallel=True), batch_size=2))]
        held += [events.read_events(sys.argv[2], follow=follow) for follow in (False, True)]
        list(map(next, held))
        # Python clears the modules that are still in use in reverse order, and sys last.
        sys.held = held, dict(sys.modules)"""
    assert "Exception ignored" not in python(code, numbers, tmp_path / "log").stderr


def test_exit_with_readers_half_read(numbers):
    code = """
        import collections, threading, time
        held = tfr.read_batches(sys.argv[1], threads=3).skip(50_000)
        stream = tfr.read_arrow(sys.argv[1]).__arrow_c_stream__()
        sources = [[sys.argv[1]] * 5000, open(os.pipe()[0], "rb", buffering=0)]
        for reader in map(tfr.read_records, sources):
            threading.Thread(target=collections.deque, args=(reader, 0), daemon=True).start()
        time.sleep(0.2)"""
    assert python(code, numbers).stderr == ""


# The daemon thread's function must not keep the globals alive, or they would never be finalized.
AT_EXIT = """
import collections, itertools, threading, time
def at_exit(shared, calls, use):
    def finalizer(write=os.write):
        try:
            yield
        finally:
            for call in calls:
                try:
                    call()
                except RuntimeError as error:
                    write(1, b"stranded " if "daemon thread" in str(error) else b"other ")
                else:
                    write(1, b"done ")
    threading.Thread(target=use, args=(shared,), daemon=True).start()
    next(held := finalizer())
    time.sleep(0.3)
    return held
"""


@needs.posix
@pytest.mark.parametrize(
    "source",
    ["[sys.argv[1]] * 50_000, threads=1", "open(os.pipe()[0], 'rb', buffering=0)"],
    ids=["files", "pipe"],
)
def test_a_finalizer_closes_a_reader_that_a_daemon_thread_is_inside(numbers, source):
    code = f"""
reader = tfr.read_batches({source}, features={{"n": tfr.Fixed("int64")}}, batch_size=100_000)
held = at_exit(reader, [reader.__next__, reader.close], collections.deque(maxlen=0).extend)"""
    assert python(AT_EXIT + code, numbers).stdout == "stranded done "


@needs.posix
@pytest.mark.parametrize("source", ["dataset", "tfr.Mix([dataset, dataset])"])
def test_a_finalizer_closes_a_loaders_iterator_that_a_daemon_thread_is_inside(numbers, source):
    code = f"""
import queue
dataset = tfr.Dataset(sys.argv[1]).map(queue.SimpleQueue().get)
batches = iter(tfr.Loader({source}, batch_size=4))
held = at_exit(batches, [batches.__next__, batches.close], next)"""
    assert python(AT_EXIT + code, numbers).stdout == "stranded done "


@pytest.mark.parametrize(
    "source", ["dataset", "mapped", "tfr.Mix([dataset, dataset])", "tfr.Mix([dataset, mapped])"]
)
def test_a_finalizer_saves_a_state_that_counts_just_the_delivered_batches(numbers, source):
    code = f"""
dataset = tfr.Dataset(sys.argv[1], {{"n": tfr.Fixed("int64")}})
mapped = dataset.map(dict, parallel=True)
make = lambda: tfr.Loader({source}, batch_size=2)
twin, states, expected = make(), [], []
for _, batch in zip(range(40), twin):
    states.append(twin.state_dict())
    expected.append(batch["n"].tolist())
loader = make()
batches = iter(loader)
delivered = [next(batches)["n"].tolist()]
def finalizer():
    try:
        yield
    finally:
        try:
            while len(delivered) < len(expected):
                delivered.append(next(batches)["n"].tolist())
        except RuntimeError:
            pass
        count = len(delivered)
        os.write(1, b"%r %r" % (delivered == expected[:count], loader.state_dict() == states[count - 1]))
next(held := finalizer())"""
    assert python(code, numbers).stdout == "True True"


@needs.posix
@pytest.mark.parametrize("target", ["file", "pipe"])
def test_a_finalizer_gives_up_on_a_writer_that_a_daemon_thread_is_inside(tmp_path, target):
    code = f"""
target = sys.argv[1] if {target == "file"} else open(os.pipe()[1], "wb", buffering=0)
writer = tfr.RecordWriter(target, threads=1)
writer.write(b"first")
writer.flush()
calls = [lambda: writer.__exit__(OSError, OSError(), None), writer.close]
held = at_exit(itertools.repeat(os.urandom(1 << 20)), calls, writer.write_many)"""
    assert python(AT_EXIT + code, tmp_path / "f.gz").stdout == "done stranded "
    firsts = [next(tfr.read_records(path, compression="gzip")) for path in tmp_path.iterdir()]
    assert firsts == [b"first"] * (target == "file")


@needs.linux
@pytest.mark.parametrize("source", ["path", "pipe"])
@pytest.mark.parametrize("read", ["read_records", "read_examples", "read_batches"])
def test_interrupts_lose_no_record(numbers, source, read):
    code = f"""
        import numpy.ma, signal, subprocess
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        source = sys.argv[1]
        if {source == "pipe"}:
            source = subprocess.Popen(["cat", source], stdout=subprocess.PIPE).stdout
        features = [{{"n": tfr.Fixed("int64", nullable=True)}}] * {read != "read_records"}
        reader, items, interrupts, armed = tfr.{read}(source, *features), [], 0, False
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        while True:
            try:
                armed = True
                items.extend(reader)
                armed = False
                break
            except KeyboardInterrupt:
                interrupts += 1
        signal.setitimer(signal.ITIMER_REAL, 0)
        import numpy as np
        found = np.hstack([(tfr.parse_example(item) if type(item) is bytes else item)["n"] for item in items])
        print(np.array_equal(found, np.arange({COUNT})), interrupts > 0)"""
    assert python(code, numbers).stdout == "True True\n"


@needs.linux
@pytest.mark.parametrize(
    "call",
    [
        "tfr.scan([sys.argv[1]] * 50_000)",
        "tfr.read_records([sys.argv[1]] * 50_000).skip(10**15)",
        "next(tfr.read_records(open(os.pipe()[0], 'rb')))",
        "tfr.RecordWriter('/dev/null', compression='gzip').write_many(itertools.repeat(bytes(999)))",
    ],
)
def test_ctrl_c_ends_long_calls(numbers, call):
    code = f"import itertools, threading\nthreading.Timer(1, os.kill, (os.getpid(), 2)).start()\n{call}"
    assert "KeyboardInterrupt" in python(code, numbers, check=False).stderr


@needs.linux
@pytest.mark.parametrize("buffering", [-1, 0])
def test_a_quiet_pipe_notices_a_signal_that_went_to_another_thread(buffering):
    code = f"""
        import signal, threading
        source, sink = os.pipe()
        with tfr.RecordWriter(open(sink, "wb", closefd=False)) as writer:
            writer.write(b"first")
        reader = tfr.read_records(open(source, "rb", {buffering}))
        print(next(reader))
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        next(reader)"""
    done = python(code, check=False)
    assert (done.stdout, done.stderr.split()[-1]) == ("b'first'\n", "KeyboardInterrupt")


@needs.linux
def test_a_signal_handler_can_save_the_state(numbers):
    def batches():
        return tfr.read_batches([numbers] * 20, {"n": tfr.Fixed("int64")}, batch_size=COUNT)

    reader, delivered, states = batches(), [], {}
    before = signal.signal(signal.SIGPROF, lambda *_: states.update({len(delivered): reader.state_dict()}))
    signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
    try:
        # No Python code runs between its calls, so a handler that runs here does so inside the reader.
        delivered.extend(reader)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    count = min(count for count in states if count > 0)
    assert count < len(delivered) == 20
    (resumed := batches()).load_state_dict(states[count])
    assert [len(batch["n"]) for batch in resumed] == [COUNT] * (20 - count)


@needs.posix
@pytest.mark.parametrize("as_object", [False, True])
def test_threads_share_readers_and_writers(numbers, tmp_path, as_object):
    with open(numbers, "rb") as a, open(numbers, "rb") as b, open(tmp_path / "f", "wb") as out:
        records = tfr.read_records(a if as_object else numbers)
        batches = tfr.read_batches(b if as_object else numbers, batch_size=100)
        with tfr.RecordWriter(out if as_object else tmp_path / "f") as writer, ThreadPoolExecutor(4) as pool:
            list(pool.map(writer.write_many, [records] * 4))
            list(pool.map(lambda _: [writer.write_batch(batch) for batch in batches], range(4)))
    found = np.concatenate([batch["n"] for batch in tfr.read_batches(tmp_path / "f")])
    np.testing.assert_array_equal(np.sort(found), np.arange(COUNT).repeat(2))


def test_threads_that_take_single_records_share_them_with_calls_that_wait(numbers, tmp_path):
    reader, records = tfr.read_records(numbers, buffer_size=4096), list(tfr.read_records(numbers))

    def copy(period):
        for count, record in enumerate(reader):
            writer.write(record)
            if count % period == 0:
                reader.state_dict()
                writer.flush()

    with tfr.RecordWriter(tmp_path / "f") as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(copy, [97, 1009, 10_007, COUNT]))
    assert sorted(tfr.read_records(tmp_path / "f")) == sorted(records)


@pytest.mark.parametrize("on_a_boundary", [False, True])
def test_a_file_that_shrinks(tmp_path, on_a_boundary):
    record = frame(bytes(984))
    (tmp_path / "f").write_bytes(record * 30_000)
    reader = tfr.read_records(tmp_path / "f", threads=2).skip(10)
    os.truncate(tmp_path / "f", 20_000_000 + (0 if on_a_boundary else 500))
    records, error = until_error(reader)
    assert (len(records), type(error), error.record) == (19_990, tfr.UnexpectedEof, 20_000)


@needs.linux
@pytest.mark.parametrize("name", ["f", "f.gz"])
def test_a_full_disk(tmp_path, name):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        writer = tfr.RecordWriter(sys.argv[1])
        for call in (lambda: writer.write_many(os.urandom(1000) for _ in range(20_000)), writer.close):
            try:
                call()
            except OSError as error:
                print(error.errno, sys.argv[2] in error.filename)"""
    assert python(code, put(tmp_path / name, [b"old"]), name).stdout == f"{errno.EFBIG} True\n" * 2
    assert list(tfr.read_records(tmp_path)) == [b"old"]
    with pytest.raises(OSError, match="No space left"), tfr.RecordWriter("/dev/full") as writer:
        writer.write(b"a")


@needs.posix
def test_kill_9_during_a_write(tmp_path):
    code = """
        with tfr.RecordWriter(sys.argv[1]) as writer:
            writer.write_many([b"flushed"] * 1000)
            writer.flush()
            writer.write_many([b"later" * 100] * 5000)
            os.kill(os.getpid(), 9)"""
    assert python(code, put(tmp_path / "f.gz", [b"old"]), check=False).returncode == -9
    assert list(tfr.read_records(tmp_path)) == [b"old"]
    records, error = until_error(tfr.read_records(tmp_path / ".*.partial"))
    assert (records[:1000], type(error)) == ([b"flushed"] * 1000, tfr.UnexpectedEof)


def bomb(start):
    """Two gigabytes of zeros after `start`, as joined gzip members."""
    return zlib.compress(start, wbits=31) + zlib.compress(bytes(64 << 20), wbits=31) * 32


@needs.linux
@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: header(2**60), "RecordTooLarge"),
        (lambda: header(2**31) + bytes(100), "UnexpectedEof"),
        (lambda: zlib.compress(header(2**31) + bytes(100)), "UnexpectedEof"),
        (lambda: bomb(header(2**31)), "RecordTooLarge"),
        (lambda: bomb(b""), "ChecksumMismatch"),
        (lambda: b"\0\0\0\x12\xff\xff\xff\xff\x0f\x2c" + header(5), "DecompressionError"),
        (lambda: b"\x28\xb5\x2f\xfd\x00\xa8\x01\0\0" + bytes(9), "DecompressionError"),
    ],
    ids=["2^60", "2^31", "2^31 in zlib", "record bomb", "zero bomb", "snappy length", "zstd window"],
)
def test_lies_and_bombs_under_an_address_space_cap(tmp_path, make, error):
    (tmp_path / "f").write_bytes(make())
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000, 1_500_000_000))
        for on_error in ("raise", "skip"):
            print(type(tfr.scan(sys.argv[1], on_error=on_error, threads=2).damage[0].error).__name__)
        next(tfr.read_records(sys.argv[1], threads=2))"""
    done = python(code, tmp_path / "f", check=False, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert (done.stdout.split(), done.returncode) == ([error] * 2, 1)
    assert done.stderr.splitlines()[-1].startswith(f"tfrecord_rs._errors.{error}:")
