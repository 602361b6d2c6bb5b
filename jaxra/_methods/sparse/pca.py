"""`sparse_pca`: from its options to the alternation, and from the weights to a result."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._core import checks
from jaxra._core.block import svd_of
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, require_moments
from jaxra._engine import compiled_if, entry, program, xp
from jaxra._engine.deferred import fields_of
from jaxra._engine.trees import all_finite, describe, map_batch, nan_unless, record
from jaxra._linalg import tolerances
from jaxra._linalg.basics import (
    abs2,
    adjoint,
    keep_columns,
    norm,
    pad_columns,
    reciprocal,
    unit_columns,
)
from jaxra._linalg.qr import orthonormalize, repeats
from jaxra._linalg.truncated import TruncatedSVD, varies
from jaxra._methods.components import checked_count, sign_rule
from jaxra._methods.pca import fit_from_x
from jaxra._methods.sparse.alternation import Alternation, Penalties, SparseWeights

TINY_RIDGE = 1e-6

MAX_ITERATIONS = 50_000
REMEDY = "Raise max_iterations, or change the penalty or the ridge."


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
    l1, ridge
        The penalties in effect. For a count, each l1 is the one that gives that count.
    relaxed
        Whether the search for such an l1 went in circles, so that the variables chosen were
        fitted without one.
    n_iterations
        How many alternations were made.
    """

    adjusted_variance: Array
    n_nonzero: Array
    l1: Array
    ridge: Array
    relaxed: Array
    n_iterations: Array

    def __repr__(self) -> str:
        return describe(self, "n_nonzero adjusted_variance explained_x rank relaxed converged")


class Algorithm(NamedTuple):
    """The options that fix the compiled program."""

    n_components: int
    by_count: bool  # Whether the sparsity is n_nonzero or l1.
    room: int
    soft: bool  # Whether the ridge is infinite.

    def repays_compiling(self, fits: float) -> bool:
        """A fit takes hundreds of iterations. For a count, each walks through many supports."""
        share = 1 / 40 if self.soft else self.room / 12 if self.by_count else 1 / 12
        return fits * share >= 1  # of the time that compiling takes


@program(0)
def fit_batch(
    algorithm: Algorithm,
    moments: Moments,
    svd: TruncatedSVD,
    sparsity: Array,
    ridge: Array | None,
    tolerance: Array,
    max_iterations: Array,
) -> SparseFit:
    def fit(moments: Moments, svd: TruncatedSVD, sparsity: Array, ridge: Array | None) -> SparseFit:
        valid = all_finite((moments.x, moments.y, svd.core, sparsity, ridge))
        count = min(algorithm.n_components, len(svd.core))
        valid = (
            valid
            & (
                (sparsity >= 1) & (sparsity <= len(svd.u)) if algorithm.by_count else sparsity >= 0
            ).all()
        )
        if not algorithm.soft:
            ridge = _tiny_ridge(moments) if ridge is None else ridge
            valid = valid & (ridge >= 0)

        # A small penalty moves the frame by less than float32 can tell from convergence.
        unit_svd, size = jax.tree.map(_widened, svd).normalized()
        penalties = Penalties(
            threshold=None if algorithm.by_count else sparsity[:count] / 2 / size**2,
            nonzeros=sparsity[:count] if algorithm.by_count else None,
            ridge=None if ridge is None else ridge / size**2,
        )
        alternation = Alternation(unit_svd, penalties, algorithm.room)
        solution = alternation.solve(count, tolerance, max_iterations * valid)
        solution = solution._replace(
            weights=unit_columns(solution.weights).astype(svd.u.dtype),
            thresholds=(solution.thresholds * size**2).astype(svd.accuracy.dtype),
        )
        result = _summarize(moments, svd, solution, ridge, algorithm.n_components)
        return nan_unless(valid & all_finite(solution), result)

    own = moments.batch_shape
    batches = own, own, sparsity.shape[:-1], () if ridge is None else ridge.shape
    return map_batch(fit, (moments, svd, sparsity, ridge), batches)


def _widened(a: Array) -> Array:
    return a.astype(checks.working_type(None, a)) if jnp.issubdtype(a.dtype, jnp.inexact) else a


def _tiny_ridge(moments: Moments) -> Array:
    variance = abs2(moments.x.factor).sum(1)
    counts = varies(variance, moments.x.noise)
    return TINY_RIDGE * xp.where(counts, variance, variance.max()).min()


def _summarize(
    moments: Moments, svd: TruncatedSVD, solution: SparseWeights, ridge: Array | None, count: int
) -> SparseFit:
    x, weights = moments.x, solution.weights
    latent = adjoint(x.factor) @ weights
    # Two components can choose the same variables.
    exists = (norm(latent, 0) > 0) & ~repeats(latent)
    weights, latent = keep_columns(weights, exists), keep_columns(latent, exists)
    adjusted = abs2((orthonormalize(latent, exists)[0].conj() * latent).sum(0))

    fit = fit_from_x(moments, svd, adjusted, weights, latent, count)
    # After truncation, the weights that give the same scores from raw data would have no zeros.
    weights = pad_columns(weights * sign_rule(x.factor @ latent)[None, :], count)
    fit = dataclasses.replace(fit, x_weights=weights, converged=solution.converged)
    if moments.y is None:
        fit = dataclasses.replace(fit, y_weights=weights)
    return SparseFit(
        **fields_of(fit),
        adjusted_variance=fit.eigenvalues * reciprocal(x.variance.sum()),
        n_nonzero=xp.count_nonzero(weights, axis=0),
        l1=pad_columns(2 * solution.thresholds, count),
        ridge=xp.asarray(xp.inf if ridge is None else ridge, adjusted.dtype),
        relaxed=solution.relaxed,
        n_iterations=solution.iterations,
    )


@entry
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
        4e-11, or 2e-5 outside JAX's 64-bit mode.
    """
    options = SparseOptions.checked(
        "sparse_pca", moments, n_components, l1, n_nonzero, ridge, tolerance, max_iterations
    )
    fit = options.fit(moments, svd_of(moments.x))
    checks.warn_unless(fit.converged, "sparse_pca did not converge", REMEDY)
    return fit


class SparseOptions(NamedTuple):
    """Checked options. `sparsity` is l1 or n_nonzero, for each component."""

    algorithm: Algorithm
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
    ) -> "SparseOptions":
        require_moments(moments, user)
        factor, real = moments.x.factor, moments.x.variance.dtype
        variables, columns = factor.shape[-2:]
        count = checked_count(n_components, variables)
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
            soft, finite = variables > columns or xp.iscomplexobj(factor), None
        else:
            known = checks.known(ridge)
            soft = known is not None and known.shape == () and bool(known == np.inf)
            finite = None if soft else checks.non_negative("ridge", ridge).astype(real)
        if xp.iscomplexobj(factor) and not soft:
            raise ValueError("ridge is finite, but the moments are complex. Pass ridge=inf.")
        batches = {"moments": moments.batch_shape, name: sparsity.shape[:-1]}
        checks.common_batch(batches | {"ridge": () if finite is None else finite.shape})

        tolerance = (
            tolerances.CONVERGED.at(checks.rounding(float)) if tolerance is None else tolerance
        )
        return cls(
            Algorithm(count, l1 is None, 0 if soft else room, soft),
            xp.broadcast_to(sparsity, (*sparsity.shape[:-1], count)),
            None if finite is None else xp.asarray(finite),
            xp.asarray(checks.single("tolerance", checks.positive("tolerance", tolerance))),
            checks.count("max_iterations", max_iterations),
        )

    # A batch shares each of NumPy's calls, but waits for its slowest element.
    @compiled_if(lambda options, _, svd: options.algorithm.repays_compiling(svd.rank.size**0.5))
    def fit(self, moments: Moments, svd: TruncatedSVD) -> SparseFit:
        algorithm, sparsity, ridge, tolerance, max_iterations = self
        return fit_batch(algorithm, moments, svd, sparsity, ridge, tolerance, max_iterations)


def _counts(n_nonzero: ArrayLike | None, variables: int) -> Array | np.ndarray:
    fault = f"is outside 1 to {variables}, the number of x variables"
    counts = checks.within("n_nonzero", n_nonzero, lambda n: (n >= 1) & (n <= variables), fault)
    if not jnp.issubdtype(counts.dtype, jnp.integer):
        raise ValueError(f"n_nonzero={n_nonzero!r} must hold integers.")
    return counts.astype(np.int32)
