"""Derivatives that survive tied eigenvalues and lost rank.

No decomposition is ever differentiated. Values come from decompositions of frozen inputs, and
derivatives from the equations that define those values, solved in the frozen bases. First and
second derivatives are exact wherever the quantity is smooth.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.basics import adjoint, epsilon, keep_columns, precise, reciprocal

T = TypeVar("T")
Operator = Callable[[Array], Array]


def differentiate_as(smooth: Callable[..., T], value: T, *args: Any) -> T:
    """Return `value`, with the derivatives of `smooth(*args)`.

    The two must be equal up to rounding. `smooth` is traced only under differentiation, and
    must take everything that is traced through `args`. `value` must be computed from them too,
    or vmap would batch the derivative and not the value.
    """
    return _differentiate_as(smooth, lax.stop_gradient(value), args)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _differentiate_as(smooth: Callable[..., T], value: T, args: tuple) -> T:
    return value


@_differentiate_as.defjvp
@precise
def _differentiate_as_jvp(smooth: Callable[..., T], primals: tuple, tangents: tuple) -> tuple[T, T]:
    value, args = primals
    return _differentiate_as(smooth, value, args), jax.jvp(smooth, args, tangents[1])[1]


def vanishing(a: Array) -> Array:
    """Exact zeros, with a's derivatives: for what is zero here but not nearby."""
    return differentiate_as(lambda a: a, jnp.where(False, a, 0), a)


def solve_diagonal(apply: Operator, diagonal: Array, b: Array) -> Array:
    """Solve apply(x) = b, for an operator whose value is diagonal though its derivative is not."""
    diagonal = lax.stop_gradient(diagonal)[:, None]

    def solve(_: Operator, rhs: Array) -> Array:
        return rhs / diagonal

    return lax.custom_linear_solve(apply, b, solve, solve)


def eigenvectors(apply: Operator, values: Array, vectors: Array, count: int) -> Array:
    """Give derivatives to the leading eigenvectors of a positive semi-definite operator.

    `values`, in descending order, and `vectors` are all its non-zero eigenpairs, padded with
    zeros. Tied vectors turn only out of the subspace that they share, never within it, so
    whatever depends on that subspace alone has the right derivatives.
    """
    values, vectors = lax.stop_gradient((values, vectors))
    start, leading = vectors[:, :count], values[:count]
    # A gap that is no tie is at least √ε, so dividing by it leaves half the digits.
    breaks = values[1:] < values[:-1] * (1 - epsilon(values) ** 0.5)
    cluster = jnp.cumsum(jnp.pad(breaks, (1, 0)))
    tied = cluster[:, None] == cluster[None, :count]
    exists = leading > 0
    inverse_gaps = reciprocal(jnp.where(tied, 0, values[:, None]) - leading[None, :])

    def residual(u: Array) -> Array:
        image = apply(u)
        return image - u @ jnp.where(tied[:count], adjoint(start) @ image, 0)

    def solve(_: Operator, rhs: Array) -> Array:
        inside = adjoint(vectors) @ rhs
        beyond = (rhs - vectors @ inside) * reciprocal(leading)[None, :]
        return keep_columns(vectors @ (inverse_gaps * inside) - beyond, exists)

    def solve_transposed(jacobian: Operator, rhs: Array) -> Array:
        return solve(jacobian, rhs.conj()).conj()

    u = lax.custom_root(
        residual,
        start,
        lambda _, solution: solution,
        lambda jacobian, rhs: lax.custom_linear_solve(jacobian, rhs, solve, solve_transposed),
    )
    # The root has startᴴu = I, and so leaves unit length at second order.
    return u - u @ vanishing(adjoint(u) @ u) / 2
