"""Square roots of covariance matrices, with derivatives that allow for singular ones."""

import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import adjoint, keep_columns, reciprocal
from jaxra._core.linalg.derivatives import vanishing


def absorb(factor: Array, inverse: Array, excess: Array) -> Array:
    """A factor of factor factorᴴ + excess, to first order in a vanishing Hermitian excess.

    `inverse` is the factor's pseudo-inverse. What would raise the rank is left out: no factor
    changes smoothly that way.
    """
    step = excess @ adjoint(inverse)
    return factor + step - factor @ (inverse @ step) / 2


def square_root(matrix: Array, precision: float) -> tuple[Array, Array]:
    """A factor of a Hermitian matrix with entries good to `precision`, and its eigenvalues."""
    values, vectors = jnp.linalg.eigh(lax.stop_gradient(matrix))
    live = values > precision * values[-1]
    roots = jnp.sqrt(jnp.where(live, values, 0))
    factor = keep_columns(vectors * roots[None, :], live)
    inverse = adjoint(vectors * reciprocal(roots)[None, :])
    # Each step makes one more order of derivative exact.
    for _ in range(2):
        factor = absorb(factor, inverse, vanishing(matrix - factor @ adjoint(factor)))
    return factor, values


def shrink(factor: Array) -> Array:
    """A factor of the same matrix with no more columns than rows. Not for differentiation."""
    rows, columns = factor.shape[-2:]
    return adjoint(jnp.linalg.qr(adjoint(factor), mode="r")) if columns > rows else factor
