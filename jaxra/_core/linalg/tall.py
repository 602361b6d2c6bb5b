"""Very long columns as an orthonormal basis times a small matrix.

Nothing here is differentiated.
"""

import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxra._core.linalg.basics import SHORT, adjoint, epsilon, fall_back, norm, reciprocal

LONG = 2048  # From this many rows, products beat Householder's reflections.
PANEL = 128  # Columns of a Gram matrix to form at once, so as to skip most of its lower half.
SLACK = 16  # The basis may be this many times, squared, less orthogonal than rounding allows.


class Tall(NamedTuple):
    """a = q r, where q = basis mixing is left as a product, since callers only multiply by it."""

    basis: Array
    mixing: Array | None
    r: Array  # It need not be triangular.

    def q_times(self, matrix: Array) -> Array:
        return self.basis @ (matrix if self.mixing is None else self.mixing @ matrix)


def tall_qr(a: Array) -> Tall:
    """Each column is reproduced to its own rounding error."""
    if not _is_long(a):
        q, r = _reflections(a)
        return Tall(q, None, r)

    def again(needed: Array) -> Tall:
        q, r = _reflections(a * needed)
        return Tall(q, jnp.eye(len(r), dtype=r.dtype), r)

    return fall_back(*_products(a), again)


def tall_r(a: Array) -> Array:
    """r alone, with as many rows as a's shorter side."""
    if not _is_long(a):
        return triangular_r(a)
    found, failed = _products(a)
    return fall_back(found.r, failed, lambda needed: triangular_r(a * needed))


def triangular_r(a: Array) -> Array:
    return _reflections(a)[1]


def _is_long(a: Array) -> bool:
    rows, columns = a.shape
    return rows >= max(LONG, 3 * columns) and columns > 2 * SHORT


def _products(a: Array) -> tuple[Tall, Array]:
    """By two passes of products, and whether they failed.

    The first Gram matrix has lost half the digits, but its eigenvectors only turn the columns,
    which loses none. That leaves them nearly orthogonal, so the second is well conditioned.
    """
    gram = _gram(a)
    scale = jnp.sqrt(jnp.diag(gram).real)
    unit = reciprocal(scale)
    # Columns of zeros must come last and stay apart, or they would get others' rounding errors.
    correlations = gram * unit[:, None] * unit[None, :] - jnp.diag(scale == 0).astype(gram.dtype)
    values, turn = (part[..., ::-1] for part in jnp.linalg.eigh(correlations))
    turn *= (scale == 0)[:, None] == (values < -0.5)[None, :]
    turned = a @ (unit[:, None] * turn)

    gram = _gram(turned)
    sizes = jnp.sqrt(jnp.diag(gram).real)
    unit = reciprocal(sizes)
    cosines = gram * unit[:, None] * unit[None, :] + jnp.diag(sizes == 0).astype(gram.dtype)
    triangle = adjoint(jnp.linalg.cholesky(cosines))
    inverse = solve_triangular(triangle, jnp.eye(len(gram), dtype=gram.dtype))
    # A column that is only rounding error, as centring leaves one, need not be orthogonal.
    is_noise = sizes * jnp.diag(triangle).real <= 4 * epsilon(a) * sizes.max()
    sound = ((norm(inverse, 0) <= SLACK) | is_noise).all()
    r = triangle * sizes[None, :] @ adjoint(turn) * scale[None, :]
    return Tall(turned, unit[:, None] * inverse, r), ~sound


def _gram(a: Array) -> Array:
    width = a.shape[1]
    edges = np.linspace(0, width, min(4, max(1, width // PANEL)) + 1).astype(int)
    panels = [
        jnp.pad(adjoint(a[:, start:end]) @ a[:, start:], [(0, 0), (start, 0)])
        for start, end in itertools.pairwise(edges)
    ]
    upper = jnp.triu(jnp.concatenate(panels))
    return upper + adjoint(jnp.triu(upper, 1))


def _reflections(a: Array) -> tuple[Array, Array]:
    """The thin QR, by a tree of short ones.

    Where values repeat, as in a factor's dummies, the rounding errors of one long sum all have
    the same sign, and grow until they look like another direction.
    """
    rows, columns = a.shape
    length = _leaf_length(columns)
    if rows <= length:
        q, r = jnp.linalg.qr(a)
        return q, r
    leaves = -(-rows // length)
    length = -(-rows // leaves)
    padded = jnp.pad(a, [(0, leaves * length - rows), (0, 0)])
    q, r = jnp.linalg.qr(padded.reshape(leaves, length, columns))
    joined, r = _reflections(r.reshape(-1, columns))
    return (q @ joined.reshape(leaves, columns, columns)).reshape(-1, columns)[:rows], r


def arithmetic_error(factor: Any) -> float:
    """The relative error that decomposing the factor adds to each row, at worst."""
    short, long = sorted(factor.shape)
    return epsilon(factor) * (4 + min(long, _leaf_length(short)) / 32)


def _leaf_length(columns: int) -> int:
    return max(256, 4 * columns)
