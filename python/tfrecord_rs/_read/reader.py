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
    """An iterator and context manager over the records of a source. The `read_*` functions make it.

    An error comes after every intact record before it, and the next `next()` goes on with the next
    file, or with the next record if that one could not be decoded. Threads may share a reader, and
    each record then goes to one of them.
    """

    damage: list[Damage]
    """What `on_error="skip"` has passed over so far."""

    _options: Options
    _shards: list[Shard]

    def __init__(self) -> None:
        raise TypeError("a reader comes from read_records, read_examples, read_batches or read_arrow")

    if TYPE_CHECKING:

        def __next__(self) -> T: ...

    def skip(self, n: int) -> Self:
        """Pass over the next `n` records, or all that are left, and return the reader.

        Their checksums are verified, but they are not decoded.
        """
        self._skip(integer("n", n, 0))
        return self

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last item delivered, as a small dict that JSON can hold."""
        return _state.save(self._cursor(), self._shards, self._options)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state that was saved for files of the same base names and sizes."""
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
    """Iterate over the records of `source` as `bytes`, with every checksum verified.

    Args:
        source: A path or fsspec URL, a glob, a directory, `name@N[.ext]`, a binary file object, or a
            list of these.
        **options: `compression` (detected by default), `threads`, `ordered`, `interleave`, `verify`,
            `on_error`, `max_errors`, `byte_offsets`, `max_record_size`, `buffer_size` and
            `storage_options`.
    """
    checked = Options(**options)
    return open_reader(resolve(source, checked.storage_options).shards, checked)
