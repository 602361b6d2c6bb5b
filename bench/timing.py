"""What the benchmarks share."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def best_of(runs: int, run: Callable[..., T], *args: object) -> tuple[float, T]:
    """The least time that a call took, and its result."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = run(*args)
        times.append(time.perf_counter() - start)
    return min(times), result
