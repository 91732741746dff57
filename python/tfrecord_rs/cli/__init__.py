"""The `tfrecord` command. It exits 0 if all is well, 1 for bad data and 2 for a wrong call."""

import click

from .. import __version__
from ._scan import scan
from ._terminal import Group

__all__ = ["main"]


@click.group(cls=Group, commands=[scan], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Work with TFRecord files.

    A SOURCE is a file, a directory, a quoted glob, or NAME@N for N numbered shards.
    """
