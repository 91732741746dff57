"""How long to wait for a store, and when to try a request again."""

import asyncio
import contextlib
import itertools
import logging
import math
import os
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from ..._errors import InvalidArgumentsError
from ..._native import printable
from ..urls import label
from .failures import Failure, Outlook

T = TypeVar("T")

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0
# A failure that does not look like a passing one gets these few attempts, within about three seconds.
QUICK_ATTEMPTS = 6
_LONGEST_ASKED = 600

_log = logging.getLogger("tfrecord_rs")
# The module's own generator is the user's, whose draws must not depend on the network.
_jitter = random.SystemRandom()


def stall_seconds() -> float:
    """How long a connection may be silent."""
    return _seconds("TFRECORD_STALL_SECONDS", 30)


def retry_seconds(default: float = 120) -> float:
    """For how long a request is tried again."""
    return _seconds("TFRECORD_RETRY_SECONDS", default)


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable)
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InvalidArgumentsError(f"{variable} must be a number of seconds above zero, not {text!r}")
    return seconds


class Retries:
    """Repeats the failed requests to one store.

    Args:
        is_known: Whether the store has answered before. If not, a failure to connect is likely a typo.
    """

    def __init__(self, seconds: float, *, is_known: bool = False) -> None:
        self._seconds, self._is_known = seconds, is_known
        self._busy_until = 0.0
        """No request is sent before this time, since the server has asked for a rest."""
        self._speaker: object = None
        """Many requests fail together. This one logs its retries as warnings, and the others as notes."""

    async def run(self, name: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """The result of the first attempt that succeeds, or else an `OSError` that names the object."""
        with self._request(name) as pause_after:
            pause = self._rest()
            while True:
                if pause:
                    await asyncio.sleep(pause)
                try:
                    return await attempt()
                except Exception as error:
                    failure = Failure(error, name)
                pause = pause_after(failure)

    def run_blocking(self, name: str, attempt: Callable[[], T]) -> T:
        """The same, for attempts that run on the caller's thread."""
        with self._request(name) as pause_after:
            while True:
                try:
                    return attempt()
                except Exception as error:
                    failure = Failure(error, name)
                time.sleep(pause_after(failure))

    @contextlib.contextmanager
    def _request(self, name: str) -> Iterator[Callable[[Failure], float]]:
        start, counts = time.monotonic(), itertools.count(1)

        def pause_after(failure: Failure) -> float:
            pause = self._pause(failure, next(counts), time.monotonic() - start)
            self._speaker = self._speaker or counts
            message = f"tfrecord_rs: {label(name)}: {failure.reason}; trying again in {pause:.1f} s"
            # At exit, fsspec closes the connections of requests that nobody waits for.
            is_heard = self._speaker is counts and threading.main_thread().is_alive()
            _log.log(logging.WARNING if is_heard else logging.INFO, printable(message))
            return pause

        try:
            yield pause_after
            self._is_known = True
        finally:
            if self._speaker is counts:
                self._speaker = None

    def _rest(self) -> float:
        rest = self._busy_until - time.monotonic()
        return rest + _jitter.uniform(0, min(rest, 1)) if rest > 0 else 0

    def _pause(self, failure: Failure, count: int, elapsed: float) -> float:
        """The seconds until the next attempt. It raises the failure if there is to be none."""
        outlook, asked = failure.outlook, failure.seconds_asked
        if outlook is Outlook.FINAL:
            raise failure.restated()
        if asked > max(_LONGEST_ASKED, self._seconds):
            raise failure.restated(f", and the server wants no request for {asked:.0f} seconds")
        is_passing = outlook is Outlook.BUSY or (outlook is Outlook.DISCONNECTED and self._is_known)
        if elapsed >= self._seconds or (count >= QUICK_ATTEMPTS and not is_passing):
            attempts = f"{count} attempts" if count > 1 else "one attempt"
            raise failure.restated(f" after {attempts} in {elapsed:.0f} seconds")
        self._busy_until = max(self._busy_until, time.monotonic() + asked)
        growing = min(FIRST_PAUSE * 2 ** min(count - 1, 30), LONGEST_PAUSE, self._seconds - elapsed)
        return asked + growing * _jitter.uniform(0.5, 1.5)
