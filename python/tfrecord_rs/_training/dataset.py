"""Random access to records."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, SupportsIndex, TypeVar, Unpack

from .._errors import ConversionError, InvalidArgumentsError, OutOfMemory
from .._features.ragged import Ragged
from .._features.schema import Features
from .._index.files import indexable_shards
from .._index.lookup import IndexArgument
from .._keywords import explains_keywords
from .._options import AccessOptions, access_options, check_access_keywords
from .._read.inference import columns_for
from .._storage.sources import OpenedData, Source
from .batch import Batch, Origin, batches_of
from .catalog import Catalog, Epoch
from .cutting import Uncut
from .decoding import Decoding
from .keys import reading_only
from .packing import Fill, Packing, rows_of
from .samples import Indices, Location, Samples
from .steps import Edges, Windows, steps_of

D = TypeVar("D", bound="Dataset")

_ITERATION_BYTES = 1 << 20


class Dataset(OpenedData):
    """The records of a source by number, for PyTorch's `DataLoader`, Grain and `Loader`.

    It is thread-safe, and every record is verified as it is read. It can be pickled for a worker process,
    but such a pickle is not a stored format.

    Args:
        source: As for `read_records`, but for file objects and pipes.
        features: A spec for each name, or a list of names whose specs are inferred. Without it records
            are `bytes`.
        transform: A function for each record, as for `map`.
        index: `"auto"` looks beside each shard. A folder, or a list with a file for each shard, says
            where to look instead. An index that is missing or stale is built in the user's cache.
        **options: `compression`, `threads`, `verify`, `max_record_size` and `storage_options`.
    """

    _samples: Samples
    _decoding: Decoding

    def __init__(
        self,
        source: Source,
        features: Features | Iterable[str] | None = None,
        *,
        transform: Callable[[Any], Any] | None = None,
        index: IndexArgument = "auto",
        **options: Unpack[AccessOptions],
    ) -> None:
        checked = access_options(options)
        shards = indexable_shards(source, checked)
        decoding = Decoding(None if features is None else columns_for(features, shards, checked))
        decoding = decoding.transformed(transform)
        construct(self, reading_only(decoding.columns, Samples(Catalog(shards, index, checked))), decoding)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: SupportsIndex | list[int]) -> Any:
        """One record. Negative numbers count from the end. A `BatchSampler`'s list gives a batch."""
        if isinstance(index, list):
            return self.get_batch(index)
        if isinstance(index, slice):
            raise TypeError("a Dataset takes one number; use .select or .get_batch for a slice")
        decoding = self._decoding
        decoding.check_unseeded()
        value = self._samples.read_directly(index, decoding.schema()) if decoding.suits_direct_reads else None
        if value is None:
            batch = self._read(self._samples.pick_one(index), ends_stacked=False)
        elif decoding.is_native:
            return value
        else:
            batch = decoding.finish(Batch([value], False, Origin(self._samples, lambda: [int(index)])))
        (sample,) = batch.rows()
        return sample

    def __getitems__(self, indices: Indices) -> list[Any]:
        """A list of records, read in parallel. PyTorch's `DataLoader` calls it for each batch."""
        return list(self._read(self._samples.pick(indices), ends_stacked=False).rows())

    def __iter__(self) -> Iterator[Any]:
        """Every record in order, read ahead."""
        catalog, decoding, done = self._samples.catalog, self._decoding, 0
        decoding.check_unseeded()
        is_stacked = decoding.starts_stacked(False)
        # A picture may decode to a thousand times its stored size.
        most = 4 if decoding.has_pictures else 1024
        size = self._samples.batch_size_for(_ITERATION_BYTES, most)
        while True:
            rest, epoch = self._samples.pick(slice(done, None)), Epoch.in_order(size, 16 * _ITERATION_BYTES)
            try:
                gathering = catalog.gather(rest.select(), decoding.delivery(is_stacked), epoch)
                with contextlib.closing(gathering):
                    for batch in batches_of(gathering, is_stacked, rest):
                        for sample in decoding.finish(batch).rows():
                            yield sample
                            done += 1
                return
            except (OutOfMemory, ConversionError) as error:
                # The caller asked for no batches, so a record must not fail because of its neighbours.
                is_from_a_map = isinstance(error, ConversionError) and hasattr(error, "__notes__")
                if size == 1 or is_from_a_map:
                    raise
                size //= 2

    def get_batch(self, indices: Indices) -> Any:
        """These records as one batch: a dict of columns, or without features a list of `bytes`."""
        return self._read(self._samples.pick(indices), ends_stacked=True).columns()

    @explains_keywords
    def map(
        self,
        function: Callable[..., Any],
        *,
        batched: bool = False,
        with_rng: bool = False,
        parallel: bool = False,
    ) -> Self:
        """A dataset whose samples have gone through `function`. Maps can be chained.

        An exception from the function gets a note that names the file and the record.

        Args:
            function: Takes one sample and returns another. A batch stacks the results.
            batched: The function takes and returns a whole batch instead, and must keep its number of rows.
            with_rng: The function also takes a `numpy.random.Generator`, which is seeded by the loader's
                seed, the epoch and the sample. Only `Loader` and `BatchDataset` can read such a dataset.
            parallel: A loader runs the function ahead, on a pool of Python threads. That pays if the
                function releases the GIL, as Pillow and NumPy do.
        """
        decoding = self._decoding.then(
            function, is_batched=bool(batched), takes_rng=bool(with_rng), is_parallel=bool(parallel)
        )
        return construct(copy.copy(self), self._samples, decoding)

    def select(self, indices: Indices) -> Self:
        """A dataset of these records, in this order. It takes a slice, numbers, or a boolean mask."""
        return construct(copy.copy(self), self._samples.pick(indices), self._decoding)

    @explains_keywords
    def steps(
        self,
        windows: Windows,
        *,
        edges: Edges = "repeat",
        trim: tuple[int, int] = (0, 0),
        values: Mapping[str, Ragged] | None = None,
    ) -> Self:
        """A dataset with one sample for each step of each record, such as each frame of a robot's episodes.

        A feature's steps are its first axis in one record. Only the steps that a sample has are read,
        through the value index, which is built if it is missing. `steps` must come before any `map`.

        Args:
            windows: The offsets for each name that a sample has. At step `t`, an integer `d` gives the
                value at `t + d`, a sequence of integers gives those values along a new first axis, and
                `None` gives the record's whole value. A TFDS path stands for all the features below it.
            edges: `"repeat"` takes the first or last step for those beyond the ends, and
                `sample["_valid"][name]` then says which were real, for offsets other than 0 and `None`.
                `"drop"` keeps only the steps whose windows all lie inside.
            trim: How many steps to remove first from the start and the end of every record.
            values: A `Ragged` for each further name that `windows` may have. It has a row for each of
                this dataset's records, as long as the record is before trimming.
        """
        uncut = Uncut.of(self._samples, self._decoding, "steps")
        return construct(copy.copy(self), *steps_of(self._samples, uncut, windows, edges, trim, values))

    @explains_keywords
    def pack(self, length: int, *, split: bool = False, truncate: bool = False, fill: Fill = 0) -> Self:
        """A dataset of rows of `length` values, each filled with several records, such as token lists.

        The features must all be `VarLen` numbers, of one length in each record. A row also has
        `"_segment_ids"`, which count its records from 1 and are 0 for padding, and `"_positions"`, which
        count from 0 in each of them. The value index is built if it is missing.
        `pack` must come before any `map`.

        Args:
            length: The values in a row. A longer record is cut into pieces of this many.
            split: Lay records end to end and cut them wherever a row ends. By default they stay whole,
                and are fitted together with their neighbours so that little padding is left.
            truncate: Keep only the first `length` values of a record.
            fill: What rows are padded with. With several features, a fill other than 0 is a dict by name.
        """
        uncut, packing = Uncut.of(self._samples, self._decoding, "pack"), Packing(length, split, truncate)
        return construct(copy.copy(self), *rows_of(self._samples, uncut, packing, fill))

    def locate(self, index: SupportsIndex) -> Location:
        """The file, the number there and the offset of a record, or of a sample's first record."""
        return self._samples.locate(index)

    def __repr__(self) -> str:
        """The same in every process and wherever the files are, since Grain's checkpoints compare it."""
        identity = self._samples.identity
        files, selection = identity["files"]["digest"], identity["selection"]
        cut = f" cut={identity['samples']['digest']}" if "samples" in identity else ""
        return f"<Dataset {self._samples.noun}s={len(self)} files={files} selection={selection}{cut}>"

    def _read(self, samples: Samples, *, ends_stacked: bool) -> Batch:
        catalog, decoding, selection = samples.catalog, self._decoding, samples.select()
        decoding.check_unseeded()
        is_stacked = decoding.starts_stacked(ends_stacked)
        if shards := selection.shards:
            catalog.require(shards)
            with contextlib.closing(catalog.gather(selection, decoding.delivery(is_stacked))) as batches:
                ((values, _, _),) = batches_of(batches, is_stacked, samples)
        else:
            values = decoding.empty(is_stacked)
        return decoding.finish(Batch(values, is_stacked, Origin(samples, lambda: range(len(samples)))))


def construct(dataset: D, samples: Samples, decoding: Decoding) -> D:
    """Completes a new or copied dataset. Every dataset is made here, of these two parts and no others."""
    dataset._samples, dataset._decoding = samples, decoding
    return dataset


def parts_for_loader(
    source: Source | Dataset,
    features: Features | Iterable[str] | None,
    transform: Callable[[Any], Any] | None,
    index: IndexArgument,
    options: AccessOptions,
) -> tuple[Samples, Decoding]:
    """What a loader's arguments stand for. They may add to a dataset, but not contradict it."""
    check_access_keywords(options)
    if not isinstance(source, Dataset):
        source = Dataset(source, features, transform=transform, index=index, **options)
        return source._samples, source._decoding
    catalog, own = source._samples.catalog, source._decoding
    given = [name for name in options if name != "threads"]
    given += [] if isinstance(index, str) and index == "auto" else ["index"]
    given += ["features"] if features is not None and (own.columns or own.maps) else []
    if given:
        raise InvalidArgumentsError(f"the Dataset has its own {given[0]}", hint="pass it there")
    columns = own.columns if features is None else columns_for(features, catalog.shards, catalog.options)
    decoding = Decoding(columns, own.assembler, own.maps).transformed(transform)
    return reading_only(columns, source._samples), decoding
