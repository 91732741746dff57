"""Makes sense of what the stores' clients raise, and restates it as an `OSError` that holds no secret."""

import contextlib
import email.utils
import enum
import errno
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..._errors import TFRecordError
from ..._native import printable
from ..urls import label, without_secrets

# The clients are optional, so their exceptions are known by the names of their base classes.
_BROKEN_CONNECTIONS = {
    *("ConnectionError", "gaierror", "ClientConnectionError", "ClientPayloadError"),
    *("HTTPClientError", "IncompleteReadError", "TransportError"),
    *("ServiceRequestError", "ServiceResponseError"),
}
_NOT_THE_STORES = (TFRecordError, TypeError, ImportError, NotImplementedError, MemoryError)
_LONGEST_DETAIL = 400
_NUMBERS = {IsADirectoryError: errno.EISDIR, NotADirectoryError: errno.ENOTDIR, FileExistsError: errno.EEXIST}


class Outlook(enum.Enum):
    """Whether another attempt may succeed."""

    FINAL = enum.auto()
    BUSY = enum.auto()
    """The server is throttling, is failing, or has gone silent."""
    DISCONNECTED = enum.auto()
    UNKNOWN = enum.auto()


class WrongAnswer(Exception):
    """The server has answered, but not with what was asked for. Its text is a whole explanation."""


class Carrier(Exception):
    """Takes its cause through a client that would catch the cause itself."""


class Failure:
    """One failed request for the object `name`."""

    def __init__(self, error: Exception, name: str) -> None:
        self._error, self._name = error, label(name)
        self._causes = list(_causes(error))
        # fsspec's web client reports every failure to reach a server as a missing file.
        is_masked = isinstance(error, FileNotFoundError) and any(map(_is_from_web_client, self._causes[1:]))
        if is_masked or isinstance(error, Carrier):
            del self._causes[0]
        self._status = next(filter(None, map(_status_in, self._causes)), None)

    @property
    def outlook(self) -> Outlook:
        kinds = {kind.__name__ for cause in self._causes for kind in type(cause).__mro__}
        if isinstance(self._error, _NOT_THE_STORES) or self._number() != errno.EIO:
            return Outlook.FINAL
        if self._status is not None:
            is_busy = self._status in (408, 429) or (self._status >= 500 and self._status not in (501, 505))
            return Outlook.BUSY if is_busy else Outlook.FINAL
        if any("Timeout" in kind for kind in kinds):
            return Outlook.BUSY
        return Outlook.DISCONNECTED if kinds & _BROKEN_CONNECTIONS else Outlook.UNKNOWN

    @property
    def seconds_asked(self) -> float:
        """How long the server's `Retry-After` says to wait."""
        for cause in self._causes:
            headers = {name.lower(): value for name, value in _headers_in(cause).items()}
            if (value := headers.get("retry-after", "").strip()).isdecimal():
                return float(value)
            with contextlib.suppress(ValueError):
                return max(email.utils.parsedate_to_datetime(value).timestamp() - time.time(), 0)
        return 0

    @property
    def reason(self) -> str:
        cause = self._causes[0]
        # The text of an error of the web client says no more than its status.
        text = "" if self._status and _is_from_web_client(cause) else str(cause)
        text = printable(" ".join(without_secrets(text).split())[:_LONGEST_DETAIL])
        if self._status is not None:
            return f"the server answered {self._status}" + (f": {text}" if text else "")
        if isinstance(cause, WrongAnswer):
            return text
        return type(cause).__name__ + (f": {text}" if text else "")

    def restated(self, circumstances: str = "") -> Exception:
        """The error to raise in its place. It has the first error as its cause, if that shows no secret."""
        if isinstance(self._error, _NOT_THE_STORES):
            return self._error
        number = self._number()
        if number == errno.EIO:
            problem = f"the transfer failed{circumstances} ({self.reason})"
        elif number == errno.EACCES or self._status in (401, 403):
            problem = f"{os.strerror(number)} ({self.reason})"
        else:
            problem = os.strerror(number)
        error = OSError(number, problem, self._name)
        # An error of the web client also holds the request's headers.
        if not any(_is_from_web_client(one) or _shows_secrets(one) for one in _causes(self._error)):
            error.__cause__ = self._error
        return error

    def _number(self) -> int:
        cause = self._causes[0]
        if isinstance(cause, FileNotFoundError) or self._status in (404, 410):
            return errno.ENOENT
        if isinstance(cause, PermissionError) or self._status in (401, 403):
            return errno.EACCES
        if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EFBIG) and isinstance(cause, OSError):
            return cause.errno or errno.EIO
        return next((number for kind, number in _NUMBERS.items() if isinstance(cause, kind)), errno.EIO)


@contextlib.contextmanager
def restating(name: str) -> Iterator[None]:
    """For calls that must not be repeated."""
    try:
        yield
    except Exception as error:
        restated = Failure(error, name).restated()
        raise restated from restated.__cause__


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _is_from_web_client(error: BaseException) -> bool:
    return type(error).__module__.startswith("aiohttp") or type(error) is TimeoutError


def _shows_secrets(error: BaseException) -> bool:
    shown = str(error) + ("" if error.__suppress_context__ else str(error.__context__))
    return without_secrets(shown) != shown


def _status_in(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):
        # S3 answers 400 to a request that it has waited too long for.
        is_late = response.get("Error", {}).get("Code") == "RequestTimeout"
        status = 408 if is_late else response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    elif type(error) is OSError and str(error).startswith("Forbidden"):
        # This is all that gcsfs says of a 403.
        status = 403
    elif _is_from_web_client(error):
        # It also gives the status 400 to answers that it cannot parse, and then names a cause.
        status = None if error.__cause__ else getattr(error, "status", None)
    else:
        status = getattr(response, "status_code", None) or getattr(error, "status", None)
        status = status or getattr(error, "code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else None


def _headers_in(error: BaseException) -> Mapping[str, str]:
    response: Any = getattr(error, "response", error)
    if isinstance(response, Mapping):
        return dict(response.get("ResponseMetadata", {}).get("HTTPHeaders", {}))
    return getattr(response, "headers", None) or {}
