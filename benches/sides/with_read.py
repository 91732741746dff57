"""The limit: `read()` alone on each core, which looks at no byte."""

import os
from concurrent.futures import ThreadPoolExecutor

from measure import Task


def verify(task: Task) -> list[int]:
    def drain(path: str) -> None:
        buffer = bytearray(1 << 19)
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(drain, task.paths))
    return [task.records]
