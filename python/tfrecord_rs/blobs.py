"""Apollo's files of named float tensors. `docs/formats.md` has the layout."""

import io
import math
import os
import struct
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from ._errors import CorruptData, InvalidArgumentsError, UnexpectedEof, restated, warn
from ._native import printable
from ._storage.atomic import open_replacing
from ._storage.sources import Path, as_name

__all__ = ["read_blobs", "write_blobs"]

_DTYPES = {b"float32": "<f4", b"float64": "<f8"}
_END = bytes(4)
# Apollo's limits.
_LONGEST_NAME, _MOST_AXES, _MOST_ELEMENTS = 63, 32, 2**31 - 1


def read_blobs(path: Path) -> dict[str, npt.NDArray[Any]]:
    """Read one of Apollo's blob files, and return its arrays by name.

    A blob with no axes gives an empty array. If a name comes twice, the last blob wins.

    Args:
        path: The path of a local file.

    Raises:
        CorruptData: An entry is cut short or implausible. `.record` and `.offset` say which one.

    Examples:
        >>> from tfrecord_rs.blobs import read_blobs, write_blobs
        >>> write_blobs("weights.bin", {"bias": np.float32([1, 2])})
        >>> read_blobs("weights.bin")
        {'bias': array([1., 2.], dtype=float32)}
    """
    name, blobs, number = as_name(path), {}, 0
    with open(name, "rb") as file:
        source = _Source(file if file.seekable() else io.BytesIO(file.read()))
        while not source.is_at_end():
            start = source.offset
            try:
                key, blobs[key] = _read_entry(source)
            except CorruptData as error:
                raise restated(error, path=name, record=number, offset=start) from None
            number += 1
        if source.left < len(_END):
            warn(printable(f"{name} lacks its end mark, so it may have been cut after an entry"))
    return blobs


def write_blobs(path: Path, arrays: Mapping[str, npt.ArrayLike]) -> None:
    """Write arrays as one of Apollo's blob files. If that fails, an older file is untouched.

    Args:
        path: The path of a local file.
        arrays: The arrays by name. They must all be float32, or all be float64.

    Raises:
        InvalidArgumentsError: Apollo's reader would abort on a name or an array, or would misread it.

    Examples:
        >>> from tfrecord_rs.blobs import read_blobs, write_blobs
        >>> write_blobs("weights.bin", {"kernel": np.ones((3, 2)), "bias": np.zeros(2)})
        >>> list(read_blobs("weights.bin"))
        ['bias', 'kernel']
    """
    entries = {_name(name): _array(name, array) for name, array in arrays.items()}
    if len(entries) != len(arrays):
        raise InvalidArgumentsError("two of the names have the same bytes")
    if len({array.dtype.name for array in entries.values()}) > 1:
        raise InvalidArgumentsError(
            "Apollo reads a file as one dtype, so float32 and float64 cannot be mixed"
        )
    with open_replacing(as_name(path)) as file:
        for name, array in sorted(entries.items(), key=lambda entry: entry[0]):
            for text in (name, array.dtype.name.encode()):
                file.write(struct.pack("<Q", len(text)) + text)
            file.write(struct.pack(f"<{1 + array.ndim}i", array.ndim, *array.shape))
            file.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
        file.write(_END)


class _Source:
    """Knows how much is left, so that nothing is allocated for what is not there."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self.offset = file.seek(0)

    @property
    def left(self) -> int:
        return self._size - self.offset

    def is_at_end(self) -> bool:
        """Whether no more is left than one length, of zeros."""
        rest = self._file.read(9)
        self._file.seek(self.offset)
        return len(rest) <= 8 and not any(rest)

    def take(self, dtype: npt.DTypeLike, count: int) -> npt.NDArray[Any]:
        size = count * np.dtype(dtype).itemsize
        if size > self.left or self._file.readinto((array := np.empty(count, dtype)).data) != size:
            raise UnexpectedEof(
                "the file ends inside this entry", hint="it was cut short or is still being written"
            )
        self.offset += size
        return array

    def take_text(self, what: str) -> bytes:
        if not 0 < (length := int(self.take("<u8", 1)[0])) <= _LONGEST_NAME:
            _implausible(f"its {what} has {length} bytes")
        return self.take("u1", length).tobytes()


def _read_entry(source: _Source) -> tuple[str, npt.NDArray[Any]]:
    name, dtype = source.take_text("name"), source.take_text("dtype")
    if dtype not in _DTYPES:
        _implausible(f"its dtype is {dtype!r}")
    if not 0 <= (axes := int(source.take("<i4", 1)[0])) <= _MOST_AXES:
        _implausible(f"it has {axes} axes")
    shape = source.take("<i4", axes).tolist() or [0]
    if min(shape) < 0 or math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        _implausible(f"its shape is {shape}")
    return name.decode(errors="surrogateescape"), source.take(_DTYPES[dtype], math.prod(shape)).reshape(shape)


def _implausible(why: str) -> NoReturn:
    raise CorruptData(
        f"this is not a valid blob, since {why}", hint="the file is damaged or of another format"
    )


def _name(name: str) -> bytes:
    try:
        encoded = name.encode(errors="surrogateescape")
    except (AttributeError, UnicodeError):
        encoded = b""
    if not 0 < len(encoded) <= _LONGEST_NAME or 0 in encoded:
        raise InvalidArgumentsError(
            f"a name must be text of 1 to {_LONGEST_NAME} bytes with no NUL, not {name!r}"
        )
    return encoded


def _array(name: str, value: npt.ArrayLike) -> npt.NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.name.encode() not in _DTYPES or np.ma.is_masked(value):
        raise InvalidArgumentsError(
            f"{name!r} must be float32 or float64 with no nulls, but is {array.dtype}"
        )
    if not 0 < array.ndim <= _MOST_AXES or not 0 < array.size <= _MOST_ELEMENTS:
        raise InvalidArgumentsError(
            f"{name!r} has the shape {array.shape}, but Apollo needs 1 to {_MOST_AXES} axes and "
            f"1 to {_MOST_ELEMENTS} elements",
            hint="give a scalar the shape (1,)",
        )
    return array
