import itertools
import os
import threading
import time

import fsspec
import needs
import pytest
from clouds import Web
from reference import COMPRESS, frame, python, random_records, until_error
from servers import WebServer, free_port

import tfrecord_rs as tfr
from tfrecord_rs._index.files import cache_path
from tfrecord_rs._storage.sources import resolve

RECORDS = random_records(300, 1000)
DATA = frame(*RECORDS)
SMALL_RANGES = {"buffer_size": 20_000}


pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def web():
    with WebServer() as server:
        server.files["f"] = DATA
        yield server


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


def test_a_slow_transfer_has_no_time_limit_and_a_silent_one_has(web, monkeypatch):
    monkeypatch.setenv("TFRECORD_STALL_SECONDS", "0.5")
    web.fault = lambda number: "slow"
    assert (list(tfr.read_records(f"{web.url}/f")), len(web.requests)) == (RECORDS, 1)
    web.fault = lambda number: "silent"
    with pytest.raises(OSError, match="Timeout"):
        list(tfr.read_records(f"{web.url}/f"))
    monkeypatch.setenv("TFRECORD_STALL_SECONDS", "30s")
    with pytest.raises(tfr.InvalidArgumentsError, match="TFRECORD_STALL_SECONDS"):
        tfr.read_records(f"{web.url}/f")


@needs.linux
@pytest.mark.parametrize("call", ["list(tfr.read_records(urls))", "tfr.scan(urls)", "tfr.Dataset(urls)"])
@pytest.mark.parametrize("kind", ["info", "read"])
def test_ctrl_c_while_a_server_stalls(call, kind):
    code = f"""
        import signal, threading
        threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        urls = sys.argv[1:]
        {call}"""
    with Web() as cloud:
        cloud.is_open, cloud.rule = True, lambda asked, name: "stall" if asked == kind else None
        cloud.put("a", DATA)
        cloud.put("b", DATA)
        done = python(code, f"{cloud.url}/a", f"{cloud.url}/b", check=False)
    # Had it waited, the server's timeouts would have been logged first.
    assert (done.stderr.endswith("KeyboardInterrupt\n"), "trying again" in done.stderr) == (True, False)


def test_an_outage_that_has_passed_is_no_error(web):
    web.files["g"] = DATA
    reader = tfr.read_records([f"{web.url}/f"] + [f"{web.url}/g"] * 40, threads=1)
    web.fault = lambda number: 400 if number == 30 else None
    first = next(reader)
    time.sleep(0.5)
    assert [first, *reader] == RECORDS * 41


def test_a_signed_url_is_sent_as_given_even_after_a_redirect():
    target = "/a%2Bb?Credential=key%2F2024&disposition=attachment%3B%20name%2A%3Da&Signature=a%2Bb%2Fc%3D*"
    with Web() as cloud:
        cloud.is_open = True
        cloud.put("a+b", DATA)
        # A signature holds for one method only.
        cloud.rule = lambda kind, name: (302, {"Location": target}) if name == "r" else kind == "info" and 403
        for url in (cloud.url + target, f"{cloud.url}/r", f"simplecache::{cloud.url}{target}"):
            assert list(tfr.read_records(url, **SMALL_RANGES)) == RECORDS
        assert cloud.targets == {target, "/r"}


def test_an_index_that_was_cached_without_a_version_is_kept(caplog):
    with WebServer() as old, Web() as cloud:
        cloud.is_open, old.files["f"] = True, DATA
        cloud.put("f", DATA)
        (shard,) = resolve(f"{cloud.url}/f", {}).shards
        (unversioned,) = resolve(f"{old.url}/f", {}).shards
        tfr.Dataset(unversioned.name)
        os.renames(cache_path(unversioned), cache_path(shard._replace(stamp=0)))
        caplog.clear()
        assert (tfr.Dataset(shard.name)[5], caplog.text) == (RECORDS[5], "")
        assert os.path.exists(cache_path(shard))
