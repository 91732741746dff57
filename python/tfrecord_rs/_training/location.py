"""A record's place. It has a module of its own so that pickles can name it before any dataset is loaded."""

from typing import NamedTuple


class Location(NamedTuple):
    """Where a record is stored. `Dataset.locate` returns it.

    Attributes:
        path: The file's absolute path, or its URL.
        record: The record's number in that file, counted from zero.
        offset: Where the record starts in the uncompressed file.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_many([b"a", b"b"])
        >>> path, record, offset = tfr.Dataset("data.tfrecord").locate(1)
        >>> record, offset
        (1, 17)
    """

    path: str
    record: int
    offset: int
