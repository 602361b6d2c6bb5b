"""Which of the routes of `products` may serve a fit.

Derivatives need all the axes, so none serves a transformed call.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from jaxra._core.block import Block
from jaxra._core.estimation import exceeds
from jaxra._core.moments import Moments, responses
from jaxra._engine import ops
from jaxra._engine.trees import is_traced, is_transformed
from jaxra._methods.products import Candidate, kernel_pls, paired, principal
from jaxra._methods.ridge import ridge_terms
from jaxra._methods.solver import Solver
from jaxra._methods.sphering import Sphered, as_it_is, by_cholesky, by_svd

Route = Callable[[Block, Any, Array, int], Candidate]  # of x, y, α and the count, for one problem


def routes_for(
    solver: Solver, moments: Moments, alpha: Any, *, may_decompose: bool = True
) -> list[Route]:
    """For CR-PLS, the cheapest first."""
    if not _suits(moments, solver.n_components, alpha):
        return []
    if solver.variant == "pls2" and alpha == 1:
        return [_kernel_pls]
    if solver.variant != "svd":
        return []
    if alpha == 1:
        return [_maximum_covariance]
    variables, columns = moments.x.factor.shape[-2:]
    is_narrow = _has_room_for(moments, variables)
    if alpha == 0 and moments.estimation is not None and not is_narrow:
        return []  # Whether it is refused depends on the rank.
    has_root = is_narrow or (float(alpha) > 0 and variables < 2 * columns)
    ways = {by_cholesky: has_root, by_svd: may_decompose}
    return [_Ridged(sphere, solver.relative) for sphere, applies in ways.items() if applies]


def routes_for_pca(moments: Moments, count: int) -> list[Route]:
    return [_principal] if _suits(moments, count) else []


def routes_for_cca(moments: Moments, count: int) -> list[Route]:
    variables = moments.x.n_variables + responses(moments, "cca").n_variables
    return [_canonical] if _suits(moments, count) and _has_room_for(moments, variables) else []


def _suits(moments: Moments, count: int, alpha: Any = 0.0) -> bool:
    if np.ndim(alpha) or is_traced((moments, alpha)) or is_transformed(alpha):
        return False
    variables, columns = moments.x.factor.shape[-2:]
    side = min(max(variables, (moments.y or moments.x).n_variables), columns)
    return count <= min(variables, columns) and side >= ops.NEGLIGIBLE_SIDE


def _has_room_for(moments: Moments, variables: int) -> bool:
    """Whether so many variables can be independent, with an estimate of a spectrum to spare."""
    is_enough = bool(exceeds(moments.estimation, variables).all())
    return is_enough and variables <= moments.x.factor.shape[-1]


def _principal(x: Block, y: Block | None, _: Array, count: int) -> Candidate:
    return principal(x, y, count)


def _kernel_pls(x: Block, y: Block, _: Array, count: int) -> Candidate:
    return kernel_pls(x, y, count)


def _maximum_covariance(x: Block, y: Block, _: Array, count: int) -> Candidate:
    return paired(x, y, as_it_is(x, y), as_it_is(y, x), count)


def _canonical(x: Block, y: Block, alpha: Array, count: int) -> Candidate:
    a, b = ridge_terms(x, alpha, relative=False)
    return paired(x, y, by_cholesky(x, a, b), by_cholesky(y, a, b), count)


@dataclasses.dataclass(frozen=True)
class _Ridged:
    """Unlike a closure, it equals the last one, and so finds its compiled program."""

    sphere: Callable[[Block, Array, Array], Sphered]
    relative: bool

    def __call__(self, x: Block, y: Block, alpha: Array, count: int, /) -> Candidate:
        new_x = self.sphere(x, *ridge_terms(x, alpha, self.relative))
        return paired(x, y, new_x, Sphered.of(y), count)
