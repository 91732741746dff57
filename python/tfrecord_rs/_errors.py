"""Exceptions, warnings and damage entries.

No exception defines `__init__`. So each pickles with its fields, and can be rebuilt from a message
alone, as PyTorch's DataLoader does.
"""

import sys
import warnings
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

from ._native import printable


class TFRecordError(Exception):
    """The base of this package's errors. Failures of the operating system stay `OSError`."""

    path: str | None = None
    """The file concerned."""
    record: int | None = None
    """The record's number in its file, from zero."""
    offset: int | None = None
    """Where the record starts, in the uncompressed stream."""


class CorruptData(TFRecordError):
    """The stored bytes are at fault."""


class ChecksumMismatch(CorruptData):
    """A stored checksum differs from the one computed."""

    part: Literal["length", "data"] | None = None
    expected: int | None = None
    """The stored checksum."""
    found: int | None = None
    """The computed checksum."""


# Not an EOFError, because click and multiprocessing swallow those.
class UnexpectedEof(CorruptData):
    """The file ends inside a record or a compressed stream."""


class DecompressionError(CorruptData):
    """A compressed stream is damaged, or is of another codec than was named."""


class NotTFRecord(CorruptData):
    """The file is of another format, which the message names."""


class InvalidIndex(CorruptData):
    """A file is not what its index, or a listing of its records, says. It has probably changed."""


class RecordTooLarge(TFRecordError):
    """A record is longer than `max_record_size`, or than memory can hold."""

    _is_shortage = False


class OutOfMemory(TFRecordError, MemoryError):
    """Memory ran out, or a limit on it was reached. Callers catch it by either of its bases."""


class ExampleDecodeError(TFRecordError, ValueError):
    """A record is not a well-formed Example, SequenceExample or Event."""

    feature: str | None = None


class ExampleEncodeError(TFRecordError, ValueError):
    """A value cannot be stored in an Example without changing it."""

    feature: str | None = None


class ConversionError(TFRecordError, ValueError):
    """A stored value does not fit its spec."""

    feature: str | None = None


class InvalidArgumentsError(TFRecordError, ValueError):
    """The call itself is wrong."""


class TFRecordWarning(RuntimeWarning):
    """Something was passed over, left behind or changed: damage, an unfinished file, a rounded number."""

    _rounded_feature: str | None = None


@dataclass(frozen=True, kw_only=True)
class Damage:
    """A stretch of a file that gave no records."""

    error: TFRecordError
    length: int | None
    """The uncompressed bytes lost. `None` stands for the rest of a stream of unknown size."""
    guessed: bool
    """Whether the stretch's end is a guess, so that records near it may be missing or spurious."""

    @property
    def path(self) -> str | None:
        return self.error.path

    @property
    def record(self) -> int | None:
        return self.error.record

    @property
    def offset(self) -> int | None:
        return self.error.offset


DamageFields: TypeAlias = tuple[TFRecordError, int | None, bool]
FeatureError = TypeVar("FeatureError", ConversionError, ExampleEncodeError)


def damage_of(fields: DamageFields) -> Damage:
    """From what the native module reports."""
    return Damage(error=fields[0], length=fields[1], guessed=fields[2])


def about_feature(kind: type[FeatureError], feature: str, problem: object) -> FeatureError:
    """An error that names its feature as the native module's do."""
    error = kind(printable(f'feature "{feature}": {problem}'))
    error.feature = feature
    return error


def placed(
    error: TFRecordError, path: str, record: int | None = None, offset: int | None = None
) -> TFRecordError:
    """The same error, saying where it is as the native module's do."""
    error.path, error.record, error.offset = path, record, offset
    where = "" if record is None else f"record {record} at offset {offset}: "
    error.args = (f"{printable(path)}: {where}{error}",)
    return error


def warn_of(damage: Damage) -> None:
    extent = "the rest of the file" if damage.length is None else f"{damage.length} bytes"
    warn(f"skipped {extent}{', up to a guessed boundary' if damage.guessed else ''}: {damage.error}")


def warn_of_rounding(feature: str) -> None:
    # The text names no value, so that Python shows it once for a loop of calls.
    warning = TFRecordWarning(
        printable(
            f'feature "{feature}": float32, the only float on the wire, rounds some of its values of 2^24 '
            "or more, so different times or ids may become equal; in features=, "
            'Raw("float64", shape) or Tensor("float64") keeps them, and Fixed("float32") accepts the rounding'
        )
    )
    warning._rounded_feature = feature
    warn(warning)


def warn(message: str | TFRecordWarning) -> None:
    """Warn at the line that called into the package, however deep the call has gone since."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, TFRecordWarning, level)
