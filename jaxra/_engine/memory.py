"""Making room for arrays, and refusing one that cannot fit before any of it is computed."""

import functools
import math
import os
from typing import Any

import jax
import numpy as np

ALIGNMENT = 64  # bytes


@functools.cache
def capacity() -> float:
    """The bytes that the default device has. For a CPU that is the machine's memory."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    return (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else math.inf
    )


class Allocation(np.ndarray):
    """Marks the memory that `aligned` gives out."""


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that no user holds, and that JAX can use on a CPU without copying it."""
    spare = Allocation(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % ALIGNMENT)


def aligned_like(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The same, with its axes in memory as this array's are, so that a copy transposes nothing."""
    order = np.argsort(-np.abs(array.strides), stable=True)
    return aligned(tuple(shape[axis] for axis in order), array.dtype).transpose(np.argsort(order))


def aligned_copy(array: np.ndarray) -> np.ndarray:
    copy = aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def is_own(array: np.ndarray) -> bool:
    """Whether it is most of some memory from `aligned`. A small part would keep the rest alive."""
    base: Any = array
    while type(base) is np.ndarray:
        base = base.base
    return type(base) is Allocation and 2 * array.nbytes > base.nbytes


def size_of(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def require(size: float, what: str, remedy: str) -> None:
    if size > capacity():
        raise ValueError(
            f"{what} would take {size / 1e9:,.1f} GB, and the device has "
            f"{capacity() / 1e9:,.1f} GB. {remedy}"
        )
