"""What every store must do, through its real client. `clouds.py` has the servers."""

import asyncio
import gc
import itertools
import json
import logging
import pickle
import re
import time
import types

import fsspec
import needs
import pytest
from clouds import TOKEN, Amazon, Azure, Google, Hub, Memory, Web
from reference import COMPRESS, frame, random_records, run, until_error

import tfrecord_rs as tfr
from tfrecord_rs import events
from tfrecord_rs._storage.remote import retries

RECORDS = random_records(300, 1000)
DATA = frame(*RECORDS)
SMALL_RANGES = {"buffer_size": 20_000}
CLIENTS = {"s3": "s3fs", "gcs": "gcsfs", "hub": "huggingface_hub", "azure": "adlfs"}
SERVERS = {"gcs": Google, "hub": Hub, "azure": Azure, "web": Web, "memory": Memory}


def stores(*names):
    cases = [pytest.param(name, marks=[pytest.mark.heavy] if name in CLIENTS else []) for name in names]
    return pytest.mark.parametrize("cloud", cases, indirect=True)


every_server = stores(*CLIENTS, "web")
every_bucket = stores(*CLIENTS, "memory")


@pytest.fixture
def cloud(request):
    needs.package(CLIENTS.get(request.param, "fsspec"))
    with (
        Amazon(request.getfixturevalue("s3")) if request.param == "s3" else SERVERS[request.param]() as store
    ):
        yield store


def put_shards(cloud, count, folder="data"):
    """Shards of one record each, which is the shard's number."""
    names = [f"{folder}/t-{number:05}-of-{count:05}.tfrecord" for number in range(count)]
    for number, name in enumerate(names):
        cloud.put(name, frame(b"%d" % number))
    cloud.count()
    return [f"{cloud.root}/{name}" for name in names], [b"%d" % number for number in range(count)]


def read(cloud, name, **options):
    return list(tfr.read_records(f"{cloud.root}/{name}", **cloud.keywords, **options))


def refuse_for(seconds, verdict, kinds=("list", "info", "read", "write")):
    """A rule that refuses for so long from the first request of these kinds."""
    starts = []

    def rule(kind, name):
        starts.extend([time.monotonic()] if kind in kinds else [])
        return verdict if kind in kinds and starts[-1] < starts[0] + seconds else None

    return rule


class TestListing:
    @every_bucket
    def test_every_kind_of_source(self, cloud):
        urls, records = put_shards(cloud, 12)
        for name, data in {"_SUCCESS": b"", "info.json": b"{}", "more/.hidden": b"x", "more/x": DATA}.items():
            cloud.put(f"data/{name}", data)
        for source in ("data", "data/", "data/*", "data/t-*", "d*/t-*", "**/t-*", "data/t@12.tfrecord"):
            assert tfr.list_files(f"{cloud.root}/{source}", **cloud.keywords) == urls
            assert read(cloud, source) == records
        for absent in ("data/t@13.tfrecord", "data/u*", "nothing", "nothing/*", "nothing/t@9"):
            with pytest.raises(FileNotFoundError):
                read(cloud, absent)

    @stores("s3", "gcs")
    def test_folder_markers_are_not_shards(self, cloud):
        urls, _ = put_shards(cloud, 2)
        for marker in ("data", "data/", "data/sub/", "data/old_$folder$", "data/other"):
            cloud.put(marker, b"")
        cloud.put("data/other/.x", b"x")
        for source in ("data", "data/", "data/*", "data/**"):
            assert tfr.list_files(f"{cloud.root}/{source}", **cloud.keywords) == urls

    @stores("gcs")
    def test_several_pages(self, cloud):
        urls, _ = put_shards(cloud, 2500)
        assert tfr.list_files(urls, **cloud.keywords) == urls
        assert cloud.count() == {"list": 3}

    @stores("s3", "gcs")
    def test_a_listing_that_takes_too_long_is_given_up(self, cloud, monkeypatch):
        monkeypatch.setattr("tfrecord_rs._storage.remote.names.LISTING_SECONDS", 0.1)
        urls, records = put_shards(cloud, 10)
        cloud.rule = lambda kind, name: "stall" if kind == "list" and name in ("", "data/") else None
        assert list(tfr.read_records(urls, **cloud.keywords)) == records


class TestReading:
    @every_server
    @pytest.mark.parametrize("codec", ["none", "gzip"])
    def test_ranges_resuming_and_empty_objects(self, cloud, codec):
        cloud.put("a", b"")
        cloud.put("b", data := COMPRESS[codec](DATA))
        urls = [f"{cloud.root}/a", f"{cloud.root}/b"]
        reader = tfr.read_records(urls, **cloud.keywords, **SMALL_RANGES)
        assert list(itertools.islice(reader, 200)) == RECORDS[:200]
        state = reader.state_dict()
        assert (list(reader), cloud.sent) == (RECORDS[200:], len(data))
        reader = tfr.read_records(urls, **cloud.keywords)
        reader.load_state_dict(state)
        assert list(reader) == RECORDS[200:]
        assert tfr.Dataset(urls, **cloud.keywords).get_batch([299, 0]) == [RECORDS[299], RECORDS[0]]

    @every_server
    def test_a_large_object_and_one_record_of_it(self, cloud):
        cloud.put("f", DATA * 80)
        dataset = tfr.Dataset(f"{cloud.root}/f", **cloud.keywords)
        cloud.count()
        cloud.sent = 0
        assert dataset[307] == RECORDS[7]
        assert (cloud.count(), cloud.sent) == ({"read": 1}, len(frame(RECORDS[7])))

    @every_server
    def test_an_object_that_is_replaced_is_indexed_again(self, cloud):
        middle = [bytes(5000), b"a", b"bc", bytes(5000)], [bytes(5000), b"ab", b"c", bytes(5000)]
        for records in middle:
            cloud.put("f", frame(*records))
            assert list(tfr.Dataset(f"{cloud.root}/f", **cloud.keywords)) == records

    @every_server
    def test_an_object_that_changes_its_size_is_an_error_but_a_log_may_grow(
        self, cloud, tmp_path, quick_retries
    ):
        with events.EventWriter(tmp_path) as writer:
            writer.add_scalar("loss", 1, 1)
        log = next(tmp_path.glob("events*")).read_bytes()
        cloud.put(name := "events.out.tfevents.1", log)
        records = tfr.read_records(f"{cloud.root}/{name}", **cloud.keywords)
        logged = events.read_events(f"{cloud.root}/{name}", **cloud.keywords)
        cloud.put(name, log + log[:20])
        assert [event.step for event in logged if event.kind == "scalar"] == [1]
        # The Hub's client reads no further than the size in its own listing.
        if not isinstance(cloud, Hub):
            with pytest.raises(OSError, match="may have changed"):
                list(records)


class TestRequestsForAHundredShards:
    # What it takes to find the shards, at most. A web server cannot list.
    FINDING = {Amazon: 4, Google: 4, Hub: 3, Azure: 5, Web: 102}  # noqa: RUF012

    def check(self, cloud, reads, more=0):
        counted = cloud.count()
        assert counted.pop("read", 0) <= reads + isinstance(cloud, Web)
        assert 0 < sum(counted.values()) <= self.FINDING[type(cloud)] + more, counted

    @every_server
    def test_reading(self, cloud):
        urls, records = put_shards(cloud, 100)
        folders = [f"{cloud.root}/data", f"{cloud.root}/data/t-*"] if cloud.can_list else []
        for source in (urls, f"{cloud.root}/data/t@100.tfrecord", *folders):
            assert list(tfr.read_records(source, **cloud.keywords)) == records
            self.check(cloud, reads=100)

    @every_server
    def test_a_dataset_that_builds_its_indexes(self, cloud):
        urls, records = put_shards(cloud, 100)
        tfr.Dataset(urls, **cloud.keywords)
        # Each shard is read, and so are its ends. A web server is asked for each name that an index may have.
        self.check(cloud, reads=200, more=0 if cloud.can_list else 700)
        dataset = tfr.Dataset(urls, **cloud.keywords)
        self.check(cloud, reads=0)
        assert pickle.loads(pickle.dumps(dataset))[99] == records[99]
        assert cloud.count()["read"] == 1

    @every_server
    def test_a_dataset_with_published_indexes(self, cloud, tmp_path, caplog):
        urls, records = put_shards(cloud, 100)
        for url, path in zip(urls, tfr.build_index(urls, tmp_path, **cloud.keywords), strict=True):
            with open(path, "rb") as index:
                cloud.put(url.removeprefix(f"{cloud.root}/") + ".tfrindex", index.read())
        cloud.count()
        for reads in (200, 0):
            dataset = tfr.Dataset(urls, **cloud.keywords)
            self.check(cloud, reads, more=0 if cloud.can_list else 100)
        assert (dataset[50], caplog.records) == (records[50], [])


class TestAccess:
    @stores("s3", "gcs", "web")
    def test_a_store_that_may_be_read_but_not_listed(self, cloud):
        urls, records = put_shards(cloud, 10)
        cloud.may_list = False
        for source in (urls, f"{cloud.root}/data/t@10.tfrecord"):
            assert list(tfr.Dataset(source, **cloud.keywords)) == records
        with pytest.raises(PermissionError, match="name@N"):
            read(cloud, "data/t-*")
        with pytest.raises(PermissionError, match=r"t-00000-of-00011"):
            read(cloud, "data/t@11.tfrecord")

    @stores("s3", "gcs")
    def test_writing_without_listing(self, cloud):
        cloud.may_list = False
        for layout in ({"shards": 2}, {"max_records": 150}):
            with tfr.ShardedWriter(f"{cloud.root}/t", suffix="", **layout, **cloud.keywords) as writer:
                writer.write_many(RECORDS)
            assert sorted(read(cloud, "t@2")) == sorted(RECORDS)

    @every_server
    @pytest.mark.parametrize("status", [401, 403])
    def test_a_refusal_is_final(self, cloud, status, caplog):
        cloud.put("f", DATA)
        reader = tfr.read_records(f"{cloud.root}/f", **cloud.keywords)
        cloud.rule = lambda kind, name: status
        cloud.count()
        with pytest.raises(PermissionError, match=str(status)) as caught:
            list(reader)
        assert (caught.value.filename, cloud.count()["read"]) == (f"{cloud.root}/f", 1)
        assert TOKEN not in f"{caught.getrepr(style='native')} {caplog.text}"


class TestWaiting:
    @stores("s3", "gcs", "web")
    @pytest.mark.parametrize("kind", ["info", "read"])
    def test_retry_after_is_honoured_and_logged(self, cloud, kind, caplog):
        cloud.put("f", DATA)
        cloud.rule = refuse_for(0.9, (503, {"Retry-After": 1}), [kind])
        assert read(cloud, "f") == RECORDS
        (logged,) = [record for record in caplog.records if record.levelno >= logging.WARNING]
        assert re.search(
            rf"{cloud.root}/f: the server answered 503.*; trying again in 1\.\d s", logged.message
        )

    @stores("s3", "gcs", "hub", "web")
    def test_a_stalled_request_is_made_again(self, cloud, monkeypatch, caplog):
        monkeypatch.setenv("TFRECORD_STALL_SECONDS", "1")
        cloud.put("f", DATA)
        # The Hub's client has a timeout of its own for downloads.
        stalls = iter(["stall"])
        cloud.rule = lambda kind, name: (
            next(stalls, None) if kind == ("list" if isinstance(cloud, Hub) else "read") else None
        )
        assert read(cloud, "f") == RECORDS
        assert re.search("Timeout.*trying again", caplog.text)

    @stores("s3", "gcs", "web")
    def test_a_lasting_failure_comes_after_the_intact_records(self, cloud, quick_retries):
        urls, records = put_shards(cloud, 3)
        cloud.rule = lambda kind, name: 500 if kind == "read" and "-00002-" in name else None
        reader = tfr.read_records(urls, on_error="skip", **cloud.keywords)
        delivered, error = until_error(reader)
        assert (delivered, reader.damage, error.filename) == (records[:2], [], urls[2])
        assert re.search(r"after \d+ attempts in \d+ seconds \(the server answered 500", str(error))

    @stores("web")
    def test_a_minute_of_throttling_is_within_the_default(self, cloud, monkeypatch):
        """The pauses move a clock of the test's own."""
        now, sleep = [0], asyncio.sleep

        async def pass_time(seconds):
            now[0] += seconds
            await sleep(0)

        monkeypatch.setattr(retries, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
        monkeypatch.setattr(retries, "asyncio", types.SimpleNamespace(sleep=pass_time))
        cloud.put("f", DATA)
        cloud.rule = lambda kind, name: 429 if kind == "read" and now[0] < 100 else None
        assert read(cloud, "f") == RECORDS
        assert 12 < cloud.count()["read"] < 35
        cloud.rule = lambda kind, name: (429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
        with pytest.raises(OSError, match="the server wants no request for"):
            read(cloud, "f")

    @stores("s3", "gcs", "hub")
    def test_an_upload_outlasts_throttling(self, cloud):
        cloud.rule = refuse_for(0.5, 503, ["write"])
        with tfr.RecordWriter(f"{cloud.root}/f", **cloud.keywords) as writer:
            writer.write_many(RECORDS)
        assert read(cloud, "f") == RECORDS


class TestWriting:
    @every_bucket
    @pytest.mark.parametrize("layout", [{"shards": 3}, {"max_records": 100}])
    def test_shards_and_their_indexes(self, cloud, layout, caplog):
        with tfr.ShardedWriter(
            f"{cloud.root}/data/t", suffix=".gz", index=True, **layout, **cloud.keywords
        ) as writer:
            writer.write_many(RECORDS)
        shards = [f"data/t-{number:05}-of-00003.gz" for number in range(3)]
        assert cloud.names() == sorted(name + suffix for name in shards for suffix in ("", ".tfrindex"))
        assert read(cloud, "data", interleave=layout.get("shards", 1)) == RECORDS
        assert sorted(tfr.Dataset(writer.paths, **cloud.keywords)) == sorted(RECORDS)
        assert "indexing" not in caplog.text
        with pytest.raises(FileExistsError, match=re.escape(f"{cloud.root}/data/t-*-of-00003.gz")):
            tfr.ShardedWriter(f"{cloud.root}/data/t", suffix=".gz", shards=2, **cloud.keywords)

    @every_bucket
    def test_overwriting_shows_in_the_callers_own_listing(self, cloud):
        fs, path = fsspec.core.url_to_fs(f"{cloud.root}/data", **cloud.options)
        for records in (RECORDS, RECORDS * 70, [], RECORDS[:1]):
            with tfr.RecordWriter(f"{cloud.root}/data/f", **cloud.keywords) as writer:
                writer.write_many(records)
            assert [info["size"] for info in fs.ls(path, detail=True)] == [len(frame(*records))]
            assert read(cloud, "data/f") == records

    @every_bucket
    @pytest.mark.parametrize("size", [10, 60 << 20], ids=["one part", "several parts"])
    def test_a_failed_write_changes_nothing(self, cloud, size):
        cloud.put("f", frame(b"old"))
        writer = tfr.RecordWriter(f"{cloud.root}/f", **cloud.keywords)
        writer.write(bytes(size))
        with pytest.raises(KeyError), writer:
            raise KeyError
        writer = tfr.ShardedWriter(f"{cloud.root}/t", max_records=1, **cloud.keywords)
        writer.write_many([b"a", b"b", b"c"])
        writer.flush()
        with pytest.warns(tfr.TFRecordWarning, match="never closed"):
            del writer
        gc.collect()
        assert (cloud.names(), read(cloud, "f"), cloud.uploads) == (["f"], [b"old"], {})

    @stores(*CLIENTS)
    def test_a_refused_write_changes_nothing(self, cloud):
        cloud.put("f", frame(b"old"))
        cloud.rule = lambda kind, name: 403 if kind == "write" else None
        with (
            pytest.raises(PermissionError) as caught,
            tfr.RecordWriter(f"{cloud.root}/f", **cloud.keywords) as writer,
        ):
            writer.write(b"new")
        assert (caught.value.filename, cloud.names(), read(cloud, "f")) == (
            f"{cloud.root}/f",
            ["f"],
            [b"old"],
        )

    @stores("s3", "gcs", "hub", "memory")
    @pytest.mark.parametrize("name", ["a[1]", "a?", "a b+c%20", "run [2]/f"])
    def test_odd_names(self, cloud, name):
        with tfr.ShardedWriter(f"{cloud.root}/{name}", suffix="", max_records=9, **cloud.keywords) as writer:
            writer.write(b"a")
        assert (cloud.names(), read(cloud, f"{name}@1")) == ([f"{name}-00000-of-00001"], [b"a"])

    @stores("hub")
    def test_the_hub_gets_one_commit_for_each_shard(self, cloud):
        with tfr.ShardedWriter(f"{cloud.root}/t", shards=2, **cloud.keywords) as writer:
            writer.write_many(RECORDS)
        assert cloud.commits == cloud.names()

    @stores("azure")
    def test_a_copy_that_does_not_end_keeps_its_source(self, cloud, quick_retries):
        cloud.copy_seconds = 3600
        writer = tfr.RecordWriter(f"{cloud.root}/f", **cloud.keywords)
        writer.write_many(RECORDS)
        with pytest.raises(OSError, match=r"the copy of \S+\.partial-00000 is not complete"):
            writer.close()
        assert DATA in cloud.objects.values()
        cloud.copy_seconds = 0.2
        writer.close()
        assert cloud.objects == {"f": DATA}

    @stores("gcs")
    def test_a_zonal_bucket(self, cloud, monkeypatch):
        """Its real client speaks gRPC. This stand-in has the same limits."""
        import gcsfs.core

        class ZonalFile(gcsfs.core.GCSFile):
            def __init__(self, *arguments, finalize_on_close=False, **keywords):
                super().__init__(*arguments, **keywords | {"autocommit": True})
                self.finalize_on_close = finalize_on_close

            def _initiate_upload(self):
                assert self.finalize_on_close
                cloud.put(self.key, b"")
                super()._initiate_upload()

            def commit(self):
                raise ValueError("I/O operation on closed file.")

            def discard(self):
                pass

        monkeypatch.setattr(gcsfs.core, "GCSFile", ZonalFile)
        with tfr.RecordWriter(f"{cloud.root}/f", **cloud.keywords) as writer:
            writer.write_many(RECORDS)
        writer = tfr.RecordWriter(f"{cloud.root}/f", **cloud.keywords)
        writer.write(bytes(20 << 20))
        with pytest.raises(KeyError), writer:
            raise KeyError
        assert cloud.objects == {"f": DATA}

    @stores("s3")
    def test_parts_grow_or_the_object_is_refused(self, cloud, monkeypatch):
        monkeypatch.setattr("tfrecord_rs._storage.remote.uploads.S3_MOST_PARTS", 10)
        options, records = cloud.options | {"default_block_size": 5 << 20}, [bytes(1 << 20)] * 70
        with tfr.RecordWriter(f"{cloud.root}/f", storage_options=options) as writer:
            writer.write_many(records)
        # Two of the requests start and end the upload.
        assert cloud.count()["write"] <= 10 + 2
        writer = tfr.RecordWriter(f"{cloud.root}/f", storage_options=options | {"fixed_upload_size": True})
        with pytest.raises(OSError, match="write more shards"), writer:
            writer.write_many(records * 2)
        assert read(cloud, "f") == records


@stores("s3", "gcs", "azure")
def test_close_never_passes_for_data_that_is_gone(cloud):
    writer = tfr.ShardedWriter(f"{cloud.root}/t", shards=2, **cloud.keywords)
    writer.write_many(RECORDS)
    cloud.rule = lambda kind, name: 403 if kind == "write" else None
    with pytest.raises(PermissionError):
        writer.close()
    cloud.rule = lambda kind, name: None
    with pytest.raises(PermissionError):
        writer.close()
    assert not cloud.names()


@stores("s3", "gcs")
@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_cache_gives_what_was_last_written_through_it(cloud, cache, tmp_path):
    url, protocol = f"{cache}::{cloud.root}/x", cloud.root.partition(":")[0]
    options = {protocol: cloud.keywords["storage_options"], cache: {"cache_storage": str(tmp_path)}}
    for records in (RECORDS, RECORDS[::-1], RECORDS * 2):
        with tfr.RecordWriter(url, storage_options=options) as writer:
            writer.write_many(records)
        assert list(tfr.read_records(url, storage_options=options)) == records


@stores("gcs")
def test_ctrl_c_does_not_wait_for_a_silent_store_to_clean_up(cloud):
    writer = tfr.RecordWriter(f"{cloud.root}/x", **cloud.keywords)
    writer.write_many([bytes(1 << 20)] * 60)
    writer.flush()
    cloud.rule, start = lambda kind, name: "stall", time.monotonic()
    with pytest.raises(KeyboardInterrupt), writer:
        raise KeyboardInterrupt
    assert time.monotonic() - start < retries.stall_seconds()


@stores("s3")
def test_the_command_knows_its_input_under_any_spelling(cloud):
    cloud.put("x", DATA)
    options, url = cloud.keywords["storage_options"], f"{cloud.root}/x"
    for source, given in [(url.replace("s3:", "s3a:"), options), (f"simplecache::{url}", {"s3": options})]:
        arguments = ["repair", source, "-o", url if given is options else f"filecache::{url}", "--force"]
        assert "is also an input" in run(*arguments, "--storage-options", json.dumps(given), code=2).stderr


@stores("web")
def test_the_command_asks_for_a_folder_where_no_index_can_go(cloud):
    cloud.put("x", DATA)
    options = json.dumps(cloud.keywords["storage_options"])
    assert "pass --folder" in run("index", f"{cloud.root}/x?a=b", "--storage-options", options, code=2).stderr
