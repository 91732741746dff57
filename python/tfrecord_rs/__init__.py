"""Read and write TFRecord files at memory speed, with every checksum verified."""

import os as _os
import warnings as _warnings

from . import _native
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
from ._features.ragged import Ragged
from ._features.specs import FeatureList, Fixed, Raw, Tensor, VarLen
from ._index.build import build_index
from ._native import decode_records, encode_record, masked_crc32c
from ._read.arrow import ArrowReader, read_arrow
from ._read.examples import encode_example, parse_batch, parse_example, read_batches, read_examples
from ._read.inference import infer_features
from ._read.reader import Reader, read_records
from ._read.scan import FileReport, ScanReport, scan
from ._storage.sources import list_files
from ._training.dataset import Dataset, Location
from ._training.loader import Loader
from ._write.writers import RecordWriter, ShardedWriter

__version__: str = _native.VERSION

__all__ = [
    "ArrowReader",
    "ChecksumMismatch",
    "ConversionError",
    "CorruptData",
    "Damage",
    "Dataset",
    "DecompressionError",
    "ExampleDecodeError",
    "ExampleEncodeError",
    "FeatureList",
    "FileReport",
    "Fixed",
    "InvalidArgumentsError",
    "InvalidIndex",
    "Loader",
    "Location",
    "NotTFRecord",
    "Ragged",
    "Raw",
    "Reader",
    "RecordTooLarge",
    "RecordWriter",
    "ScanReport",
    "ShardedWriter",
    "TFRecordError",
    "TFRecordWarning",
    "Tensor",
    "UnexpectedEof",
    "VarLen",
    "build_index",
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

# Tracebacks and pickles should name the public module, which stays when private ones move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(after_in_child=_native.note_fork)

if _native.IS_DEBUG_BUILD:
    _warnings.warn("this is a debug build of tfrecord_rs, many times slower", TFRecordWarning, 2)
