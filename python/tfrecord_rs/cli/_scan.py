"""`tfrecord scan`."""

import json
from typing import Any, Literal

import click

import tfrecord_rs as tfr

from .._native import printable
from .._progress import byte_progress
from .._wording import plural
from ._advice import message_of
from ._input import Input, takes_input
from ._terminal import BAD_DATA


@click.command()
@takes_input()
@click.option("--all-damage", is_flag=True, help="Report all damage in a file, not only the first.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def scan(given: Input, all_damage: bool, as_json: bool) -> None:
    """Verify every checksum, and count each file's records and bytes."""
    with byte_progress("scanning") as progress:
        on_error: Literal["skip", "raise"] = "skip" if all_damage else "raise"
        report = tfr.scan(given.sources, progress=progress, on_error=on_error, **given.options)
    (_print_json if as_json else _print_table)(report)
    if not report.ok:
        raise SystemExit(BAD_DATA)


def _print_json(report: tfr.ScanReport) -> None:
    def fields(source: object, names: str) -> dict[str, Any]:
        return {name: getattr(source, name) for name in names.split()}

    def damage(each: tfr.Damage) -> dict[str, Any]:
        return fields(each, "record offset length guessed") | {
            "error": type(each.error).__name__,
            "message": message_of(each.error),
        }

    files = [
        fields(file, "path ok codec records bytes") | {"damage": list(map(damage, file.damage))}
        for file in report.files
    ]
    click.echo(
        json.dumps(fields(report, "ok records bytes missing") | {"files": files}).replace("\x7f", "\\u007f")
    )


def _print_table(report: tfr.ScanReport) -> None:
    click.echo(_row("status", "records", "bytes", "codec", "file"))
    for file in report.files:
        status = "ok" if file.ok else "DAMAGED"
        click.echo(_row(status, f"{file.records:,}", f"{file.bytes:,}", file.codec or "?", file.path))
    for path in report.missing:
        click.echo(_row("MISSING", "", "", "", path))
    for damage in report.damage:
        click.echo(printable(message_of(damage.error)))
    click.echo(_summary(report))


def _row(status: str, records: str, size: str, codec: str, path: str) -> str:
    return f"{status:<8} {records:>13} {size:>17}  {codec:<6} {printable(path)}"


def verdict(report: tfr.ScanReport) -> str:
    problems = {"damaged": sum(not file.ok for file in report.files), "missing": len(report.missing)}
    return ", ".join(f"{count:,} {what}" for what, count in problems.items() if count) or "all intact"


def _summary(report: tfr.ScanReport) -> str:
    totals = f"{plural(report.records, 'record')}, {plural(report.bytes, 'byte')}"
    return f"{totals} in {plural(len(report.files), 'file')}: {verdict(report)}"
