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
    """Writes a new TensorBoard event file. Its methods take the arguments of PyTorch's `SummaryWriter`.

    Values may be numbers, lists, or anything that NumPy can turn into an array. Threads may share a writer.
    If you do not close it, it is closed when it is garbage collected or when Python exits.

    Args:
        logdir: The local folder of one run. It is created if it does not exist.
        flush_secs: The longest time that an event waits before TensorBoard can see it.
        filename_suffix: Text to add to the end of the file's name.

    Attributes:
        path: The path of the event file.

    Examples:
        >>> from tfrecord_rs import events
        >>> with events.EventWriter("logs/run-1") as writer:
        ...     for step in range(3):
        ...         writer.add_scalar("loss", 0.5**step, step)
        >>> events.read_scalars("logs")["value"].tolist()
        [1.0, 0.5, 0.25]
    """

    path: str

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
        """Write one number.

        Args:
            tag: The name under which TensorBoard shows the value.
            scalar_value: The number.
            global_step: The training step that the value belongs to. The default is 0.
            walltime: The time of the event, in seconds since 1970. The default is now.
            new_style: Store it as a tensor, as TensorFlow 2 does.
            double_precision: Store it as a float64 tensor. By default it is rounded to float32.
        """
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
        """Write several numbers for one chart. Each goes to a run of its own, in a folder below `logdir`.

        Args:
            main_tag: The name of the chart.
            tag_scalar_dict: The number for each of the chart's lines, by name.
            global_step: The training step that the value belongs to. The default is 0.
            walltime: The time of the event, in seconds since 1970. The default is now.
        """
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
        """Write how some numbers are distributed.

        Args:
            tag: The name under which TensorBoard shows the value.
            values: The numbers, which must all be finite.
            global_step: The training step that the value belongs to. The default is 0.
            bins: `"tensorflow"` for TensorFlow's own buckets, or any `bins` that `numpy.histogram` takes.
            walltime: The time of the event, in seconds since 1970. The default is now.
            max_bins: Merge neighbouring buckets if there are more than this many.
        """
        self._add(tag, global_step, walltime, None, _summaries.histogram(values, bins, max_bins))

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Write one image.

        Args:
            tag: The name under which TensorBoard shows the value.
            img_tensor: The pixels, with 1 to 4 channels. They are uint8, or else numbers from 0 to 1.
            global_step: The training step that the value belongs to. The default is 0.
            walltime: The time of the event, in seconds since 1970. The default is now.
            dataformats: The order of the axes, such as `"CHW"`, `"HWC"` or `"HW"`. The letters stand for
                channels, height and width.
        """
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
        """Write a batch of images. They stay separate, and are not joined into a grid.

        Args:
            tag: The name under which TensorBoard shows the value.
            img_tensor: The pixels, with 1 to 4 channels. They are uint8, or else numbers from 0 to 1.
            global_step: The training step that the value belongs to. The default is 0.
            walltime: The time of the event, in seconds since 1970. The default is now.
            dataformats: The order of the axes, such as `"NCHW"` or `"NHWC"`. The letters stand for the
                image's number, channels, height and width.
        """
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
        """Write one sound.

        Args:
            tag: The name under which TensorBoard shows the value.
            snd_tensor: The samples. They are int16, or else numbers from -1 to 1. If there are two axes, the
                shorter one is taken for the channels.
            global_step: The training step that the value belongs to. The default is 0.
            sample_rate: How many samples make one second.
            walltime: The time of the event, in seconds since 1970. The default is now.
        """
        self._add(tag, global_step, walltime, None, _summaries.audio(snd_tensor, sample_rate))

    def add_text(
        self,
        tag: str,
        text_string: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
    ) -> None:
        """Write text, which TensorBoard shows as Markdown.

        Args:
            tag: The name under which TensorBoard shows the value.
            text_string: A string, a list of strings, or a table of them.
            global_step: The training step that the value belongs to. The default is 0.
            walltime: The time of the event, in seconds since 1970. The default is now.
        """
        if _summaries.as_array(text_string).dtype != object:
            raise InvalidArgumentsError(f"text must be a string or a list of them, not {text_string!r}")
        self._add(tag, global_step, walltime, "text", _summaries.tensor(text_string))

    def add_tensor(
        self, tag: str, tensor: Any, global_step: SupportsIndex | None = None, walltime: float | None = None
    ) -> None:
        """Write an array as it is.

        Args:
            tag: The name under which TensorBoard shows the value.
            tensor: An array of numbers or strings, of any shape.
            global_step: The training step that the value belongs to. The default is 0.
            walltime: The time of the event, in seconds since 1970. The default is now.
        """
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
