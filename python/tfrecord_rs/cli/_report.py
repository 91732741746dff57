"""`tfrecord report`: gathers what the page shows."""

import collections
import itertools
import operator
from typing import Any

import click

import tfrecord_rs as tfr

from .._native import survey_records
from .._options import Options
from .._progress import byte_progress
from .._read.inference import Survey
from .._read.scan import scan_and_sample
from ._input import Input, takes_input
from ._output import Destination, force_option

_SAMPLE_BYTES, _CHARTED_RECORDS = 32 << 20, 10_000


@click.command(short_help="Write a page about the shards, features and values.")
@takes_input()
@click.option("-o", "--output", required=True, metavar="FILE.html", help="The page to write.")
@force_option
def report(given: Input, output: str, force: bool) -> None:
    """Write one self-contained page: shards, damage, features and their values."""
    from ._page import Findings, render

    with Destination(output, given, force).file() as file, given.rereadable() as files:
        with byte_progress("scanning") as progress:
            options = Options(on_error="skip", **files.options)
            scanned, sample = scan_and_sample(files.listing, options, progress, _SAMPLE_BYTES)
        findings = Findings(given.title, scanned, [files.label(shard) for shard in files.shards])
        try:
            findings.survey = _survey(files, sample)
        except tfr.ConversionError as error:
            findings.problem = str(error)
        charted = [record for *_, record in sorted(sample[:_CHARTED_RECORDS])]
        findings.values, findings.payloads = _values(charted)
        findings.sampled = len(charted)
        file.write(render(findings).encode())


def _survey(given: Input, sample: list[tuple[int, int, bytes]]) -> Survey:
    survey = Survey(label=given.label)
    for shard, records in itertools.groupby(sorted(sample), operator.itemgetter(0)):
        survey.add(survey_records([record for *_, record in records]), given.shards[shard])
    return survey


def _values(records: list[bytes]) -> tuple[dict[str, list[Any]], list[bytes]]:
    """Each feature's lists, and the records that are not Examples."""
    values: dict[str, list[Any]] = collections.defaultdict(list)
    payloads = []
    for record in records:
        try:
            for key, value in tfr.parse_example(record).items():
                is_steps = isinstance(value, list) and value and not isinstance(value[0], bytes)
                values[key] += [cell for cell in (value if is_steps else [value]) if cell is not None]
        except tfr.ExampleDecodeError:
            payloads.append(record)
    return values, payloads
