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
    """What `scan` found in one file.

    Attributes:
        path: The file's path or URL.
        codec: How the file is compressed. It is `None` if reading did not get far enough to tell.
        records: How many intact records were found.
        bytes: Their uncompressed size, with lengths and checksums. For an intact uncompressed file, that is
            the file's size.
        damage: The first fault, or with `on_error="skip"` all of them.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord.gz") as writer:
        ...     writer.write(b"a")
        >>> tfr.scan("data.tfrecord.gz").files
        [FileReport(path='data.tfrecord.gz', codec='gzip', records=1, bytes=17, damage=[])]
    """

    path: str
    codec: Codec | None
    records: int
    bytes: int
    damage: list[Damage]

    @property
    def ok(self) -> bool:
        """Whether the file has no damage."""
        return not self.damage


@dataclass(frozen=True, kw_only=True, repr=False)
class ScanReport:
    """What `scan` found, in total and for each file.

    Attributes:
        files: A report for each file, in reading order.
        missing: The shards that are absent from the `-of-N` numbering of a folder or a glob.

    Examples:
        >>> with tfr.ShardedWriter("data", shards=2) as writer:
        ...     writer.write_many([b"a", b"b", b"c"])
        >>> report = tfr.scan("data-*")
        >>> report.ok, [file.records for file in report.files]
        (True, [2, 1])
    """

    files: list[FileReport]
    missing: list[str]

    @property
    def records(self) -> int:
        """How many intact records were found in all the files."""
        return sum(file.records for file in self.files)

    @property
    def bytes(self) -> int:
        """The uncompressed size of those records, with their lengths and checksums."""
        return sum(file.bytes for file in self.files)

    @property
    def damage(self) -> list[Damage]:
        """The damage in all the files."""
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
    """Count and verify every record on all cores, and report damage instead of raising an error.

    Each file is read up to its first fault. With `on_error="skip"` it is read to its end.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        progress: A function that is called now and then, and at the end, with the stored bytes read so far
            and their total. The total is `None` for a pipe.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Examples:
        >>> with tfr.ShardedWriter("data", shards=2) as writer:
        ...     writer.write_many([b"a", b"b", b"c"])
        >>> tfr.scan("data-*")
        <ScanReport ok=True files=2 records=3 bytes=51 damage=0 missing=0>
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
