"""Puts flat Example keys back together as the nested values that TFDS wrote."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import ConversionError, InvalidArgumentsError, restated
from .._features.images import Image, shape_of
from .._features.ragged import Ragged
from .._features.schema import ColumnSet
from .._features.specs import Fixed, Raw, Spec, VarLen
from .._features.stacking import as_objects, joined, stack
from .._native import printable
from .._training.assembly import Assembler, Builder, Output
from .._training.cutting import Axis
from .._training.decoding import Decoding
from ._images import as_described, described_spec
from ._leaves import Leaf


def nested_decoding(leaves: list[Leaf], images: Mapping[str, Image | None]) -> Decoding:
    """`images` is what `chosen_images` gives. The pictures that it leaves out stay bytes."""
    parts: list[tuple[Leaf, Mapping[str, Spec], _Computed | None]] = []
    for leaf in leaves:
        image = images.get(leaf.key)
        if image is not None:
            leaf = Leaf(leaf.path, leaf.lengths, shape=shape_of(image))
        elif leaf.encoding == "image" and leaf.key not in images:
            leaf = Leaf(leaf.path, leaf.lengths)
        if spec := _native_spec(leaf) if image is None else _picture_spec(leaf, image):
            parts.append((leaf, {leaf.key: spec}, None))
        else:
            computed = _Computed(leaf, image)
            parts.append((leaf, computed.features, computed))
    columns = ColumnSet.of({name: spec for _, features, _ in parts for name, spec in features.items()})
    specs = {spec.name: spec for spec in columns.specs}
    outputs = [Output(leaf.path, [specs[name] for name in names], builder) for leaf, names, builder in parts]
    return Decoding(columns, Assembler(outputs, has_paths=True))


def _picture_spec(leaf: Leaf, image: Image) -> Spec | None:
    if not leaf.lengths:
        return image
    return VarLen(image) if leaf.lengths == (-1,) else None


def _native_spec(leaf: Leaf) -> Spec | None:
    shape = (*leaf.lengths, *leaf.shape)
    if len(leaf.lengths) > 1 or 0 in shape or -1 in shape[1:]:
        return None
    if leaf.encoding == "none":
        return (
            VarLen(leaf.dtype, shape[1:])
            if -1 in shape
            else Fixed(leaf.dtype, shape, default=leaf.default, nullable=leaf.is_optional)
        )
    is_raw = leaf.encoding == "bytes" and not (leaf.lengths or leaf.is_optional or leaf.is_bfloat16)
    return Raw(leaf.dtype, shape) if is_raw else None


class _Computed:
    """A leaf that is encoded, ragged, or open in a later dimension. With `image`, its values are pictures."""

    def __init__(self, leaf: Leaf, image: Image | None) -> None:
        self._leaf, self._image, self._is_encoded = leaf, image, leaf.encoding != "none"
        if leaf.encoding == "image":
            image = described_spec(leaf)
        # In nested sequences only the innermost items need a shape. Row lengths give the rest.
        self._is_ragged = len(leaf.lengths) > 1
        self._flat_shape = ((-1,) if self._is_ragged else leaf.lengths) + leaf.shape
        if not self._is_encoded and self._flat_shape.count(-1) > 1:
            raise InvalidArgumentsError(
                f"{leaf.key!r} is stored without its shape", hint="leave it out of keys="
            )
        has_shapes = leaf.encoding in ("bytes", "zlib") and leaf.shape.count(-1) > 1
        stem = f"{leaf.key}/value" if has_shapes else leaf.key
        flat = "/ragged_flat_values" if self._is_ragged else ""
        self._values, self._shapes = stem + flat, f"{leaf.key}/shape{flat}" if has_shapes else None
        self._row_lengths = [f"{stem}/ragged_row_lengths_{level}" for level in range(len(leaf.lengths) - 1)]
        self.features: dict[str, Spec] = {name: VarLen("int64") for name in self._row_lengths}
        self.features[self._values] = VarLen(
            image or ("bytes" if self._is_encoded else leaf.dtype), key=self._values
        )
        if self._shapes:
            self.features[self._shapes] = VarLen("int64", len(leaf.shape))

    def record(self, features: dict[str, Any]) -> Any:
        try:
            return self._build(features)
        except (OSError, ValueError, zlib.error) as cause:
            problem = f"it is not as features.json says ({cause})"
            raise restated(ConversionError(printable(problem)), feature=self._leaf.key) from cause

    def batch(self, columns: dict[str, Any]) -> Any:
        """Which kind of column it is depends on the leaf, not on what this batch happens to hold."""
        rows = zip(*(columns[name] for name in self.features), strict=True)
        values: list[Any] = []
        try:
            for row in rows:
                values.append(self.record(dict(zip(self.features, row, strict=True))))
        except ConversionError as error:
            error.record = len(values)
            raise
        if not values or -1 in self._flat_shape[1:] or (self._leaf.is_optional and -1 in self._flat_shape):
            return as_objects(values)
        if self._leaf.is_optional and not self._leaf.lengths:
            null = np.ma.masked_array(np.zeros(self._leaf.shape, self._leaf.dtype), True)
            return np.ma.stack([null if value is None else value for value in values])
        return joined(values) if -1 in self._flat_shape else stack(values)

    def for_window(self, shape: tuple[int, ...]) -> tuple[Builder, Axis | None] | None:
        leaf = self._leaf
        if self._is_ragged or (leaf.is_optional and -1 not in self._flat_shape[:1]):
            return None
        if leaf.lengths:
            window = _Computed(replace(leaf, lengths=shape, is_optional=False), self._image)
            has_step_values = self._is_encoded or self._image is not None
            return window, None if has_step_values else Axis.of(leaf.dtype, self._flat_shape)
        if not leaf.shape or leaf.encoding not in ("none", "bytes") or self._shapes:
            return None
        window = _Computed(replace(leaf, shape=shape + leaf.shape[1:], is_optional=False), None)
        return window, Axis.of(
            "uint16" if leaf.is_bfloat16 and self._is_encoded else leaf.dtype,
            leaf.shape,
            is_raw=self._is_encoded,
        )

    def step_count(self) -> int | str | None:
        if self._is_ragged:
            return self._row_lengths[0]
        is_picture = self._leaf.encoding == "image" and not self._leaf.lengths
        return None if is_picture or self._flat_shape[:1] in ((), (-1,)) else self._flat_shape[0]

    def _build(self, features: dict[str, Any]) -> Any:
        leaf, values = self._leaf, features[self._values]
        if leaf.is_optional and not leaf.lengths and not len(values):
            return None
        if not self._is_encoded:
            values = _reshape(values, self._flat_shape)
        else:
            shapes: Iterable[Any] = features[self._shapes] if self._shapes else [leaf.shape] * len(values)
            items = [self._decode(value, tuple(shape)) for value, shape in zip(values, shapes, strict=True)]
            if not leaf.lengths:
                (item,) = items
                return item[()]
            values = self._steps(items)
        for name in reversed(self._row_lengths):
            values = Ragged(values, np.concatenate([[0], np.cumsum(features[name])]))
        return values

    def _steps(self, items: list[Any]) -> Any:
        """For tensors, the kind of value follows from the shape in `features.json` alone."""
        leaf = self._leaf
        nothing = np.empty((0, *(max(size, 0) for size in leaf.shape)), leaf.dtype)
        # TFDS too gives a sequence of images of one size as one array, even if their size is open.
        if leaf.encoding == "image" or -1 not in leaf.shape:
            return stack(items) if items else nothing
        if -1 in leaf.shape[1:]:
            return as_objects(items)
        return joined(items) if items else Ragged(nothing.reshape(0, *leaf.shape[1:]), [0])

    def _decode(self, data: Any, shape: tuple[int, ...]) -> Any:
        if self._leaf.encoding == "image":
            return as_described(data, self._leaf)
        data = zlib.decompress(data) if self._leaf.encoding == "zlib" else data
        if self._leaf.is_bfloat16:
            return _reshape((np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32), shape)
        return _reshape(np.frombuffer(bytearray(data), self._leaf.dtype), shape)


def _reshape(values: np.ndarray[Any, Any], shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
    return values.reshape(shape if values.size else [max(size, 0) for size in shape])
