"""All of CR-PLS's components from one SVD, and their derivatives.

The problem is reduced to small matrices along each block's principal axes, solved there, and
expanded to the variables again. `solve` also takes a stack of reduced problems, as sweeps pass it.
"""

import functools
from typing import NamedTuple

import jax
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg.basics import adjoint, outside, reciprocal, root
from jaxra._linalg.derivatives import (
    SingularProblem,
    differentiate_as,
    renormalizer,
    singular_vectors,
    vanishing,
)
from jaxra._linalg.stacks import conj_t, diagonal, diagonal_matrix, matmul, stacked_svd
from jaxra._linalg.subspace import leading_svd, worth_iterating
from jaxra._linalg.svd import accurate_svd
from jaxra._linalg.truncated import beyond
from jaxra._methods.components import Components
from jaxra._methods.problem import Problem
from jaxra._methods.ridge import Ridge

Triplets = tuple[Array, Array, Array]  # The singular vectors for x, the values, and those for y.


class Reduced(NamedTuple):
    """A problem along its blocks' axes, where Sxx = core coreᴴ and Syx = loadings coreᴴ."""

    core: Array  # x's
    loadings: Array  # y's covariance with x's whitened axes
    # Nearby, a block may have a part outside its axes. For the loadings L, these are what x's
    # part adds to L Lᴴ, and y's to LᴴL. They are zero, as are their first derivatives.
    x_excess: Array
    y_excess: Array

    @classmethod
    def of(cls, problem: Problem) -> "Reduced":
        x_svd, y_svd = problem.x_svd, problem.y_svd
        loadings = y_svd.singular_values[:, None] * problem.cosines

        def y_along_axes() -> Array:
            return adjoint(y_svd.u) @ problem.y.factor

        def x_excess() -> Array:
            return _gram(beyond(problem.x.factor, x_svd) @ adjoint(y_along_axes()))

        y_square = jax.ShapeDtypeStruct((len(loadings),) * 2, loadings.dtype)
        return cls(
            x_svd.core,
            loadings + ops.for_derivatives(lambda: vanishing(y_along_axes() @ x_svd.w), loadings),
            ops.for_derivatives(x_excess, y_square),
            ops.for_derivatives(lambda: _gram(_y_outside(problem) @ x_svd.w), x_svd.core),
        )


class Eigenpairs(NamedTuple):
    """Along the axes, Syx x = y σ and Sxy y = P x σ, with xᴴPx = yᴴy = 1 and σ² = λ.

    With those lengths, the squares of a small component's vectors do not underflow.
    """

    values: Array  # λ, as a matrix. It is diagonal, but its derivative is not where they tie.
    x: Array
    y: Array


def simultaneous(problem: Problem, a: Array, b: Array, count: int) -> Components:
    """The leading solutions of P⁻¹ Sxy Syx v = λ v, with P = aI + b Sxx."""
    # Any basis of y's range will do, and one that stands still needs no derivative.
    problem = problem._replace(y_svd=ops.stop_gradient(problem.y_svd))
    found = solve(Reduced.of(problem), a, b, problem.rank, count)
    x_svd, y_svd = problem.x_svd, problem.y_svd
    components = Components(
        eigenvalues=xp.diag(found.values).real,
        x_weights=x_svd.u @ found.x,
        y_weights=y_svd.u @ found.y,
        x_latent=x_svd.w @ (x_svd.singular_values[:, None] * found.x),
        y_latent=y_svd.w @ (y_svd.singular_values[:, None] * found.y),
    )
    return differentiate_as(_expanded, components, problem, a, b, found)


def solve(reduced: Reduced, a: Array, b: Array, rank: Array, count: int) -> Eigenpairs:
    """By the SVD of P^(−1/2) Sxy. P is diagonal along the axes, so that only scales the rows."""
    count = min(count, *reduced.loadings.shape[:2])
    frozen = ops.stop_gradient(reduced)
    sizes = diagonal(frozen.core).real[:, None]
    whiten = ops.stop_gradient(ops.rsqrt(a[None, None] + b[None, None] * sizes**2))
    scale = sizes * whiten
    (z, sigma, u), triplets = _leading_triplets(scale, conj_t(frozen.loadings), rank, count)
    found = Eigenpairs(diagonal_matrix(sigma**2).astype(u.dtype), whiten * z, u)
    smooth = functools.partial(_from_equations, count)
    return differentiate_as(smooth, found, reduced, a, b, whiten, scale, rank, triplets)


def _leading_triplets(
    scale: Array, cross: Array, rank: Array, count: int
) -> tuple[Triplets, Triplets]:
    """`count` singular triplets of scale * cross, and then all that were found with them."""
    if cross.ndim > 2:
        leading, rest = stacked_svd(scale * cross, rank, count)
        return leading, jax.tree.map(
            lambda *both: xp.concatenate(both, 1 - cross.ndim), leading, rest
        )
    if worth_iterating(cross.shape, count):
        found = leading_svd(scale, cross, rank, count)
    else:
        found = accurate_svd(scale * cross, rank, count)
    return jax.tree.map(lambda part: part[..., :count], found), found


def _from_equations(
    count: int,
    reduced: Reduced,
    a: Array,
    b: Array,
    whiten: Array,
    scale: Array,
    rank: Array,
    triplets: Triplets,
) -> Eigenpairs:
    """The same solution as the root of its equations, which is what gets differentiated."""
    core, loadings, x_excess, y_excess = reduced
    whiten, scale, (z, sigma, u) = ops.stop_gradient((whiten, scale, triplets))
    if len(sigma) < min(loadings.shape[:2]):
        # Derivatives need all the triplets, with the signs that the leading ones have.
        whole = accurate_svd(scale * conj_t(ops.stop_gradient(loadings)), rank, count)
        pairs = zip(whole, (z, sigma, u), strict=True)
        z, sigma, u = (ops.put(every, slice(count), leading, -1) for every, leading in pairs)
    a, b, inverse_sigma = a[None, None], b[None, None], reciprocal(sigma[None, :count])
    through_x = matmul(x_excess, u[:, :count]) * reciprocal(a) * inverse_sigma
    through_y = matmul(y_excess, scale * z[:, :count]) * inverse_sigma

    def latent(z: Array) -> Array:
        return matmul(conj_t(core), whiten * z)

    equations = SingularProblem(
        forward=lambda z: matmul(loadings, latent(z)) + through_x,
        backward=lambda u: whiten * matmul(core, matmul(conj_t(loadings), u) + through_y),
        metric=lambda z: whiten * (a * (whiten * z) + b * matmul(core, latent(z))),
    )
    values, u, z = singular_vectors(equations, u, sigma, z, count)
    return Eigenpairs(values, whiten * z * inverse_sigma, u)


def _expanded(problem: Problem, a: Array, b: Array, found: Eigenpairs) -> Components:
    """With the parts outside the axes that the weights would gain if a block's rank rose."""
    svd, eigenvalues = problem.x_svd, xp.diag(found.values).real
    inverse_sigma = ops.stop_gradient(reciprocal(root(eigenvalues)))[None, :]
    rest = _y_outside(problem) @ (svd.w @ (adjoint(svd.core) @ found.x)) * inverse_sigma
    # One Newton step for values⁻¹ is exact to second order, since `rest` is of the first.
    u = problem.y_svd.u @ found.y + 2 * rest - rest @ (found.values * inverse_sigma * inverse_sigma)
    unit = renormalizer(u, eigenvalues)
    y_latent = adjoint(problem.y.factor) @ (u @ unit)
    ridge = Ridge(svd, a, b, beyond(problem.x.factor, svd))
    weights, x_latent = ridge.expand(found.x @ unit, y_latent * inverse_sigma)
    return Components(eigenvalues, weights, u @ unit, x_latent, y_latent)


def _y_outside(problem: Problem) -> Array:
    """y's factor outside the range of its axes: zero, but not nearby."""
    factor, svd = problem.y.factor, problem.y_svd
    return xp.where(svd.rank < len(factor), vanishing(outside(svd.u, factor)), 0)


def _gram(a: Array) -> Array:
    return adjoint(a) @ a
