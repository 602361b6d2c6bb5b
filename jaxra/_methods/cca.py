"""Canonical correlation analysis."""

import functools

import jax
import jax.numpy as jnp

from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import adjoint, precise
from jaxra._core.moments import Moments, responses
from jaxra._core.trees import all_finite, map_batch, nan_unless, zero_unless
from jaxra._methods.components import assemble, component_count
from jaxra._methods.pair import pair_up, simultaneous
from jaxra._methods.ridge import unregularized


def cca(moments: Moments, n_components: int) -> Fit:
    """The pairs of latent variables with the largest correlation, √λ.

    The weights solve Sxx⁺ Sxy Syy⁺ Syx v = λ v. With few samples the leading correlations are 1
    whatever the data, so reduce the blocks with `moments.truncated` first.
    """
    limit = min(responses(moments, "cca").factor.shape[-2], moments.x.factor.shape[-2])
    meaning = "the number of variables in the smaller block"
    return _cca(moments, component_count(n_components, limit, meaning))


@functools.partial(jax.jit, static_argnums=1)
@precise
def _cca(moments: Moments, count: int) -> Fit:
    def fit(moments: Moments) -> Fit:
        valid = all_finite((moments.x, moments.y))
        x, y = zero_unless(valid, (moments.x, responses(moments, "cca")))
        x_axes, y_axes = x.axes(), y.axes()

        # CCA is RDA of the whitened responses.
        identity = jnp.eye(len(y_axes.core), dtype=y_axes.core.dtype)
        white_axes = y_axes._replace(u=identity, core=identity)
        pair = pair_up(x.factor, adjoint(y_axes.w), x_axes, white_axes)
        ridge = unregularized(x_axes)
        found = simultaneous(pair, ridge.a, ridge.b, count)
        found = found._replace(y_weights=y_axes.u @ y_axes.solve_adjoint(found.y_weights))
        return nan_unless(valid, assemble(x, y, found, count, x_axes.rank, ridge.stability_ratio()))

    return map_batch(fit, [moments], [moments.batch_shape])
