"""One regression: prewhitening, QR, and the search for the residuals' parameter."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._engine import ops, xp
from jaxra._linalg import tolerances
from jaxra._linalg.basics import outside
from jaxra._linalg.derivatives import differentiate_as, zero_unless
from jaxra._linalg.qr import qr
from jaxra._methods.gls.correlation import ErrorModel, Exponential, Known

WORKING_NUMBERS = 2**23  # Bounds the memory of searches that run side by side.

GRID = 25
MAX_STEPS = 60

Function = Callable[[Array], Array]


class Whitened(NamedTuple):
    """The least-squares fit of L⁻¹ data on L⁻¹ basis = q r."""

    q: Array
    r: Array
    data: Array
    residuals: Array
    log_determinant: Array | float

    @property
    def coefficients(self) -> Array:
        return ops.solve_triangular(self.r, self.q.T @ self.data)

    @property
    def squares(self) -> Array:
        return (self.residuals**2).sum(0)

    def freedom(self, method: str) -> int:
        points, terms = self.q.shape
        return points - terms if method == "reml" else points

    def log_likelihood(self, method: str, squares: Array) -> Array:
        """For each vector, at its best σ. The constants are nlme's."""
        count = self.freedom(method)
        restriction = xp.log(xp.abs(xp.diag(self.r))).sum() if method == "reml" else 0
        spread = count * (xp.log(2 * xp.pi * squares / count) + 1)
        return -(spread + self.log_determinant) / 2 - restriction


def working_numbers(points: int, terms: int, model: ErrorModel) -> int:
    """Roughly how many one search holds."""
    return 24 * points * (terms + points * isinstance(model, Exponential))


class Solved(NamedTuple):
    """Vectors are on the last axis."""

    coefficients: Array
    whitened_residuals: Array
    log_likelihood: Array
    parameter: Array | None
    converged: Array
    r_inverse: Array  # Its last axis has length 1 if the vectors share Ω.


class Regression(NamedTuple):
    basis: Array
    data: Array
    model: ErrorModel
    noisy: Array  # Which vectors the basis does not fit exactly.

    def whitened(self, parameter: Any) -> Whitened:
        root = self.model.root(parameter, len(self.basis))
        q, r = qr(root.whiten(self.basis))
        data = root.whiten(self.data)
        residuals = zero_unless(self.noisy[None, :], outside(q, data))
        return Whitened(q, r, data, residuals, root.log_determinant)

    def at(self, parameter: Any, method: str) -> Solved:
        fit, vectors = self.whitened(parameter), self.noisy.shape
        identity = xp.eye(len(fit.r), dtype=fit.r.dtype)
        return Solved(
            fit.coefficients,
            fit.residuals,
            fit.log_likelihood(method, fit.squares),
            None if isinstance(self.model, Known) else xp.full(vectors, parameter),
            xp.ones(vectors, bool),
            ops.solve_triangular(fit.r, identity)[:, :, None],
        )

    def estimated(self, method: str, pooled: bool) -> Solved:
        """At the most likely parameter for each vector, or for all together."""
        if pooled:
            return self._at_most_likely(method)

        def alone(column: tuple[Array, Array]) -> Solved:
            data, noisy = column
            solved = self._replace(data=data[:, None], noisy=noisy[None])._at_most_likely(method)
            return jax.tree.map(lambda leaf: leaf[..., 0], solved)

        points, terms = self.basis.shape
        at_once = max(1, WORKING_NUMBERS // working_numbers(points, terms, self.model))
        solved = ops.map_with_rules(
            alone, (self.data.T, self.noisy), batch_size=min(at_once, len(self.noisy))
        )
        return jax.tree.map(lambda leaf: xp.moveaxis(leaf, 0, -1), solved)

    def _at_most_likely(self, method: str) -> Solved:
        frozen = ops.stop_gradient(self)
        assert not isinstance(frozen.model, Known)
        low, high, white = frozen.model.search_range(self.basis.dtype)
        place, peak, at_low = maximize(lambda place: frozen._height(method, place), low, high)
        informed = self.noisy.any()
        place, peak = xp.where(informed, place, white), peak & informed

        def smooth(regression: Regression, place: Array, peak: Array) -> Array:
            return following_peak(lambda place: regression._height(method, place), place, peak)

        parameter = frozen.model.parameter_at(differentiate_as(smooth, place, self, place, peak))
        solved = self.at(parameter, method)
        # An end of the range is an answer only if it means that there is no correlation.
        found = informed & (peak | at_low & (low == white))
        return solved._replace(
            parameter=xp.full(self.noisy.shape, xp.where(informed, parameter, xp.nan)),
            converged=solved.converged & found,
        )

    def _height(self, method: str, place: Array) -> Array:
        assert not isinstance(self.model, Known)
        fit = self.whitened(self.model.parameter_at(place))
        each = fit.log_likelihood(method, xp.where(self.noisy, fit.squares, 1))
        return xp.where(self.noisy, each, 0).sum()


def maximize(function: Function, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Return the place, whether it is a peak inside the range, and whether it is the low end.

    A grid finds the highest hill. Its peak is then found as the slope's root, which gives nearly
    all the digits where comparing heights would give half.
    """
    grid = xp.linspace(low, high, GRID)
    heights = ops.map(function, grid)
    heights = xp.where(xp.isnan(heights), -xp.inf, heights)
    best, top = heights.argmax(), heights.max()
    at_low = heights[0] >= top - tolerances.FLAT_LIKELIHOOD(grid) * (1 + xp.abs(top))

    def slope(place: Array) -> Array:
        """By central differences of sixth order, which keep six sevenths of the digits."""
        step = tolerances.DIFFERENCE_STEP(grid) / 2
        offsets = xp.asarray(step * np.array([1, 2, 3, -1, -2, -3]), grid.dtype)
        ahead, behind = ops.vmap(function)(place + offsets).reshape(2, 3)
        return (xp.asarray([45, -9, 1], grid.dtype) * (ahead - behind)).sum() / (60 * step)

    # The Illinois form of false position. `near` is the latest guess, and `far` is across the root.
    # The first two steps only measure the slope at the best place and at its uphill neighbour.
    def refine(state: tuple) -> tuple:
        near, near_slope, far, far_slope, steps = state
        uphill = ops.take(grid, xp.clip(best + xp.where(near_slope > 0, 1, -1), 0, GRID - 1))
        secant = near - near_slope * (near - far) / (near_slope - far_slope)
        guess = xp.where(steps == 0, near, xp.where(steps == 1, uphill, secant))
        guess_slope = slope(guess)
        crossed = (guess_slope * near_slope < 0) | (steps < 2)
        far, far_slope = (
            xp.where(crossed, near, far),
            xp.where(crossed, near_slope, far_slope / 2),
        )
        return guess, guess_slope, far, far_slope, steps + 1

    def found(state: tuple) -> Array:
        near, near_slope, far, far_slope, steps = state
        step = xp.abs(near_slope * (near - far) / (near_slope - far_slope))
        return (
            (steps > 1) & (near_slope * far_slope <= 0) & ~(step > tolerances.FLAT_LIKELIHOOD(grid))
        )

    def unfinished(state: tuple) -> Array:
        _, near_slope, _, far_slope, steps = state
        bracketed = (near_slope * far_slope < 0) & ~found(state) & (steps < MAX_STEPS)
        return ~at_low & ((steps < 2) | bracketed)

    start, zero = ops.take(grid, best), xp.zeros_like(low)
    state = ops.while_loop(unfinished, refine, (start, zero, start, zero, 0))
    peak = found(state) & ~at_low
    return (
        xp.where(peak, state[0], xp.where(at_low, low, start)),
        peak,
        at_low & xp.isfinite(heights[0]),
    )


def following_peak(function: Function, place: Array, peak: Array) -> Array:
    """Give derivatives to a known peak. A place at an end of the range stays there."""
    place = ops.stop_gradient(place)

    def slope(moved: Array) -> Array:
        return xp.where(peak, jax.grad(function)(moved), moved - place)

    return ops.custom_root(
        slope, place, lambda _, known: known, lambda g, b: b / g(xp.ones_like(b))
    )
