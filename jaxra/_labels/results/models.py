"""What an analysis by a fitted model has, beside its patterns at each frequency."""

from __future__ import annotations

import statistics
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxra._core import checks
from jaxra._inference.dependence import rows_by_group
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.labelling import labelled
from jaxra._labels.reading.steps import Step
from jaxra._labels.reporting import adequacy
from jaxra._labels.results.fields import LabelledFit
from jaxra._sources.state_space import StateSpace


class Outlook(NamedTuple):
    """The result of `Analysis.forecast`. Each is labelled as the block was, at later times."""

    predicted: Any
    lower: Any
    upper: Any


class ModelResults(LabelledFit):
    @property
    def state_space(self) -> StateSpace:
        """With `by_frequency="model"`: the fitted one, of the variables in their own units."""
        return jax.device_put(self._modelled("state_space").refit.model)

    def check_residuals(self, *, key: Array | int = 0) -> adequacy.ResidualCheck:
        """Test whether the fitted model has missed any memory, or any lag."""
        return adequacy.check(self._modelled("check_residuals"), checks.seeded(key))

    def forecast(
        self, steps: int, block: Literal["x", "y"] = "y", *, confidence: float = 0.95
    ) -> Outlook:
        """The fitted model's forecast from the end of the record, with any season and trend.

        The limits take the model for the truth. For its skill, see `hindcast`.
        """
        study, own = self._modelled("forecast"), self._block(block)
        checks.confidence(confidence)
        data, refit, name = study.data, study.refit, "xy"[own is not study.data.x]
        step, labels, parts = Step.of(data.x.labels, "forecast"), [], []
        for member, rows in enumerate(rows_by_group(study.dependence.series)):
            rows = rows[np.argsort(study.places[rows])][-refit.autoregression.order :]
            offsets = dict(zip("yx", (each[member] for each in refit.offsets), strict=True))
            y = data.y.values[rows] - offsets["y"] if data.y else None
            found = refit.model.forecast(data.x.values[rows] - offsets["x"], y, steps)
            parts.append(
                [np.asarray(getattr(found, name)) + offsets[name], getattr(found, f"{name}_std")]
            )
            labels += [step.shifted(data.x.labels[rows[-1:]], k + 1) for k in range(steps)]
        times = labels[0].append(labels[1:])
        mean, spread = map(np.vstack, zip(*parts, strict=True))
        mean = mean + data.normals(own, times)
        reach = statistics.NormalDist().inv_cdf((1 + confidence) / 2) * spread
        axes = own.layout.sample_axis(times), own.layout.axis("variable")
        return Outlook._make(
            own.layout.like_input(labelled(each, axes, "forecast", as_field=False, units=True))
            for each in (mean, mean - reach, mean + reach)
        )

    def _modelled(self, user: str) -> AutoregressiveStudy:
        if not isinstance(self._study, AutoregressiveStudy):
            raise ValueError(f'{user} needs a fitted model. Pass by_frequency="model" to analyze.')
        return self._study
