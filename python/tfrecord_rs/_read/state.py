"""A reader's saved state: small, versioned JSON. `docs/formats.md` specifies it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .._digests import json_digest
from .._errors import InvalidArgumentsError
from .._options import Options
from .._storage.sources import Shard, base_name

Cursor: TypeAlias = tuple[list[tuple[int, int, int]], int, int, int]

_FORMAT = "tfrecord_rs.reader"
_VERSION = 1


def save(cursor: Cursor, shards: list[Shard], options: Options) -> dict[str, Any]:
    _check_resumable(shards, options)
    slots, turn, next_file, errors = cursor
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "files": describe_files(shards),
        "interleave": min(options.interleave, len(shards)),
        "byte_offsets": _offsets_to_come(options, next_file),
        "open": [{"file": file, "record": record, "offset": offset} for file, record, offset in slots],
        "turn": turn,
        "next_file": next_file,
        "errors": errors,
    }


def load(state: Mapping[str, Any], shards: list[Shard], options: Options) -> Cursor:
    _check_resumable(shards, options)
    check_header(state, _FORMAT, _VERSION, shards)
    try:
        slots = [(slot["file"], slot["record"], slot["offset"]) for slot in state["open"]]
        counts = (state["turn"], state["next_file"], state["errors"])
        interleave, offsets = state["interleave"], state["byte_offsets"]
    except (KeyError, TypeError) as error:
        raise InvalidArgumentsError(f"the state is incomplete ({error!r})") from None
    check_counts(*counts, *(number for slot in slots for number in slot))
    if interleave != min(options.interleave, len(shards)):
        raise InvalidArgumentsError(
            f"the state was saved with interleave={interleave!r}", hint="pass the same"
        )
    if offsets != _offsets_to_come(options, counts[1]):
        raise InvalidArgumentsError("the state was saved with other byte_offsets", hint="pass the same")
    return slots, *counts


def describe_files(shards: list[Shard]) -> dict[str, Any]:
    """Knows files by base name and size, so that the data may move."""
    return {"count": len(shards), "digest": json_digest([[base_name(s.name), _size(s)] for s in shards])}


def check_format(state: Mapping[str, Any], kind: str, version: int) -> None:
    if not isinstance(state, Mapping) or state.get("format") != kind:
        raise InvalidArgumentsError(f"this is not a saved state of the format {kind!r}")
    if state.get("version") != version:
        raise InvalidArgumentsError(
            f"the state has version {state.get('version')!r}, and this release reads version {version}",
            hint="upgrade tfrecord_rs",
        )


def check_header(state: Mapping[str, Any], kind: str, version: int, shards: list[Shard]) -> None:
    check_format(state, kind, version)
    if state.get("files") != describe_files(shards):
        raise InvalidArgumentsError(
            "the state was saved for other files: their number, order, base names and sizes must be the same"
        )


def check_counts(*numbers: object) -> None:
    if not all(isinstance(number, int) and 0 <= number < 2**63 for number in numbers):
        raise InvalidArgumentsError("the state is damaged: its counts must be whole numbers, none negative")


def _check_resumable(shards: list[Shard], options: Options) -> None:
    if not options.ordered:
        raise InvalidArgumentsError("a reader with ordered=False has no state")
    for shard in shards:
        if shard.is_live:
            raise InvalidArgumentsError(f"a pipe has no state, and {shard.name!r} cannot be read twice")


def _size(shard: Shard) -> int | None:
    return shard.size if shard.stream is None else shard.stream.size()


def _offsets_to_come(options: Options, next_file: int) -> str | None:
    offsets = options.byte_offsets[next_file:]
    return json_digest(offsets) if any(offsets) else None
