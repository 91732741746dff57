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
    """The base class of this package's errors. Failures of the operating system stay `OSError`.

    Args:
        *args: The message, as for any exception.
        hint: Advice, which is added to the message.

    Attributes:
        path: The file concerned, or `None`.
        record: The record's number in its file, counted from zero, or `None`.
        offset: Where the record starts in the uncompressed file, or `None`.
        reason: What is wrong, without the place or the hint.
        hint: What to do about it or how it may have happened, or `None`.

    Examples:
        >>> try:
        ...     tfr.decode_records(tfr.encode_record(b"one") + tfr.encode_record(b"two")[:-1])
        ... except tfr.TFRecordError as error:
        ...     print(error.record, error.offset)
        1 19
    """

    path: str | None = None
    record: int | None = None
    offset: int | None = None
    reason: str = ""
    hint: str | None = None

    def __init__(self, *args: object, hint: str | None = None) -> None:
        super().__init__(*args)
        self.reason = Exception.__str__(self)
        if hint is not None:
            self.hint, self.args = hint, (f"{self.reason}; {hint}",)


class CorruptData(TFRecordError):
    """The stored bytes are at fault. This is the base class of the errors for damaged or foreign files.

    Examples:
        >>> try:
        ...     tfr.decode_records(tfr.encode_record(b"hello")[:-1])
        ... except tfr.CorruptData as error:
        ...     print(type(error).__name__)
        UnexpectedEof
    """


class ChecksumMismatch(CorruptData):
    """A stored checksum differs from the one that was computed, so the record is damaged.

    Attributes:
        part: Whether it is the checksum of the record's `"length"` or of its `"data"`.
        expected: The stored checksum.
        found: The computed checksum.

    Examples:
        >>> try:
        ...     tfr.decode_records(tfr.encode_record(b"hello").replace(b"hello", b"jello"))
        ... except tfr.ChecksumMismatch as error:
        ...     print(error.part, error.found == tfr.masked_crc32c(b"jello"))
        data True
    """

    part: Literal["length", "data"] | None = None
    expected: int | None = None
    found: int | None = None


# Not an EOFError, because click and multiprocessing swallow those.
class UnexpectedEof(CorruptData):
    """The file ends inside a record or a compressed stream, or it has shrunk while it was being read.

    Examples:
        >>> try:
        ...     tfr.decode_records(tfr.encode_record(b"hello")[:5])
        ... except tfr.UnexpectedEof as error:
        ...     print(error.reason)
        the file ends 5 bytes into a 12-byte header
    """


class DecompressionError(CorruptData):
    """A compressed stream is damaged, or has another codec than the one that you named.

    Examples:
        >>> try:
        ...     list(tfr.read_records(io.BytesIO(tfr.encode_record(b"a")), compression="gzip"))
        ... except tfr.DecompressionError as error:
        ...     print(error.hint)
        leave the option out to detect it
    """


class NotTFRecord(CorruptData):
    """The file has another format, which the message names.

    Examples:
        >>> np.save("array.npy", np.arange(3))
        >>> try:
        ...     list(tfr.read_records("array.npy"))
        ... except tfr.NotTFRecord as error:
        ...     print(error)
        array.npy: not a TFRecord file: it is a NumPy .npy file
    """


class InvalidIndex(CorruptData):
    """A file differs from what its index, or a listing of its records, says. It has probably changed.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write(b"old")
        >>> dataset = tfr.Dataset("data.tfrecord")
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write(b"new")
        >>> try:
        ...     dataset[0]
        ... except tfr.InvalidIndex as error:
        ...     print(error.reason)
        the record is not the one that was indexed
    """


class RecordTooLarge(TFRecordError):
    """A record is longer than `max_record_size`, or longer than memory can hold.

    Attributes:
        length: The length that the record declares.
        limit: The `max_record_size` that was in force.

    Examples:
        >>> try:
        ...     list(tfr.read_records(io.BytesIO(tfr.encode_record(b"hello")), max_record_size=4))
        ... except tfr.RecordTooLarge as error:
        ...     print(error.length, error.limit)
        5 4
    """

    length: int | None = None
    limit: int | None = None


class OutOfMemory(TFRecordError, MemoryError):
    """Memory ran out, or a limit on it was reached. Callers catch it by either of its bases."""


class ExampleDecodeError(TFRecordError, ValueError):
    """A record is intact, but is not a well-formed Example, SequenceExample or Event.

    Attributes:
        feature: The name of the malformed feature, or `None`.

    Examples:
        >>> try:
        ...     tfr.parse_example(b'{"some": "JSON"}')
        ... except tfr.ExampleDecodeError as error:
        ...     print(error.hint)
        read such records as bytes
    """

    feature: str | None = None


class ExampleEncodeError(TFRecordError, ValueError):
    """A value cannot be stored in an Example without changing it. In a batch, `record` is the row.

    Attributes:
        feature: The name of the value, or `None`.

    Examples:
        >>> try:
        ...     tfr.encode_example({"id": 2**63})
        ... except tfr.ExampleEncodeError as error:
        ...     print(error.feature, error.reason)
        id 9223372036854775808 is too large for int64
    """

    feature: str | None = None
    _offers_rounding = False


class ConversionError(TFRecordError, ValueError):
    """A stored value does not fit the spec that it is read with.

    Attributes:
        feature: The name of the feature, or `None`.

    Examples:
        >>> try:
        ...     tfr.parse_example(tfr.encode_example({"label": 300}), {"label": tfr.Fixed("uint8")})
        ... except tfr.ConversionError as error:
        ...     print(error)
        feature "label": it holds 300, which uint8 cannot; ask for a wider dtype
    """

    feature: str | None = None


class InvalidArgumentsError(TFRecordError, ValueError):
    """An argument has a wrong value, or some arguments do not fit together.

    Examples:
        >>> try:
        ...     tfr.read_records("data.tfrecord", threads=0)
        ... except tfr.InvalidArgumentsError as error:
        ...     print(error)
        threads must be an integer of at least 1, not 0
    """


class TFRecordWarning(RuntimeWarning):
    """The class of this package's warnings, such as for skipped damage or for a number that was rounded.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     record = tfr.encode_example({"time": 1_700_000_000.5})
        >>> caught[0].category is tfr.TFRecordWarning
        True
    """

    _rounded_feature: str | None = None


@dataclass(frozen=True, kw_only=True)
class Damage:
    """A stretch of a file that gave no records. `scan` and readers with `on_error="skip"` list these.

    Attributes:
        error: What is wrong at the start of the stretch.
        length: How many uncompressed bytes were lost. `None` stands for the rest of a stream whose size is
            unknown.
        guessed: Whether the end of the stretch is a guess. If so, records near it may be missing, or may
            never have been written as records. If not, every record returned was really written.

    Examples:
        >>> data = b"".join(map(tfr.encode_record, [b"one", b"two", b"six"])).replace(b"two", b"???")
        >>> (damage,) = tfr.scan(io.BytesIO(data), on_error="skip").damage
        >>> damage.record, damage.offset, damage.length, damage.guessed
        (1, 19, 19, False)
    """

    error: TFRecordError
    length: int | None
    guessed: bool

    @property
    def path(self) -> str | None:
        """The file that has the damage."""
        return self.error.path

    @property
    def record(self) -> int | None:
        """The number of the first lost record in its file, counted from zero."""
        return self.error.record

    @property
    def offset(self) -> int | None:
        """Where the stretch starts in the uncompressed file."""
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
            f'feature "{feature}": float32, the only float type that an Example stores, rounds some of its '
            "values of 2^24 or more, so different times or ids may become equal; in features=, "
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
