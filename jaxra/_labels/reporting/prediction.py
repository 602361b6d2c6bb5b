"""Applying a fit to new labelled data."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxra._core.fit import Fit
from jaxra._extras import pd
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.labelling import Axis, labelled
from jaxra._labels.reading import ensembles, times
from jaxra._labels.reading.data import Data
from jaxra._labels.reading.rows import match
from jaxra._labels.reading.steps import Step, require_unbroken
from jaxra._methods.spectral.lags import LagFilter, lag_filter


class Inputs(NamedTuple):
    """In the order of their labels."""

    x: np.ndarray
    given: np.ndarray | None
    labels: pd.Index
    order: np.ndarray  # It puts them back as they came.
    targets: pd.Index  # The labels of their responses, as they came.

    def responses(self, data: Data, values: Any, as_classes: bool = True) -> Any:
        """Predictions for these, with any season and trend put back, labelled as y was."""
        values = np.asarray(values) + data.normals(data.responses, self.labels)
        return like_y(data, values[self.order], self.targets, as_classes)

    @classmethod
    def read(cls, study: Study, x: Any, given: Any) -> Inputs:
        data = study.data
        if given is not None and data.given is None:
            raise ValueError("given was passed, but this fit is not partial. Leave it out.")
        if x is None:
            if given is not None:
                raise ValueError("given was passed without x. Pass both, or neither.")
            data.require_samples("Without an x, this")
            targets = data.responses.labels[data.order]
            return cls(data.x.values, data.conditions, data.x.labels, data.order, targets)
        dates = data.are_times or times.are_dates(data.x.labels)
        blocks = {"x": data.x.like("x", x, dates)}
        if data.given is not None:
            if given is None and not data.given_in_x:
                raise ValueError("given is None, but this fit is partial. Pass the conditions.")
            name, conditions = ("x", x) if given is None else ("given", given)
            blocks["given"] = data.given.like(name, conditions, dates)
        found = match({name: block.labels for name, block in blocks.items()}, common=None)
        values = {name: block.values[found[name]] for name, block in blocks.items()}
        labels, order = blocks["x"].labels[found["x"]], np.argsort(found["x"])
        if data.calendar is not None:
            values = {k: v - data.normals(getattr(data, k), labels) for k, v in values.items()}
        targets = labels if data.step is None else data.step.shifted(labels, data.lag)
        return cls(values["x"], values.get("given"), labels, order, targets[order])


def predict(
    study: Study, fit: Fit, x: Any, given: Any, count: int | None, as_classes: bool = True
) -> Any:
    inputs = Inputs.read(study, x, given)
    if study.estimator is None:
        values: Any = fit.predict(inputs.x, inputs.given, n_components=count)
    elif count is not None:
        raise ValueError("By frequency, predict uses all the components. Fit with fewer.")
    else:
        _require_fitted_steps(study, inputs.labels)
        series = np.hstack([table for table in inputs[:2] if table is not None])
        runs, fitted = ensembles.series_rows(inputs.labels).values(), _filter(study, fit)
        values = np.concatenate([fitted.predict(series[rows]) for rows in runs])
        values = values[np.argsort(np.concatenate([*runs]))]
    return inputs.responses(study.data, values, as_classes)


def _filter(study: Study, fit: Fit) -> LagFilter:
    """A filter needs every Fourier frequency, whichever ones a model was asked for."""
    if not isinstance(study, AutoregressiveStudy) or np.array_equal(
        study.frequencies, study.fourier_frequencies
    ):
        return lag_filter(study.moments, fit)
    spectrum = study.in_its_units(study.refit.model.spectrum(study.fourier_frequencies))
    return lag_filter(spectrum, study.model.fit(spectrum))


def like_y(data: Data, values: np.ndarray, labels: pd.Index, as_classes: bool = True) -> Any:
    """Rows of the responses, labelled as y was. For classes, each row's highest is its class."""
    layout: Any = data.responses.layout
    if as_classes and (classes := data.classes) is not None:
        chosen = pd.Series(classes[values.argmax(1)], labels, name=layout.terms[0])
        return layout.like_input(chosen.to_frame())
    axes = layout.sample_axis(labels), layout.axis("variable")
    return layout.like_input(labelled(values, axes, "prediction", as_field=False, units=True))


def transform(study: Study, fit: Fit, x: Any, given: Any, components: Axis) -> Any:
    if study.estimator is not None:
        raise ValueError("A fit by frequency has no latent variables in time. See predict.")
    inputs, layout = Inputs.read(study, x, given), study.data.x.layout
    values = np.asarray(fit.transform(inputs.x, inputs.given))[inputs.order]
    axes = layout.sample_axis(inputs.labels[inputs.order]), components
    return labelled(values, axes, "latent", as_field=layout.kind == "field")


def _require_fitted_steps(study: Study, labels: pd.Index) -> None:
    user = "A fit by frequency"
    fitted, step = Step.of(study.data.x.labels, user), Step.of(labels, user)
    if not step.resembles(fitted):
        rates = (f"{rate:g} samples per {unit}" for rate, unit in (step.rate, fitted.rate))
        raise ValueError("x has {}, but was fitted with {}. Resample it.".format(*rates))
    require_unbroken(labels, step, user)
