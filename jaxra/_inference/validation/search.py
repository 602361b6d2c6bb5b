"""Finding the α with the best held-out score.

The search runs on the log-odds of α, along which each direction of x fades out over the same
distance. The score can have several peaks, and narrow ones where two components trade places, so
parabolic interpolation only finishes what a grid starts. No step needs a derivative.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._batching.chunks import Chunks
from jaxra._core.block import Block, svd_of
from jaxra._core.moments import Moments
from jaxra._engine import entry, host_entry, ops, program, xp
from jaxra._engine.trees import map_batch, nan_unless
from jaxra._linalg.basics import epsilon
from jaxra._linalg.truncated import TruncatedSVD
from jaxra._methods.problem import Problem
from jaxra._methods.ridge import ridge_at

GRID = 48  # values of α
BATCH = 5  # in each later round
SPLITS, PARABOLAS = 6, 3  # rounds that halve intervals of the grid, and then close in on a peak
ROUNDS = 1 + SPLITS + PARABOLAS
TIE = 1e-13  # in the score
MARGIN = 7  # Past the extreme variances by this much, the score is all but linear in α.
NEAR_MARGIN = math.log(30)  # And past them by this much, α changes a fit by a few per cent.


class Points(NamedTuple):
    odds: Array  # The logarithm of α / (1 − α).
    scores: Array

    def at(self, index: Array) -> "Points":
        return Points(ops.take(self.odds, index), ops.take(self.scores, index))


def maximize(grid: Array, scores: Callable[[Array], Array], chunks: Chunks) -> Points:
    """The best point, given the scores of a batch of points.

    The `fine_grid` is refined. A `coarse_grid` is for scores that cost too much for that.
    """

    def split(number: int, points: Points) -> Points:
        odds = _most_promising(points)
        return _record(points, GRID + number * BATCH, Points(odds, scores(odds)))

    def refine(_: int, around: Points) -> Points:
        odds = _near_vertex(around)
        return _narrowed(around, Points(odds, scores(odds)))

    points = chunks.done(Points(grid, scores(grid)), 1)
    if len(grid) < GRID:
        return _best_of_grid(points)
    points = chunks.repeat(split, _with_room(points), SPLITS)
    return _best(points, chunks.repeat(refine, _peak(points), PARABOLAS))


@program()
def fine_grid(problem: Problem) -> Array:
    """From RDA to PLS, for a relative α."""
    inner = _across_variances(problem.x, problem.x_svd, True, GRID - 2, MARGIN)
    return xp.concatenate([xp.full(1, -xp.inf), inner, xp.full(1, xp.inf)])


@entry
def coarse_grid(moments: Moments, relative: bool, count: int = 18) -> Array:
    """It ends with PLS. Its first point is nearly RDA, but is not refused for lack of data."""
    inner = _across_variances(moments.x, svd_of(moments.x), relative, count - 1, NEAR_MARGIN)
    return xp.concatenate([inner, xp.full(1, xp.inf)])


@host_entry
def coarse_alphas(moments: Moments, relative: bool, count: int = 18) -> np.ndarray:
    return np.unique(ops.sigmoid(coarse_grid(moments, relative, count)))


@program(2, 3, 4)
def _across_variances(
    x: Block, svd: TruncatedSVD, relative: bool, count: int, margin: float
) -> Array:
    """Even steps of log-odds, over the principal variances of a whole batch."""

    def log_variances(x: Block, svd: TruncatedSVD) -> Array:
        unit = ridge_at(x, svd, xp.ones(()), relative).a
        return 2 * xp.log(svd.singular_values) - xp.log(unit)

    logs = map_batch(log_variances, (x, svd), [x.batch_shape] * 2)
    live = xp.isfinite(logs)
    low, high = xp.where(live, logs, xp.inf).min(), xp.where(live, logs, -xp.inf).max()
    low, high = (xp.where(live.any(), end, 0) for end in (low, high))
    return xp.linspace(low - margin, high + margin, count, dtype=float)


@program()
def _with_room(points: Points) -> Points:
    """For the splits to come. Until then their places repeat the last point."""
    return points.at(xp.minimum(xp.arange(GRID + SPLITS * BATCH), GRID - 1))


@program()
def _most_promising(points: Points) -> Array:
    """The middles of the intervals where the score could be highest."""
    odds, scores = points.at(xp.argsort(points.odds))
    widths = xp.diff(odds)
    finite = xp.isfinite(widths) & (widths > 0)
    slopes = xp.pad(xp.where(finite, xp.abs(xp.diff(scores)) / widths, 0), (1, 1))
    steepest = xp.maximum(slopes[1:-1], xp.maximum(slopes[:-2], slopes[2:]))
    promise = xp.where(finite, xp.maximum(scores[:-1], scores[1:]) + steepest * widths, -xp.inf)
    return ops.take((odds[:-1] + odds[1:]) / 2, xp.argsort(-promise)[:BATCH])


@program()
def _record(points: Points, start: int, new: Points) -> Points:
    return jax.tree.map(lambda a, b: ops.put(a, start + xp.arange(BATCH), b), points, new)


@program()
def _peak(points: Points) -> Points:
    """The best inner point between its neighbours. An end stands in for one just past the grid."""
    here = points.at(xp.where(xp.isfinite(points.odds), points.scores, -xp.inf).argmax()).odds
    around = _bracket(points, here)
    return around._replace(odds=around.odds.clip(here - MARGIN, here + MARGIN))


def _bracket(points: Points, here: Array) -> Points:
    apart = points.odds - here
    sides = apart < 0, apart == 0, apart > 0
    # The ends are infinitely far, and still nearer than a point on the wrong side.
    nearest = [xp.where(side, 1 / (1 + xp.abs(apart)), -1).argmax() for side in sides]
    return points.at(xp.stack(nearest))


@program()
def _near_vertex(around: Points) -> Array:
    """The parabola's vertex, a point close by on each side, and two that halve the bracket."""
    widths, middles = xp.diff(around.odds), (around.odds[:-1] + around.odds[1:]) / 2
    rise, fall = xp.diff(around.scores) / widths
    vertex = middles[0] + (middles[1] - middles[0]) * xp.nan_to_num(rise / (rise - fall)).clip(0, 1)
    reach = widths.min() / 8
    return xp.concatenate([xp.stack([vertex, vertex - reach, vertex + reach]), middles])


@program()
def _narrowed(around: Points, new: Points) -> Points:
    """Rounding must not choose among points that all but tie.

    The old peak wins those, since rounding moves a vertex the more the closer its three points are.
    Of the new ones, the vertex does.
    """
    both = jax.tree.map(lambda a, b: xp.concatenate([a, b]), new, around)
    merit = ops.put(both.scores, 0, new.scores[0] + 16 * epsilon(new.scores))
    merit = ops.put(merit, BATCH + 1, around.scores[1] + TIE)
    inner = (both.odds > around.odds[0]) & (both.odds < around.odds[2])
    return _bracket(both, both.at(xp.where(inner, merit, -xp.inf).argmax()).odds)


@program()
def _best_of_grid(grid: Points) -> Points:
    """Of values that tie, the nearest to PLS."""
    ties = grid.scores >= grid.scores.max() - TIE
    best = grid.at(xp.where(ties, xp.arange(len(ties)), 0).max())
    return nan_unless(~xp.isnan(grid.scores).any(), best)


@program()
def _best(grid: Points, around: Points) -> Points:
    """Where α makes no difference beyond rounding, it is PLS's, or else RDA's."""
    ends = grid.at(xp.asarray([GRID - 1, 0]))
    three = jax.tree.map(lambda a, b: xp.concatenate([a, b[1:2]]), ends, around)
    best = three.at((three.scores >= three.scores.max() - TIE).argmax())
    return nan_unless(~xp.isnan(grid.scores).any(), best)
