"""Distance-based RDA, as the RDA of an `Embedding` with its shift taken out again."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, responses
from jaxra._engine import entry, xp
from jaxra._labels.fitting import folds
from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._linalg.basics import reciprocal, root, unit_columns
from jaxra._methods.coordinates import Embedding


class DistanceStudy(RowStudy):
    """Its eigenvalues and shares are of the distances. Its patterns and predictions are of y."""

    @property
    def title(self) -> str:
        return "Distance-based RDA"

    @property
    def axis(self) -> str:
        return "dbRDA"

    @property
    def embedding(self) -> Embedding:
        assert self.data.distances is not None
        return self.data.distances.embedding

    @property
    def shift(self) -> float:
        return self.embedding.shift

    @functools.cached_property
    def euclidean(self) -> RowStudy:
        y = self.data.x.of_numbers(self.embedding.coordinates[:, : self._width])
        return RowStudy(dataclasses.replace(self.data, y=y, distances=None), self.model)

    def tables(self) -> dict[str, Any]:
        return self.euclidean.tables()

    def fit(self) -> Fit:
        fit, (x, y, given) = self.euclidean.fit(), self.data.blocks
        latent = np.asarray(fit.transform(x, given))
        moments = Moments.from_data(latent, y, given=given, sample_weight=self.data.sample_weight)
        return _unshifted(fit, moments, self.shift, self.embedding.total)

    def fold_errors(self, by_response: bool = False) -> np.ndarray:
        """A fold's part of the embedding has the axes of its own, since the shift is the same."""
        return self.euclidean.on(self.splits).fold_errors(True) @ self._genuine[:, None]

    def baseline(self) -> float | None:
        if not self.data.are_times:
            return None
        y, given = self.euclidean._responses(), self.data.conditions
        return folds.calendar_skill(
            y, given, self.data.counts, self.dependence, self.splits, self._genuine
        )

    @property
    def _width(self) -> int:
        return max(self.model.n_columns, int(self.embedding.coordinates.any(0).sum()))

    @property
    def _genuine(self) -> np.ndarray:
        return self.embedding.genuine[: self._width]

    def _total(self) -> float:
        squares = self.euclidean._responses() ** 2 @ self._genuine * self.data.counts
        return sum(squares[test].sum() for _, test in self.splits)


@entry
def _unshifted(fit: Fit, y_on_latent: Moments, shift: float, total: float) -> Fit:
    shifted = fit.eigenvalues
    eigenvalues = xp.where(shifted > 0, shifted - shift, 0)
    # The sites' scores are G u, and the embedding's were (G + shift) u.
    squares = (shifted * reciprocal(fit.correlations)) ** 2 - shift * (2 * shifted - shift)
    patterns = y_on_latent.syx
    return dataclasses.replace(
        fit,
        eigenvalues=eigenvalues,
        explained_y=xp.cumsum(eigenvalues) * reciprocal(xp.asarray(total)),
        correlations=abs(eigenvalues) * reciprocal(root(squares.clip(0))),
        y_weights=unit_columns(patterns),
        y_patterns=patterns,
        _basis=fit._score_weights,
        _loadings=patterns,
        _y_preprocessing=responses(y_on_latent, "dbRDA").preprocessing,
    )
