"""Makes `Ragged` a JAX pytree in programs that use JAX, without importing it in any others."""

import contextlib
import functools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .ragged import Ragged, fill_of, is_feature_list, unchecked


@functools.cache
def register_with_jax() -> None:
    """Registers now if JAX has been imported, and otherwise once it is. A second call does nothing."""
    if sys.modules.get("jax") is None:
        sys.meta_path.insert(0, _ImportWatcher())
    else:
        _register()


def _register() -> None:
    # This runs inside an import, which must not fail because JAX is a stub or has the class already.
    with contextlib.suppress(ImportError, ValueError):
        from jax.tree_util import register_pytree_node

        register_pytree_node(
            Ragged,
            lambda ragged: ((ragged.values, ragged.offsets), (is_feature_list(ragged), fill_of(ragged))),
            lambda settings, arrays: unchecked(arrays[0], arrays[1], *settings),
        )


class _ImportWatcher:
    """Leaves finding JAX to the finders after it. JAX has no protocol by which a class could offer itself."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "jax":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _RegisteringLoader(spec.loader, self)  # type: ignore[assignment]
        return spec


class _RegisteringLoader:
    """Stands in for JAX's own loader until the module is run."""

    def __init__(self, loader: Any, watcher: _ImportWatcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._watcher in sys.meta_path:
            sys.meta_path.remove(self._watcher)
            _register()
