"""Held-out forecasts and their skill, beside those of climatology and persistence."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxra._core import checks
from jaxra._extras import pd
from jaxra._labels.fitting.autoregressive import AutoregressiveStudy
from jaxra._labels.fitting.forecasts import FoldForecast, forecasts
from jaxra._labels.fitting.propagation import propagated
from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._labels.fitting.study import Study
from jaxra._labels.fitting.unseen import Unseen
from jaxra._labels.labelling import Axis, labelled
from jaxra._labels.reading.data import column_runs
from jaxra._labels.reporting import export
from jaxra._labels.reporting.report import Report
from jaxra._labels.reporting.summary import first_pair, headline, nesting

MAPS = ("skill", "correlation", "rmse")
ROUNDING = 1e-13  # of a value: the anomalies of a constant

Anomaly = Callable[[FoldForecast, slice], Any]  # The predicted one, for some of the responses.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Forecasts:
    """One way to predict each held-out sample. With `lags`, each field has a first axis of them.

    An anomaly is from the climatology of the fold's training times: their mean, with whatever
    `remove` named, and with the season, the trend and each member's mean if y clearly has those.

    Attributes
    ----------
    predicted
        In y's own units, at y's times, with any season and trend.
    skill
        For each response, 1 − the squared error over climatology's.
    correlation
        Between the predicted and the observed anomalies. It is NaN if either is constant.
    rmse
        In y's own units.
    score
        The skill of all the responses together, with the analysis's weights and scaling.
    """

    _study: Study
    _lags: list[int] | None
    _folds: list[list[FoldForecast]]  # for each lag
    _anomaly: Anomaly

    skill = property(lambda self: self._map("skill"))
    correlation = property(lambda self: self._map("correlation"))
    rmse = property(lambda self: self._map("rmse"))

    @property
    def score(self) -> Any:
        return labelled(self._each(self._scores), self._lag_axes, "score", as_field=False)

    @property
    def predicted(self) -> Any:
        return self._study.data.responses.layout.like_input(self._predicted(as_field=False))

    def _predicted(self, as_field: bool) -> Any:
        data = self._study.data
        rows = np.unique(np.concatenate([fold.tested for own in self._folds for fold in own]))
        every = slice(None)
        values = np.full((len(self._folds), len(rows), data.responses.width), np.nan)
        for table, own in zip(values, self._folds, strict=True):
            for fold in own:
                normals = data.normals(data.responses, data.x.labels[fold.tested])
                found = fold.climatology.values(every) + self._anomaly(fold, every) + normals
                table[np.searchsorted(rows, fold.tested)] = found
        labels, layout = data.responses.labels[rows], data.responses.layout
        axes = *self._lag_axes, layout.sample_axis(labels), layout.axis("variable")
        return labelled(self._each(values), axes, "prediction", as_field=as_field, units=True)

    @property
    def _lag_axes(self) -> list[Axis]:
        return [] if self._lags is None else [Axis(pd.Index(self._lags, name="lag"), "lag")]

    def _each(self, values: np.ndarray) -> np.ndarray:
        return values[0] if self._lags is None else values

    def _map(self, name: str, as_field: bool = False) -> Any:
        axes = *self._lag_axes, self._study.data.responses.layout.axis("variable")
        values = self._each(self._figures[name])
        return labelled(values, axes, name, as_field=as_field, units=name == "rmse")

    @property
    def _scores(self) -> np.ndarray:
        *_, multipliers = self._study.multipliers.values()
        errors, total = (self._figures[name] ** 2 @ multipliers**2 for name in ("rmse", "spread"))
        return 1 - _ratio(errors, total)

    @functools.cached_property
    def _figures(self) -> dict[str, np.ndarray]:
        """Each of shape (lags, responses)."""
        means = np.stack([self._means(own) for own in self._folds], axis=1)
        a, b, aa, bb, ab, errors = means
        bb = np.where(
            bb > (ROUNDING * self._study.data.responses.values[0].astype(float)) ** 2, bb, 0
        )
        spreads = np.sqrt((aa - a**2).clip(0) * (bb - b**2).clip(0))
        return {
            "skill": 1 - _ratio(errors, bb),
            "correlation": _ratio(ab - a * b, spreads),
            "rmse": np.sqrt(errors),
            "spread": np.sqrt(bb),
        }

    def _means(self, folds: list[FoldForecast]) -> np.ndarray:
        """Of the predicted anomaly a and the observed one b: a, b, a², b², ab and (a − b)²."""
        y, counts = self._study.data.responses.values, self._study.data.counts
        sums, total = np.zeros((6, y.shape[1])), sum(counts[fold.tested].sum() for fold in folds)
        for fold, part in itertools.product(folds, column_runs(y, 2)):
            b = y[fold.tested, part] - fold.climatology.values(part)
            a, shares = (
                np.broadcast_to(self._anomaly(fold, part), b.shape),
                counts[fold.tested] / total,
            )
            sums[:, part] += [shares @ each for each in (a, b, a * a, b * b, a * b, (a - b) ** 2)]
        return sums

    def _arrays(self) -> dict[str, Any]:
        found = {name: self._map(name, as_field=True) for name in MAPS}
        score = labelled(self._each(self._scores), self._lag_axes, "score", as_field=True)
        return found | {"predicted": self._predicted(as_field=True), "score": score}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Hindcast(Report, Forecasts):
    """The result of `Analysis.hindcast`: the model's `Forecasts`. It prints as its `table`.

    Attributes
    ----------
    baselines
        The `Forecasts` of "climatology", and of "persistence", which keeps y's last known anomaly.
    table
        The `score` of the model and of persistence at each lag, and how many samples were tested.
    """

    baselines: dict[str, Forecasts]

    @property
    def folds(self) -> dict[int, list[tuple[pd.Index, pd.Index]]]:
        """For each lag, the times of y that each fold was trained on, and those it predicted."""
        labels = self._study.data.responses.labels
        return {
            lag: [(labels[fold.trained], labels[fold.tested]) for fold in own]
            for lag, own in zip(self.table.index, self._folds, strict=True)
        }

    def to_xarray(self) -> Any:
        """A DataTree, with a group for each baseline, for `to_netcdf` or `to_zarr`."""
        groups = {f"/{name}": each._arrays() for name, each in self.baselines.items()}
        return export.tree({"/": self._arrays()} | groups, self._study, self.facts)


def hindcast(study: Study, lags: Any, past_only: bool) -> Hindcast:
    checks.option("past_only", past_only, (False, True))
    title, data, forecaster = headline(study), study.data, None
    chosen = None if lags is None else _checked_lags(lags, data)
    every = chosen or [data.lag]
    if isinstance(study, AutoregressiveStudy):
        if min(every := chosen or [1]) < 1:
            raise ValueError(f"lags={lags!r} must be 1 or more: a model forecasts what is to come.")
        title, forecaster = "an autoregression of x and y", functools.partial(propagated, study)
        study = RowStudy(data, study.model, chosen_splits=study.runs)
    found, calendar = forecasts(_checked(study), every, past_only, forecaster)
    if not all(found):
        raise ValueError(
            "No fold has enough of a past to train on. Use more folds, or a longer record."
        )

    def by(anomaly: Anomaly) -> Forecasts:
        return Forecasts(study, chosen, found, anomaly)

    model = by(_modelled)
    persistence = by(functools.partial(FoldForecast.persisted, y=data.responses.values))
    columns = {
        "score": model._scores,
        "persistence": persistence._scores,
        "samples": [sum(len(fold.tested) for fold in own) for own in found],
    }
    parts = " and ".join(calendar.parts if calendar else []) or "mean"
    whose = ", for each member" * (calendar is not None and calendar.members is not None)
    facts = {
        "Held out": study.described_folds() + nesting(study),
        "Trained on": ("earlier pairs" if past_only else "pairs") + " that overlap no tested one",
        "Climatology": f"the {parts} of each fold's training times{whose}",
    }
    if data.step and data.step.offset:
        facts["First pair"] = first_pair(data)
    result = Hindcast(
        study,
        chosen,
        found,
        _modelled,
        f"Hindcast by {title}",
        facts,
        pd.DataFrame(columns, pd.Index(every, name="lag")),
        {"climatology": by(_none), "persistence": persistence},
    )
    vars(result)["_figures"] = model._figures
    return result


def _modelled(fold: FoldForecast, part: slice) -> np.ndarray:
    return fold.anomaly.values(part)


def _none(*_: Any) -> float:
    return 0.0


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / np.where(b > 0, b, np.nan)


def _checked(study: Study) -> RowStudy:
    rows, data = Unseen.of(study, "hindcast").study, study.data
    if data.y is None:
        raise ValueError("hindcast predicts y, but there is none. Pass y, which may be x again.")
    if not data.are_times:
        raise ValueError(
            "hindcast is for times, and these samples are not. See held_out_predictions, or pass "
            "times=True."
        )
    if data.classes is not None or study.selector or np.iscomplexobj(data.y.values):
        raise ValueError(
            "hindcast is not for classes, selected terms or complex data. See held_out_predictions."
        )
    return rows


def _checked_lags(lags: Any, data: Any) -> list[int]:
    values = np.array(lags, ndmin=1)
    is_whole = values.dtype.kind in "iu" and values.ndim == 1
    if not (is_whole and values.size and len(set(values.tolist())) == len(values)):
        raise ValueError(
            f"lags={lags!r} must be distinct whole numbers of steps, as in range(1, 7)."
        )
    if data.step and data.step.offset and (values * data.lag <= 0).any():
        raise ValueError(
            f"y is another season than x, so all lags need the sign of lag={data.lag}."
        )
    return values.tolist()
