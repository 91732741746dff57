"""Makes pickles name a class by its public path, which stays when private modules move."""

import copyreg
import functools
import importlib
from collections.abc import Iterable, Mapping
from typing import Any


def pickle_by_public_name(module: str, names: Iterable[str], namespace: Mapping[str, Any]) -> None:
    """For each of the public `names` of `module` that is a class in `namespace`."""
    for name in names:
        if isinstance(namespace.get(name), type):
            copyreg.pickle(namespace[name], functools.partial(_reduce, module, name))


def _reduce(module: str, name: str, value: Any) -> Any:
    make, arguments, *rest = value.__reduce_ex__(2)
    # Any callable other than the class itself is `__newobj__`, whose first argument is the class.
    return _restore, (module, name, *arguments[make is not type(value) :]), *rest


def _restore(module: str, name: str, *arguments: object) -> Any:
    kind = getattr(importlib.import_module(module), name)
    return kind.__new__(kind, *arguments)


# Stored pickles look for it there.
_restore.__module__ = "tfrecord_rs"
