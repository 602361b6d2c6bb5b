"""Choosing α by cross-validation."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxra._batching.chunks import Chunks
from jaxra._batching.tiling import Tiling
from jaxra._core import checks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.trees import describe, record
from jaxra._inference.validation import search
from jaxra._inference.validation.cross import CrossValidation
from jaxra._inference.validation.folds import FoldOption, Folds
from jaxra._inference.validation.scoring import Fold, skill
from jaxra._methods.continuum import crpls
from jaxra._methods.problem import require_range
from jaxra._methods.solver import Solver, Variant


@record
class Tuned:
    """The best α, and the model that has it.

    Attributes
    ----------
    alpha, relative
        For `crpls`. `relative` is always True.
    x_rank
        The best of the ranks that were offered, or None.
    score
        Its cross-validated score. Being the best of many, it is optimistic.
    nested_score
        The score of the whole procedure, on rows that had no part in choosing α. None unless
        asked for.
    nested_gains
        By how much the first 1, 2, … components raise that score above the conditions' alone.
    fit
        To all the rows.
    """

    alpha: Array
    relative: bool
    x_rank: Array | None
    score: Array
    nested_score: Array | None
    nested_gains: Array | None
    fit: Fit

    def __repr__(self) -> str:
        return describe(self, "alpha relative x_rank score nested_score")


@entry
def tune_alpha(
    x: ArrayLike,
    y: ArrayLike,
    n_components: int,
    *,
    nested: bool = False,
    folds: FoldOption = 5,
    gap: int = 0,
    groups: ArrayLike | None = None,
    shuffle: Array | None = None,
    x_rank: int | Sequence[int] | None = None,
    y_rank: int | None = None,
    variant: Variant = "svd",
    penalty: ArrayLike | None = None,
    center: bool = True,
    standardize: bool | Literal["x", "y"] = False,
    given: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    sample_weight: ArrayLike | None = None,
    progress: bool | None = None,
) -> Tuned:
    """Find the relative α, from 0 to 1, at which `n_components` predict held-out rows best.

    The options are those of `cross_validate`. A list for `x_rank` is searched as well.

    Parameters
    ----------
    nested
        Also tune again without each fold, on the other folds, and score that choice on it.
    """
    observations = Observations.checked(
        x, y, given, center, standardize, dtype, sample_weight=sample_weight
    )
    design = CrossValidation.checked(
        "tune_alpha",
        observations,
        Folds.checked(observations, folds, gap, groups, shuffle),
        n_components,
        variant=variant,
        relative=True,
        penalty=penalty,
        x_rank=x_rank,
        y_rank=y_rank,
    )
    checks.option("nested", nested, (False, True))
    inner = design.folds.nested() if nested else None
    searches = 1 if inner is None else 1 + len(inner[0])

    def tune(observations: Observations) -> Tuned:
        own, scores = design.on(observations), None
        with Tuner.of(own, searches, progress) as tuner:
            alpha, rank_index, error = tuner.best()
            departures = own.departures(own.folds)
            if inner is not None:
                scores = skill(tuner.nested_errors(*inner), departures[inner[0]].sum())
        moments = own.truncated(Moments(*observations.blocks()), rank_index)
        return Tuned(
            alpha=alpha,
            relative=True,
            x_rank=None if own.x_ranks is None else ops.take(own.x_ranks.ravel(), rank_index),
            score=skill(error, departures.sum()),
            nested_score=None if scores is None else scores[-1],
            nested_gains=None if scores is None else scores[1:] - scores[0],
            fit=crpls(
                moments, n_components, alpha=alpha, variant=variant, relative=True, penalty=penalty
            ),
        )

    return observations.map(tune)


def choose_alpha(
    folds: Callable[[], Iterable[Fold]], solver: Solver, grid: Array, total: Any, chunks: Chunks
) -> search.Points:
    """The α with the least error over all the folds, which are asked for once in each round.

    `total` is y's sum of squares over them, against which errors count as tied.
    """

    def scores(odds: Array) -> Array:
        alphas = ops.sigmoid(odds)
        each = (ops.stop_gradient(fold).errors_in_chunks(solver, alphas) for fold in folds())
        return _pooled_skill(xp.concatenate([*each]), ops.stop_gradient(total))

    return search.maximize(ops.stop_gradient(grid), scores, chunks)


class Tuner(NamedTuple):
    """`choose_alpha` on folds of rows, at each of x's ranks."""

    design: CrossValidation
    chunks: Chunks

    @classmethod
    @contextlib.contextmanager
    def of(cls, design: CrossValidation, searches: int, progress: bool | None) -> Iterator["Tuner"]:
        rounds = searches * design.n_ranks * search.ROUNDS
        with Chunks((design.observations, design.metric), rounds, "round", progress) as chunks:
            yield cls(design, chunks)

    def best(self) -> tuple[Array, Array, Array]:
        """α, the place of the best of x's ranks, and their squared error."""

        def at_rank(rank: Array, _: int) -> tuple[Array, Array]:
            fold = self._prepare(self.design.folds, rank[0])
            odds = self._choose(self.design.folds, fold).odds[None]
            return odds, self._errors(fold, odds)[..., -1].sum(0)

        odds, errors = self.chunks.map(at_rank, self.design.n_ranks, 1)
        require_range(xp.isnan(errors).any())
        best, least = errors.argmin(), errors.min()
        # Where the error is NaN, so is α, and so the fit.
        return xp.where(xp.isnan(least), xp.nan, ops.sigmoid(ops.take(odds, best))), best, least

    def nested_errors(self, tested: np.ndarray, inner: Folds) -> Array:
        """With 0, 1, 2, … components, on the `tested` folds, each tuned on its `inner` ones."""

        def without(rank: Array, place: Array, _: int) -> tuple[Array, Array]:
            own = inner.take(place[0])
            best = self._choose(own, self._prepare(own, rank))
            fold = self._prepare(self.design.folds.take(ops.take(tested, place)), rank)
            return best.scores[None], self._errors(fold, best.odds[None])[:, 0]

        def at_rank(rank: Array, _: int) -> tuple[Array, Array]:
            found = self.chunks.map(functools.partial(without, rank[0]), len(tested), 1)
            return jax.tree.map(lambda leaf: leaf[None], found)

        return _at_best_ranks(*self.chunks.map(at_rank, self.design.n_ranks, 1))

    def _prepare(self, folds: Folds, rank: Array) -> Fold:
        def some(chosen: Array, _: int) -> Fold:
            return self.design.prepare(folds.take(chosen), rank).with_metric(None)

        at_once = Tiling.of(folds.size, search.BATCH, self.design.sizes, None).elements_at_once
        return self.chunks.map(some, folds.size, at_once).with_metric(self.design.metric)

    def _choose(self, folds: Folds, fold: Fold) -> search.Points:
        grid = search.fine_grid(ops.stop_gradient(fold.problem))
        total = self.design.departures(folds).sum()
        return choose_alpha(lambda: [fold], self.design.solver, grid, total, self.chunks)

    def _errors(self, fold: Fold, odds: Array) -> Array:
        return fold.errors_in_chunks(self.design.solver, ops.sigmoid(odds))


@program()
def _pooled_skill(errors: Array, total: Array) -> Array:
    return skill(errors[..., -1].sum(0), total).astype(float)


@program()
def _at_best_ranks(inner_scores: Array, errors: Array) -> Array:
    """Each starts with (ranks, folds). Every fold takes the rank that did best without it."""
    return xp.take_along_axis(errors, inner_scores.argmax(0)[None, :, None], axis=0).sum((0, 1))
