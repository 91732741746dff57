"""The reader that every `read_*` function returns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

from .._errors import Damage, DamageFields, damage_of, warn_of
from .._index.files import cached_indexes
from .._options import Options, ReadOptions, integer
from .._storage.sources import Shard, Source, resolve
from .._storage.supplier import SuppliedReader, Supplier
from . import state as _state

T = TypeVar("T")
R = TypeVar("R", bound="Reader[Any]")


class Reader(SuppliedReader, Generic[T]):
    """An iterator and context manager over the records of some files. The `read_*` functions make it.

    An error is raised only after every intact record before it has been delivered. If you call `next()`
    again, reading goes on with the next file. If the record was intact but could not be decoded, it goes on
    with the next record. Threads may share a reader, and each record then goes to one of them.

    Attributes:
        damage: What `on_error="skip"` has passed over so far.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_many([b"a", b"b", b"c"])
        >>> with tfr.read_records("data.tfrecord") as reader:
        ...     state = reader.skip(1).state_dict()
        >>> reader = tfr.read_records("data.tfrecord")
        >>> reader.load_state_dict(state)
        >>> list(reader)
        [b'b', b'c']
    """

    damage: list[Damage]

    _options: Options
    _shards: list[Shard]

    def __init__(self) -> None:
        raise TypeError("a reader comes from read_records, read_examples, read_batches or read_arrow")

    if TYPE_CHECKING:

        def __next__(self) -> T: ...

    def skip(self, n: int) -> Self:
        """Pass over some records and return the reader. They are verified, but not decoded.

        Args:
            n: How many records to pass over, even if the reader gives batches. It may be more than are left.
        """
        self._skip(integer("n", n, 0))
        return self

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last item delivered, as a small dict that JSON can hold."""
        return _state.save(self._cursor(), self._shards, self._options)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position.

        Args:
            state: What `state_dict` returned, for files with the same base names and sizes.
        """
        self._start_at(_state.load(state, self._shards, self._options))
        self.damage = []
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start_at(self, cursor: _state.Cursor | None) -> None:
        self._start(self._shards, cached_indexes(self._shards, self._options), self._options, cursor)

    def _note_damage(self, fields: DamageFields) -> None:
        self.damage.append(damage_of(fields))
        warn_of(self.damage[-1])


def new_reader(kind: type[R], shards: list[Shard], options: Options, at: _state.Cursor | None = None) -> R:
    """The constructor of every reader, which gives `bytes` until it is told otherwise."""
    reader = kind.__new__(kind)
    reader._options, reader._shards, reader.damage = options, shards, []
    reader._supplier = Supplier(shards, options)
    reader._start_at(at)
    return reader


def open_reader(shards: list[Shard], options: Options, *, at: _state.Cursor | None = None) -> Reader[Any]:
    return new_reader(Reader, shards, options, at)


def read_records(source: Source, **options: Unpack[ReadOptions]) -> Reader[bytes]:
    """Iterate over records as `bytes`, in file order, with every checksum verified.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord.gz") as writer:
        ...     writer.write_many([b"one", b"two"])
        >>> list(tfr.read_records("data.tfrecord.gz"))
        [b'one', b'two']
    """
    checked = Options(**options)
    return open_reader(resolve(source, checked.storage_options).shards, checked)
