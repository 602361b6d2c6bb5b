"""An SVD whose small singular values are as accurate as its large ones.

LAPACK's errors are relative to the largest singular value, so they swamp variables in small
units. One-sided Jacobi rotations keep each row's and each column's own accuracy (Demmel and
Veselić, 1992), and on batches of small matrices they are also faster.

Nothing here is differentiated: see `derivatives`.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import (
    abs2,
    adjoint,
    epsilon,
    keep_columns,
    norm,
    pad_columns,
    reciprocal,
)

SMALL = 8  # Up to this many columns, rotations alone beat LAPACK.
MAX_SWEEPS = 60  # Convergence is quadratic: five to ten sweeps are usual.


def svd(a: Array, rank: Array, leading: int | None = None) -> tuple[Array, Array, Array]:
    """Return u, s, v with a = u diag(s) vᴴ, for a matrix of known rank.

    Columns of u and v past the rank are zero, as is s. If `leading` is given, only that many
    triplets need full relative accuracy.
    """
    rows, columns = a.shape
    if rows < columns:
        v, s, u = svd(adjoint(a), rank, leading)
        return u, s, v

    if columns <= SMALL:
        u, s, v = _jacobi(a, jnp.eye(columns, dtype=a.dtype), rank)
    else:
        u, s, vh = jnp.linalg.svd(a, full_matrices=False)
        v = adjoint(vh)
        last = jnp.minimum(rank, leading or columns) - 1
        lost_digits = s[last] < epsilon(a) ** 0.3 * s[0]
        # Under vmap both branches run, but at rank zero the rotations stop at once.
        u, s, v = lax.cond(
            lost_digits, lambda: _jacobi(a @ v, v, rank * lost_digits), lambda: (u, s, v)
        )
    live = jnp.arange(columns) < rank
    return keep_columns(u, live), jnp.where(live, s, 0), keep_columns(v, live)


def sharpen(u: Array) -> Array:
    """Take each nearly orthonormal column off those before it.

    This gives the tiny entries of a late singular vector, in rows of large scale, correct
    digits of their own. A product with the matrix multiplies them by that scale.
    """
    return u - u @ jnp.triu(adjoint(u) @ u, 1)


def _jacobi(a: Array, v: Array, rank: Array) -> tuple[Array, Array, Array]:
    """Rotate a's columns until they are orthogonal, and v's along with them."""
    columns = a.shape[1]
    odd = columns | 1
    a, v, converged = _rotate(pad_columns(a, odd).T, pad_columns(v, odd).T, rank)
    s = jnp.where(converged, norm(a, 1), jnp.nan)
    order = jnp.argsort(-s)[:columns]
    s = s[order]
    return sharpen(a[order].T * reciprocal(s)[None, :]), s, v[order].T


@jax.custom_batching.custom_vmap
def _rotate(a: Array, v: Array, rank: Array) -> tuple[Array, Array, Array]:
    """Jacobi sweeps on (columns, rows, *batch), for an odd number of columns."""
    columns, rows = a.shape[:2]
    tolerance = 4 * epsilon(a) * rows**0.5

    def sweep(state: tuple) -> tuple:
        a, v, count, _ = state
        a, v = lax.fori_loop(0, columns, lambda _, pair: _round(*pair), (a, v))
        return a, v, count + 1, _orthogonal(a, rank, tolerance)

    def unfinished(state: tuple) -> Array:
        _, _, count, converged = state
        return ~converged.all() & (count < MAX_SWEEPS)

    a, v, _, converged = lax.while_loop(unfinished, sweep, (a, v, 0, rank == 0))
    return a, v, converged


@_rotate.def_vmap
def _rotate_batch(size: int, batched: list[bool], *args: Array) -> tuple[tuple, tuple]:
    # With the batch on the last axis, each scalar step becomes one vector instruction.
    moved = [
        jnp.moveaxis(arg if is_batched else jnp.broadcast_to(arg, (size, *arg.shape)), 0, -1)
        for arg, is_batched in zip(args, batched, strict=True)
    ]
    return tuple(jnp.moveaxis(out, -1, 0) for out in _rotate(*moved)), (True, True, True)


def _round(a: Array, v: Array) -> tuple[Array, Array]:
    """Make each column orthogonal to its mirror image, then move all one place round the ring."""
    half = len(a) // 2
    left, right = a[:half], a[:half:-1]
    left_size, right_size = (abs2(side).sum(1, keepdims=True) for side in (left, right))
    scale = reciprocal(left_size + right_size)
    overlap = (left.conj() * right).sum(1, keepdims=True) * scale
    gap = (right_size - left_size) * scale / 2
    slope = jnp.where(gap < 0, -1, 1) * reciprocal(jnp.abs(gap) + jnp.sqrt(gap**2 + abs2(overlap)))
    cos = lax.rsqrt(1 + abs2(overlap * slope))
    sin = overlap * (slope * cos)

    def turn(m: Array) -> Array:
        left, right = m[:half], m[:half:-1]
        left, right = cos * left - sin.conj() * right, sin * left + cos * right
        return jnp.concatenate([left[1:], m[half : half + 1], right[::-1], left[:1]])

    return (turn(a), turn(v)) if half else (a, v)


def _orthogonal(a: Array, rank: Array, tolerance: float) -> Array:
    sizes = norm(a, 1)
    # Columns past the rank are rounding error. They need to be small, and never get orthogonal.
    counts = (sizes[None, :] > sizes[:, None]).sum(1) < rank[None]
    sizes = jnp.maximum(sizes, jnp.where(counts, sizes, jnp.inf).min(0, keepdims=True))
    a = a * reciprocal(sizes)[:, None]
    if len(a) <= SMALL + 1:  # A matrix product would move the batch back to the front.
        cosines = (a.conj()[:, None] * a[None, :]).sum(2)
    else:
        cosines = jnp.einsum("ir...,jr...->ij...", a.conj(), a)
    distinct = ~jnp.eye(len(a), dtype=bool).reshape(cosines.shape[:2] + (1,) * rank.ndim)
    return ~(distinct & (abs2(cosines) > tolerance**2)).any((0, 1))
