"""Block Golub–Kahan–Lanczos bidiagonalisation, with full reorthogonalisation and thick restarts.

It finds leading singular triplets from products with the matrix alone. Nothing is squared, so they
are as accurate as LAPACK's. Nothing here is differentiated.
"""

import functools
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.basics import adjoint, epsilon, norm, outside
from jaxra._linalg.svd import library_svd
from jaxra._linalg.tall import Matrix, apply, apply_adjoint

LEAST_BLOCK = 12  # Reading the matrix costs as much as multiplying it by this many columns.
FEWEST_BLOCKS, MOST_BLOCKS, RESTART_BLOCKS = 4, 16, 4  # before a check, in a basis, and kept of it
SIDE_PER_STEP = 8  # A full SVD costs about as much as a step for each so many of the shorter side.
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
    blocks: Array | int
    steps: Array | int
    orthonormal: Array


def has_room(side: int, count: int, blocks: int = MOST_BLOCKS) -> bool:
    """Whether a matrix with this shorter side leaves room to converge."""
    return side >= blocks * _block_width(count)


def lanczos(a: Matrix, count: int) -> PartialSVD:
    """It gives up when it has cost as much as a full SVD."""
    return ops.one_at_a_time(functools.partial(_lanczos, count=count))(a)


def _block_width(count: int) -> int:
    """No narrower than `count`, or a repeated singular value could be missed."""
    return max(LEAST_BLOCK, (count + 7) // 4 * 4)


def _lanczos(a: Matrix, count: int) -> PartialSVD:
    (rows, columns), width = a.shape, _block_width(count)
    limit = min(MOST_BLOCKS, min(rows, columns) // (2 * width))
    most, kept = limit * width, RESTART_BLOCKS * width

    def started(u: Array, v: Array, projected: Array) -> list[Array]:
        parts = u, v, xp.pad(projected, [(0, most - len(projected)), (0, 0)])
        return [ops.extend(ops.room(len(part), most, a.dtype), 0, part) for part in parts]

    def step(bases: _Bases) -> _Bases:
        start = bases.blocks * width
        new_v, v_is_sound = _orthonormal(bases.v, bases.rest)
        image = apply(a, new_v)
        new_u, u_is_sound = _orthonormal(bases.u, outside(bases.u, image, 1))
        u, v = ops.extend(bases.u, start, new_u), ops.extend(bases.v, start, new_v)
        column = xp.pad(apply_adjoint(u, image), [(0, most - u.shape[1]), (0, 0)])
        return _Bases(
            u,
            v,
            ops.extend(bases.projected, start, column),
            outside(v, apply_adjoint(a, new_u), 1),
            bases.blocks + 1,
            bases.steps + 1,
            bases.orthonormal & u_is_sound & v_is_sound,
        )

    def restart(bases: _Bases, ritz: PartialSVD) -> _Bases:
        projected = xp.diag(ritz.s).astype(a.dtype)
        u, v, projected = started(apply(bases.u, ritz.u), apply(bases.v, ritz.v), projected)
        return bases._replace(u=u, v=v, projected=projected, blocks=RESTART_BLOCKS)

    def advance(state: tuple[_Bases, PartialSVD]) -> tuple[_Bases, PartialSVD]:
        """The checks grow further apart, as a search that is long is unlikely to end soon."""
        bases = ops.cond(state[0].blocks == limit, restart, lambda bases, _: bases, *state)
        until = xp.clip(bases.blocks + xp.maximum(1, bases.steps // 4), FEWEST_BLOCKS, limit)
        bases = ops.while_loop(lambda bases: bases.blocks < until, step, bases)
        return bases, _ritz_triplets(bases, kept, count)

    def unfinished(state: tuple[_Bases, PartialSVD]) -> Array:
        bases, ritz = state
        has_time = bases.steps * SIDE_PER_STEP < min(rows, columns)
        return ~ritz.converged & bases.orthonormal & has_time

    start = xp.asarray(np.random.default_rng(0).normal(size=(columns, width)), a.dtype)
    u, v, projected = started(*(xp.zeros((n, 0), a.dtype) for n in (rows, columns, 0)))
    zeros = xp.zeros((most, kept), a.dtype)
    nothing = PartialSVD(zeros, zeros[0].real, zeros, xp.asarray(False))
    state = _Bases(u, v, projected, start, 0, 0, xp.asarray(True)), nothing
    bases, (u, s, v, converged) = ops.while_loop(unfinished, advance, state)
    return PartialSVD(
        apply(bases.u, u[:, :count]), s[:count], apply(bases.v, v[:, :count]), converged
    )


def _orthonormal(basis: Array, projected: Array) -> tuple[Array, Array]:
    """For columns that were projected off the basis once. Also whether twice was enough.

    Where the matrix has run out of rank they are rounding error, which serves as a new start.
    """
    columns = outside(basis, xp.linalg.qr(projected)[0], 1)
    values, vectors = xp.linalg.eigh(adjoint(columns) @ columns)
    return apply(columns, vectors * ops.rsqrt(values)[None, :]), values[0] > KEPT**2


def _ritz_triplets(bases: _Bases, kept: int, count: int) -> PartialSVD:
    """With the vectors as coordinates in the bases. It has converged if the first `count` have."""
    width = bases.rest.shape[1]
    u, s, vh = library_svd(bases.projected[: bases.u.shape[1]])
    last = ops.dynamic_slice(u[:, :count], (bases.blocks - 1) * width, width)
    allowed = epsilon(s) * xp.maximum(s[0], RESIDUAL * s[:count])
    converged = (norm(apply(bases.rest, last), 0) <= allowed).all() & bases.orthonormal
    return PartialSVD(u[:, :kept], s[:kept], adjoint(vh[:kept]), converged)
