"""Two blocks, decomposed once for any number of fits, and the components of one SVD."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.axes import Axes, beyond
from jaxra._core.linalg.basics import adjoint, epsilon, keep_columns
from jaxra._core.linalg.derivatives import differentiate_as, eigenpairs
from jaxra._core.linalg.svd import svd
from jaxra._methods.components import Components
from jaxra._methods.ridge import Ridge


class Pair(NamedTuple):
    """Only x, y and x_axes carry derivatives."""

    x: Array
    y: Array
    x_axes: Axes
    y_axes: Axes
    cosines: Array  # between y's axes and x's: the cross-covariance, whitened on both sides
    tolerance: Array  # A correlation below this is rounding error.
    rank: Array  # of the cross-covariance


def pair_up(x: Array, y: Array, x_axes: Axes, y_axes: Axes) -> Pair:
    y_axes, x_w = lax.stop_gradient((y_axes, x_axes.w))
    cosines = adjoint(y_axes.w) @ x_w
    # One weak axis says little about the others, so its inaccuracy counts only up to √ε.
    tolerance = jnp.minimum(x_axes.accuracy + y_axes.accuracy, epsilon(cosines) ** 0.5)
    rank = (jnp.linalg.svdvals(cosines) > tolerance).sum(dtype=jnp.int32)
    return Pair(x, y, x_axes, y_axes, cosines, tolerance, rank)


def simultaneous(pair: Pair, a: Array, b: Array, count: int) -> Components:
    """The leading solutions of (aI + b Sxx)⁻¹ Sxy Syx v = λ v, from one SVD."""
    count = min(count, *pair.cosines.shape)
    ridge = lax.stop_gradient(Ridge(pair.x_axes, a, b))
    x_axes, y_axes = ridge.axes, pair.y_axes
    sx, sy = x_axes.singular_values[:, None], y_axes.singular_values[:, None]
    whiten = lax.rsqrt(ridge.diagonal)[:, None]
    left, sigma, right = svd(sy * pair.cosines * (sx * whiten).T, pair.rank, count)

    # Scaled as `_solutions` scales them.
    weights = whiten * right[:, :count] * sigma[None, :count]
    found = Components(
        eigenvalues=sigma[:count] ** 2,
        x_weights=x_axes.u @ weights,
        y_weights=y_axes.u @ left[:, :count],
        x_latent=x_axes.w @ (sx * weights),
        y_latent=y_axes.w @ (sy * left[:, :count]),
    )

    def smooth(pair: Pair, a: Array, b: Array, sigma: Array, left: Array) -> Components:
        ridge = Ridge(pair.x_axes, a, b, beyond(pair.x, pair.x_axes))
        return _solutions(ridge, pair.y, sigma**2, pair.y_axes.u @ left, count)

    return differentiate_as(smooth, found, pair, a, b, sigma, left)


def _solutions(ridge: Ridge, y: Array, values: Array, vectors: Array, count: int) -> Components:
    """The same components from their equations: Syx P⁻¹ Sxy u = λ u, and v = P⁻¹ Sxy u."""
    eigenvalues, u = eigenpairs(
        lambda u: y @ ridge.regress(adjoint(y) @ u)[1], values, vectors, count
    )
    y_latent = keep_columns(adjoint(y) @ u, values[:count] > 0)
    weights, x_latent = ridge.regress(y_latent)
    return Components(eigenvalues, weights, u, x_latent, y_latent)
