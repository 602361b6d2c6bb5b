"""The matrix P = aI + b Sxx, whose inverse sets a method's place between RDA and PLS."""

from typing import NamedTuple

from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.covariance import cholesky_root
from jaxra._core.moments import Moments
from jaxra._engine import ops, xp
from jaxra._linalg.basics import abs2, adjoint, outside, pad_columns, reciprocal
from jaxra._linalg.derivatives import solve_diagonal, vanishing
from jaxra._linalg.truncated import TruncatedSVD


class Ridge(NamedTuple):
    """Ridge regression on x's axes. Its value is diagonal, so a new α costs no decomposition.

    The factor X is u core wᴴ + rest, where `rest` is zero but carries the derivatives that
    would raise its rank. At a = 0 the inverse is the pseudo-inverse, and ignores them.
    """

    svd: TruncatedSVD
    a: Array
    b: Array
    rest: Array | None = None

    @property
    def diagonal(self) -> Array:
        """P's eigenvalues along the axes."""
        return self.a + self.b * xp.diag(self.svd.core).real ** 2

    def apply(self, coordinates: Array) -> Array:
        """P, along the axes."""
        core = self.svd.core
        return self.a * coordinates + self.b * (core @ (adjoint(core) @ coordinates))

    def regress(self, target: Array) -> tuple[Array, Array]:
        """The weights v = P⁻¹ X target, and their latent variables Xᴴv."""
        return self.expand(self._coordinates(target), target)

    def expand(self, coordinates: Array, target: Array) -> tuple[Array, Array]:
        """The same, when v's coordinates along the axes are known."""
        weights, latent = self.excess(target)
        along = adjoint(self.svd.core) @ coordinates
        return weights + self.svd.u @ coordinates, latent + self.svd.w @ along

    def excess(self, target: Array) -> tuple[Array, Array]:
        """What `rest` adds to those weights and latent variables."""
        if self.rest is None:
            return xp.zeros((1, 1), target.dtype), xp.zeros((1, 1), target.dtype)
        weights = self.rest @ target * reciprocal(self.a)
        return weights, adjoint(self.rest) @ weights

    def residual(self, target: Array) -> Array:
        """target − b Xᴴv, to first order in `rest`, and without the cancellation."""
        return self.a * self._dual_along_axes(target) + outside(self.svd.w, target, passes=1)

    def dual(self, latent: Array) -> Array:
        """(aI + b XᴴX)⁻¹ applied to latent variables of x."""
        rest = vanishing(outside(self.svd.w, latent, passes=1))
        return self._dual_along_axes(latent) + rest * reciprocal(self.a)

    def stability_ratio(self) -> Array:
        """P's largest eigenvalue over its smallest."""
        variances, _ = self.svd.principal(len(self.svd.core))
        smallest = pad_columns(variances, len(self.svd.u))[-1]
        if self.rest is not None:  # Where just one direction is missing, this is its variance.
            rest, is_missing = self.rest, self.svd.rank == len(self.svd.u) - 1
            smallest = smallest + ops.for_derivatives(
                lambda: is_missing * abs2(rest).sum(), smallest
            )
        top, bottom = self.a + self.b * variances[0], self.a + self.b * smallest
        return xp.where(bottom > 0, top * reciprocal(bottom), xp.inf)

    def _dual_along_axes(self, target: Array) -> Array:
        return self.svd.w @ self.svd.solve(self._coordinates(target))

    def _coordinates(self, target: Array) -> Array:
        rhs = self.svd.core @ (adjoint(self.svd.w) @ target)
        return solve_diagonal(self.apply, self.diagonal, rhs)


def ridge_terms(x: Block, alpha: Array, relative: bool) -> tuple[Array, Array]:
    """a and b of P = αI + (1 − α) Sxx. If `relative`, I is multiplied by x's mean variance."""
    alpha = alpha.astype(x.variance.dtype)
    if not relative:
        return alpha, 1 - alpha
    unit = ops.squares(x.factor, 1).sum() / x.n_variables
    return alpha * xp.where(unit > 0, unit, 1), 1 - alpha


def ridge_at(x: Block, svd: TruncatedSVD, alpha: Array, relative: bool) -> Ridge:
    return Ridge(svd, *ridge_terms(x, alpha, relative))


def unregularized(svd: TruncatedSVD) -> Ridge:
    """P = Sxx."""
    dtype = svd.accuracy.dtype
    return Ridge(svd, xp.zeros((), dtype), xp.ones((), dtype))


def penalty_root(penalty: ArrayLike | None, moments: Moments) -> Array | None:
    """The Cholesky factor of the penalty."""
    if penalty is None:
        return None
    factor = moments.x.factor
    matrix = checks.matrix("penalty", penalty, square=True)
    if matrix.shape[-1] != factor.shape[-2]:
        raise ValueError(
            f"penalty has shape {matrix.shape}, but x has {factor.shape[-2]} variables. "
            "It needs a row and a column for each."
        )
    if xp.iscomplexobj(matrix) and not xp.iscomplexobj(factor):
        raise ValueError("penalty is complex, but the moments are real. Pass a real penalty.")
    return cholesky_root("penalty", matrix, factor.dtype, "Add a small multiple of I.")


def single_penalty_root(penalty: ArrayLike | None, moments: Moments) -> Array | None:
    metric = penalty_root(penalty, moments)
    if metric is not None and metric.ndim > 2:
        raise ValueError(f"penalty has shape {metric.shape}. Pass one matrix, or use vmap.")
    return metric
