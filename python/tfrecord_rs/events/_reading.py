"""Reads logs: as one table of scalars, or event by event."""

import contextlib
import errno
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from .. import _native
from .._errors import (
    CorruptData,
    DamageFields,
    InvalidArgumentsError,
    TFRecordError,
    damage_of,
    restated,
    warn,
    warn_of,
)
from .._framing import OVERHEAD
from .._keywords import explains_keywords
from .._options import Options
from .._read.reader import open_reader
from .._storage.sources import Source, flatten
from .._storage.supplier import Supplier
from .._storage.urls import without_secrets
from ._logs import LogFile, find, is_unfinished
from ._values import Event, events_in

_LEAST_PAUSE = 0.2
# Network file systems can show a later part of a file before an earlier one.
_SECONDS_TO_HEAL = 2


@explains_keywords
def read_scalars(
    logdir_or_file: Source,
    *,
    tags: Iterable[str] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    threads: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, npt.NDArray[Any]]:
    """Return the scalars of a TensorBoard log as the columns `run`, `tag`, `step`, `wall_time` and `value`.

    The rows are in file order, and repeated steps are kept. A record that is still being written is left out.

    Args:
        logdir_or_file: A log folder, which is searched with all its subfolders, or event files as a path,
            URL, glob or list.
        tags: The names of the scalars to keep. By default all are kept.
        on_error: `"raise"` raises an error at damage. `"skip"` warns and goes on with the next intact record.
        threads: How many threads may work, including the calling one. The default is one for each core.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs") as writer:
        ...     writer.add_scalar("loss", 0.5, 1)
        ...     writer.add_scalar("loss", 0.25, 2)
        >>> table = events.read_scalars("logs")
        >>> table["step"].tolist(), table["value"].tolist()
        ([1, 2], [0.5, 0.25])
    """
    options = Options(on_error=on_error, threads=threads, storage_options=storage_options)
    wanted = None if tags is None else {tags} if isinstance(tags, str) else set(tags)
    files = _find_some(logdir_or_file, options)
    shards, runs = [file.shard for file in files], {file.run: 0 for file in files}
    runs = {run: number for number, run in enumerate(runs)}

    def judge(shard: int, was_skipped: bool, fields: DamageFields) -> None:
        if was_skipped:
            warn_of(damage_of(fields))
        elif not is_unfinished(fields[0], shards[shard]):
            raise fields[0]

    with contextlib.closing(Supplier(shards, options)) as supplier:
        numbers = [runs[file.run] for file in files]
        tag_names, run, tag, *rest = _native.read_scalars(shards, numbers, wanted, options, supplier, judge)
    columns = np.array(list(runs), object)[run], np.array(tag_names, object)[tag], *rest
    return dict(zip(("run", "tag", "step", "wall_time", "value"), columns, strict=True))


@explains_keywords
def read_events(
    source: Source,
    *,
    follow: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Generator[Event, None, None]:
    """Iterate over a TensorBoard log, with one `Event` for each value.

    A record that is still being written is left out.

    Args:
        source: A log folder, which is searched with all its subfolders, or event files as a path, URL, glob
            or list.
        follow: Never end, but wait for more events, in these files and in new ones.
        on_error: `"raise"` raises an error at damage. `"skip"` warns and goes on with the next intact record.
            It cannot be combined with `follow`.
        storage_options: Settings for the fsspec file system behind a URL, such as credentials.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs") as writer:
        ...     writer.add_text("note", "It has converged.")
        >>> [(event.kind, event.value) for event in events.read_events("logs")]
        [('file_version', 'brain.Event:2'), ('text', 'It has converged.')]
    """
    options = Options(on_error=on_error, storage_options=storage_options)
    if not follow:
        return _snapshot(_find_some(source, options), options)
    if on_error == "skip":
        raise InvalidArgumentsError(
            "follow=True cannot skip damage, since what looks damaged may be half written"
        )
    items = list(flatten(source))
    if any(file.shard.size is None for file in find(items, options.storage_options)):
        raise InvalidArgumentsError(
            "follow=True needs files or folders",
            hint="leave it out for a pipe, whose reader waits for new events anyway",
        )
    return _follow(items, options)


@dataclass
class _Progress:
    """How far a file has been read."""

    records: int = 0
    offset: int = 0
    version: tuple[int | None, int] | None = None
    """Its size and stamp when it was last read to a clean end."""
    damaged_since: float | None = None


def _find_some(source: Source, options: Options) -> list[LogFile]:
    if not (files := find(source, options.storage_options)):
        raise FileNotFoundError(errno.ENOENT, "no event files found", without_secrets(str(source)))
    return files


def _snapshot(files: list[LogFile], options: Options) -> Generator[Event, None, None]:
    plugins: dict[tuple[str, str], str] = {}
    for file in files:
        try:
            yield from _read_on(file, _Progress(), plugins, options)
        except GeneratorExit:
            # At exit the module's names may be gone, so the next clause must not be reached.
            raise
        except CorruptData as error:
            if not is_unfinished(error, file.shard):
                raise


def _follow(source: Source, options: Options) -> Generator[Event, None, None]:
    plugins: dict[tuple[str, str], str] = {}
    known: dict[str, _Progress] = {}
    while True:
        start = time.monotonic()
        files = find(source, options.storage_options)
        # A large or remote log is looked at less often.
        pause = max(_LEAST_PAUSE, 10 * (time.monotonic() - start))
        for file in files:
            shard, progress = file.shard, known.setdefault(file.shard.name, _Progress())
            if progress.version == (shard.size, shard.stamp):
                continue
            if (shard.size or 0) < progress.offset:
                warn(_native.printable(f"{shard.label} has shrunk, and is read again from its start"))
                progress = known[shard.name] = _Progress()
            try:
                yield from _read_on(file, progress, plugins, options)
                progress.version = shard.size, shard.stamp
            except GeneratorExit:
                raise
            except FileNotFoundError:
                continue
            except CorruptData as error:
                if not is_unfinished(error, shard):
                    progress.damaged_since = progress.damaged_since or time.monotonic()
                    if time.monotonic() - progress.damaged_since > _SECONDS_TO_HEAL:
                        raise
        time.sleep(pause)


def _read_on(
    file: LogFile, progress: _Progress, plugins: dict[tuple[str, str], str], options: Options
) -> Iterator[Event]:
    cursor = [(0, progress.records, progress.offset)], 0, 1, 0
    with open_reader([file.shard], options, at=cursor) as reader:
        for record in reader:
            try:
                events = events_in(record, file.run, plugins)
            except TFRecordError as error:
                lost = sum(damage.length or 0 for damage in reader.damage)
                raise restated(
                    error, path=file.shard.label, record=progress.records, offset=progress.offset + lost
                ) from None
            progress.records, progress.damaged_since = progress.records + 1, None
            progress.offset += len(record) + OVERHEAD
            yield from events
