"""A few leading singular triplets, by the cheapest route that keeps their digits.

Nothing here is differentiated.
"""

from jax import Array

from jaxra._engine import xp
from jaxra._linalg import tolerances
from jaxra._linalg.basics import adjoint, fall_back, norm, reciprocal
from jaxra._linalg.lanczos import PartialSVD, has_room, lanczos
from jaxra._linalg.svd import plain_svd
from jaxra._linalg.tall import Matrix, Product, apply, formed, tall_qr

# A Gram matrix with this side takes as long to form as Lanczos's method takes to converge.
GRAM_SIDE = 700
GRAM_BLOCKS = 20  # With room for fewer, Lanczos's method is no faster than all the eigenvectors.


def partial_svd(a: Matrix, count: int) -> PartialSVD:
    """The errors are relative to the largest singular value, or at most a hundred times that."""
    rows, columns = a.shape
    if rows < columns:  # Conjugating a itself would copy it.
        v, s, u, converged = partial_svd(a.mT, count)
        return PartialSVD(u.conj(), s, v.conj(), converged)
    if columns > GRAM_SIDE and has_room(columns, count):
        return lanczos(a, count)
    a = formed(a)
    found = _by_gram(a, count)
    lost_digits = ~(found.s[-1] ** 2 > tolerances.SQUARABLE(a) * found.s[0] ** 2)
    return fall_back(found, lost_digits, lambda needed: _by_qr(a * needed, count))


def product(left: Matrix, right: Matrix) -> Matrix:
    """left @ right, unless some dozens of products with both would cost less than forming it."""
    (rows, inner), columns = left.shape, right.shape[1]
    is_costly = rows * columns * (inner + GRAM_SIDE) > GRAM_SIDE * inner * (rows + columns)
    return Product(left, right) if is_costly and min(rows, columns) > GRAM_SIDE else left @ right


def _by_gram(a: Array, count: int) -> PartialSVD:
    gram = adjoint(a) @ a

    def eigenvectors(needed: Array | bool = True) -> Array:
        return xp.linalg.eigh(gram * needed)[1][:, : -count - 1 : -1]

    if has_room(len(gram), count, GRAM_BLOCKS):
        found = lanczos(gram, count)
        v = fall_back(found.v, ~found.converged, eigenvectors)
    else:
        v = eigenvectors()
    image = apply(a, v)
    s = norm(image, 0)
    return PartialSVD(image * reciprocal(s)[None, :], s, v, xp.asarray(True))


def _by_qr(a: Array, count: int) -> PartialSVD:
    q, r = tall_qr(a)
    u, s, vh = plain_svd(r)
    return PartialSVD(apply(q, u[:, :count]), s[:count], adjoint(vh[:count]), xp.asarray(True))
