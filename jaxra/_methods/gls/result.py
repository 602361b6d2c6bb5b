"""The result of `gls`."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxra._core.linalg.basics import outside, precise
from jaxra._core.trees import Shape, describe, record
from jaxra._methods.gls.correlation import AR1, Exponential
from jaxra._methods.gls.solve import Regression


@record
class GLSFit:
    """The fit of data = basis @ coefficients + residuals, whose covariance is σ²Ω.

    Vectors are on the last axis, which is absent if the data were 1-D.

    Attributes
    ----------
    coefficients, standard_errors
        Of shape (..., terms, vectors).
    residuals
        Of shape (..., points, vectors).
    whitened_residuals
        L⁻¹ residuals, with Ω = L Lᵀ and L lower triangular. Over `sigma`, they are nlme's
        normalised residuals.
    sigma
        The estimate of σ. Under ML it divides by the number of points, and under REML by that less
        the number of terms. Standard errors always use the second, as in nlme.
    log_likelihood
        Restricted under REML, where it cannot be compared between bases.
    parameter
        The model's ρ or length for each vector, or None if there is no model.
    converged
        False where the likelihood has no maximum inside the parameter's range.
    """

    coefficients: Array
    standard_errors: Array
    residuals: Array
    whitened_residuals: Array
    sigma: Array
    log_likelihood: Array
    parameter: Array | None
    converged: Array
    _r_inverse: Array  # (..., 1 or vectors, terms, terms)
    _unbiased_sigma: Array  # (..., vectors)
    # To repeat the fit on noise: the basis and a model, or if Ω was fixed, the whitened basis's Q.
    _design: Array
    _estimated_model: AR1 | Exponential | None
    _method: str
    _pooled: bool

    @property
    def batch_shape(self) -> Shape:
        return self._design.shape[:-2]

    @property
    @jax.jit
    @precise
    def covariance(self) -> Array:
        """Of the coefficients, with shape (..., vectors, terms, terms)."""
        root = self._r_inverse * self._unbiased_sigma[..., None, None]
        return (root @ root.mT).reshape(self.sigma.shape + root.shape[-2:])

    def __repr__(self) -> str:
        return describe(self, "coefficients standard_errors sigma parameter converged")


def residuals_of_noise(fit: GLSFit, key: Array) -> Array:
    """The whitened residuals of one unbatched fit, repeated on noise that follows its model.

    They do not depend on the coefficients or on σ. If Ω was fixed, one column serves all vectors.
    """
    design, model = fit._design, fit._estimated_model
    if model is None or fit.parameter is None:
        return outside(design, jax.random.normal(key, (len(design), 1), design.dtype))

    parameters, noisy = fit.parameter.reshape(-1), fit.sigma.reshape(-1) > 0
    noise = jax.random.normal(key, (len(design), len(parameters)), design.dtype)
    if fit._pooled:
        data = model.root(parameters[0], len(design)).color(noise)
    else:
        data = jax.lax.map(
            lambda each: model.root(each[0], len(design)).color(each[1][:, None])[:, 0],
            (parameters, noise.T),
        ).T
    regression = Regression(design, jnp.where(noisy[None, :], data, 0), model, noisy)
    return regression.estimated(fit._method, fit._pooled).whitened_residuals
