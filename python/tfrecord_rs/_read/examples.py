"""Reading Examples as dicts, one record or one batch at a time."""

from collections.abc import Iterable
from typing import Any, Unpack

from .. import _native
from .._features.schema import Features
from .._options import Options, ReadOptions, integer
from .._storage.sources import Source, resolve
from .inference import Survey, Text, columns_for, surveyed
from .reader import Reader, open_reader


def read_examples(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    text: Text = None,
    **options: Unpack[ReadOptions],
) -> Reader[dict[str, Any]]:
    """Iterate over Examples or SequenceExamples in file order, with one dict for each record.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        features: A spec for each feature to decode, such as `{"label": Fixed("int64")}`. With a list of
            names, their specs are inferred from a sample of the data. By default every feature comes as it is
            stored: numbers as a 1-D array, bytes as a list, a feature with no type as `None`, and a feature
            list as a list of those.
        text: The names of the features to give as `str` instead of `bytes`. `True` picks every feature whose
            sampled values are all UTF-8. It cannot be combined with a dict of specs.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_example({"city": "Oslo", "tokens": [5, 6]})
        >>> next(tfr.read_examples("data.tfrecord"))
        {'city': [b'Oslo'], 'tokens': array([5, 6])}
        >>> next(tfr.read_examples("data.tfrecord", {"city": tfr.Fixed("str")}))
        {'city': 'Oslo'}
    """
    checked = Options(**options)
    shards = resolve(source, checked.storage_options).shards
    reader = open_reader(shards, checked)
    if features is None:
        survey = Survey(text=text)
        texts = (
            surveyed(survey, shards, checked, reader) if text not in (None, False) else survey
        ).text_keys()
        delivery = _native.Delivery.untyped(*texts)
    else:
        schema = columns_for(features, shards, checked, reader, text=text).compile()
        delivery = _native.Delivery.examples(schema)
    _native.deliver_as(reader, delivery)
    return reader


def read_batches(
    source: Source,
    features: Features | Iterable[str] | None = None,
    *,
    batch_size: int = 1024,
    drop_remainder: bool = False,
    text: Text = None,
    **options: Unpack[ReadOptions],
) -> Reader[dict[str, Any]]:
    """Iterate over Examples in file order, in batches that are dicts of NumPy columns.

    The batches are decoded on all cores, and one batch may have records of several files.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        features: A spec for each feature to decode, such as `{"label": Fixed("int64")}`. With a list of
            names, their specs are inferred from a sample of the data. By default every feature is inferred.
        batch_size: How many records a batch has. The last batch, and one before an error, may have fewer.
        drop_remainder: Leave out those shorter batches.
        text: The names of the features to give as `str` instead of `bytes`. `True` picks every feature whose
            sampled values are all UTF-8. It applies only to inferred specs.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"label": [3, 1, 0]})
        >>> list(tfr.read_batches("data.tfrecord", {"label": tfr.Fixed("int64")}, batch_size=2))
        [{'label': array([3, 1])}, {'label': array([0])}]
    """
    size, checked = integer("batch_size", batch_size, 1), Options(**options)
    shards = resolve(source, checked.storage_options).shards
    reader = open_reader(shards, checked)
    schema = columns_for(features, shards, checked, reader, text=text).compile()
    _native.deliver_as(reader, _native.Delivery.batches(schema, size, bool(drop_remainder)))
    return reader
