"""The files that describe a prepared dataset."""

import contextlib
import errno
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._errors import CorruptData, InvalidArgumentsError, TFRecordError, restated
from .._native import printable
from .._storage.opening import store_of
from .._storage.shard_names import natural_key
from .._storage.sources import Path, as_name, base_name
from .._storage.urls import label

_INFO = "dataset_info.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class Folder:
    def __init__(self, folder: Path, storage_options: Mapping[str, Any]) -> None:
        self._name = as_name(folder).rstrip("/")
        self._store = store_of(self._name, storage_options)
        try:
            self._info = self.read_json(_INFO)
        except FileNotFoundError:
            self._descend()
            self._info = self.read_json(_INFO)

    def read_json(self, name: str) -> Any:
        with self.blaming(name):
            return json.loads(self._store.read(self._path(name)))

    def splits(self) -> dict[str, list[tuple[str, int]]]:
        """Each split's shards, with their numbers of records."""
        file_format = self._info.get("fileFormat") or "tfrecord"
        if "tfrecord" not in (file_format, *self._info.get("alternativeFileFormats", [])):
            raise InvalidArgumentsError(
                printable(f"{label(self._name)} was prepared as {file_format}, not as tfrecord")
            )
        return {split["name"]: self._shards(split) for split in self._info.get("splits", [])}

    def hidden_shards(self, names: Iterable[str]) -> list[str]:
        """The files of these splits that exist although no records are listed for them."""
        splits = {split["name"]: split for split in self._info.get("splits", [])}
        unlisted = []
        for split in map(splits.__getitem__, names):
            shards = self._shards(split)
            unlisted += [name for name, count in shards if not count]
            # Unless names hold the number of shards, nothing else shows that the list ends too soon.
            if not shards:
                unlisted += self._any_first_shard(split)
            elif not re.search("X_OF_Y|NUM_SHARDS", split.get("filepathTemplate") or _TEMPLATE):
                unlisted += {self._namer(split, len(shards))(len(shards))} - {name for name, _ in shards}
        return list(filter(self._exists, unlisted))

    def label_names(self, path: tuple[str, ...]) -> list[str]:
        name = "-".join(part.replace("/", ".") for part in path) + ".labels.txt"
        if not self._exists(self._path(name)):
            return []
        with self.blaming(name):
            lines = self._store.read(self._path(name)).decode("utf-8-sig").split("\n")
        return [line.strip() for line in lines if line.strip()]

    @contextlib.contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Whatever goes wrong in making sense of a file is that file's fault."""
        try:
            yield
        except TFRecordError:
            raise
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as cause:
            why = f"{type(cause).__name__}: {cause}"
            raise restated(
                CorruptData(printable(f"the file is not as TFDS writes it ({why})")),
                path=label(self._path(name)),
            ) from cause

    def _shards(self, split: Mapping[str, Any]) -> list[tuple[str, int]]:
        counts = [int(count) for count in split.get("shardLengths", [])]
        if not all(0 <= count < 2**48 for count in counts) or (not counts and int(split.get("numShards", 0))):
            raise ValueError("shardLengths are missing or impossible")
        return list(zip(map(self._namer(split, len(counts)), range(len(counts))), counts, strict=True))

    def _namer(self, split: Mapping[str, Any], shards: int) -> Callable[[int], str]:
        """Gives the path of each of the split's shards, by its number."""
        digits = max(5, len(str(shards)))
        fields = {"SPLIT": split["name"], "FILEFORMAT": "tfrecord", "NUM_SHARDS": f"{shards:0{digits}}"}
        fields |= {"DATASET": self._info["name"]} if "name" in self._info else {}
        template = (split.get("filepathTemplate") or _TEMPLATE).replace("X_OF_Y}", "INDEX}-of-{NUM_SHARDS}")
        template = re.sub(r"{(?!SHARD_INDEX)(\w+)}", lambda field: fields[field[1]], template)
        return lambda number: self._path(template.replace("{SHARD_INDEX}", f"{number:0{digits}}"))

    def _any_first_shard(self, split: Mapping[str, Any]) -> list[str]:
        """The files that would be the split's first shard, for any number of shards."""
        folder, _, name = self._namer(split, 0)(0).rpartition("/")
        pattern = re.escape(name).replace(re.escape("-of-00000"), r"-of-\d+")
        with contextlib.suppress(OSError):
            entries = self._store.children(folder)
            return [entry.name for entry in entries if re.fullmatch(pattern, base_name(entry.name))]
        return []

    def _exists(self, path: str) -> bool:
        entry = self._store.find(path)
        return entry is not None and not entry.is_folder

    def _descend(self) -> None:
        """Go down from `NAME` or `NAME/CONFIG` to the newest version."""
        with contextlib.suppress(FileNotFoundError), self.blaming(".config/metadata.json"):
            self._name = self._path(self.read_json(".config/metadata.json")["default_config_name"])
        names = [base_name(entry.name.rstrip("/")) for entry in self._store.children(self._name)]
        if not (versions := [name for name in names if re.fullmatch(r"\d+\.\d+\.\d+", name)]):
            raise FileNotFoundError(
                errno.ENOENT, f"there is no {_INFO}, and no version that has one", label(self._name)
            )
        self._name = self._path(max(versions, key=natural_key))

    def _path(self, name: str) -> str:
        return f"{self._name}/{name}"
