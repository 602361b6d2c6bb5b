"""CR-PLS and its two ends, RDA and PLS."""

import dataclasses
import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.block import Block
from jaxra._core.fit import Fit
from jaxra._core.linalg.basics import abs2, adjoint, epsilon, precise, reciprocal
from jaxra._core.moments import Moments, responses
from jaxra._core.trees import all_finite, map_batch, nan_unless, zero_unless
from jaxra._methods.components import assemble, component_count
from jaxra._methods.deflation import sequential
from jaxra._methods.pair import Pair, pair_up, simultaneous
from jaxra._methods.ridge import Ridge

Variant = Literal["svd", "w2a", "pls2"]

_SOLVERS = {
    "svd": simultaneous,
    "w2a": functools.partial(sequential, deflate_y=True),
    "pls2": functools.partial(sequential, deflate_y=False),
}


def crpls(
    moments: Moments,
    n_components: int,
    *,
    alpha: ArrayLike,
    variant: Variant = "svd",
    relative: bool = False,
    penalty: ArrayLike | None = None,
) -> Fit:
    """Continuum redundancy-PLS: trade RDA's fit against PLS's stable weights.

    The weights v maximise ‖Syx v‖² / vᴴPv with P = αI + (1 − α) Sxx, and so solve
    P⁻¹ Sxy Syx v = λ v (Liu, 2011, chapter 4 and appendix C).

    Parameters
    ----------
    alpha
        From 0, which is RDA, to 1, which is PLS. An array broadcasts against the batch axes.
    variant
        "svd" takes all components from that one eigenproblem. "w2a" solves it again for each,
        after regressing each block on its own latent variables. "pls2" regresses both blocks on
        x's, and so can have as many components as x has variables.
    relative
        Multiply I by the mean variance of x, so that α means the same in any unit and at
        every frequency.
    penalty
        A positive-definite matrix K to put in place of I: the precision of a prior on v.
    """
    problem = Problem.checked("crpls", moments, n_components, variant, relative)
    alpha = checks.fraction("alpha", alpha)
    metric = penalty_root(penalty, moments)
    batches = {"moments": moments.batch_shape, "alpha": alpha.shape}
    checks.common_batch(batches | {"penalty": () if metric is None else metric.shape[:-2]})
    return _fit(problem, moments, metric, alpha.astype(float))


def rda(moments: Moments, n_components: int) -> Fit:
    """Redundancy analysis: the latent variables of x that explain most of y's variance.

    The weights solve Sxx⁺ Sxy Syx v = λ v, and λ is the variance of y that each one explains.
    """
    return _fit(Problem.checked("rda", moments, n_components), moments, None, np.zeros(()))


def pls(moments: Moments, n_components: int, *, variant: Variant = "svd") -> Fit:
    """Partial least squares: the pairs of latent variables with the largest covariance, √λ.

    "svd" is maximum covariance analysis and "pls2" is the chemometricians' regression. `crpls`
    describes the variants.
    """
    return _fit(Problem.checked("pls", moments, n_components, variant), moments, None, np.ones(()))


def regression(moments: Moments) -> Fit:
    """Least-squares regression of y on x, with coefficients Syx Sxx⁺.

    The components are all of RDA's, so `explained_y[..., -1]` is R².
    """
    y = responses(moments, "regression")
    count = min(*moments.x.factor.shape[-2:], y.factor.shape[-2])
    return _regression(Problem(count, "svd", False), moments)


class Prepared(NamedTuple):
    """One batch element, ready for any α."""

    x: Block
    y: Block
    metric: Array | None
    pair: Pair
    valid: Array


class Problem(NamedTuple):
    """The options that fix the compiled program."""

    n_components: int
    variant: str
    relative: bool

    @classmethod
    def checked(
        cls,
        user: str,
        moments: Moments,
        n_components: int,
        variant: str = "svd",
        relative: bool = False,
    ) -> "Problem":
        n_y, n_x = responses(moments, user).factor.shape[-2], moments.x.factor.shape[-2]
        checks.option("variant", variant, tuple(_SOLVERS))
        checks.option("relative", relative, (False, True))
        if variant == "pls2":
            count = component_count(n_components, n_x, "the number of x variables")
        else:
            count = component_count(
                n_components,
                min(n_x, n_y),
                "the number of variables in the smaller block",
                f', or use variant="pls2" of pls or crpls, which gives up to {n_x}',
            )
        return cls(count, variant, bool(relative))

    def fit(self, prepared: Prepared, alpha: Array) -> Fit:
        x, y, metric, pair, valid = prepared
        valid = valid & (alpha >= 0) & (alpha <= 1)
        alpha = alpha.astype(x.variance.dtype)
        unit = abs2(x.factor).sum() / len(x.factor) if self.relative else 1
        a, b = alpha * jnp.where(unit > 0, unit, 1), 1 - alpha
        a, b = jnp.where(valid, a, 1), jnp.where(valid, b, 0)

        found = _SOLVERS[self.variant](pair, a, b, self.n_components)  # type: ignore[operator]
        if metric is not None:
            weights = jax.scipy.linalg.solve_triangular(adjoint(metric), found.x_weights)
            found = found._replace(x_weights=weights)
        stability = Ridge(pair.x_axes, a, b).stability_ratio()
        fit = assemble(x, y, found, self.n_components, pair.x_axes.rank, stability)
        return nan_unless(valid & all_finite(fit.eigenvalues), fit)


def prepare(moments: Moments, metric: Array | None) -> Prepared:
    """Decompose both blocks. With a penalty K = L Lᴴ, the problem is that of L⁻¹x."""
    valid = all_finite((moments.x, moments.y, metric))
    x, y = zero_unless(valid, (moments.x, responses(moments, "prepare")))
    factor = x.factor
    if metric is not None:
        metric = jnp.where(valid, metric, jnp.eye(len(metric), dtype=metric.dtype))
        factor = jax.scipy.linalg.solve_triangular(metric, factor, lower=True)
    return Prepared(x, y, metric, pair_up(factor, y.factor, x.axes(metric), y.axes()), valid)


def penalty_root(penalty: ArrayLike | None, moments: Moments) -> Array | None:
    """The Cholesky factor of the penalty."""
    if penalty is None:
        return None
    factor = moments.x.factor
    matrix = checks.matrix("penalty", penalty, square=True)
    if matrix.shape[-1] != factor.shape[-2]:
        raise ValueError(
            f"penalty has shape {matrix.shape}, but x has {factor.shape[-2]} variables. "
            "It needs a row and a column for each."
        )
    if jnp.iscomplexobj(matrix) and not jnp.iscomplexobj(factor):
        raise ValueError("penalty is complex, but the moments are real. Pass a real penalty.")
    root, symmetric, definite = _cholesky(matrix.astype(factor.dtype))
    checks.require(symmetric, "penalty is not symmetric (Hermitian)", "Pass (K + Kᴴ) / 2.")
    checks.require(definite, "penalty is not positive definite", "Add a small multiple of I.")
    return root


@jax.jit
@precise
def _cholesky(matrix: Array) -> tuple[Array, Array, Array]:
    scale = jnp.sqrt(jnp.abs(jnp.linalg.diagonal(matrix)))
    allowed = epsilon(matrix) ** 0.5 * scale[..., :, None] * scale[..., None, :]
    symmetric = (jnp.abs(matrix - adjoint(matrix)) <= allowed).all((-2, -1))
    root = jnp.linalg.cholesky(matrix)
    # Rounding can leave a singular matrix, such as a plain roughness penalty, a tiny pivot.
    pivots = jnp.linalg.diagonal(root).real / scale
    definite = (pivots**2 > 4 * matrix.shape[-1] * epsilon(matrix)).all(-1)
    return nan_unless(symmetric & definite, root), symmetric, definite


@functools.partial(jax.jit, static_argnums=0)
@precise
def _fit(problem: Problem, moments: Moments, metric: Array | None, alpha: Array) -> Fit:
    return map_batch(
        lambda moments, metric, alpha: problem.fit(prepare(moments, metric), alpha),
        (moments, metric, alpha),
        (moments.batch_shape, () if metric is None else metric.shape[:-2], alpha.shape),
    )


@functools.partial(jax.jit, static_argnums=0)
@precise
def _regression(problem: Problem, moments: Moments) -> Fit:
    def regress(moments: Moments) -> Fit:
        prepared = prepare(moments, None)
        fit = problem.fit(prepared, jnp.zeros(()))
        # Regression is smooth even where its components are not, as when Syx is about to gain
        # rank, so its own results go through all of x's axes instead.
        axes = prepared.pair.x_axes
        basis = axes.u @ axes.solve_adjoint(jnp.eye(len(axes.core), dtype=axes.core.dtype))
        loadings = prepared.y.factor @ axes.w
        r_squared = abs2(loadings).sum() * reciprocal(prepared.y.variance.sum())
        basis, loadings, r_squared = nan_unless(
            prepared.valid, (prepared.x.unfiltered(basis), loadings, r_squared)
        )
        explained = fit.explained_y.at[-1].set(r_squared)
        return dataclasses.replace(fit, explained_y=explained, _basis=basis, _loadings=loadings)

    return map_batch(regress, [moments], [moments.batch_shape])
