"""Running a long map in chunks, with progress on a terminal."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from tqdm import tqdm

from jaxra._core.trees import is_traced

T = TypeVar("T")

CHUNK_BYTES = 2**25  # Large enough to hide the overhead of a call, and small enough for a cache.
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
        n_chunks = -(-count // limit)
        length = -(-count // n_chunks)
        indices = np.minimum(np.arange(n_chunks * length), count - 1).reshape(n_chunks, length)
        if n_chunks == 1:
            return function(indices[0], count)
        if self._traced:
            stacked = lax.map(jax.checkpoint(lambda each: function(each, length)), indices)
            return _merge(stacked, count, axis)
        parts = [function(each, min(length, count - each[0])) for each in indices]
        return _merge(jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts), count, axis)

    def done(self, result: T, units: int) -> T:
        """Count finished work. Waiting for it keeps queued chunks from piling up in memory."""
        if not self._traced:
            jax.block_until_ready(result)
            self._bar.update(units)
        return result


@functools.partial(jax.jit, static_argnums=(1, 2))
def _merge(stacked: T, count: int, axis: int) -> T:
    def merge(leaf: Array) -> Array:
        merged = lax.collapse(jnp.moveaxis(leaf, 0, axis), axis, axis + 2)
        return lax.slice_in_dim(merged, 0, count, axis=axis)

    return jax.tree.map(merge, stacked)
