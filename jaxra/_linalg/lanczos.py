"""Block Golub–Kahan–Lanczos bidiagonalisation, with full reorthogonalisation.

It finds leading singular triplets from products with the matrix alone. Nothing is squared, so they
are as accurate as LAPACK's. Nothing here is differentiated.
"""

import functools
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.basics import adjoint, epsilon, norm
from jaxra._linalg.svd import library_svd
from jaxra._linalg.tall import Matrix, apply, apply_adjoint

LEAST_BLOCK = 12  # Reading the matrix costs as much as multiplying it by this many columns.
FEWEST_STEPS, MOST_STEPS = 4, 128  # Pure noise takes about sixty.
RESIDUAL = 128  # times ε and a triplet's own singular value
KEPT = 0.1  # The least share of a new direction that must survive its second projection.


class PartialSVD(NamedTuple):
    u: Array
    s: Array
    v: Array
    converged: Array


class _Bases(NamedTuple):
    """a v = u projected, and `rest` is the part of aᴴu outside v, for u's last block."""

    u: Array
    v: Array
    projected: Array
    rest: Array
    steps: Array | int
    orthonormal: Array


def has_room(side: int, count: int, blocks: int = 4 * FEWEST_STEPS) -> bool:
    """Whether a matrix with this shorter side leaves room to converge."""
    return side >= blocks * _block_width(count)


def lanczos(a: Matrix, count: int) -> PartialSVD:
    """It gives up when the bases span half the shorter side, and a full SVD would be no slower."""
    return ops.one_at_a_time(functools.partial(_lanczos, count=count))(a)


def _block_width(count: int) -> int:
    """No narrower than `count`, or a repeated singular value could be missed."""
    return max(LEAST_BLOCK, (count + 7) // 4 * 4)


def _lanczos(a: Matrix, count: int) -> PartialSVD:
    (rows, columns), width = a.shape, _block_width(count)
    limit = min(MOST_STEPS, min(rows, columns) // (2 * width))
    most = limit * width

    def step(bases: _Bases) -> _Bases:
        start = bases.steps * width
        new_v, v_is_sound = _orthonormal(bases.v, bases.rest)
        image = apply(a, new_v)
        new_u, u_is_sound = _orthonormal(bases.u, _outside(bases.u, image))
        u, v = ops.extend(bases.u, start, new_u), ops.extend(bases.v, start, new_v)
        column = xp.pad(apply_adjoint(u, image), [(0, most - u.shape[1]), (0, 0)])
        return _Bases(
            u,
            v,
            ops.extend(bases.projected, start, column),
            _outside(v, apply_adjoint(a, new_u)),
            bases.steps + 1,
            bases.orthonormal & u_is_sound & v_is_sound,
        )

    def advance(state: tuple[_Bases, PartialSVD]) -> tuple[_Bases, PartialSVD]:
        """The small SVD grows costly, so the checks grow further apart."""
        steps = state[0].steps
        until = xp.clip(steps + xp.maximum(1, steps // 5), FEWEST_STEPS, limit)
        bases = ops.while_loop(lambda bases: bases.steps < until, step, state[0])
        return bases, _ritz_triplets(bases, count)

    def unfinished(state: tuple[_Bases, PartialSVD]) -> Array:
        bases, found = state
        return ~found.converged & bases.orthonormal & (bases.steps < limit)

    start = xp.asarray(np.random.default_rng(0).normal(size=(columns, width)), a.dtype)
    empty = _Bases(*(ops.room(n, most, a.dtype) for n in (rows, columns, most)), start, 0, xp.True_)
    zeros = xp.zeros((most, count), a.dtype)
    nothing = PartialSVD(zeros, zeros[0].real, zeros, xp.False_)
    bases, found = ops.while_loop(unfinished, advance, (empty, nothing))
    used = bases.u.shape[1]
    return found._replace(u=apply(bases.u, found.u[:used]), v=apply(bases.v, found.v[:used]))


def _orthonormal(basis: Array, projected: Array) -> tuple[Array, Array]:
    """For columns that were projected off the basis once. Also whether twice was enough.

    Where the matrix has run out of rank they are rounding error, which serves as a new start.
    """
    columns = _outside(basis, xp.linalg.qr(projected)[0])
    values, vectors = xp.linalg.eigh(adjoint(columns) @ columns)
    return apply(columns, vectors * ops.rsqrt(values)[None, :]), values[0] > KEPT**2


def _outside(basis: Array, a: Array) -> Array:
    return a - apply(basis, apply_adjoint(basis, a))


def _ritz_triplets(bases: _Bases, count: int) -> PartialSVD:
    """With the vectors as coordinates in the bases."""
    (most, held), width = bases.projected.shape, bases.rest.shape[1]

    def of_first(size: int) -> tuple[Array, Array, Array]:
        u, s, vh = library_svd(bases.projected[:size, :size])
        u, v = (xp.pad(each[:, :count], [(0, most - size), (0, 0)]) for each in (u, adjoint(vh)))
        return u, s[:count], v

    # Compiled, the matrix has all its room from the start, and most of that is zeros.
    sizes = np.array([*(size for size in width * 8 * 3 ** np.arange(3) if size < held), held])
    branches = [functools.partial(of_first, size) for size in sizes]
    u, s, v = ops.switch((sizes < bases.steps * width).sum(), branches)
    residuals = norm(bases.rest @ ops.dynamic_slice(u, (bases.steps - 1) * width, width), 0)
    converged = (residuals <= epsilon(s) * xp.maximum(s[0], RESIDUAL * s)).all()
    return PartialSVD(u, s, v, converged & bases.orthonormal)
