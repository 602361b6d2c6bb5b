"""Principal component analysis."""

from jax import Array

from jaxra._core.block import svd_of
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, require_moments
from jaxra._engine import entry, program
from jaxra._engine.trees import all_finite, map_batch, nan_unless
from jaxra._linalg.basics import adjoint, unit_columns
from jaxra._linalg.truncated import TruncatedSVD
from jaxra._methods.components import Components, assemble, checked_count
from jaxra._methods.ridge import unregularized
from jaxra._methods.routes import routes_for_pca
from jaxra._methods.shortcuts import attempt


@entry
def pca(moments: Moments, n_components: int) -> Fit:
    """The directions of x with the most variance: Sxx v = λ v.

    If the moments have y, the fit is principal component regression. If not, x stands in for
    y, and `predict` rebuilds x from its components. For both blocks together, pass
    `moments.joint()`.
    """
    require_moments(moments, "pca")
    count = checked_count(n_components, moments.x.n_variables)

    def in_full(moments: Moments) -> Fit:
        return _pca(moments, svd_of(moments.x, lazy=True), count)

    return attempt(routes_for_pca(moments, count), moments, count, in_full)


@program(2)
def _pca(moments: Moments, svd: TruncatedSVD, count: int) -> Fit:
    def fit(moments: Moments, svd: TruncatedSVD) -> Fit:
        variances, directions = svd.principal(min(count, len(svd.core)))
        latent = svd.w @ (adjoint(svd.core) @ directions)
        return fit_from_x(moments, svd, variances, svd.u @ directions, latent, count)

    return map_batch(fit, (moments, svd), [moments.batch_shape] * 2)


def fit_from_x(
    moments: Moments,
    svd: TruncatedSVD,
    eigenvalues: Array,
    weights: Array,
    latent: Array,
    count: int,
) -> Fit:
    """Complete components that x alone has chosen. If there is no y, they predict x."""
    x, y = moments.x, moments.y or moments.x
    if moments.y is None:
        found = Components(eigenvalues, weights, weights, latent, latent)
    else:
        y_weights = unit_columns(y.factor @ unit_columns(latent))
        found = Components(eigenvalues, weights, y_weights, latent, adjoint(y.factor) @ y_weights)
    stability = unregularized(svd).stability_ratio()
    valid = x.is_finite & y.is_finite & all_finite(svd.core)
    return nan_unless(valid, assemble(x, y, found, count, svd.rank, stability))
