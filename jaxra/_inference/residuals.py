"""Tests of whether a `gls` fit's residuals are as its model says.

Residuals are not the noise: a fit takes some of it away, and leaves the rest correlated. So each
p-value comes from simulated noise that has been through the same fit.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core import checks
from jaxra._core.points import as_points, distances
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import map_batch, record
from jaxra._inference.permutation.schemes import p_value
from jaxra._linalg import tolerances
from jaxra._methods.gls import whitening
from jaxra._methods.gls.fitting import GLSFit, gls
from jaxra._sources.state_space import StateSpace

Alternative = Literal["two-sided", "positive", "negative"]


class Statistic(NamedTuple):
    # From (points, vectors) residuals and one more argument to a number for each vector.
    of: Callable[[Array, Any], Array]
    symmetric: bool = False  # Whether to whiten by Ω's symmetric root.


@record
class ResidualTest:
    """One value for each of the fit's vectors, or NaN where its residuals are all zero.

    Attributes
    ----------
    statistic
        Of the whitened residuals.
    p_value
        (1 + the simulations that are at least as extreme) / (1 + all simulations).
    """

    statistic: Array
    p_value: Array


@entry
def durbin_watson(
    fit: GLSFit | StateSpace,
    *,
    key: Array,
    alternative: Alternative = "two-sided",
    n_simulations: int = 999,
    progress: bool | None = None,
) -> ResidualTest:
    """Test for correlation between successive residuals, by Σ (eₜ − eₜ₋₁)² / Σ eₜ².

    `alternative` is the sign of the correlation to look for. A positive one lowers the statistic.
    """
    _require_fit(fit := _in_time(fit), "durbin_watson")
    tail = _tail(alternative, positive="lower", negative="upper")
    return _test(fit, Statistic(_durbin_watson), None, tail, key, n_simulations, progress)


@entry
def ljung_box(
    fit: GLSFit | StateSpace,
    lags: int,
    *,
    key: Array,
    n_simulations: int = 999,
    progress: bool | None = None,
) -> ResidualTest:
    """Test for correlation at any lag up to `lags`, by n (n + 2) Σ rₖ² / (n − k).

    Of a model from `StateSpace.fit` it tests each variable's residuals, as does `durbin_watson`.
    Those p-values err high, since the fit has made the first lags look white.
    """
    points, lags = _require_fit(fit := _in_time(fit), "ljung_box"), checks.count("lags", lags)
    if lags >= points:
        raise ValueError(f"lags={lags} must be less than {points}, the number of points.")
    every = xp.arange(1, lags + 1)
    return _test(fit, Statistic(_ljung_box), every, "upper", key, n_simulations, progress)


@entry
def moran(
    fit: GLSFit,
    points: ArrayLike | None = None,
    *,
    key: Array,
    weights: ArrayLike | None = None,
    n_neighbors: int = 4,
    alternative: Alternative = "two-sided",
    n_simulations: int = 999,
    progress: bool | None = None,
) -> ResidualTest:
    """Test for correlation in space, by Moran's I = (n / Σ W) eᵀW e / eᵀe of the centred residuals.

    They are whitened by Ω's symmetric root, so that the order of the points does not matter.

    Parameters
    ----------
    points, n_neighbors
        Coordinates, as for `Exponential`. Each row of W then averages over a point's nearest
        neighbours, and over any that are as near as the last.
    weights
        W itself, in place of the points. Its diagonal is ignored.
    """
    size = _require_fit(fit, "moran")
    if (points is None) == (weights is None):
        raise ValueError("moran needs either points or weights, and not both. Pass one.")
    if weights is None:
        count = checks.count("n_neighbors", n_neighbors)
        if count >= size - 1:
            raise ValueError(f"n_neighbors={count} takes in all {size} points. Ask for fewer.")
        places = as_points("points", points)
        if len(places) != size:
            raise ValueError(f"points has {len(places)} rows, but the fit has {size} points.")
        matrix = _neighbors(places, count)
    else:
        matrix = xp.asarray(checks.non_negative("weights", weights))
        if matrix.shape != (size, size):
            raise ValueError(f"weights has shape {matrix.shape}, but the fit has {size} points.")
    matrix = xp.where(xp.eye(size, dtype=bool), 0, matrix.astype(fit.sigma.dtype))
    checks.require(
        matrix.any(), "weights is zero off its diagonal", "Give some points a neighbour."
    )
    tail = _tail(alternative, positive="upper", negative="lower")
    return _test(fit, Statistic(_moran, symmetric=True), matrix, tail, key, n_simulations, progress)


def _durbin_watson(e: Array, _: None) -> Array:
    return (xp.diff(e, axis=0) ** 2).sum(0) / (e**2).sum(0)


def _ljung_box(e: Array, lags: Array) -> Array:
    n, e = len(e), e - e.mean(0, keepdims=True)
    padded = xp.pad(e, [(0, len(lags)), (0, 0)])

    def term(lag: Array) -> Array:
        return (e * ops.dynamic_slice(padded, lag, n)).sum(0) ** 2 / (n - lag).astype(e.dtype)

    return n * (n + 2.0) * ops.map(term, lags).sum(0) / (e**2).sum(0) ** 2


def _moran(e: Array, weights: Array) -> Array:
    e = e - e.mean(0, keepdims=True)
    return len(e) / weights.sum() * (e * (weights @ e)).sum(0) / (e**2).sum(0)


@program(1)
def _neighbors(points: Array, count: int) -> Array:
    apart = xp.where(xp.eye(len(points), dtype=bool), xp.inf, distances(points))
    # On a grid several are equally near, and rounding must not choose between them.
    reach = xp.partition(apart, count - 1, axis=1)[:, count - 1, None] * (
        1 + tolerances.EQUALLY_NEAR(apart)
    )
    near = apart <= reach
    return near / near.sum(1, keepdims=True).astype(apart.dtype)


def _in_time(fit: Any) -> GLSFit:
    """A fitted model's residuals are tested as those of a constant."""
    if not isinstance(fit, StateSpace) or fit.autoregression is None:
        return fit
    errors = fit.autoregression.residuals
    return gls(np.ones((errors.shape[-2], 1)), errors, dtype=errors.dtype)


def _require_fit(fit: Any, user: str) -> int:
    """Return the number of points."""
    if not isinstance(fit, GLSFit):
        raise ValueError(f"{user} takes the result of jaxra.gls, but got {type(fit).__name__}.")
    points, terms = fit._basis.shape[-2:]
    if points < terms + 2:
        raise ValueError(f"{terms} terms on {points} points leave no residuals to test. Use fewer.")
    return points


def _tail(alternative: str, *, positive: str, negative: str) -> str:
    tails = {"two-sided": "both", "positive": positive, "negative": negative}
    checks.option("alternative", alternative, tuple(tails))
    return tails[alternative]


def _test(
    fit: GLSFit,
    statistic: Statistic,
    argument: Any,
    tail: str,
    key: Array,
    n_simulations: int,
    progress: bool | None,
) -> ResidualTest:
    total = checks.count("n_simulations", n_simulations)
    keys = ops.random.split(checks.single("key", checks.random_key(key)), total)
    observed = _observe(statistic, fit, argument)

    numbers = whitening.simulation_numbers(fit, statistic.symmetric) * math.prod(fit.batch_shape)
    at_once = chunk_length(None, 8 * numbers)

    with Chunks((fit, argument, keys), total, "simulation", progress) as chunks:
        task = Task(_simulate, (statistic,), (fit, argument, keys))
        simulated = chunks.share(task, total, at_once)
    p = _in_tail(observed, simulated, tail)
    return ResidualTest(observed.reshape(fit.sigma.shape), p.reshape(fit.sigma.shape))


@program(0)
def _observe(statistic: Statistic, fit: GLSFit, argument: Any) -> Array:
    def observe(fit: GLSFit) -> Array:
        return statistic.of(whitening.observed(fit, statistic.symmetric), argument)

    return map_batch(observe, [fit], [fit.batch_shape])


@program(0)
def _simulate(
    statistic: Statistic, fit: GLSFit, argument: Any, keys: Array, chosen: Array
) -> Array:
    fit, argument = ops.stop_gradient((fit, argument))

    def simulate(key: Array) -> Array:
        def once(fit: GLSFit) -> Array:
            return statistic.of(whitening.simulated(fit, statistic.symmetric, key), argument)

        return map_batch(once, [fit], [fit.batch_shape])

    return ops.vmap(simulate)(keys[chosen])


@program(2)
def _in_tail(observed: Array, simulated: Array, tail: str) -> Array:
    null = xp.moveaxis(simulated, 0, -1)
    upper, lower = p_value(observed, null), p_value(-observed, -null)
    both = xp.minimum(2 * xp.minimum(upper, lower), 1)
    return {"upper": upper, "lower": lower, "both": both}[tail].astype(observed.dtype)
