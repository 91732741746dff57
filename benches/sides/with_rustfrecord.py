"""`rustfrecord` gives a dict of PyTorch tensors for each record, with every key."""

import importlib
import itertools
from collections.abc import Iterable
from typing import Any

from measure import Task

# It needs PyTorch's libraries to be loaded first.
importlib.import_module("torch")
Reader = importlib.import_module("rustfrecord").Reader


def decode(task: Task) -> Iterable[Any]:
    return itertools.chain.from_iterable(Reader(path, compressed=task.is_gzip) for path in task.paths)


dicts = decode
