"""Takes tables that need not fit in memory a part at a time: those of Polars and of Hugging Face."""

import sys
from collections.abc import Iterator
from typing import Any

from .._errors import ExampleEncodeError
from .._features.arrays import is_instance
from .._options import batch_size_for

_PART_BYTES = 16 << 20
_FIRST_ROWS, _MOST_ROWS = 16, 1 << 16
# For rows whose size is not known beforehand, and which may be pictures.
_CAUTIOUS_ROWS = 256


def parts_of(source: Any) -> Any:
    """The parts of a lazy table in order, or `None` if it is not one."""
    if is_instance(source, "polars", "LazyFrame"):
        return source.collect_batches()
    if _is_hugging_face(source, "DatasetDict") or _is_hugging_face(source, "IterableDatasetDict"):
        raise ExampleEncodeError("a DatasetDict holds several tables", hint="write one of its splits")
    if _is_hugging_face(source, "IterableDataset"):
        return map(_with_files, source.with_format("arrow").iter(_CAUTIOUS_ROWS))
    if not _is_hugging_face(source, "Dataset"):
        return None
    if source.format["type"] == "custom":
        return source.iter(_CAUTIOUS_ROWS)
    shown = None if source.format["output_all_columns"] else source.format["columns"]
    return _slices(source.with_format("arrow", columns=shown))


def _is_hugging_face(source: Any, kind: str) -> bool:
    return is_instance(source, "datasets", kind) and "datasets.arrow_dataset" in sys.modules


def _slices(dataset: Any) -> Iterator[Any]:
    """Slicing follows the dataset's filter and order, which the table under it does not."""
    start, rows = 0, _FIRST_ROWS
    while start < len(dataset):
        part = _with_files(dataset[start : start + rows])
        yield part
        start, rows = start + rows, batch_size_for(_PART_BYTES, rows, part.nbytes, min(4 * rows, _MOST_ROWS))


def _with_files(table: Any) -> Any:
    """A column of pictures or sounds may hold only their paths. This reads them in, and joins the chunks."""
    return sys.modules["datasets.table"].embed_table_storage(table).combine_chunks()
