"""Infers specs from a sample of the data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

from .. import _native
from .._errors import ConversionError, InvalidArgumentsError, TFRecordError, is_shortage, restated
from .._features.schema import ColumnSet, Features, native_spec
from .._features.specs import FeatureList, Fixed, Spec, VarLen
from .._options import Options, ReadOptions, optional_integer
from .._progress import ByteCounter
from .._storage.sources import Shard, Source, resolve
from .reader import Reader, new_reader

SAMPLE_BYTES = 2**26
LIST_PREFIX = "feature_lists/"
# Opening a file has a price, above all in a bucket.
_MOST_FILES = 64
_MOST_REMOTE_FILES = 8
_MOST_ERRORS = 100
_DTYPES = {1 << 1: "bytes", 1 << 2: "float32", 1 << 3: "int64"}

# Records, bytes, and for each key: its name, whether it is a list, and the fields of `Seen`.
Stretch: TypeAlias = tuple[int, int, list[tuple[str, bool, int, bool, int, int, int, int]]]
Text: TypeAlias = Iterable[str] | bool | None


@dataclass
class Seen:
    """What a sample holds under one key."""

    dtype: str | None = None
    origin: str | None = None
    """The file in which the dtype was first seen."""
    is_binary: bool = False
    """Whether some bytes value is not UTF-8."""
    records: int = 0
    shortest: int = 2**64
    longest: int = 0
    bytes: int = 0


class Survey:
    """What a sample holds under each key.

    Args:
        names: The only columns that are wanted, in their order.
        text: The argument of that name of the readers.
        label: Names a file in errors.
        wants: Says whether a key is of interest, where there are no `names`.
    """

    def __init__(
        self,
        names: Iterable[str] | None = None,
        text: Text = None,
        *,
        label: Callable[[Shard], str] | None = None,
        wants: Callable[[str], object] = lambda key: True,
    ) -> None:
        self._label, self._wants = label, wants
        self._is_all_text = text is True
        self._texts = [] if text is None or isinstance(text, bool) else _names("text", "True", text)
        self.names = None if names is None else list(names)
        self.records = self.bytes = 0
        self.is_whole = True
        """Whether the sample is all that there is."""
        self.keys: dict[tuple[str, bool], Seen] = {}
        if self.names is not None:
            self._wants = {*self.names, *(name.removeprefix(LIST_PREFIX) for name in self.names)}.__contains__
            for name in sorted({*self._texts} - {*self.names}):
                raise InvalidArgumentsError(f"text has the name {name!r}, which features lacks")

    def add(self, stretch: Stretch, shard: Shard) -> None:
        origin = self._label(shard) if self._label else shard.label
        self.records += stretch[0]
        self.bytes += stretch[1]
        for key, is_list, kinds, is_binary, records, shortest, longest, size in stretch[2]:
            if not self._wants(key):
                continue
            seen = self.keys.setdefault((key, is_list), Seen())
            seen.records += records
            seen.bytes += size
            seen.is_binary |= is_binary
            seen.shortest, seen.longest = min(seen.shortest, shortest), max(seen.longest, longest)
            for dtype in (dtype for kind, dtype in _DTYPES.items() if kinds & kind):
                if seen.dtype not in (None, dtype):
                    problem = f"it is {seen.dtype} in {seen.origin}, but {dtype} in {origin}"
                    hint = "read them apart"
                    if seen.origin == origin:
                        problem = f"it is {seen.dtype} in some records of {origin}, but {dtype} in others"
                        hint = "write it with one type, which a spec in the writer's features= ensures"
                    error = restated(ConversionError(_native.printable(problem), hint=hint), feature=key)
                    error.path = origin
                    raise error
                seen.dtype, seen.origin = dtype, seen.origin or origin

    def specs(self, *, all_nullable: bool = False) -> Iterator[tuple[str, Spec, Seen]]:
        """Each column's name and spec: by name, or in the order in which they were asked for."""
        found: dict[str, tuple[Spec, Seen]] = {}
        for (key, is_list), seen in sorted(self.keys.items(), key=lambda item: item[0][::-1]):
            name = key
            while name in found:
                name = LIST_PREFIX + name
            dtype = "str" if self._is_text(name, seen) else seen.dtype or "bytes"
            found[name] = (self._spec(seen, dtype, is_list, None if name == key else key, all_nullable), seen)
        for name in self._texts if self.records else ():
            if name not in found:
                raise self._lacking(name, "check its spelling in text=")
        for name in sorted(found) if self.names is None else self.names:
            if name in found:
                yield name, *found[name]
            elif self.records:
                raise self._lacking(name, "give it a spec")

    def text_keys(self) -> tuple[set[str], set[str]]:
        """The keys that are inferred as text: those of features, and those of feature lists."""
        keys: tuple[set[str], set[str]] = (set(), set())
        for name, spec, seen in self.specs():
            if self._is_text(name, seen):
                keys[isinstance(spec, FeatureList)].add(spec.key or name)
        return keys

    def columns(self, *, all_nullable: bool) -> ColumnSet:
        specs = [
            native_spec(name, spec, seen.origin) for name, spec, seen in self.specs(all_nullable=all_nullable)
        ]
        return ColumnSet(
            specs, is_inferred=True, is_exhaustive=self.names is None or len(specs) < len(self.names)
        )

    def _lacking(self, name: str, hint: str) -> ConversionError:
        problem = f"none of the {self.records} records sampled has it"
        return restated(ConversionError(problem, hint=hint), feature=name)

    def _is_text(self, name: str, seen: Seen) -> bool:
        if name not in self._texts:
            return self._is_all_text and seen.dtype == "bytes" and not seen.is_binary
        if seen.dtype not in ("bytes", None):
            error = ConversionError(
                f"it is {seen.dtype}, so it cannot be read as text", hint="leave it out of text="
            )
            raise restated(error, feature=name)
        return True

    def _spec(self, seen: Seen, dtype: str, is_list: bool, key: str | None, all_nullable: bool) -> Spec:
        is_regular = seen.shortest == seen.longest and (is_list or seen.records == self.records)
        if seen.dtype is None:
            cell: Fixed | VarLen = VarLen(dtype)
        elif is_list:
            # Steps keep their dimension even with one value, so that Arrow shows them as lists of lists.
            cell = Fixed(dtype, seen.longest) if is_regular and seen.longest else VarLen(dtype)
        elif seen.longest <= 1:
            cell = Fixed(dtype, nullable=all_nullable or not (is_regular and seen.longest))
        else:
            cell = Fixed(dtype, seen.longest, nullable=all_nullable) if is_regular else VarLen(dtype)
        return FeatureList(cell, key=key) if is_list else cell


class _QuietReader(Reader[Stretch]):
    """Reads quietly, since any damage is reported again when the data is really read."""

    def _note_damage(self, *damage: Any) -> None:
        pass


def sample(
    survey: Survey,
    shards: list[Shard],
    options: Options,
    size: int | None,
    *,
    lenient: bool,
    counter: ByteCounter | None = None,
) -> None:
    """Survey the start of files spread over `shards`, or with no size all of them.

    Args:
        lenient: Pass over errors in the data, and leave them for the real reader to raise in their place.
    """
    counter = counter or ByteCounter(None, None)
    candidates = [index for index, shard in enumerate(shards) if shard.size != 0]
    most = _MOST_REMOTE_FILES if any(shard.store.is_remote for shard in shards) else _MOST_FILES
    count = len(candidates) if size is None else min(len(candidates), most)
    chosen = [candidates[rank * (len(candidates) - 1) // max(count - 1, 1)] for rank in range(count)]
    # Files that look full can be empty once decompressed, so the others stand by.
    for rank, index in enumerate([*chosen, *sorted(set(candidates) - set(chosen))]):
        if rank >= count and survey.records:
            survey.is_whole = False
            return
        alone = options.replace(byte_offsets=options.byte_offsets[index : index + 1], ordered=True)
        left = None if size is None else size // max(count - rank, 1)
        if left is not None:
            alone.buffer_size, alone.reads_ahead = min(max(left, 4096), 2**19), False
            if shards[index].store.is_remote:
                alone.buffer_size = max(left, 2**16)
        taken = _sample_file(survey, shards[index], alone, left, lenient, counter)
        counter.finish_part(shards[index].size if size is None else taken)
        size = None if size is None else max(size - taken, 0)


def _sample_file(
    survey: Survey,
    shard: Shard,
    options: Options,
    size: int | None,
    lenient: bool,
    counter: ByteCounter,
) -> int:
    taken = errors = 0
    with new_reader(_QuietReader, [shard], options) as reader:
        _native.deliver_as(reader, _native.Delivery.surveys(None))
        while size is None or taken < max(size, 1):
            try:
                stretch = next(reader)
            except StopIteration:
                return taken
            except TFRecordError as error:
                # The reader reports other faults when it meets them, but by then memory may be back.
                if not lenient or is_shortage(error):
                    raise
                if (errors := errors + 1) == _MOST_ERRORS:
                    break
                continue
            survey.add(stretch, shard)
            taken += stretch[1]
            counter.show(_native.bytes_fetched(reader))
    survey.is_whole = False
    return taken


def columns_for(
    features: Features | Iterable[str] | None,
    shards: list[Shard],
    options: Options,
    reader: Reader[Any] | None = None,
    *,
    all_nullable: bool = False,
    text: Text = None,
) -> ColumnSet:
    """What the argument `features` stands for. Shards that can be read only once need their `reader`."""
    if isinstance(features, Mapping):
        if text:
            raise InvalidArgumentsError(
                "text= is for features that are inferred", hint='give those specs the dtype "str" instead'
            )
        return ColumnSet.of(features)
    survey = Survey(None if features is None else _names("features", "a dict of specs", features), text)
    return surveyed(survey, shards, options, reader).columns(all_nullable=all_nullable)


def surveyed(survey: Survey, shards: list[Shard], options: Options, reader: Reader[Any] | None) -> Survey:
    """Fills `survey` from a sample, for a reader that is about to start."""
    if reader is None or not any(shard.is_live or shard.stream for shard in shards):
        sample(survey, shards, options, SAMPLE_BYTES, lenient=True)
    # The reader keeps its sample and decodes it again, so nothing is taken from it.
    elif stretch := _native.peek(reader, _native.Delivery.surveys(SAMPLE_BYTES)):
        survey.add(stretch, shards[0])
    return survey


def _names(argument: str, other_form: str, given: Iterable[str]) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InvalidArgumentsError(f"{argument} must be {other_form} or a list of names, not {given!r}")
    names = list(given)
    if not all(isinstance(name, str) for name in names):
        raise InvalidArgumentsError(f"a list for {argument} must hold only names, not {names!r}")
    return list(dict.fromkeys(names))


def infer_features(
    source: Source,
    *,
    sample_bytes: int | None = SAMPLE_BYTES,
    text: Text = None,
    **options: Unpack[ReadOptions],
) -> dict[str, Spec]:
    """Work out a `features` dict from a sample of the Examples. You can paste its `repr` into code.

    Args:
        source: The files to read: a path or URL, a glob, a folder, `name@N` for N numbered shards, a binary
            file object, or a list of these.
        sample_bytes: About how many bytes to read. They are taken from the starts of files that are spread
            over the source. `None` reads everything.
        text: The names of the features that get the dtype `"str"` instead of `"bytes"`. `True` picks every
            feature whose sampled values are all UTF-8.
        **options: How the files are read. The usual ones are `compression` (detected by default), `threads`
            (one for each core), `on_error="skip"` to read past damage, and `storage_options` for a URL.
            `ReadOptions` explains them all.

    Raises:
        ConversionError: A feature has different types in different records.

    Examples:
        >>> with tfr.RecordWriter("data.tfrecord") as writer:
        ...     writer.write_batch({"label": [3, 1], "tokens": [[5, 6, 7], [8]]})
        >>> tfr.infer_features("data.tfrecord")
        {'label': Fixed('int64'), 'tokens': VarLen('int64')}
    """
    checked, survey = Options(**options), Survey(text=text)
    shards = resolve(source, checked.storage_options).shards
    sample(survey, shards, checked, optional_integer("sample_bytes", sample_bytes, 1), lenient=False)
    for shard in shards:
        if shard.stream is not None:
            shard.stream.rewind()
    return {name: spec for name, spec, _ in survey.specs()}
