"""Opens fsspec's file systems, with each client set to wait only while a transfer makes progress.

Whatever `storage_options` sets is left as it is.
"""

import functools
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import fsspec
from fsspec.implementations.cached import CachingFileSystem

from ..._errors import InvalidArgumentsError
from ..urls import Chain, is_http, label, without_secrets
from .failures import Carrier
from .retries import Retries, retry_seconds, stall_seconds

S3, GCS, AZURE, HUB, WEB = {"s3", "s3a"}, {"gs", "gcs"}, {"abfs", "abfss", "az"}, {"hf"}, {"http", "https"}

Options = dict[str, Any]


def open_file_system(url: str, options: Mapping[str, Any], *, for_uploads: bool = False) -> Any:
    """Most requests are repeated by `Retries`. An upload's are not, so its client must repeat them."""
    chain = Chain.of(url)
    # The last link of a chain is the one that reaches the network.
    while chain.container:
        chain = Chain.of(chain.container.removeprefix("::"))
    protocol = chain.link.partition("://")[0]
    if adjust := next((adjust for protocols, adjust in _CLIENTS if protocol in protocols), None):
        others = {key: value for key, value in options.items() if key != protocol}
        own = dict(options.get(protocol, {}))
        if chain.link == url:
            options = adjust(own | others, for_uploads)
        else:
            # fsspec itself will send this URL, and must not quote a signed one anew.
            exact = {"encoded": True} if is_http(chain.link) and "?" in chain.link else {}
            options = others | {protocol: adjust(exact | own, for_uploads)}
    try:
        fs = fsspec.core.url_to_fs(url, **options)[0]
    except ValueError as error:
        raise InvalidArgumentsError(f"cannot use {label(url)!r}: {without_secrets(str(error))}") from None
    if protocol in S3 and chain.link == url and not for_uploads:
        fs.retries = 1
    return fs


def layers_of(fs: Any) -> list[Any]:
    """The file system, and then those that it wraps, as a cache does."""
    inner = getattr(fs, "fs", None)
    return [fs, *layers_of(inner)] if isinstance(inner, fsspec.AbstractFileSystem) else [fs]


def protocols_of(fs: Any) -> set[str]:
    # Before fsspec 2025.9, a cache gave the protocol of the store behind it as its own.
    protocol = type(fs).protocol if isinstance(fs, CachingFileSystem) else fs.protocol
    return {protocol} if isinstance(protocol, str) else set(protocol)


def forget_listings(fs: Any) -> None:
    """Makes every client of this kind of store list afresh, since the caller may hold one too."""
    for layer in layers_of(fs):
        for client in [layer, *list(type(layer)._cache.values())]:
            client.invalidate_cache()


def most_requests() -> int:
    """How many may be under way at once. Each holds a socket, and those are a third of the limit at most."""
    if sys.platform == "win32":
        return 256
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 256 if limit == resource.RLIM_INFINITY else max(min(limit // 3, 256), 1)


def _with_defaults(options: Options, key: str, **defaults: Any) -> Options:
    return options | {key: defaults | dict(options.get(key) or {})}


def _stall_timeout() -> Any:
    import aiohttp

    return aiohttp.ClientTimeout(total=None, sock_connect=stall_seconds(), sock_read=stall_seconds())


def _web(options: Options, for_uploads: bool) -> Options:
    options = _with_defaults(
        options,
        "client_kwargs",
        timeout=_stall_timeout(),
        # A redirect often leads to a signed URL.
        requote_redirect_url=False,
        read_bufsize=1 << 20,
    )
    return {"get_client": _web_session} | options


async def _web_session(**keywords: Any) -> Any:
    import aiohttp

    connector = keywords.pop("connector", None) or aiohttp.TCPConnector(limit=most_requests())
    return aiohttp.ClientSession(connector=connector, **keywords)


def _s3(options: Options, for_uploads: bool) -> Options:
    return _with_defaults(
        options,
        "config_kwargs",
        connect_timeout=stall_seconds(),
        read_timeout=stall_seconds(),
        max_pool_connections=most_requests(),
        # With the five rounds that s3fs adds, eight attempts outlast a minute of throttling.
        retries={"total_max_attempts": 8 if for_uploads else 1},
    )


def _azure(options: Options, for_uploads: bool) -> Options:
    return {"connection_timeout": stall_seconds(), "read_timeout": stall_seconds()} | options


def _gcs(options: Options, for_uploads: bool) -> Options:
    import aiohttp

    if "timeout" not in (options.get("session_kwargs") or {}):
        options = {"requests_timeout": _stall_timeout()} | options
    # Before aiohttp 3.12 there are no middlewares, and gcsfs's own retries come first.
    if hasattr(aiohttp, "ClientHandlerType"):
        middleware = _repeat_request if for_uploads else _send_once
        options = _with_defaults(options, "session_kwargs", middlewares=(middleware,))
    return options


async def _send_once(request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    """Takes failures past gcsfs, which would retry them in silence and without heeding `Retry-After`."""
    import aiohttp

    try:
        response = await send(request)
        # gcsfs streams a whole object to a cache's file, and would find nothing left of it.
        if request.url.query.get("alt") != "media" or "Range" in request.headers:
            await response.read()
        if response.status in (408, 429) or response.status >= 500:
            response.raise_for_status()
    except aiohttp.ClientError as error:
        raise Carrier from error
    return response


async def _repeat_request(request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    """Each part of an upload says where it belongs, so it is safe to send it twice."""
    try:
        return await Retries(retry_seconds(), is_known=True).run(
            str(request.url), functools.partial(_send_once, request, send)
        )
    except OSError as error:
        raise Carrier from error


_CLIENTS = [(WEB, _web), (S3, _s3), (GCS, _gcs), (AZURE, _azure)]
