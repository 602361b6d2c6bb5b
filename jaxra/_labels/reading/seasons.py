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
WEAKEST = 1e-6  # A part of the year tells some combinations of harmonics only by rounding error.


def checked_parts(remove: Any) -> list[str]:
    parts = [*remove] if isinstance(remove, list | tuple | set) else [remove]
    for part in parts if remove is not None else ():
        habits.require_known("remove", part, PARTS)
    return [part for part in PARTS if part in parts]


class Calendar(NamedTuple):
    """Its columns are centred and orthonormal over the times that it was learned from."""

    parts: list[str]
    is_monthly: bool  # Then each month has its own mean, and all are equally long.
    n_harmonics: int
    months: np.ndarray  # those of the year in which the season is known
    mean: np.ndarray
    mixing: np.ndarray

    @classmethod
    def of(cls, labels: pd.Index, parts: list[str]) -> Calendar:
        distinct = _clock(labels, parts).unique()
        is_monthly = times.are_dates(distinct) and steps.are_monthly(distinct)
        months = np.zeros(0, int)
        if "season" in parts:
            months, counts = np.unique(steps.month_numbers(distinct) % 12, return_counts=True)
            years = np.ptp(steps.in_years(distinct, is_monthly))
            if (counts.min() < 2) if is_monthly else (years < 1 + 0.9 * len(months) / 12):
                raise ValueError(
                    'remove="season" needs each part of the year at least twice, or it would '
                    "remove the data. Use a longer record, or take anomalies from a longer one."
                )
        harmonics = min(HARMONICS, max(1, len(distinct) // TIMES_A_HARMONIC))
        unlearned = cls(parts, is_monthly, harmonics, months, np.zeros(0), np.zeros((0, 0)))
        raw = unlearned._regressors(labels)
        return unlearned._replace(mean=raw.mean(0), mixing=_whitening(raw))

    @property
    def width(self) -> int:
        return self.mixing.shape[1]

    def columns(self, labels: pd.Index) -> np.ndarray:
        return (self._regressors(labels) - self.mean) @ self.mixing

    def relearned(self, labels: pd.Index) -> Calendar | None:
        """From some of its times, or None if those do not tell all of it."""
        raw = self._regressors(labels)
        mixing = self.mixing @ _whitening((raw - self.mean) @ self.mixing)
        is_whole = mixing.shape == self.mixing.shape and len(labels) > 2 * self.width
        return self._replace(mean=raw.mean(0), mixing=mixing) if is_whole else None

    def _regressors(self, labels: pd.Index) -> np.ndarray:
        clock = _clock(labels, self.parts)
        if not times.are_dates(clock):
            return np.asarray(clock, float)[:, None]
        years = steps.in_years(clock, self.is_monthly)[:, None]
        found = [years] * ("trend" in self.parts)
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


def _whitening(table: np.ndarray) -> np.ndarray:
    centred = table - table.mean(0)
    sizes = np.linalg.norm(centred, axis=0)
    scale = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    _, s, vt = np.linalg.svd(centred * scale, full_matrices=False)
    return scale[:, None] * vt[s > WEAKEST].T / s[s > WEAKEST]


def _clock(labels: pd.Index, parts: list[str]) -> pd.Index:
    spelled = times.spelled_dates(labels)
    clock = spelled[0] if spelled else ensembles.times_of(labels)
    if isinstance(clock, pd.TimedeltaIndex):
        clock = clock.total_seconds()
    if not times.are_dates(clock) and ("season" in parts or clock.dtype.kind not in "iuf"):
        raise ValueError(
            f"remove={parts[0]!r} needs samples labelled by dates"
            f"{' or numbers' * ('season' not in parts)}, but the first is {quoted(labels[0])}. "
            "Decode them, with pandas.to_datetime or xarray.decode_cf."
        )
    return clock
