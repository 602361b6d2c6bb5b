"""Components found one at a time, each from what the earlier ones leave: W2A and PLS2.

The blocks are never deflated or decomposed again. Ridge regression on x less its earlier latent
variables equals ridge regression on x itself with those variables as free covariates.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxra._core.linalg.axes import beyond
from jaxra._core.linalg.basics import (
    abs2,
    adjoint,
    keep_columns,
    norm,
    outside,
    reciprocal,
    root,
    unit_columns,
)
from jaxra._core.linalg.derivatives import Operator, differentiate_as, eigenvectors
from jaxra._methods.components import Components
from jaxra._methods.pair import Pair
from jaxra._methods.ridge import Ridge


class _State(NamedTuple):
    found: Components  # with latent variables of unit length
    covariates: Array  # x's latent variables, orthonormal under `Ridge.dual`
    duals: Array  # and their images under it


def sequential(pair: Pair, a: Array, b: Array, count: int, *, deflate_y: bool) -> Components:
    """W2A if y is deflated by its own latent variables, and PLS2 if it is not."""
    x_axes, y_axes = lax.stop_gradient((pair.x_axes, pair.y_axes))
    n_y, n_x = pair.link.cosines.shape
    count = min(count, n_x, n_y) if deflate_y else min(count, n_x)

    # Values are found along the blocks' own axes, where large units cannot spill into small
    # ones. The columns are x's axes, then whatever y has outside them.
    whitened = jnp.concatenate([pair.link.cosines, adjoint(outside(x_axes.w, y_axes.w))], axis=1)
    y = y_axes.singular_values[:, None] * whitened
    x_span = keep_columns(jnp.eye(y.shape[1], n_x, dtype=y.dtype), x_axes.live)
    ridge = lax.stop_gradient(Ridge(x_axes._replace(u=x_span[:n_x], w=x_span), a, b))

    def leading(apply: Operator, found: Components, _: Array) -> tuple[Array, tuple]:
        values, vectors = jnp.linalg.eigh(apply(jnp.eye(n_y, dtype=y.dtype)))
        values, vectors = jnp.maximum(values[::-1], 0), vectors[:, ::-1]
        if not deflate_y:
            # RDA's y weights are orthogonal, which fixes their tiny entries in large units.
            vectors = outside(unit_columns(found.y_weights) * (ridge.a == 0), vectors)
        left = outside(found.y_latent, adjoint(whitened)) if deflate_y else adjoint(whitened)
        correlation = norm(outside(found.x_latent[:n_x], left[:n_x]).ravel(), 0)
        room = jnp.minimum(x_axes.rank, y_axes.rank) if deflate_y else x_axes.rank
        exists = (correlation > pair.link.tolerance) & ((found.eigenvalues > 0).sum() < room)
        values, vectors = values * exists, keep_columns(vectors, exists & (values > 0))
        return vectors[:, :1], (values, vectors)

    found, spectra = _deflate(ridge, y, leading, count, deflate_y)
    found = found._replace(
        x_weights=x_axes.u @ found.x_weights,
        y_weights=y_axes.u @ found.y_weights,
        x_latent=x_axes.w @ found.x_latent[:n_x],
        y_latent=x_axes.w @ found.y_latent[:n_x] + found.y_latent[n_x:],
    )

    def smooth(pair: Pair, a: Array, b: Array, values: Array, vectors: Array) -> Components:
        def leading(apply: Operator, _: Components, step: Array) -> tuple[Array, tuple]:
            return eigenvectors(apply, values[step], pair.y_axes.u @ vectors[step], 1), ()

        ridge = Ridge(pair.x_axes, a, b, beyond(pair.x, pair.x_axes))
        return _deflate(ridge, pair.y, leading, count, deflate_y)[0]

    return differentiate_as(smooth, found, pair, a, b, *spectra)


def _deflate(
    ridge: Ridge, y: Array, leading: Callable, count: int, deflate_y: bool
) -> tuple[Components, tuple]:
    """Take `count` steps. `leading` solves each one's eigenproblem, and may keep notes."""

    def step(state: _State, index: Array) -> tuple[_State, tuple]:
        found = state.found

        def y_left(latent: Array) -> Array:
            return outside(found.y_latent, latent) if deflate_y else latent

        def regress(target: Array) -> tuple[Array, Array]:
            weights, latent = ridge.regress(_free(state, target))
            undeflated = weights - found.x_weights @ (adjoint(found.x_latent) @ latent)
            return undeflated, outside(found.x_latent, latent)

        def apply(u: Array) -> Array:
            return y @ y_left(regress(y_left(adjoint(y) @ u))[1])

        u, notes = leading(apply, found, index)
        y_latent = y_left(adjoint(y) @ u)
        weights, x_latent = regress(y_latent)
        eigenvalue = (y_latent.conj() * x_latent).sum(0).real
        if deflate_y:
            u = u - found.y_weights @ (adjoint(found.y_latent) @ (adjoint(y) @ u))
        x_unit, y_unit = (reciprocal(root(abs2(z).sum())) for z in (x_latent, y_latent))
        new = Components(
            eigenvalue, weights * x_unit, u * y_unit, x_latent * x_unit, y_latent * y_unit
        )

        covariate = unit_columns(_free(state, x_latent))
        dual = ridge.dual(covariate)
        unit = reciprocal(root(jnp.abs(jnp.vdot(covariate, dual).real)))
        added = _State(new, covariate * unit, dual * unit)
        return jax.tree.map(lambda a, b: a.at[..., index].set(b[..., 0]), state, added), notes

    def zeros(rows: int) -> Array:
        return jnp.zeros((rows, count), y.dtype)

    latent = zeros(y.shape[1])
    nothing = Components(latent[0].real, zeros(len(ridge.axes.u)), zeros(len(y)), latent, latent)
    state, notes = lax.scan(step, _State(nothing, latent, latent), jnp.arange(count))
    return state.found, notes


def _free(state: _State, target: Array) -> Array:
    """The target less its fit on the free covariates. Twice, as in `outside`."""
    for _ in range(2):
        target = target - state.covariates @ (adjoint(state.duals) @ target)
    return target
