"""Counts and verifies whole sources."""

import contextlib
from dataclasses import dataclass
from typing import Unpack

from .. import _native
from .._errors import Damage, damage_of
from .._index.files import cached_indexes
from .._options import Codec, Options, ReadOptions
from .._progress import ByteCounter, ProgressCallback
from .._storage.sources import Listing, Source, resolve, total_size
from .._storage.supplier import Supplier


@dataclass(frozen=True, kw_only=True)
class FileReport:
    """What `scan` found in one file."""

    path: str
    codec: Codec | None
    """`None` if reading did not get far enough to tell."""
    records: int
    """The intact records."""
    bytes: int
    """Their uncompressed size with framing. For a whole plain file, that is the file's size."""
    damage: list[Damage]

    @property
    def ok(self) -> bool:
        return not self.damage


@dataclass(frozen=True, kw_only=True, repr=False)
class ScanReport:
    """What `scan` found, in total and by file."""

    files: list[FileReport]
    missing: list[str]
    """Shards that the numbering of a directory or glob calls for, but that are not there."""

    @property
    def records(self) -> int:
        return sum(file.records for file in self.files)

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files)

    @property
    def damage(self) -> list[Damage]:
        return [damage for file in self.files for damage in file.damage]

    @property
    def ok(self) -> bool:
        """Whether nothing is damaged and no shard is missing."""
        return not self.missing and all(file.ok for file in self.files)

    def __repr__(self) -> str:
        return (
            f"<ScanReport ok={self.ok} files={len(self.files)} records={self.records} bytes={self.bytes} "
            f"damage={len(self.damage)} missing={len(self.missing)}>"
        )


def scan(
    source: Source,
    *,
    progress: ProgressCallback | None = None,
    **options: Unpack[ReadOptions],
) -> ScanReport:
    """Verify every record of `source` on all cores, and report damage instead of raising it.

    Each file is read up to its first fault, or with `on_error="skip"` to its end.

    Args:
        source: As for `read_records`.
        progress: Called now and then, and at the end, with the stored bytes read and their total
            (`None` for a pipe).
        **options: As for `read_records`.
    """
    checked = Options(**options)
    return scan_and_sample(resolve(source, checked.storage_options), checked, progress, 0)[0]


def scan_and_sample(
    listing: Listing, options: Options, progress: ProgressCallback | None, sample_bytes: int
) -> tuple[ScanReport, list[tuple[int, int, bytes]]]:
    """A scan that keeps records from all over the files, each with its file's number and its own.

    They are in such an order that the first few are an even sample too.
    """
    shards, counter = listing.shards, ByteCounter(progress, total := total_size(listing.shards))
    with contextlib.closing(Supplier(shards, options)) as supplier:
        indexes = cached_indexes(shards, options)
        results, sample = _native.scan(shards, indexes, options, supplier, counter.show, sample_bytes)
    counter.finish_part(total or counter.done)
    files = [
        FileReport(
            path=shard.label, codec=codec, records=records, bytes=size, damage=list(map(damage_of, found))
        )
        for shard, (records, size, codec, found) in zip(shards, results, strict=True)
    ]
    return ScanReport(files=files, missing=listing.missing), sample
