"""Writes a log that TensorBoard can watch."""

import contextlib
import operator
import os
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any, Self, SupportsIndex

import numpy as np

from .. import _native
from .._errors import InvalidArgumentsError
from .._keywords import explains_keywords
from .._storage.sources import Path, as_name
from .._storage.urls import is_url
from .._write.writers import RecordWriter
from . import _summaries


class EventWriter:
    """Writes a new event file in `logdir`. The methods are named and ordered as PyTorch's `SummaryWriter`'s.

    Values may be numbers, lists, or anything with `__array__`. Threads may share a writer. One that is
    never closed is closed when it is collected, or at exit.

    Args:
        logdir: A run's folder, which is made if need be.
        flush_secs: The longest that an event waits before TensorBoard can see it.
        filename_suffix: Added to the file's name.
    """

    path: str
    """The event file."""

    @explains_keywords
    def __init__(self, logdir: Path, *, flush_secs: float = 1, filename_suffix: str = "") -> None:
        if is_url(folder := as_name(logdir)):
            raise InvalidArgumentsError("a log must be local, since an upload shows nothing until it ends")
        if not isinstance(flush_secs, int | float) or not flush_secs > 0:
            raise InvalidArgumentsError(f"flush_secs must be a positive number, not {flush_secs!r}")
        self._logdir, self._flush_secs = os.path.abspath(folder), min(flush_secs, threading.TIMEOUT_MAX)
        os.makedirs(self._logdir, exist_ok=True)
        name, first = _native.start_event_file(time.time())
        self.path = os.path.join(self._logdir, f"{name}{filename_suffix}")
        self._records = RecordWriter(self.path, compression="none", atomic=False, threads=1)
        self._records.write(first)
        self._records.flush()
        self._branches: dict[str, EventWriter] = {}
        stop = threading.Event()
        timer = threading.Thread(
            target=_flush_until, args=(stop, self._records, self._flush_secs), daemon=True
        )
        self._close = weakref.finalize(self, _close, stop, timer, self._records, os.getpid())
        timer.start()

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Write one number, as float32 unless `double_precision`. `new_style` writes TensorFlow 2's form."""
        value = _summaries.scalar(scalar_value)
        if not (new_style or double_precision):
            return self._add(tag, global_step, walltime, None, value)
        with np.errstate(over="ignore"):
            array = np.array(value, np.float64 if double_precision else np.float32)
        self._add(tag, global_step, walltime, "scalars", _summaries.tensor(array))

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
    ) -> None:
        """Write several numbers for one chart. Each goes to a run of its own, in a folder below `logdir`."""
        if not self._close.alive:
            raise ValueError("the writer is closed")
        walltime = time.time() if walltime is None else walltime
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag}_{tag}".replace("/", "_").replace(os.sep, "_")
            if run not in self._branches:
                self._branches[run] = EventWriter(
                    os.path.join(self._logdir, run), flush_secs=self._flush_secs
                )
            self._branches[run].add_scalar(main_tag, value, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: SupportsIndex | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Write how finite numbers are distributed. `bins` also takes whatever `numpy.histogram` does."""
        self._add(tag, global_step, walltime, None, _summaries.histogram(values, bins, max_bins))

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Write an image of 1 to 4 channels: uint8, or else from 0 to 1. `dataformats` names its axes."""
        if "N" in str(dataformats).upper():
            return self.add_images(tag, img_tensor, global_step, walltime, dataformats)
        self._add(tag, global_step, walltime, None, _summaries.images(img_tensor, dataformats)[0])

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Write a batch of images, which stay separate."""
        images = _summaries.images(img_tensor, dataformats)
        strings = [b"%d" % images[0][1], b"%d" % images[0][0], *(file for *_, file in images)]
        self._add(tag, global_step, walltime, "images", ([len(strings)], strings))

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: SupportsIndex | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Write a sound: int16, or else from -1 to 1. Of two axes, the shorter is the channels."""
        self._add(tag, global_step, walltime, None, _summaries.audio(snd_tensor, sample_rate))

    def add_text(
        self,
        tag: str,
        text_string: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
    ) -> None:
        """Write Markdown, or a list or table of it."""
        if _summaries.as_array(text_string).dtype != object:
            raise InvalidArgumentsError(f"text must be a string or a list of them, not {text_string!r}")
        self._add(tag, global_step, walltime, "text", _summaries.tensor(text_string))

    def add_tensor(
        self, tag: str, tensor: Any, global_step: SupportsIndex | None = None, walltime: float | None = None
    ) -> None:
        """Write an array as it is."""
        self._add(tag, global_step, walltime, "tensor", _summaries.tensor(tensor))

    def flush(self) -> None:
        """Make every event so far visible to other processes."""
        self._records.flush()
        for branch in list(self._branches.values()):
            branch.flush()

    def close(self) -> None:
        """Flush and close the file."""
        with contextlib.ExitStack() as closing:
            for branch in self._branches.values():
                closing.push(branch)
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _add(
        self, tag: str, step: SupportsIndex | None, walltime: float | None, plugin: str | None, data: Any
    ) -> None:
        if not isinstance(tag, str):
            raise InvalidArgumentsError(f"a tag is text, not {tag!r}")
        self._records.write(
            _native.encode_event(
                time.time() if walltime is None else walltime, _step(step), tag, plugin, data
            )
        )


def _step(step: Any) -> int:
    with contextlib.suppress(TypeError):
        number = (
            int(step)
            if isinstance(step, float) and step.is_integer()
            else operator.index(0 if step is None else step)
        )
        if -(2**63) <= number < 2**63:
            return number
    raise InvalidArgumentsError(f"a step is a whole number of 64 bits, not {step!r}")


def _flush_until(stop: threading.Event, records: RecordWriter, seconds: float) -> None:
    # A failure is final, so the owner meets it at a later write or at `close`.
    with contextlib.suppress(OSError, ValueError):
        while not stop.wait(seconds):
            records.flush()


def _close(stop: threading.Event, timer: threading.Thread, records: RecordWriter, owner: int) -> None:
    if os.getpid() == owner:
        stop.set()
        if timer is not threading.current_thread():
            timer.join()
        records.close()
