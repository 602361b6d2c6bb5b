"""The seasonal cycle and the trend, as regressors made from the times."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxra._extras import pd
from jaxra._labels.names import quoted, some
from jaxra._labels.reading import ensembles, habits, steps, times

PARTS = ("season", "trend")
HARMONICS = 6  # of the year, which resolve as much as twelve monthly means do
TIMES_A_HARMONIC = 24  # Sparse records get fewer.
MOST_ENTRIES = 2**26  # of the regressors
NOTHING = 1e-11  # of the largest regressor: what centring leaves of a constant
WEAKEST = 1e-5  # A part of the year tells some combinations of harmonics only by rounding error.


def checked_parts(remove: Any) -> list[str]:
    parts = [*remove] if isinstance(remove, list | tuple | set) else [remove]
    for part in parts if remove is not None else ():
        habits.require_known("remove", part, PARTS)
    return [part for part in PARTS if part in parts]


class Calendar(NamedTuple):
    """Its columns are centred and orthonormal over the weighted times that it was learned from.

    Each member of an ensemble has its own mean, season and trend.
    """

    parts: list[str]
    is_dated: bool
    is_monthly: bool  # Then each month has its own mean, and all are equally long.
    n_harmonics: int
    months: np.ndarray  # those of the year in which the season is known
    members: pd.Index | None
    mean: np.ndarray
    mixing: np.ndarray

    @classmethod
    def of(
        cls, labels: pd.Index, parts: list[str], counts: np.ndarray, like: Calendar | None = None
    ) -> Calendar:
        """`like` decides the form of the season, in place of these times."""
        clock, series = _clock(labels, parts), ensembles.series_rows(labels)
        distinct, months = clock.unique(), np.zeros(0, int)
        is_dated = times.are_dates(distinct)
        is_monthly = like.is_monthly if like else is_dated and steps.are_monthly(distinct)
        if "season" in parts:
            months = np.unique(steps.month_numbers(distinct) % 12)
            for rows in series.values():
                _require_repeats(clock[rows], months, is_monthly)
        harmonics = like.n_harmonics if like else len(distinct) // TIMES_A_HARMONIC
        members = pd.Index([*series], tupleize_cols=False) if len(series) > 1 else None
        form = parts, is_dated, is_monthly, min(HARMONICS, max(1, harmonics)), months, members
        unlearned = cls(*form, np.zeros(0), np.zeros((0, 0)))
        raw = unlearned._regressors(labels)
        mean = np.average(raw, 0, counts)
        return unlearned._replace(mean=mean, mixing=_whitening(raw - mean, counts))

    @property
    def width(self) -> int:
        return self.mixing.shape[1]

    def columns(self, labels: pd.Index) -> np.ndarray:
        return (self._regressors(labels) - self.mean) @ self.mixing

    def relearned(self, labels: pd.Index, counts: np.ndarray) -> Calendar | None:
        """From some of its times, or None if those do not tell all of it."""
        raw = self._regressors(labels)
        mean = np.average(raw, 0, counts)
        mixing = self.mixing @ _whitening((raw - mean) @ self.mixing, counts)
        is_whole = mixing.shape == self.mixing.shape and len(labels) > 2 * self.width
        return self._replace(mean=mean, mixing=mixing) if is_whole else None

    def _regressors(self, labels: pd.Index) -> np.ndarray:
        own = self._of_time(labels)
        if self.members is None:
            return own
        count = len(self.members)
        if len(labels) * count * (1 + own.shape[1]) > MOST_ENTRIES:
            raise ValueError(
                f"{count} members of {len(labels)} samples in all are too many for remove=. Take "
                "jaxra.anomalies of each input first."
            )
        # A member that the fit has not seen gets the mean of the others' climatologies.
        shares, places = (
            np.full((len(labels), count), 1 / count),
            {k: i for i, k in enumerate(self.members)},
        )
        for name, rows in ensembles.series_rows(labels).items():
            if name in places:
                shares[rows] = np.arange(count) == places[name]
        own = np.column_stack([np.ones(len(own)), own])
        return (shares[:, :, None] * own[:, None]).reshape(len(own), -1)

    def _of_time(self, labels: pd.Index) -> np.ndarray:
        clock, found = _clock(labels, self.parts), [np.zeros((len(labels), 0))]
        if self.parts and times.are_dates(clock) != self.is_dated:
            kind = "dates" if self.is_dated else "numbers"
            raise ValueError(
                f"The trend was fitted to {kind}, but these times are like {quoted(labels[0])}."
            )
        if not self.is_dated:
            return np.asarray(clock, float)[:, None] if self.parts else found[0]
        years = steps.in_years(clock, self.is_monthly)[:, None]
        found += [years] * ("trend" in self.parts)
        if "season" in self.parts:
            months = steps.month_numbers(clock) % 12
            if len(unknown := clock[~np.isin(months, self.months)]):
                raise ValueError(
                    f"The season was not learned for the month of {some(unknown)}, since the fit "
                    "had no such times. Select the months that it had."
                )
            angles = 2 * np.pi * (years % 1) * np.arange(1, self.n_harmonics + 1)
            waves = np.hstack([np.cos(angles), np.sin(angles)])
            found.append(months[:, None] == self.months if self.is_monthly else waves)
        return np.hstack(found, dtype=float)


def _require_repeats(clock: pd.Index, months: np.ndarray, is_monthly: bool) -> None:
    seen = np.bincount(steps.month_numbers(clock) % 12, minlength=12)[months]
    years = np.ptp(steps.in_years(clock, is_monthly))
    if (seen.min() < 2) if is_monthly else (years < 1 + 0.9 * len(months) / 12):
        raise ValueError(
            'remove="season" needs each part of the year at least twice, in any member too, or it '
            "would remove the data. Use a longer record, or take anomalies from a longer one."
        )


def _whitening(centred: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """By the Gram matrix, twice over to regain the digits."""
    table = centred * np.sqrt(counts)[:, None]
    sizes = np.linalg.norm(table, axis=0)
    mixing = np.diag(1 / np.where(sizes > NOTHING * sizes.max(initial=1), sizes, np.inf))
    for _ in range(2):
        turned = table @ mixing
        squares, axes = np.linalg.eigh(turned.T @ turned)
        kept = squares > WEAKEST**2
        mixing = mixing @ axes[:, kept] / np.sqrt(squares[kept])
    return mixing


def _clock(labels: pd.Index, parts: list[str]) -> pd.Index:
    spelled = times.spelled_dates(labels)
    clock = spelled[0] if spelled else ensembles.times_of(labels)
    if isinstance(clock, pd.TimedeltaIndex):
        clock = clock.total_seconds()
    if (
        parts
        and not times.are_dates(clock)
        and ("season" in parts or clock.dtype.kind not in "iuf")
    ):
        raise ValueError(
            f"remove={parts[0]!r} needs samples labelled by dates"
            f"{' or numbers' * ('season' not in parts)}, but the first is {quoted(labels[0])}. "
            "Decode them, with pandas.to_datetime or xarray.decode_cf."
        )
    return clock
