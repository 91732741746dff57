"""Arrays as the values of events, in the forms that the native module takes."""

import functools
import io
import sys
import wave
from typing import Any

import numpy as np

from .. import _native
from .._errors import InvalidArgumentsError, warn
from .._features.arrays import Array, exact_array, plain_array
from .._options import integer, optional_integer


def as_array(value: Any) -> Array:
    if str(getattr(value, "dtype", "")).endswith("bfloat16"):
        # NumPy has no such type, and float32 holds every value of it.
        value = value.float() if hasattr(value, "float") else np.asarray(value, np.float32)
    try:
        if not hasattr(value, "__array__"):
            # NumPy's own string types would drop trailing zeros.
            value = np.array(value, object) if np.asarray(value).dtype.kind in "SU" else exact_array(value)
        array, nulls = plain_array(value)
    except (TypeError, ValueError) as error:
        raise InvalidArgumentsError(
            f"the value cannot be turned into an array of numbers or strings ({error})"
        ) from None
    if nulls is not None:
        raise InvalidArgumentsError("the array has nulls, which an event cannot store")
    return array


def reals(value: Any) -> Array:
    array = as_array(value)
    if array.dtype.kind not in "biuf" or not array.size:
        raise InvalidArgumentsError(
            f"real numbers are needed, not {array.size} values of the dtype {array.dtype}"
        )
    return array


def scalar(value: Any) -> float:
    if isinstance(value, float | int):
        return float(value)
    array = reals(value)
    if array.size != 1:
        raise InvalidArgumentsError(f"a scalar is one number, not an array of the shape {array.shape}")
    return float(array.item())


def tensor(value: Any) -> tuple[Any, ...]:
    array = as_array(value)
    if array.dtype != object:
        return array.dtype.name, array.shape, array.tobytes()
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise InvalidArgumentsError("a tensor holds numbers or strings, and no other objects")
    return array.shape, [
        item.encode(errors="backslashreplace") if isinstance(item, str) else item for item in array.flat
    ]


def histogram(values: Any, bins: Any, max_bins: int | None) -> tuple[Any, ...]:
    numbers = reals(values).astype(np.float64).ravel()
    if not np.isfinite(numbers).all():
        raise InvalidArgumentsError("a histogram cannot hold NaN or infinity")
    least, most = float(numbers.min()), float(numbers.max())
    try:
        counts, edges = np.histogram(
            numbers, _default_edges() if isinstance(bins, str) and bins == "tensorflow" else bins
        )
    except (TypeError, ValueError) as error:
        raise InvalidArgumentsError(f"these bins cannot be used: {error}") from None
    # Numbers beyond the edges that were given get buckets of their own.
    counts = np.concatenate([[(numbers < edges[0]).sum()], counts, [(numbers > edges[-1]).sum()]])
    limits = np.append(edges, most)
    first, last = np.flatnonzero(counts)[[0, -1]]
    counts, limits, left = (
        counts[first : last + 1],
        limits[first : last + 1],
        limits[first - 1] if first else least,
    )
    if (most_bins := optional_integer("max_bins", max_bins, 1)) is not None:
        starts = np.arange(0, len(counts), -(-len(counts) // most_bins))
        counts, limits = np.add.reduceat(counts, starts), limits[np.append(starts[1:] - 1, -1)]
    with np.errstate(over="ignore"):
        sums = float(numbers.sum()), float(numbers @ numbers)
    # An empty bucket in front gives the first its left edge.
    return least, most, len(numbers), *sums, [left, *limits.tolist()], [0, *counts.tolist()]


@functools.cache
def _default_edges() -> Array:
    """TensorFlow's: from 1e-12 to 1e20 in steps of a tenth, mirrored around zero."""
    positive = np.append(np.cumprod([1e-12] + [1.1] * 773), sys.float_info.max)
    return np.concatenate([-positive[::-1], [0], positive])


def images(value: Any, dataformats: str) -> list[tuple[int, int, int, bytes]]:
    """Each image's height, width, channels and PNG. Anything but uint8 runs from 0 to 1."""
    array, axes = reals(value), str(dataformats).upper()
    if len(set(axes)) != len(axes) or not set("HW") <= set(axes) <= set("NHWC") or len(axes) != array.ndim:
        raise InvalidArgumentsError(f"dataformats={dataformats!r} does not describe the shape {array.shape}")
    for axis in sorted(set("NC") - set(axes)):
        array, axes = array[..., None], axes + axis
    array = array.transpose([axes.index(axis) for axis in "NHWC"])
    _, height, width, channels = array.shape
    if channels > 4:
        raise InvalidArgumentsError(
            f"dataformats={dataformats!r} gives {channels} channels, but 4 is the most"
        )
    if array.dtype != np.uint8:
        array = (np.nan_to_num(array.astype(np.float64)).clip(0, 1) * 255).round().astype(np.uint8)
    return [
        (height, width, channels, _native.encode_png(height, width, channels, each.tobytes()))
        for each in array
    ]


def audio(value: Any, sample_rate: int) -> tuple[int, int, int, bytes, str]:
    """Anything but int16 runs from -1 to 1. Of two dimensions, the shorter is the channels."""
    samples, rate = np.atleast_1d(reals(value).squeeze()), integer("sample_rate", sample_rate, 1)
    samples = (
        samples[:, None] if samples.ndim == 1 else samples.T if len(samples) < samples.shape[1] else samples
    )
    if samples.ndim != 2 or rate * samples.shape[1] >= 2**31:
        raise InvalidArgumentsError(
            f"the shape {samples.shape} at {rate} frames a second does not describe a sound"
        )
    if samples.dtype != np.int16:
        samples = samples.astype(np.float64)
        if not (np.abs(samples) <= 1).all():
            warn("the sound goes beyond -1 to 1, and is clipped")
        samples = (np.nan_to_num(samples).clip(-1, 1) * 32767).round().astype(np.int16)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((samples.shape[1], 2, rate, len(samples), "NONE", ""))
        writer.writeframes(samples.tobytes())
    return rate, samples.shape[1], len(samples), file.getvalue(), "audio/wav"
