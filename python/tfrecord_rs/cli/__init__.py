"""The `tfrecord` command. It exits 0 if all is well, 1 for bad data and 2 for a wrong call."""

import click

from .. import __version__
from ._convert import cat, convert
from ._head import head
from ._index import index
from ._indexed import count
from ._repair import repair
from ._report import report
from ._scan import scan
from ._schema import schema
from ._terminal import Group

__all__ = ["main"]


@click.group(
    "tfrecord",
    cls=Group,
    commands=[scan, count, head, cat, schema, index, repair, convert, report],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Look inside, check, repair and convert TFRecord files.

    A SOURCE is a file, a directory, a quoted glob, NAME@N for N numbered shards, a URL, or - for
    standard input.
    """
