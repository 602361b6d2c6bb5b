"""Running a long map in chunks, with progress on a terminal."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from tqdm import tqdm

from jaxra._core import checks
from jaxra._core.trees import is_traced

T = TypeVar("T")

CHUNK_BYTES = 2**25  # Large enough to hide the overhead of a call, and small enough for a cache.
MOST_STACKED = 64  # A program with thousands of arguments is slow to compile.
QUIET_SECONDS = 1  # A job that ends sooner shows no progress bar.


class Chunks:
    """Maps over the parts of one job, which has `total` units of work.

    On concrete inputs the loop runs in Python, where it can show progress and be interrupted.
    Under a transformation it is compiled, and reverse mode recomputes each chunk, so that
    memory stays bounded there too.
    """

    def __init__(self, inputs: Any, total: int, unit: str, progress: bool | None) -> None:
        # Under jit even a new constant is traced.
        self._traced = is_traced((inputs, jnp.zeros(())))
        disable = self._traced or (None if progress is None else not progress)
        self._bar = tqdm(
            total=total, unit=unit, disable=disable, delay=0 if progress else QUIET_SECONDS
        )

    def __enter__(self) -> "Chunks":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def map(self, function: Callable[[Any, int], T], count: int, limit: int, axis: int = 0) -> T:
        """Join `function(indices, size)` along `axis`, for chunks of range(count).

        All chunks have one length, at most `limit`, so one compiled program serves them. Only
        the first `size` indices are wanted; the others repeat the last.
        """
        indices = np.minimum(_places(count, limit), count - 1)
        n_chunks, length = indices.shape
        if n_chunks == 1:
            return function(indices[0], count)
        if self._traced:
            stacked = lax.map(jax.checkpoint(lambda each: function(each, length)), indices)
            return _merge(stacked, count, axis)
        parts = [function(each, min(length, count - each[0])) for each in indices]
        return _merge(jax.tree.map(_stack, *parts), count, axis)

    def sum(self, function: Callable[[Any], T], count: int, limit: int) -> T:
        """Add up `function(indices)` along its first axis, holding one chunk of it at a time."""

        def add(total: T | None, places: Any) -> T:
            return _add(total, function(jnp.minimum(places, count - 1)), places < count)

        places = _places(count, limit)
        if self._traced:
            total = jax.tree.map(jnp.zeros_like, jax.eval_shape(add, None, places[0]))
            return lax.scan(jax.checkpoint(lambda *both: (add(*both), None)), total, places)[0]
        total = None
        for each in places:
            total = self.done(add(total, each), int((each < count).sum()))
        return total

    def repeat(self, step: Callable[[Any, T], T], state: T, count: int) -> T:
        """Apply `step(i, state)` for i in range(count). Each is one unit of work."""
        if self._traced:
            return lax.fori_loop(0, count, step, state)
        for i in range(count):
            state = self.done(step(i, state), 1)
        return state

    def done(self, result: T, units: int) -> T:
        """Count finished work. Waiting for it keeps queued chunks from piling up in memory."""
        if not self._traced:
            jax.block_until_ready(result)
            self._bar.update(units)
        return result


def chunk_length(chunk_size: int | None, bytes_each: int) -> int:
    """How many units of work to run at once: the user's choice, or what fits."""
    if chunk_size is None:
        return max(1, CHUNK_BYTES // bytes_each)
    return checks.count("chunk_size", chunk_size)


def _places(count: int, limit: int) -> np.ndarray:
    """range(count), and a little past it, in rows of equal length."""
    n_chunks = -(-count // limit)
    return np.arange(n_chunks * -(-count // n_chunks)).reshape(n_chunks, -1)


def _stack(*leaves: Array) -> Array:
    return jnp.asarray(np.stack(leaves)) if len(leaves) > MOST_STACKED else jnp.stack(leaves)


@jax.jit
def _add(total: T | None, parts: T, wanted: Array) -> T:
    def masked_sum(leaf: Array) -> Array:
        return leaf.sum(0, where=jnp.expand_dims(wanted, range(1, leaf.ndim)))

    sums = jax.tree.map(masked_sum, parts)
    return sums if total is None else jax.tree.map(jnp.add, total, sums)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _merge(stacked: T, count: int, axis: int) -> T:
    def merge(leaf: Array) -> Array:
        merged = lax.collapse(jnp.moveaxis(leaf, 0, axis), axis, axis + 2)
        return lax.slice_in_dim(merged, 0, count, axis=axis)

    return jax.tree.map(merge, stacked)
