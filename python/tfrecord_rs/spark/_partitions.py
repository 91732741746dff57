"""Deals shards out to Spark's partitions: small ones together, and large indexed ones in parts."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql.datasource import InputPartition

from .._index.files import RECORDS, for_each_shard
from .._index.lookup import candidates, find_published, prepare_search
from .._options import Options
from .._storage.sources import Shard

# What opening a file counts as, as in Spark, so that a partition of tiny ones is not the slowest.
_OPEN_BYTES = 4 << 20
_SEEKABLE = ("none", "gzip", "zlib")


@dataclass
class Shards(InputPartition):
    shards: list[Shard]


@dataclass
class Part(InputPartition):
    shard: Shard
    records: range
    total: int
    """The records in the whole shard."""
    bytes: int
    """What they take, uncompressed."""


def partitions(shards: list[Shard], size: int, index: str, options: Options) -> Iterator[Shards | Part]:
    """Partitions of about `size` stored bytes, in the order of the records."""
    opening = min(_OPEN_BYTES, size // 32)
    # Skipping damage moves the records' numbers, which parts go by.
    large = [shard for shard in shards if (shard.size or 0) > size and options.on_error == "raise"]
    places = candidates(index, large, options)
    prepare_search(RECORDS, places)

    def split(number: int) -> list[Part]:
        found = find_published(RECORDS, shard := large[number], places[number], options, [])
        if found is None or found.codec not in _SEEKABLE:
            return []
        count = min(-(-(shard.size or 0) // size), found.records)
        bounds = [found.records * part // max(count, 1) for part in range(count + 1)]
        return [Part(shard, range(*ends), found.records, found.bytes) for ends in itertools.pairwise(bounds)]

    parts = dict(zip((shard.name for shard in large), for_each_shard(split, large), strict=True))
    group: list[Shard] = []
    filled = 0
    for shard in shards:
        cost = (size if shard.size is None else shard.size) + opening
        if group and filled + cost > size:
            yield Shards(group)
            group, filled = [], 0
        if parts.get(shard.name):
            yield from parts[shard.name]
        else:
            group.append(shard)
            filled += cost
    if group:
        yield Shards(group)
