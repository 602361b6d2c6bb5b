"""QR of very long columns: CholeskyQR where that keeps the digits, and otherwise Householder TSQR.

docs/numerics.md has sources for both. Nothing here is differentiated.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._engine import ops, program, xp
from jaxra._engine.trees import pairwise, record
from jaxra._linalg.basics import (
    SHORT,
    abs2,
    adjoint,
    epsilon,
    fall_back,
    is_moderate,
    norm,
    reciprocal,
    unit_columns,
)
from jaxra._linalg.jacobi import graded

Matrix = Any  # An array or, only where a caller has asked for one, a `Product`.

LONG = 2048  # From this many rows, CholeskyQR beats Householder's.
BATCHED_QR = 128  # The most rows for which cuSOLVER forms a batch of Qs at once.
PANEL = 128  # Columns of a Gram matrix to form at once, so as to skip most of its lower half.
CACHED_PANEL = 96  # The same for a stretch, which is in the cache and cheap to cut up.
SLACK = 16  # The basis may be this many times, squared, less orthogonal than rounding allows.


@record
class Product:
    """Two matrices, left unmultiplied for callers that want a few columns."""

    left: Matrix
    right: Matrix

    def __len__(self) -> int:
        return len(self.left)

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[-2], self.right.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.left.dtype

    def __matmul__(self, other: Array) -> Array:
        return self.left @ (self.right @ other)

    @property
    def mT(self) -> "Product":
        return Product(self.right.mT, self.left.mT)

    def conj(self) -> "Product":
        return Product(self.left.conj(), self.right.conj())


def times(matrix: Matrix, small: Array) -> Matrix:
    """matrix @ small. A `Product` stays one."""
    if isinstance(matrix, Product):
        return Product(matrix.left, matrix.right @ small)
    return matrix @ small


def formed(matrix: Matrix) -> Array:
    return matrix.left @ matrix.right if isinstance(matrix, Product) else matrix


def apply(matrix: Matrix, few: Array) -> Array:
    """matrix @ few, for few columns."""
    if isinstance(matrix, Product):
        return apply(matrix.left, apply(matrix.right, few))
    return ops.thin_product(matrix, few) if hasattr(matrix, "T") else matrix @ few


def apply_adjoint(matrix: Matrix, few: Array) -> Array:
    """The same for its adjoint, without the copy that conjugating it would make."""
    return apply(matrix.mT, few.conj()).conj()


def as_product(matrix: Array) -> Product:
    return Product(matrix, xp.eye(matrix.shape[1], dtype=matrix.dtype))


class QR(NamedTuple):
    q: Matrix  # None if only r was asked for
    r: Array  # It need not be triangular.


def tall_qr(a: Array) -> QR:
    """Each column is reproduced to its own rounding error. In a `Product`, zero rows stay zero."""
    return cholesky_qr(a) if _suits_cholesky(a) else _tsqr(a)


def cholesky_qr(a: Array) -> QR:
    """The same by products, for any length. Householder's method takes over where they fail."""

    def read(turn: Array | None) -> tuple[Array, Array]:
        columns = a if turn is None else a @ turn
        return columns, _gram(columns, None, PANEL)

    def householder(needed: Array) -> QR:
        q, r = _tsqr(given := a * needed)
        return QR(as_product(q * given.any(1, keepdims=True)), r)

    return fall_back(*_cholesky_qr(read, a), householder)


def tall_r(a: Array) -> Array:
    """r alone, with as many rows as a's shorter side."""
    return _stacked_r(lambda: [a], PANEL, a) if _suits_cholesky(a) else triangular_r(a)


def streamed_r(stretches: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """A triangular r, for rows that are read up to three times, in stretches of one shape."""
    r = np.asarray(_stacked_r(stretches, CACHED_PANEL))
    return np.asarray(_triangle(r)) if np.tril(r, -1).any() else r


def triangular_r(a: Array) -> Array:
    return _tsqr(a, wants_q=False).r


def inverse_root(gram: Array) -> tuple[Array, Array]:
    """r⁻¹, for gram = rᴴr. Also whether that lost over a third of the digits."""
    return _first_factor(gram, None)[1:]


def is_long(rows: int, columns: int) -> bool:
    return rows >= max(LONG, 3 * columns)


def _suits_cholesky(a: Array) -> bool:
    return is_long(*a.shape) and a.shape[1] > 2 * SHORT


def _stacked_r(stretches: Callable[[], Iterable[Any]], panel: int, whole: Any = None) -> Array:
    """Sums over the stretches are pairwise, so that their errors hardly grow."""

    def read(turn: Array | None) -> tuple[None, Array]:
        return None, pairwise(xp.add, _paced(_gram(rows, turn, panel) for rows in stretches()))

    def householder(needed: Array) -> QR:
        triangles = _paced(_needed_triangle(rows, needed) for rows in stretches())
        return QR(None, pairwise(lambda *both: _triangle(xp.concatenate(both)), triangles))

    return fall_back(*_cholesky_qr(read, whole), householder).r


def _paced(results: Iterable[Array]) -> Iterator[Array]:
    """The host makes one stretch while the device works on another, and gets no further ahead."""
    previous = None
    for result in results:
        yield result
        jax.block_until_ready(previous)
        previous = result


def _cholesky_qr(read: Callable[[Array | None], tuple[Any, Array]], whole: Any) -> tuple[QR, Array]:
    """CholeskyQR, then if need be preconditioned CholeskyQR. Also whether both failed.

    `read(turn)` gives the columns times that matrix, or None for no q, and their Gram matrix. If
    the `whole` matrix is at hand, the direction that centring took from it is allowed for.
    """
    columns, gram = read(None)
    null = None if whole is None else _centring_null(whole, xp.sqrt(xp.diag(gram).real))
    r, inverse, failed = _first_factor(gram, null)

    def qr(columns: Array | None, inverse: Array, r: Array) -> QR:
        return QR(None if columns is None else Product(columns, inverse), r)

    def preconditioned(needed: Array) -> tuple[QR, Array]:
        turn, back = _preconditioner(gram * needed)
        turned, turned_gram = read(turn)
        r, inverse, failed = _second_factor(turned_gram, back)
        return qr(turned, inverse, r), failed

    return fall_back((qr(columns, inverse, r), failed), failed, preconditioned)


def _centring_null(a: Array, sizes: Array) -> Array:
    """Equal weights of unit length if a's columns sum to zero, as centred samples do, or zeros."""
    weights = unit_columns((sizes > 0).astype(a.dtype)[:, None])
    mean = norm(a @ weights, 0)[0] * weights.real.max()
    is_rounding = mean <= 2 * epsilon(a) * xp.where(sizes > 0, sizes, xp.inf).min()
    return xp.where(is_rounding, weights, 0)


@program()
def _first_factor(gram: Array, null: Array | None) -> tuple[Array, Array, Array]:
    """r, r⁻¹, and whether they failed: squaring must have left two thirds of the digits."""
    if null is not None:  # A direction known to be missing is lent a length, and loses it in r.
        gram = gram + null @ null.T * xp.diag(gram).real.mean()
    triangle, inverse, sizes = _cholesky(gram)
    weakest = 1 / abs2(inverse).sum(0).max()
    failed = xp.isnan(weakest) | graded(weakest, xp.asarray(len(gram) ** 0.5, weakest.dtype))
    failed = failed | ~(is_moderate(sizes, gram.dtype) | (sizes == 0)).all()
    r = triangle * sizes[None, :]
    return (
        r if null is None else r - r @ null @ null.T,
        reciprocal(sizes)[:, None] * inverse,
        failed,
    )


@program()
def _preconditioner(gram: Array) -> tuple[Array, Array]:
    """A matrix that makes the columns nearly orthogonal, and its inverse.

    The Gram matrix has lost half the digits, but its eigenvectors are an orthogonal matrix, and
    multiplying by one loses none. The new columns, scaled, have a well-conditioned Gram matrix.
    """
    # Columns of zeros must come last and stay apart, or they would get others' rounding errors.
    cosines, sizes = _cosines(gram, for_zeros=-1)
    values, turn = (part[..., ::-1] for part in xp.linalg.eigh(cosines))
    turn = turn * ((sizes == 0)[:, None] == (values < -0.5)[None, :])
    return reciprocal(sizes)[:, None] * turn, adjoint(turn) * sizes[None, :]


@program()
def _second_factor(gram: Array, back: Array) -> tuple[Array, Array, Array]:
    """As `_first_factor`, for preconditioned columns, which `back` restores."""
    triangle, inverse, sizes = _cholesky(gram)
    # A column that is only rounding error, as centring leaves one, need not be orthogonal.
    is_noise = sizes * xp.diag(triangle).real <= 4 * epsilon(gram) * sizes.max()
    sound = ((norm(inverse, 0) <= SLACK) | is_noise).all()
    return triangle * sizes[None, :] @ back, reciprocal(sizes)[:, None] * inverse, ~sound


def _cholesky(gram: Array) -> tuple[Array, Array, Array]:
    """r and r⁻¹ for the columns at unit length, and their lengths."""
    cosines, sizes = _cosines(gram, for_zeros=1)
    triangle = adjoint(xp.linalg.cholesky(cosines))
    return triangle, ops.solve_triangular(triangle, xp.eye(len(gram), dtype=gram.dtype)), sizes


def _cosines(gram: Array, for_zeros: int) -> tuple[Array, Array]:
    sizes = xp.sqrt(xp.diag(gram).real)
    unit, stand_ins = reciprocal(sizes), xp.diag(sizes == 0).astype(gram.dtype)
    return gram * unit[:, None] * unit[None, :] + for_zeros * stand_ins, sizes


@program(2)
def _gram(a: Array, turn: Array | None, panel: int) -> Array:
    a = a if turn is None else a @ turn
    if ops.HAS_SYRK and not xp.iscomplexobj(a):
        return a.T @ a
    width = a.shape[1]
    edges = np.linspace(0, width, min(4, max(1, width // panel)) + 1).astype(int)
    panels = [
        xp.pad(adjoint(a[:, start:end]) @ a[:, start:], [(0, 0), (start, 0)])
        for start, end in itertools.pairwise(edges)
    ]
    upper = xp.triu(xp.concatenate(panels))
    return upper + adjoint(xp.triu(upper, 1))


def _tsqr(a: Array, wants_q: bool = True) -> QR:
    """Householder TSQR: the QR of short blocks of rows, and then that of their stacked triangles.

    Where values repeat, as in a factor's dummies, the rounding errors of one long sum all have
    the same sign, and grow until they look like another direction.
    """
    rows, columns = a.shape
    length = BATCHED_QR if wants_q and 2 * columns <= BATCHED_QR else _leaf_length(columns)

    def qr(a: Array) -> QR:
        return QR(*xp.linalg.qr(a)) if wants_q else QR(None, xp.linalg.qr(a, mode="r"))

    if rows <= length:
        return qr(a)
    leaves = -(-rows // length)
    length = -(-rows // leaves)
    padded = xp.pad(a, [(0, leaves * length - rows), (0, 0)])
    q, r = qr(padded.reshape(leaves, length, columns))
    joined, r = _tsqr(r.reshape(-1, columns), wants_q)
    if not wants_q:
        return QR(None, r)
    return QR((q @ joined.reshape(leaves, columns, columns)).reshape(-1, columns)[:rows], r)


_triangle = program()(triangular_r)
_needed_triangle = program()(lambda a, needed: triangular_r(a * needed))


def arithmetic_error(factor: Any) -> float:
    """The relative error that decomposing the factor adds to each row, at worst."""
    short, long = sorted(factor.shape)
    return epsilon(factor) * (4 + min(long, _leaf_length(short)) / 32)


def _leaf_length(columns: int) -> int:
    return max(256, 4 * columns)
