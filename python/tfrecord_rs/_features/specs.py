"""The specs that say how to decode and encode one feature."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .._errors import InvalidArgumentsError, warn
from .._keywords import explains_keywords
from .._wording import plural
from .base import NUMBERS, REALS, STRINGS, BaseSpec, Partition, dtype_name
from .images import Image

_MOST_VALUES = 2**31 - 1
_MOST_DIMENSIONS = 30

Shape: TypeAlias = int | Iterable[int]


@dataclass(init=False, repr=False, eq=False)
class Fixed(BaseSpec):
    """The spec of a feature that has the same number of values in every record.

    A batch's column is an array of `(batch, *shape)`.

    Args:
        dtype: `"int64"`, `"float32"`, `"bytes"`, `"str"`, or another of NumPy's real number types.
        shape: The shape of one record's values. The default is a single value.
        default: What to give for a record that lacks the feature, or stores it with no type. It is one value,
            or an array of `shape`. Without it such a record is an error.
        nullable: Give a null for such a record instead, and also for an empty list. The column is then a
            masked array.
        key: The feature's name in the record, if it differs from its name in `features`.

    Examples:
        >>> records = [tfr.encode_example({"point": [1, 2]}), tfr.encode_example({})]
        >>> tfr.parse_batch(records, {"point": tfr.Fixed("int64", 2, default=0)})["point"].tolist()
        [[1, 2], [0, 0]]
    """

    dtype: str
    shape: tuple[int, ...] = ()
    default: Any = field(default=None, kw_only=True)
    nullable: bool = field(default=False, kw_only=True)
    key: str | None = field(default=None, kw_only=True)

    @explains_keywords
    def __init__(
        self,
        dtype: object,
        shape: Shape = (),
        *,
        default: object = None,
        nullable: bool = False,
        key: str | None = None,
    ) -> None:
        dtype, shape = dtype_name(dtype, REALS + STRINGS), _shape(shape, "for a varying length use VarLen")
        self._set(
            dtype=dtype,
            shape=shape,
            default=_default(default, dtype, shape),
            nullable=bool(nullable),
            key=key,
        )


@dataclass(init=False, repr=False, eq=False)
class VarLen(BaseSpec):
    """The spec of a feature whose length differs between records. A batch's column is a `Ragged`.

    A record that lacks the feature has no items.

    Args:
        dtype: `"int64"`, `"float32"`, `"bytes"`, `"str"`, or another of NumPy's real number types. With an
            `Image` in its place, each item is a picture.
        shape: The shape of one item. The default is a single value.
        key: The feature's name in the record, if it differs from its name in `features`.

    Examples:
        >>> records = [tfr.encode_example({"tokens": [5, 6, 7]}), tfr.encode_example({"tokens": [8]})]
        >>> tfr.parse_batch(records, {"tokens": tfr.VarLen("int32")})["tokens"].tolist()
        [[5, 6, 7], [8]]
    """

    dtype: str | Image
    shape: tuple[int, ...] = ()
    key: str | None = field(default=None, kw_only=True)

    @explains_keywords
    def __init__(self, dtype: object, shape: Shape = (), *, key: str | None = None) -> None:
        shape = _shape(shape, "give the shape of one item")
        if not isinstance(dtype, Image):
            self._set(dtype=dtype_name(dtype, REALS + STRINGS), shape=shape, key=key)
        elif shape:
            raise InvalidArgumentsError("a VarLen of pictures takes no shape", hint="give the Image a size")
        else:
            self._set(dtype=dtype, shape=shape, key=dtype.key if key is None else key)


@dataclass(init=False, repr=False, eq=False)
class Raw(BaseSpec):
    """The spec of a bytes value that holds a little-endian array, which `tf.io.decode_raw` would read.

    A batch's column is one stacked array. It is a `Ragged` if `shape` starts with -1, and an object array if
    a later dimension is -1.

    Args:
        dtype: Any of NumPy's number types.
        shape: The shape of one record's array. One dimension may be -1, and then follows from the number of
            bytes.
        key: The feature's name in the record, if it differs from its name in `features`.

    Examples:
        >>> record = tfr.encode_example({"pixels": bytes([1, 2, 3, 4])})
        >>> tfr.parse_example(record, {"pixels": tfr.Raw("uint8", (-1, 2))})["pixels"].tolist()
        [[1, 2], [3, 4]]
    """

    dtype: str
    shape: tuple[int, ...]
    key: str | None = field(default=None, kw_only=True)

    @explains_keywords
    def __init__(self, dtype: object, shape: Shape, *, key: str | None = None) -> None:
        self._set(dtype=dtype_name(dtype, NUMBERS), shape=_shape(shape), key=key)
        if self.shape.count(-1) > 1:
            raise InvalidArgumentsError(
                f"only one dimension of {self.shape} can be -1, since no shape is stored"
            )


@dataclass(init=False, repr=False, eq=False)
class Tensor(BaseSpec):
    """The spec of a bytes value that holds a TensorProto, which `tf.io.parse_tensor` would read.

    A batch's column is one stacked array. It is a `Ragged` if only the first dimension is -1, and an object
    array if a later one is -1 or there is no `shape`.

    Args:
        dtype: The dtype that the tensor is stored with.
        shape: The shape that every tensor must have. Any dimension may be -1, for any size. By default every
            shape is accepted.
        key: The feature's name in the record, if it differs from its name in `features`.

    Examples:
        >>> features = {"matrix": tfr.Tensor("float64")}
        >>> record = tfr.encode_example({"matrix": np.eye(2)}, features)
        >>> tfr.parse_example(record, features)["matrix"].tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """

    dtype: str
    shape: tuple[int, ...] | None = None
    key: str | None = field(default=None, kw_only=True)

    @explains_keywords
    def __init__(self, dtype: object, shape: Shape | None = None, *, key: str | None = None) -> None:
        self._set(
            dtype=dtype_name(dtype, NUMBERS + STRINGS),
            shape=None if shape is None else _shape(shape),
            key=key,
        )


@dataclass(init=False, repr=False, eq=False)
class FeatureList(BaseSpec):
    """The spec of a SequenceExample's feature list, which holds one feature for each step of a sequence.

    One record gives its steps as if they were a batch. A batch's column is a `Ragged` of those steps.

    Args:
        spec: The spec of one step.
        allow_missing: With `True`, a record that lacks the list has no steps. With `False` it is an error.
        key: The feature's name in the record, if it differs from its name in `features`.

    Examples:
        >>> record = tfr.encode_example({}, feature_lists={"path": [[0, 0], [1, 2]]})
        >>> tfr.parse_example(record, {"path": tfr.FeatureList(tfr.Fixed("int64", 2))})["path"].tolist()
        [[0, 0], [1, 2]]
    """

    spec: Fixed | VarLen | Raw | Tensor | Image
    allow_missing: bool = field(default=True, kw_only=True)
    key: str | None = field(default=None, kw_only=True)

    @explains_keywords
    def __init__(self, spec: object, *, allow_missing: bool = True, key: str | None = None) -> None:
        step = _sequence_feature(spec) if type(spec).__name__ == "FixedLenSequenceFeature" else as_spec(spec)
        if isinstance(step, FeatureList):
            if isinstance(spec, FeatureList):
                raise InvalidArgumentsError("a FeatureList cannot hold another")
            allow_missing = allow_missing and step.allow_missing
            step = step.spec
        self._set(spec=step, allow_missing=bool(allow_missing), key=step.key if key is None else key)


Spec: TypeAlias = Fixed | VarLen | Raw | Tensor | Image | FeatureList
_Cell = TypeVar("_Cell", Fixed, VarLen)


def as_spec(spec: Any) -> Spec:
    """One of our specs, for itself or for one of `tf.io`'s. Those are known by name, to spare the import."""
    if isinstance(spec, Spec):
        return spec
    match type(spec).__name__:
        case "FixedLenFeature":
            return Fixed(spec.dtype, spec.shape, default=spec.default_value)
        case "VarLenFeature":
            return VarLen(spec.dtype)
        case "FixedLenSequenceFeature":
            # Without allow_missing, TensorFlow takes it only for a feature list.
            return (
                _padded(VarLen(spec.dtype, spec.shape), spec)
                if spec.allow_missing
                else _sequence_feature(spec)
            )
        case "RaggedFeature":
            return _ragged_feature(spec)
        case "SparseFeature":
            raise InvalidArgumentsError("this SparseFeature spans several keys", hint="read each with VarLen")
    raise InvalidArgumentsError(
        f'a spec is a Fixed, VarLen, Raw, Tensor, Image or FeatureList, such as Fixed("int64"), not {spec!r}'
    )


def padding_and_partitions(cell: Fixed | VarLen | Raw | Tensor) -> tuple[Any, tuple[Partition, ...]]:
    """What a spec keeps of the one of TensorFlow's that it stands for."""
    return cell._fill, cell._partitions


def _sequence_feature(spec: Any) -> FeatureList:
    return FeatureList(_padded(Fixed(spec.dtype, spec.shape), spec), allow_missing=spec.allow_missing)


def _padded(cell: _Cell, sequence_feature: Any) -> _Cell:
    """The default of a `FixedLenSequenceFeature` is what it pads with."""
    if sequence_feature.default_value is not None:
        try:
            cell._set(_fill=_default(sequence_feature.default_value, str(cell.dtype), ()))
        except InvalidArgumentsError:
            warn(f"default_value is not one {cell.dtype} value, so to_dense will not pad with it")
    return cell


def _ragged_feature(spec: Any) -> VarLen:
    """Uniform partitions at the end are the shape of an item, and the others divide items into rows."""
    partitions: list[Any] = [
        _shape(part.length, "")[0]
        if (form := type(part).__name__) == "UniformRowLength"
        else (form, part.key)
        for part in spec.partitions
    ]
    keyed = max((at + 1 for at, part in enumerate(partitions) if isinstance(part, tuple)), default=0)
    cell = VarLen(spec.dtype, partitions[keyed:], key=spec.value_key)
    if keyed:
        cell._set(_partitions=tuple(partitions[:keyed]))
    return cell


def _shape(shape: Any, hint_on_open: str | None = None) -> tuple[int, ...]:
    """With no hint, dimensions may be open, as -1 or None."""
    try:
        sizes = list(shape) if isinstance(shape, Iterable) else [operator.index(shape)]
        sizes = [-1 if size is None else operator.index(size) for size in sizes]
    except (TypeError, ValueError):
        raise InvalidArgumentsError(f"a shape is a tuple of integers, not {shape!r}") from None
    closed = [size for size in sizes if size != -1 or hint_on_open is not None]
    if any(size < 1 for size in closed):
        allowed = "positive or -1" if hint_on_open is None else "positive"
        raise InvalidArgumentsError(
            f"the dimensions of {tuple(sizes)} must be {allowed}", hint=hint_on_open or None
        )
    if math.prod(closed) > _MOST_VALUES or len(sizes) > _MOST_DIMENSIONS:
        raise InvalidArgumentsError(f"the shape {tuple(sizes)} is too large for a record")
    return tuple(sizes)


def _default(default: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    """One Python value or a flat tuple of them, checked against the dtype."""
    if default is None:
        return None
    given = np.array(default.numpy() if hasattr(default, "numpy") else default, object)
    if given.ndim > 0 and given.size != math.prod(shape):
        raise InvalidArgumentsError(
            f"the default has {plural(given.size, 'value')}, which cannot fill the shape {shape}"
        )
    try:
        values = tuple(_default_value(value, dtype) for value in given.flat)
    except (TypeError, ValueError, ArithmeticError):
        raise InvalidArgumentsError(f"{dtype} cannot hold the default {default!r}") from None
    return values if given.ndim > 0 and shape else values[0]


def _default_value(value: Any, dtype: str) -> Any:
    if isinstance(value, str | bytes) != (dtype in STRINGS):
        raise TypeError
    if dtype in STRINGS:
        encoded = value.encode() if isinstance(value, str) else bytes(value)
        return encoded.decode() if dtype == "str" else encoded
    with np.errstate(over="raise"):
        stored = np.array(value, dtype).item()
    if isinstance(stored, float):
        return float(value)
    if stored != value:
        raise ValueError
    return stored
