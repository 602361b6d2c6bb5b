"""Studies whose folds are contiguous runs: of a field too tall for memory, and by frequency."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxra._batching.chunks import Chunks
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments
from jaxra._core.observations import combine
from jaxra._core.scatter import Scatter, merge
from jaxra._engine import host_entry, ops, xp
from jaxra._engine.trees import pairwise
from jaxra._inference.validation import search
from jaxra._inference.validation.scoring import Fold, HeldOut, errors_of_fit
from jaxra._inference.validation.segments import band_power, segment_folds, split_spectrum
from jaxra._inference.validation.tuning import choose_alpha
from jaxra._labels.fitting.study import Study
from jaxra._methods.problem import Problem, require_range
from jaxra._methods.ridge import single_penalty_root
from jaxra._methods.solver import Solver

TUNING_STEPS = 8  # values of α above zero, among which each rearrangement in a test chooses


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

    @host_entry
    def _press(self) -> tuple[Any, Any]:
        if not self.tuned:
            return self._summed(errors_of_fit(*each) for each in self.fold_fits()), self._total()
        if self._count_folds() < 3:
            raise ValueError("Held-out skill after tuning needs 3 folds or more.")
        each = (
            errors[:, 0]
            for k in range(self._count_folds())
            for errors in self._errors(self._split([k], None), self._alpha_without(k)[None], True)
        )
        return self._summed(each), self._total()

    def _summed(self, errors: Iterable[Any]) -> np.ndarray:
        """Over the folds, and not over frequencies."""
        batch = self.moments.batch_shape if self.estimator else ()
        return np.concatenate([np.reshape(e, (-1, *batch, e.shape[-1])) for e in errors]).sum(0)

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

    def in_its_units(self, spectrum: Moments) -> Moments:
        return spectrum.weighted(**{k: v for k, v in self.multipliers.items() if (v != 1).any()})

    def tested_power(self) -> np.ndarray:
        """What `held_out` is a share of, at each frequency."""
        return np.asarray(self._total())

    def retuned_fit(self, spectrum: Moments) -> Fit:
        """For a test: the fit to a surrogate's spectrum, at the α that its own folds choose."""
        splits = _spectra(spectrum, self.n_folds, range(self._count_folds()), None)
        grid = search.coarse_grid(self.fitted_moments, True, TUNING_STEPS)
        alpha = self._choose(lambda: self._prepared(splits), grid)
        return self.model.at(alpha, True).fit(spectrum)

    def _estimate(self) -> Moments:
        (x, y, given), estimator = self.data.blocks, self.estimator
        assert estimator is not None
        spectrum = estimator.function(
            **estimator.arguments(x.labels, {"x": x, "y": y, "given": given})
        )
        return self.in_its_units(spectrum)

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
