"""`sparse_pca`: its options and its result."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.block import axes_of
from jaxra._core.fit import Fit
from jaxra._core.linalg.axes import Axes, varies
from jaxra._core.linalg.basics import (
    abs2,
    adjoint,
    epsilon,
    keep_columns,
    norm,
    pad_columns,
    precise,
    reciprocal,
    unit_columns,
)
from jaxra._core.linalg.qr import orthonormalize, repeats
from jaxra._core.moments import Moments, require_moments
from jaxra._core.trees import all_finite, describe, map_batch, nan_unless, record
from jaxra._methods.components import component_count
from jaxra._methods.pca import fit_from_x
from jaxra._methods.sparse.alternation import Alternation, Penalties, Solution

TINY_RIDGE = 1e-6
MAX_ITERATIONS = 50_000


@record
class SparseFit(Fit):
    """A `Fit` whose `x_weights` have exact zeros.

    Its latent variables are correlated, so each of the `eigenvalues` is the variance that is left
    in one after regression on those before it. `explained_x` also counts what they predict of the
    variables that they leave out.

    Attributes
    ----------
    adjusted_variance
        Each of the `eigenvalues` as a share of the total variance: elasticnet's `pev`.
    n_nonzero
        In each component's weights.
    l1
        The penalty on each component. For a count it is the one that gives that count, or zero
        if the search for it went in circles and the variables chosen were fitted without one.
    n_iterations
        How many alternations were made.
    """

    adjusted_variance: Array
    n_nonzero: Array
    l1: Array
    n_iterations: Array

    def __repr__(self) -> str:
        return describe(self, "n_nonzero adjusted_variance explained_x rank converged")


def sparse_pca(
    moments: Moments,
    n_components: int,
    *,
    l1: ArrayLike | None = None,
    n_nonzero: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> SparseFit:
    """Principal components that use few variables (Zou, Hastie and Tibshirani, 2006).

    From PCA's weights, it descends to a minimum over orthonormal A and any B of

        tr (I − A Bᴴ) S (I − B Aᴴ) + Σⱼ ridge ‖bⱼ‖² + l1ⱼ ‖bⱼ‖₁.

    The weights are B's columns at unit length. y plays the same part as in `pca`.

    Parameters
    ----------
    l1, n_nonzero
        Pass one: a penalty in the units of S, or how many weights may be non-zero. Each is one
        value or one for each component. Further leading axes broadcast against the batch.
    ridge
        A larger one shares the weight among correlated variables. `inf` is soft thresholding,
        which is much the fastest, and the default for complex moments and for more variables than
        samples. Otherwise the default is 1e-6 of the smallest variance.
    tolerance, max_iterations
        It stops when an iteration moves no column of A by more than the tolerance, by default
        4e-11, or 2e-5 in float32.
    """
    job = Job.checked(
        "sparse_pca", moments, n_components, l1, n_nonzero, ridge, tolerance, max_iterations
    )
    fit = job.fit(moments, axes_of(moments.x))
    checks.warn_unless(fit.converged, "sparse_pca did not converge", REMEDY)
    return fit


REMEDY = "Raise max_iterations, or change the penalty or the ridge."


class Plan(NamedTuple):
    """The options that fix the compiled program."""

    n_components: int
    room: int
    soft: bool


class Job(NamedTuple):
    """Checked options. `sparsity` is l1 or, if it holds integers, n_nonzero."""

    plan: Plan
    sparsity: Array
    ridge: Array | None
    tolerance: Array
    max_iterations: int

    @classmethod
    def checked(
        cls,
        user: str,
        moments: Moments,
        n_components: int,
        l1: ArrayLike | None,
        n_nonzero: ArrayLike | None,
        ridge: ArrayLike | None,
        tolerance: float | None,
        max_iterations: int,
    ) -> "Job":
        require_moments(moments, user)
        factor, real = moments.x.factor, moments.x.variance.dtype
        variables, columns = factor.shape[-2:]
        count = component_count(n_components, variables, "the number of x variables")
        if (l1 is None) == (n_nonzero is None):
            raise ValueError(f"{user} needs either l1 or n_nonzero, and not both. Pass one.")
        if l1 is not None:
            name, sparsity, room = "l1", checks.non_negative("l1", l1).astype(real), variables
        else:
            name, sparsity = "n_nonzero", _counts(n_nonzero, variables)
            known = checks.known(sparsity)
            room = variables if known is None else int(known.max())
        if sparsity.shape[-1:] not in ((), (1,), (count,)):
            raise ValueError(
                f"{name} has shape {sparsity.shape}, but there are {count} components. Pass one "
                "value, or one for each. For a range of values, use sparse_pca_path."
            )

        if ridge is None:
            soft, finite = variables > columns or jnp.iscomplexobj(factor), None
        else:
            known = checks.known(ridge)
            soft = known is not None and known.shape == () and bool(known == np.inf)
            finite = None if soft else checks.non_negative("ridge", ridge).astype(real)
        if jnp.iscomplexobj(factor) and not soft:
            raise ValueError("ridge is finite, but the moments are complex. Pass ridge=inf.")
        batches = {"moments": moments.batch_shape, name: sparsity.shape[:-1]}
        checks.common_batch(batches | {"ridge": () if finite is None else finite.shape})

        tolerance = epsilon(factor) ** (2 / 3) if tolerance is None else tolerance
        return cls(
            Plan(count, 0 if soft else room, soft),
            jnp.broadcast_to(sparsity, (*sparsity.shape[:-1], count)),
            None if finite is None else jnp.asarray(finite),
            jnp.asarray(checks.single("tolerance", checks.positive("tolerance", tolerance))),
            checks.count("max_iterations", max_iterations),
        )

    def fit(self, moments: Moments, axes: Axes) -> SparseFit:
        return _fit(self.plan, moments, axes, *self[1:])


def _counts(n_nonzero: ArrayLike | None, variables: int) -> Array | np.ndarray:
    fault = f"is outside 1 to {variables}, the number of x variables"
    counts = checks.within("n_nonzero", n_nonzero, lambda n: (n >= 1) & (n <= variables), fault)
    if not jnp.issubdtype(counts.dtype, jnp.integer):
        raise ValueError(f"n_nonzero={n_nonzero!r} must hold integers.")
    return counts.astype(np.int32)


@functools.partial(jax.jit, static_argnums=0)
@precise
def _fit(
    plan: Plan,
    moments: Moments,
    axes: Axes,
    sparsity: Array,
    ridge: Array | None,
    tolerance: Array,
    max_iterations: Array,
) -> SparseFit:
    def fit(moments: Moments, axes: Axes, sparsity: Array, ridge: Array | None) -> SparseFit:
        valid = all_finite((moments.x, moments.y, axes.core, sparsity, ridge))
        count = min(plan.n_components, len(axes.core))
        unit_axes, size = axes.normalized()
        if jnp.issubdtype(sparsity.dtype, jnp.integer):
            valid &= ((sparsity >= 1) & (sparsity <= len(axes.u))).all()
            penalties = Penalties(None, sparsity[:count], None)
        else:
            valid &= (sparsity >= 0).all()
            penalties = Penalties(sparsity[:count] / 2 / size**2, None, None)
        if not plan.soft:
            ridge = _tiny_ridge(moments) if ridge is None else ridge
            valid &= ridge >= 0
            penalties = penalties._replace(ridge=ridge / size**2)

        alternation = Alternation(unit_axes, penalties, plan.room)
        solution = alternation.solve(count, tolerance, max_iterations * valid)
        solution = solution._replace(thresholds=solution.thresholds * size**2)
        result = _summarize(moments, axes, solution, plan.n_components)
        return nan_unless(valid & all_finite(solution), result)

    own = moments.batch_shape
    batches = own, own, sparsity.shape[:-1], () if ridge is None else ridge.shape
    return map_batch(fit, (moments, axes, sparsity, ridge), batches)


def _tiny_ridge(moments: Moments) -> Array:
    variance = abs2(moments.x.factor).sum(1)
    counts = varies(variance, moments.x.noise)
    return TINY_RIDGE * jnp.where(counts, variance, variance.max()).min()


def _summarize(moments: Moments, axes: Axes, solution: Solution, count: int) -> SparseFit:
    x = moments.x
    weights = unit_columns(solution.weights)
    latent = adjoint(x.factor) @ weights
    # Two components can choose the same variables.
    exists = (norm(latent, 0) > 0) & ~repeats(latent)
    weights, latent = keep_columns(weights, exists), keep_columns(latent, exists)
    adjusted = abs2((orthonormalize(latent, exists)[0].conj() * latent).sum(0))

    fit = fit_from_x(moments, axes, adjusted, weights, latent, count)
    fit = dataclasses.replace(fit, converged=solution.converged)
    return SparseFit(
        **vars(fit),
        adjusted_variance=fit.eigenvalues * reciprocal(x.variance.sum()),
        n_nonzero=pad_columns(jnp.count_nonzero(weights, axis=0), count),
        l1=pad_columns(2 * solution.thresholds, count),
        n_iterations=solution.iterations,
    )
