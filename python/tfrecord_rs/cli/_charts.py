"""One feature's sampled values, as a histogram, a list of the commonest, or pictures."""

import base64
import collections
from typing import Any

import numpy as np

from .._native import image_info
from .._wording import plural
from . import _describe
from ._markup import Element, element

_BINS, _TOP, _FEW = 24, 8, 12
_MOST_IMAGES, _MOST_STRINGS = 9, 200_000
_SHOWN_BY_BROWSERS = ("PNG", "JPEG", "GIF", "WebP", "BMP")


class Charts:
    def __init__(self) -> None:
        self._room_for_images = 12 << 20

    def of(self, cells: list[Any]) -> list[Element]:
        strings = [value for cell in cells if isinstance(cell, list) for value in cell][:_MOST_STRINGS]
        arrays = [cell for cell in cells if isinstance(cell, np.ndarray) and len(cell)]
        parts = (self._strings(strings) if strings else []) + (
            _numbers(np.concatenate(arrays)) if arrays else []
        )
        return parts or [element("p.note", "No values")]

    def _strings(self, values: list[bytes]) -> list[Element]:
        counts = collections.Counter(values)
        facts = f"{plural(len(values), 'value')}, {len(counts):,} different"
        images = [(value, info) for value in counts if (info := image_info(value))]
        if not images and (len(counts) < len(values) or _describe.as_text(values[0]) is not None):
            return [
                element("p.note", facts),
                _bars([(_describe.string(value, 40), count) for value, count in counts.most_common(_TOP)]),
            ]
        sizes = np.array([len(value) for value in values])
        parts = [
            element("p.note", f"{facts}, of {_describe.size(sizes.min())} to {_describe.size(sizes.max())}")
        ]
        shown = [
            picture
            for each in images[:: len(images) // _MOST_IMAGES or 1][:_MOST_IMAGES]
            if (picture := self._picture(*each)) is not None
        ]
        if shown:
            return [*parts, element("div.images", *shown)]
        return [
            *parts,
            _bars([(_describe.string(value), 1) for value in values[:3]])
            if images or len(set(sizes)) == 1
            else _histogram(sizes),
        ]

    def _picture(self, data: bytes, info: tuple[str, int, int]) -> Element | None:
        if info[0] not in _SHOWN_BY_BROWSERS or len(data) > self._room_for_images // 4:
            return None
        self._room_for_images -= len(data)
        words = f"{info[0]} {info[1]}x{info[2]}"
        source = f"data:image/{info[0].lower()};base64,{base64.b64encode(data).decode()}"
        return element(
            "figure", element("img", src=source, alt=f"A sample, {words}"), element("figcaption", words)
        )


def bar(share: float, label: str = "") -> Element:
    return element("span.bar", element("span", style=f"width:{share:.1%}"), title=label)


def _numbers(values: np.ndarray[Any, Any]) -> list[Element]:
    finite = values[np.isfinite(values)]
    facts = [plural(len(values), "value")]
    if len(finite):
        facts.append(f"mean {_number(finite.mean(dtype=np.float64))}")
    if len(finite) < len(values):
        facts.append(f"{len(values) - len(finite):,} NaN or infinite")
    distinct, counts = np.unique(finite, return_counts=True)
    few = len(distinct) <= _FEW
    chart = _bars(list(zip(map(str, distinct), counts.tolist(), strict=True))) if few else _histogram(finite)
    return [element("p.note", ", ".join(facts)), chart]


def _histogram(values: np.ndarray[Any, Any]) -> Element:
    least, most = values.min(), values.max()
    is_whole = values.dtype.kind == "i"
    # Offsets from the least keep large ids apart, and whole numbers get bins of one whole width.
    offsets = (
        (values - least).astype(np.uint64).astype(np.float64)
        if is_whole
        else values.astype(np.float64) - float(least)
    )
    width = float(offsets.max()) // _BINS + 1 if is_whole else float(offsets.max()) / _BINS
    counts = np.bincount(np.minimum(offsets // width, _BINS - 1).astype(np.intp))
    columns = (
        element(
            "span",
            style=f"height:{max(count / counts.max(), 0.02 * bool(count)):.1%}",
            title=f"from {_number(float(least) + at * width)}: {count:,}",
        )
        for at, count in enumerate(counts)
    )
    ends = element("div.ends", element("span", _number(least)), element("span", _number(most)))
    return element(
        "div",
        element("div.histogram", *columns, role="img", aria_label=f"A histogram from {least} to {most}"),
        ends,
    )


def _bars(counts: list[tuple[str, int]]) -> Element:
    most = max((count for _, count in counts), default=1)
    cells = (
        (element("span.value", text, title=text), bar(count / most), element("span.number", f"{count:,}"))
        for text, count in counts
    )
    return element("div.top", *(cell for row in cells for cell in row))


def _number(value: Any) -> str:
    return (
        f"{value:,}"
        if isinstance(value, np.integer)
        else f"{value:,.0f}"
        if 1e3 <= abs(value) < 1e15
        else f"{value:.4g}"
    )
