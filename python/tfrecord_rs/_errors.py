"""Exceptions, warnings and damage entries.

Each exception pickles with its fields, and can be rebuilt from a message alone, as PyTorch's
DataLoader does.
"""

import sys
import warnings
from dataclasses import dataclass
from types import FrameType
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
    reason: str = ""
    """What is wrong, without the place or the hint."""
    hint: str | None = None
    """What to do about it, or how it may have come about."""

    def __init__(self, *args: object, hint: str | None = None) -> None:
        super().__init__(*args)
        self.reason = Exception.__str__(self)
        if hint is not None:
            self.hint, self.args = hint, (f"{self.reason}; {hint}",)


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

    length: int | None = None
    """The length that the record declares."""
    limit: int | None = None
    """The `max_record_size` in force."""


class OutOfMemory(TFRecordError, MemoryError):
    """Memory ran out, or a limit on it was reached. Callers catch it by either of its bases."""


class ExampleDecodeError(TFRecordError, ValueError):
    """A record is not a well-formed Example, SequenceExample or Event."""

    feature: str | None = None


class ExampleEncodeError(TFRecordError, ValueError):
    """A value cannot be stored in an Example without changing it."""

    feature: str | None = None
    _offers_rounding = False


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
E = TypeVar("E", bound=TFRecordError)


def damage_of(fields: DamageFields) -> Damage:
    """From what the native module reports."""
    return Damage(error=fields[0], length=fields[1], guessed=fields[2])


def restated(error: E, **fields: object) -> E:
    """The same error with other fields, and with a message that the native module would make of them."""
    vars(error).update(fields)
    place = [] if error.path is None else [printable(error.path)]
    if error.record is not None and not isinstance(error, NotTFRecord):
        place.append(record_in_words(error.record, error.offset))
    error.args = (": ".join([*place, explanation(error)]),)
    return error


def record_in_words(record: int, offset: int | None) -> str:
    return f"record {record}" + ("" if offset is None else f" at offset {offset}")


def explanation(error: TFRecordError) -> str:
    """Its message without the place."""
    feature = getattr(error, "feature", None)
    about = "" if feature is None else printable(f'feature "{feature}": ')
    return about + error.reason + (f"; {error.hint}" if error.hint else "")


def offers_rounding(error: TFRecordError) -> bool:
    """Whether it is about a number that a float32 spec would take, by rounding it."""
    return bool(getattr(error, "_offers_rounding", False))


def is_shortage(error: TFRecordError) -> bool:
    """Whether memory was at fault, so that another try may succeed."""
    if isinstance(error, RecordTooLarge) and error.length is not None and error.limit is not None:
        return error.length <= error.limit
    return isinstance(error, MemoryError)


def warn_of(damage: Damage) -> None:
    extent = "the rest of the file" if damage.length is None else f"{damage.length} bytes"
    warn(f"skipped {extent}{', up to a guessed boundary' if damage.guessed else ''}: {damage.error}")


def warn_of_rounding(feature: str) -> None:
    # The text names no value, so that Python shows it once for a loop of calls.
    warning = TFRecordWarning(
        printable(
            f'feature "{feature}": float32, the only float type that an Example stores, rounds some of its values of 2^24 '
            "or more, so different times or ids may become equal; in features=, "
            'Raw("float64", shape) or Tensor("float64") keeps them, and Fixed("float32") accepts the rounding'
        )
    )
    warning._rounded_feature = feature
    warn(warning)


def rounded_feature(warning: object) -> str | None:
    """The feature that a warning of rounding is about."""
    return warning._rounded_feature if isinstance(warning, TFRecordWarning) else None


def warn(message: str | TFRecordWarning) -> None:
    """Warn at the line that called into the package, however deep the call has gone since."""
    warnings.warn(message, TFRecordWarning, len(own_frames()) + 1)


def own_frames() -> list[FrameType]:
    """The calls under way, from this function's caller up to the one that came from outside the package."""
    frames, frame = [], sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frames.append(frame)
        frame = frame.f_back
    return frames
