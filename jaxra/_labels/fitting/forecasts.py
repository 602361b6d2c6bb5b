"""Refitting without each stretch of time, at one lead, as if that stretch were yet to come."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxra._inference.dependence import numbered
from jaxra._inference.validation.folds import Split, splits_of_units
from jaxra._labels.fitting import folds
from jaxra._labels.fitting.compression import WEAKEST, Square, compressed
from jaxra._labels.fitting.rowwise import RowStudy
from jaxra._labels.reading.data import Data, LabelledBlock
from jaxra._labels.reading.seasons import PARTS, Calendar
from jaxra._labels.reading.steps import Step
from jaxra._methods import bilinear

CLEARLY = 0.98  # of the error, below which a fuller climatology is the better one
LEAST_PAST = 0.1  # of the pairs, before which the past is too short to train on


class ThinTable(NamedTuple):
    """A table of (samples, responses) as two thin factors, since fields at many leads are large."""

    left: np.ndarray
    right: np.ndarray

    def values(self, part: slice) -> np.ndarray:
        return self.left @ self.right[:, part]


class FoldForecast(NamedTuple):
    """Rows are those of the study's y, and values are in the terms that it holds them in."""

    trained: np.ndarray
    tested: np.ndarray
    climatology: ThinTable
    anomaly: ThinTable
    latest: np.ndarray  # For each tested row, the last one known at the start, or else −1.
    latest_climatology: ThinTable
    is_clear: bool  # Whether every component is strong enough to trust after compression.

    def persisted(self, part: slice, y: np.ndarray) -> np.ndarray:
        anomalies = y[self.latest, part] - self.latest_climatology.values(part)
        anomalies[self.latest < 0] = 0
        return anomalies


class Prediction(NamedTuple):
    """Of a fold's tested rows, from its training data."""

    climatology: ThinTable
    anomaly: ThinTable
    is_clear: bool

    @classmethod
    def of(
        cls, training: Data, labels: Any, mean: Any, anomaly: ThinTable, sizes: np.ndarray
    ) -> Prediction:
        """The labels are those that y's calendar goes by, and the sizes those of the components."""
        calendar, count = training.calendar, len(labels)
        columns = calendar.columns(labels) if calendar else np.zeros((count, 0))
        slopes: Any = training.responses.climatology if calendar else np.zeros((0, len(mean)))
        usual = ThinTable(np.column_stack([np.ones(count), columns]), np.vstack([mean, slopes]))
        return cls(usual, anomaly, sizes.min() >= WEAKEST * sizes.max())


# From the pairs, which of them to train on and to test, and the calendar learned from the first.
Forecaster = Callable[["Pairs", np.ndarray, np.ndarray, Calendar | None], Prediction]


def forecasts(
    study: RowStudy, lags: list[int], past_only: bool, forecaster: Forecaster | None = None
) -> tuple[list[list[FoldForecast]], Calendar | None]:
    """Those of each fold for each lag, and the calendar of their climatology.

    A `forecaster` takes the place of the study's method, and must be blind to rotations of a block.
    """
    model = study.model
    is_invariant = model.method in ("pls", "pca") and not model.x_rank and not model.y_rank
    small, square = compressed(study) if forecaster or is_invariant else (study, None)
    reference, options = _fuller_calendar(small), (forecaster or _by_method, past_only)

    def at(lag: int) -> list[FoldForecast]:
        found = [*Pairs.of(small, lag, reference).forecasts(*options)]
        if small is not study and not all(fold.is_clear for fold in found):
            return [*Pairs.of(study, lag, reference).forecasts(*options)]
        return _expanded(found, square) if square and found else found

    return [*map(at, lags)], reference or study.data.calendar


def _by_method(
    pairs: Pairs, train: np.ndarray, test: np.ndarray, calendar: Calendar | None
) -> Prediction:
    data, training = pairs.study.data, pairs.training_data(train, calendar)
    fit = _rechosen(pairs.study, training).fit()
    model, rows = bilinear.Bilinear.of(fit).predictor, pairs.x[test]
    y, labels = model.y_preprocessing, data.x.labels[rows]
    x, given = (
        own and own.values[rows] - training.normals(fitted, labels)
        for own, fitted in zip(data.blocks[::2], training.blocks[::2], strict=True)
    )
    scores = bilinear.as_analysed(model.x_preprocessing, x, given) @ model.basis
    departures = scores[:, :0] if given is None else given - y.given_mean
    anomaly = ThinTable(
        np.hstack([scores, departures]),
        np.hstack([model.loadings * y.scale[:, None], y.given_slopes]).T,
    )
    return Prediction.of(training, labels, y.mean, anomaly, np.asarray(fit.eigenvalues))


def _fuller_calendar(study: RowStudy) -> Calendar | None:
    """Knowing the season, the trend or the member is no skill, so climatology gets what y has."""
    own = study.data.calendar
    if (own and len(own.parts) == len(PARTS)) or not _keep_times(study):
        return None
    best, least = own, study.climatology_errors(own)
    for offers_beyond in (_with_season, _with_trend):
        if offers := [*offers_beyond(study, best)]:
            errors = [*map(study.climatology_errors, offers)]
            if min(errors) < CLEARLY * least:
                best, least = offers[np.argmin(errors)], min(errors)
    return None if best is own else best


def _with_season(study: RowStudy, calendar: Calendar | None) -> Iterator[Calendar]:
    parts = calendar.parts if calendar else []
    learned = functools.partial(Calendar.of, study.data.x.labels, counts=study.data.counts)
    if not parts and study.dependence.member is not None:
        yield learned([])
    if "season" not in parts:
        with contextlib.suppress(ValueError):  # These times may have no season to learn.
            yield (full := learned(["season", *parts]))
            # x's modes can follow a smooth season more closely than each month's own mean does.
            for count in (1, 2, 3) if len(full.months) == 12 else ():
                yield learned(full.parts, like=full._replace(is_monthly=False, n_harmonics=count))


def _with_trend(study: RowStudy, calendar: Calendar | None) -> Iterator[Calendar]:
    data, parts = study.data, calendar.parts if calendar else []
    if "trend" not in parts:
        with contextlib.suppress(ValueError):  # Labels that are text give no distances in time.
            yield Calendar.of(data.x.labels, [*parts, "trend"], data.counts, calendar)


def _keep_times(study: RowStudy) -> bool:
    """Whether the folds hold out whole times, and not members."""
    time: Any = study.dependence.time
    return not any(np.isin(time[train], time[test]).any() for train, test in study.splits)


def _expanded(found: list[FoldForecast], square: Square) -> list[FoldForecast]:
    """Back on y's own variables, in one pass over them."""
    names = "climatology", "anomaly", "latest_climatology"
    rights = [getattr(fold, name).right for fold in found for name in names]
    ends = np.cumsum([*map(len, rights)])[:-1]
    parts = iter(np.split(square.expanded(np.vstack(rights)), ends))

    def expanded(name: str, product: ThinTable) -> ThinTable:
        right = next(parts)
        if name != "anomaly":  # A climatology's first row is its mean.
            right[0] += square.mean
        return product._replace(right=right)

    changes: Any = ({k: expanded(k, getattr(fold, k)) for k in names} for fold in found)
    return [fold._replace(**each) for fold, each in zip(found, changes, strict=True)]


class Pairs(NamedTuple):
    """Rows of x, each with the row of y that comes `lag` steps later in its member."""

    study: RowStudy
    lag: int
    places: np.ndarray  # of all x's rows, in steps. y's are the study's own lag later.
    x: np.ndarray
    y: np.ndarray
    reference: Calendar | None  # for climatology, if the model's own leaves some of it out
    keeps_times: bool

    @classmethod
    def of(cls, study: RowStudy, lag: int, reference: Calendar | None) -> Pairs:
        data, places = study.data, study.dependence.time
        if lag or data.lag:
            places = (data.step or Step.of(data.x.labels, "lags")).places(data.x.labels)
        assert places is not None
        found = _latest(places, study.dependence.series, places + lag - data.lag)
        rows = np.flatnonzero((found >= 0) & (places[found] == places + lag - data.lag))
        if len(rows) < folds.USUAL:
            raise ValueError(f"A lag of {lag} leaves {len(rows)} pairs. Choose shorter lags.")
        return cls(study, lag, places, rows, found[rows], reference, _keep_times(study))

    def forecasts(self, forecaster: Forecaster, past_only: bool) -> Iterator[FoldForecast]:
        data = self.study.data
        # A member that is held out whole has only its own climatology.
        own, paired = (
            data.calendar if self.keeps_times else None,
            (data.x.labels[self.x], data.counts[self.x]),
        )
        calendar = own and (
            own.relearned(*paired) or Calendar.of(paired[0], own.parts, paired[1], own)
        )
        for train, test in self._splits(past_only):
            is_short = len(train) < max(3, LEAST_PAST * len(self.x) * past_only)
            found = (
                None if is_short else self._forecast(forecaster, train, test, calendar, past_only)
            )
            if found is not None:
                yield found
            elif not past_only:
                raise ValueError(
                    f"At a lag of {self.lag}, a fold has {len(train)} pairs to train on, which are "
                    "too few to learn from. Use more folds, or a longer record."
                )

    def earlier(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """Each one's row that many steps before, in a series with no gaps. Or −1."""
        members = self.study.dependence.series
        return _latest(self.places, members, self.places[rows] - steps, members[rows])

    def _splits(self, past_only: bool) -> Iterator[Split]:
        """Without the training pairs whose span of time meets a tested pair's."""
        step, times = self.study.data.step, self.places[self.x]
        reach = abs(self.lag) - bool(step and step.offset)
        for train, test in self._whole_splits():
            keys = times
            if not self.keeps_times:
                keys = times + self.study.dependence.series[self.x] * (np.ptp(times) + reach + 1)
            tested = np.unique(keys[test])
            ends = (np.searchsorted(tested, keys[train] + d) for d in (-reach, reach + 1))
            kept = np.equal(*ends)
            if past_only:
                kept &= times[train] + reach < times[test].min()
            yield np.sort(train[kept]), test

    def _whole_splits(self) -> list[Split]:
        """Plain runs of times are cut afresh, as an analysis at this lag would cut them."""
        own, count = self.study.splits, len(self.study.splits)
        if self.lag == self.study.data.lag:
            return own
        times = numbered(self.places[self.x])
        if count <= times.max():
            runs = splits_of_units(count, numbered(self.places), 0, None)
            if all(map(np.array_equal, _flat(own), _flat(runs))):
                return splits_of_units(count, times, 0, None)
        found = [[np.flatnonzero(np.isin(self.x, rows)) for rows in split] for split in own]
        return [(train, test) for train, test in found if len(test)]

    def _forecast(
        self,
        forecaster: Forecaster,
        train: np.ndarray,
        test: np.ndarray,
        calendar: Calendar | None,
        past_only: bool,
    ) -> FoldForecast | None:
        data, tested = self.study.data, self.y[test]
        start = self.places[self.x[test]] + min(0, self.lag - 1) - data.lag
        series = self.study.dependence.series
        latest = _latest(self.places, series, start, series[tested])
        known = ~np.isin(np.arange(data.n_samples), [tested, latest])
        known &= (self.places < self.places[tested].min()) | (not past_only)
        usual = _climatology(data, calendar and data.calendar, known, latest)
        learned = calendar and calendar.relearned(
            data.x.labels[self.x[train]], data.counts[self.x[train]]
        )
        if usual is None or (calendar and not learned):
            return None
        climatology, anomaly, is_clear = forecaster(self, train, test, learned)
        if self.reference:
            trained = np.isin(np.arange(data.n_samples), self.y[train])
            fuller = _climatology(data, self.reference, trained, tested)
            usual = _climatology(data, self.reference, known, latest)
            if fuller is None or usual is None:
                return None
            lefts, rights = zip(
                anomaly, climatology, fuller._replace(left=-fuller.left), strict=True
            )
            climatology, anomaly = fuller, ThinTable(np.hstack(lefts), np.vstack(rights))
        return FoldForecast(self.y[train], tested, climatology, anomaly, latest, usual, is_clear)

    def training_data(self, pairs: np.ndarray, calendar: Calendar | None) -> Data:
        """A block at a time, so that only one is ever held twice."""
        data, rows = self.study.data, self.x[pairs]

        def taken(block: LabelledBlock | None, rows: np.ndarray) -> Any:
            block = block and block.take(rows)
            return block.less_calendar(columns, counts) if block and calendar else block

        counts = data.counts[rows]
        columns: Any = calendar and calendar.columns(data.x.labels[rows])
        bare = dataclasses.replace(data, x=data.x.of_numbers(data.x.values[:, :0]), y=None)
        return dataclasses.replace(
            bare.take(rows),
            x=taken(data.x, rows),
            y=taken(data.y, self.y[pairs]),
            given=taken(data.given, rows),
            calendar=calendar,
        )


def _flat(splits: list[Split]) -> list[np.ndarray]:
    return [rows for split in splits for rows in split]


def _latest(
    places: np.ndarray, members: np.ndarray, limits: np.ndarray, whose: np.ndarray | None = None
) -> np.ndarray:
    """For each limit, that member's last row at or before it, or −1."""
    whose = members if whose is None else whose
    span = np.ptp(np.append(places, limits)) + 1
    order = np.lexsort((places, members))
    found = np.searchsorted((members * span + places)[order], whose * span + limits, "right") - 1
    return np.where((found >= 0) & (members[order[found]] == whose), order[found], -1)


def _climatology(
    data: Data, calendar: Calendar | None, known: np.ndarray, rows: np.ndarray
) -> ThinTable | None:
    """y's at those rows, from the `known` ones."""
    if not known.any():
        return None
    columns, counts = np.ones((data.n_samples, 1)), data.counts * known
    if calendar:
        if not (learned := calendar.relearned(data.x.labels[known], counts[known])):
            return None
        columns = np.hstack([columns, learned.columns(data.x.labels)])
    weights = columns * counts[:, None] / (counts @ columns**2)
    return ThinTable(columns[rows], weights.T @ data.responses.values)


def _rechosen(study: RowStudy, training: Data) -> RowStudy:
    """Whatever the data chose is chosen again, from these alone."""
    found = study.on(None, data=training)
    if not (study.tuned or study.offered_components):
        return found
    inner = folds.splits(training, found.dependence, None, 0, None, is_costly=True)
    if study.tuned:
        return found.on(
            inner, model=dataclasses.replace(study.model, x_rank=study.offered_ranks)
        ).tune()
    return found.on(inner, model=study.searched.model).choose_components()
