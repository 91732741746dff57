import gc
import itertools
import threading
import zipfile

import fsspec
import pytest
from reference import COMPRESS, frame, python, random_records, until_error
from servers import WebServer, free_port

import tfrecord_rs as tfr

RECORDS = random_records(300, 1000)
DATA = frame(*RECORDS)
SMALL_RANGES = {"buffer_size": 20_000}


pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def web():
    with WebServer() as server:
        server.files["f"] = DATA
        yield server


class TestBuckets:
    @pytest.mark.parametrize("layout", [{"shards": 3}, {"max_records": 100}])
    def test_every_kind_of_source(self, bucket, layout):
        url, keys, fs = bucket
        with tfr.ShardedWriter(f"{url}/data/t", suffix=".gz", **layout, **keys) as writer:
            writer.write_many(RECORDS)
        assert len(fs.find(url)) == 3
        fs.pipe({f"{url}/data/_SUCCESS": b"", f"{url}/data/info.json": b'{"a": 1}'})
        width = layout.get("shards", 1)
        for source in (f"{url}/data", f"{url}/data/*", f"{url}/data/t@3.gz", writer.paths):
            assert list(tfr.read_records(source, interleave=width, **keys, **SMALL_RANGES)) == RECORDS
            assert tfr.scan(tfr.list_files(source, **keys), **keys).records == len(RECORDS)
        with pytest.raises(FileExistsError):
            tfr.ShardedWriter(f"{url}/data/t", suffix=".gz", shards=2, **keys)
        for absent in ("data/t@4.gz", "data/u*", "nothing"):
            with pytest.raises(FileNotFoundError):
                tfr.read_records(f"{url}/{absent}", **keys)

    def test_examples_empty_objects_and_rewrites(self, bucket):
        url, keys, fs = bucket
        fs.pipe(f"{url}/a", b"")
        for count in (3, 5000):
            with tfr.RecordWriter(f"{url}/b", **keys) as writer:
                writer.write_batch({"n": range(count)})
            assert next(tfr.read_batches(url, batch_size=9999, **keys))["n"].tolist() == list(range(count))

    @pytest.mark.parametrize("size", [10, 60 << 20], ids=["one part", "several parts"])
    def test_a_failed_upload_publishes_nothing(self, bucket, size):
        url, keys, fs = bucket
        fs.pipe(f"{url}/f", frame(b"old"))
        writer = tfr.RecordWriter(f"{url}/f", **keys)
        writer.write(bytes(size))
        with pytest.raises(KeyError), writer:
            raise KeyError
        writer = tfr.ShardedWriter(f"{url}/t", max_records=1, **keys)
        writer.write_many([bytes(size), b"a", b"b"])
        writer.flush()
        with pytest.warns(tfr.TFRecordWarning, match="never closed"):
            del writer
        gc.collect()
        assert (len(fs.find(url)), list(tfr.read_records(url, **keys))) == (1, [b"old"])

    @pytest.mark.parametrize("name", ["a[1]", "a?", "run [2]/f"])
    def test_names_that_look_like_patterns(self, bucket, name):
        url, keys, fs = bucket
        with tfr.RecordWriter(f"{url}/{name}", **keys) as writer:
            writer.write(b"a")
        assert [path.endswith(name) for path in fs.find(url)] == [True]
        assert list(tfr.read_records(f"{url}/{name}", **keys)) == [b"a"]

    def test_a_large_upload(self, bucket):
        url, keys, _ = bucket
        with tfr.RecordWriter(f"{url}/f", **keys) as writer:
            writer.write_many(RECORDS * 400)
        assert list(tfr.read_records(f"{url}/f", **keys)) == RECORDS * 400


def test_an_upload_that_the_store_refuses(s3):
    writer = tfr.RecordWriter("s3://no-such-bucket/f", storage_options=s3)
    writer.write(b"a")
    with pytest.raises(FileNotFoundError):
        writer.close()


def test_a_folder_is_no_target(tmp_path):
    fsspec.filesystem("memory").pipe("/taken/f", b"")
    for target in ("memory://taken", f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError), tfr.RecordWriter(target) as writer:
            writer.write(b"a")


def test_chained_and_file_urls(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("inner", DATA)
    (tmp_path / "a b").write_bytes(DATA)
    for url in (f"zip://inner::{tmp_path}/a.zip", f"zip://*::{tmp_path}/a.zip", (tmp_path / "a b").as_uri()):
        assert list(tfr.read_records(url)) == RECORDS


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "whole"])
@pytest.mark.parametrize("fault", ["drop", "short", 503, 429])
@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_faults_are_retried_without_loss_or_repeat(web, ranges, fault, codec):
    web.files["f"], web.serves_ranges = COMPRESS[codec](DATA), ranges
    web.fault = lambda number: fault if number in (2, 3, 7, 8, 11) else None
    assert list(tfr.read_records(f"{web.url}/f", **SMALL_RANGES)) == RECORDS
    assert len(web.requests) > 3


def test_a_short_answer_resumes_and_a_document_is_not_data(web):
    web.fault = lambda number: {1: "document", 2: "partial document", 4: "short", 5: "short"}.get(number)
    assert list(tfr.read_records(f"{web.url}/f")) == RECORDS
    starts = [int(wanted[6:].partition("-")[0]) for wanted in web.requests]
    assert starts[-1] > starts[-2] > len(DATA) // 3


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "whole"])
@pytest.mark.parametrize("fault", ["drop", 500, 403])
def test_a_lasting_fault_is_neither_the_end_nor_damage(web, ranges, fault):
    web.serves_ranges = ranges
    web.fault = lambda number: fault if number > (4 if ranges else 1) else None
    reader = tfr.read_records(f"{web.url}/f", on_error="skip", **SMALL_RANGES)
    records, error = until_error(reader)
    assert isinstance(error, OSError)
    assert (records, reader.damage, error.filename) == (RECORDS[: len(records)], [], f"{web.url}/f")
    with pytest.raises(OSError, match=web.url):
        tfr.scan(f"{web.url}/f", on_error="skip", **SMALL_RANGES)
    web.fault = lambda number: None
    reader.load_state_dict(reader.state_dict())
    assert records + list(reader) == RECORDS


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "whole"])
@pytest.mark.parametrize("listed", [len(frame(*RECORDS[:100])), len(DATA) + 100], ids=["small", "large"])
@pytest.mark.parametrize("options", [{}, SMALL_RANGES], ids=["one request", "several"])
def test_a_wrong_size_gives_every_record_or_an_error(web, ranges, listed, options):
    web.listed_sizes["f"], web.serves_ranges = listed, ranges
    records, error = until_error(tfr.read_records(f"{web.url}/f", on_error="skip", **options))
    assert records == RECORDS[: len(records)]
    assert isinstance(error, OSError) or (error, records) == (None, RECORDS)


def test_an_empty_object_gets_no_range_request(web):
    web.files["empty"] = b""
    assert list(tfr.read_records(f"{web.url}/empty")) == []
    assert not any(web.requests)


def test_a_few_large_prefetched_requests(web):
    web.files["f"] = tfr.encode_record(bytes(2**20 - 16)) * 64
    reader = tfr.read_records(f"{web.url}/f?signature=a")
    assert sum(1 for _ in reader) == 64
    assert len(web.requests) <= 9

    state = tfr.read_records(f"{web.url}/f?signature=a").skip(63).state_dict()
    reader = tfr.read_records(f"{web.url}/f?signature=b", buffer_size=2**16)
    web.requests.clear()
    reader.load_state_dict(state)
    assert len(list(reader)) == 1
    assert len(web.requests) < 50


@pytest.mark.parametrize("options", [{}, {"interleave": 7}, {"ordered": False, "threads": 3}])
def test_many_shards_with_one_damaged(web, options):
    web.files = {str(n): frame(b"%d" % n) * 3000 for n in range(40)} | {"5": bytes(50_000)}
    reader = tfr.read_records([f"{web.url}/{n}" for n in range(40)], **options, **SMALL_RANGES)
    records, error = until_error(reader)
    assert error.path == f"{web.url}/5"
    assert sorted(itertools.chain(records, reader)) == sorted([b"%d" % n for n in range(40) if n != 5] * 3000)


def test_what_is_absent_unreachable_or_not_writable(web):
    with pytest.raises(FileNotFoundError):
        tfr.read_records(f"{web.url}/absent?signature=a")
    with pytest.raises(OSError, match="transfer failed") as caught:
        tfr.read_records(f"http://127.0.0.1:{free_port()}/f")
    assert not isinstance(caught.value, FileNotFoundError)
    for call in (lambda: tfr.RecordWriter(f"{web.url}/f"), lambda: tfr.read_records("nonsense://f")):
        with pytest.raises(tfr.InvalidArgumentsError):
            call()


def test_the_extra_is_named():
    done = python("sys.modules['fsspec'] = None\ntfr.read_records('s3://b/f')", check=False)
    assert "tfrecord_rs[remote]" in done.stderr


def test_a_stalled_server_does_not_hold_up_the_exit(web):
    release, given_up = threading.Event(), []

    def stall(number):
        if number > 3 and not release.wait(30):
            given_up.append(number)

    web.fault = stall
    web.lock = threading.Semaphore(100)
    code = """
        import threading, time
        reader = tfr.read_records([sys.argv[1]] * 9)
        threading.Thread(target=list, args=(reader,), daemon=True).start()
        time.sleep(1)
        print("leaving")"""
    try:
        assert python(code, f"{web.url}/f").stdout == "leaving\n"
        assert len(web.requests) > 3
        assert not given_up, "the process left only once the server had answered"
    finally:
        release.set()
