"""`EventWriter`, read back by TensorBoard's own loader."""

import io
import os
import time
import wave

import needs
import numpy as np
import pytest
from PIL import Image
from reference import python
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray
from test_event_reading import assert_as_in_tensorboard

import tfrecord_rs as tfr
from tfrecord_rs.events import EventWriter, read_events, read_scalars

RNG = np.random.default_rng(0)


@pytest.fixture
def writer(tmp_path):
    with EventWriter(tmp_path / "run") as writer:
        yield writer


def loaded(writer):
    writer.flush()
    return EventAccumulator(os.path.dirname(writer.path), size_guidance={"tensors": 0, "scalars": 0}).Reload()


def test_every_kind_is_what_protobuf_would_write(writer, tmp_path):
    writer.add_scalar("zero", 0, 0)
    writer.add_histogram("histogram", [-1, 0, 0, 2.5], 1)
    writer.add_image("image", RNG.random((3, 4, 5)), 2)
    writer.add_images("images", RNG.random((2, 1, 4, 5)), 3)
    writer.add_audio("audio", RNG.random(100), 4)
    writer.add_text("text", "**é**", 5)
    writer.add_tensor("tensor", np.eye(2), -6)
    writer.close()
    assert len(assert_as_in_tensorboard(tmp_path / "run")) == 6
    records = list(tfr.read_records(writer.path))
    assert [Event.FromString(record).SerializeToString() for record in records] == records
    assert Event.FromString(records[0]).file_version == "brain.Event:2"


def test_scalars(writer):
    values = [0.0, 7, True, np.float16(2), np.array([3.5]), np.ones(()), 1e300, np.float32(1.5)]
    for step, value in enumerate(values):
        writer.add_scalar("a", value, [np.int8, np.array, float][step % 3](step), 1000 + step)
    writer.add_scalar("b", 0.1, double_precision=True)
    writer.add_scalar("b", 0.1, 2**62, new_style=True)
    log = loaded(writer)
    assert [point.value for point in log.Scalars("a")] == [0, 7, 1, 2, 3.5, 1, np.inf, 1.5]
    assert [(point.step, point.wall_time) for point in log.Scalars("a")] == [(n, 1000 + n) for n in range(8)]
    assert [make_ndarray(point.tensor_proto).item() for point in log.Tensors("b")] == [
        0.1,
        np.float32(0.1).item(),
    ]
    assert abs(log.Tensors("b")[0].wall_time - time.time()) < 600


def test_several_scalars_go_to_runs_of_their_own(writer, tmp_path):
    writer.add_scalars("loss/all", {"train": 1, "../test": 2}, 3)
    writer.close()
    table = read_scalars(tmp_path / "run")
    assert list(zip(table["run"], table["tag"], table["value"], strict=True)) == [
        ("loss_all_.._test", "loss/all", 2),
        ("loss_all_train", "loss/all", 1),
    ]


def test_the_default_buckets_are_tensorflows(writer, tf):
    values = np.append(RNG.normal(size=500), [0, 1e30, -1e-13])
    writer.add_histogram("h", values)
    ours = loaded(writer).Histograms("h")[0].histogram_value
    summary = tf.compat.v1.Summary.FromString(tf.raw_ops.HistogramSummary(tag="h", values=values).numpy())
    theirs = summary.value[0].histo

    def filled(histogram):
        return [bucket for bucket in zip(histogram.bucket_limit, histogram.bucket, strict=True) if bucket[1]]

    assert filled(ours) == filled(theirs)
    for name in ("min", "max", "num", "sum", "sum_squares"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))


@pytest.mark.parametrize(
    ("options", "counts"),
    [({"bins": 2}, [5, 5]), ({"bins": [2, 4, 6]}, [2, 2, 3, 3]), ({"bins": 10, "max_bins": 3}, [4, 4, 2])],
)
def test_other_buckets_lose_no_number(writer, options, counts):
    writer.add_histogram("h", np.arange(10), **options)
    writer.close()
    histogram = list(read_events(writer.path))[1].value
    assert (histogram.counts.tolist(), histogram.left[0], histogram.right[-1]) == (counts, 0, 9)
    assert (histogram.left < histogram.right).all()


def test_tensors_of_pytorch(writer, torch):
    pixels = RNG.integers(256, size=(5, 7, 3), dtype=np.uint8)
    writer.add_scalar("a", torch.ones((), requires_grad=True), torch.tensor(3))
    writer.add_scalar("a", torch.tensor(1.5, dtype=torch.bfloat16), 4)
    writer.add_image("i", torch.from_numpy(pixels).permute(2, 0, 1) / 255)
    log = loaded(writer)
    assert [(point.step, point.value) for point in log.Scalars("a")] == [(3, 1), (4, 1.5)]
    np.testing.assert_array_equal(Image.open(io.BytesIO(log.Images("i")[0].encoded_image_string)), pixels)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_images(writer, channels):
    pixels = RNG.integers(256, size=(5, 7, channels), dtype=np.uint8)
    writer.add_image("i", pixels, dataformats="HWC")
    writer.add_image("i", pixels.transpose(2, 0, 1) / np.float32(255))
    writer.add_images("batch", [pixels, 255 - pixels], dataformats="NHWC")
    writer.add_image("plane", np.float32([[-1, np.nan, 0.5, 9]]), dataformats="HW")
    log = loaded(writer)

    def decoded(file):
        return np.atleast_3d(Image.open(io.BytesIO(file))).tolist()

    for image in log.Images("i"):
        assert (image.height, image.width, decoded(image.encoded_image_string)) == (5, 7, pixels.tolist())
    width, height, *files = log.Tensors("batch")[0].tensor_proto.string_val
    assert (width, height, list(map(decoded, files))) == (
        b"7",
        b"5",
        [pixels.tolist(), (255 - pixels).tolist()],
    )
    assert decoded(log.Images("plane")[0].encoded_image_string) == [[[0], [0], [128], [255]]]


def test_audio(writer):
    writer.add_audio("a", [[0, 1, -1], [0.5, 0, 0]], sample_rate=8000)
    writer.add_audio("b", np.int16([[-32768, 5]]))
    with pytest.warns(tfr.TFRecordWarning, match="clipped"):
        writer.add_audio("c", [2.0])
    log = loaded(writer)
    expected = {
        "a": (8000, 2, [0, 16384, 32767, 0, -32767, 0]),
        "b": (44100, 1, [-32768, 5]),
        "c": (44100, 1, [32767]),
    }
    for tag, (rate, channels, samples) in expected.items():
        (sound,) = log.Audio(tag)
        with wave.open(io.BytesIO(sound.encoded_audio_string)) as file:
            assert (
                (file.getframerate(), file.getnchannels())
                == (sound.sample_rate, channels)
                == (rate, channels)
            )
            assert np.frombuffer(file.readframes(sound.length_frames), "<i2").tolist() == samples


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).reshape(2, 3).T.astype(dtype) for dtype in ("bool", "u2", ">i8", "f2", "f8", "c8")),
        np.zeros((0, 2), np.float32),
        np.array(5, np.int8),
        np.array([[b"a\0"], [b""]], object),
    ],
    ids=lambda array: str(array.dtype),
)
def test_tensors(writer, array):
    writer.add_tensor("t", array)
    for found in (
        make_ndarray(loaded(writer).Tensors("t")[0].tensor_proto),
        list(read_events(writer.path))[1].value,
    ):
        assert (found.dtype.name, found.shape, found.tolist()) == (
            array.dtype.name,
            array.shape,
            array.tolist(),
        )


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("scalar", (b"tag", 1)),
        ("scalar", ("t", "1")),
        ("scalar", ("t", None)),
        ("scalar", ("t", [1, 2])),
        ("scalar", ("t", 1j)),
        ("scalar", ("t", 1, 0.5)),
        ("scalar", ("t", 1, 2**63)),
        ("histogram", ("t", [])),
        ("histogram", ("t", [1, np.nan])),
        ("histogram", ("t", [1], 0, "many")),
        ("image", ("t", np.zeros((8, 8, 3)))),
        ("image", ("t", np.zeros((8, 8)))),
        ("images", ("t", np.zeros((0, 3, 8, 8)))),
        ("audio", ("t", np.zeros((2, 3, 4)))),
        ("text", ("t", 5)),
        ("tensor", ("t", [[1], [2, 3]])),
        ("tensor", ("t", [{}])),
    ],
)
def test_a_wrong_value_is_refused_and_the_log_goes_on(writer, method, arguments):
    with pytest.raises(tfr.InvalidArgumentsError):
        getattr(writer, f"add_{method}")(*arguments)
    writer.add_scalar("after", 1)
    writer.close()
    assert [event.tag for event in read_events(writer.path)] == [None, "after"]
    with pytest.raises(ValueError, match="closed"):
        writer.add_scalar("late", 1)


def test_the_timer_flushes(tmp_path):
    with EventWriter(tmp_path, flush_secs=0.01) as writer:
        writer.add_scalar("a", 1)
        assert next(event for event in read_events(tmp_path, follow=True) if event.tag).value == 1


def test_writers_of_one_run_keep_their_order(tmp_path):
    for step in range(12):
        EventWriter(tmp_path).add_scalar("never closed", step, step)
    assert read_scalars(tmp_path)["step"].tolist() == list(range(12))


@needs.linux
def test_exit_a_failure_and_a_fork_lose_and_repeat_nothing(tmp_path):
    code = """
    from tfrecord_rs.events import EventWriter
    writer = EventWriter(sys.argv[1], flush_secs=1000)
    writer.add_scalar("a", 1)
    if os.fork() == 0:
        sys.exit()
    os.wait()
    writer.add_scalar("a", 2)
    sys.exit("failed")
    """
    assert python(code, tmp_path, check=False).stderr == "failed\n"
    assert read_scalars(tmp_path)["value"].tolist() == [1, 2]
