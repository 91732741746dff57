"""Read and write TFRecord files at memory speed, with every checksum verified.

`read_records`, `read_examples` and `read_batches` go through files in order, and `scan` checks them. `Loader`
gives shuffled batches for training, and `Dataset` gives any record by its number. `RecordWriter` and
`ShardedWriter` write files.

The examples in the docstrings assume `import io`, `import numpy as np` and `import tfrecord_rs as tfr`.
"""

import importlib as _importlib
import os as _os
import typing as _typing
import warnings as _warnings

from . import _native, _pickling
from ._errors import (
    ChecksumMismatch,
    ConversionError,
    CorruptData,
    Damage,
    DecompressionError,
    ExampleDecodeError,
    ExampleEncodeError,
    InvalidArgumentsError,
    InvalidIndex,
    NotTFRecord,
    RecordTooLarge,
    TFRecordError,
    TFRecordWarning,
    UnexpectedEof,
)
from ._features.images import CenterCrop, Image, RandomCrop
from ._features.in_memory import decode_image, encode_example, parse_batch, parse_example
from ._features.pytrees import register_with_jax as _register_with_jax
from ._features.ragged import Ragged
from ._features.schema import Features
from ._features.specs import FeatureList, Fixed, Raw, Spec, Tensor, VarLen
from ._framing import decode_records, encode_record, masked_crc32c
from ._options import AccessOptions, ReadOptions
from ._pickling import _restore as _restore
from ._training.location import Location

# These modules would take most of the time of importing, so each is imported on first use.
_DEFERRED = {
    "._index.build": ["build_index"],
    "._read.arrow": ["ArrowReader", "read_arrow"],
    "._read.examples": ["read_batches", "read_examples"],
    "._read.inference": ["infer_features"],
    "._read.reader": ["Reader", "read_records"],
    "._read.scan": ["FileReport", "ScanReport", "scan"],
    "._storage.sources": ["Source", "list_files"],
    "._training.dataset": ["Dataset"],
    "._training.loader": ["Loader"],
    "._training.mix.source": ["Mix"],
    "._write.writers": ["RecordWriter", "ShardedWriter"],
}

if _typing.TYPE_CHECKING:
    from ._index.build import build_index
    from ._read.arrow import ArrowReader, read_arrow
    from ._read.examples import read_batches, read_examples
    from ._read.inference import infer_features
    from ._read.reader import Reader, read_records
    from ._read.scan import FileReport, ScanReport, scan
    from ._storage.sources import Source, list_files
    from ._training.dataset import Dataset
    from ._training.loader import Loader
    from ._training.mix.source import Mix
    from ._write.writers import RecordWriter, ShardedWriter
else:

    def __getattr__(name: str) -> object:
        for path, names in _DEFERRED.items():
            if name in names:
                module = _importlib.import_module(path, __name__)
                loaded = {each: getattr(module, each) for each in names}
                # Another thread may use a name as soon as it is here, so its pickles are set up first.
                _pickling.pickle_by_public_name(__name__, names, loaded)
                globals().update(loaded)
                return loaded[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__: str = _native.VERSION

__all__ = [
    "AccessOptions",
    "ArrowReader",
    "CenterCrop",
    "ChecksumMismatch",
    "ConversionError",
    "CorruptData",
    "Damage",
    "Dataset",
    "DecompressionError",
    "ExampleDecodeError",
    "ExampleEncodeError",
    "FeatureList",
    "Features",
    "FileReport",
    "Fixed",
    "Image",
    "InvalidArgumentsError",
    "InvalidIndex",
    "Loader",
    "Location",
    "Mix",
    "NotTFRecord",
    "Ragged",
    "RandomCrop",
    "Raw",
    "ReadOptions",
    "Reader",
    "RecordTooLarge",
    "RecordWriter",
    "ScanReport",
    "ShardedWriter",
    "Source",
    "Spec",
    "TFRecordError",
    "TFRecordWarning",
    "Tensor",
    "UnexpectedEof",
    "VarLen",
    "build_index",
    "decode_image",
    "decode_records",
    "encode_example",
    "encode_record",
    "infer_features",
    "list_files",
    "masked_crc32c",
    "parse_batch",
    "parse_example",
    "read_arrow",
    "read_batches",
    "read_examples",
    "read_records",
    "scan",
]

_pickling.pickle_by_public_name(__name__, __all__, globals())
_register_with_jax()

if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(before=_native.prepare_fork, after_in_child=_native.note_fork)

if _native.IS_DEBUG_BUILD:
    _warnings.warn("this is a debug build of tfrecord_rs, many times slower", TFRecordWarning, 2)
