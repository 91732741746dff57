"""Reading logs, compared with TensorBoard's own loader."""

import gzip
import io
import itertools
import os
import queue
import shutil
import threading

import needs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from reference import flip, frame, put
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray, make_tensor_proto

import tfrecord_rs as tfr
from tfrecord_rs.events import _reading, read_events, read_scalars

LOG = "events.out.tfevents.1.host"
PLUGINS = {
    "scalars": "scalar",
    "histograms": "histogram",
    "images": "image",
    "audio": "audio",
    "text": "text",
}


def simple(step, value=None, tag="loss"):
    event = Event(step=step, wall_time=100 + step)
    event.summary.value.add(tag=tag, simple_value=step if value is None else value)
    return event.SerializeToString()


def tensor(step, value, tag="loss", plugin=None, dtype=None):
    event = Event(step=step)
    entry = event.summary.value.add(tag=tag, tensor=make_tensor_proto(value, dtype))
    if plugin:
        entry.metadata.plugin_data.plugin_name = plugin
    return event.SerializeToString()


def assert_as_in_tensorboard(folder):
    """Returns the kinds that were compared."""
    loader = EventAccumulator(str(folder), size_guidance={"tensors": 0}, purge_orphaned_data=False).Reload()
    events, table, kinds = list(read_events(folder)), pd.DataFrame(read_scalars(folder)), set()
    for tag in set(loader.Tags()["tensors"]) - {"__run_graph__"}:
        plugin = (
            loader.summary_metadata[tag].plugin_data.plugin_name if tag in loader.summary_metadata else None
        )
        ours = [event for event in events if event.tag == tag]
        rows = table[table.tag == tag][["step", "wall_time", "value"]].itertuples(index=False)
        assert list(rows) == [
            (each.step, each.wall_time, each.value) for each in ours if each.kind == "scalar"
        ]
        for event, theirs in zip(ours, loader.Tensors(tag), strict=True):
            assert (event.step, event.wall_time) == (theirs.step, theirs.wall_time)
            value, expected = event.value, make_ndarray(theirs.tensor_proto)
            assert event.kind == PLUGINS.get(plugin, "other" if plugin == "hparams" else "tensor")
            kinds.add(event.kind)
            match event.kind:
                case "histogram":
                    value = np.stack([value.left, value.right, value.counts], 1).astype(expected.dtype)
                case "image":
                    value = [b"%d" % value[0].width, b"%d" % value[0].height, *(each.data for each in value)]
                case "audio":
                    value, expected = [each.data for each in value], expected.reshape(len(value), -1)[:, 0]
                case "text":
                    value = np.char.encode(value).astype(object)
                case "other":
                    assert Event.FromString(value).summary.value[0].tag == tag
                    continue
            np.testing.assert_array_equal(np.array(value, expected.dtype).ravel(), expected.ravel())
    return kinds


@pytest.mark.corpus_kinds("event")
def test_corpus_logs(corpus, corpus_entry):
    assert assert_as_in_tensorboard((corpus / corpus_entry["file"]).parent)
    records = [event.record for event in read_events(corpus / corpus_entry["file"])]
    assert [record for record, _ in itertools.groupby(records)] == list(
        tfr.read_records(corpus / corpus_entry["file"])
    )


def test_tensorflow_2_and_1(tf, tmp_path):
    rng = np.random.default_rng(0)
    images, sounds = rng.random((2, 3, 5, 3), np.float32), rng.random((2, 50, 1), np.float32)
    with (writer := tf.summary.create_file_writer(str(tmp_path / "2"))).as_default():
        for step in range(3):
            tf.summary.scalar("scalar", step / 3, step)
            tf.summary.histogram("histogram", rng.normal(size=99), step)
            tf.summary.image("image", images, step)
            tf.summary.audio("audio", sounds, 8000, step)
            tf.summary.text("text", [["é", "b"]] if step else "one", step)
            tf.summary.write("tensor", np.int16([[step, -1]]), step)
    writer.close()
    assert assert_as_in_tensorboard(tmp_path / "2") == {*PLUGINS.values(), "tensor"}

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.summary.scalar("scalar", 0.0)
        v1.summary.histogram("histogram", rng.normal(size=99))
        v1.summary.image("image", images)
        v1.summary.audio("audio", sounds, 8000)
        v1.summary.text("text", tf.constant("words"))
        with v1.summary.FileWriter(str(tmp_path / "1"), graph) as writer:
            for step in range(3):
                writer.add_summary(session.run(v1.summary.merge_all()), step)
    assert assert_as_in_tensorboard(tmp_path / "1") == set(PLUGINS.values())
    assert [event.kind for event in read_events(tmp_path / "1")][:2] == ["file_version", "other"]


def test_pytorch(tmp_path, torch):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("old", 0.1, 1)
        writer.add_scalar("new", 0.1, 1, new_style=True, double_precision=True)
        writer.add_histogram("histogram", torch.arange(9.0))
        writer.add_image("image", torch.ones(3, 2, 4))
        writer.add_text("text", "words")
        writer.add_tensor("tensor", torch.eye(2, dtype=torch.int8))
    assert len(assert_as_in_tensorboard(tmp_path)) == 5
    assert read_scalars(tmp_path)["value"].tolist() == [np.float32(0.1).item(), 0.1]


@pytest.mark.parametrize("threads", [1, 3])
def test_every_point_comes_in_one_table(tmp_path, threads):
    """There is no file version, an empty event, and a plugin only on a tag's first value."""
    records = [b"", tensor(0, 0.5, "b", "scalars"), tensor(0, 1.0, "not", "other"), tensor(0, 1.0, "bare")]
    for step in range(10_001):
        records += [simple(step, tag="a"), tensor(step, step / 2, "b"), tensor(step, 1.0, "not")]
    put(tmp_path / LOG, [*records, simple(5, -1, "a"), simple(5, np.nan, "a")])
    table = read_scalars(tmp_path, threads=threads)
    assert table["tag"].tolist() == ["b", *["a", "b"] * 10_001, "a", "a"]
    assert table["step"][table["tag"] == "a"].tolist() == [*range(10_001), 5, 5]
    assert table["value"][table["tag"] == "b"].tolist() == [0.5, *np.arange(10_001) / 2]
    np.testing.assert_equal(
        table["value"], [event.value for event in read_events(tmp_path) if event.kind == "scalar"]
    )
    assert pl.DataFrame(table).dtypes == [pl.String, pl.String, pl.Int64, pl.Float64, pl.Float64]
    assert pd.DataFrame(table).shape == (20_005, 5)
    assert set(read_scalars(tmp_path, tags=["b", "absent"])["tag"]) == {"b"}
    assert pl.DataFrame(read_scalars(tmp_path, tags=[])).shape == (0, 5)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int64", "uint8", "uint64", "bool"])
def test_scalars_of_any_real_dtype(tmp_path, dtype):
    value = np.array(-3).astype(dtype)
    put(tmp_path / LOG, [tensor(0, value, plugin="scalars"), tensor(1, value[None])])
    assert read_scalars(tmp_path)["value"].tolist() == [float(value)] * 2


def test_runs_and_the_files_that_count(tmp_path):
    for folder in ("b/deep", "a[1]"):
        (tmp_path / folder).mkdir(parents=True)
    for step, name in enumerate([LOG, f"a[1]/{LOG}", f"a[1]/{LOG}2", "b/deep/x.tfevents"]):
        put(tmp_path / name, [simple(step)])
    for name in ("notes.txt", f"{LOG}.profile-empty", f".{LOG}.crc", f"{LOG}.tfrindex"):
        (tmp_path / name).write_text("not a log")
    (tmp_path / "b/up").symlink_to(tmp_path)
    # A plugin carries over to a run's next file, but not to another run.
    put(tmp_path / f"a[1]/{LOG}1", [tensor(9, "", "t", "text"), tensor(9, 1.0, "s", "scalars")])
    put(tmp_path / f"a[1]/{LOG}3", [tensor(10, 1.0, "s")])
    put(tmp_path / "b/deep/y.tfevents", [tensor(11, 1.0, "s")])
    table = read_scalars(tmp_path)
    expected = [(".", 0), ("a[1]", 1), ("a[1]", 9), ("a[1]", 2), ("a[1]", 10), ("b/deep", 3)]
    assert list(zip(table["run"], table["step"], strict=True)) == expected
    assert [(event.run, event.step) for event in read_events(tmp_path) if event.kind == "scalar"] == expected
    assert read_scalars([tmp_path / "b/deep", tmp_path / LOG])["run"].tolist() == ["b/deep", "."]
    assert read_scalars(io.BytesIO(gzip.compress(frame(simple(4)))))["run"].tolist() == ["."]
    (tmp_path / "empty").mkdir()
    for read, name in itertools.product((read_scalars, read_events), ("empty", "absent")):
        with pytest.raises(FileNotFoundError):
            read(tmp_path / name)


def test_a_log_in_a_bucket(bucket):
    url, options, fs = bucket
    fs.pipe_file(f"{url}/logs/one/{LOG}", frame(simple(1)) + bytes(50))
    fs.pipe_file(f"{url}/logs/two/{LOG}", frame(simple(2)))
    assert read_scalars(f"{url}/logs", **options)["run"].tolist() == ["one", "two"]
    following = read_events(f"{url}/logs", follow=True, **options)
    assert [next(following).step, next(following).step] == [1, 2]
    fs.pipe_file(f"{url}/logs/one/{LOG}", frame(simple(1), simple(3)))
    assert next(following).step == 3


@pytest.mark.parametrize("zeros", [0, 1, 5000])
def test_a_snapshot_keeps_what_is_whole(tmp_path, zeros):
    data, size = frame(simple(1), simple(2)), len(frame(simple(1)))
    put(tmp_path / f"{LOG}2", [simple(3)])
    for cut in range(len(data) + 1):
        (tmp_path / LOG).write_bytes(data[:cut] + bytes(zeros))
        expected = [*range(1, 1 + cut // size), 3]
        assert (
            read_scalars(tmp_path)["step"].tolist()
            == [event.step for event in read_events(tmp_path)]
            == expected
        )


def steps_of_events(source, **options):
    return [event.step for event in read_events(source, **options)]


def steps_of_scalars(source, **options):
    return read_scalars(source, **options)["step"].tolist()


@pytest.mark.parametrize("steps", [steps_of_events, steps_of_scalars])
def test_damage_is_not_taken_for_an_unfinished_end(tmp_path, steps):
    data, size = frame(*map(simple, (1, 2, 3))), len(frame(simple(1)))
    for damaged, lost in [
        (flip(data, size + 2), 2),
        (flip(data, size + 20), 2),
        (flip(data, 2 * size + 20), 3),
        (data[:size] + bytes(size) + data[2 * size :], 2),
    ]:
        (tmp_path / LOG).write_bytes(damaged)
        with pytest.raises(tfr.ChecksumMismatch) as caught:
            steps(tmp_path)
        assert caught.value.record == lost - 1
        with pytest.warns(tfr.TFRecordWarning, match="skipped"):
            assert steps(tmp_path, on_error="skip") == [step for step in (1, 2, 3) if step != lost]
    for foreign in (b"<html>", b"version https://git-lfs.github.com/spec/v1\n"):
        (tmp_path / LOG).write_bytes(foreign)
        with pytest.raises(tfr.NotTFRecord):
            steps(tmp_path)


@pytest.mark.parametrize("steps", [steps_of_events, steps_of_scalars])
@pytest.mark.parametrize("record", [tfr.encode_example({"a": 1}), b'["json"]', simple(1)[:-1]])
def test_a_record_that_is_no_event(tmp_path, steps, record):
    path = put(tmp_path / LOG, [simple(1), record])
    with pytest.raises(
        tfr.ExampleDecodeError, match=r"record 1 at offset 42: .* not a valid Event"
    ) as caught:
        steps(path)
    assert caught.value.path == path


def test_a_scalar_that_is_none_is_not_dropped(tmp_path):
    put(tmp_path / LOG, [tensor(0, [1.0, 2.0], "odd", "scalars"), simple(1)])
    with pytest.raises(tfr.ConversionError, match="odd"):
        read_scalars(tmp_path)
    assert steps_of_scalars(tmp_path, tags="loss") == [1]
    assert next(read_events(tmp_path)).kind == "tensor"


@pytest.fixture
def follower(tmp_path, monkeypatch):
    """Follows `tmp_path`. It gives a function that waits for the next step, or for the error."""
    monkeypatch.setattr(_reading, "_LEAST_PAUSE", 0.005)
    monkeypatch.setattr(_reading, "_SECONDS_TO_HEAL", 0.5)
    seen = queue.Queue()

    def follow():
        try:
            for event in read_events(tmp_path, follow=True):
                if event.tag == "stop":
                    return
                seen.put(event.step)
        except Exception as error:
            seen.put(error)

    (thread := threading.Thread(target=follow, daemon=True)).start()
    yield lambda timeout=10: seen.get(timeout=timeout)
    put(tmp_path / "0.tfevents", [simple(0, tag="stop")])
    thread.join()


@needs.posix
def test_following_through_half_records_zeros_and_new_files(tmp_path, follower):
    with open(tmp_path / LOG, "wb", buffering=0) as file:
        for step, cut, zeros in [(1, 5, 0), (2, 20, 0), (3, 0, 500), (4, 30, 500), (5, 10, 0)]:
            start, record = file.tell(), frame(simple(step))
            file.write(record[:cut] + bytes(zeros))
            with pytest.raises(queue.Empty):
                follower(0.05)
            file.seek(start)
            file.write(record)
            assert follower() == step
        (tmp_path / "run").mkdir()
        put(tmp_path / "run" / LOG, [simple(6)])
        assert follower() == 6
        file.write(frame(simple(7)))
        assert follower() == 7
        os.unlink(tmp_path / "run" / LOG)
        # A hole that fills soon is no damage either.
        start = file.tell()
        file.write(bytes(42) + frame(simple(9)))
        with pytest.raises(queue.Empty):
            follower(0.05)
        os.pwrite(file.fileno(), frame(simple(8)), start)
        assert [follower(), follower()] == [8, 9]
        file.write(flip(frame(simple(10)), 20) + frame(simple(11)))
        error = follower()
    assert (type(error), error.record, error.offset) == (tfr.ChecksumMismatch, 8, 8 * 42)
    assert "record 8 at" in str(error)


def test_following_a_file_that_starts_over(tmp_path):
    put(tmp_path / LOG, [simple(1), simple(2)])
    following = read_events(tmp_path / LOG, follow=True)
    assert [next(following).step, next(following).step] == [1, 2]
    put(tmp_path / LOG, [simple(3)])
    with pytest.warns(tfr.TFRecordWarning, match="shrunk"):
        assert next(following).step == 3


@pytest.mark.parametrize("source", ["", "*", "**", "events*"])
def test_strays_beside_a_log(tmp_path, source):
    log = put(tmp_path / LOG, [simple(1)])
    for kind in ("zip", "tar", "gztar"):
        shutil.make_archive(log, kind, tmp_path, LOG)
    (tmp_path / f"{LOG}:Zone.Identifier").write_text("[ZoneTransfer]\r\nZoneId=3\r\n")
    (tmp_path / f"{LOG}.csv").write_text("step,value\n1,1.0\n2,2.0\n")
    assert read_scalars(tmp_path / source)["step"].tolist() == [1]
    assert [event.step for event in read_events(tmp_path / source)] == [1]


def test_a_damaged_log_is_no_stray(tmp_path):
    (tmp_path / LOG).write_bytes(flip(frame(simple(1)), 0))
    with pytest.raises(tfr.ChecksumMismatch):
        read_scalars(tmp_path)
    (tmp_path / LOG).rename(tmp_path / "tfevents-copy")
    put(tmp_path / LOG, [simple(2)])
    with pytest.warns(tfr.TFRecordWarning, match="passed over .*tfevents-copy"):
        assert read_scalars(tmp_path)["step"].tolist() == [2]


def test_a_glob_of_folders(tmp_path):
    for run in ("lr1", "lr1/eval", "lr2/train", "other"):
        (tmp_path / run).mkdir(parents=True)
        put(tmp_path / run / LOG, [simple(1)])
    (tmp_path / "lr1" / "config.yaml").write_text("rate: 0.001\nlayers: 12\n")
    for glob in ("lr*", "lr*/", "lr*/**"):
        assert sorted(read_scalars(f"{tmp_path}/{glob}")["run"]) == ["lr1", "lr1/eval", "lr2/train"]
    with pytest.raises(FileNotFoundError):
        read_scalars(tmp_path / "none*")


def test_a_glob_of_numbered_files_still_warns_of_a_hole(tmp_path):
    put(tmp_path / "log-0-of-2", [simple(1)])
    with pytest.warns(tfr.TFRecordWarning, match="missing"):
        assert read_scalars(tmp_path / "log-*")["step"].tolist() == [1]
