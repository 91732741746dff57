"""What all specs share: they are frozen values that print as source code, and they name dtypes alike."""

import math
from dataclasses import FrozenInstanceError, dataclass, fields
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .._errors import InvalidArgumentsError

STRINGS = ("bytes", "str")
REALS = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    "float16",
    "float32",
    "float64",
)
NUMBERS = (*REALS, "complex64", "complex128")

Partition: TypeAlias = int | tuple[str, str]
"""The length of every row, or TensorFlow's name for a way to describe rows and the key that does."""


@dataclass(init=False, repr=False, eq=False)
class BaseSpec:
    """Frozen, and compared by value. Having `dataclass` write that for each spec slows the import by 4 ms."""

    # Only a spec that stands for one of TensorFlow's has these.
    _fill: ClassVar[Any] = None
    """What its `Ragged` columns are padded with."""
    _partitions: ClassVar[tuple[Partition, ...]] = ()

    def __setattr__(self, name: str, value: object = None) -> None:
        raise FrozenInstanceError(f"a spec cannot be changed; make another with the new {name}")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def _set(self, **values: object) -> None:
        if not isinstance(values.get("key"), str | None):
            raise InvalidArgumentsError(f"key must be text, not {values['key']!r}")
        self.__dict__.update(values)

    def __repr__(self) -> str:
        """Source code for the spec, without the arguments that have their defaults."""
        shown = []
        for argument in fields(self):
            value = getattr(self, argument.name)
            if type(value) is not type(argument.default) or value != argument.default:
                shown.append(f"{argument.name}={_source(value)}" if argument.kw_only else _source(value))
        return f"{type(self).__name__}({', '.join(shown)})"


def dtype_name(dtype: Any, allowed: tuple[str, ...]) -> str:
    # TensorFlow's dtypes have names, and call bytes "string".
    name = dtype if isinstance(dtype, str) else getattr(dtype, "name", None)
    name = "bytes" if name == "string" else name
    if name not in allowed and dtype is not None:
        try:
            name = np.dtype(dtype).name
        except (TypeError, ValueError):
            name = None
    if name is None or name not in allowed:
        raise InvalidArgumentsError(f"the dtype must be one of {', '.join(allowed)}, not {dtype!r}")
    if isinstance(dtype, str | np.dtype) and name in NUMBERS and np.dtype(dtype).byteorder == ">":
        raise InvalidArgumentsError(f"{dtype!r} is big-endian", hint=f"read it as {name} and call byteswap")
    return name


def _source(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_source, value))}{',' if len(value) == 1 else ''})"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
