"""A block in new variables, for which P = aI + b Sxx is the identity.

A method's components are then the singular vectors of the new variables' cross-covariance.
"""

from typing import Any, NamedTuple

from jax import Array

from jaxra._core.block import Block, svd_of
from jaxra._engine import ops, xp
from jaxra._linalg.basics import abs2, adjoint, norm
from jaxra._linalg.partial import GRAM_SIDE
from jaxra._linalg.tall import Matrix, Product, apply, cholesky_qr, inverse_root
from jaxra._linalg.truncated import noise_floor
from jaxra._methods.problem import NO_GAP


class Sphered(NamedTuple):
    weights: Matrix  # They give the new variables. None if those are the block's own.
    factor: Matrix
    noise: Array  # The size of all the rounding errors that may hide a lost rank.
    is_sound: Any = True

    @classmethod
    def of(cls, block: Block) -> "Sphered":
        """For P = I."""
        return cls(None, block.factor, norm(block.noise, 0))

    def restored(self, weights: Array) -> Array:
        return weights if self.weights is None else apply(self.weights, weights)


def as_it_is(block: Block, other: Block) -> Sphered:
    """For P = I. Where both blocks have more variables than columns, a QR makes this one square."""
    (variables, columns), plain = block.factor.shape, Sphered.of(block)
    if columns < min(GRAM_SIDE, other.n_variables, 2 * variables / 3):
        q, r = cholesky_qr(block.factor)
        return plain._replace(weights=q, factor=r)
    return plain


def by_cholesky(block: Block, a: Array, b: Array) -> Sphered:
    """It is sound if P is well conditioned, and no direction is near its rounding error."""
    ridge = xp.diag(a * (block.variance > 0))
    inverse, failed = inverse_root(b * (block.factor @ adjoint(block.factor)) + ridge)
    noise = xp.sqrt((block.noise**2 @ abs2(inverse)).sum())
    is_sound = ~failed & (reach_of_noise(block) * xp.sqrt(b) * noise < 1)
    # With no ridge, that has shown the rank to be full.
    return Sphered(inverse, Product(adjoint(inverse), block.factor), noise * (a > 0), is_sound)


def by_svd(block: Block, a: Array, b: Array) -> Sphered:
    """For any block, but one whose rank is in doubt: the full route warns of that."""
    svd = svd_of(block, lazy=True)
    s = svd.singular_values
    whiten = xp.where(svd.live, ops.rsqrt(a + b * s**2), 0)
    weights = Product(svd.u, xp.diag(whiten).astype(svd.w.dtype))
    factor = adjoint(svd.w) * (whiten * s)[:, None]
    return Sphered(weights, factor, xp.zeros((), s.dtype), svd.accuracy <= NO_GAP)


def reach_of_noise(block: Block) -> float:
    """In units of each row's error. It is twice the rank's, so that no doubt is settled by it."""
    return 2 * noise_floor(*block.factor.shape)
