"""One sample for each step of each record."""

import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np

from .. import _native
from .._errors import ConversionError, InvalidArgumentsError, restated
from .._features.arrays import Array
from .._features.ragged import Ragged
from .._features.schema import ColumnSet
from .._options import integer
from .._wording import plural
from .assembly import Output, specs_of
from .cutting import Cut, CutFeature, CutSamples, ShardPart, Uncut, check_names_are_free
from .decoding import Decoding
from .samples import Samples
from .windows import PLACE, Cutting, Offsets, Window, cutting_of, cutting_of_values, validity

Windows: TypeAlias = Mapping[str, SupportsIndex | Iterable[SupportsIndex] | None]
Edges: TypeAlias = Literal["repeat", "drop"]

# No record has this many steps, and sums of a few such numbers still fit 64 bits.
_FARTHEST = 1 << 48
_WIDEST = 1 << 20


def steps_of(
    records: Samples, uncut: Uncut, windows: Windows, edges: Edges, trim: object, values: object
) -> tuple[Samples, Decoding]:
    """The parts of the dataset that `Dataset.steps` returns."""
    if edges not in ("repeat", "drop"):
        raise InvalidArgumentsError(f'edges must be "repeat" or "drop", not {edges!r}')
    offsets, ends = _checked_windows(windows), _checked_trim(trim)
    given = _checked_values(values, len(records))
    paths = {output.name: output.path for output in uncut.outputs}
    for name in given:
        paths[name] = paths.get(name) or _path_for(name, paths, uncut.has_paths)
    stored, cuttings = {output.name: output for output in uncut.outputs}, []
    for name, match in _matches(offsets, list(paths), uncut.has_paths):
        window = None if (own := offsets[match]) is None else Window(own, ends)
        is_given = name in given
        cuttings.append(
            cutting_of_values(paths[name], given[name], window)
            if is_given
            else cutting_of(stored[name], window)
        )
    if all(cutting.counted is None for cutting in cuttings):
        raise InvalidArgumentsError("steps needs offsets other than None for at least one feature")
    outputs = [cutting.output for cutting in cuttings]
    check_names_are_free(outputs, [PLACE.name], "steps")
    if edges == "repeat":
        outputs += (
            validity(name, Window(own, ends)) for name, own in offsets.items() if own not in (0, None)
        )
    decoding = uncut.decoding_for(outputs)
    return CutSamples(_Steps(records, uncut.columns, cuttings, offsets, edges, ends, outputs)), decoding


class _Steps(Cut):
    kind, most_records = "steps", 1

    def __init__(
        self,
        records: Samples,
        columns: ColumnSet,
        cuttings: list[Cutting],
        offsets: dict[str, Offsets],
        edges: Edges,
        trim: tuple[int, int],
        outputs: list[Output],
    ) -> None:
        super().__init__(records, columns)
        self.arguments = [sorted(offsets.items()), edges, trim]
        self._windows = [window for cutting in cuttings for window in cutting.windows]
        reached = np.hstack([0, *(own for own in offsets.values() if own is not None)])
        margins = (-int(reached.min()), int(reached.max())) if edges == "drop" else (0, 0)
        self._layout = trim, margins, PLACE.name if PLACE in specs_of(outputs) else None
        self._ends = np.cumsum(np.maximum(self._count(cuttings) - (sum(trim) + sum(margins)), 0))

    def best_shuffle(self) -> str:
        # A window holds too few episodes to mix well, so even remote steps are read one by one.
        return "full" if self.catalog.is_plain(self.shards) else "blocks"

    def _open(self, indexes: Sequence[_native.ValueIndex | None]) -> _native.Cutter:
        return _native.Cutter.steps(
            self.catalog.native, indexes, self._windows, self.records.numbers, self._ends, self._layout
        )

    def _count(self, cuttings: list[Cutting]) -> Array:
        """The steps of each record, in which all that is windowed must agree."""
        features = [cutting.counted for cutting in cuttings if isinstance(cutting.counted, CutFeature)]
        counts = [(features[0].name, self._measure(features))] if features else []
        counts += (
            (cutting.output.name, np.broadcast_to(cutting.counted, len(self.records)))
            for cutting in cuttings
            if isinstance(cutting.counted, int | np.ndarray)
        )
        first, expected = counts[0]
        for name, own in counts[1:]:
            for row in np.flatnonzero(own != expected)[:1]:
                path, record, _ = self.records.place(row)
                error = ConversionError(
                    f'it has {plural(own[row], "step")}, but "{first}" has {expected[row]:,}'
                )
                raise restated(error, path=path, record=record, feature=name)
        return expected

    def _measure(self, features: list[CutFeature]) -> Array:
        counts = np.zeros(len(self.records), np.int64)

        def measure(index: _native.ValueIndex, part: ShardPart) -> None:
            counts[part.rows] = _native.measure_steps(index, part.records, features)

        self._for_each_shard(measure)
        return counts


def _matches(windows: Iterable[str], names: list[str], has_paths: bool) -> list[tuple[str, str]]:
    """Each name that has a window, with the longest of the windows' names that stand for it."""
    matches: dict[str, str] = {}
    for window in windows:
        under = [name for name in names if name == window or (has_paths and name.startswith(f"{window}/"))]
        if not under:
            raise InvalidArgumentsError(f"there is no feature {window!r} among {names}")
        matches |= {name: max(matches.get(name, ""), window, key=len) for name in under}
    return list(matches.items())


def _path_for(name: str, taken: Iterable[str], has_paths: bool) -> tuple[str, ...]:
    if not has_paths:
        return (name,)
    for other in taken:
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise InvalidArgumentsError(f"values cannot have {name!r}, since there is also {other!r}")
    return tuple(name.split("/"))


def _checked_windows(windows: object) -> dict[str, Offsets]:
    if not isinstance(windows, Mapping) or not all(isinstance(name, str) for name in windows):
        raise InvalidArgumentsError(f"windows must be a dict of offsets by name, not {windows!r}")
    return {name: _checked_offsets(name, offsets) for name, offsets in windows.items()}


def _checked_offsets(name: str, offsets: Any) -> Offsets:
    if offsets is None:
        return None
    try:
        if not np.iterable(offsets):
            return _offset(offsets)
        # A set has no order, and the offsets decide the rows of a window.
        if not isinstance(offsets, set | frozenset | Mapping | bytes):
            window = tuple(map(_offset, itertools.islice(offsets, _WIDEST + 1)))
            if 0 < len(window) <= _WIDEST:
                return window
    except TypeError:
        pass
    raise InvalidArgumentsError(
        f"the offsets of {name!r} must be an integer, a sequence of one or more integers, or None, "
        f"not {offsets!r}"
    )


def _offset(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return min(max(operator.index(value), -_FARTHEST), _FARTHEST)


def _checked_trim(trim: Any) -> tuple[int, int]:
    try:
        start, end = trim
    except (TypeError, ValueError):
        raise InvalidArgumentsError(
            f"trim must be the numbers of steps to remove at the start and at the end, not {trim!r}"
        ) from None
    return min(integer("trim", start, 0), _FARTHEST), min(integer("trim", end, 0), _FARTHEST)


def _checked_values(values: object, records: int) -> Mapping[str, Ragged]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InvalidArgumentsError(f"values must be a dict of Ragged by name, not {type(values).__name__}")
    for name, column in values.items():
        if not isinstance(name, str) or not isinstance(column, Ragged):
            raise InvalidArgumentsError(
                f"values must give a Ragged for each name, but {name!r} has a {type(column).__name__}",
                hint="Ragged(values, offsets) makes one of all the records' values, one after another",
            )
        if len(column) != records:
            raise InvalidArgumentsError(
                f"values has {plural(len(column), 'row')} for {name!r}, "
                f"but the dataset has {plural(records, 'record')}"
            )
    return values
