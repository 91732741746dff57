"""Requests to a web server, made with the session of fsspec's client.

fsspec's own calls hide an answer's status and headers, and quote a signed URL anew.
"""

import io
import re
import urllib.parse
from collections.abc import Mapping
from typing import IO, Any

import aiohttp
import yarl

from .connection import Connection
from .failures import WrongAnswer
from .loop import finish

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+|\*)")
_VERSION_HEADERS = ("ETag", "Last-Modified", "Content-MD5", "Digest")


class WebConnection(Connection):
    _answers_head = False
    """Whether the server has answered a HEAD well. Some refuse it for files that they do serve."""
    _serves_ranges: bool | None = None

    async def info(self, path: str) -> Mapping[str, Any]:
        async with await self._send("HEAD", path) as response:
            if response.ok and _length(response) is not None:
                self._answers_head = True
                return self._described(response)
            # A signature holds for one method only.
            is_final = self._answers_head and "?" not in path and response.status in (401, 403, 404, 410)
            if is_final or response.status in (408, 429, 503):
                response.raise_for_status()
        async with await self._send("GET", path) as response:
            response.raise_for_status()
            return self._described(response)

    async def read(self, path: str) -> bytes:
        async with await self._send("GET", path) as response:
            response.raise_for_status()
            return await response.read()

    async def read_range(self, path: str, start: int, end: int, size: int | None) -> list[bytes]:
        async with await self._send("GET", path, Range=f"bytes={start}-{end - 1}") as response:
            if response.status == 416:
                return []
            response.raise_for_status()
            if response.status == 206:
                if extent := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "")):
                    if int(extent[1]) != start:
                        raise WrongAnswer(f"the server sends from byte {extent[1]}, not from {start}")
                    _check_size(None if extent[2] == "*" else int(extent[2]), size)
                # The reader copies them anyway, and joining them here would slow it by a tenth.
                return [piece async for piece, _ in response.content.iter_chunks()]
            # A simple server sends the whole object.
            if (length := _length(response)) is None:
                data = await response.read()
                _check_size(len(data), size)
                return [data[start:end]]
            _check_size(length, size)
            return [(await response.content.readexactly(min(end, length)))[start:]]

    async def serves_ranges(self, path: str) -> bool:
        if self._serves_ranges is None:
            async with await self._send("GET", path, Range="bytes=1-1") as response:
                response.raise_for_status()
                self._serves_ranges = response.status == 206
        return self._serves_ranges

    def stream(self, path: str) -> IO[bytes]:
        async def start() -> aiohttp.ClientResponse:
            response = await self._send("GET", path)
            response.raise_for_status()
            return response

        return io.BufferedReader(_Body(finish(self.start(start())), self))

    def _described(self, response: aiohttp.ClientResponse) -> dict[str, Any]:
        if response.headers.get("Accept-Ranges") == "bytes" and self._serves_ranges is None:
            self._serves_ranges = True
        versions = {name: response.headers.get(name) for name in _VERSION_HEADERS}
        return {"type": "file", "size": _length(response), **versions}

    async def _send(self, method: str, path: str, **headers: str) -> aiohttp.ClientResponse:
        session: aiohttp.ClientSession = await self.fs.set_session()
        # A server that compresses as it sends has neither sizes nor ranges.
        headers = {**(self.fs.kwargs.get("headers") or {}), "Accept-Encoding": "identity", **headers}
        url = _as_given(path) if "?" in path else self.fs.encode_url(path)
        return await session.request(method, url, **self.fs.kwargs | {"headers": headers})


class _Body(io.RawIOBase):
    """An answer that is read as it arrives."""

    def __init__(self, response: aiohttp.ClientResponse, connection: Connection) -> None:
        self._response, self._connection = response, connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = finish(self._connection.start(self._response.content.read(len(buffer))))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            self._connection.loop.call_soon_threadsafe(self._response.close)
        super().close()


def _as_given(url: str) -> yarl.URL:
    """A signature covers the exact bytes of a URL, so only what no URL may hold is quoted."""
    parts = urllib.parse.urlsplit(url)
    target = urllib.parse.quote(f"{parts.path}?{parts.query}", safe="%/?:@!$&'()*+,;=[]")
    return yarl.URL(str(yarl.URL(f"{parts.scheme}://{parts.netloc}")).rstrip("/") + target, encoded=True)


def _length(response: aiohttp.ClientResponse) -> int | None:
    return (
        response.content_length if response.headers.get("Content-Encoding", "") in ("", "identity") else None
    )


def _check_size(found: int | None, listed: int | None) -> None:
    if found is not None and listed is not None and found != listed:
        raise WrongAnswer(
            f"the server sends an object of {found} bytes, where it listed {listed}; it may have changed"
        )
