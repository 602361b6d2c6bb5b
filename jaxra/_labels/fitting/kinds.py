"""Which kind of `Study` suits the data."""

from typing import Any

from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.contiguous import SpectralStudy, StreamedStudy
from jaxra._labels.fitting.dissimilar import DistanceStudy
from jaxra._labels.fitting.model import Estimator, Model
from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.reading.data import Data


def study_of(data: Data, model: Model, estimator: Estimator | None = None, **rest: Any) -> Study:
    if estimator is not None:
        kind = AutoregressiveStudy if estimator.name == "model" else SpectralStudy
        return kind(data, model, estimator, **rest)
    if data.fold_scatters:
        return StreamedStudy(data, model, **rest)
    return (RowStudy if data.distances is None else DistanceStudy)(data, model, **rest)
