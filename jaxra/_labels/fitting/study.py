"""Data and a model together: their moments, and the model's cross-validated skill.

`kinds` has the three kinds of study, which differ in where the moments and the folds come from.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, Self

import jax
import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations
from jaxra._engine import entry, host_entry
from jaxra._inference.dependence import Dependence
from jaxra._inference.validation.folds import Split
from jaxra._inference.validation.scoring import HeldOut, errors_of_fit
from jaxra._labels.fitting import structure
from jaxra._labels.fitting.model import Estimator, Model
from jaxra._labels.reading.data import Data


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

    @functools.cached_property
    def dependence(self) -> Dependence:
        return structure.describe(self.data)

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
    @host_entry
    def held_out(self) -> np.ndarray:
        """Q² for each number of components, or with them all for each frequency."""
        if self.tuned:
            return self._q_squared(*self._nested_errors())
        return self._q_squared(self._summed(self._fold_errors()), self._total())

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

    def observations(self) -> Observations:
        return Observations.checked(*self.data.blocks, standardize=flag(self.model.standardize))

    def weighted(self, moments: Moments) -> Moments:
        x, y, _ = self.data.blocks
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
                    deviations = Observations.checked(block, None, None).deviations()
                    found[name] = found[name] / np.asarray(deviations)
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
    def _nested_errors(self) -> tuple[Any, Any]:
        """With each fold predicted at the α that the others choose. Also those folds' total."""

    def _fold_errors(self) -> Iterable[Any]:
        return (errors_of_fit(self._fit_fold(known), new) for known, new in self._folds())

    def _fit_fold(self, training: Moments) -> Fit:
        try:
            return self.model.fit(training)
        except ValueError as error:
            note = "with only a fold's part of the data to train on"
            raise ValueError(f"The method failed {note}: {error}") from error

    def _summed(self, errors: Iterable[Any]) -> np.ndarray:
        """Over the folds, and not over frequencies."""
        batch = self.moments.batch_shape if self.estimator else ()
        return np.concatenate([np.reshape(e, (-1, *batch, e.shape[-1])) for e in errors]).sum(0)

    def _q_squared(self, errors: Any, total: Any) -> np.ndarray:
        """1 − PRESS / total, or with conditions by how much x raises that."""
        errors, total = np.asarray(errors), np.asarray(total)[..., None]
        start = total if self.data.given is None else errors[..., :1]
        return np.where(total == 0, 0, (start - errors[..., 1:]) / total)


def flag(blocks: str) -> Any:
    """The names of the blocks to scale, as `standardize` takes them."""
    return {"": False, "xy": True}.get(blocks, blocks)
