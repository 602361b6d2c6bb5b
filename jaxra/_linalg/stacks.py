"""The primitives of the CR-PLS solver, for one matrix or for a stack of tiny ones.

A stack has the shape (rows, columns, *batch). A product of 5 × 5 matrices costs a library far more
in overhead than in arithmetic. With the batch last, each scalar step is one vector instruction.
"""

import functools

import jax.numpy as jnp
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.basics import abs2, reciprocal, root, short_sum
from jaxra._linalg.jacobi import places, rotate
from jaxra._linalg.subspace import Triplets


def matmul(a: Array, b: Array) -> Array:
    return a @ b if a.ndim == 2 else (a[:, :, None] * b[None]).sum(1)


def conj_t(a: Array) -> Array:
    """The conjugate transpose."""
    return a.swapaxes(0, 1).conj()


def diagonal(a: Array) -> Array:
    return xp.diag(a) if a.ndim == 2 else xp.where(_identity(len(a), len(a), a), a, 0).sum(0)


def diagonal_matrix(entries: Array) -> Array:
    return xp.where(_identity(len(entries), len(entries), entries[None]), entries[None], 0)


def column_squares(a: Array) -> Array:
    """Each column's squared length."""
    return abs2(a).sum(0)


def split(basis: Array, a: Array, passes: int) -> tuple[Array, Array]:
    """a's coordinates in an orthonormal basis, and the rest. Each pass removes the last's error."""
    coordinates = matmul(conj_t(basis), a)
    rest = a - matmul(basis, coordinates)
    for _ in range(passes - 1):
        rest = rest - matmul(basis, matmul(conj_t(basis), rest))
    return coordinates, rest


def gram_schmidt(columns: Array) -> Array:
    """An orthonormal basis, by the classical Gram–Schmidt process with reorthogonalisation."""
    basis = columns[:, :0]
    for k in range(columns.shape[1]):
        rest = split(basis, columns[:, k : k + 1], 2)[1] if k else columns[:, :1]
        basis = xp.concatenate([basis, rest * reciprocal(root(column_squares(rest)))[None]], 1)
    return basis


def stacked_svd(a: Array, rank: Array, leading: int) -> tuple[Triplets, Triplets]:
    """`accurate_svd` of a stack, by one-sided Jacobi rotations alone.

    The `leading` triplets come apart from the rest, which are then never stored unless used.
    """
    rows, count = a.shape[:2]
    numbers = _numbers(min(count, rows), a[0])

    def of_first(width: int, columns: Array) -> tuple[Triplets, Triplets]:
        identity = _identity(width, min(width, count), a).astype(a.dtype)
        us, v, converged = rotate(
            _padded(columns[:width], width), xp.tile(identity, (1, 1, *rank.shape)), rank
        )
        order = places(short_sum(abs2(us), 1))

        def triplets(wanted: Array) -> Triplets:
            live = wanted < rank[None]
            chosen = (order[:, None] == wanted[None]) & live[None]
            u, w = (
                short_sum(xp.where(chosen[:, None], each[:, :, None], 0), 0) for each in (us, v)
            )
            squares = column_squares(u)
            underflows = (live & (squares < jnp.finfo(a.dtype).tiny)).any(0)
            s = xp.where((converged & ~underflows)[None], root(squares), xp.nan)
            return u * reciprocal(s)[None], s, _padded(w, count)

        return triplets(numbers[:leading]), triplets(numbers[leading:])

    # The work grows as the cube of the width, so last columns that are all zero stay out of it.
    is_used = (a != 0).any((0, *range(2, a.ndim)))
    used = xp.where(is_used, xp.arange(count) + 1, 0).max()
    branches = [functools.partial(of_first, width) for width in range(3, max(count, 3) + 2, 2)]
    return ops.switch(used // 2 - 1, branches, a.swapaxes(0, 1))


def _identity(rows: int, columns: int, like: Array) -> Array:
    return xp.eye(rows, columns, dtype=bool).reshape(rows, columns, *[1] * (like.ndim - 2))


def _numbers(count: int, like: Array) -> Array:
    return xp.arange(count).reshape(count, *[1] * (like.ndim - 1))


def _padded(a: Array, length: int) -> Array:
    return xp.pad(a, [(0, length - len(a))] + [(0, 0)] * (a.ndim - 1))
