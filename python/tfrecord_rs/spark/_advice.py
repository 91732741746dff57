"""Turns the library's advice, which speaks of arguments and specs, into advice on options and casts."""

import contextlib
import re
import warnings
from collections.abc import Iterator

from .._advice import readvised
from .._errors import (
    ConversionError,
    ExampleDecodeError,
    ExampleEncodeError,
    TFRecordError,
    TFRecordWarning,
    offers_rounding,
    rounded_feature,
)
from .._native import printable

RAW_HINT = 'option("recordType", "ByteArray") reads any record as it is'
_NOTES = {
    ExampleDecodeError: f"In Spark, {RAW_HINT}.",
    ConversionError: (
        "In Spark, give a schema that fits: array<T> has any length, array<array<T>> is a feature list, and "
        'binary takes any bytes. option("sampleBytes", "all") infers one from every record.'
    ),
    ExampleEncodeError: "In Spark, cast the column, filter such values out of it, or drop it.",
}
_ROUNDING_NOTE = "In Spark, a cast to long keeps such a value, and a cast to float rounds it."


@contextlib.contextmanager
def advising() -> Iterator[None]:
    try:
        yield
    except TFRecordError as error:
        note = next((note for kind, note in _NOTES.items() if isinstance(error, kind)), None)
        readvised(error, _option, "" if note else None)
        if note:
            error.add_note(_ROUNDING_NOTE if offers_rounding(error) else note)
        raise


@contextlib.contextmanager
def advising_on_rounding() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for each in caught:
        if (feature := rounded_feature(each.message)) is not None:
            problem = f'float32 rounds some values of "{feature}" that are 2^24 or more'
            each.message = TFRecordWarning(printable(f"{problem}. {_ROUNDING_NOTE}"))
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def _option(argument: str, value: str | None) -> str:
    name = re.sub("_(.)", lambda match: match[1].upper(), argument)
    return f'option("{name}", "{value}")' if value else f"the option {name}"
