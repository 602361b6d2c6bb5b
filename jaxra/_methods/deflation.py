"""Components found one at a time, each from what the earlier ones leave: W2A and PLS2.

x is never deflated or decomposed again. Ridge regression on x less its earlier latent
variables equals ridge regression on x itself with those variables as free covariates.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.basics import (
    abs2,
    adjoint,
    epsilon,
    keep_columns,
    norm,
    outside,
    reciprocal,
    root,
    unit_columns,
)
from jaxra._linalg.derivatives import Operator, differentiate_as, eigenvectors
from jaxra._linalg.truncated import TruncatedSVD, beyond
from jaxra._methods.components import Components
from jaxra._methods.problem import Problem
from jaxra._methods.ridge import Ridge


class _State(NamedTuple):
    found: Components  # with latent variables of unit length
    covariates: Array  # x's latent variables, orthonormal under `Ridge.dual`
    duals: Array  # and their images under it
    residuals: Array  # of ridge regression, for each y latent variable


def sequential(problem: Problem, a: Array, b: Array, count: int, *, deflate_y: bool) -> Components:
    """W2A if y is deflated by its own latent variables, and PLS2 if it is not."""
    x_svd, y_svd = ops.stop_gradient((problem.x_svd, problem.y_svd))
    n_y, n_x = problem.cosines.shape
    count = min(count, n_x, n_y) if deflate_y else min(count, n_x)

    # For the values, variables too are replaced by coordinates along each block's axes.
    whitened = _to_axes(x_svd, adjoint(y_svd.w))
    y = y_svd.singular_values[:, None] * whitened
    ridge = ops.stop_gradient(_ridge_on_axes(x_svd._replace(u=xp.eye(n_x, dtype=y.dtype)), a, b))

    def leading(apply: Operator, found: Components, _: Array) -> tuple[Array, tuple]:
        values, vectors = xp.linalg.eigh(apply(xp.eye(n_y, dtype=y.dtype)))
        values, vectors = values[::-1], vectors[:, ::-1]
        left = outside(found.y_latent, adjoint(whitened)) if deflate_y else adjoint(whitened)
        correlation = norm(outside(found.x_latent[:n_x], left[:n_x]).ravel(), 0)
        room = xp.minimum(x_svd.rank, y_svd.rank) if deflate_y else x_svd.rank
        exists = (correlation > problem.tolerance) & ((found.eigenvalues > 0).sum() < room)
        nonzero = exists & (values > n_y * epsilon(values) * values[0])
        values, vectors = values * nonzero, vectors * nonzero[None, :]
        return vectors[:, :1], (values, vectors)

    found, spectra = _deflate(ridge, y, leading, count, deflate_y, refine=True)
    found = _from_axes(x_svd, found)._replace(
        x_weights=x_svd.u @ found.x_weights, y_weights=y_svd.u @ found.y_weights
    )

    def smooth(problem: Problem, a: Array, b: Array, values: Array, vectors: Array) -> Components:
        def leading(apply: Operator, _: Components, step: Array) -> tuple[Array, tuple]:
            return eigenvectors(apply, values[step], problem.y_svd.u @ vectors[step], 1), ()

        svd = problem.x_svd
        ridge = _ridge_on_axes(svd, a, b, xp.pad(beyond(problem.x.factor, svd), [(0, 0), (n_x, 0)]))
        found, _ = _deflate(ridge, _to_axes(svd, problem.y.factor), leading, count, deflate_y)
        return _from_axes(svd, found)

    return differentiate_as(smooth, found, problem, a, b, *spectra)


def _to_axes(svd: TruncatedSVD, factor: Array) -> Array:
    """New columns for a factor: one for each of x's axes, then whatever lies outside them.

    In these, the rounding errors of an axis in large units cannot spill into the others.
    """
    return xp.concatenate([factor @ svd.w, adjoint(outside(svd.w, adjoint(factor)))], axis=1)


def _ridge_on_axes(svd: TruncatedSVD, a: Array, b: Array, rest: Array | None = None) -> Ridge:
    columns, count = svd.w.shape
    w = keep_columns(xp.eye(count + columns, count, dtype=svd.w.dtype), svd.live)
    return Ridge(svd._replace(w=w), a, b, rest)


def _from_axes(svd: TruncatedSVD, found: Components) -> Components:
    def restore(latent: Array) -> Array:
        along, rest = xp.split(latent, [len(svd.core)])
        return svd.w @ along + rest

    return found._replace(x_latent=restore(found.x_latent), y_latent=restore(found.y_latent))


def _deflate(
    ridge: Ridge,
    y: Array,
    leading: Callable,
    count: int,
    deflate_y: bool,
    refine: bool = False,
) -> tuple[Components, tuple]:
    """Take `count` steps. `leading` solves each one's eigenproblem, and may keep notes."""

    def step(carry: tuple[_State, Array], index: Array) -> tuple[tuple[_State, Array], tuple]:
        state, left = carry
        found = state.found

        def apply(u: Array) -> Array:
            _, latent = ridge.regress(_free(state, adjoint(left) @ u))
            return left @ outside(found.x_latent, latent)

        u, notes = leading(apply, found, index)
        target = _free(state, adjoint(left) @ u)
        weights, latent = ridge.regress(target)
        x_weights = weights - found.x_weights @ (adjoint(found.x_latent) @ latent)
        x_latent = outside(found.x_latent, latent)
        # One step of the power method gives u's tiny entries correct digits of their own.
        image = left @ x_latent
        eigenvalue, u = (u.conj() * image).sum(0).real, unit_columns(image)

        residual = ridge.residual(target)
        # What is left of uᴴy is known without a subtraction, whose rounding error could
        # outweigh the responses in small units: nothing in W2A, and ridge's residual in PLS2.
        if deflate_y:
            y_latent = outside(found.y_latent, adjoint(left) @ u)
            y_weights = u - found.y_weights @ (adjoint(found.y_latent) @ (adjoint(y) @ u))
            left = outside(u, adjoint(outside(unit_columns(y_latent), adjoint(left), passes=1)))
        else:
            # That also gives u's overlap with the earlier weights, which pins its tiny entries
            # down more finely. For RDA it is zero.
            y_weights, earlier = u, unit_columns(found.y_weights)
            overlaps = adjoint(state.residuals) @ x_latent * reciprocal(norm(image, 0))[None, :]
            for _ in range(2 * refine):
                y_weights = y_weights - earlier @ (adjoint(earlier) @ y_weights - overlaps)
            y_latent = adjoint(y) @ y_weights
            left = outside(u, left) + u @ adjoint(residual)

        x_unit, y_unit = (reciprocal(root(abs2(z).sum())) for z in (x_latent, y_latent))
        new = Components(
            eigenvalue, x_weights * x_unit, y_weights * y_unit, x_latent * x_unit, y_latent * y_unit
        )
        covariate = unit_columns(_free(state, x_latent))
        dual = ridge.dual(covariate)
        unit = reciprocal(root(xp.abs(xp.vdot(covariate, dual).real)))
        added = _State(new, covariate * unit, dual * unit, residual)
        state = jax.tree.map(lambda a, b: ops.put(a, index, b[..., 0], -1), state, added)
        return (state, left), notes

    def zeros(rows: int) -> Array:
        return xp.zeros((rows, count), y.dtype)

    latent = zeros(y.shape[1])
    nothing = Components(latent[0].real, zeros(len(ridge.svd.u)), zeros(len(y)), latent, latent)
    (state, _), notes = ops.scan_with_rules(
        step, (_State(nothing, latent, latent, latent), y), xp.arange(count)
    )
    return state.found, notes


def _free(state: _State, target: Array) -> Array:
    """The target less its fit on the free covariates. Twice, as in `outside`."""
    for _ in range(2):
        target = target - state.covariates @ (adjoint(state.duals) @ target)
    return target
