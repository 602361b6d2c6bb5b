"""Cross-validation of CR-PLS."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxra._batching.chunks import Chunks
from jaxra._batching.tiling import Tiling, checked_alphas, working_bytes
from jaxra._core import checks
from jaxra._core.moments import Moments, checked_rank, responses, truncate_each
from jaxra._core.observations import Observations
from jaxra._engine import entry, ops, program, xp
from jaxra._engine.devices import Task
from jaxra._engine.trees import describe, record
from jaxra._inference.validation.folds import FoldOption, Folds
from jaxra._inference.validation.scoring import (
    Fold,
    HeldOut,
    counts_of,
    errors_at,
    skill,
    squared_departures,
)
from jaxra._inference.validation.shared import Training
from jaxra._linalg.basics import root
from jaxra._methods.problem import Problem, require_range
from jaxra._methods.ridge import single_penalty_root
from jaxra._methods.solver import Solver, Variant


@record
class Validation:
    """Skill on held-out rows, from the first 1, 2, … components.

    If `x_rank` was a list, an axis for it comes before that of α.

    Attributes
    ----------
    score
        1 − summed squared error / summed squared departure from the training mean, in y's own
        units, of shape (..., alphas, components).
    baseline
        The score with no component, of shape (...): what the conditions predict alone.
    fold_scores
        The score for each fold alone, on a further last axis.
    rmse
        The root-mean-square error, over all y variables or, with `by_response`, on a further last
        axis for each.
    alphas
        The values scored.
    """

    score: Array
    baseline: Array
    fold_scores: Array
    rmse: Array
    alphas: Array

    def __repr__(self) -> str:
        return describe(self, "alphas score")


@entry
def cross_validate(
    x: ArrayLike,
    y: ArrayLike,
    n_components: int,
    *,
    alphas: ArrayLike,
    folds: FoldOption = 5,
    gap: int = 0,
    groups: ArrayLike | None = None,
    shuffle: Array | None = None,
    x_rank: int | Sequence[int] | None = None,
    y_rank: int | None = None,
    variant: Variant = "svd",
    relative: bool = False,
    penalty: ArrayLike | None = None,
    center: bool = True,
    standardize: bool | Literal["x", "y"] = False,
    given: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    sample_weight: ArrayLike | None = None,
    by_response: bool = False,
    chunk_size: int | None = None,
    progress: bool | None = None,
) -> Validation:
    """Score `crpls` on held-out rows, at each α and with each number of components.

    Each fold is decomposed once. Means, scales, conditions and truncation are learned on its
    training rows alone. The options not listed are those of `crpls`, `Moments.from_data` and
    `sweep`.

    Parameters
    ----------
    alphas
        A 1-D array of values from 0, which is RDA, to 1, which is PLS.
    folds
        How many contiguous runs of rows to hold out in turn, which is safe for series. Or any
        scikit-learn splitter, or (train, test) pairs of indices.
    gap
        Leave out of training the rows that are this near a test row.
    groups
        A label for each row. Each group is then held out whole.
    shuffle
        True or a random key, to deal out the rows or groups at random. Not for series.
    x_rank, y_rank
        As in `Moments.truncated`. A list for `x_rank` scores each.
    sample_weight
        Each row's, in training and in the errors. A row is held out whole, whatever its weight.
    by_response
        Give `rmse` for each y variable.
    """
    observations = Observations.checked(
        x, y, given, center, standardize, dtype, sample_weight=sample_weight
    )
    design = CrossValidation.checked(
        "cross_validate",
        observations,
        Folds.checked(observations, folds, gap, groups, shuffle),
        n_components,
        variant=variant,
        relative=relative,
        penalty=penalty,
        x_rank=x_rank,
        y_rank=y_rank,
    )
    alphas = checked_alphas(alphas)
    checks.option("by_response", by_response, (False, True))

    def validate(observations: Observations) -> tuple[Array, ...]:
        own = design.on(observations)
        errors = own.errors(alphas, bool(by_response), chunk_size, progress)
        tested = counts_of(observations, own.folds.test).sum()
        return _summarize(errors, own.departures(own.folds), tested)

    score, baseline, fold_scores, squares = observations.map(validate)
    require_range(xp.isnan(score).any())
    rmse = root(squares if by_response else squares[..., 0] / observations.tables["y"].shape[-1])
    return Validation(score, baseline, fold_scores, rmse, xp.asarray(alphas))


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["training", "folds", "metric", "x_ranks"],
    meta_fields=["solver", "y_rank", "sizes"],
)
@dataclasses.dataclass(frozen=True)
class CrossValidation:
    """Tables, folds of their rows, and checked options, from which each `Fold` is prepared."""

    training: Training
    folds: Folds
    metric: Array | None
    x_ranks: np.ndarray | None  # () for one, or (ranks,)
    solver: Solver
    y_rank: int | None
    sizes: tuple[int, int]  # as `working_bytes` gives them

    @classmethod
    def checked(
        cls,
        user: str,
        observations: Observations,
        folds: Folds,
        n_components: int,
        *,
        relative: bool,
        variant: str = "svd",
        penalty: Any = None,
        x_rank: Any,
        y_rank: int | None,
    ) -> "CrossValidation":
        blocks = observations.read()
        whole = Moments(blocks["x"], blocks.get("y"))  # Only their shapes and type count here.
        solver = Solver.checked(user, whole, n_components, variant, relative)
        metric, y = single_penalty_root(penalty, whole), responses(whole, user)
        if np.ndim(x_rank) > 1 or np.size(x_rank) == 0:
            raise ValueError(
                f"x_rank has shape {np.shape(x_rank)}. Pass a rank, or a list of them."
            )
        if x_rank is not None:
            ranks = [checked_rank("x_rank", rank, whole.x) for rank in np.ravel(x_rank).tolist()]
            x_rank = np.reshape(ranks, np.shape(x_rank))
        y_rank = None if y_rank is None else checked_rank("y_rank", y_rank, y)
        sizes = working_bytes(whole.x, y, solver)
        return cls(Training.of(observations, blocks), folds, metric, x_rank, solver, y_rank, sizes)

    @property
    def observations(self) -> Observations:
        return self.training.observations

    def on(self, element: Observations) -> "CrossValidation":
        """For one element of the tables' batch."""
        return dataclasses.replace(self, training=self.training._replace(observations=element))

    @property
    def n_ranks(self) -> int:
        return 1 if self.x_ranks is None else self.x_ranks.size

    def truncated(self, moments: Moments, rank_index: Any) -> Moments:
        if self.x_ranks is not None:
            rank = ops.take(self.x_ranks.ravel(), rank_index)
            moments = dataclasses.replace(moments, x=truncate_each(moments.x, rank))
        return moments.truncated(y_rank=self.y_rank)

    def prepare(self, folds: Folds, rank_index: Any) -> Fold:
        """Everything is learned from the training rows alone."""
        training = self.truncated(self.training.moments(folds.train), rank_index)
        return Fold(Problem.of(training, self.metric), _held_out(self.observations, folds.test))

    def errors(
        self,
        alphas: Any,
        by_response: bool = False,
        chunk_size: int | None = None,
        progress: bool | None = None,
    ) -> Array:
        """As `Fold.errors`, whose batch is the folds, after any axis of x's ranks."""
        is_plain = len(alphas) == 1 and chunk_size is None and not progress
        if is_plain and (found := self.by_products(alphas[0], by_response)) is not None:
            return found[:, None]
        tiling = Tiling.of(self.n_ranks * self.folds.size, len(alphas), self.sizes, chunk_size)
        with Chunks(
            (self.observations, self.metric, alphas), tiling.size, "fit", progress
        ) as chunks:
            score = Task(errors_at, (self.solver, by_response), (alphas,))
            errors = tiling.map(chunks, Task(_prepare_numbered, (), (self,)), score)
        ranks = () if self.x_ranks is None else self.x_ranks.shape
        return errors.reshape(*ranks, self.folds.size, *errors.shape[1:])

    def by_products(self, alpha: Any, by_response: bool = False) -> Array | None:
        if not (self.metric is None and self.x_ranks is None and self.y_rank is None):
            return None
        return self.training.errors_by_products(self.folds, self.solver, alpha, by_response)

    def departures(self, folds: Folds) -> Array:
        """For each fold, the squared errors of predicting the training mean."""
        return _departures(self.observations, folds)


_held_out = program()(HeldOut.of)


def _prepare_numbered(design: CrossValidation, indices: Array) -> Fold:
    """The indices run through the folds for each of x's ranks."""
    ranks, folds = divmod(indices, design.folds.size)
    return design.prepare(design.folds.take(folds), ranks)


@program()
def _departures(observations: Observations, folds: Folds) -> Array:
    return ops.map(lambda fold: squared_departures(observations, *fold).sum(), folds)


@program()
def _summarize(errors: Array, departures: Array, tested: Array) -> tuple[Array, ...]:
    """The scores, the baseline, the scores of each fold, and the mean squared errors."""
    errors = xp.moveaxis(errors, -4, -1)
    each = errors.sum(-2)
    squares = errors.sum(-1) / tested.astype(errors.dtype)
    score = skill(each.sum(-1), departures.sum())
    return (
        score[..., 1:],
        score.ravel()[0],
        skill(each, xp.broadcast_to(departures, each.shape))[..., 1:, :],
        squares[..., 1:, :],
    )
