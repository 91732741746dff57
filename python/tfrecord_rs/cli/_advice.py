"""Turns the library's advice, which speaks of arguments and specs, into advice on flags."""

import shlex

import click

from .._advice import readvised, respelled
from .._errors import (
    ConversionError,
    ExampleDecodeError,
    ExampleEncodeError,
    TFRecordError,
    explanation,
    offers_rounding,
    rounded_feature,
)

FLOAT_ADVICE = "pass --float with that name to round it"


def flag(argument: str, value: str | None) -> str:
    return "--" + argument.replace("_", "-") + (f" {value}" if value else "")


def describe(error: Exception) -> str:
    """What is wrong with a table's content, without the place."""
    return explanation(_with_flags(error)) if isinstance(error, ExampleEncodeError) else str(error)


def message_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        text = respelled(error.strerror, flag)
        text = f"{error.filename}: {text}" if error.filename else text
    elif isinstance(error, TFRecordError):
        text = str(_with_flags(error))
    elif isinstance(error, MemoryError):
        text = f"memory ran out{f' ({error})' if str(error) else ''}"
    else:
        text = str(error) if isinstance(error, ImportError) else f"{type(error).__name__}: {error}"
    return "; ".join([text, *getattr(error, "__notes__", [])])


def warning_of(warning: Warning | str) -> str:
    if (feature := rounded_feature(warning)) is None:
        return f"warning: {warning}"
    return (
        f'warning: float32 rounds some values of "{feature}" that are 2^24 or more, so different times or '
        "ids may become equal; pass --float with that name to accept this, or for CSV --text to keep them"
    )


def _with_flags(error: TFRecordError) -> TFRecordError:
    feature, context = getattr(error, "feature", None), click.get_current_context(silent=True)
    is_converting = context is not None and "convert" in (context.invoked_subcommand, context.info_name)
    hint = None
    if is_converting and feature is not None and isinstance(error, ConversionError | ExampleEncodeError):
        drop = f"--drop {_as_typed(feature)} to leave it out"
        hint = f"{FLOAT_ADVICE}, or {drop}" if offers_rounding(error) else f"pass {drop}"
    elif isinstance(error, ExampleDecodeError) and error.hint:
        hint = "`tfrecord head` shows any record" + ", and --from tensorboard converts a log" * is_converting
    return readvised(error, flag, hint)


def _as_typed(key: str) -> str:
    """A key as `--drop` takes it from a shell."""
    is_plain = key == key.lstrip() and not any(mark in key for mark in ',"\r\n')
    return shlex.quote(key if is_plain else '"' + key.replace('"', '""') + '"')
