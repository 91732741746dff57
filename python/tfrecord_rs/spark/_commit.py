"""One job's output folder, which changes only once every task has finished."""

import contextlib
import errno
import os
import posixpath
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from .._storage.opening import remote_store
from .._storage.parallel import in_parallel
from .._storage.sources import base_name
from .._storage.urls import is_url, label

_MARK = "_SUCCESS"


class Job:
    def __init__(self, folder: str, storage_options: Mapping[str, Any], *, overwrite: bool) -> None:
        self.id = uuid.uuid4().hex[:16]
        self._folder, self._overwrite = folder, overwrite
        self._store = remote_store(folder if is_url(folder) else "file://", storage_options)
        # Readers pass over names that start with an underscore.
        self._staging = self._inside(f"_temporary-{self.id}")
        if (entry := self._store.find(folder)) and not entry.is_folder:
            raise NotADirectoryError(
                errno.ENOTDIR, "Spark writes a folder of shards, but this is a file", label(folder)
            )
        if not is_url(folder):
            # Tasks never make it, so one that outlives the job cannot bring it back.
            os.makedirs(self._staging)

    def staging_prefix(self) -> str:
        """One that no other attempt has, even at the same task."""
        return posixpath.join(self._staging, uuid.uuid4().hex)

    def commit(self, moves: Mapping[str, str]) -> None:
        """Give staged files their base names. Older data goes only once they are all in place."""
        mark = self._inside(_MARK)
        self._store.forget()
        if was_marked := self._store.find(mark):
            self._store.remove_file(mark)
        try:
            in_parallel(lambda path: self._store.move(path, self._inside(moves[path])), moves)
        except Exception as error:
            error.add_note(
                "The driver and every executor must see the same folder. The job's shards were removed."
            )
            self._remove(lambda name: self.id in name)
            if was_marked:
                self._store.write(mark, b"")
            raise
        if self._overwrite:
            kept = set(moves.values())
            self._remove(lambda name: name not in kept)
        self.clean_up()
        self._store.write(mark, b"")

    def clean_up(self) -> None:
        """Remove what failed and repeated attempts left. One that still runs may add more, unseen."""
        with contextlib.suppress(OSError):
            self._store.remove(self._staging)

    def _remove(self, is_unwanted: Callable[[str], bool]) -> None:
        self._store.forget()
        names = [entry.name for entry in self._store.children(self._folder)]
        in_parallel(self._store.remove, [name for name in names if is_unwanted(base_name(name))])

    def _inside(self, name: str) -> str:
        return posixpath.join(self._folder, name)
