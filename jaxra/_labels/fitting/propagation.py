"""A hindcast's forecasts by an autoregression, which each fold fits for itself."""

from __future__ import annotations

import dataclasses

import numpy as np

from jaxra._labels.fitting.autoregressive import AutoregressiveStudy, Modelled
from jaxra._labels.fitting.forecasts import Pairs, Prediction, ThinTable
from jaxra._labels.reading.seasons import Calendar


def propagated(
    study: AutoregressiveStudy,
    pairs: Pairs,
    train: np.ndarray,
    test: np.ndarray,
    calendar: Calendar | None,
) -> Prediction:
    """The fit is to x and y at the first times of the training pairs."""
    data, members = pairs.study.data, study.dependence.series
    training = pairs._replace(y=pairs.x).training_data(train, calendar)
    multipliers = dataclasses.replace(pairs.study, data=training).multipliers
    refit = Modelled.of(study, training, pairs.x[train], multipliers)
    found, starts = refit.autoregression, pairs.x[test]

    past = np.array([pairs.earlier(starts, steps) for steps in range(found.order)])
    rows, places = np.unique(past, return_inverse=True)
    parts = []
    for name, offsets, reduction in zip("yx", refit.offsets, found.reductions, strict=True):
        normals = training.normals(getattr(training, name), data.x.labels[rows])
        values = getattr(data, name).values[rows] - normals - offsets[members[rows]]
        parts.append(values if reduction is None else reduction.components(values))
    # What is before the record's start is taken to be at its mean.
    state = np.where((rows < 0)[:, None], refit.z.mean(0), np.hstack(parts))[
        places.reshape(past.shape)
    ]
    for _ in range(pairs.lag):
        state = np.vstack([[found.intercept + (state @ found.coefficients.mT).sum(0)], state[:-1]])

    reduction, own = found.reductions[0], state[0, :, : refit.n_y]
    if reduction is None:
        mean, patterns = refit.z[:, : refit.n_y].mean(0), np.eye(refit.n_y)
        own = own - mean
    else:
        mean, patterns = reduction.mean, reduction.patterns.T
    whose = np.eye(len(refit.offsets[0]))[members[starts]]
    anomaly = ThinTable(np.hstack([own, whose]), np.vstack([patterns, refit.offsets[0]]))
    return Prediction.of(training, data.x.labels[pairs.y[test]], mean, anomaly, refit.z.var(0))
