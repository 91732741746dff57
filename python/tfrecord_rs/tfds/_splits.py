"""TFDS's split syntax."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._errors import InvalidArgumentsError

_BOUND = r"(?:(-?\d[\d_]*(?:\.\d+)?)(%|shard)?)?"
_TERM = re.compile(rf"([^\[\]]+)(?:\[{_BOUND}(:)?{_BOUND}\])?")


class Piece(NamedTuple):
    """Some consecutive records of a shard that has `records`."""

    name: str
    records: int
    start: int
    stop: int


def pieces_of(split: str, splits: Mapping[str, list[tuple[str, int]]]) -> list[Piece]:
    return [piece for term in _terms(split, splits) for piece in _pieces(term, splits)]


def names_in(split: str, splits: Iterable[str]) -> set[str]:
    """The splits from which `split` takes records."""
    return {term.partition("[")[0] for term in _terms(split, splits)}


def _terms(split: str, splits: Iterable[str]) -> list[str]:
    if not isinstance(split, str):
        raise InvalidArgumentsError(f'split must be text such as "train", not {split!r}')
    terms = split.replace(" ", "").split("+")
    return [name for term in terms for name in (splits if term == "all" else [term])]


def _pieces(term: str, splits: Mapping[str, list[tuple[str, int]]]) -> Iterator[Piece]:
    if not (parts := _TERM.fullmatch(term)):
        raise InvalidArgumentsError(f"{term!r} is not a split such as train, train[:10%] or train[2shard]")
    name, first, first_unit, colon, last, last_unit = parts.groups()
    if name not in splits:
        raise InvalidArgumentsError(f"there is no split {name!r} among {list(splits)}")
    starts = [0, *itertools.accumulate(count for _, count in splits[name])]
    unit = first_unit or last_unit
    is_one_shard = unit == "shard" and not colon and not last
    if (term != name and not colon and not is_one_shard) or (last_unit and last_unit != unit):
        raise InvalidArgumentsError(f"{term!r} needs two bounds in one unit, around a colon")

    def bound(text: str) -> int:
        """Counts records, or shards if that is the unit."""
        size = len(starts) - 1 if unit == "shard" else starts[-1]
        number = float(text.replace("_", ""))
        if abs(number) > (100 if unit == "%" else size) or not (unit == "%" or number.is_integer()):
            raise InvalidArgumentsError(
                f"{term!r} is out of range: there are {size} {'shards' if unit == 'shard' else 'records'}"
            )
        place = round(number * size / 100) if unit == "%" else int(number)
        return place + size if place < 0 else place

    start, stop = bound(first or "0"), bound(last) if last else None
    if is_one_shard:
        stop = bound(str(start + 1))
    if unit == "shard":
        start, stop = starts[start], starts[-1 if stop is None else stop]
    for (shard, count), offset in zip(splits[name], starts, strict=False):
        piece = Piece(
            shard, count, max(start - offset, 0), count if stop is None else min(stop - offset, count)
        )
        if piece.start < piece.stop:
            yield piece
