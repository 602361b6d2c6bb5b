"""The result of `analyze`."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Literal

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxra._batching.tiling import checked_alphas
from jaxra._core import checks
from jaxra._core.moments import Moments
from jaxra._extras import pd
from jaxra._inference.validation.search import coarse_alphas
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.bare import FIGURES, BareStudy, Digest
from jaxra._labels.reporting import intervals, prediction, significance, simulated, summary
from jaxra._labels.results.climate import ClimateResults
from jaxra._labels.results.ecology import EcologyResults
from jaxra._labels.results.models import ModelResults
from jaxra._labels.storing import storage
from jaxra._labels.storing.document import Parts


class Analysis(EcologyResults, ClimateResults, ModelResults):
    """A `Fit`'s fields with the input's labels: pandas for a table, and xarray for a field.

    Components count from 1. By frequency, every field has a first axis of frequencies.

    Attributes
    ----------
    eigenvalues, explained_x, explained_y, correlations, rank, x_rank, stability_ratio, converged
        As in `Fit`.
    x_weights, y_weights
        Unit vectors among the variables as analysed, so after standardising and weighting.
    x_patterns, y_patterns
        Each variable's covariance with the unit-variance latent variable, in its own units. For a
        table that was standardised they are correlations. By frequency they are roots of a spectral
        density; `band` gives amplitudes.
    coefficients, gain, phase
        Of y's variables and then x's, in the data's own units.
    fit
        The `Fit` itself, on plain arrays.
    """

    @property
    def method(self) -> str:
        """The name that was passed to `analyze`."""
        return self._study.model.method

    @property
    def n_components(self) -> int:
        """As passed or as chosen. If "cv" chose none, the fields have one that is zero."""
        return self._study.model.n_components

    @property
    def alpha(self) -> float | None:
        """As passed or as tuned. It is None for a method that is not between RDA and PLS."""
        return self._study.model.alpha

    @property
    def moments(self) -> Moments:
        """Those that were fitted, for `sweep`, `coherence` and the other functions of arrays."""
        if self._study.data.distances is not None:
            raise ValueError("Distances may have negative eigenvalues, and so have no moments.")
        return self._study.fitted_moments

    @property
    def held_out(self) -> Any:
        """`explained_y` on samples that the fit has not seen: Q², which can be negative.

        After "cv" or `forward_select` it is nested: the choice is made again without each fold, and
        the last value is the skill of the whole procedure. By frequency it is for all the
        components together. It is computed when first asked for.
        """
        components = [self._components] if self._frequencies is None else []
        return self._label(self._study.held_out, "held_out", *components)

    @property
    def baseline(self) -> float | None:
        """For a fit to times, the `held_out` of a straight trend and the seasons alone."""
        return self._study.baseline()

    def predict(self, x: Any = None, given: Any = None, *, n_components: int | None = None) -> Any:
        """Predict y, in its own units, from new predictors or by default from the fitted ones.

        Columns and cells are found by name, and levels are the fitted ones. A Series may be one
        row. If y was classes, so is the result. With a lag, it has the later times. By frequency it
        comes from `lag_filter`, which uses x's future too.

        Parameters
        ----------
        n_components
            Use only the first so many, without fitting again.
        """
        return prediction.predict(self._study, self.fit, x, given, n_components)

    def transform(self, x: Any = None, given: Any = None) -> Any:
        """The latent variables of new predictors, or by default of the fitted ones."""
        return prediction.transform(self._study, self.fit, x, given, self._components)

    def validation(self, alphas: ArrayLike | None = None) -> pd.DataFrame:
        """Held-out skill against α, with a column for each number of components.

        α is relative, unless the fit's own was not. The default covers the range where it matters.
        """
        self._study.require_alpha()
        values = np.asarray(self._alphas() if alphas is None else checked_alphas(alphas))
        scores = self._study.validation(values)
        counts = self._components.labels[-scores.shape[1] :]
        return pd.DataFrame(scores, pd.Index(values, name="alpha"), counts)

    def test(
        self,
        *,
        key: Array | int = 0,
        n_permutations: int = 999,
        by: Literal["model", "axis", "terms", "margin"] = "model",
        scheme: Literal["free", "shift", "phase"] | None = None,
        strata: Any = None,
        **options: Any,
    ) -> significance.Significance:
        """Test whether x and y are linked, in a way that suits the method and the samples.

        Series are tested beyond their trends, cycles and memory. After `alpha="cv"`, each
        rearrangement is tuned again.

        Parameters
        ----------
        key
            A JAX key, or an integer for the draws of `jax.random.key` with that seed.
        by
            As in `permutation_test`. PLS and CR-PLS have "model" and "axis", PCA with no y has
            "axis", and by frequency there is only "model".
        scheme
            By default "free" for independent samples, "shift" for times and "phase" by frequency.
        strata
            A factor or an index level of x, or a Series. Samples move within each, and what is
            constant in them moves with them whole. By default they are the `groups`, or the series
            in labels like (site, date).
        options
            For the test itself, such as `progress`, or by frequency `low` and `high`.
        """
        options |= {"key": checks.seeded(key), "n_permutations": n_permutations}
        return significance.test(self._study, self.fit, by, scheme, strata, options)

    def bootstrap(
        self,
        *,
        key: Array | int = 0,
        n_resamples: int = 500,
        confidence: float = 0.95,
        block_length: int | None = None,
        **options: Any,
    ) -> Any:
        """Intervals for the patterns, coefficients, eigenvalues and share, as in `bootstrap`.

        Groups are resampled whole, and times in blocks, with all their members. That gives
        `Intervals`. With `by_frequency="model"` the model is simulated, for `SpectralIntervals`.

        Parameters
        ----------
        block_length
            In times. By default it follows from the memory of the latent variables.
        options
            `chunk_size` and `progress`.
        """
        options |= {"key": checks.seeded(key), "n_resamples": n_resamples, "confidence": confidence}

        def label(values: Any, name: str) -> Any:
            if name.endswith("patterns"):
                return self._over_variables(values, name[0], "patterns")
            if name in ("coefficients", "gain", "phase"):
                return self._over_pairs(values, name)
            return self._label(values, name, self._components)

        if isinstance(self._study, AutoregressiveStudy) and block_length is None:
            return simulated.intervals(self._study, self.fit, label, **options)
        return intervals.bootstrap(self._study, self.fit, block_length, options, label)

    def summary(self) -> summary.Summary:
        """What was fitted, the rank used, and held-out skill beside the share that is explained."""
        return summary.summarize(self._study, self.fit)

    def save(self, path: str | os.PathLike, *, data: bool = True) -> None:
        """Write one file for `jaxra.load`.

        Parameters
        ----------
        data
            Whether it holds the analysed data too. Without them it keeps the summary, the held-out
            errors and all that new samples need, and anything else is an error that says so.
        """
        checks.option("data", data, (True, False))
        study = self._study if data or isinstance(self._study, BareStudy) else self._bare()
        storage.write(path, Parts(self.fit, study, self._frequencies))

    def _bare(self) -> BareStudy:
        if self._frequencies is not None:
            raise ValueError(
                "By frequency, predictions need the data's spectrum. Save with data=True."
            )
        found, figures = self.summary(), {}
        for name in FIGURES:
            if name != "accuracy" or self._study.data.classes is not None:
                with contextlib.suppress(ValueError):  # The fit had none of these either.
                    figures[name] = self._figure(name, name)
        held_out = found.table["held_out"].to_numpy()
        return BareStudy.of(self._study, Digest(self._study.title, found.facts, held_out, figures))

    def __repr__(self) -> str:
        return f"<jaxra.Analysis: {summary.headline(self._study)}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _alphas(self) -> np.ndarray:
        return coarse_alphas(self.moments, self._study.model.relative)


def load(path: str | os.PathLike) -> Analysis:
    """Open what `Analysis.save` wrote. The file holds no code, and nothing in it is run."""
    return Analysis(*storage.read(path))
