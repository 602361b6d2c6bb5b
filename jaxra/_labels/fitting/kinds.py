"""The three kinds of `Study`: of rows in memory, of a field too tall for that, and by frequency."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxra._batching.chunks import Chunks, chunk_length
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import Observations, Rows, combine
from jaxra._core.scatter import Scatter, merge
from jaxra._engine import ops, xp
from jaxra._engine.trees import pairwise
from jaxra._inference.validation import search
from jaxra._inference.validation.cross import CrossValidation
from jaxra._inference.validation.folds import Folds, Split
from jaxra._inference.validation.scoring import Fold, HeldOut
from jaxra._inference.validation.segments import band_power, segment_folds, split_spectrum
from jaxra._inference.validation.tuning import Tuner, choose_alpha
from jaxra._labels.fitting import folds
from jaxra._labels.fitting.model import Estimator, Model
from jaxra._labels.fitting.study import Study, flag
from jaxra._labels.reading.data import Data
from jaxra._methods.problem import Problem, require_range
from jaxra._methods.ridge import single_penalty_root
from jaxra._methods.solver import Solver

TUNING_STEPS = 8  # values of α above zero, among which each rearrangement in a test chooses


def study_of(data: Data, model: Model, estimator: Estimator | None = None, **rest: Any) -> Study:
    if estimator is not None:
        return SpectralStudy(data, model, estimator, **rest)
    return (StreamedStudy if data.fold_scatters else RowStudy)(data, model, **rest)


class RowStudy(Study):
    """The samples are in memory, and folds are any of their rows."""

    @functools.cached_property
    def splits(self) -> list[Split]:
        return self.chosen_splits or folds.splits(
            self.data, self.dependence, None, 0, None, self.model.is_costly
        )

    def baseline(self) -> float | None:
        if not self.data.are_times:
            return None
        given = None if self.data.given is None else self.data.given.values
        return folds.calendar_skill(self._responses(), given, self.dependence, self.splits)

    def described_folds(self) -> str:
        return folds.described(self.splits, self.dependence)

    def _estimate(self) -> Moments:
        return self.weighted(Moments(*self.observations().blocks()))

    def _fold_errors(self) -> Iterable[Any]:
        model, blocks = self.model, {"x": self.data.x, "y": self.data.responses}
        is_weighted = any(blocks[name].weights is not None for name in model.standardize)
        is_truncated = model.x_rank is not None or model.y_rank is not None
        if model.alpha is not None and not (model.kind.adapter or is_weighted or is_truncated):
            errors = self._design(model.relative, None).by_products(model.alpha)
            if errors is not None:
                return [errors[..., 0]]
        return super()._fold_errors()

    def _folds(self) -> Iterator[tuple[Moments, HeldOut]]:
        observations, every = self.observations(), Folds.of(self.splits)
        *_, weights = self.multipliers.values()
        # A method's defaults can follow the factor's shape, so a fold keeps the whole sample's.
        room = [(0, 0), (0, max(0, observations.n_rows - every.train.index.shape[1]))]
        every = every._replace(train=Rows(*(np.pad(part, room) for part in every.train)))
        at_once = chunk_length(None, 64 * sum(each.size for each in observations.tables.values()))
        for numbers in np.array_split(np.arange(every.size), -(-every.size // at_once)):
            train, test = every.take(numbers)
            training = self.weighted(Moments(*observations.blocks_of(train)))
            yield training, HeldOut.of(observations, test, weights)

    def _total(self, tested: Any = None) -> float:
        squares = (abs(self._responses()) ** 2).sum(1)
        numbers = range(len(self.splits)) if tested is None else tested
        return sum(squares[self.splits[k][1]].sum() for k in numbers)

    def _errors_at(self, alphas: np.ndarray) -> Any:
        errors = self._design(self.model.relative, self.model.x_rank).errors(alphas)
        require_range(xp.isnan(errors).any())
        return errors[..., 0].sum(0)

    def _best(self) -> tuple[Any, Any]:
        design = self._design(True, self.model.x_rank)
        with Tuner.of(design, 1, None) as tuner:
            alpha, place, _ = tuner.best()
        return alpha, None if design.x_ranks is None else design.x_ranks.ravel()[place]

    def _nested_errors(self) -> tuple[Any, Any]:
        design = self._design(True, self.offered_ranks)
        tested, inner = design.folds.nested()
        with Tuner.of(design, len(tested), None) as tuner:
            return tuner.nested_errors(tested, inner), self._total(tested)

    def _design(self, relative: bool, x_rank: Any) -> CrossValidation:
        # Each fold learns its own scales, unless that would undo the weights.
        model, blocks = self.model, {"x": self.data.x, "y": self.data.responses}
        scaled = "".join(name for name in model.standardize if blocks[name].weights is None)
        return CrossValidation.checked(
            "analyze",
            Observations.checked(**self.tables(), standardize=flag(scaled)),
            Folds.of(self.splits),
            model.n_components,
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
        return y - y.mean(0)


class _ContiguousStudy(Study):
    """The folds are contiguous runs, of which only their moments are at hand."""

    @abc.abstractmethod
    def _count_folds(self) -> int: ...

    @abc.abstractmethod
    def _split(
        self, tested: Sequence[int], without: int | None
    ) -> Iterable[tuple[Moments, HeldOut]]:
        """Those folds, each trained on neither itself nor the fold to go `without`."""

    @abc.abstractmethod
    def _search(self, folds: Callable[[], Iterable[Fold]]) -> Any:
        """The best α for them."""

    def _folds(self) -> Iterable[tuple[Moments, HeldOut]]:
        return self._split(range(self._count_folds()), None)

    def _errors_at(self, alphas: np.ndarray) -> Any:
        each = self._errors(self._folds(), alphas, self.model.relative)
        return xp.concatenate([*each]).sum(0)

    def _best(self) -> tuple[Any, Any]:
        if np.asarray(self.model.x_rank).ndim:
            raise ValueError(
                "By frequency, and for tall fields from dask, x_rank must be one number."
            )
        return self._alpha_without(None), self.model.x_rank

    def _nested_errors(self) -> tuple[Any, Any]:
        if self._count_folds() < 3:
            raise ValueError("Held-out skill after tuning needs 3 folds or more.")
        each = (
            errors[:, 0]
            for k in range(self._count_folds())
            for errors in self._errors(self._split([k], None), self._alpha_without(k)[None], True)
        )
        return self._summed(each), self._total()

    def _alpha_without(self, without: int | None) -> Any:
        tested = [k for k in range(self._count_folds()) if k != without]
        return self._search(lambda: self._prepared(self._split(tested, without)))

    def _choose(self, folds: Callable[[], Iterable[Fold]], grid: Any) -> Any:
        solver, total = self._solver(relative=True), self._total().sum()
        with Chunks((self.moments, grid), search.ROUNDS, "round", False) as chunks:
            best = choose_alpha(folds, solver, grid, total, chunks)
        require_range(xp.isnan(best.scores))
        return ops.sigmoid(best.odds)

    def _errors(
        self, splits: Iterable[tuple[Moments, HeldOut]], alphas: Any, relative: bool
    ) -> Iterator[Any]:
        for fold in self._prepared(splits):
            fold.problem.require_estimates("A fold's crpls with alpha=0", alphas.min())
            errors = fold.errors_in_chunks(self._solver(relative), alphas)
            require_range(xp.isnan(errors).any())
            yield errors

    def _prepared(self, splits: Iterable[tuple[Moments, HeldOut]]) -> Iterator[Fold]:
        metric = single_penalty_root(self.model.options.get("penalty"), self.moments)
        for training, held_out in splits:
            yield Fold(Problem.of(self.model.truncated(training), metric), held_out)

    def _solver(self, relative: bool) -> Solver:
        variant = self.model.options.get("variant", "svd")
        return Solver.checked("analyze", self.moments, self.model.n_components, variant, relative)


class StreamedStudy(_ContiguousStudy):
    """A tall field from dask, of which each fold's `Scatter` was kept."""

    def described_folds(self) -> str:
        noun = "times" if self.data.are_times else "samples"
        return f"{self._count_folds()} runs of consecutive {noun}"

    def _estimate(self) -> Moments:
        return self._moments_without(())

    def _count_folds(self) -> int:
        return len(self._scatters)

    def _split(self, tested: Sequence[int], without: int | None) -> list[tuple[Moments, HeldOut]]:
        """As one batch."""
        weights = 1 / np.asarray((self.moments.y or self.moments.x).preprocessing.scale)
        each = [
            (
                self._moments_without((k, without)),
                HeldOut.of_scatter(self._scatters[k], self.data.widths, weights),
            )
            for k in tested
        ]
        return [jax.tree.map(lambda *leaves: xp.stack(leaves), *each)]

    def _total(self) -> Any:
        variance = np.asarray((self.moments.y or self.moments.x).variance)
        return variance.sum() * (self.data.n_samples - 1)

    def _search(self, folds: Callable[[], Iterable[Fold]]) -> Any:
        [batch] = folds()
        return self._choose(lambda: [batch], search.fine_grid(batch.problem))

    @property
    def _scatters(self) -> list[Scatter]:
        return self.data.fold_scatters or []

    def _moments_without(self, left_out: tuple) -> Moments:
        kept = [each for k, each in enumerate(self._scatters) if k not in left_out]
        whole = pairwise(merge, kept)
        blocks = whole.blocks(self.data.widths, whole.factor.dtype.name)
        return self.weighted(Moments(*combine(blocks, self.model.standardize, False)))


class SpectralStudy(_ContiguousStudy):
    """A fit at each frequency, whose folds are runs of segments."""

    def described_folds(self) -> str:
        return "runs of segments"

    def retuned_fit(self, spectrum: Moments) -> Fit:
        """For a test: the fit to a surrogate's spectrum, at the α that its own folds choose."""
        splits = _spectra(spectrum, self.n_folds, range(self._count_folds()), None)
        grid = search.coarse_grid(self.fitted_moments, True, TUNING_STEPS)
        alpha = self._choose(lambda: self._prepared(splits), grid)
        return self.model.at(alpha, True).fit(spectrum)

    def _estimate(self) -> Moments:
        (x, y, given), estimator = self.data.blocks, self.estimator
        assert estimator is not None
        spectrum = estimator.function(x, y, given=given, **estimator.options)
        return spectrum.weighted(**{k: v for k, v in self.multipliers.items() if (v != 1).any()})

    def _count_folds(self) -> int:
        return len(segment_folds(self.moments, self.n_folds))

    def _split(
        self, tested: Sequence[int], without: int | None
    ) -> Iterator[tuple[Moments, HeldOut]]:
        return _spectra(self.moments, self.n_folds, tested, without)

    def _total(self) -> Any:
        return band_power(self.moments)

    def _search(self, folds: Callable[[], Iterable[Fold]]) -> Any:
        """Each point is a fit at every frequency, and only one fold is held at a time."""
        return self._choose(folds, search.coarse_grid(self.fitted_moments, relative=True))

    def _q_squared(self, errors: Any, total: Any) -> np.ndarray:
        found = super()._q_squared(errors, total)
        return found[..., -1] if np.ndim(total) else found[..., -1:]


def _spectra(
    spectrum: Moments, n_folds: int | None, tested: Sequence[int], without: int | None
) -> Iterator[tuple[Moments, HeldOut]]:
    masks = segment_folds(spectrum, n_folds)
    for k in tested:
        test, train = masks[k][0], masks[k][1] & masks[k if without is None else without][1]
        yield split_spectrum(spectrum, test, train)
