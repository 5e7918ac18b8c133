"""Times tasks fairly."""

import time
from collections.abc import Callable, Sequence
from statistics import median


def milliseconds(tasks: Sequence[Callable[[], object]], seconds: float = 3) -> list[float]:
    """Each task's median time. They take turns, so that other load hits them all alike."""
    times: list[list[float]] = [[] for _ in tasks]
    for task in tasks:
        task()
    end = time.perf_counter() + seconds
    while len(times[0]) < 3 or time.perf_counter() < end:
        for own, task in zip(times, tasks, strict=True):
            start = time.perf_counter()
            task()
            own.append(1000 * (time.perf_counter() - start))
    return list(map(median, times))
