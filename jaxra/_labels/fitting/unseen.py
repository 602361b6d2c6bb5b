"""What the folds show of samples that a fit has not seen: errors, classes, and limits."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxra._core.fit import predicted
from jaxra._engine import host_entry
from jaxra._inference.limits import conformal_limits
from jaxra._labels.fitting.rowwise import RowStudy, Trial
from jaxra._labels.fitting.study import Study
from jaxra._methods.bilinear import Bilinear

_predicted = host_entry(predicted)


class _Tested(NamedTuple):
    """One fold's test rows, with the fit to the others."""

    rows: np.ndarray
    model: Bilinear
    x: np.ndarray
    given: np.ndarray

    def predictions(self, most: int | None = None) -> np.ndarray:
        predictor = self.model.predictor
        return _predicted(
            predictor if most is None else predictor.leading(most), self.x, self.given
        )

    def distances(self) -> np.ndarray:
        return np.column_stack(self.model.distances(self.x, self.given))


@host_entry
def _fold_models(study: RowStudy) -> list[Bilinear]:
    batches = (Bilinear.of(fit) for fit, _ in study.fold_fits())
    return [
        jax.tree.map(operator.itemgetter(k), batch)
        for batch in batches
        for k in range(len(batch.x_patterns))
    ]


def _tested(trials: list[Trial]) -> Iterator[_Tested]:
    for study, counts in trials:
        x, given = study.data.x.values, study.data.fold_given
        models = _fold_models(study.on(study.splits, model=study.model.keeping(int(counts.max()))))
        for model, count, (_, rows) in zip(models, counts, study.splits, strict=True):
            conditions = x[rows, :0] if given is None else given.values[rows]
            yield _Tested(rows, model.leading(count), x[rows], conditions)


@dataclasses.dataclass(frozen=True)
class Unseen:
    """Each part is worked out when first asked for."""

    study: RowStudy

    @classmethod
    def of(cls, study: Study, user: str) -> Unseen:
        study.data.require_samples(user)
        if study.data.distances is not None:
            raise ValueError(
                f"{user} is for fits to y's own variables. For distances, see held_out."
            )
        if not isinstance(study, RowStudy) or np.iscomplexobj(study.data.x.values):
            raise ValueError(f"{user} needs a real fit, so not one by frequency.")
        return cls(study)

    @functools.cached_property
    def rmse(self) -> np.ndarray:
        """As (0 to all components, y variables). If they were chosen, it is what they were by."""
        study = self.study
        trials = [study.searched.as_given] if study.offered_components else study.trials
        columns = study.offered_components or study.model.n_columns
        errors: Any = sum(trial.errors(columns, True) for trial in trials)
        *_, multipliers = study.multipliers.values()
        return np.sqrt(errors / sum(trial.study.fold_sizes.sum() for trial in trials)) / multipliers

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """Those that were tested, fold by fold."""
        return np.concatenate([fold.rows for fold in self._folds])

    @functools.cached_property
    def predictions(self) -> np.ndarray:
        return np.concatenate([fold.predictions() for fold in self._folds])

    @functools.cached_property
    def accuracy(self) -> np.ndarray:
        """The share of the samples put in their own class, by number of components."""
        data, fewer = self.study.data, range(1, self.study.model.n_columns)
        each = [np.concatenate([fold.predictions(k) for fold in self._folds]) for k in fewer]
        truth = data.responses.values[self.rows].argmax(1)
        are_right = np.argmax([*each, self.predictions], axis=2) == truth
        return np.average(are_right, 1, data.counts[self.rows])

    @functools.cached_property
    def residual_limits(self) -> np.ndarray:
        """For each response's squared residual, over its `inflation`."""
        data = self.study.data
        t2 = np.concatenate([fold.distances()[:, :1] for fold in self._folds])
        squares = (data.responses.values[self.rows] - self.predictions) ** 2
        return self._limits(squares / inflation(t2, data.n_samples), self.rows)

    @functools.cached_property
    def distance_limits(self) -> np.ndarray:
        """For T² and Q. They are of this fit's own components, whatever the folds would choose."""
        folds = list(_tested([self.study.as_given]))
        rows = np.concatenate([fold.rows for fold in folds])
        return self._limits(np.concatenate([fold.distances() for fold in folds]), rows)

    @functools.cached_property
    def _folds(self) -> list[_Tested]:
        return list(_tested(self.study.trials))

    def _limits(self, squares: np.ndarray, rows: np.ndarray) -> np.ndarray:
        data = self.study.data
        units = np.unique(rows if data.groups is None else data.groups[rows])
        return conformal_limits(squares, len(units))


def inflation(t2: np.ndarray, samples: int) -> np.ndarray:
    """1 + the leverage, by which a prediction's variance grows away from the fitted samples."""
    return 1 + t2 / (samples - 1)
