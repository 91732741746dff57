"""How one value of a record becomes its value at a step: which features are cut, and what decodes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from .._errors import InvalidArgumentsError
from .._features.arrays import Array
from .._features.ragged import Ragged, unchecked
from .._features.schema import NativeSpec, native_spec
from .._features.specs import Fixed, Raw
from .._features.stacking import as_objects
from .assembly import Builder, Output
from .cutting import Axis, CutFeature, stored_shape, whole_features

Offsets: TypeAlias = int | tuple[int, ...] | None

PLACE = native_spec("_valid", Fixed("int64", 3))
"""A sample's record among the chosen ones, its step, and the record's steps, both before trimming.

No feature can have this name, and the sample's own `"_valid"` takes its place.
"""


@dataclass
class Window:
    """Finds the steps at some offsets from the places of samples."""

    offsets: int | tuple[int, ...]
    trim: tuple[int, int]

    def __post_init__(self) -> None:
        self._offsets = np.array(self.offsets)
        self.shape = self._offsets.shape

    def steps(self, places: Array) -> Array:
        """The steps that stand for the offsets."""
        wanted, end = self._wanted(places)
        return np.asarray(np.minimum(np.maximum(wanted, self.trim[0]), end - 1))

    def are_real(self, places: Array) -> Array:
        wanted, end = self._wanted(places)
        return (wanted >= self.trim[0]) & (wanted < end)

    def _wanted(self, places: Array) -> tuple[Array, Array]:
        """The steps at the offsets, and the ends of their records after trimming."""
        places = places[:, None] if self.shape else places
        return places[..., 1] + self._offsets, places[..., 2] - self.trim[1]


class Cutting(NamedTuple):
    """How one output is read for a step."""

    output: Output
    """It decodes a sample, not a record."""
    windows: Sequence[tuple[CutFeature, Offsets]] = ()
    """What is cut from the record."""
    counted: CutFeature | int | Array | None = None
    """What tells each record's steps: a feature, or their number. A value that is taken whole has none."""


@runtime_checkable
class Divisible(Protocol):
    """A builder that knows the steps of its value."""

    def for_window(self, shape: tuple[int, ...]) -> tuple[Builder, Axis | None] | None:
        """One that builds a window of `shape` from cut features, or `None` if they cannot be cut.

        It comes with the axis to cut along, unless that is the first of each spec.
        """

    def step_count(self) -> int | str | None:
        """The number of steps, or the key of an integer for each, or `None` if there are no steps."""


def cutting_of(output: Output, window: Window | None) -> Cutting:
    if window is None:
        return _whole(output)
    if output.builder is None:
        return _of_spec(output, output.specs[0], window)
    assert isinstance(output.builder, Divisible)
    if (divided := output.builder.for_window(window.shape)) is not None:
        builder, axis = divided
        axes = [axis or Axis.of(spec.dtype, stored_shape(spec)) for spec in output.specs]
        return _cut(output, axes, window, Output(output.path, list(map(_renamed, output.specs)), builder))
    match output.builder.step_count():
        case None:
            raise _no_steps(output, "is not a sequence")
        case str(key):
            return _sliced(output, window, CutFeature(output.name, key, axis=Axis.of("int64", (-1,))))
        case count:
            return _sliced(output, window, count)


def cutting_of_values(path: tuple[str, ...], values: Ragged, window: Window | None) -> Cutting:
    """For the user's own values, which have a row for each record."""
    output = Output(path, [PLACE], _Given(values, window))
    return Cutting(output, counted=None if window is None else values.lengths)


def validity(name: str, window: Window) -> Output:
    return Output((PLACE.name, name), [PLACE], _Validity(window))


def _of_spec(output: Output, spec: NativeSpec, window: Window) -> Cutting:
    shape, is_raw = stored_shape(spec), spec.storage == "raw"
    if spec.is_list:
        axis = Axis("bytes", is_optional=spec.allow_missing)
        cut = spec if window.shape else spec._replace(is_list=False, allow_missing=False)
    elif spec.storage == "tensor" or spec.partitions:
        raise _no_steps(output, "cannot be divided without decoding it")
    elif not shape:
        raise _no_steps(output, "is a single value")
    elif spec.nullable or spec.default is not None:
        return _sliced(output, window, shape[0])
    else:
        axis = Axis.of(spec.dtype, shape, is_raw=is_raw)
        if spec.image:
            cut = spec if window.shape else spec._replace(extent="one")
        else:
            kind = Raw if is_raw else Fixed
            cut = native_spec(spec.name, kind(spec.dtype, window.shape + shape[1:]), spec.origin)
    is_ragged = window.shape and (spec.is_list or spec.image)
    builder = _Dense(spec.name, window.shape) if is_ragged else None
    return _cut(output, [axis], window, Output(output.path, [_renamed(cut)], builder))


def _cut(stored: Output, axes: list[Axis], window: Window, output: Output) -> Cutting:
    if not all(axis.width for axis in axes):
        raise _no_steps(stored, "has no values")
    pairs = zip(stored.specs, axes, strict=True)
    features = [CutFeature(spec.name, spec.key, spec.is_list, axis) for spec, axis in pairs]
    return Cutting(output, [(feature, window.offsets) for feature in features], features[0])


def _whole(output: Output) -> Cutting:
    keys = {spec.name: spec.key for spec in output.specs}
    for spec in output.specs:
        keys |= {_partition_name(spec, key): key for key in spec.partition_keys}
    features = [feature for name, key in keys.items() for feature in whole_features(name, key)]
    whole = output._replace(specs=list(map(_renamed, output.specs)))
    return Cutting(whole, [(feature, None) for feature in features])


def _sliced(output: Output, window: Window, counted: CutFeature | int) -> Cutting:
    whole, windows, _ = _whole(output)
    return Cutting(Output(output.path, [*whole.specs, PLACE], _Slice(whole, window)), windows, counted)


def _renamed(spec: NativeSpec) -> NativeSpec:
    """A sample has each feature under its name, since two names may have other windows of one key."""
    partitions = tuple(
        partition if isinstance(partition, int) else (partition[0], _partition_name(spec, partition[1]))
        for partition in spec.partitions
    )
    return spec._replace(key=spec.name, partitions=partitions)


def _partition_name(spec: NativeSpec, key: str) -> str:
    return f"{key} of {spec.name}"


def _no_steps(output: Output, reason: str) -> InvalidArgumentsError:
    return InvalidArgumentsError(
        f"{output.name!r} has no steps, since it {reason}",
        hint="give it the offsets None to have its whole value in each step, or read a list with VarLen",
    )


class _Dense(NamedTuple):
    """A window of a list, which is decoded as a `Ragged` whose rows are all equally long."""

    name: str
    shape: tuple[int, ...]

    def record(self, features: dict[str, Any]) -> Any:
        return features[self.name]

    def batch(self, columns: dict[str, Any]) -> Any:
        column = columns[self.name]
        if isinstance(column.values, Ragged):
            return column
        return column.values.reshape(len(column), *self.shape, *column.values.shape[1:])


class _Slice(NamedTuple):
    """A window of a value that can only be decoded whole."""

    whole: Output
    window: Window

    def record(self, features: dict[str, Any]) -> Any:
        (steps,) = self.window.steps(features[PLACE.name][None])
        return _at(self.whole.record(features), steps)

    def batch(self, columns: dict[str, Any]) -> Any:
        column, steps = self.whole.batch(columns), self.window.steps(columns[PLACE.name])
        rows = np.arange(len(steps))
        if isinstance(column, Ragged):
            return _take(column, rows, steps)
        if column.ndim == 1:
            return as_objects(list(map(_at, column, steps)))
        return column[rows[:, None] if self.window.shape else rows, steps]


class _Given(NamedTuple):
    values: Ragged
    window: Window | None

    def record(self, features: dict[str, Any]) -> Any:
        return self.batch({PLACE.name: features[PLACE.name][None]})[0]

    def batch(self, columns: dict[str, Any]) -> Any:
        places = columns[PLACE.name]
        if self.window is None:
            return self.values[places[:, 0]]
        return _take(self.values, places[:, 0], self.window.steps(places))


class _Validity(NamedTuple):
    window: Window

    def record(self, features: dict[str, Any]) -> Any:
        return self.window.are_real(features[PLACE.name][None])[0]

    def batch(self, columns: dict[str, Any]) -> Any:
        return self.window.are_real(columns[PLACE.name])


def _at(value: Any, steps: Array) -> Any:
    return None if value is None else value[steps]


def _take(column: Ragged, rows: Array, steps: Array) -> Any:
    """A copy of one step of each of `rows`, or of a window of them."""
    starts = column.offsets[rows]
    if steps.ndim == 1:
        return column.values[starts + steps]
    items = starts[:, None] + steps
    if not isinstance(column.values, Ragged):
        return column.values[items]
    return unchecked(column.values[items.ravel()], np.arange(len(rows) + 1) * steps.shape[1], True)
