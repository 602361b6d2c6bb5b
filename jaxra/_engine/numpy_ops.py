"""`ops` on NumPy. `jax_ops` says what they mean.

Control flow is Python's. Where a batch disagrees, both ways run and each element takes its own.
"""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from jaxra._engine import lapack, memory, threefry
from jaxra._engine.batched import (
    DEPTH,
    LARGE,
    NARROW,
    Batched,
    batch_of,
    elementwise,
    looped,
    spread,
    vmap,
)

lu_solver, solve_triangular = lapack.lu_solver, lapack.solve_triangular
svd, svdvals, svd_by_qr = lapack.svd, lapack.svdvals, lapack.svd_by_qr
key, random = threefry.packed, threefry

BLOCK_ENTRIES, CACHED_ENTRIES = 2**18, 2**15
NEGLIGIBLE_SIDE = 0  # Each call costs time, and the full route makes many.
# OpenBLAS's threads go on spinning after a product, and take cores from any compiled step after it.
UNTHREADED = 2**14
HAS_SYRK = True
UNROLLED = 0  # Nothing is fused, so each step that is written out would be another call.


def _same(value: Any) -> Any:
    return value


stop_gradient = detached = _same
one_at_a_time = looped


def optimization_barrier(a: Any) -> Any:
    """Laid out in order, where a transposed view would slow all that reads it."""
    return elementwise(np.ascontiguousarray, a) if type(a) is Batched else np.ascontiguousarray(a)


def with_rules(function: Any) -> Callable:
    return function.fun


def for_derivatives(_: Callable, like: Any) -> Any:
    if isinstance(like, tuple):
        return jax.tree.map(functools.partial(for_derivatives, _), like)
    return np.zeros(like.shape, like.dtype)


def custom_linear_solve(apply: Callable, b: Any, solve: Callable, *_: Any, **__: Any) -> Any:
    return solve(apply, b)


def custom_root(residual: Callable, guess: Any, solve: Callable, _: Callable) -> Any:
    return solve(residual, guess)


def platform_dependent(*args: Any, default: Callable, **branches: Callable) -> Any:
    return branches.get("cpu", default)(*args)


def surely(flags: Any) -> bool:
    values = flags.value if type(flags) is Batched else flags
    return bool(values.all() if type(values) is np.ndarray else values)


def _select(flag: Any, first: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: a if a is b else np.where(flag, a, b), first, otherwise)


def cond(flag: Any, if_true: Callable, if_false: Callable, *operands: Any) -> Any:
    if surely(flag):
        return if_true(*operands)
    if surely(np.logical_not(flag)):
        return if_false(*operands)
    return _select(flag, if_true(*operands), if_false(*operands))


def switch(index: Any, branches: Sequence[Callable], *operands: Any) -> Any:
    first, *rest = branches
    later = functools.partial(switch, index - 1, rest)
    return cond(index <= 0, first, later, *operands) if rest else first(*operands)


def while_loop(unfinished: Callable, step: Callable, state: Any) -> Any:
    while not surely(np.logical_not(going := unfinished(state))):
        state = step(state) if surely(going) else _select(going, step(state), state)
    return state


def fori_loop(start: int, stop: int, step: Callable, state: Any) -> Any:
    for i in range(start, stop):
        state = step(i, state)
    return state


def scan(step: Callable, state: Any, inputs: Any) -> tuple[Any, Any]:
    leaves, structure = jax.tree.flatten(inputs)
    outputs = []
    for each in zip(*leaves, strict=True):
        state, output = step(state, jax.tree.unflatten(structure, each))
        outputs.append(output)
    return state, jax.tree.map(lambda *parts: np.stack(parts), *outputs) if outputs else None


def map(function: Callable, inputs: Any, *, batch_size: int | None = None) -> Any:
    if batch_size is None:
        return scan(lambda _, each: (None, function(each)), None, inputs)[1]
    leaves, structure = jax.tree.flatten(inputs)
    length = len(leaves[0])
    parts = (
        vmap(function)(jax.tree.unflatten(structure, [leaf[k : k + batch_size] for leaf in leaves]))
        for k in range(0, length, batch_size)
    )
    return joined(parts, length)


scan_with_rules, map_with_rules = scan, map


def joined(parts: Iterable[Any], length: int, axis: int = 0) -> Any:
    """Each part goes to its place while it is in the cache, and is then dropped."""
    first = next(parts := iter(parts))
    leaves, structure = jax.tree.flatten(first)
    if leaves[0].shape[axis] == length:
        return first
    if DEPTH.get():
        return jax.tree.map(lambda *each: np.concatenate(each, axis), first, *parts)
    wholes = [
        memory.aligned_like(a, (*a.shape[:axis], length, *a.shape[axis + 1 :])) for a in leaves
    ]
    start = 0
    for part in itertools.chain([first], parts):
        for whole, leaf in zip(wholes, jax.tree.leaves(part), strict=True):
            whole.swapaxes(0, axis)[start : start + leaf.shape[axis]] = leaf.swapaxes(0, axis)
        start += leaf.shape[axis]
    return jax.tree.unflatten(structure, wholes)


def _located(index: Any, batch: tuple[int, ...]) -> tuple:
    """Where a batch of indices points, in an array whose batch axes are shown."""
    places = spread(index, batch)
    trailing = range(places.ndim - 1, index.ndim - 1, -1)
    return *(
        np.arange(n).reshape(-1, *[1] * k) for n, k in zip(batch, trailing, strict=True)
    ), places


def take(a: Any, index: Any, axis: int = 0) -> Any:
    axis %= a.ndim
    if type(index) is not Batched:
        return a[(slice(None),) * axis + (index,)]
    rows = np.moveaxis(a, axis, 0) if axis else a
    if type(a) is Batched:
        batch = batch_of((a, index))
        found: Any = Batched(spread(rows, batch)[_located(index, batch)], len(batch))
    else:
        # `take` is the faster, but would first copy the whole of a strided view.
        picked = rows.take(index.value, axis=0) if rows.flags.c_contiguous else rows[index.value]
        found = Batched(picked, index.depth)
    for k in reversed(range(index.ndim) if axis else ()):
        found = np.moveaxis(found, k, axis + k)
    return found


def put(a: Any, index: Any, values: Any, axis: int = 0) -> Any:
    """A batch of indices must be along the first axis."""
    batch = batch_of((a, index, values))
    changed = np.array(spread(a, batch))
    if type(index) is Batched:
        place = _located(index, batch)
    else:
        place = (slice(None),) * (len(batch) + axis % a.ndim) + (index,)
    if type(values) is Batched:
        values = np.broadcast_to(values, changed[place].shape[len(batch) :]).value  # type: ignore[attr-defined]
    changed[place] = values
    return Batched(changed, len(batch)) if batch else changed


def dynamic_slice(a: Any, start: Any, slice_size: int, axis: int = 0) -> Any:
    if type(start) is not Batched:
        return take(a, slice(start, start + slice_size), axis)
    windows = np.lib.stride_tricks.sliding_window_view(a, slice_size, axis=axis)
    return np.moveaxis(take(windows, start, axis), -1, axis)


def squares(a: Any, axis: int) -> Any:
    """With no array of the squares."""
    if type(a) is Batched:
        return Batched(squares(a.value, axis % a.ndim - a.ndim), a.depth)
    rows = a.swapaxes(axis, -1) if a.ndim < 3 else np.moveaxis(a, axis, -1)
    if rows.strides[-1] == rows.itemsize and (rows.shape[-1] > NARROW or rows.size < LARGE):
        return np.vecdot(rows, rows).real
    parts = (rows.real, rows.imag) if a.dtype.kind == "c" else (rows,)
    return functools.reduce(np.add, (np.einsum("...i,...i->...", part, part) for part in parts))


def column_sums(table: Any) -> Any:
    """A product, which BLAS shares among the cores."""
    return np.ones(len(table), table.dtype) @ table


def shifted(table: Any, shift: Any, scale: Any, *, overwrite: bool = False) -> Any:
    """In the table's own layout, and a cache's worth at a time."""
    if Batched in (type(table), type(shift)) or table.size < CACHED_ENTRIES:
        return (table - shift[None, :]) * scale
    out = table if overwrite else memory.aligned_like(table, table.shape)
    arrays = table, np.broadcast_to(shift, table.shape), out
    source, shifts, target = (a if out.flags.c_contiguous else a.T for a in arrays)
    length = max(1, CACHED_ENTRIES // source.shape[1])
    for start in range(0, len(source), length):
        rows = slice(start, start + length)
        np.subtract(source[rows], shifts[rows], out=target[rows])
        if scale != 1:
            target[rows] *= scale
    return out


def room(rows: int, columns: int, dtype: Any) -> np.ndarray:
    """The start of memory in which each column is in one piece."""
    return np.empty((columns, rows), dtype)[:0].T


def extend(a: Any, start: int, columns: Any) -> Any:
    """In the rest of the memory that `room` gave out."""
    if Batched in (type(a), type(columns)):
        return np.concatenate([a.T, columns.T]).T
    a.base[start : start + columns.shape[1]] = columns.T
    return a.base[: start + columns.shape[1]].T


def thin_product(a: Any, b: Any) -> Any:
    """With each column in one piece. NumPy is slow along rows as short as these."""
    if type(a) is np.ndarray is type(b) and a.shape[1] > 32 * b.shape[1]:
        return np.asfortranarray(a @ b)  # BLAS is faster this way round, and the copy is small.
    return (b.T @ a.T).T


def complex(real: Any, imaginary: Any) -> Any:
    return real + 1j * imaginary


def rsqrt(a: Any) -> Any:
    return 1 / np.sqrt(a)


def sigmoid(a: Any) -> Any:
    return 1 / (1 + np.exp(-a))


def ndtri(probability: Any) -> Any:
    return np.asarray(statistics.NormalDist().inv_cdf(probability), probability.dtype)


cummax = looped(np.maximum.accumulate)


def block_diag(first: Any, second: Any) -> Any:
    dtype = np.result_type(first.dtype, second.dtype)
    top = [first, np.zeros((len(first), second.shape[1]), dtype)]
    bottom = [np.zeros((len(second), first.shape[1]), dtype), second]
    return np.concatenate([np.concatenate(row, axis=1) for row in (top, bottom)])


@looped
def assignment(cost: np.ndarray) -> np.ndarray:
    cheapest = cost.argmin(1)
    if len(set(cheapest.tolist())) == len(cost):
        return cheapest
    from scipy.optimize import linear_sum_assignment  # It takes longer to import than most calls.

    return linear_sum_assignment(cost)[1]
