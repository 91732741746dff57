"""The reading options: their names for type checkers, and their checks."""

import copy
import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NoReturn, Self, SupportsIndex, TypeAlias, TypedDict

from . import _native
from ._errors import InvalidArgumentsError, own_frames
from ._keywords import refuse_keyword

Codec: TypeAlias = Literal["none", "gzip", "zlib", "snappy", "hadoop-snappy", "zstd", "bzip2", "xz"]
Compression: TypeAlias = Literal["auto"] | Codec | str | None
"""Editors offer the names. Any text is allowed, since TensorFlow's `"GZIP"` and `""` work too."""

_LARGEST = 2**63 - 1


class AccessOptions(TypedDict, total=False):
    """The keyword options that every reader takes, including `Dataset`, `Loader` and `build_index`.

    Attributes:
        compression: `"auto"`, the default, detects each file's codec from its content. You can also name one:
            `"none"`, `"gzip"`, `"zlib"`, `"snappy"`, `"hadoop-snappy"`, `"zstd"`, `"bzip2"` or `"xz"`.
        threads: How many threads may work, including the calling one. The default is one for each core. On a
            network file system, ask for more, such as 32.
        verify: With `False`, the checksums of payloads are not checked. Those of lengths always are.
        max_record_size: The longest record to accept, in bytes. The default is 2 GiB.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_many([b"one", b"two"])
        >>> options: tfr.AccessOptions = {"threads": 4, "compression": "none"}
        >>> len(tfr.Dataset("data.tfrecord", **options))
        2
    """

    compression: Compression
    threads: int | None
    verify: bool
    max_record_size: int
    storage_options: Mapping[str, Any] | None


class ReadOptions(AccessOptions, total=False):
    """The keyword options of `scan`, `infer_features` and the `read_*` functions.

    Besides those below, they include `compression`, `threads`, `verify`, `max_record_size` and
    `storage_options`, which `AccessOptions` explains.

    Attributes:
        ordered: With `False`, records come from whichever file is ready, so several compressed files can be
            read at once. By default they come in file order.
        interleave: Take one record in turn from this many files, as TensorFlow's `num_parallel_reads` does.
        on_error: `"raise"`, the default, raises an error at damage. `"skip"` warns and goes on with the next
            intact record.
        max_errors: With `on_error="skip"`, raise an error after this many losses.
        byte_offsets: For each file, where to start in its uncompressed bytes. A record must begin there.
        buffer_size: How many bytes to read at a time. The default is 512 KiB, and the most is 16 MiB.

    Examples:
        >>> with tfr.ShardedWriter("data", shards=2) as writer:
        ...     writer.write_many([b"a", b"b", b"c"])
        >>> options: tfr.ReadOptions = {"interleave": 2}
        >>> list(tfr.read_records("data-*", **options))
        [b'a', b'b', b'c']
    """

    ordered: bool
    interleave: int
    on_error: Literal["raise", "skip"]
    max_errors: int | None
    byte_offsets: Iterable[int] | None
    buffer_size: int | None


class Options:
    """`ReadOptions`, checked and with their defaults, as the native module takes them."""

    def __init__(
        self,
        *,
        compression: Compression = "auto",
        threads: int | None = None,
        ordered: bool = True,
        interleave: int = 1,
        verify: bool = True,
        on_error: Literal["raise", "skip"] = "raise",
        max_errors: int | None = None,
        byte_offsets: Iterable[int] | None = None,
        max_record_size: int = 2**31,
        buffer_size: int | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **unknown: object,
    ) -> None:
        for name in unknown:
            _refuse_keyword(name, ReadOptions)
        if on_error not in ("raise", "skip"):
            raise InvalidArgumentsError(f'on_error must be "raise" or "skip", not {on_error!r}')
        if max_errors is not None and on_error != "skip":
            raise InvalidArgumentsError('max_errors needs on_error="skip"')
        if byte_offsets is not None and not isinstance(byte_offsets, Iterable):
            raise InvalidArgumentsError("byte_offsets must be a list, with one offset for each file")
        self.compression = codec_name(compression)
        self.threads = optional_integer("threads", threads, 1)
        self.ordered = bool(ordered)
        self.interleave = integer("interleave", interleave, 1)
        self.verify = bool(verify)
        self.on_error = on_error
        self.max_errors = optional_integer("max_errors", max_errors, 0)
        offsets = () if byte_offsets is None else byte_offsets
        self.byte_offsets = [integer("each of byte_offsets", offset, 0) for offset in offsets]
        self.max_record_size = integer("max_record_size", max_record_size, 0)
        # TensorFlow's 0 (unbuffered) and -1 (automatic) both get the default.
        self.buffer_size = max(optional_integer("buffer_size", buffer_size, -1) or 0, 0) or None
        self.storage_options = dict(storage_options or {})
        self.reads_ahead = True
        """Whether remote ranges are requested before they are needed."""

    def replace(self, **changes: object) -> Self:
        """A copy with some values, which are already checked, replaced."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def check_access_keywords(options: AccessOptions) -> None:
    for name in sorted(options.keys() - AccessOptions.__annotations__.keys()):
        if name in ("on_error", "max_errors"):
            raise InvalidArgumentsError(
                "random access cannot skip damage", hint="run `tfrecord repair` first"
            )
        _refuse_keyword(name, AccessOptions)


def _refuse_keyword(name: str, options: type) -> NoReturn:
    refuse_keyword(name, own_frames()[-1].f_code, options.__annotations__)


def access_options(options: AccessOptions) -> Options:
    check_access_keywords(options)
    checked = Options(**options)
    # Counting the cores takes longer than reading a small batch.
    checked.threads = checked.threads or _native.count_cores()
    return checked


def codec_name(compression: object) -> str | None:
    """The codec's own name, or `None` for automatic. As in TensorFlow and pandas, `None` asks for none."""
    if compression is None:
        return "none"
    if not isinstance(compression, str):
        raise InvalidArgumentsError(f'compression must be a name such as "gzip", not {compression!r}')
    return None if compression.lower() == "auto" else _native.codec_name(compression)


def integer(name: str, value: object, least: int) -> int:
    """`value` as an integer of at least `least`. One too large to matter is capped."""
    # Python 3.11 is slow to check a protocol, so plain integers skip that.
    if isinstance(value, (int, SupportsIndex)) and operator.index(value) >= least:
        return min(operator.index(value), _LARGEST)
    raise InvalidArgumentsError(f"{name} must be an integer of at least {least}, not {value!r}")


def optional_integer(name: str, value: object, least: int) -> int | None:
    return None if value is None else integer(name, value, least)


def seed_of(seed: object, advice: str | None = None) -> int:
    """Any integer, as one of 64 bits."""
    if not isinstance(seed, SupportsIndex):
        raise InvalidArgumentsError(f"seed must be an integer, not {seed!r}", hint=advice)
    return operator.index(seed) % 2**64


def batch_size_for(batch_bytes: int, records: int, total_bytes: int, most: int) -> int:
    """How many of `records`, which take `total_bytes`, make about `batch_bytes`."""
    return min(max(batch_bytes * records // max(total_bytes, 1), 1), most)
