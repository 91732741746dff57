"""`tfrecord scan`."""

import click

import tfrecord_rs as tfr

from .._native import printable
from .._progress import byte_progress
from ._terminal import BAD_DATA


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--compression", default="auto", show_default=True, help="The codec that every file must have.")
@click.option("--threads", type=click.IntRange(1), help="How many threads to use.  [default: one a core]")
@click.option(
    "--max-record-size", type=click.IntRange(0), default=2**31, help="The longest record, in bytes."
)
def scan(sources: tuple[str, ...], compression: str, threads: int | None, max_record_size: int) -> None:
    """Verify every checksum, and count each file's records and bytes."""
    with byte_progress("scanning") as progress:
        report = tfr.scan(
            sources,
            progress=progress,
            compression=compression,
            threads=threads,
            max_record_size=max_record_size,
        )
    click.echo(_row("status", "records", "bytes", "codec", "file"))
    for file in report.files:
        status = "ok" if file.ok else "DAMAGED"
        click.echo(_row(status, f"{file.records:,}", f"{file.bytes:,}", file.codec or "?", file.path))
    for path in report.missing:
        click.echo(_row("MISSING", "", "", "", path))
    for damage in report.damage:
        click.echo(printable(str(damage.error)))
    click.echo(_summary(report))
    if not report.ok:
        raise SystemExit(BAD_DATA)


def _row(status: str, records: str, size: str, codec: str, path: str) -> str:
    return f"{status:<8} {records:>13} {size:>17}  {codec:<6} {printable(path)}"


def _summary(report: tfr.ScanReport) -> str:
    damaged = sum(not file.ok for file in report.files)
    problems = [
        f"{count:,} {what}"
        for count, what in [(damaged, "damaged"), (len(report.missing), "missing")]
        if count
    ]
    files = f"{len(report.files):,} file{'' if len(report.files) == 1 else 's'}"
    verdict = ", ".join(problems) or "all intact"
    return f"{report.records:,} records, {report.bytes:,} bytes in {files}: {verdict}"
