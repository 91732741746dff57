"""Records from JSON Lines, as `tfrecord cat` or anything else writes them.

JSON does not tell 3 from 3.0, nor our typed lists from other objects, so a first pass finds the one
meaning of each name.
"""

import base64
import io
import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import tfrecord_rs as tfr

from .._features.arrays import EXACT_UNTIL
from .._read.inference import LIST_PREFIX
from ._input import Input
from ._table_files import Dialect, Table, Writer, describe, for_each_table, refuse_rounding

_KINDS = {int: "int64", bool: "int64", float: "float32", str: "text"}
_ARRAY_HINT = "; `jq -c '.[]'` makes lines of an array"
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_EMPTY = {"int64": np.empty(0, np.int64), "float32": np.empty(0, np.float32), "text": np.empty(0, "S1")}


def write_records(given: Input, dialect: Dialect, writer: Writer) -> None:
    names = _Names(dialect, set())
    for_each_table(given, "checking", partial(_for_each_line, dialect, names.note))
    if not names.objects.isdisjoint(names.forms):
        names = _Names(dialect, names.objects)
        for_each_table(given, "checking", partial(_for_each_line, dialect, names.note))
    for_each_table(given, "converting", partial(_for_each_line, dialect, partial(_write, writer, names)))


class _Names:
    """What each name stands for, throughout the input."""

    def __init__(self, dialect: Dialect, objects: set[str | None]) -> None:
        self.dialect = dialect
        self.kinds = dict.fromkeys(dialect.floats, "float32")
        self.objects = objects
        """Those that hold an ordinary object somewhere, and so everywhere. `None` stands for the line."""
        self.forms: set[str | None] = set()
        """Those with an object that was taken for one of `cat`'s forms."""
        self.lists: set[str] = set()
        self.features: set[str] = set()

    def is_payload(self, row: dict[str, Any]) -> bool:
        if type(row.get("$text", row.get("$base64"))) is not str:
            return False
        (self.forms if len(row) == 1 else self.objects).add(None)
        return None not in self.objects

    def members(self, row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        """Nested objects give `outer/inner`, and nulls are left out."""
        for key, value in row.items():
            name = prefix + key
            if type(value) is dict:
                (self.forms if _is_typed(value) or _is_steps(value) else self.objects).add(name)
                if name in self.objects:
                    yield from self.members(value, f"{name}/")
                    continue
            if value is not None:
                yield name, value

    def note(self, row: dict[str, Any]) -> None:
        for name, value in () if self.is_payload(row) else self.members(row):
            if (steps := _steps(value)) is not None:
                self.lists.add(name)
                if len({_step_kind(step) for step in steps} - {None}) > 1 and dict in map(type, steps):
                    raise ValueError(
                        f"the steps of {name!r} are of different kinds, which TensorFlow cannot parse"
                    )
            elif value != []:
                self.features.add(name)
            for cell in [value] if steps is None else steps:
                if type(cell) is not dict or not _is_typed(cell):
                    self._note_kind(name, cell)

    def _note_kind(self, name: str, cell: Any) -> None:
        for item_type in set(map(type, cell)) if type(cell) is list else [type(cell)]:
            if (kind := _KINDS.get(item_type)) is None:
                raise ValueError(
                    f"{name!r} has a list of objects, nulls or deeper lists, which an Example cannot hold"
                )
            if (known := self.kinds.setdefault(name, kind)) != kind:
                if "text" in (known, kind):
                    raise ValueError(f"{name!r} is text in one place and a number in another")
                self.kinds[name] = "float32"

    def cell(self, name: str, value: Any) -> Any:
        """The values of a feature, or of one step."""
        kind = self.kinds.get(name)
        if type(value) is dict:
            kind, value = next(iter(value.items()), (None, []))
            value = [_typed_item(item, kind) for item in value]
            kind = "text" if kind == "base64" else kind
        elif kind == "float32":
            value = value if type(value) is list else [value]
            if int in map(type, value) and name not in self.dialect.floats:
                for number in value:
                    if type(number) is int and abs(number) >= EXACT_UNTIL:
                        refuse_rounding(name, number)
            value = list(map(float, value))
        return _EMPTY[kind] if kind and value == [] else value


def _for_each_line(dialect: Dialect, action: Callable[[dict[str, Any]], None], table: Table) -> None:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite)
    for number, line in enumerate(io.TextIOWrapper(table.file, dialect.encoding), 1):
        # Files that were joined have a byte-order mark each.
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        try:
            row = decoder.decode(line)
            if not isinstance(row, dict):
                raise ValueError(f"each line must hold one object{_ARRAY_HINT}")
            action(row)
        except json.JSONDecodeError as error:
            hint = "; pass --encoding utf-16" if "\0" in line else ""
            hint = _ARRAY_HINT if line.startswith("[") else hint
            raise ValueError(
                f"line {number}, column {error.colno}: not one whole JSON object ({error.msg}){hint}"
            ) from None
        except (ValueError, RecursionError, OverflowError) as error:
            raise ValueError(f"line {number}: {describe(error)}") from None
        if number % 256 == 0:
            table.show_progress()


def _finite(digits: str) -> float:
    if math.isinf(number := float(digits)):
        raise ValueError(f"{digits[:50]} is too large for a float")
    return number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} comes twice")
    return members


def _is_typed(value: dict[str, Any]) -> bool:
    return not value or (
        len(value) == 1 and any(type(value.get(kind)) is list for kind in (*_EMPTY, "base64"))
    )


def _is_steps(value: dict[str, Any]) -> bool:
    steps = value.get("steps")
    is_lists = type(steps) is list and all(type(step) in (list, dict) for step in steps)
    return is_lists and value.keys() <= {"steps", "key"} and type(value.get("key", "")) is str


def _steps(value: Any) -> list[Any] | None:
    """The steps, if it is a feature list."""
    if type(value) is dict:
        return value.get("steps")
    return value if type(value) is list and value and type(value[0]) in (list, dict) else None


def _step_kind(step: Any) -> str | None:
    if type(step) is dict:
        return next(("text" if kind == "base64" else kind for kind in step), None)
    return _KINDS.get(type(step[0])) if type(step) is list and step else None


def _write(writer: Writer, names: _Names, row: dict[str, Any]) -> None:
    if names.is_payload(row):
        return writer.write(
            row["$text"].encode() if "$text" in row else base64.b64decode(row["$base64"], validate=True)
        )
    values: dict[str, Any] = {}
    lists: dict[str, Any] = {}
    for name, value in names.members(row):
        # An empty list belongs with the lists of lists that its name has elsewhere.
        steps = [] if value == [] and name in names.lists and name not in names.features else _steps(value)
        target, key = (
            (values, name)
            if steps is None
            else (lists, value.get("key", name) if type(value) is dict else name)
        )
        if key in target:
            raise ValueError(f"the key {key!r} comes twice")
        target[key] = names.cell(name, value) if steps is None else [names.cell(name, step) for step in steps]
    is_shared = not values.keys().isdisjoint(lists)
    # The encoder takes this prefix off a list's name.
    lists = {LIST_PREFIX + key if key.startswith(LIST_PREFIX) else key: steps for key, steps in lists.items()}
    if is_shared:
        # The encoder takes a feature and a list of one key for a mistake. Two messages read as one.
        encode = partial(tfr.encode_example, features=names.dialect.features())
        return writer.write(encode(values) + encode({}, feature_lists=lists))
    writer.write_example(values, lists or None)


def _typed_item(item: Any, kind: str | None) -> Any:
    match kind, item:
        case "base64", str():
            return base64.b64decode(item, validate=True)
        case "int64", int() | str():
            return int(item)
        case "float32", int() | float() | str() if not isinstance(item, str) or item in _NOT_FINITE:
            return float(item)
        case "text", str():
            return item
    raise ValueError(f"{item!r} cannot be in a list of {kind}")
