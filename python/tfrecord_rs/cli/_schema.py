"""`tfrecord schema`."""

from collections.abc import Callable

import click

from .._options import Options
from .._progress import counting_bar
from .._read.inference import SAMPLE_BYTES, Seen, Survey, sample
from .._wording import plural
from . import _describe
from ._input import Input, takes_input

COLUMNS = ["feature", "kind", "lengths", "present", "of bytes"]


@click.command()
@takes_input()
@click.option("--all", "reads_all", is_flag=True, help="Read every record, not a sample of 64 MiB.")
def schema(given: Input, reads_all: bool) -> None:
    """List the features, and give a `features` dict to paste."""
    found = survey(given, None if reads_all else SAMPLE_BYTES)
    click.echo(_describe.table([COLUMNS, *rows(found)], right=(2, 3, 4)))
    is_whole = reads_all or found.is_whole
    click.echo(
        f"\n# From {'' if is_whole else 'a sample of '}{plural(found.records, 'record')}.\n{as_code(found)}"
    )


def survey(given: Input, size: int | None, wants: Callable[[str], bool] = lambda key: True) -> Survey:
    found, checked = Survey(label=given.label, wants=wants), Options(**given.options)
    with counting_bar("surveying", None if size else given.size) as counter:
        sample(found, given.shards, checked, size, lenient=False, counter=counter)
    return found


def rows(found: Survey) -> list[list[str]]:
    """The cells under `COLUMNS`."""
    total = sum(seen.bytes for seen in found.keys.values())
    lists = {id(seen) for (_, is_list), seen in found.keys.items() if is_list}
    return [
        [
            _describe.name(name),
            (seen.dtype or "no kind") + (" steps" if id(seen) in lists else ""),
            _lengths(seen),
            _share(seen.records, found.records),
            _share(seen.bytes, total),
        ]
        for name, _, seen in found.specs()
    ]


def as_code(found: Survey) -> str:
    specs = {name: spec for name, spec, _ in found.specs()}
    classes = sorted(
        {type(part).__name__ for spec in specs.values() for part in (spec, getattr(spec, "spec", spec))}
    )
    imports = [f"from tfrecord_rs import {', '.join(classes)}", ""] if classes else []
    return "\n".join(
        [*imports, "features = {", *(f"    {name!r}: {spec!r}," for name, spec in specs.items()), "}"]
    )


def _lengths(seen: Seen) -> str:
    return f"{seen.longest:,}" if seen.shortest >= seen.longest else f"{seen.shortest:,} to {seen.longest:,}"


def _share(part: int, whole: int) -> str:
    """Only all and nothing are shown as such."""
    if part in (0, whole):
        return "100%" if part else "0%"
    text = f"{part / whole:.1%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text)
