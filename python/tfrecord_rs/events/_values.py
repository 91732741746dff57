"""Events as Python values, the same from TensorFlow 1's forms and from TensorFlow 2's tensors."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from .. import _native
from .._errors import ExampleDecodeError

Kind: TypeAlias = Literal["scalar", "histogram", "image", "audio", "text", "tensor", "file_version", "other"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Histogram:
    """The value of a histogram event, with its buckets as TensorBoard shows them.

    Attributes:
        left: The lower edge of each bucket.
        right: The upper edge of each bucket.
        counts: How many numbers fell into each bucket.
        sum: The sum of all the numbers. It is `None` for TensorFlow 2, which does not record it.
        sum_squares: The sum of their squares. It is `None` for TensorFlow 2 too.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs") as writer:
        ...     writer.add_histogram("weights", [0, 1, 4], bins=2)
        >>> list(events.read_events("logs"))[-1].value.counts
        array([2., 1.])
    """

    left: npt.NDArray[np.float64]
    right: npt.NDArray[np.float64]
    counts: npt.NDArray[np.float64]
    sum: float | None = None
    sum_squares: float | None = None


@dataclass(frozen=True, kw_only=True)
class Image:
    """One picture of an image event.

    Attributes:
        width: Its width in pixels.
        height: Its height in pixels.
        data: The bytes of the image file, which is usually a PNG.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs") as writer:
        ...     writer.add_image("sample", np.zeros((3, 24, 32)))
        >>> list(events.read_events("logs"))[-1].value
        [Image(width=32, height=24)]
    """

    width: int
    height: int
    data: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Audio:
    """One sound of an audio event.

    Attributes:
        data: The bytes of the sound file.
        content_type: The file's media type.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs") as writer:
        ...     writer.add_audio("silence", np.zeros(100))
        >>> list(events.read_events("logs"))[-1].value[0].data[:4]
        b'RIFF'
    """

    data: bytes = field(repr=False)
    content_type: str = "audio/wav"


@dataclass(frozen=True, kw_only=True, eq=False)
class Event:
    """One value in a TensorBoard log, or a record of the log that has no value.

    Attributes:
        run: The path of the event file's folder within the log folder, or `"."`.
        tag: The name of the value, or `None` if the record has no value.
        step: The training step.
        wall_time: When it was logged, in seconds since 1970.
        kind: What `value` is: `"scalar"`, `"histogram"`, `"image"`, `"audio"`, `"text"`, `"tensor"`,
            `"file_version"` or `"other"`.
        value: A `float` for a scalar, a `Histogram`, a list of `Image` or of `Audio`, a `str` or nested lists
            of them for text, an array for a tensor, a `str` for the file version, and otherwise the
            serialized record.
        plugin: The TensorBoard dashboard that a tensor is meant for, or `None`.
        record: The whole serialized Event.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs/run-1") as writer:
        ...     writer.add_scalar("loss", 0.5, 7)
        >>> event = list(events.read_events("logs"))[-1]
        >>> event.run, event.tag, event.step, event.kind, event.value
        ('run-1', 'loss', 7, 'scalar', 0.5)
    """

    run: str
    tag: str | None
    step: int
    wall_time: float
    kind: Kind
    value: Any
    plugin: str | None
    record: bytes = field(repr=False)


def events_in(record: bytes, run: str, plugins: dict[tuple[str, str], str]) -> list[Event]:
    """`plugins` remembers each run's and tag's first, since some writers name it only once."""
    wall_time, step, values = _native.decode_event(record)
    events = []
    for tag, plugin, form, content in values:
        if tag is not None:
            first = plugins.get((run, tag)) if plugin is None else plugins.setdefault((run, tag), plugin)
            plugin = first if plugin is None else plugin
        kind, value = _typed(form, content, plugin)
        value = record if kind == "other" else value
        events.append(
            Event(
                run=run,
                tag=tag,
                step=step,
                wall_time=wall_time,
                kind=kind,
                value=value,
                plugin=plugin,
                record=record,
            )
        )
    return events


def _typed(form: Kind, content: Any, plugin: str | None) -> tuple[Kind, Any]:
    match form:
        case "histogram":
            return form, _trimmed(*content)
        case "image":
            return form, [Image(width=content[0], height=content[1], data=content[2])]
        case "audio":
            return form, [Audio(data=content[0], content_type=content[1])]
        case "tensor":
            return _from_tensor(content, plugin)
    return form, content


def _from_tensor(array: npt.NDArray[Any], plugin: str | None) -> tuple[Kind, Any]:
    """A tensor that is not what its plugin expects stays a tensor."""
    is_real, is_strings = array.dtype.kind in "biuf", array.dtype == object
    match plugin:
        case "scalars" if is_real and array.size == 1:
            return "scalar", float(array.item())
        case "histograms" if is_real and array.shape[1:] == (3,):
            left, right, counts = array.T.astype(np.float64, order="C")
            return "histogram", Histogram(left=left, right=right, counts=counts)
        case "images" if is_strings and array.ndim == 1 and len(array) >= 2 and all(map(_is_size, array[:2])):
            return "image", [
                Image(width=int(array[0]), height=int(array[1]), data=data) for data in array[2:]
            ]
        case "audio" if is_strings and array.shape[1:] == (2,):
            return "audio", [Audio(data=data) for data in array[:, 0]]
        case "text" if is_strings:
            texts = [data.decode(errors="replace") for data in array.flat]
            return "text", np.array(texts, object).reshape(array.shape).tolist()
    return "tensor", array


def _is_size(text: bytes) -> bool:
    return text.isdigit() and len(text) <= 10


def _trimmed(
    least: float,
    most: float,
    total: float,
    squares: float,
    limits: npt.NDArray[np.float64],
    counts: npt.NDArray[np.float64],
) -> Histogram:
    """The outer buckets reach to infinity, so empty ones go and the extremes take the edges' place."""
    if len(limits) != len(counts):
        raise ExampleDecodeError(f"a histogram has {len(limits)} limits for {len(counts)} buckets")
    if len(filled := np.flatnonzero(counts > 0)):
        inner, counts = limits[filled[0] : filled[-1]], counts[filled[0] : filled[-1] + 1]
        left, right = np.append(least, inner), np.append(inner, most)
    else:
        left, right, counts = np.empty((3, 0))
    return Histogram(left=left, right=right, counts=counts, sum=total, sum_squares=squares)
