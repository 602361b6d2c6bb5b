"""What a climate scientist reads from an analysis."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._engine import host_entry
from jaxra._extras import pd
from jaxra._inference.dependence import lag_one
from jaxra._labels.labelling import labelled
from jaxra._labels.names import quoted, suggestion
from jaxra._labels.reporting import export, hindcast, maps, significance
from jaxra._labels.results.calibration import CalibrationResults
from jaxra._methods.covariances import total_squared_covariance
from jaxra._methods.spectral.band import band_summary

BY_COMPONENT = ("eigenvalues", "explained_x", "explained_y", "correlations")


class BandMaps(NamedTuple):
    """The result of `Analysis.band`: the one pattern that holds most of the predicted power.

    Attributes
    ----------
    x_amplitude, y_amplitude
        Root-mean-square values, in the data's units. For a standardised table they are shares of
        each variable's standard deviation.
    x_phase, y_phase
        The radians by which each variable leads x's strongest.
    power, explained_y, pattern_share
        As in `Band`.
    """

    x_amplitude: Any
    x_phase: Any
    y_amplitude: Any
    y_phase: Any
    power: float
    explained_y: Any
    pattern_share: float


class ClimateResults(CalibrationResults):
    def hindcast(
        self, lags: int | Sequence[int] | None = None, *, past_only: bool = False
    ) -> hindcast.Hindcast:
        """Predict each fold from a fit to the others, and score that against two baselines.

        Each fit learns its own climatology, scales, α and number of components, from pairs of
        times that overlap no tested pair. With `by_frequency="model"` the predictions are that
        model's forecasts, from the past of both blocks, and the default lead is 1.

        Parameters
        ----------
        lags
            The leads to try, in steps, in place of the analysis's `lag`.
        past_only
            Train only on what came before. The first fold then has no prediction.
        """
        return hindcast.hindcast(self._study, lags, past_only)

    @property
    def covariance_fraction(self) -> Any:
        """For MCA: each mode's share of the sum of all the squared covariances between x and y."""
        model = self._study.model
        if model.alpha != 1 or (model.variant != "svd" and model.n_columns > 1):
            raise ValueError(
                'covariance_fraction is for MCA, which is method="pls" with variant="svd". See '
                "explained_y."
            )
        total = total_squared_covariance(self._study.moments)
        shares = np.asarray(self.fit.eigenvalues) / np.where(total > 0, total, np.inf)[..., None]
        return self._label(shares, "covariance_fraction", self._components)

    def eigenvalue_errors(self, *, serial: bool = True) -> Any:
        """For PCA: the standard error λ √(2 / n) of North and others (1982).

        Two modes whose eigenvalues are within that of each other are not separated.

        Parameters
        ----------
        serial
            For times, n is the effective n (1 − r²) / (1 + r²), from each component's correlation r
            with its last step. If False it is the number of samples.
        """
        data = self._study.data
        if self._study.model.method != "pca" or self._frequencies is not None:
            raise ValueError("North's rule is for PCA in time. See bootstrap().eigenvalues.")
        count: Any = data.n_samples * data.evenness if data.order.size else data.n_samples
        if serial and (data.are_times or data.groups is not None):
            data.require_samples("eigenvalue_errors")
            scores = np.asarray(self.fit.transform(data.x.values, data.conditions))
            order = self._study.sequence()
            follows = np.ones(len(order), bool)
            if data.are_times:
                follows = self._study.dependence.in_sequence()[1] > 0
            memory = lag_one(scores[order], follows) ** 2
            count = count * (1 - memory) / (1 + memory)
        errors = np.asarray(self.fit.eigenvalues) * np.sqrt(2 / np.maximum(count, 1))
        return self._label(errors, "eigenvalue_errors", self._components)

    def correlation_maps(
        self, *, false_discovery_rate: float = 0.05, key: Array | int = 0, n_permutations: int = 199
    ) -> maps.CorrelationMaps:
        """Each variable's correlation with each block's latent variables, and its significance.

        A fit to noise correlates with that noise. So nothing is significant on the maps of a mode
        that `test(by="axis")` does not find, which is what `key` and `n_permutations` are for.
        """
        study, data, rate = self._study, self._study.data, false_discovery_rate
        if not 0 < rate < 1:
            raise ValueError(f"false_discovery_rate={rate!r} must be between 0 and 1.")
        scores = {"x": self._x_scores("correlation_maps")}
        options = {"key": checks.seeded(key), "n_permutations": n_permutations}
        count = len(self._components.labels)
        if data.y is not None:
            scores["y"] = self._y_scores()
        # Components that x alone chose must be real, and for the other maps linked to y too.
        if data.y is None or study.model.kind.needs_y:
            test = significance.test(study, self.fit, "axis", None, None, options)
            link = 0.0
        else:
            alone = dataclasses.replace(study, data=dataclasses.replace(data, y=None))
            test = significance.test(alone, self.fit, "axis", None, None, options)
            link = significance.test(study, self.fit, "model", None, None, options).p_value
        modes = test.p_value.reindex(self._components.labels, fill_value=1.0).to_numpy()

        found, columns = {}, {"p_value": modes}
        for which in scores:
            both = maps.correlations(
                study, self._block(which).values, np.hstack([*scores.values()])
            )
            for k, other in enumerate(scores):
                r, p = (each[:, k * count : (k + 1) * count] for each in both)
                adjusted = np.maximum(
                    maps.benjamini_hochberg(p), modes.clip(link * ("y" in (which, other)))
                )
                name = f"{which}_{'homogeneous' if other == which else 'heterogeneous'}"
                parts = [
                    self._over_variables(each, which, "correlation") for each in (r, p, adjusted)
                ]
                found[name] = maps.CorrelationMap._make([*parts, parts[2] <= rate])
                columns[name] = (adjusted <= rate).mean(0)
        title = f"The share of each map that is significant, at a false discovery rate of {rate:g}"
        table = pd.DataFrame(columns, self._components.labels)
        return maps.CorrelationMaps(title, {"Modes": test.title}, table, study, **found)

    def reconstruct(self, n_components: int | None = None, block: Literal["x", "y"] = "x") -> Any:
        """A block rebuilt by regression on its own first latent variables, by default all of them.

        It is in the data's own units, with the mean, any conditions' part, season and trend.
        """
        data, own, most = self._study.data, self._block(block), len(self._components.labels)
        count = checks.count(
            "n_components", most if n_components is None else n_components, least=0
        )
        if count > most:
            raise ValueError(f"n_components={count} exceeds the fit's {most}. Fit with more.")
        data.require_samples("reconstruct")
        if self._frequencies is not None or data.distances is not None:
            raise ValueError("reconstruct is not for a fit by frequency, or to distances.")
        scores = np.asarray(self.fit.transform(data.x.values, data.conditions))
        scores = self._y_scores() if own is not data.x else scores
        basis, roots = data.weighted_basis(scores[:, :count]), np.sqrt(data.counts)[:, None]
        values = basis / roots @ ((basis * roots).conj().T @ own.values)
        values = (values + data.normals(own, data.x.labels))[data.order]
        axes = own.layout.sample_axis(own.labels[data.order]), own.layout.axis("variable")
        rebuilt = labelled(values, axes, "reconstruction", as_field=False, units=True)
        return own.layout.like_input(rebuilt)

    @property
    def bands(self) -> pd.Series | None:
        """If `bands=` was a dict, the frequency under which each of its names appears."""
        names = self._study.estimator and self._study.estimator.band_names
        return names and pd.Series(
            self._frequencies, pd.Index(names, name="band"), name="frequency"
        )

    def band(self, low: Any = None, high: Any = None) -> BandMaps:
        """The maps of a band, from its limits in cycles per `time_unit` or its name in `bands=`."""
        estimator = self._study.estimator
        if estimator is None:
            raise ValueError("band needs a result by frequency. Pass by_frequency=True to analyze.")
        spectrum = self._study.fitted_moments
        if isinstance(low, str):
            if low not in (names := estimator.band_names or []):
                remedy = suggestion(low, names) if names else "Pass its limits."
                raise ValueError(f"There is no band named {quoted(low)}. {remedy}")
            place = names.index(low)
            spectrum, fit = jax.tree.map(
                lambda leaf: leaf[place : place + 1], jax.device_get((spectrum, self.fit))
            )
            found = host_entry(band_summary)(spectrum, fit)
        elif np.ndim(low) or np.ndim(high):
            raise ValueError("low and high must be numbers. Ask for one band at a time.")
        else:
            found = host_entry(band_summary)(spectrum, self.fit, low, high)

        def polar(which: str) -> list[Any]:
            block, pattern = self._block(which), getattr(found, f"{which}_pattern")
            scale = np.asarray(getattr(self.fit, f"_{which}_preprocessing").scale)[0]
            own = block.layout.in_own_units(pattern[:, None], scale, block.weights)[:, 0]
            axes = [block.layout.axis("variable")]
            return [
                labelled(abs(own), axes, f"{which}_amplitude", as_field=False, units=True),
                labelled(np.angle(own), axes, f"{which}_phase", as_field=False),
            ]

        as_field = self._study.data.has_fields
        shares = labelled(found.explained_y, [self._components], "explained_y", as_field=as_field)
        return BandMaps._make(
            [*polar("x"), *polar("y"), float(found.power), shares, float(found.pattern_share)]
        )

    def to_xarray(self) -> Any:
        """A DataTree for `to_netcdf` or `to_zarr`, with the options among its attributes.

        The groups /x and /y have `patterns`, `weights` and `scores`, each block on its own grid.
        What is complex becomes an amplitude and a phase.
        """
        study, components = self._study, [self._components]
        values = {name: getattr(self.fit, name) for name in BY_COMPONENT}
        root = {k: self._label(v, k, *components, as_field=True) for k, v in values.items()}
        with contextlib.suppress(ValueError):  # Each is left out where it has no meaning.
            axes = components if self._frequencies is None else []
            root["held_out"] = self._label(study.held_out, "held_out", *axes, as_field=True)
        with contextlib.suppress(ValueError):
            root["covariance_fraction"] = self.covariance_fraction
        groups = {"/": root}
        for which in "xy"[: 1 + (study.data.y is not None)]:
            own = groups[f"/{which}"] = {
                kind: self._over_variables(self._plain(which, kind), which, kind, as_field=True)
                for kind in ("patterns", "weights")
            }
            with contextlib.suppress(ValueError):
                own["scores"] = self._by_sample(self._scores_of(which), which, as_field=True)
        return export.tree(groups, study, {})

    def _scores_of(self, which: str) -> np.ndarray:
        return self._x_scores("scores") if which == "x" else self._y_scores()
