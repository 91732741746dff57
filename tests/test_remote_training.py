"""Indexes, datasets and loaders on S3 and a web server."""

import itertools
import json
from pathlib import Path

import needs
import numpy as np
import pytest
from reference import python
from servers import WebServer
from shards import ID, flat, ids, write_ids

import tfrecord_rs as tfr


def serve(server, folder):
    server.files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return [f"{server.url}/{name}" for name in sorted(server.files) if "." not in name]


def fetched(server):
    spans = [request.removeprefix("bytes=").split("-") for request in server.requests]
    server.requests.clear()
    return len(spans), sum(int(last) - int(first) + 1 for first, last in spans)


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst"])
def test_indexes_in_a_bucket(bucket, caplog, suffix):
    url, options, fs = bucket

    def write(first, index):
        with tfr.ShardedWriter(f"{url}/data/x", shards=2, suffix=suffix, index=index, **options) as writer:
            writer.write_batch({"id": np.arange(first, first + 40)})

    def read(**more):
        dataset = tfr.Dataset(f"{url}/data", ID, **options, **more)
        assert dataset[-1] == list(dataset)[-1]
        return sorted(flat(ids(tfr.Loader(dataset, batch_size=7))))

    write(0, index=True)
    assert len(fs.ls(f"{url}/data")) == 4
    assert read() == list(range(40))
    write(40, index=False)
    tfr.build_index(f"{url}/data", f"{url}/indexes", **options)
    assert read(index=f"{url}/indexes") == list(range(40, 80))
    assert not caplog.records
    write(80, index=False)
    assert read() == list(range(80, 120))
    assert "tfrindex: the index is for another file" in caplog.text
    assert "partial" not in caplog.text


def test_building_again_cures_a_change_that_only_a_record_shows(bucket):
    url, options, _ = bucket
    for middle, index in [(b"old", True), (b"new", False)]:
        with tfr.RecordWriter(f"{url}/x", index=index, **options) as writer:
            writer.write_many([bytes(5000), middle, bytes(5000)])
    with pytest.raises(tfr.InvalidIndex, match="build its index again"):
        tfr.Dataset(f"{url}/x", **options)[1]
    tfr.build_index(f"{url}/x", **options)
    assert tfr.Dataset(f"{url}/x", **options)[1] == b"new"


@pytest.mark.parametrize("format", ["native", "dali"])
def test_one_record_is_one_small_request(tmp_path, caplog, format):
    tfr.build_index(write_ids(tmp_path, [30_000], pad=400), format=format)
    with WebServer() as server:
        dataset = tfr.Dataset(serve(server, tmp_path), ID)
        dataset[0]
        server.requests.clear()
        assert dataset[20_000] == {"id": 20_000}
        requests, size = fetched(server)
        assert (requests, size < 900) == (1, True)
        assert dataset.get_batch([9, 29_999, 7, 15_000])["id"].tolist() == [9, 29_999, 7, 15_000]
        assert fetched(server)[0] == 3
    assert not caplog.records


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_ranks_fetch_only_their_own_blocks(tmp_path, codec):
    paths = write_ids(
        tmp_path, [100_000] * 2, codec, pad=1000, index=True, **{"none": {}, "gzip": {"level": 1}}[codec]
    )
    total, seen = sum(Path(path).stat().st_size for path in paths), []
    with WebServer() as server:
        dataset = tfr.Dataset(serve(server, tmp_path), ID)
        for rank in range(4):
            server.requests.clear()
            options = {"batch_size": 1000, "rank": rank, "world_size": 4, "shuffle_bytes": 32 << 20}
            seen += (batches := ids(tfr.Loader(dataset, **options)))
            requests, size = fetched(server)
            assert requests < 50
            # A block of a compressed file reaches from the seek point before it to the one after it.
            assert size < total / 4 * (1.05 if codec == "none" else 1.7)
            assert batches == ids(tfr.Loader(paths, ID, shuffle="blocks", **options))
    assert sorted(flat(seen)) == list(range(200_000))


@pytest.mark.parametrize("shuffle", ["full", "blocks", False])
def test_a_failed_transfer_loses_no_batch(tmp_path, quick_retries, shuffle):
    paths = write_ids(tmp_path, [200] * 4, pad=2000, index=True)
    options = {"batch_size": 10, "shuffle": shuffle, "shuffle_bytes": 30_000}
    with WebServer() as server:
        batches = iter(tfr.Loader(serve(server, tmp_path), ID, **options))
        server.fault = lambda number: 503
        seen = []
        with pytest.raises(OSError, match="transfer failed"):
            seen.extend(batches)
        server.fault = lambda number: None if number % 9 else "drop"
        assert ids(itertools.chain(seen, batches)) == ids(tfr.Loader(paths, ID, **options))


def test_a_server_without_ranges_and_a_signed_url(tmp_path):
    write_ids(tmp_path, [300], pad=100)
    with WebServer() as server:
        server.serves_ranges = False
        (url,) = serve(server, tmp_path)
        assert tfr.Dataset(url + "?signature=1", ID).get_batch([299, 3])["id"].tolist() == [299, 3]
        with pytest.raises(tfr.InvalidArgumentsError, match="name a folder"):
            tfr.build_index(url)


@needs.linux
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_open_the_bucket_again(s3, method):
    code = """
    import json, multiprocessing, fsspec
    options = json.loads(sys.argv[2])
    fsspec.filesystem("s3", **options).mkdir(sys.argv[1])
    with tfr.RecordWriter(f"s3://{sys.argv[1]}/x", storage_options=options) as writer:
        writer.write_many([b"a", b"b"])
    dataset = tfr.Dataset(f"s3://{sys.argv[1]}/x", storage_options=options)
    assert dataset[0] == b"a"
    worker = multiprocessing.get_context(sys.argv[1]).Process(target=dataset.__getitem__, args=(1,))
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
    """
    python(code, method, json.dumps(s3))
