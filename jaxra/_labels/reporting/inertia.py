"""How y's variance divides among the conditions, x and the residuals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxra._core.block import svd_of
from jaxra._core.fit import Fit
from jaxra._core.moments import Moments, responses
from jaxra._core.observations import Observations
from jaxra._engine import host_entry
from jaxra._inference.regression import adjusted_share
from jaxra._labels.fitting.study import Study


class Inertia(NamedTuple):
    total: float
    conditional: float
    constrained: float
    residual: float

    @classmethod
    def of(cls, study: Study, fit: Fit) -> Inertia:
        """RDA's constrained part is that of all its axes, and another method's that of its fit."""
        data, moments, shift = study.data, study.euclidean.moments, study.shift
        y = moments.y or moments.x
        total, conditional, constrained = float(np.asarray(y.variance).sum()), 0.0, 0.0
        if data.given is not None:
            conditional = max(0, total - float(np.vdot(y.factor, y.factor).real))
            conditional = conditional - shift * (data.n_samples - 1 - data.degrees_of_freedom)
        if data.y is not None and regresses(study):
            share = float(_r_squared(study.euclidean.fitted_moments))
            constrained = share * total - shift * int(fit.x_rank)
        elif data.y is not None:
            constrained = float(np.asarray(fit.explained_y)[-1]) * total
        total = total - shift * (data.n_samples - 1)
        return cls(total, conditional, constrained, total - conditional - constrained)


def regresses(study: Study) -> bool:
    return study.model.alpha == 0 or study.model.kind.inverts == "x"


def adjusted_r_squared(study: Study) -> float:
    study.data.require_no_calendar("Adjusted R²")
    observations = Observations.checked(**study.tables(), sample_weight=study.data.sample_weight)
    return float(adjusted_share(observations)) * dilution(study)


def dilution(study: Study) -> float:
    """An embedding's shift adds to the total, and to no adjusted sum of squares."""
    if study.data.distances is None:
        return 1.0
    return 1 + study.shift * (study.data.n_samples - 1) / (
        study.data.distances.embedding.total or 1
    )


@host_entry
def _r_squared(moments: Moments) -> Any:
    return responses(moments, "R²").share_along(svd_of(moments.x))
