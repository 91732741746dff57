"""Brings arrays of any library and layout into the one layout that the native module reads."""

import datetime
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


def plain_array(value: Any) -> tuple[Array, npt.NDArray[np.bool_] | None]:
    """`value` as row-major, native-endian numbers or as objects, and its nulls if it has any.

    Raises:
        TypeError: An Example cannot hold this type.
    """
    if not hasattr(value, "__array__") and not hasattr(value, "typecode"):
        raise TypeError(f"an Example cannot hold a value of the type {type(value).__name__}")
    if hasattr(value, "requires_grad"):
        value = value.detach().cpu()
    array = np.asarray(value)
    nulls = np.ma.getmaskarray(value) if isinstance(value, np.ma.MaskedArray) else np.zeros((), bool)
    kind = array.dtype.kind
    if kind == "M":
        array, nulls = array.astype(np.int64), nulls | np.isnat(array)
    elif kind in "SUT":
        array = array.astype(object)
    elif kind not in "biufcO" or array.dtype.itemsize > (16 if kind == "c" else 8):
        raise TypeError(f"an Example cannot hold the dtype {array.dtype}; cast it first")
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return array, nulls if nulls.any() else None


def plain_value(value: Any) -> tuple[Array | None, str | None]:
    """One record's value as such an array, or `None` if all of it is null, and the unit if it is a time."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None, None
    if hasattr(value, "to_datetime64"):
        value = value.to_datetime64()
    elif isinstance(value, datetime.datetime):
        value = np.datetime64(
            value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value, "us"
        )
    array, nulls = plain_array(value)
    if nulls is not None and nulls.all():
        return None, None
    if nulls is not None or _hides_nulls(value):
        raise ValueError("a list holds a null, for which an Example has no place")
    dtype = getattr(value, "dtype", None)
    return array, str(dtype) if isinstance(dtype, np.dtype) and dtype.kind == "M" else None


def _hides_nulls(value: Any) -> bool:
    """Whether it is an Arrow, Polars or pandas array with nulls, which NumPy would turn into NaN."""
    if hasattr(value, "isna"):
        return not isinstance(getattr(value, "dtype", np.dtype(float)), np.dtype) and bool(value.isna().any())
    nulls = getattr(value, "null_count", 0)
    count = nulls() if callable(nulls) else nulls
    return isinstance(count, int) and count > 0
