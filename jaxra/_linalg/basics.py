"""Small operations that stay finite, derivatives included, where their input is zero."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxra._engine import ops, xp
from jaxra._engine.trees import is_traced

T = TypeVar("T")

SHORT = 8  # Along an axis this short, calling a library costs more than the arithmetic.


limits_of = functools.cache(jnp.finfo)


def fall_back(result: T, failed: Array, again: Callable[[Array], T]) -> T:
    """`again(True)` in place of a result that failed. Under vmap a cond would always run it.

    `again` must multiply its input by the flag, or XLA moves it out of the loop and always runs it.
    """
    if not is_traced(failed):  # `again` may then read from the host.
        return again(xp.array(True)) if failed else result
    state = result, failed
    return ops.while_loop(lambda s: s[1], lambda s: (again(s[1]), xp.array(False)), state)[0]


def epsilon(a: Array) -> float:
    return float(limits_of(a.dtype).eps)


def is_moderate(size: Any, dtype: Any) -> Any:
    """Whether numbers of about this size can be squared, and the squares used, with no care."""
    limits = limits_of(dtype)
    return (size > limits.tiny**0.25) & (size < limits.max**0.25)


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def abs2(a: Array) -> Array:
    return a.real**2 + a.imag**2 if xp.iscomplexobj(a) else a**2


def reciprocal(a: Array) -> Array:
    """1 / a, and zero where a is zero."""
    live = a != 0
    return 1 / a if ops.surely(live) else xp.where(live, 1 / xp.where(live, a, 1), 0)


def root(a: Array) -> Array:
    """√a, with zero slope at zero."""
    live = a != 0
    return xp.sqrt(a) if ops.surely(live) else xp.where(live, xp.sqrt(xp.where(live, a, 1)), 0)


def angle(a: Array) -> Array:
    """The argument of a, which is zero, with zero slope, at zero."""
    return xp.angle(xp.where(a == 0, 1, a))


def short_sum(a: Array, axis: int) -> Array:
    """a.sum(axis). A short sum is written out, so that it fuses with its neighbours."""
    if a.shape[axis] > ops.UNROLLED:
        return a.sum(axis)
    return functools.reduce(xp.add, xp.unstack(a, axis=axis))


def sum_of_squares(a: Array, axis: int) -> Array:
    """Right wherever the sum has room, though XLA flushes subnormal squares to zero."""
    sums, limits = ops.squares(a, axis), limits_of(a.dtype)
    is_small = (sums < limits.tiny / limits.eps**2) & (sums > 0)
    up = float(limits.eps) ** -2

    def rescaled() -> Array:
        small = xp.where(xp.expand_dims(is_small, axis), a, 0)
        return xp.where(is_small, ops.squares(small * up, axis) / up**2, sums)

    return ops.cond(is_small.any(), rescaled, lambda: sums)


def norm(a: Array, axis: int) -> Array:
    return root(ops.squares(a, axis))


def unit_columns(a: Array) -> Array:
    return a * reciprocal(norm(a, 0))[None, :]


def keep_columns(a: Array, keep: Array) -> Array:
    return a if ops.surely(keep) else xp.where(keep[None, :], a, 0)


def keep_rows(a: Array, keep: Array) -> Array:
    return a if ops.surely(keep) else xp.where(keep[:, None], a, 0)


def pad_columns(a: Array, count: int) -> Array:
    """Append zeros to the last axis until it has `count` entries."""
    return xp.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, count - a.shape[-1])])


def outside(basis: Array, a: Array, passes: int = 2) -> Array:
    """The part of a's columns that is orthogonal to the orthonormal or zero columns of `basis`."""
    # Each pass removes the rounding error of the last, which can exceed what is left.
    for _ in range(passes):
        a = a - basis @ (adjoint(basis) @ a)
    return a
