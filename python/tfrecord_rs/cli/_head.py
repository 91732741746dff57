"""`tfrecord head`."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import tfrecord_rs as tfr

from .._native import message_fields
from . import _describe
from ._indexed import read_after, skip_option
from ._input import Input, takes_input
from ._keys import Keys, keys_option
from ._terminal import tell

_MOST_STEPS, _MOST_LINES, _DEEPEST = 3, 40, 6


@click.command()
@takes_input()
@click.option(
    "-n",
    "--records",
    type=click.IntRange(0, 2**62),
    metavar="N",
    default=5,
    show_default=True,
    help="How many.",
)
@skip_option
@keys_option
def head(given: Input, records: int, skip: int, kept: list[str]) -> None:
    """Show the first records, with long values shortened."""
    keys = Keys(kept, [])
    with read_after(dataclasses.replace(given, options=given.options | {"threads": 1}), skip) as reader:
        shown = keys.trimmed(([record] for record in itertools.islice(reader, records)), skip)
        for number, record in enumerate(itertools.chain.from_iterable(shown), skip):
            click.echo(describe(number, record))
    if complaint := keys.complaint():
        tell(f"warning: among those shown, {complaint}")


def describe(number: int, record: bytes) -> str:
    title = f"record {number}, {_describe.size(len(record))}"
    with contextlib.suppress(tfr.ExampleDecodeError):
        rows = [row for key, value in sorted(tfr.parse_example(record).items()) for row in _rows(key, value)]
        return f"{title}\n{_describe.table(rows, indent='  ')}" if rows else f"{title}, with no features"
    if rows := _event_rows(record):
        return f"{title}, a TensorBoard event\n{_describe.table(rows, indent='  ')}"
    if _describe.as_text(record) is None and (fields := message_fields(record, _MOST_LINES + 1)):
        lines = list(itertools.islice(_field_lines(fields, 1), _MOST_LINES + 1))
        lines[_MOST_LINES:] = ["  ..."] * len(lines[_MOST_LINES:])
        return "\n".join([f"{title}, not an Example; its protobuf fields are", *lines])
    return f"{title}, not an Example\n  {_describe.string(record, 400)}"


def _rows(key: str, value: Any) -> Iterator[list[str]]:
    if isinstance(value, list) and value and not isinstance(value[0], bytes):
        yield [_describe.name(key), f"steps[{len(value)}]", ""]
        yield from ([f"  step {at}", *_cells(step)] for at, step in enumerate(value[:_MOST_STEPS]))
    else:
        yield [_describe.name(key), *_cells(value)]


def _cells(values: Any) -> list[str]:
    if values is None:
        return ["no kind", ""]
    return [
        f"{values.dtype if isinstance(values, np.ndarray) else 'bytes'}[{len(values)}]",
        _describe.listed(values),
    ]


def _event_rows(record: bytes) -> list[list[str]]:
    from ..events._values import events_in

    # Any message could pass for an event, but few begin with a time as its first field.
    with contextlib.suppress(tfr.TFRecordError):
        events = events_in(record, "", {}) if record.startswith(b"\t") else []
        if events and 1e9 < events[0].wall_time < 1e10:
            return [
                [f"step {event.step}", _describe.name(event.tag or ""), event.kind, _brief(event.value)]
                for event in events
            ]
    return []


def _brief(value: object) -> str:
    return (
        f"{value:g}"
        if isinstance(value, float)
        else _describe.string(value.encode())
        if isinstance(value, str)
        else ""
    )


def _field_lines(fields: list[tuple[int, Any]], depth: int) -> Iterator[str]:
    for number, value in fields:
        start = f"{'  ' * depth}{number}:"
        if not isinstance(value, bytes):
            yield f"{start} {value:g}" if isinstance(value, float) else f"{start} {value}"
        elif (
            depth < _DEEPEST
            and (value[:1] < b" " or _describe.as_text(value) is None)
            and (inner := message_fields(value, _MOST_LINES))
        ):
            yield start
            yield from _field_lines(inner, depth + 1)
        else:
            yield f"{start} {_describe.string(value)}"
