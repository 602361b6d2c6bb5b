"""Canonical correlation analysis."""

from jaxra._core.estimation import REGULARIZE, exceeds, require_estimates
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, compacted, responses
from jaxra._engine import entry, program, xp
from jaxra._engine.trees import nan_unless
from jaxra._linalg.basics import adjoint
from jaxra._methods.components import assemble, checked_count
from jaxra._methods.problem import Problem
from jaxra._methods.ridge import unregularized
from jaxra._methods.routes import routes_for_cca
from jaxra._methods.shortcuts import attempt
from jaxra._methods.simultaneous import simultaneous


@entry
def cca(moments: Moments, n_components: int) -> Fit:
    """The pairs of latent variables with the largest correlation, √λ.

    The weights solve Sxx⁺ Sxy Syy⁺ Syx v = λ v. With few samples the leading correlations are 1
    whatever the data, so reduce the blocks with `moments.truncated` first.
    """
    n_y = responses(moments, "cca").n_variables
    count = checked_count(n_components, moments.x.n_variables, n_y)

    def in_full(moments: Moments) -> Fit:
        problem = Problem.of(compacted(moments))
        ranks = problem.x_svd.rank + problem.y_svd.rank
        remedies = "lower the ranks with moments.truncated", REGULARIZE
        require_estimates(
            moments.estimation, ranks, "cca", "both blocks' ranks together", *remedies
        )
        return problem.reviewed(_cca(problem, count), inverts_y=True)

    return attempt(routes_for_cca(moments, count), moments, count, in_full)


@program(1)
def _cca(problem: Problem, count: int) -> Fit:
    def fit(problem: Problem) -> Fit:
        x, y, x_svd, y_svd = problem.x, problem.y, problem.x_svd, problem.y_svd
        # CCA is RDA of the whitened responses.
        identity = xp.eye(len(y_svd.core), dtype=y_svd.core.dtype)
        whitened = problem._replace(
            y=y._replace(factor=adjoint(y_svd.w)), y_svd=y_svd._replace(u=identity, core=identity)
        )
        ridge = unregularized(x_svd)
        found = simultaneous(whitened, ridge.a, ridge.b, count)
        found = found._replace(y_weights=y_svd.u @ y_svd.solve_adjoint(found.y_weights))
        result = assemble(x, y, found, count, x_svd.rank, ridge.stability_ratio())
        enough = exceeds(problem.estimation, x_svd.rank + y_svd.rank)
        return nan_unless(problem.valid & enough, result)

    return problem.map(fit)
