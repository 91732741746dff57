"""Builds a sample's values of the columns that the native module decodes, and nests them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Protocol

from .._features.images import CROPS_KEY
from .._features.schema import ColumnSet, NativeSpec


class Builder(Protocol):
    """Makes one value of decoded features. An error of `batch` has its row as `record`, and no path.

    Builders that are equal must give the same values.
    """

    def record(self, features: dict[str, Any]) -> Any: ...

    def batch(self, columns: dict[str, Any]) -> Any: ...


class Output(NamedTuple):
    """One value of a sample."""

    path: tuple[str, ...]
    """The keys that lead to it."""
    specs: Sequence[NativeSpec]
    builder: Builder | None = None
    """Without one, the value is what its one spec gives."""

    @property
    def name(self) -> str:
        return "/".join(self.path)

    def record(self, features: dict[str, Any]) -> Any:
        return features[self.specs[0].name] if self.builder is None else self.builder.record(features)

    def batch(self, columns: dict[str, Any]) -> Any:
        return columns[self.specs[0].name] if self.builder is None else self.builder.batch(columns)


@dataclass
class Assembler:
    """Puts outputs together as nested dicts.

    Args:
        has_paths: Whether a name with slashes is a path, as in TFDS.
    """

    outputs: Sequence[Output]
    _: KW_ONLY
    has_paths: bool

    def __post_init__(self) -> None:
        self._passes_crops = all(spec.name != CROPS_KEY for spec in specs_of(self.outputs))

    def record(self, features: dict[str, Any]) -> dict[str, Any]:
        return self._nest(features, [output.record(features) for output in self.outputs])

    def batch(self, columns: dict[str, Any]) -> dict[str, Any]:
        return self._nest(columns, [output.batch(columns) for output in self.outputs])

    def _nest(self, flat: dict[str, Any], values: list[Any]) -> dict[str, Any]:
        nested: dict[str, Any] = {}
        for output, value in zip(self.outputs, values, strict=True):
            parent = nested
            for name in output.path[:-1]:
                parent = parent.setdefault(name, {})
            parent[output.path[-1]] = value
        if self._passes_crops and CROPS_KEY in flat:
            nested[CROPS_KEY] = flat[CROPS_KEY]
        return nested


def specs_of(outputs: Sequence[Output]) -> list[NativeSpec]:
    return list({spec.name: spec for output in outputs for spec in output.specs}.values())


def outputs_of(columns: ColumnSet, assembler: Assembler | None) -> Sequence[Output]:
    return assembler.outputs if assembler else [Output((spec.name,), [spec]) for spec in columns.specs]


def assembler_for(outputs: Sequence[Output], *, has_paths: bool) -> Assembler | None:
    """`None` if the native module's dicts are what the outputs make."""
    is_flat = all(output.builder is None and output.path == (output.specs[0].name,) for output in outputs)
    return None if is_flat else Assembler(outputs, has_paths=has_paths)
