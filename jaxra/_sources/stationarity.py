"""Whether the series that an autoregression was fitted to can be told from nonstationary ones."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._engine import ops, program
from jaxra._engine.trees import map_batch
from jaxra._sources.autoregression import windows
from jaxra._sources.lyapunov import doublings
from jaxra._sources.order import beyond_chance

# Least squares leaves a random walk's root this far below 1, over the number of times, in one
# record out of 40 (Fuller, 1976).
DICKEY_FULLER = 16.9
LASTING = 0.7  # In a very short record that rule alone would doubt white noise.
REMEDY = (
    "Remove trends and seasons first, as jaxra.anomalies and analyze's remove= do, or difference "
    "the series."
)


def review(model: Any, z: Array, depth: np.ndarray, calls: int = 1) -> Array:
    """Raise, or warn from that many of jaxra's calls up. Return which fits are stable."""
    stable = _is_stable(ops.stop_gradient(model.transition))
    is_crowded = 4 * model.transition.shape[-1] > len(depth)
    remedy = "Or it has too many coefficients for the record: lower order, x_rank or y_rank. "
    problem = "The series are not stationary: the fitted model is unstable"
    checks.require(stable, problem, remedy * is_crowded + REMEDY)
    if found := doubts(model, z, depth):
        index, doubt = next(iter(found.items()))
        place = f" in {len(found)} batch elements, first at {list(index)}" * bool(index)
        message = f"The series may not be stationary{place}: {doubt}. {REMEDY}"
        warnings.warn(message, checks.StationarityWarning, stacklevel=3 + calls)
    return stable


def doubts(model: Any, z: Array, depth: np.ndarray) -> dict[tuple[int, ...], str]:
    """By batch element. There are none where the values are traced."""
    parts: Any = [*map(checks.known, (model.transition, model.autoregression.residuals, z))]
    if any(part is None for part in parts):
        return {}
    rows, found = windows(depth, model.autoregression.order), {}
    for index in np.ndindex(model.batch_shape):
        transition, residuals, series = (part[index] for part in parts)
        past = series[rows[:, 1:]].reshape(len(rows), -1)
        found[index] = Stationarity.of(transition, residuals, past, depth[rows[:, 0]]).doubt
    return {index: doubt for index, doubt in found.items() if doubt}


@program()
def _is_stable(transition: Array) -> Array:
    return map_batch(lambda each: doublings(each)[1], [transition], [transition.shape[:-2]])


class Stationarity(NamedTuple):
    root: complex  # The transition's largest eigenvalue.
    n_times: int
    has_trend: bool

    @classmethod
    def of(cls, transition: Any, residuals: Any, past: Any, time: np.ndarray) -> "Stationarity":
        """A trend shows in the residuals, along what the past does not tell of the time."""
        roots, count = np.linalg.eigvals(transition), len(time)
        line = _left(time - time.mean(), past - past.mean(0))
        statistic = count * (1 - _left(line, residuals) @ line / (line @ line or 1))
        bound = beyond_chance(residuals.shape[1])
        return cls(roots[abs(roots).argmax()], count, bool(statistic > bound))

    @property
    def doubt(self) -> str | None:
        size, turns = abs(self.root), abs(np.angle(self.root)) / (2 * np.pi)
        if self.n_times * (1 - size) < DICKEY_FULLER and size > LASTING:
            kind = "a trend or a random walk"
            if turns * self.n_times > 2:
                kind = f"a lasting cycle of {1 / turns:.3g} steps"
            return (
                f"the fit has a root of modulus {size:.4f}, so {self.n_times} times cannot tell "
                f"its slowest mode from {kind}"
            )
        return "they have a trend that the fit does not explain" if self.has_trend else None


def _left(target: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    scaled = regressors / np.linalg.norm(regressors, axis=0).clip(np.finfo(regressors.dtype).tiny)
    return target - scaled @ np.linalg.lstsq(scaled, target)[0]
