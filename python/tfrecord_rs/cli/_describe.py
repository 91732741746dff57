"""Values in a few words, safe for a terminal."""

from typing import Any

from .._native import image_info, printable

_LONGEST_TEXT, _LONGEST_HEX = 60, 16


def size(count: float) -> str:
    if count < 1000:
        return "1 byte" if count == 1 else f"{count:.0f} bytes"
    power = next((power for power in range(1, 5) if count < 999.95 * 1000**power), 5)
    return f"{count / 1000**power:.1f} {'kMGTP'[power - 1]}B"


def as_text(data: bytes) -> str | None:
    """The bytes as text, if they look like any."""
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return None
    return text if "".join(text[:1000].split()).replace("\x1b", "").isprintable() else None


def string(data: bytes, longest: int = _LONGEST_TEXT) -> str:
    if image := image_info(data):
        return f"<{image[0]} {image[1]}x{image[2]}, {size(len(data))}>"
    if (text := as_text(data)) is None:
        return f"<{size(len(data))}: {data[:_LONGEST_HEX].hex()}{'...' if len(data) > _LONGEST_HEX else ''}>"
    return f'"{printable(text[:longest])}"' + (f"... ({size(len(data))})" if len(text) > longest else "")


def listed(values: Any, width: int = 80) -> str:
    """As many of a list's numbers or strings as fit."""
    shown: list[str] = []
    for value in values:
        word = string(value) if isinstance(value, bytes) else str(value)
        if shown and (width := width - len(shown[-1]) - 2) < len(word):
            return ", ".join([*shown, "..."])
        shown.append(word)
    return ", ".join(shown)


def name(key: str) -> str:
    return printable(key[:200]) + ("..." if len(key) > 200 else "")


def table(rows: list[list[str]], right: tuple[int, ...] = (), indent: str = "") -> str:
    """Columns are padded to their widest cell, within reason, and those in `right` on the left."""
    widths = [min(max(map(len, column)), 48) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join((cell.rjust if at in right else cell.ljust)(widths[at]) for at, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(indent + line.rstrip() for line in lines)
