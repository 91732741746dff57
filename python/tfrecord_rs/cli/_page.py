"""The report's page. It has no script and loads nothing."""

import importlib.resources
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import tostring

import tfrecord_rs as tfr

from .._read.inference import Survey
from .._wording import plural
from . import _describe, _schema
from ._advice import message_of
from ._charts import Charts, bar
from ._head import describe
from ._markup import Element, element, table
from ._scan import verdict

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_ROWS, _MOST_CHARTS = 2000, 600


@dataclass
class Findings:
    title: str
    scanned: tfr.ScanReport
    labels: list[str]
    """What to call each file."""
    survey: Survey | None = None
    problem: str | None = None
    """Why there is no survey."""
    values: dict[str, list[Any]] = field(default_factory=dict)
    payloads: list[bytes] = field(default_factory=list)
    """The sampled records that are not Examples."""
    sampled: int = 0


def render(findings: Findings) -> str:
    style = element("style")
    style.text = importlib.resources.files(__package__).joinpath("page.css").read_text()
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"{findings.title}: TFRecord report"),
        style,
    )
    parts = [
        *_summary(findings),
        *_damage(findings),
        *_shards(findings),
        *_features(findings),
        *_values(findings),
    ]
    page = element("html", head, element("body", element("main", *parts)), lang="en")
    return "<!doctype html>\n" + tostring(page, encoding="unicode", method="html")


def _summary(findings: Findings) -> Iterator[Element]:
    scanned = findings.scanned
    facts = {
        "records": f"{scanned.records:,}",
        "uncompressed": _describe.size(scanned.bytes),
        "file" if len(scanned.files) == 1 else "files": f"{len(scanned.files):,}",
    }
    tiles = [element("div", element("strong", value), element("span", name)) for name, value in facts.items()]
    check = element(
        "div.good" if scanned.ok else "div.bad",
        element("strong", verdict(scanned)),
        element("span", "every checksum was verified"),
    )
    yield element("h1", findings.title)
    yield element("div.tiles", *tiles, check)


def _damage(findings: Findings) -> Iterator[Element]:
    rows = [
        [
            os.path.basename(label),
            _count(damage.record),
            _count(damage.offset),
            _lost(damage),
            message_of(damage.error).rpartition(f"offset {damage.offset}: ")[2],
        ]
        for file, label in zip(findings.scanned.files, findings.labels, strict=True)
        for damage in file.damage[:_MOST_ROWS]
    ]
    rows += [
        [os.path.basename(name), "", "", "all", "the shard is missing"] for name in findings.scanned.missing
    ]
    if rows:
        yield element("h2", "Damage")
        yield table(["file", "record", "offset", "lost", "why"], rows[:_MOST_ROWS], (1, 2, 3))
        yield from _left_out(len(findings.scanned.damage) + len(findings.scanned.missing), _MOST_ROWS)


def _shards(findings: Findings) -> Iterator[Element]:
    files = findings.scanned.files
    largest = max(file.bytes for file in files) or 1
    folders = {os.path.dirname(label) for label in findings.labels}
    rows: Iterator[list[Element | str]] = (
        [
            os.path.basename(label) if len(folders) == 1 else label,
            element("span.good", "intact") if file.ok else element("span.bad", "damaged"),
            file.codec or "?",
            f"{file.records:,}",
            _describe.size(file.bytes),
            bar(file.bytes / largest),
        ]
        for file, label in zip(files[:_MOST_ROWS], findings.labels, strict=False)
    )
    yield element("h2", "Shards")
    yield table(["file", "state", "codec", "records", "size", ""], rows, (3, 4))
    yield from _left_out(len(files), _MOST_ROWS)


def _features(findings: Findings) -> Iterator[Element]:
    if findings.problem:
        yield element("h2", "Features")
        yield element("p.bad", findings.problem)
    elif findings.survey and findings.survey.keys:
        yield element("h2", "Features")
        yield _source_note(findings.survey.records, findings)
        yield table(_schema.COLUMNS, _schema.rows(findings.survey)[:_MOST_ROWS], (2, 3, 4))
        yield from _left_out(len(findings.survey.keys), _MOST_ROWS)
        code = element("pre", *_schema.as_code(findings.survey).split("\n"))
        yield element("details", element("summary", "As code to paste"), code)


def _values(findings: Findings) -> Iterator[Element]:
    if findings.values:
        charts, names = Charts(), sorted(findings.values)
        cards = (
            element("section", element("h3", _describe.name(name)), *charts.of(findings.values[name]))
            for name in names[:_MOST_CHARTS]
        )
        yield element("h2", "Values")
        yield _source_note(findings.sampled, findings)
        yield element("div.cards", *cards)
        yield from _left_out(len(names), _MOST_CHARTS)
    if findings.payloads:
        yield element("h2", "Records that are not Examples")
        yield element(
            "p.note", f"{len(findings.payloads):,} of the {findings.sampled:,} sampled. The first of them:"
        )
        yield from (element("pre", *describe(*each).split("\n")) for each in enumerate(findings.payloads[:3]))


def _source_note(count: int, findings: Findings) -> Element:
    where = "all {}" if count == findings.scanned.records else "a sample of {}, spread evenly through all"
    return element("p.note", f"From {where.format(plural(count, 'record'))}.")


def _left_out(count: int, most: int) -> Iterator[Element]:
    if count > most:
        yield element("p.note", f"{count - most:,} more are not shown.")


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"


def _lost(damage: tfr.Damage) -> str:
    return (
        "the rest"
        if damage.length is None
        else ("about " if damage.guessed else "") + _describe.size(damage.length)
    )
