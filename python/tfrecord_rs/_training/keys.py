"""Reads only the wanted keys of large records, if the shards have value indexes."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from .. import _native
from .._features.schema import ColumnSet
from .._storage.sources import total_size
from .catalog import Catalog
from .cutting import whole_features
from .samples import Samples

_LARGE_RECORD = 1_000_000


def reading_only(columns: ColumnSet | None, samples: Samples) -> Samples:
    """The same records. If they are large, the keys that `columns` lacks may be left unread."""
    catalog = samples.catalog
    record_size = (total_size(catalog.shards) or 0) // max(sum(catalog.counts), 1)
    if (
        columns is None
        or columns.is_exhaustive
        or record_size < _LARGE_RECORD
        or type(samples) is not Samples
    ):
        return samples
    return _KeySamples(samples, _Keys(catalog, columns, record_size))


class _Keys:
    """Finds out, shard by shard as they are read, whether reading keys alone is possible and pays."""

    def __init__(self, catalog: Catalog, columns: ColumnSet, record_size: int) -> None:
        self._catalog, self._record_size = catalog, record_size
        keys = [spec.key for spec in columns.specs]
        keys += (key for spec in columns.specs for key in spec.partition_keys)
        self._features = [feature for key in dict.fromkeys(keys) for feature in whole_features(key, key)]
        self._opened: tuple[frozenset[int], _native.Cutter | None] = frozenset(), None
        """The shards that have been opened, and their cutter if it pays."""

    def cutter(self, shards: Sequence[int]) -> _native.Cutter | None:
        known, cutter = self._opened
        if not known.issuperset(shards):
            if not self._catalog.have_plain_values(shards):
                return None
            indexes = self._catalog.require_values(shards)
            cutter = _native.Cutter.keys(self._catalog.native, indexes, self._features)
            cutter = cutter if 2 * cutter.typical_size <= self._record_size else None
            self._opened = known.union(shards), cutter
        return cutter

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": (frozenset(), None)}


class _KeySamples(Samples):
    def __init__(self, records: Samples, keys: _Keys) -> None:
        self.catalog, self._numbers, self._keys = records.catalog, records.numbers, keys

    def read_directly(self, index: SupportsIndex, schema: _native.Schema | None) -> Any:
        record, native = self._number(index), self.catalog.native
        cutter = self._keys.cutter([native.locate(record)[0]])
        return (native if cutter is None else cutter).read(record, schema)

    def select(self) -> _native.Selection:
        whole = super().select()
        cutter = self._keys.cutter(whole.shards)
        return whole if cutter is None else cutter.select(self._numbers, whole.shards)
