"""Timing a case beside its peers. Each runs in a new process, whose peak memory is its own."""

import functools
import multiprocessing
import os
import pickle
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

BUDGET = 3  # Seconds of repeats after the first call, and at least one repeat.
MOST_REPEATS = 50
LONG = 30  # A first call of more seconds than this is not repeated.


class Timed(NamedTuple):
    """What a contender returns if it times itself, as one in another language must."""

    seconds: float
    answer: Any

    @classmethod
    def of(cls, job: Callable[..., Any], *inputs: Any) -> "Timed":
        start = time.perf_counter()
        answer = job(*inputs)
        return answer if isinstance(answer, Timed) else cls(time.perf_counter() - start, answer)


class Unavailable(Exception):
    """A peer is not installed."""


def rscript(script: str, folder: Path | str, **environment: str) -> list[float]:
    """The numbers that a script prints, with vegan loaded."""
    found = []
    if shutil.which("Rscript"):
        start = 'if (!suppressMessages(require("vegan", quietly = TRUE))) quit()'
        command = ["Rscript", "-e", start + script]
        found = subprocess.check_output(command, cwd=folder, env=os.environ | environment).split()
    if not found:
        raise Unavailable("it needs Rscript with vegan on the PATH")
    return [*map(float, found)]


def largest_relative(_: tuple, ours: Any, theirs: Any) -> float:
    return float(np.max(abs(np.asarray(theirs) / np.asarray(ours) - 1)))


def relative_to_largest(_: tuple, ours: Any, theirs: Any) -> float:
    return float(abs(np.asarray(theirs) - ours).max() / abs(ours).max())


def repeated(table: np.ndarray, times: int, axis: int) -> np.ndarray:
    """A larger table like a real one: copies of it, all but the first with noise of their own."""
    rng = np.random.default_rng(0)
    copies = [table + table.std() / 3 * rng.normal(size=table.shape) for _ in range(times - 1)]
    return np.concatenate([table, *copies], axis)


class Case(NamedTuple):
    """Contenders take the data and return NumPy arrays. They import their own libraries."""

    title: str
    data: Callable[[], tuple]
    ours: Callable[..., Any]
    peers: Mapping[str, Callable[..., Any]]
    flops: float | None = None  # The least that the method needs, in products of real numbers.
    difference: Callable[[tuple, Any, Any], float] = largest_relative
    tolerance: float = 1e-8


class Run(NamedTuple):
    seconds: float  # the best
    first: float  # with importing and compiling
    gigabytes: float
    answer: Any


def measure(contender: Callable[..., Any], data: tuple, patience: float = LONG) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        # Through a pipe, the data would be in memory twice.
        with open(path := Path(folder, "data"), "wb") as file:
            pickle.dump(data, file, protocol=5)
        return alone(_measure_on_file, contender, path, patience)


def _measure_on_file(contender: Callable[..., Any], path: Path, patience: float) -> Run:
    with open(path, "rb") as file:
        return _measure(contender, pickle.load(file), patience)


def alone(function: Callable[..., T], *args: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *args).result()


def _measure(contender: Callable[..., Any], inputs: tuple, patience: float = LONG) -> Run:
    once = functools.partial(Timed.of, contender, *inputs)
    first, answer = once()
    peak, times = _peak_gigabytes(), [first if first > patience else once().seconds]
    while sum(times) < BUDGET and len(times) < MOST_REPEATS:
        times.append(once().seconds)
    return Run(min(first, *times), first, peak, answer)


def _peak_gigabytes() -> float:
    """Of the host, in this process or in one that it ran."""
    own, run = (
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    if sys.platform != "linux":
        return max(own, run) / 1e9
    # There a process's own figure starts from its parent's.
    own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return max(own, run) * 1024 / 1e9


def matmul_rate() -> tuple[float, str]:
    """Floating-point operations a second, in float64 products on JAX's device, and its name."""
    import jax

    jax.config.update("jax_enable_x64", True)
    device = jax.devices()[0]
    size = 2048 if device.platform == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size))
    products = [lambda: (matrix @ matrix).block_until_ready()]
    if device.platform == "cpu":  # NumPy's BLAS may be the better measure of the processor.
        left, right = np.array(matrix), np.array(matrix)
        products.append(lambda: left @ right)
    seconds = min(_measure(product, ()).seconds for product in products)
    return 2 * size**3 / seconds, device.device_kind


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")
