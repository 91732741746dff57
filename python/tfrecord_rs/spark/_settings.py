"""Spark's options, which are all text, checked and converted."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

from .. import _native
from .._errors import InvalidArgumentsError
from .._options import Options, codec_name, integer, optional_integer
from .._read.inference import SAMPLE_BYTES
from .._storage.sources import absolute, as_name

RecordType: TypeAlias = Literal["Example", "SequenceExample", "ByteArray"]

_RECORD_TYPES: dict[str, RecordType] = {
    "example": "Example",
    "sequenceexample": "SequenceExample",
    "bytearray": "ByteArray",
}
_HADOOP = "org.apache.hadoop.io.compress."
_CODEC_ALIASES = {
    "uncompressed": "none",
    "deflate": "zlib",
    f"{_HADOOP}bzip2codec": "bzip2",
    f"{_HADOOP}defaultcodec": "zlib",
    f"{_HADOOP}deflatecodec": "zlib",
    f"{_HADOOP}gzipcodec": "gzip",
    f"{_HADOOP}snappycodec": "hadoop-snappy",
    f"{_HADOOP}zstandardcodec": "zstd",
}
_NO_TABLES = " (Spark passes none for a catalog's table, but does for a temporary view)"
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


class _Given:
    """Options by name, in any letter case and with or without underscores. Each must be asked for."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._left = {_plain(name): (name, value) for name, value in options.items()}
        self._known: list[str] = []

    def take(self, name: str, convert: Callable[[str], object], default: object = None) -> Any:
        self._known.append(name)
        if _plain(name) not in self._left:
            return default
        try:
            return convert(self._left.pop(_plain(name))[1])
        except ValueError as error:
            raise InvalidArgumentsError(f"the option {name} is wrong: {error}") from None

    def finish(self, action: str) -> None:
        for name, _ in self._left.values():
            raise InvalidArgumentsError(
                f"{name!r} is not an option for {action} TFRecords",
                hint=f"there are {', '.join(self._known)}",
            )


class _Settings:
    """What reading and writing have in common."""

    def __init__(self, given: _Given) -> None:
        self.record_type: RecordType | None = given.take("recordType", _record_type)
        codecs = {given.take(name, _codec) for name in ("codec", "compression")} - {None}
        if len(codecs) > 1:
            raise InvalidArgumentsError("the options codec and compression disagree", hint="give one")
        self.codec: str | None = codecs.pop() if codecs else None
        self.storage_options: dict[str, Any] = given.take("storageOptions", _json_object, {})


class ReadSettings(_Settings):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(given := _Given(options))
        self.paths = [*given.take("path", lambda path: [path], []), *given.take("paths", json.loads, [])]
        self.paths = list(map(_path, self.paths))
        self.index: str = given.take(
            "index", lambda text: "auto" if text in ("auto", "true") else _path(text), "auto"
        )
        self.partition_bytes = integer("maxPartitionBytes", given.take("maxPartitionBytes", _size, 2**27), 1)
        sample_bytes = given.take("sampleBytes", _size_or_all, SAMPLE_BYTES)
        self.sample_bytes = optional_integer("sampleBytes", sample_bytes, 1)
        self.options = Options(
            compression=self.codec or "auto",
            verify=given.take("verify", _boolean, True),
            on_error=given.take("onError", str.lower, "raise"),
            max_errors=given.take("maxErrors", int),
            max_record_size=given.take("maxRecordSize", _size, 2**31),
            storage_options=self.storage_options,
        )
        given.finish("reading")
        if not self.paths:
            raise InvalidArgumentsError("there is nothing to read", hint=f"give load a path{_NO_TABLES}")


class WriteSettings(_Settings):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__(given := _Given(options))
        self.folder: str = given.take("path", _path, "")
        self.level: int | None = given.take("level", int)
        self.index: bool = given.take("index", _boolean, False)
        # As for Spark's own formats, zero or less is no limit.
        self.max_records: int | None = max(given.take("maxRecordsPerFile", int, 0), 0) or None
        given.finish("writing")
        self.codec = _native.writing_codec(self.codec, self.level, "")
        if not self.folder:
            raise InvalidArgumentsError("there is nowhere to write", hint=f"give save a folder{_NO_TABLES}")


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _path(text: str) -> str:
    """A name that holds on the executors too. Hadoop writes local URLs with one slash."""
    if not text:
        raise InvalidArgumentsError("a path is empty")
    return absolute(as_name(re.sub("^file:/(?!/)", "file:///", text)))


def _record_type(text: str) -> RecordType:
    if text.lower() not in _RECORD_TYPES:
        raise ValueError(f"{text!r} is not one of {', '.join(_RECORD_TYPES.values())}")
    return _RECORD_TYPES[text.lower()]


def _codec(text: str) -> str | None:
    return codec_name(_CODEC_ALIASES.get(text.lower(), text))


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() == "true"


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]+) *([kmgt]?)i?b?", text.strip().lower())):
        raise ValueError(f"{text!r} is not a size such as 1000000 or 64m")
    return int(match[1]) * _UNITS[match[2]]


def _size_or_all(text: str) -> int | None:
    return None if text.lower() == "all" else _size(text)


def _json_object(text: str) -> dict[str, Any]:
    # The text may hold keys, so it is not shown.
    if not isinstance(value := json.loads(text), dict):
        raise ValueError("it is not a JSON object")
    return value
