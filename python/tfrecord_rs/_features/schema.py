"""Compiles a `features` dict for the native module."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _native
from .._errors import InvalidArgumentsError
from .base import Partition
from .images import CROPS_KEY, Image, NativeImage, check_groups
from .specs import FeatureList, Fixed, Raw, Spec, Tensor, VarLen, as_spec, padding_and_partitions

Features: TypeAlias = Mapping[str, Any]
"""A spec for each name: a `Spec`, or one of `tf.io`'s."""

_MOST_REMEMBERED = 32
# `parse_example` is called for every record, so schemas are kept by their specs' identity.
# Each entry holds its specs, so that their ids cannot be reused.
_remembered: dict[tuple[tuple[str, ...], tuple[int, ...]], tuple[_native.Schema, tuple[object, ...]]] = {}


class NativeSpec(NamedTuple):
    name: str
    key: str
    dtype: str
    storage: str
    extent: str
    shape: tuple[int, ...]
    pattern: tuple[int | None, ...]
    partitions: tuple[Partition, ...]
    fill: Any
    is_list: bool
    allow_missing: bool
    default: list[bytes] | None
    nullable: bool
    origin: str | None
    image: NativeImage | None
    """What becomes of its values, which are then bytes."""

    @property
    def partition_keys(self) -> list[str]:
        """The further keys of a record that describe its rows."""
        return [partition[1] for partition in self.partitions if not isinstance(partition, int)]


class ColumnSet(NamedTuple):
    """What to decode. Unlike the schema that is compiled from it, it can go to another process."""

    specs: list[NativeSpec]
    is_inferred: bool = False
    is_exhaustive: bool = False
    """Whether a key without a spec is an error."""

    @classmethod
    def of(cls, features: Features) -> "ColumnSet":
        if not isinstance(features, Mapping):
            raise InvalidArgumentsError(f"features must be a dict of specs, not {type(features).__name__}")
        specs = [native_spec(name, as_spec(spec)) for name, spec in features.items()]
        images = {spec.name: spec.image for spec in specs if spec.image}
        check_groups(images)
        if CROPS_KEY in features and any(image.group is not None for image in images.values()):
            raise InvalidArgumentsError(
                f"the name {CROPS_KEY!r} is taken by the crops of groups",
                hint="read it under another, with key=",
            )
        return cls(specs)

    def select(self, names: list[str]) -> "ColumnSet":
        by_name = {spec.name: spec for spec in self.specs}
        is_exhaustive = self.is_exhaustive and by_name.keys() == set(names)
        return ColumnSet([by_name[name] for name in names], self.is_inferred, is_exhaustive)

    def compile(self) -> _native.Schema:
        """A schema for one reader, whose spare buffers then go when the reader does."""
        return _native.Schema(self.specs, self.is_inferred, self.is_exhaustive)


def compile_once(features: Features) -> _native.Schema:
    if not isinstance(features, Mapping):
        return ColumnSet.of(features).compile()
    specs = tuple(features.values())
    identity = (tuple(features), tuple(map(id, specs)))
    if (found := _remembered.get(identity)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        found = _remembered[identity] = (ColumnSet.of(features).compile(), specs)
    return found[0]


def compile_optional(features: Features | None) -> _native.Schema | None:
    return None if features is None else compile_once(features)


def native_spec(name: str, spec: Spec, origin: str | None = None) -> NativeSpec:
    if not isinstance(name, str):
        raise InvalidArgumentsError(f"a feature's name must be text, not {name!r}")
    cell, image = _as_stored(spec.spec if isinstance(spec, FeatureList) else spec)
    shape, extent = cell.shape or (), "many" if isinstance(cell, VarLen) else "one"
    pattern: tuple[int | None, ...] = ()
    if cell.shape is None or -1 in shape[1:]:
        pattern = tuple(None if size == -1 else size for size in shape)
        shape, extent = (), "any"
    elif shape[:1] == (-1,):
        shape, extent = shape[1:], "many"
    fill, partitions = padding_and_partitions(cell)
    return NativeSpec(
        name=name,
        key=name if spec.key is None else spec.key,
        dtype=str(cell.dtype),
        storage="raw" if isinstance(cell, Raw) else "tensor" if isinstance(cell, Tensor) else "list",
        extent=extent,
        shape=shape,
        pattern=pattern,
        partitions=partitions,
        fill=fill,
        is_list=isinstance(spec, FeatureList),
        allow_missing=isinstance(spec, FeatureList) and spec.allow_missing,
        default=_native_default(cell) if isinstance(cell, Fixed) else None,
        nullable=isinstance(cell, Fixed) and cell.nullable,
        origin=origin,
        image=None if image is None else NativeImage.of(image),
    )


def _as_stored(
    cell: Fixed | VarLen | Raw | Tensor | Image,
) -> tuple[Fixed | VarLen | Raw | Tensor, Image | None]:
    """The spec of what is on the wire, and that of its pictures if it has any."""
    if isinstance(cell, Image):
        return Fixed("bytes", nullable=cell.nullable), cell
    if isinstance(cell.dtype, Image):
        return VarLen("bytes"), cell.dtype
    return cell, None


def _native_default(spec: Fixed) -> list[bytes] | None:
    """Each string, or all the numbers' bytes as one."""
    if spec.default is None:
        return None
    values = spec.default if isinstance(spec.default, tuple) else (spec.default,)
    repeats = math.prod(spec.shape) // len(values)
    if spec.dtype in ("bytes", "str"):
        return [value.encode() if isinstance(value, str) else value for value in values] * repeats
    return [np.array(values, spec.dtype).tobytes() * repeats]
