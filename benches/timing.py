"""Times several ways to do one job, in one process."""

import itertools
import time
from collections.abc import Callable, Mapping


def best_rates(sides: Mapping[str, Callable[[], int]], records: int, rounds: int = 7) -> dict[str, float]:
    """Records a second. The sides take turns, and each must say that it handled all the records."""
    rates = dict.fromkeys(sides, 0.0)
    for _, (name, side) in itertools.product(range(rounds), sides.items()):
        start = time.perf_counter()
        handled = side()
        rates[name] = max(rates[name], records / (time.perf_counter() - start))
        assert handled == records, name
    return rates
