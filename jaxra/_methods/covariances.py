"""What is done with the modes of maximum covariance analysis: rotating them, and their total."""

import dataclasses

from jax import Array

from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, responses
from jaxra._engine import entry, host_entry, ops, program, xp
from jaxra._engine.trees import map_batch
from jaxra._linalg import tolerances
from jaxra._linalg.basics import abs2, adjoint, norm, reciprocal, root
from jaxra._methods.components import Components, assemble
from jaxra._methods.continuum import pls
from jaxra._methods.varimax import varimax_rotation


@entry
def rotated_mca(moments: Moments, n_components: int, *, max_iterations: int = 1000) -> Fit:
    """PLS-SVD, with the singular vectors of both blocks rotated together by varimax.

    Each is first scaled by the root of its singular value (Cheng and Dunkerton, 1995). The rotated
    vectors of y are along `y_patterns`, and those of x along its covariances with y's latent
    variables. Each of the `eigenvalues` is the squared norm of one mode's part of Syx. The latent
    variables of x together predict what PLS's do.
    """
    limit = checks.count("max_iterations", max_iterations)
    fit = _rotated(moments, pls(moments, n_components), limit)
    checks.warn_unless(fit.converged, "rotated_mca did not converge", "Raise max_iterations.")
    return fit


@program()
def _rotated(moments: Moments, plain: Fit, limit: Array) -> Fit:
    def rotate(moments: Moments, fit: Fit) -> Fit:
        x, y = moments.x, responses(moments, "rotated_mca")
        roots = root(root(fit.eigenvalues))[None, :]
        vectors = xp.concatenate([fit.x_weights, fit.y_weights]) * roots
        size = norm(vectors, 1)
        counts = size > tolerances.IN_SPAN(size) * size.max()
        rotation, converged = varimax_rotation(vectors * reciprocal(size * counts)[:, None], limit)
        on_x, on_y = xp.split(abs2(vectors @ rotation), [x.n_variables])
        squares = on_x.sum(0) * on_y.sum(0)
        order = xp.argsort(-squares)
        # With the inverse scaling, each latent variable covaries with its own partner alone.
        mixing = reciprocal(roots).T * ops.take(rotation, order, 1)
        v, u = fit.x_weights @ mixing, fit.y_weights @ mixing
        found = Components(
            ops.take(squares, order), v, u, adjoint(x.factor) @ v, adjoint(y.factor) @ u
        )
        result = assemble(x, y, found, len(order), fit.x_rank, fit.stability_ratio)
        return dataclasses.replace(result, converged=fit.converged & converged)

    return map_batch(rotate, (moments, plain), [moments.batch_shape] * 2)


@host_entry
def total_squared_covariance(moments: Moments) -> Array:
    """‖Syx‖², through the smaller of that matrix and the blocks' Gram matrices."""
    x, y = moments.x.factor, responses(moments, "covariance_fraction").factor
    if x.shape[-2] * y.shape[-2] <= x.shape[-1] * (x.shape[-2] + y.shape[-2]):
        return abs2(y @ adjoint(x)).sum((-2, -1))
    return ((adjoint(x) @ x) * (adjoint(y) @ y).conj()).real.sum((-2, -1))
