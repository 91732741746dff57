"""Rewords an error for users who pass options under other names, as on the command line and in Spark."""

import re
from collections.abc import Callable

from ._errors import E, restated

# Our texts name an argument of reading in one of two ways: with its underscores, or as `name="value"`.
_ARGUMENT = re.compile(
    r"\b(max_record_size|max_errors|storage_options|on_error|compression(?==))\b(?:=[\"']([\w-]+)[\"'])?"
)


def respelled(text: str, spell: Callable[[str, str | None], str]) -> str:
    """`spell` is given each argument that the text names, and the value that it has there."""
    return _ARGUMENT.sub(lambda match: spell(match[1], match[2]), text)


def readvised(error: E, spell: Callable[[str, str | None], str], hint: str | None = None) -> E:
    """The error with its arguments spelled anew, and with any `hint` in place of its own."""
    hint = respelled(error.hint or "", spell) if hint is None else hint
    fields = {"reason": respelled(error.reason, spell), "hint": hint or None}
    is_changed = any(getattr(error, name) != value for name, value in fields.items())
    return restated(error, **fields) if is_changed else error
