"""`tfrecord report`: gathers what the page shows."""

import collections
import contextlib
import warnings
from typing import Any

import click

import tfrecord_rs as tfr

from .._progress import byte_progress
from .._storage.sources import Resolved
from ._input import Input, takes_input
from ._output import Destination, force_option
from ._schema import survey

_SAMPLE_BYTES, _SAMPLE_RECORDS, _SAMPLE_FILES = 32 << 20, 10_000, 32


@click.command(short_help="Write a page about the shards, features and values.")
@takes_input()
@click.option("-o", "--output", required=True, metavar="FILE.html", help="The page to write.")
@force_option
def report(given: Input, output: str, force: bool) -> None:
    """Write one self-contained page: shards, damage, features and their values."""
    from ._page import Findings, render

    with Destination(output, given, force).file() as file, given.rereadable() as files:
        with byte_progress("scanning") as progress:
            scanned = tfr.scan(files.sources, on_error="skip", progress=progress, **files.options)
        findings = Findings(given.title, scanned, [files.label(shard) for shard in files.shards])
        try:
            findings.survey = survey(files, _SAMPLE_BYTES, on_error="skip")
        except tfr.ConversionError as error:
            findings.problem = str(error)
        findings.values, findings.payloads, findings.sampled = _sample(files, scanned)
        file.write(render(findings).encode())


def _sample(given: Input, scanned: tfr.ScanReport) -> tuple[dict[str, list[Any]], list[bytes], int]:
    """Each feature's lists, other payloads, and the count, from the starts of files spread out."""
    shards = [shard for shard, file in zip(given.shards, scanned.files, strict=True) if file.records]
    shards = shards[:: len(shards) // _SAMPLE_FILES + 1]
    values: dict[str, list[Any]] = collections.defaultdict(list)
    payloads, count = [], 0
    for shard in shards:
        room = _SAMPLE_BYTES // len(shards)
        reader = tfr.read_records(Resolved([shard]), on_error="skip", **given.options)
        # The scan has found all that can be wrong with the file.
        with reader, warnings.catch_warnings(action="ignore"), contextlib.suppress(tfr.RecordTooLarge):
            for record in reader:
                count += 1
                try:
                    for key, value in tfr.parse_example(record).items():
                        is_steps = isinstance(value, list) and value and not isinstance(value[0], bytes)
                        values[key] += [cell for cell in (value if is_steps else [value]) if cell is not None]
                except tfr.ExampleDecodeError:
                    payloads.append(record)
                if (room := room - max(len(record), _SAMPLE_BYTES // _SAMPLE_RECORDS)) <= 0:
                    break
    return values, payloads, count
