"""HTML elements, in which text can only ever be text."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from .._native import printable

__all__ = ["Element", "element", "table"]


def element(selector: str, *children: Element | str, **attributes: str) -> Element:
    """`selector` is a tag and its classes, as in `"p.note"`. Text comes before any elements."""
    tag, *classes = selector.split(".")
    made = Element(tag, {name.replace("_", "-"): printable(value) for name, value in attributes.items()})
    if classes:
        made.set("class", " ".join(classes))
    made.text = "\n".join(printable(child) for child in children if isinstance(child, str))
    made.extend(child for child in children if not isinstance(child, str))
    return made


def table(head: list[str], rows: Iterable[Iterable[Element | str]], numeric: tuple[int, ...]) -> Element:
    def row(tag: str, cells: Iterable[Element | str]) -> Element:
        return element(
            "tr", *(element(f"{tag}.number" if at in numeric else tag, cell) for at, cell in enumerate(cells))
        )

    body = element("tbody", *(row("td", cells) for cells in rows))
    return element("div.scroll", element("table", element("thead", row("th", head)), body), tabindex="0")
