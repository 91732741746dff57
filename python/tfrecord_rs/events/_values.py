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
    """Buckets as TensorBoard shows them."""

    left: npt.NDArray[np.float64]
    right: npt.NDArray[np.float64]
    counts: npt.NDArray[np.float64]
    sum: float | None = None
    """That of all the numbers. TensorFlow 2 does not record it, or `sum_squares`."""
    sum_squares: float | None = None


@dataclass(frozen=True, kw_only=True)
class Image:
    width: int
    height: int
    data: bytes = field(repr=False)
    """The image file, usually a PNG."""


@dataclass(frozen=True, kw_only=True)
class Audio:
    data: bytes = field(repr=False)
    """The sound file."""
    content_type: str = "audio/wav"


@dataclass(frozen=True, kw_only=True, eq=False)
class Event:
    """One value of a log, or a record that has none."""

    run: str
    tag: str | None
    step: int
    wall_time: float
    kind: Kind
    value: Any
    """By kind: a `float`, a `Histogram`, a list of `Image` or of `Audio`, a `str` (or nested lists of them),
    an array, a `str`, and for `"other"` the record."""
    plugin: str | None
    """The dashboard that a tensor is for."""
    record: bytes = field(repr=False)
    """The whole serialized Event."""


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
