"""Shard names: `prefix-00003-of-00010suffix`, and the shorthand `prefix@10suffix`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_NUMBERED = re.compile(r"(.*)-([0-9]+)-of-([0-9]+)([^/\\]*)", re.DOTALL)
_SHORTHAND = re.compile(r"(.*)@([1-9][0-9]*)(\.[^/\\]*)?", re.DOTALL)


@dataclass(frozen=True)
class ShardSet:
    prefix: str
    count: int
    suffix: str
    # The digits in a shard's number and in the count.
    widths: tuple[int, int]

    @classmethod
    def standard(cls, prefix: str, count: int, suffix: str) -> "ShardSet":
        width = max(5, len(str(count)))
        return cls(prefix, count, suffix, (width, width))

    @classmethod
    def from_shorthand(cls, text: str) -> "ShardSet | None":
        match = _SHORTHAND.fullmatch(text)
        return match and cls.standard(match[1], int(match[2]), match[3] or "")

    def name(self, number: int) -> str:
        return f"{self.prefix}-{number:0{self.widths[0]}}-of-{self.count:0{self.widths[1]}}{self.suffix}"

    def names(self) -> Iterator[str]:
        return map(self.name, range(self.count))

    def absent(self, numbers: set[int]) -> Iterator[str]:
        """The names of the shards other than `numbers`. Some writers count from one."""
        first = int(self.count in numbers and 0 not in numbers)
        return (self.name(n) for n in range(first, first + self.count) if n not in numbers)

    def __str__(self) -> str:
        return f"{self.prefix}-*-of-{self.count:0{self.widths[1]}}{self.suffix}"


def shard_sets(names: Iterable[str]) -> dict[ShardSet, set[int]]:
    """The sets that `names` belong to, each with the numbers present."""
    found: dict[tuple[str, str, str], list[str]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        found.setdefault((match[1], match[3], match[4]), []).append(match[2])
    return {
        ShardSet(prefix, int(count), suffix, (min(map(len, numbers)), len(count))): set(map(int, numbers))
        for (prefix, count, suffix), numbers in found.items()
    }


def rival_sets(sets: dict[ShardSet, set[int]]) -> list[ShardSet]:
    """Two sets of one prefix, if there are any. Most likely they are an older and a newer copy."""
    firsts: dict[str, tuple[ShardSet, set[int]]] = {}
    for shard_set, numbers in sets.items():
        first, taken = firsts.setdefault(shard_set.prefix, (shard_set, set()))
        # Some writers give each shard of one set a suffix of its own.
        if shard_set.count != first.count or not taken.isdisjoint(numbers):
            return [first, shard_set]
        taken |= numbers
    return []


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `part-2` before `part-10`."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
