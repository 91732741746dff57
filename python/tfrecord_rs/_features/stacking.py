"""Makes one batch of values that were made record by record, and takes such a batch apart again."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._errors import InvalidArgumentsError, warn
from .arrays import exact_array, with_one_dtype
from .ragged import Ragged, fill_of, unchecked

Keys: TypeAlias = tuple[object, ...]


def stack(values: Sequence[Any]) -> Any:
    """Dicts and tuples are stacked item by item, and numbers and arrays of one shape as an array.

    Arrays that differ only in length give a `Ragged`, and anything else an object array.
    """
    if not values:
        return []
    first = values[0]
    if isinstance(first, Mapping):
        for value in values:
            if not isinstance(value, Mapping) or value.keys() != first.keys():
                other = list(value) if isinstance(value, Mapping) else f"a {type(value).__name__}"
                raise InvalidArgumentsError(
                    f"a map must give all samples of a batch the same keys, not {list(first)} and {other}"
                )
        return {key: stack([value[key] for value in values]) for key in first}
    if isinstance(first, tuple):
        if any(not isinstance(value, tuple) or len(value) != len(first) for value in values):
            raise InvalidArgumentsError("a map must give every sample of a batch as many values")
        return tuple_like(first, map(stack, zip(*values, strict=True)))
    if (torch := sys.modules.get("torch")) and all(
        isinstance(value, torch.Tensor) and value.shape == first.shape for value in values
    ):
        # NumPy lacks some of their dtypes, but PyTorch would join integers with floats as float32.
        if len({value.is_floating_point() or value.is_complex() for value in values}) == 1:
            return torch.stack(list(values))
        values = [value.double() if value.is_floating_point() else value for value in values]
    if all(isinstance(value, Ragged) for value in values):
        return joined(values)
    if all(value is None or is_numeric(value) for value in values) and any(
        value is not None for value in values
    ):
        return _stack_arrays([value if value is None else exact_array(value) for value in values])
    return as_objects(values)


def unstack(batch: Any, rows: int) -> list[Any]:
    """The samples of a batch. Their arrays are views of its columns."""
    if isinstance(batch, Mapping):
        columns = {key: unstack(column, rows) for key, column in batch.items()}
        return [{key: column[row] for key, column in columns.items()} for row in range(rows)]
    if isinstance(batch, tuple):
        items = [unstack(column, rows) for column in batch]
        return [tuple_like(batch, (column[row] for column in items)) for row in range(rows)]
    if isinstance(batch, np.ma.MaskedArray):
        return [None if value is np.ma.masked else value for value in batch]
    return list(batch)


def tuple_like(model: tuple[Any, ...], items: Iterable[Any]) -> Any:
    """A named tuple of the same class, if `model` is one."""
    return model._make(items) if hasattr(model, "_make") else tuple(items)


def keyed_columns(batch: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """What a batch's dicts and tuples hold, each with the keys that lead to it."""
    if isinstance(batch, Mapping | tuple):
        for key, column in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
            yield from keyed_columns(column, (*keys, key))
    else:
        yield keys, batch


def column_name(keys: Keys) -> str:
    return "result" + "".join(f"[{key!r}]" for key in keys)


class StackingHistory:
    """Warns, once for each column, when it is stacked as another kind than in the first batch."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[int, Keys], str | None] = {}

    def compare(self, stage: int, batch: Any) -> None:
        for keys, column in keyed_columns(batch):
            kind = _kind(column)
            if (earlier := self._kinds.setdefault((stage, keys), kind)) not in (kind, None):
                self._kinds[stage, keys], name = None, column_name(keys)
                warn(
                    f"a map's {name} was stacked as {earlier} in earlier batches, but as {kind} in this one; "
                    "give it one shape in every sample, or use a map with batched=True, which stacks nothing"
                )


def _kind(column: Any) -> str:
    if isinstance(column, Ragged):
        return "a Ragged"
    return "an object array" if isinstance(column, np.ndarray) and column.dtype == object else "an array"


def joined(rows: Sequence[Any]) -> Ragged:
    """Arrays, or `Ragged`s, as the rows of a `Ragged`."""
    return unchecked(concatenate(rows), _offsets([len(row) for row in rows]), isinstance(rows[0], Ragged))


def as_objects(values: Sequence[Any]) -> np.ndarray[Any, Any]:
    return np.fromiter(values, object, len(values))


def is_numeric(value: object) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, int | float | np.number) for item in value)
    return not isinstance(value, str | bytes) and (
        isinstance(value, int | float | complex) or hasattr(value, "__array__")
    )


def _stack_arrays(arrays: list[Any]) -> Any:
    present = [array for array in arrays if array is not None]
    shapes = {array.shape for array in present}
    if len(shapes) == 1 and len(present) < len(arrays):
        null = np.ma.masked_array(np.zeros_like(present[0]), True)
        arrays = [null if array is None else array for array in arrays]
    if len(shapes) == 1:
        return (np.ma.stack if _has_masks(arrays) else np.stack)(with_one_dtype(arrays))
    if len(present) == len(arrays) and () not in shapes and len({shape[1:] for shape in shapes}) == 1:
        return joined(arrays)
    return as_objects(arrays)


def concatenate(rows: Sequence[Any]) -> Any:
    if isinstance(rows[0], Ragged):
        lengths = np.concatenate([row.lengths for row in rows]).tolist()
        return unchecked(
            concatenate([row.values for row in rows]), _offsets(lengths), False, fill_of(rows[0])
        )
    # An empty list has become a float array, and must not make floats of the rest.
    rows = [row for row in rows if len(row)] or rows
    return (np.ma.concatenate if _has_masks(rows) else np.concatenate)(with_one_dtype(rows))


def _has_masks(arrays: Sequence[Any]) -> bool:
    return any(isinstance(array, np.ma.MaskedArray) for array in arrays)


def _offsets(lengths: list[int]) -> np.ndarray[Any, np.dtype[np.int64]]:
    return np.fromiter(itertools.accumulate(lengths, initial=0), np.int64, len(lengths) + 1)
