"""CR-PLS, its two ends RDA and PLS, and regression, which is all of RDA's components."""

import dataclasses
import math
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.estimation import exceeds
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, compacted, responses
from jaxra._engine import entry, memory, ops, program, xp
from jaxra._engine.trees import nan_unless
from jaxra._linalg.basics import adjoint, pad_columns, unit_columns
from jaxra._methods.problem import Problem
from jaxra._methods.ridge import penalty_root
from jaxra._methods.routes import routes_for
from jaxra._methods.shortcuts import attempt
from jaxra._methods.solver import Solver, Variant


@entry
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
    solver = Solver.checked("crpls", moments, n_components, variant, relative)
    alpha = checks.fraction("alpha", alpha)
    metric = penalty_root(penalty, moments)
    batches = {"moments": moments.batch_shape, "alpha": alpha.shape}
    checks.common_batch(batches | {"penalty": () if metric is None else metric.shape[:-2]})
    return _fit_at("crpls with alpha=0", solver, moments, alpha.astype(float), metric)


@entry
def rda(moments: Moments, n_components: int) -> Fit:
    """Redundancy analysis: the latent variables of x that explain most of y's variance.

    The weights solve Sxx⁺ Sxy Syx v = λ v, and λ is the variance of y that each one explains.
    """
    return _fit_at("rda", Solver.checked("rda", moments, n_components), moments, np.zeros(()))


@entry
def pls(moments: Moments, n_components: int, *, variant: Variant = "svd") -> Fit:
    """Partial least squares: the pairs of latent variables with the largest covariance, √λ.

    "svd" is maximum covariance analysis and "pls2" is the chemometricians' regression. `crpls`
    describes the variants.
    """
    solver = Solver.checked("pls", moments, n_components, variant)
    return _fit_at("pls", solver, moments, np.ones(()))


def _fit_at(user: str, solver: Solver, moments: Moments, alpha: Any, metric: Any = None) -> Fit:
    def in_full(moments: Moments) -> Fit:
        problem = Problem.of(compacted(moments), metric).require_estimates(user, alpha)
        return problem.reviewed(_fit(solver, problem, alpha), alpha == 0)

    routes = routes_for(solver, moments, alpha) if metric is None else []
    return attempt(routes, moments, solver.n_components, in_full, alpha, solver.relative)


@program(0)
def _fit(solver: Solver, problem: Problem, alpha: Array) -> Fit:
    x, y, batch = problem.x, problem.y, np.broadcast_shapes(problem.batch_shape, alpha.shape)
    each = (4 * solver.n_components + 2) * (x.n_variables + y.n_variables) * x.factor.itemsize
    remedy = "Use sweep, which keeps no weights or patterns, or fit fewer at a time."
    memory.require(math.prod(batch) * each, "These fits", remedy)
    return problem.map(solver.fit, alpha)


@entry
def regression(moments: Moments) -> Fit:
    """Least-squares regression of y on x, with coefficients Syx Sxx⁺.

    The components are all of RDA's, so `explained_y[..., -1]` is R².
    """
    count = min(responses(moments, "regression").n_variables, *moments.x.factor.shape[-2:])
    problem = Problem.of(compacted(moments)).require_estimates("regression")
    return problem.reviewed(_regression(Solver(count), problem))


@program(0)
def _regression(solver: Solver, problem: Problem) -> Fit:
    def regress(problem: Problem) -> Fit:
        fit = solver.fit(problem, xp.zeros(()))
        # Regression is smooth even where its components are not, as when Syx is about to gain
        # rank, so its own results go through all of x's axes instead.
        svd = problem.x_svd
        loadings = problem.y.factor @ svd.w
        # They are turned so that the components come first, as held-out errors need.
        leading = ops.stop_gradient(adjoint(loadings) @ unit_columns(fit.y_patterns))
        turn, _ = xp.linalg.qr(pad_columns(leading, len(leading)))
        basis, loadings = svd.u @ svd.solve_adjoint(turn), loadings @ turn
        r_squared = problem.y.share_along(svd)
        valid = problem.valid & exceeds(problem.estimation, svd.rank)
        basis, loadings, r_squared = nan_unless(
            valid, (problem.x.unfiltered(basis), loadings, r_squared)
        )
        explained = ops.put(fit.explained_y, -1, r_squared)
        return dataclasses.replace(fit, explained_y=explained, _basis=basis, _loadings=loadings)

    return problem.map(regress)
