"""Finding the α with the best held-out score.

The search runs on the log-odds of α, along which each direction of x fades out over the same
distance. The score can have several peaks, and narrow ones where two components trade places, so
the gradient only finishes what a grid starts.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxra._batching.chunks import Chunks
from jaxra._core.linalg.basics import abs2, reciprocal
from jaxra._methods.problem import Prepared

BATCH = 16  # Values of α in each round.
COARSE, FINE, CLIMBS = 4, 4, 5  # Rounds of the grid, of splitting it, and of the gradient.
ROUNDS = COARSE + FINE + CLIMBS
MARGIN = 7  # Past the extreme variances by this much, the score is all but linear in α.


class Points(NamedTuple):
    odds: Array  # The logarithm of α / (1 − α).
    scores: Array


class Climb(NamedTuple):
    best: Points
    bracket: Array  # (2,): the peak is between these
    here: Array
    before: Array  # (2,): the last point, and the slope there


def maximize(
    prepared: Prepared,
    scores: Callable[[Array], Array],
    with_slope: Callable[[Array], tuple[Array, Array]],
    chunks: Chunks,
) -> Points:
    """The best point, given the scores of a batch of points and the score and slope of one."""

    def explore(number: int, points: Points) -> Points:
        odds = _next_batch(points, number)
        return _record(points, number, Points(odds, scores(odds)))

    def climb(_: int, state: Climb) -> Climb:
        return _step(state, *with_slope(state.here))

    points = chunks.repeat(explore, _grid(prepared), COARSE + FINE)
    return chunks.repeat(climb, _start(points), CLIMBS).best


@jax.jit
def _grid(prepared: Prepared) -> Points:
    """Both ends, and even steps across x's variances. The places left over repeat an end."""
    unit = abs2(prepared.x.factor).sum((1, 2)) / prepared.x.n_variables
    variances = jax.vmap(lambda axes: axes.singular_values)(prepared.x_axes) ** 2
    logs, live = jnp.log(variances * reciprocal(unit)[:, None]), variances > 0
    low, high = logs.min(where=live, initial=0), logs.max(where=live, initial=0)
    inner = jnp.linspace(low - MARGIN, high + MARGIN, COARSE * BATCH - 2, dtype=float)
    odds = jnp.pad(inner, (1, 1 + FINE * BATCH), constant_values=(-jnp.inf, jnp.inf))
    return Points(odds, jnp.full_like(odds, -jnp.inf))


@jax.jit
def _next_batch(points: Points, number: Array) -> Array:
    """More of the grid, or the middles of the intervals where the score could be highest."""
    order = jnp.argsort(points.odds)
    odds, scores = points.odds[order], points.scores[order]
    widths = jnp.diff(odds)
    finite = jnp.isfinite(widths) & (widths > 0)
    slopes = jnp.pad(jnp.where(finite, jnp.abs(jnp.diff(scores)) / widths, 0), 1)
    steepest = jnp.maximum(slopes[1:-1], jnp.maximum(slopes[:-2], slopes[2:]))
    promise = jnp.where(finite, jnp.maximum(scores[:-1], scores[1:]) + steepest * widths, -jnp.inf)
    middles = ((odds[:-1] + odds[1:]) / 2)[jnp.argsort(-promise)[:BATCH]]
    return jnp.where(number < COARSE, points.odds.reshape(-1, BATCH)[number], middles)


@jax.jit
def _record(points: Points, number: Array, new: Points) -> Points:
    def put(old: Array, new: Array) -> Array:
        return old.reshape(-1, BATCH).at[number].set(new).ravel()

    return jax.tree.map(put, points, new)


@jax.jit
def _start(points: Points) -> Climb:
    """From the best point that is not an end."""
    inner = jnp.isfinite(points.odds)
    here = points.odds[jnp.where(inner, points.scores, -jnp.inf).argmax()]
    below = points.odds.max(where=points.odds < here, initial=-jnp.inf)
    above = points.odds.min(where=points.odds > here, initial=jnp.inf)
    bracket = jnp.stack([below, above]).clip(here - MARGIN, here + MARGIN)
    best = jax.tree.map(functools.partial(jnp.take, indices=points.scores.argmax()), points)
    return Climb(best, bracket, here, jnp.full_like(bracket, jnp.nan))


@jax.jit
def _step(state: Climb, score: Array, slope: Array) -> Climb:
    """The secant method on the slope, or bisection where that would leave the bracket."""
    best, bracket, here, (last, last_slope) = state
    better = score > best.scores
    best = Points(jnp.where(better, here, best.odds), jnp.where(better, score, best.scores))
    bracket = bracket.at[jnp.where(slope > 0, 0, 1)].set(here)
    secant = here - slope * (here - last) / (slope - last_slope)
    inside = (secant >= bracket[0]) & (secant <= bracket[1])
    return Climb(best, bracket, jnp.where(inside, secant, bracket.mean()), jnp.stack([here, slope]))
