"""The study of samples in memory, and what each of its folds would choose for itself."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from jaxra._batching.chunks import chunk_length
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations, Rows
from jaxra._engine import host_entry, xp
from jaxra._inference.validation.cross import CrossValidation
from jaxra._inference.validation.folds import Folds, Split, inner_splits
from jaxra._inference.validation.parsimony import one_standard_error
from jaxra._inference.validation.scoring import HeldOut, errors_of_fit
from jaxra._inference.validation.tuning import Tuner
from jaxra._labels.fitting import folds
from jaxra._labels.fitting.study import Study, flag
from jaxra._labels.reading.seasons import Calendar
from jaxra._methods.problem import require_range

FIRST_OFFER = 20  # components. It is doubled while the best number is near it.


class Trial(NamedTuple):
    """Some of the folds, with the model that they choose without their test rows."""

    study: RowStudy
    counts: np.ndarray  # of the components that each keeps

    def errors(self, columns: int, by_response: bool) -> np.ndarray:
        """With none, with at most 1, 2, … and lastly with all of them, added over the folds."""
        places = np.minimum(np.arange(columns + 1), self.counts[:, None])
        places[:, -1] = self.counts
        errors = self.study.fold_errors(by_response)
        return np.take_along_axis(errors, places[..., None], 1).sum(0)


class RowStudy(Study):
    """The samples are in memory, and folds are any of their rows."""

    @functools.cached_property
    def splits(self) -> list[Split]:
        if self.selector is not None:  # Default folds follow x's contents.
            return self.selector.candidates.splits
        return self.chosen_splits or folds.splits(
            self.data, self.dependence, None, 0, None, self.model.is_costly
        )

    def baseline(self) -> float | None:
        if not self.data.are_times or self.data.calendar is not None:
            return None
        return folds.calendar_skill(
            self._responses(), self.data.conditions, self.data.counts, self.dependence, self.splits
        )

    def described_folds(self) -> str:
        return folds.described(self.splits, self.dependence)

    def on(self, splits: list[Split] | None, **changes: Any) -> Self:
        """With these folds, and its model taken as given."""
        plain: Any = {"tuned": False, "offered_components": None, "selector": None}
        return dataclasses.replace(self, chosen_splits=splits, **plain | changes)

    @functools.cached_property
    def searched(self) -> Self:
        """With all the components among which cross-validation chose."""
        return self.on(self.splits, model=self.model.keeping(self.offered_components or 0))

    def choose_components(self) -> Self:
        """By the one-standard-error rule, from none up to the model's."""
        room = min(len(train) for train, _ in self.splits) * 3 // 4 - 1
        most = max(1, min(self.model.n_components, room - self.data.widths.get("given", 0)))
        offer = min(most, FIRST_OFFER)
        while True:
            errors = self.on(self.splits, model=self.model.keeping(offer)).fold_errors()[..., 0]
            if offer == most or errors.sum(0).argmin() < offer - 2:
                break
            offer = min(most, 2 * offer)
        count = one_standard_error(errors, self.fold_sizes)
        return self.on(self.splits, model=self.model.keeping(count), offered_components=offer)

    @property
    def fold_sizes(self) -> np.ndarray:
        counts = self.data.counts
        return np.array([counts[test].sum() for _, test in self.splits])

    @property
    def as_given(self) -> Trial:
        return Trial(self, np.full(len(self.splits), self.model.n_components))

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """Nested cross-validation: whatever the data chose is chosen again without each fold."""
        if self.selector is not None:
            return [study.as_given for study in self._reselected()]
        if self.tuned:
            return [study.as_given for study in self._retuned()]
        return [self._recounted() if self.offered_components else self.as_given]

    @host_entry
    def fold_errors(self, by_response: bool = False) -> np.ndarray:
        """As (folds, 0 to all components, y variables or else their one sum)."""
        model, blocks = self.model, {"x": self.data.x, "y": self.data.responses}
        is_weighted = any(blocks[name].weights is not None for name in model.standardize)
        is_truncated = model.x_rank is not None or model.y_rank is not None
        is_special = model.kind.adapter or model.kind.of_profiles or is_weighted or is_truncated
        may_share = self.data.sample_weight is None and model.n_components and not is_special
        if model.alpha is not None and may_share:
            errors = self._design(model.relative, None).by_products(model.alpha, by_response)
            if errors is not None:
                return np.asarray(errors)
        found = np.concatenate([errors_of_fit(*each, by_response) for each in self.fold_fits()])
        return found if by_response else found[..., None]

    def _estimate(self) -> Moments:
        return self.weighted(Moments(*self.observations().blocks()))

    def _press(self) -> tuple[Any, Any]:
        errors = sum(trial.errors(self.model.n_columns, False)[:, 0] for trial in self.trials)
        return errors, sum(trial.study._total() for trial in self.trials)

    def _retuned(self) -> Iterator[RowStudy]:
        model = dataclasses.replace(self.model, x_rank=self.offered_ranks)
        for number, inner in inner_splits(self.splits).items():
            yield self.on(inner, model=model).tune().on([self.splits[number]])

    def _recounted(self) -> Trial:
        nested = inner_splits(self.splits)
        inner = self.searched.on([split for own in nested.values() for split in own])
        ends = np.cumsum([len(own) for own in nested.values()])[:-1]
        parts = np.split(inner.fold_errors()[..., 0], ends), np.split(inner.fold_sizes, ends)
        counts = [one_standard_error(*each) for each in zip(*parts, strict=True)]
        return Trial(self.searched.on([self.splits[k] for k in nested]), np.array(counts))

    def _reselected(self) -> Iterator[RowStudy]:
        """Folds that make the same choice are fitted together."""
        assert self.selector is not None
        whole, alike = self.selector.candidates, collections.defaultdict(list)
        for split in self.splits:
            training = whole.on(None, data=whole.data.take(np.sort(split[0])))
            alike[tuple(self.selector.choose(training))].append(split)
        for kept, splits in alike.items():
            yield whole.with_predictors(np.array(kept)).on(splits)

    def with_predictors(self, kept: np.ndarray) -> Self:
        """With none of them, it keeps x and has no components."""
        model = self.model.keeping(min(self.model.n_components, int(kept.sum())))
        data = self.data.with_predictors(kept) if kept.any() else self.data
        return dataclasses.replace(self, data=data, model=model)

    def _folds(self) -> Iterator[tuple[Moments, HeldOut]]:
        observations, every = self.observations(for_folds=True), Folds.of(self.splits)
        *_, weights = self.multipliers.values()
        # A method's defaults can follow the factor's shape, so a fold keeps the whole sample's.
        room = [(0, 0), (0, max(0, observations.n_rows - every.train.index.shape[1]))]
        every = every._replace(train=Rows(*(np.pad(part, room) for part in every.train)))
        at_once = chunk_length(None, 64 * sum(each.size for each in observations.tables.values()))
        for numbers in np.array_split(np.arange(every.size), -(-every.size // at_once)):
            train, test = every.take(numbers)
            training = self.weighted(Moments(*observations.blocks_of(train)))
            yield training, HeldOut.of(observations, test, weights)

    def climatology_errors(self, calendar: Calendar | None) -> float:
        """y's held-out sum of squares about each fold's mean, and its regression on those."""
        data, y = self.data, self._responses()
        roots = np.sqrt(data.counts)[:, None]
        design = roots * np.hstack(
            [roots**0, *([calendar.columns(data.x.labels)] if calendar else [])]
        )
        total, y = 0.0, np.multiply(y, roots, out=y)
        for train, test in self.splits:
            weights = np.zeros(design.shape[::-1])
            weights[:, train] = np.linalg.pinv(design[train], rtol=1e-8)
            errors = y[test] - design[test] @ (weights @ y)
            total += np.vdot(errors, errors).real
        return total

    def _total(self) -> float:
        if self.data.calendar is not None:  # A held-out anomaly is from its fold's climatology.
            return self.climatology_errors(self.data.calendar)
        squares = (abs(self._responses()) ** 2).sum(1) * self.data.counts
        return sum(squares[test].sum() for _, test in self.splits)

    def _errors_at(self, alphas: np.ndarray) -> Any:
        errors = self._design(self.model.relative, self.model.x_rank).errors(alphas)
        require_range(xp.isnan(errors).any())
        return errors[..., 0].sum(0)

    def _best(self) -> tuple[Any, Any]:
        design = self._design(True, self.model.x_rank)
        with Tuner.of(design, 1, None) as tuner:
            alpha, place, _ = tuner.best()
        return alpha, None if design.x_ranks is None else design.x_ranks.ravel()[place]

    def _design(self, relative: bool, x_rank: Any) -> CrossValidation:
        # Each fold learns its own scales, unless that would undo the weights.
        model, blocks = self.model, {"x": self.data.x, "y": self.data.responses}
        scaled = "".join(name for name in model.standardize if blocks[name].weights is None)
        tables: dict[str, Any] = self.tables() | {"given": self.data.fold_given}
        return CrossValidation.checked(
            "analyze",
            Observations.checked(
                **tables,
                standardize=flag(scaled),
                sample_weight=self.data.sample_weight,
            ),
            Folds.of(self.splits),
            model.n_columns,
            relative=relative,
            x_rank=x_rank,
            y_rank=model.y_rank,
            **model.continuum_options,
        )

    def _responses(self) -> np.ndarray:
        """Centred, and in the units of the analysis."""
        *_, weights = self.multipliers.values()
        y = self.data.responses.values * weights
        y = y - y[:1]
        return y - np.average(y, 0, self.data.sample_weight)
