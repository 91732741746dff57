"""Makes NumPy arrays of lists and of other libraries' values, without changing any value."""

import datetime
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import numpy.typing as npt

from .._errors import ExampleEncodeError, restated

if TYPE_CHECKING:
    from decimal import Decimal

Array: TypeAlias = npt.NDArray[Any]

# float64 holds every integer up to this.
EXACT_UNTIL = 2**53
# NumPy's own limit. It also ends the descent into a list that holds itself.
_DEEPEST = 32


def is_instance(value: object, module: str, kind: str) -> bool:
    """Asks without importing the library, since none of its values can exist before that."""
    # The user's own module may have the name, as one called `datasets` often does.
    found = getattr(sys.modules.get(module), kind, None)
    return isinstance(found, type) and isinstance(value, found)


def exact_array(value: Any) -> Array:
    """As `numpy.asanyarray`, except that a list's large integers are never rounded to floats."""
    array: Array = np.asanyarray(value)
    if isinstance(value, list | tuple) and array.dtype in (np.float64, np.complex128):
        is_large = np.isfinite(array) & (np.abs(array) >= EXACT_UNTIL)
        items = np.array(value, object) if is_large.any() else array
        if any(np.asarray(item).dtype.kind in "iu" for item in items[is_large]):
            array = np.stack(with_one_dtype(list(map(np.asarray, items.flat)))).reshape(array.shape)
    return array


def with_one_dtype(arrays: Sequence[Array]) -> Sequence[Array]:
    """The arrays, cast if need be so that joining them changes no value.

    NumPy would join int64 with uint64 or with floats as float64. Where no dtype holds them all, they
    become Python's own numbers.
    """
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) < 2 or any(dtype.kind not in "biufc" for dtype in dtypes):
        return arrays
    if np.result_type(*dtypes).kind in "fc":
        held = (np.ma.compressed(array) for array in arrays if array.dtype.kind in "iu")
        ends = [int(end) for array in held if array.size for end in (array.min(), array.max())]
        least, most = min(ends, default=0), max(ends, default=0)
        if all(dtype.kind in "biu" for dtype in dtypes):
            common: type = np.int64 if most < 2**63 else np.uint64 if least >= 0 else object
            return [array.astype(common) for array in arrays]
        if max(-least, most) > EXACT_UNTIL:
            return [array.astype(object) for array in arrays]
    return arrays


def plain_array(value: Any) -> tuple[Array, npt.NDArray[np.bool_] | None]:
    """`value` as row-major, native-endian numbers or as objects, and its nulls if it has any.

    Raises:
        ExampleEncodeError: An Example cannot hold this type.
    """
    if not hasattr(value, "__array__") and not hasattr(value, "typecode"):
        raise ExampleEncodeError(
            f"an Example cannot hold a value of the type {type(value).__name__}", hint=_hint_for(value)
        )
    if hasattr(value, "requires_grad"):
        value = value.detach().cpu()
    array = np.asarray(value)
    nulls = np.ma.getmaskarray(value) if isinstance(value, np.ma.MaskedArray) else np.zeros((), bool)
    kind = array.dtype.kind
    if kind in "Mm":
        array, nulls = array.astype(np.int64), nulls | np.isnat(array)
    elif kind in "SUT":
        array = array.astype(object)
    elif kind not in "biufcO" or array.dtype.itemsize > (16 if kind == "c" else 8):
        raise ExampleEncodeError(f"an Example cannot hold the dtype {array.dtype}", hint="cast it first")
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return array, nulls if nulls.any() else None


def _hint_for(value: object) -> str | None:
    if is_instance(value, "pathlib", "PurePath"):
        return "pass path.read_bytes() to store the file, or str(path) to store its name"
    if is_instance(value, "PIL.Image", "Image"):
        return "pass the bytes of a JPEG, PNG or WebP file, which image.save can write to an io.BytesIO"
    return None


def plain_value(value: Any) -> tuple[Array | float | None, str | None]:
    """One record's value as such an array or a number, and its unit if it is a time. A null gives `None`."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None, None
    if is_instance(value, "decimal", "Decimal"):
        return _number(value), None
    value = _numpy_time(value)
    array, nulls = plain_array(value)
    if nulls is not None and nulls.all():
        return None, None
    if nulls is not None or _hides_nulls(value):
        raise ValueError("a list holds a null, which an Example cannot store")
    dtype = getattr(value, "dtype", None)
    return array, str(dtype) if isinstance(dtype, np.dtype) and dtype.kind in "Mm" else None


def _number(value: "Decimal") -> float:
    """An integer if it has no digits after the point, as with Arrow's decimals of scale 0."""
    exponent = value.as_tuple().exponent
    if isinstance(exponent, int) and exponent >= 0 and value.copy_abs() < 2**64:
        return int(value)
    if value.is_finite() and value.copy_abs() >= EXACT_UNTIL:
        raise ExampleEncodeError(
            f"the decimal {value} has too many digits", hint="pass it as an int, a float or text"
        )
    return float(value)


def _numpy_time(value: Any) -> Any:
    """Python's and pandas' times as NumPy's, in the units that Arrow gives them. Other values stay."""
    match value:
        case datetime.datetime() | datetime.timedelta() if hasattr(value, "to_numpy"):
            return value.to_numpy()
        case datetime.datetime():
            return np.datetime64(
                value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value, "us"
            )
        case datetime.date():
            return np.datetime64(value, "D")
        case datetime.time(tzinfo=None):
            return _numpy_time(datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min)
        case datetime.time():
            raise ExampleEncodeError("a time of day would lose its zone", hint="remove the zone first")
        case datetime.timedelta():
            if abs(microseconds := value // datetime.timedelta.resolution) >= 2**63:
                raise ValueError(f"{value} has too many microseconds for int64")
            return np.timedelta64(microseconds, "us")
    return value


def holds_dicts(values: Any) -> bool:
    """Whether it is a list of dicts, or of lists of them. The first value that is not null decides."""
    return isinstance(next(_innermost(values), None), Mapping)


def fields_of(name: str, values: Any) -> dict[Any, Any]:
    """A list of dicts as a dict of lists. A list that would hold nothing but nulls is `None`."""
    keys: dict[Any, Any] = {}
    for item in _innermost(values):
        if not isinstance(item, Mapping):
            raise restated(ExampleEncodeError("it mixes dicts with other values"), feature=name)
        keys |= item
    return {key: _field(values, key) for key in keys}


def _is_list(value: Any) -> bool:
    # pandas holds Arrow's lists of structs as arrays of dicts.
    return isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0
    )


def _innermost(value: Any, depth: int = 0) -> Iterator[Any]:
    if _is_list(value) and depth < _DEEPEST:
        for item in value:
            yield from _innermost(item, depth + 1)
    elif value is not None:
        yield value


def _field(value: Any, key: Any) -> Any:
    if not _is_list(value):
        return None if value is None else value.get(key)
    items = [_field(item, key) for item in value]
    return None if items and all(item is None for item in items) else items


def _hides_nulls(value: Any) -> bool:
    """Whether it is an Arrow, Polars or pandas array with nulls, which NumPy would turn into NaN."""
    if hasattr(value, "isna"):
        return not isinstance(getattr(value, "dtype", np.dtype(float)), np.dtype) and bool(value.isna().any())
    nulls = getattr(value, "null_count", 0)
    count = nulls() if callable(nulls) else nulls
    return isinstance(count, int) and count > 0
