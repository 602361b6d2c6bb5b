"""Data and a model together: their moments, and the model's cross-validated skill.

The kinds of study differ in where the moments and the folds come from. `kinds` chooses among them.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, Self

import jax
import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations
from jaxra._engine import entry, host_entry
from jaxra._inference.dependence import Dependence
from jaxra._inference.validation.folds import Split
from jaxra._inference.validation.scoring import HeldOut
from jaxra._labels.fitting import structure
from jaxra._labels.fitting.model import Estimator, Model
from jaxra._labels.reading.data import Data
from jaxra._sources.abundances import chi_square_metric


class Selector(Protocol):
    """How a study's predictors were chosen, so that each fold can choose its own."""

    @property
    def candidates(self) -> Any:
        """The study that has all of them."""

    def choose(self, study: Any) -> np.ndarray:
        """Which of those variables to keep, from this study of some of the samples."""


@dataclasses.dataclass(frozen=True)
class Study(abc.ABC):
    """Its errors are sums of squares in the units of the analysis, from 0 to all components."""

    data: Data
    model: Model
    estimator: Estimator | None = None
    chosen_splits: list[Split] | None = None  # None for the default ones
    n_folds: int | None = None  # by frequency, if the user chose it
    tuned: bool = False
    offered_ranks: Any = None  # to the tuning, for x
    offered_components: int | None = None  # the most among which cross-validation chose
    selector: Selector | None = None

    @property
    def title(self) -> str:
        is_da = self.data.classes is not None
        return self.model.kind.title + " discriminant analysis" * is_da

    @property
    def axis(self) -> str:
        """What diagrams call the components."""
        return self.model.kind.axis

    @property
    def euclidean(self) -> Study:
        """That whose y is the one analysed. It is another for dissimilarities."""
        return self

    @property
    def shift(self) -> float:
        """By how much each degree of freedom overstates a variance in the `euclidean` study."""
        return 0.0

    def fit(self) -> Fit:
        return self.model.fit(self.moments)

    def require_components(self, user: str) -> None:
        if not self.model.n_components:
            raise ValueError(
                f"{user} needs components, but none was clearly better than y's mean. To look at "
                "some regardless, pass a number as n_components."
            )

    def require_alpha(self) -> None:
        if self.model.alpha is None or self.data.distances is not None:
            raise ValueError(f"{self.title} has no α to vary. See held_out for its skill.")

    @functools.cached_property
    def dependence(self) -> Dependence:
        return structure.describe(self.data)

    def sequence(self) -> np.ndarray:
        """The rows, member by member in order of time, or else group by group."""
        if self.data.are_times:
            return self.dependence.in_sequence()[0]
        groups = self.data.groups
        return (
            np.arange(self.data.n_samples) if groups is None else np.argsort(groups, kind="stable")
        )

    @functools.cached_property
    def moments(self) -> Moments:
        """Before any truncation."""
        with jax.core.eval_context():  # If first asked for under jit, keep no tracers.
            return entry(type(self)._estimate)(self)

    @property
    def fitted_moments(self) -> Moments:
        return self.model.truncated(self.moments)

    @property
    def splits(self) -> list[Split] | None:
        """The rows of each fold, or None where the folds are not rows."""
        return None

    @functools.cached_property
    def held_out(self) -> np.ndarray:
        """Q² for each number of components, or with them all for each frequency."""
        return self._q_squared(*self._press())

    @host_entry
    def validation(self, alphas: np.ndarray) -> np.ndarray:
        """Q² as (alphas, components). By frequency there is one column, for all the components."""
        return self._q_squared(self._errors_at(alphas), np.sum(self._total()))

    def tune(self) -> Self:
        """With the relative α, and the best of x's ranks, that predict held-out data best."""
        alpha, rank = host_entry(type(self)._best)(self)
        model = self.model.at(float(alpha), relative=True)
        model = dataclasses.replace(model, x_rank=None if rank is None else int(rank))
        return dataclasses.replace(self, model=model, tuned=True, offered_ranks=self.model.x_rank)

    def observations(self, *, for_folds: bool = False) -> Observations:
        data, scaled = self.data, flag(self.model.standardize)
        blocks = data.x, data.y, data.fold_given if for_folds else data.given
        return Observations.checked(
            *blocks, standardize=scaled, borrow=True, sample_weight=data.sample_weight
        )

    def weighted(self, moments: Moments) -> Moments:
        x, y, _ = self.data.blocks
        if self.model.kind.of_profiles:  # A fold has its own, which for all the rows are those.
            moments = moments.weighted(x.weights) if y else moments
            return chi_square_metric(moments, self.data.n_samples / (self.data.n_samples - 1))
        return moments.weighted(x.weights, y and y.weights)

    @functools.cached_property
    @host_entry
    def multipliers(self) -> dict[str, np.ndarray]:
        """What takes each block from its own units to those of the analysis."""
        data, found = self.data, {}
        for name, block in [("x", data.x), ("y", data.y)]:
            if block is not None:
                found[name] = np.ones(block.width) if block.weights is None else block.weights
                if name in self.model.standardize:
                    own = Observations.checked(block, None, None, sample_weight=data.sample_weight)
                    found[name] = found[name] / np.asarray(own.deviations())
        return found

    def tables(self) -> dict[str, Any]:
        """In the units of the analysis, for the functions that take no weights."""
        blocks = {"x": self.data.x, "y": self.data.responses}
        return {"given": self.data.given} | {
            name: blocks[name].holding(blocks[name].values * each)
            if (each != 1).any()
            else blocks[name]
            for name, each in self.multipliers.items()
        }

    def baseline(self) -> float | None:
        """The Q² of a trend and the seasons alone, where that has a meaning."""
        return None

    @abc.abstractmethod
    def described_folds(self) -> str: ...

    @abc.abstractmethod
    def _estimate(self) -> Moments: ...

    @abc.abstractmethod
    def _folds(self) -> Iterable[tuple[Moments, HeldOut]]:
        """Training moments and test rows. A first batch axis may hold several folds."""

    @abc.abstractmethod
    def _total(self) -> Any:
        """y's own sum of squares over the test rows."""

    @abc.abstractmethod
    def _errors_at(self, alphas: np.ndarray) -> Any:
        """For each α, added over the folds and any frequencies."""

    @abc.abstractmethod
    def _best(self) -> tuple[Any, Any]:
        """α and x's rank."""

    @abc.abstractmethod
    def _press(self) -> tuple[Any, Any]:
        """The errors, with every choice made again without each fold. Also those folds' total."""

    def fold_fits(self) -> Iterator[tuple[Fit, HeldOut]]:
        return ((self._fit_fold(known), new) for known, new in self._folds())

    def _fit_fold(self, training: Moments) -> Fit:
        try:
            return self.model.fit(training)
        except ValueError as error:
            note = "with only a fold's part of the data to train on"
            raise ValueError(f"The method failed {note}: {error}") from error

    def _q_squared(self, errors: Any, total: Any) -> np.ndarray:
        """1 − PRESS / total, or with conditions by how much x raises that."""
        errors, total = np.asarray(errors), np.asarray(total)[..., None]
        start = total if self.data.given is None else errors[..., :1]
        return (start - errors[..., 1:]) / np.where(total == 0, np.inf, total)


def flag(blocks: str) -> Any:
    """The names of the blocks to scale, as `standardize` takes them."""
    return {"": False, "xy": True}.get(blocks, blocks)
