"""Random access to records."""

import contextlib
import copy
import math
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
from .location import Location
from .packing import Fill, Packing, rows_of
from .samples import Indices, Samples
from .steps import Edges, Windows, steps_of

D = TypeVar("D", bound="Dataset")

_ITERATION_BYTES = 1 << 20


class Dataset(OpenedData):
    """Gives records by their number, for `Loader`, PyTorch's `DataLoader` and Grain.

    `dataset[i]` is one sample, `len(dataset)` counts them, and iterating gives them all in order. Every
    record is verified as it is read. Threads may share a dataset. It can be pickled for a worker process, but
    a later release may not load that pickle.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, or a list
            of these. File objects and pipes are not supported.
        features: A spec for each feature to decode, such as `{"label": Fixed("int64")}`. With a list of
            names, their specs are inferred from a sample of the data. Without it, records are `bytes`.
        transform: A function that is applied to each sample. It is short for calling `map`.
        index: Where the indexes are. `"auto"` looks beside each shard. You can also give a folder, or a list
            with one file for each shard. A missing or stale index is built in your cache folder.
        **options: How the files are read: `compression` (detected by default), `threads` (one for each core),
            `verify` (check payload checksums), `max_record_size` in bytes, and `storage_options` for a URL.
            `AccessOptions` has the details.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"city": ["Oslo", "Lima", "Pune"]})
        >>> dataset = tfr.Dataset("data.tfrecord", {"city": tfr.Fixed("str")})
        >>> len(dataset), dataset[1]
        (3, {'city': 'Lima'})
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
        """Return one sample.

        Args:
            index: The sample's number. Negative numbers count from the end. A list of numbers, as PyTorch's
                `BatchSampler` gives, returns a batch.
        """
        if type(index) is not int:
            if isinstance(index, list):
                return self.get_batch(index)
            if isinstance(index, slice | tuple | range) or math.prod(getattr(index, "shape", ())) != 1:
                raise TypeError("a Dataset takes one number; use .select or .get_batch for several")
        decoding = self._decoding
        if decoding.is_random:
            decoding.check_unseeded()
        value = self._samples.read_directly(index, decoding.schema()) if decoding.suits_direct_reads else None
        if value is None:
            batch = self._read(self._samples.pick_one(index), ends_stacked=False)
        elif decoding.is_native:
            return value
        else:
            batch = decoding.finish(Batch([value], False, Origin(self._samples, 1, lambda: [int(index)])))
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
            except GeneratorExit:
                # At exit the module's names may be gone, so the next clause must not be reached.
                raise
            except (OutOfMemory, ConversionError) as error:
                # The caller asked for no batches, so a record must not fail because of its neighbours.
                is_from_a_map = isinstance(error, ConversionError) and hasattr(error, "__notes__")
                if size == 1 or is_from_a_map:
                    raise
                size //= 2

    def get_batch(self, indices: Indices) -> Any:
        """Read some samples in parallel, and return them as a dict of columns or a list of `bytes`.

        Args:
            indices: The samples to read: a slice, a sequence of numbers, or a boolean for each sample.

        Examples:
            >>> with tfr.RecordWriter("data.tfrecord") as writer:
            ...     writer.write_batch({"id": [10, 11, 12]})
            >>> tfr.Dataset("data.tfrecord", ["id"]).get_batch([2, 0])
            {'id': array([12, 10])}
        """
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
        """Return a dataset whose samples have gone through a function. Maps can be chained.

        If the function raises an exception, it gets a note that names the file and the record.

        Args:
            function: Takes one sample and returns another. A batch stacks the results.
            batched: The function takes and returns a whole batch instead, and must keep its number of rows.
                That is far faster for small samples.
            with_rng: The function also takes a `numpy.random.Generator`, which is seeded by the loader's
                seed, the epoch and the sample. Only `Loader` and `BatchDataset` can read such a dataset.
            parallel: A loader runs the function ahead of time, on a pool of Python threads. That helps if the
                function releases the GIL, as Pillow and NumPy do.

        Examples:
            >>> with tfr.RecordWriter("data.tfrecord") as writer:
            ...     writer.write_many([b"a", b"b"])
            >>> list(tfr.Dataset("data.tfrecord").map(bytes.upper))
            [b'A', b'B']
        """
        decoding = self._decoding.then(
            function, is_batched=bool(batched), takes_rng=bool(with_rng), is_parallel=bool(parallel)
        )
        return construct(copy.copy(self), self._samples, decoding)

    def select(self, indices: Indices) -> Self:
        """Return a dataset that has only some of the samples, in the order that you give.

        Args:
            indices: The samples to keep: a slice, a sequence of numbers, or a boolean for each sample.

        Examples:
            >>> with tfr.RecordWriter("data.tfrecord") as writer:
            ...     writer.write_many([b"a", b"b", b"c"])
            >>> list(tfr.Dataset("data.tfrecord").select([True, False, True]))
            [b'a', b'c']
        """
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
        """Return a dataset with one sample for each step of each record, such as an episode's frames.

        A feature's steps are its first axis in one record. A sample reads only the steps that it needs. It
        finds them through the value index, which is built if it is missing. Call `steps` before any `map`.

        Args:
            windows: For each feature that a sample has, which steps it takes. At step `t`, an integer `d`
                gives the value at `t + d`. A sequence of integers gives those values along a new first axis.
                `None` gives the record's whole value. A TFDS path stands for all the features below it.
            edges: What to do where a window passes the start or the end of a record. `"repeat"` repeats the
                first or last step, and `sample["_valid"][name]` says which steps were real, for offsets other
                than 0 and `None`. `"drop"` leaves such samples out.
            trim: How many steps to remove first from the start and from the end of every record.
            values: Further features that you have computed, which `windows` may name too. Each is a `Ragged`
                with a row for each record, and the row is as long as the record is before trimming.

        Examples:
            >>> with tfr.RecordWriter("episodes.tfrecord") as writer:
            ...     writer.write_example({"action": [10, 11, 12]})
            >>> episodes = tfr.Dataset("episodes.tfrecord", {"action": tfr.VarLen("int64")})
            >>> [step["action"].tolist() for step in episodes.steps({"action": [0, 1]})]
            [[10, 11], [11, 12], [12, 12]]
        """
        uncut = Uncut.of(self._samples, self._decoding, "steps")
        return construct(copy.copy(self), *steps_of(self._samples, uncut, windows, edges, trim, values))

    @explains_keywords
    def pack(self, length: int, *, split: bool = False, truncate: bool = False, fill: Fill = 0) -> Self:
        """Return a dataset of rows of one length, each filled with several records, such as token lists.

        Every feature must be a `VarLen` of numbers, and the features of one record must be equally long. A
        row also has `"_segment_ids"`, which numbers its records from 1, and `"_positions"`, which counts from
        0 in each segment. Both are 0 for padding. The value index is built if it is missing. Call `pack`
        before any `map`.

        Args:
            length: How many values a row has. A longer record is cut into pieces of this length.
            split: Lay the records end to end, and cut them wherever a row ends. By default records stay
                whole, and are fitted together with their neighbours so that little padding is left.
            truncate: Keep only the first `length` values of each record.
            fill: The value that rows are padded with. With several features, give a dict by name for any
                value other than 0.

        Examples:
            >>> with tfr.RecordWriter("text.tfrecord") as writer:
            ...     writer.write_batch({"tokens": [[5, 6, 7], [8, 9]]})
            >>> row = tfr.Dataset("text.tfrecord", {"tokens": tfr.VarLen("int32")}).pack(6)[0]
            >>> row["tokens"].tolist(), row["_segment_ids"].tolist()
            ([5, 6, 7, 8, 9, 0], [1, 1, 1, 2, 2, 0])
        """
        uncut, packing = Uncut.of(self._samples, self._decoding, "pack"), Packing(length, split, truncate)
        return construct(copy.copy(self), *rows_of(self._samples, uncut, packing, fill))

    def locate(self, index: SupportsIndex) -> Location:
        """Return where a sample is stored. For a step or a packed row, that is its first record.

        Args:
            index: The sample's number. Negative numbers count from the end.
        """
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
        return decoding.finish(
            Batch(values, is_stacked, Origin(samples, len(samples), lambda: range(len(samples))))
        )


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
