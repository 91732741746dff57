"""The datasets of a mix, and their weights."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from ..._errors import InvalidArgumentsError
from ..._storage.sources import OpenedData
from ..._wording import plural
from ..dataset import Dataset

# Weights become integers that add up to about this, so that the order involves no rounding.
_SCALE = 1 << 40


class Mix(OpenedData):
    """An endless source for `Loader` and `BatchDataset` that draws on several datasets by weight.

    Each dataset is read over and over. One pass over it has each of its samples once, in a fresh order. On
    every rank and worker, the count of each dataset's samples stays within two of its exact share.

    Args:
        datasets: The datasets to mix. They may differ in features, compression and location. After their own
            maps, they must agree in keys, dtypes and shapes.
        weights: Each dataset's share of the samples. The weights need not add up to 1, and are equal by
            default. A weight of 0 leaves a dataset out.

    Examples:
        >>> for name in ("web", "code"):
        ...     with tfr.RecordWriter(name) as writer:
        ...         writer.write(name.encode())
        >>> mix = tfr.Mix([tfr.Dataset("web"), tfr.Dataset("code")], weights=[3, 1])
        >>> sorted(next(iter(tfr.Loader(mix, batch_size=4))))
        [b'code', b'web', b'web', b'web']
    """

    def __init__(self, datasets: Iterable[Dataset], weights: Iterable[float] | None = None) -> None:
        self._datasets = _listed("datasets", datasets)
        for number, dataset in enumerate(self._datasets):
            if not isinstance(dataset, Dataset):
                raise InvalidArgumentsError(
                    f"a Mix takes Dataset objects, but number {number} is a {type(dataset).__name__}",
                    hint="open each source with Dataset or tfds.load, and list them all in one Mix",
                )
        if not self._datasets:
            raise InvalidArgumentsError("a Mix needs at least one dataset")
        given = [1] * len(self._datasets) if weights is None else _listed("weights", weights)
        if len(given) != len(self._datasets):
            raise InvalidArgumentsError(
                f"the Mix has {plural(len(given), 'weight')} for {plural(len(self._datasets), 'dataset')}"
            )
        self._weights = _scaled(given)
        for number, _, dataset in weighted_datasets(self):
            if not len(dataset):
                raise InvalidArgumentsError(
                    f"dataset {number} of the Mix is empty", hint="leave it out, or give it the weight 0"
                )

    def __repr__(self) -> str:
        shares = ", ".join(f"{weight / _SCALE:.3g}" for weight in self._weights)
        return f"<Mix datasets={len(self._datasets)} weights=[{shares}]>"


def weighted_datasets(mix: Mix) -> list[tuple[int, int, Dataset]]:
    """Each dataset that is drawn on, after its number and its weight."""
    entries = enumerate(zip(mix._weights, mix._datasets, strict=True))
    return [(number, weight, dataset) for number, (weight, dataset) in entries if weight]


def _listed(name: str, values: Any) -> list[Any]:
    # A set has no order, and a dataset or a dict would be gone through for other things than these.
    if not isinstance(values, Iterable) or isinstance(values, str | set | frozenset | Mapping | Dataset):
        raise InvalidArgumentsError(f"{name} must be a list, not a {type(values).__name__}")
    return list(values)


def _scaled(weights: list[Any]) -> list[int]:
    from fractions import Fraction  # It takes a few milliseconds to import.

    for weight in weights:
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise InvalidArgumentsError(f"a weight must be a finite number of at least 0, not {weight!r}")
    exact = [Fraction(float(weight)) for weight in weights]
    if not any(exact):
        raise InvalidArgumentsError("at least one weight must be more than 0")
    total = sum(exact)
    return [max(round(weight * _SCALE / total), 1) if weight else 0 for weight in exact]
