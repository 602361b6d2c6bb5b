"""An SVD whose small singular values are as accurate as its large ones.

LAPACK's errors are relative to the largest singular value, so they swamp variables in small
units. Jacobi rotations restore the digits, and on batches of small matrices they are also faster.

Nothing here is differentiated: see `derivatives`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg import tolerances
from jaxra._linalg.basics import (
    adjoint,
    fall_back,
    keep_columns,
    norm,
    pad_columns,
    reciprocal,
    short_sum,
)
from jaxra._linalg.jacobi import UNKNOWN, graded, places, rotate

BATCHED = 32  # The longest side of the SVDs that cuSOLVER batches.
FEW = 8  # A loop over fewer is no slower than rotations.
UNDIVIDED = 25  # LAPACK divides only larger matrices.


def accurate_svd(
    a: Array, rank: Array, leading: int | None = None, *, pivoted: Array | bool = False
) -> tuple[Array, Array, Array]:
    """Return u, s, v with a = u diag(s) vᴴ, for a matrix of known rank.

    Columns of u and v past the rank are zero, as is s. If `leading` is given, only that many
    triplets need full relative accuracy. If `pivoted`, the small values are in the last columns.
    """
    rows, columns = a.shape
    if rows < columns:
        v, s, u = accurate_svd(adjoint(a), rank, leading)
        return u, s, v

    if columns <= ops.UNROLLED:  # Rotations alone are faster than LAPACK.
        u, s, v = _jacobi(a, xp.eye(columns, dtype=a.dtype), rank)
    else:
        u, s, vh = plain_svd(a)
        v = adjoint(vh)
        last = xp.minimum(rank, leading or columns) - 1
        lost_digits = graded(ops.take(s, last), s[0])
        # LAPACK's vectors save sweeps, unless they mix columns that pivoting has kept apart.
        mixes = pivoted & (ops.take(s, last) < tolerances.IN_SPAN(s) * s[0])
        v = xp.where(mixes, xp.eye(columns, dtype=a.dtype), v)
        # Under vmap both branches run, but at rank zero the rotations stop at once.
        u, s, v = ops.cond(
            lost_digits, lambda: _jacobi(a @ v, v, rank * lost_digits), lambda: (u, s, v)
        )
    live = xp.arange(columns) < rank
    return keep_columns(u, live), xp.where(live, s, 0), keep_columns(v, live)


def _with_batches_on_cuda(library: Callable, rotations: Callable) -> Callable:
    """cuSOLVER loops over a batch of large SVDs, but takes eigenproblems and products whole."""

    @jax.custom_batching.custom_vmap
    def either(a: Array) -> Any:
        """Each enclosing vmap adds a batch axis to a, so that they are all counted."""
        batch = a.shape[:-2]
        on_cuda, elsewhere = (
            functools.reduce(lambda inner, _: ops.vmap(inner), batch, each)
            for each in (rotations, library)
        )
        if math.prod(batch) < FEW:
            return elsewhere(a)
        return ops.platform_dependent(a, cuda=on_cuda, default=elsewhere)

    @either.def_vmap
    def _(size: int, batched: list[bool], a: Array) -> tuple[Any, Any]:
        return (found := either(a)), jax.tree.map(lambda _: True, found)

    return lambda a: library(a) if max(a.shape) <= BATCHED else ops.with_rules(either)(a)


def svd_by_eigh(a: Array) -> tuple[Array, Array, Array]:
    """The Gram matrix's eigenvectors leave rotations little to do but restore the lost digits."""
    if len(a) < a.shape[1]:
        v, s, uh = svd_by_eigh(adjoint(a))
        return adjoint(uh), s, adjoint(v)
    size = xp.abs(a).max()
    a = a * reciprocal(size)
    v = xp.linalg.eigh(xp.nan_to_num(adjoint(a) @ a))[1]
    u, s, v = _jacobi(a @ v, v, xp.where(size == 0, 0, UNKNOWN))
    return u, s * size, adjoint(v)


def library_svd(a: Array) -> tuple[Array, Array, Array]:
    """The thin SVD, as u, s and vᴴ, with errors relative to the largest value."""
    u, s, vh = ops.svd(a)
    if min(a.shape) <= UNDIVIDED:
        return u, s, vh

    # Divide and conquer can fail where many values tie, as in a balanced design.
    return fall_back((u, s, vh), xp.isnan(s[0]), lambda needed: ops.svd_by_qr(a * needed))


# As `library_svd`, but the vectors of values within rounding error may be zero, or not orthogonal.
plain_svd = _with_batches_on_cuda(library_svd, svd_by_eigh)
singular_values = _with_batches_on_cuda(lambda a: ops.svdvals(a), lambda a: svd_by_eigh(a)[1])


def _jacobi(a: Array, v: Array, rank: Array) -> tuple[Array, Array, Array]:
    """Rotate a's columns until they are orthogonal, and v's along with them."""
    columns = a.shape[1]
    odd = columns | 1
    # XLA flushes subnormal products to zero, so a tiny matrix is enlarged by a power of two.
    is_tiny = ops.squares(a, 0).sum() < jnp.finfo(a.dtype).tiny ** 0.5
    up = xp.where(is_tiny, 2.0 ** (jnp.finfo(a.dtype).maxexp // 2), 1).astype(a.real.dtype)
    a = a * up
    a, v, converged = rotate(pad_columns(a, odd).T, pad_columns(v, odd).T, rank)
    s = xp.where(converged, norm(a, 1), xp.nan)
    index = xp.arange(odd)
    order = short_sum(xp.where(places(s)[None, :] == index[:columns, None], index[None, :], 0), 1)
    order = xp.minimum(order, odd - 1)  # NaNs all claim the first place.
    a, s, v = (ops.take(each, order) for each in (a, s, v))
    return a.T * reciprocal(s)[None, :], s / up, v.T
