"""A URL's query and credentials stay out of every message, log and report."""

import pickle
import traceback
import warnings

import pytest
from click.testing import CliRunner
from clouds import Web
from reference import frame
from servers import free_port

import tfrecord_rs as tfr
from tfrecord_rs import events, tfds
from tfrecord_rs._storage.urls import label
from tfrecord_rs.cli import main

SECRET = "made-up-" + "secret"
EXAMPLE = frame(tfr.encode_example({"n": 1}))
FILES = {"whole": EXAMPLE, "cut": EXAMPLE + EXAMPLE[:-1], "raw": frame(b"\xff"), "text": b"no records here"}
STATUSES = {"forbidden": 403, "busy": 503, "bad": 400}
CALLS = [
    lambda url: list(tfr.read_examples(url)),
    lambda url: list(tfr.read_records(url, on_error="skip")),
    lambda url: vars(tfr.read_records(url))["damage"],
    lambda url: [(report := tfr.scan(url)).files, report.damage, report.missing],
    lambda url: tfr.Dataset(url, {"absent": tfr.Fixed("int64")})[0],
    lambda url: tfr.Dataset(url, index=[url]),
    lambda url: tfr.build_index(url),
    lambda url: tfr.RecordWriter(url),
    lambda url: tfr.RecordWriter(url, append=True),
    lambda url: [event.run for event in events.read_events(url)],
    lambda url: tfds.load(url, "train"),
]
COMMANDS = ["scan", "scan --json", "head", "schema", "index", "index -o x", "repair -o y", "report -o z"]

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture(params=[*FILES, *STATUSES, "absent", "unreachable"])
def url(request, monkeypatch):
    monkeypatch.setenv("TFRECORD_RETRY_SECONDS", "0.02")
    with Web() as cloud:
        cloud.is_open, cloud.rule = True, lambda kind, name: STATUSES.get(name)
        for name, data in FILES.items():
            cloud.put(name, data)
        port = free_port() if request.param == "unreachable" else cloud.server_port
        yield f"http://user:{SECRET}@127.0.0.1:{port}/{request.param}?Signature={SECRET}"


@pytest.mark.parametrize("cache", ["", "simplecache::"])
def test_the_library(url, cache, caplog):
    caplog.set_level("INFO", "tfrecord_rs")
    shown = []
    with warnings.catch_warnings(record=True, action="always") as warned:
        for call in CALLS:
            try:
                shown.append(repr(call(cache + url)))
            except (OSError, tfr.TFRecordError) as error:
                shown += [*traceback.format_exception(error), repr(pickle.dumps(error))]
    shown += [caplog.text, *(str(warning.message) for warning in warned)]
    assert label(url) in "".join(shown)
    assert [text for text in shown if SECRET in text] == []


def test_the_command(url, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    shown = [CliRunner().invoke(main, [*command.split(), url]).output for command in COMMANDS]
    shown += [
        caplog.text,
        *(f"{path} {path.is_file() and path.read_bytes()}" for path in tmp_path.rglob("*")),
    ]
    assert label(url) in "".join(shown)
    assert [text for text in shown if SECRET in text] == []


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("https://token@host/a b?x y#z", "https://host/a b"),
        ("http://[::1]:80/a@2?x", "http://[::1]:80/a@2"),
        ("sftp://user:p@ss@host:22/a", "sftp://host:22/a"),
        ("abfs://container@account/a?sv=1&sig=a/b", "abfs://container@account/a"),
        ("s3://bucket/run-?/day=1/t-?", "s3://bucket/run-?/day=1/t-?"),
        ("zip://t-?::https://u:p@host/a.zip?sig=1", "zip://t-?::https://host/a.zip"),
        ("folder/a?b=c", "folder/a?b=c"),
    ],
)
def test_labels(name, shown):
    assert label(name) == shown
