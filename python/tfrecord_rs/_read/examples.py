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
    """Iterate over the Examples or SequenceExamples of `source`, one dict a record.

    Args:
        source: As for `read_records`.
        features: A spec for each name, or a list of names whose specs are inferred. Only those keys are
            decoded. Without it every key is, as a 1-D array, a list of bytes, `None` for no kind, or a
            list of those for a feature list.
        text: As for `read_batches`. Without `features`, those keys give lists of `str`.
        **options: As for `read_records`.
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
    """Iterate over `source` as dicts of NumPy columns, decoded on all cores. Batches run across files.

    Args:
        source: As for `read_records`.
        features: A spec for each name. Without it the specs are inferred from a sample, and a list
            of names infers just those.
        batch_size: The records in a batch. The last one, and one before an error, may have fewer.
        drop_remainder: Leave out those shorter batches.
        text: The names that are inferred as `"str"` instead of bytes. `True` stands for every feature
            whose bytes in the sample are all UTF-8.
        **options: As for `read_records`.
    """
    size, checked = integer("batch_size", batch_size, 1), Options(**options)
    shards = resolve(source, checked.storage_options).shards
    reader = open_reader(shards, checked)
    schema = columns_for(features, shards, checked, reader, text=text).compile()
    _native.deliver_as(reader, _native.Delivery.batches(schema, size, bool(drop_remainder)))
    return reader
