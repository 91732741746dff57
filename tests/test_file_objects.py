import gzip
import io
import os
import threading

import needs
import pytest
from reference import COMPRESS, frame, put, python, random_records, until_error

import tfrecord_rs as tfr

RECORDS = random_records(200, 300)
DATA = frame(*RECORDS)


class Trickle:
    """Has only `read`, which gives a few bytes a call and then fails, if it is told to."""

    def __init__(self, data, failure=None):
        self.file, self.failure = io.BytesIO(data), failure

    def read(self, size):
        if not (data := self.file.read(min(size, 7))) and self.failure:
            raise self.failure
        return data


@pytest.mark.parametrize("codec", COMPRESS)
@pytest.mark.parametrize("kind", [io.BytesIO, Trickle])
def test_read_whole(tmp_path, codec, kind):
    data = COMPRESS[codec](DATA)
    assert list(tfr.read_records([kind(data), put(tmp_path / "f", [b"x"]), kind(data)])) == [
        *RECORDS,
        b"x",
        *RECORDS,
    ]
    assert list(tfr.read_records([kind(data), kind(data)], interleave=2)) == [
        r for r in RECORDS for _ in range(2)
    ]
    assert (
        list(tfr.read_records(kind(data), byte_offsets=[len(frame(*RECORDS[:150]))], buffer_size=3))
        == RECORDS[150:]
    )
    assert tfr.scan([kind(data), kind(data)]).records == 400


def test_a_seekable_one_starts_where_it_stands_resumes_and_stays_open():
    file = io.BytesIO(b"preamble" + DATA * 100)
    file.seek(8)
    with tfr.read_records(file) as reader:
        state = reader.skip(19_990).state_dict()
        assert list(reader) == RECORDS[190:]
        reader.load_state_dict(state)
        assert list(reader) == RECORDS[190:]
    assert not file.closed


def test_a_pipe_has_no_state():
    with pytest.raises(tfr.InvalidArgumentsError, match="pipe has no state"):
        tfr.read_records(Trickle(DATA)).state_dict()


def test_its_own_exception_comes_intact_and_is_not_damage():
    failure = KeyError("mine")
    reader = tfr.read_records([Trickle(DATA[:-5], failure), Trickle(frame(b"next"))], on_error="skip")
    assert until_error(reader) == (RECORDS[:-1], failure)
    assert (list(reader), reader.damage) == ([b"next"], [])


def test_text_mode_is_refused(tmp_path):
    with open(put(tmp_path / "f", [])) as file, pytest.raises(tfr.InvalidArgumentsError, match="binary mode"):
        tfr.read_records(file)
    with pytest.raises(tfr.InvalidArgumentsError, match="binary file object"):
        tfr.RecordWriter(io.StringIO())


@needs.posix
@pytest.mark.parametrize("codec", ["none", "gzip", "zlib", "zstd", "snappy"])
@pytest.mark.parametrize("blocking", [True, False])
def test_a_live_pipe_delivers_each_record_as_it_comes(codec, blocking):
    ends = os.pipe()
    os.set_blocking(ends[0], blocking)
    with open(ends[0], "rb") as source, open(ends[1], "wb") as sink:
        reader, writer = tfr.read_records(source), tfr.RecordWriter(sink, compression=codec)
        for record in RECORDS[:5]:
            writer.write(record)
            late = threading.Timer(0.02, writer.flush)
            late.start()
            assert next(reader) == record
            late.join()
        writer.close()
        sink.close()
        assert list(reader) == []


def test_a_pipes_sample_is_replayed():
    data = frame(*(tfr.encode_example({"n": n}) for n in range(100)))
    assert next(tfr.read_batches(Trickle(data)))["n"].tolist() == list(range(100))
    batches, error = until_error(tfr.read_batches(Trickle(data[:-1])))
    assert (len(batches[0]["n"]), type(error)) == (99, tfr.UnexpectedEof)
    assert list(tfr.read_batches(Trickle(b""))) == []


@needs.linux
def test_named_pipes_and_devices(tmp_path):
    os.mkfifo(tmp_path / "pipe.gz")

    def produce():
        with tfr.RecordWriter(tmp_path / "pipe.gz") as writer:
            writer.write_many(RECORDS * 50)

    threading.Thread(target=produce).start()
    assert list(tfr.read_records(tmp_path / "pipe.gz")) == RECORDS * 50
    assert (tmp_path / "pipe.gz").is_fifo()
    code = "print(tfr.scan('/dev/stdin').records)"
    with open(put(tmp_path / "f", RECORDS), "rb") as file:
        assert python(code, stdin=file).stdout == "200\n"


class Sipper(io.RawIOBase):
    """Takes a few bytes a call, and fails once at a given size."""

    def __init__(self, fails_at=None):
        self.data, self.fails_at = bytearray(), fails_at

    def write(self, data):
        if self.fails_at is not None and len(self.data) >= self.fails_at:
            self.fails_at = None
            raise BrokenPipeError("mine")
        self.data += data[:1000]
        return len(data[:1000])


def test_short_writes():
    with tfr.RecordWriter(file := Sipper()) as writer:
        writer.write_many(RECORDS * 20)
    assert (file.data, file.closed) == (DATA * 20, False)


def test_a_failed_write_is_final():
    writer = tfr.RecordWriter(file := Sipper(fails_at=5000))
    writer.write_many(RECORDS)
    for call in (writer.flush, writer.close):
        with pytest.raises(BrokenPipeError, match="mine"):
            call()
    assert file.data == DATA[:5000]


def test_a_compressing_file_object_is_not_compressed_again(tmp_path):
    for open_file in (gzip.open, open):
        with open_file(tmp_path / "f.gz", "wb") as file, tfr.RecordWriter(file) as writer:
            writer.write_many(RECORDS)
        assert gzip.decompress((tmp_path / "f.gz").read_bytes()) == DATA


def test_appending_needs_a_path(tmp_path):
    with (
        open(put(tmp_path / "f", [b"a"]), "r+b") as file,
        pytest.raises(tfr.InvalidArgumentsError, match="path"),
    ):
        tfr.RecordWriter(file, append=True)
