"""`--keys` and `--drop`."""

import csv
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import click

import tfrecord_rs as tfr

from .._errors import restated
from .._native import KeyChoice


def _option(flag: str, name: str, purpose: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def split(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
        try:
            rows = list(csv.reader(values, skipinitialspace=True, strict=True))
            "".join(values).encode()
        except (csv.Error, UnicodeError):
            raise click.BadParameter("it must be a list of keys, with commas between them") from None
        return list(dict.fromkeys(key for row in rows for key in row or [""]))

    return click.option(flag, name, metavar="KEY,...", multiple=True, callback=split, help=purpose)


keys_option = _option("--keys", "kept", "Keep only these keys or columns.")
drop_option = _option("--drop", "dropped", "Leave these keys or columns out.")


class Keys:
    """Which keys are wanted. It is false if all are, and it notes which of its names the data has."""

    def __init__(self, kept: list[str], dropped: list[str]) -> None:
        self.kept, self.dropped, self.choice = kept, dropped, KeyChoice(kept, dropped)

    def __bool__(self) -> bool:
        return bool(self.kept or self.dropped)

    def wants(self, name: str) -> bool:
        return bool(self.choice.enter(name, False))

    def complaint(self) -> str | None:
        """What to say about names that nothing so far has had, since they are likely misspelt."""
        if unmet := self.choice.unmet():
            return f"no record or column has the key {', '.join(map(repr, unmet))}"
        return None

    def check_met(self) -> None:
        if complaint := self.complaint():
            raise click.UsageError(complaint)

    def check_columns(self, left: Any) -> None:
        """For when all of a table's columns have been met. `left` are those that are wanted."""
        self.check_met()
        if self and not left:
            raise click.UsageError("--keys and --drop leave no column")

    def trimmed(self, batches: Iterable[list[bytes]], first: int = 0) -> Iterator[list[bytes]]:
        """The records with only the keys that are wanted. `first` is the number of the first one."""
        for batch in batches:
            try:
                trimmed = self.choice.trim(batch) if self else batch
            except tfr.ExampleDecodeError as error:
                place = error.record or 0
                yield self.choice.trim(batch[:place])
                error.add_note("--keys and --drop are for Examples")
                raise restated(error, record=first + place) from None
            yield trimmed
            first += len(batch)
