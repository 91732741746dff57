"""Archives, caches in front of a store, and stores that give only files."""

import io
import os
import tarfile
import zipfile

import pytest
from click.testing import CliRunner
from clouds import Web
from reference import frame, random_records

import tfrecord_rs as tfr
from tfrecord_rs.cli import main

RECORDS = random_records(300, 1000)
DATA = frame(*RECORDS)
SMALL_RANGES = {"buffer_size": 20_000, "threads": 4}


def archive(path, members):
    """Returns the URL of a member, with `{}` for its name."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            for name, data in members.items():
                file.writestr(name, data)
        return f"zip://{{}}::{path}"
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as file:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1
            file.addfile(member, io.BytesIO(data))
    return f"tar://{{}}::{path}"


@pytest.fixture
def web():
    with Web() as server:
        server.is_open = True
        yield server


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz"])
def test_shards_in_an_archive(tmp_path, name):
    url = archive(tmp_path / name, {f"data/t-{number}": DATA for number in range(4)})
    for source in (url.format("data/*"), url.format("data"), [url.format(f"data/t-{n}") for n in range(4)]):
        assert list(tfr.read_records(source, **SMALL_RANGES)) == RECORDS * 4
        assert tfr.Dataset(source).get_batch([1199, 0, 601]) == [RECORDS[299], RECORDS[0], RECORDS[1]]
    done = CliRunner().invoke(main, ["repair", url.format("data/*"), "-o", str(tmp_path / "out")])
    assert (done.exit_code, (tmp_path / "out").read_bytes()) == (0, DATA * 4)


def test_members_of_two_archives_do_not_share_an_index(tmp_path):
    for number, records in enumerate([[b"a", b"bc"], [b"ab", b"c"]]):
        url = archive(tmp_path / f"{number}.tar", {"t": frame(*records)})
        assert list(tfr.Dataset(url.format("*"))) == records


def test_an_archive_on_a_web_server(tmp_path, web, quick_retries):
    archive(tmp_path / "a.zip", {"t": DATA})
    web.put("a.zip", (tmp_path / "a.zip").read_bytes())
    failures = iter([503, 503])
    web.rule = lambda kind, name: next(failures, None)
    assert list(tfr.read_records(f"zip://*::{web.url}/a.zip", **SMALL_RANGES)) == RECORDS


def test_a_file_url(tmp_path):
    (tmp_path / "a b").write_bytes(DATA)
    assert list(tfr.read_records((tmp_path / "a b").as_uri())) == RECORDS


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_cache_downloads_each_shard_once(tmp_path, web, cache):
    options = {"storage_options": {cache: {"cache_storage": str(tmp_path)}}, **SMALL_RANGES}
    for number in range(3):
        web.put(f"t-{number:05}-of-00003", DATA)
    for _ in range(2):
        assert list(tfr.read_records(f"{cache}::{web.url}/t@3", **options)) == RECORDS * 3
    # In newer releases, fsspec's other cache first starts a download to see that the file exists.
    assert web.sent <= len(DATA) * (3 if cache == "simplecache" else 6)


def test_simplecache_replaces_a_copy_that_was_cut_short(tmp_path, web, quick_retries):
    options = {"storage_options": {"simplecache": {"cache_storage": str(tmp_path)}}}
    web.put("t", DATA)
    tfr.scan(f"simplecache::{web.url}/t", **options)
    (copy,) = tmp_path.iterdir()
    os.truncate(copy, len(frame(RECORDS[0])))
    failures = iter([503])
    web.rule = lambda kind, name: kind == "read" and next(failures, None)
    assert list(tfr.read_records(f"simplecache::{web.url}/t", **options)) == RECORDS
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [DATA]
