"""Running a long map in chunks, on all devices, with progress on a terminal."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from jaxra._core import checks
from jaxra._engine import memory, on_numpy, ops, program, xp
from jaxra._engine.devices import Devices, Task
from jaxra._engine.trees import is_transformed

T = TypeVar("T")

CHUNK_BYTES = 2**25  # Large enough to hide the overhead of a call, and small enough for a cache.
ACCELERATOR_SHARE = 1 / 32  # of its memory, for a chunk. Small ones would leave it idle.
FEWER = "Ask for fewer at a time."
MOST_STACKED = 64  # A program with thousands of arguments is slow to compile.
QUIET_SECONDS = 1  # A job that ends sooner shows no progress bar.


class Chunks:
    """Maps over the parts of one job, which has `total` units of work.

    On concrete inputs the loop runs in Python, where it can show progress and be interrupted.
    Under a transformation it is compiled, and reverse mode recomputes each chunk, so that
    memory stays bounded there too.
    """

    def __init__(self, inputs: Any, total: int, unit: str, progress: bool | None) -> None:
        self.traced = is_transformed(inputs)
        self._devices = Devices.for_work_on(inputs)
        disable = self.traced or (None if progress is None else not progress)
        self._bar = tqdm(
            total=total, unit=unit, disable=disable, delay=0 if progress else QUIET_SECONDS
        )

    def __enter__(self) -> "Chunks":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def map(
        self,
        function: Callable[[Any, int], T],
        count: int,
        limit: int,
        axis: int = 0,
        width: int = 1,
    ) -> T:
        """Join `function(indices, size)` along `axis`, for chunks of range(count).

        All chunks have one length, so one compiled program serves them: `width` equal runs of at
        most `limit`. Only the first `size` indices are wanted; the others repeat the last.
        """
        indices = np.minimum(_places(count, limit, width), count - 1)
        n_chunks, length = indices.shape
        if indices.shape == (1, count):
            return function(indices[0], count)
        if self.traced:
            # Unlike a closure, a task is recognised again, and is not compiled for each `grad`.
            scan = _compiled_scan if isinstance(function, Task) else _scan
            return _merge(scan(function, indices), count, axis)
        parts: list[T] = []
        for number, each in enumerate(indices):
            parts.append(function(each, max(0, min(length, count - number * length))))
            if not number:
                memory.require(memory.size_of(parts) * n_chunks, "The results", FEWER)
        return _merge(jax.tree.map(_stack, *parts), count, axis)

    def share(self, task: Task, count: int, limit: int, axis: int = 0, units: int = 1) -> Any:
        """The same for `task(indices)`, with a chunk on each device. Each is `units` of work."""
        run, width = self._runner(task, count, axis)

        def counted(indices: Any, size: int) -> Any:
            return self.done(run(indices), units * size)

        function = Task(_uncounted, (), (run,)) if self.traced else counted
        return self.map(function, count, limit, axis, width)

    def sum(self, task: Task, count: int, limit: int) -> Any:
        """Add up `task(indices)` along its first axis, holding one chunk of it on each device."""
        run, width = self._runner(Task(_masked_sum, (), (task, count)), count, 0)
        places = _places(count, limit, width)

        def add(total: Any, places: Any) -> Any:
            return _add(total, run(places))

        if self.traced:
            total = jax.tree.map(xp.zeros_like, jax.eval_shape(add, None, places[0]))
            return ops.scan_with_rules(lambda *both: (add(*both), None), total, places)[0]
        total = None
        for each in places:
            total = self.done(add(total, each), int((each < count).sum()))
        return total

    def is_shared(self, count: int) -> bool:
        """Whether there are several devices, and this many indices give each some work."""
        return self._devices is not None and count >= self._devices.mesh.size

    def _runner(self, task: Task, count: int, axis: int) -> tuple[Task, int]:
        if self._devices is None or not self.is_shared(count):
            return task, 1
        return Task(Devices.map, (self._devices, axis), (task,)), self._devices.mesh.size

    def repeat(self, step: Callable[[Any, T], T], state: T, count: int) -> T:
        """Apply `step(i, state)` for i in range(count). Each is one unit of work."""
        if self.traced:
            return ops.fori_loop(0, count, step, state)
        for i in range(count):
            state = self.done(step(i, state), 1)
        return state

    def done(self, result: T, units: int) -> T:
        """Count finished work. Waiting for it keeps queued chunks from piling up in memory."""
        if not self.traced:
            jax.block_until_ready(result)
            self._bar.update(units)
        return result


def chunk_length(chunk_size: int | None, bytes_each: int, shared: int = 0) -> int:
    """How many units of work to run at once: the user's choice, or what fits.

    Where every chunk reads the same `shared` bytes, it must be large enough to repay that.
    """
    if chunk_size is None:
        return max(1, max(chunk_bytes(), shared) // bytes_each)
    return checks.count("chunk_size", chunk_size)


def chunk_bytes() -> int:
    on_cpu = on_numpy() or jax.default_backend() == "cpu"
    return CHUNK_BYTES if on_cpu else int(ACCELERATOR_SHARE * memory.capacity())


def _places(count: int, limit: int, width: int) -> np.ndarray:
    """range(count), and a little past it, in equal rows whose length divides by `width`."""
    memory.require(8 * count, f"{count:,} results", FEWER)
    rows = -(-count // (limit * width))
    return np.arange(rows * width * -(-count // (rows * width))).reshape(rows, -1)


def _scan(function: Callable[[Any, int], T], indices: Any) -> T:
    return ops.map_with_rules(lambda each: function(each, len(each)), indices)


_compiled_scan = program()(_scan)


def _uncounted(task: Task, indices: Any, _: int) -> Any:
    return task(indices)


def _stack(*leaves: Array) -> Array:
    return xp.asarray(np.stack(leaves)) if len(leaves) > MOST_STACKED else xp.stack(leaves)


def _masked_sum(task: Task, count: Any, places: Any) -> Any:
    return _sum_where(task(xp.minimum(places, count - 1)), places < count)


@program()
def _sum_where(parts: T, wanted: Array) -> T:
    def masked_sum(leaf: Array) -> Array:
        return xp.where(wanted.reshape(-1, *[1] * (leaf.ndim - 1)), leaf, 0).sum(0, keepdims=True)

    return jax.tree.map(masked_sum, parts)


@program()
def _add(total: T | None, parts: T) -> T:
    sums = jax.tree.map(lambda leaf: leaf.sum(0), parts)
    return sums if total is None else jax.tree.map(xp.add, total, sums)


@program(1, 2)
def _merge(stacked: T, count: int, axis: int) -> T:
    def merge(leaf: Array) -> Array:
        before, (length, *after) = leaf.shape[1 : axis + 1], leaf.shape[axis + 1 :]
        merged = xp.moveaxis(leaf, 0, axis).reshape(*before, len(leaf) * length, *after)
        return ops.take(merged, slice(count), axis)

    return jax.tree.map(merge, stacked)
