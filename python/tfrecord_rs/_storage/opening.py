"""Finds the store that a name belongs to. The code for remote stores is imported when a URL turns up."""

import importlib.util
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeGuard

from .stores import LOCAL, Store
from .urls import Chain, is_url

if TYPE_CHECKING:
    from .remote.store import RemoteStore


def is_remote(store: Store) -> TypeGuard["RemoteStore"]:
    return store.is_remote


def remote_store(url: str, options: Mapping[str, Any]) -> "RemoteStore":
    if importlib.util.find_spec("fsspec") is None:
        raise ImportError("URLs need fsspec: install tfrecord_rs[remote]")
    from .remote.store import RemoteStore

    return RemoteStore(url, options)


def store_of(name: str, options: Mapping[str, Any] | None) -> Store:
    return remote_store(name, options or {}) if is_url(name) else LOCAL


def stores_of(names: list[str], options: Mapping[str, Any]) -> dict[str, Store]:
    """The store of each of `names`. The URLs of one host or archive share theirs."""
    by_root: dict[str, list[str]] = {}
    for url in filter(is_url, names):
        by_root.setdefault(Chain.of(url).root, []).append(url)
    stores: dict[str, Store] = dict.fromkeys(names, LOCAL)
    for urls in by_root.values():
        store = remote_store(urls[0], options)
        stores |= dict.fromkeys(urls, store)
        if len(urls) > 1:
            store.look_up(urls)
    return stores
