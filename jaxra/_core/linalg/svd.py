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
    SHORT,
    abs2,
    adjoint,
    epsilon,
    keep_columns,
    norm,
    pad_columns,
    reciprocal,
    short_sum,
)

UNDIVIDED = 25  # LAPACK divides only larger matrices.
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

    if columns <= SHORT:  # Rotations alone are faster than LAPACK.
        u, s, v = _jacobi(a, jnp.eye(columns, dtype=a.dtype), rank)
    else:
        u, s, vh = plain_svd(a)
        v = adjoint(vh)
        last = jnp.minimum(rank, leading or columns) - 1
        lost_digits = graded(s[last], s[0])
        # Under vmap both branches run, but at rank zero the rotations stop at once.
        u, s, v = lax.cond(
            lost_digits, lambda: _jacobi(a @ v, v, rank * lost_digits), lambda: (u, s, v)
        )
    live = jnp.arange(columns) < rank
    return keep_columns(u, live), jnp.where(live, s, 0), keep_columns(v, live)


def plain_svd(a: Array) -> tuple[Array, Array, Array]:
    """The library's thin SVD, as u, s and vᴴ, with errors relative to the largest value."""
    u, s, vh = lax.linalg.svd(a, full_matrices=False)
    if min(a.shape) <= UNDIVIDED:
        return u, s, vh

    # Divide and conquer can fail where many values tie, as in a balanced design. Unlike a cond,
    # this loop costs nothing under vmap unless that happens.
    def retry(state: tuple) -> tuple:
        failed = a * state[1]  # Unless it depends on the loop, XLA moves it out and always runs it.
        algorithm = lax.linalg.SvdAlgorithm.QR
        return tuple(lax.linalg.svd(failed, full_matrices=False, algorithm=algorithm)), False

    return lax.while_loop(lambda state: state[1], retry, ((u, s, vh), jnp.isnan(s[0])))[0]


def _jacobi(a: Array, v: Array, rank: Array) -> tuple[Array, Array, Array]:
    """Rotate a's columns until they are orthogonal, and v's along with them."""
    columns = a.shape[1]
    odd = columns | 1
    a, v, converged = _rotate(pad_columns(a, odd).T, pad_columns(v, odd).T, rank)
    s = jnp.where(converged, norm(a, 1), jnp.nan)
    order = _descending(s)[:columns]
    s = s[order]
    return a[order].T * reciprocal(s)[None, :], s, v[order].T


def _descending(s: Array) -> Array:
    """argsort(−s). Comparing all pairs vectorises over a batch, which a sort does not."""
    index = jnp.arange(len(s))
    ahead = jnp.where(
        index[None, :] < index[:, None], s[None, :] >= s[:, None], s[None, :] > s[:, None]
    )
    place = short_sum(ahead.astype(index.dtype), 1)
    return short_sum(jnp.where(place[None, :] == index[:, None], index[None, :], 0), 1)


@jax.custom_batching.custom_vmap
def _rotate(a: Array, v: Array, rank: Array) -> tuple[Array, Array, Array]:
    """Jacobi sweeps on (columns, rows, *batch), for an odd number of columns."""

    def sweep(state: tuple) -> tuple:
        a, v, count, was_orthogonal, _ = state
        a, v = lax.fori_loop(0, len(a), lambda _, pair: _round(*pair), (a, v))
        orthogonal, spread = _inspect(a, rank)
        # One more sweep gives the tiny entries of a small column, in rows of large scale,
        # correct digits of their own.
        return a, v, count + 1, orthogonal, orthogonal & (was_orthogonal | ~spread)

    def unfinished(state: tuple) -> Array:
        _, _, count, _, converged = state
        return ~converged.all() & (count < MAX_SWEEPS)

    a, v, _, _, converged = lax.while_loop(unfinished, sweep, (a, v, 0, rank == 0, rank == 0))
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
    left_size, right_size = (short_sum(abs2(side), 1)[:, None] for side in (left, right))
    scale = reciprocal(left_size + right_size)
    overlap = short_sum(left.conj() * right, 1)[:, None] * scale
    gap = (right_size - left_size) * scale / 2
    slope = jnp.where(gap < 0, -1, 1) * reciprocal(jnp.abs(gap) + jnp.sqrt(gap**2 + abs2(overlap)))
    cos = lax.rsqrt(1 + abs2(overlap * slope))
    sin = overlap * (slope * cos)

    def turn(m: Array) -> Array:
        left, right = m[:half], m[:half:-1]
        left, right = cos * left - sin.conj() * right, sin * left + cos * right
        return jnp.concatenate([left[1:], m[half : half + 1], right[::-1], left[:1]])

    return (turn(a), turn(v)) if half else (a, v)


def _inspect(a: Array, rank: Array) -> tuple[Array, Array]:
    """Whether the columns are orthogonal, and whether their sizes differ widely."""
    columns, rows = a.shape[:2]
    sizes = jnp.sqrt(short_sum(abs2(a), 1))
    # Columns past the rank are rounding error. They need to be small, and never get orthogonal.
    counts = (sizes[None, :] > sizes[:, None]).sum(1) < rank[None]
    smallest = jnp.where(counts, sizes, jnp.inf).min(0)
    spread = graded(smallest, sizes.max(0))
    sizes = jnp.maximum(sizes, smallest[None])

    # Each pair once. NumPy indices would be constants, which custom_vmap cannot take in a cond.
    steps, i = jnp.divmod(jnp.arange(columns * (columns // 2)), columns)
    j = (i + steps + 1) % columns
    if max(columns - 1, rows) <= SHORT:  # A matrix product would move the batch back to the front.
        overlaps = short_sum(a[i].conj() * a[j], 1)
    else:
        overlaps = jnp.einsum("ir...,jr...->ij...", a.conj(), a)[i, j]
    allowed = 6 * epsilon(a) * rows**0.5 * sizes[i] * sizes[j]
    return ~(jnp.abs(overlaps.real) + jnp.abs(overlaps.imag) > allowed).any(0), spread


def graded(smallest: Array, largest: Array) -> Array:
    """Whether an error of ε times the largest would cost the smallest a third of its digits."""
    return smallest < epsilon(largest) ** 0.3 * largest
