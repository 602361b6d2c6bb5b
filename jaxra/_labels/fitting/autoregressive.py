"""The study by frequency whose spectrum is that of a fitted autoregression."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxra._core import checks
from jaxra._core.moments import Moments
from jaxra._core.precision import column_rounding
from jaxra._engine import host_entry
from jaxra._inference.dependence import numbered, rows_by_group
from jaxra._inference.validation.folds import splits_of_units
from jaxra._inference.validation.scoring import HeldOut
from jaxra._inference.validation.segments import band_widths
from jaxra._labels.fitting import folds
from jaxra._labels.fitting.contiguous import SpectralStudy
from jaxra._labels.reading.data import Data
from jaxra._sources import autoregression, stationarity
from jaxra._sources.autoregression import Autoregression
from jaxra._sources.spectra.estimators import SEGMENT_LENGTH
from jaxra._sources.state_space import StateSpace, fitted_model, spectrum_if_unstable_too

TAPERS = 3  # of each held-out segment


class Modelled(NamedTuple):
    """An autoregression of some of the samples."""

    model: StateSpace
    z: Any  # What was fitted, member by member in order of time.
    depth: np.ndarray
    n_y: int  # of z's variables
    offsets: list[np.ndarray]  # For y and x: each member's mean, less that of them all.

    @classmethod
    def of(
        cls, study: AutoregressiveStudy, data: Data, rows: np.ndarray, multipliers: dict[str, Any]
    ) -> Modelled:
        """`data` holds those rows of the study's."""
        assert study.estimator is not None
        members, time = study.dependence.series[rows], study.places[rows]
        order = np.lexsort((time, members))
        starts = np.append(True, (np.diff(time[order]) != 1) | (np.diff(members[order]) != 0))
        depth = np.arange(len(rows)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
        blocks, offsets = [], []
        for name, block, rank in zip("yx", (data.y, data.x), study.ranks, strict=True):
            values = block.values if block else data.x.values[:, :0]
            offsets.append(_offsets(values, members, study.dependence.series.max() + 1))
            values = values - offsets[-1][members] if offsets[-1].any() else values
            values = values[order] if (np.diff(order) < 0).any() else values
            rounding = column_rounding(block, block.values) if block else np.zeros(0)
            blocks.append(autoregression.Series(values, rounding, rank, multipliers.get(name)))
        n_y, options = study.ranks[0] or blocks[0].table.shape[1], study.estimator.options
        model, z = _fitted(blocks, depth, options.get("order"), n_y, float(options["fs"]))
        return cls(model, z, depth, n_y, offsets)

    @property
    def autoregression(self) -> Autoregression:
        assert self.model.autoregression is not None
        return self.model.autoregression


@host_entry
def _fitted(blocks: list, depth: np.ndarray, order: Any, n_y: int, fs: float) -> tuple:
    found, z = autoregression.fit(blocks, depth, order, checks.working_type(None).name)
    return fitted_model(found, n_y, fs), z


def _offsets(values: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
    """Left in, they would look like an endless memory. A member that is absent has none."""
    found = np.zeros((count, values.shape[1]))
    for member in np.unique(members) if count > 1 else ():
        found[member] = values[members == member].mean(0)
    present = np.bincount(members, minlength=count)
    return found - np.outer(present > 0, present @ found / len(members))


class AutoregressiveStudy(SpectralStudy):
    """Each fold is a run of times. A fit to the rest predicts its Fourier coefficients."""

    @functools.cached_property
    def refit(self) -> Modelled:
        return Modelled.of(self, self.data, np.arange(self.data.n_samples), self.multipliers)

    @property
    def places(self) -> np.ndarray:
        assert self.dependence.time is not None
        return self.dependence.time

    @functools.cached_property
    def ranks(self) -> list[int | None]:
        """Of y and x. Each fold keeps them, and finds its own components."""
        data, model = self.data, self.model
        widths = [data.widths.get("y", 0), data.x.width]
        return autoregression.ranks(widths, [model.y_rank, model.x_rank], data.n_samples)

    @property
    def frequencies(self) -> np.ndarray:
        assert self.estimator is not None
        chosen = self.estimator.options.get("frequencies")
        return self.fourier_frequencies if chosen is None else chosen

    @property
    def fourier_frequencies(self) -> np.ndarray:
        return np.linspace(0, self.refit.model.fs / 2, SEGMENT_LENGTH // 2 + 1)

    @functools.cached_property
    def runs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return splits_of_units(folds.count_of(self.n_folds), self.places, 0, None)

    def described_folds(self) -> str:
        return f"{len(self.runs)} runs of consecutive times, by a model of the rest"

    @host_entry
    def require_stationary(self) -> None:
        stationarity.review(*self.refit[:3], calls=2)

    def _estimate(self) -> Moments:
        return self.in_its_units(self.refit.model.spectrum(self.frequencies))

    def _count_folds(self) -> int:
        return len(self.runs)

    def _split(
        self, tested: Sequence[int], without: int | None
    ) -> Iterator[tuple[Moments, HeldOut]]:
        for k in tested:
            found = self._without(frozenset({k, k if without is None else without}))
            spectrum = spectrum_if_unstable_too(found.model, self.frequencies)
            yield self.in_its_units(spectrum), self._held_out(k)

    def _total(self) -> Any:
        return self._powers

    @functools.cached_property
    def _powers(self) -> Any:
        each: Any = map(self._held_out, range(len(self.runs)))
        return sum((abs(fold.y * fold.weights[:, None]) ** 2).sum((1, 2)) for fold in each)

    def _without(self, left_out: frozenset) -> Modelled:
        if left_out not in self._refits:
            rows = functools.reduce(np.intersect1d, [np.sort(self.runs[k][0]) for k in left_out])
            self._refits[left_out] = Modelled.of(self, self.data.take(rows), rows, self.multipliers)
        return self._refits[left_out]

    @functools.cached_property
    def _refits(self) -> dict[frozenset, Modelled]:
        """Tuning asks for each many times."""
        return {}

    def _held_out(self, number: int) -> HeldOut:
        """Tapered Fourier coefficients as rows, about the training means."""
        (train, test), members = self.runs[number], self.dependence.series
        test = test[np.argsort(self.places[test], kind="stable")]
        runs = [test[rows] for rows in rows_by_group(numbered(members[test]))]
        cycles, ones = self.frequencies / self.refit.model.fs, np.ones(len(members))

        def transformed(values: np.ndarray) -> np.ndarray:
            values = folds.less_means(values, members, ones, train)
            return np.hstack([_coefficients(values[rows], cycles) for rows in runs])

        x, y = (transformed(block.values) for block in (self.data.x, self.data.responses))
        *_, multipliers = self.multipliers.values()
        weights = np.outer(np.sqrt(band_widths(self.moments)), multipliers)
        return HeldOut(x, y, x[..., :0], np.ones(x.shape[:2], bool), weights)  # type: ignore[arg-type]


def _coefficients(series: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """As (frequencies, segments × sine tapers, variables), at any cycles per step."""
    count = -(-len(series) // SEGMENT_LENGTH)
    found = []
    for segment in np.array_split(series, count):
        steps = np.arange(1, len(segment) + 1)
        tapers = np.sin(np.outer(np.arange(1, TAPERS + 1), steps) * np.pi / (len(steps) + 1))
        waves = np.exp(-2j * np.pi * np.outer(cycles, steps))[:, None] * tapers
        found.append(waves.reshape(-1, len(steps)) @ segment)
    return np.hstack([each.reshape(len(cycles), TAPERS, -1) for each in found])
