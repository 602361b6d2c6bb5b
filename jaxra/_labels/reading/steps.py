"""Comparing the stamps of times, and counting their steps."""

from __future__ import annotations

import datetime
from typing import Any, NamedTuple

import numpy as np

from jaxra._extras import cftime, pd
from jaxra._labels.names import quoted
from jaxra._labels.reading import ensembles
from jaxra._labels.reading.times import YEARS, are_dates, packed_dates, spelled_dates

DAY = 86_400
GREGORIAN_YEAR = 365.2425
YEAR_LENGTHS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
SPREAD = 3  # Stamps at the same point of each month differ by up to this many days.


def _stamps(labels: pd.Index) -> Any:
    if spelled := spelled_dates(labels):
        return spelled[0]
    if not isinstance(labels, pd.PeriodIndex):
        return labels
    if labels.freqstr.endswith(("ms", "us", "ns")):
        return labels.to_timestamp()
    # pandas 2 would convert to nanoseconds, which reach back only to 1677.
    return pd.DatetimeIndex(labels.asfreq("s", "start").asi8.astype("M8[s]"), name=labels.name)


def month_numbers(labels: pd.Index) -> np.ndarray:
    return np.asarray(_stamps(labels).year, np.int64) * 12 + np.asarray(_stamps(labels).month)


def _months(labels: pd.Index) -> np.ndarray | None:
    """The number of each month, if the labels stand for months or for years."""
    months = month_numbers(labels)
    # Files that were joined may each have stamped their own way.
    jumps = abs(np.diff(np.asarray(_stamps(labels).day)[np.argsort(months)])) > SPREAD
    regular = 10 * jumps.sum() <= len(jumps)
    return months if regular and len(np.unique(months)) == len(months) else None


def are_monthly(labels: pd.Index) -> bool:
    return _months(labels) is not None


def in_years(labels: pd.Index, is_monthly: bool) -> np.ndarray:
    """Since 1970, in years of the calendar's mean length."""
    if is_monthly:
        return (month_numbers(labels) - 1) / 12 - 1970
    stamps = _stamps(labels)
    if hasattr(stamps, "date_type"):
        days = cftime.date2num(stamps.values, "days since 1970-01-01")
        return days / YEAR_LENGTHS.get(stamps.calendar, GREGORIAN_YEAR)
    return (
        stamps.tz_localize(None).to_numpy().astype("M8[s]").astype(float) / DAY
    ) / GREGORIAN_YEAR


def _days(labels: pd.Index) -> np.ndarray | None:
    """A number for each date, if the labels stand for whole days."""
    stamps = _stamps(labels)
    year, month, day, *clock = (
        np.asarray(getattr(stamps, part), np.int64)
        for part in ("year", "month", "day", "hour", "minute", "second", "microsecond")
    )
    return None if np.ptp(clock, axis=1).any() else (year * 12 + month) * 31 + day


def comparable(labels: dict[str, pd.Index]) -> dict[str, pd.Index]:
    """Keys that are equal where the labels mean the same.

    Files stamp a month's mean on its first, middle or last day, and a day's at midnight or noon.
    """
    dated = [name for name, each in labels.items() if are_dates(each)]
    if not dated:
        return _snapped(labels)
    if other := [name for name in labels if name not in dated]:
        raise ValueError(
            f"{dated[0]} is labelled by dates, but {other[0]} by values such as "
            f"{quoted(labels[other[0]][0])}. Give both the same kind of label."
        )
    _require_one_resolution(labels)
    zones = {str(getattr(each, "tz", None)) for each in labels.values()}
    if len(zones) > 1 and "None" not in zones and _are_instants(labels):
        return {name: _stamps(each).tz_convert("UTC") for name, each in labels.items()}
    for resolution in (_months, _days):
        keys = {name: resolution(each) for name, each in labels.items()}
        if all(key is not None for key in keys.values()):
            if len(zones) > 1:
                _require_one_clock(labels)
            return {name: pd.Index(np.asarray(key)) for name, key in keys.items()}
    if len(zones) > 1 or len({getattr(each, "date_type", None) for each in labels.values()}) > 1:
        raise ValueError(
            f"The times of {' and '.join(labels)} are in different calendars, or only some have a "
            "time zone. Convert them to one, with convert_calendar or tz_localize."
        )
    return {name: _stamps(each) for name, each in labels.items()}


def _are_instants(labels: dict[str, pd.Index]) -> bool:
    """As opposed to days or months, each stamped by the clock of its own zone."""
    if any(_days(each) is None for each in labels.values()):
        return True
    in_utc = {frozenset(_stamps(each).tz_convert("UTC").time) for each in labels.values()}
    return len(in_utc) == 1 and len({_stamps(each)[0].time() for each in labels.values()}) > 1


def _require_one_clock(labels: dict[str, pd.Index]) -> None:
    """A midnight that has been converted to another zone can fall on the day before."""
    hours = {name: _stamps(each)[0].hour for name, each in labels.items()}
    if max(hours.values()) - min(hours.values()) > 12:
        listed = ", and ".join(f"{name}'s at {hour} o'clock" for name, hour in hours.items())
        raise ValueError(
            f"The dates are in different time zones, with {listed}, so it is unclear which days "
            "belong together. Convert them to one zone, with tz_convert or tz_localize."
        )


def _snapped(labels: dict[str, pd.Index]) -> dict[str, pd.Index]:
    """Floats that differ from the first input's only by rounding become those."""
    first = next(iter(labels.values()))
    if len(first) < 2 or any(each.dtype.kind != "f" for each in labels.values()):
        return labels
    known = pd.Index(np.sort(np.asarray(first, float)))
    rounding = max(np.finfo(np.asarray(each).dtype).eps for each in labels.values())
    reach = min(max(rounding, 1e-11) * abs(known).max(), np.diff(known).min() / 4)

    def snapped(each: np.ndarray) -> pd.Index:
        near = known.get_indexer(each, method="nearest", tolerance=reach)
        return pd.Index(np.where(near < 0, each, known.to_numpy()[near]))

    return {name: snapped(np.asarray(each, float)) for name, each in labels.items()}


def _require_one_resolution(labels: dict[str, pd.Index]) -> None:
    """A month's mean is stamped with one of its days, but is not that day's value."""

    def resolution(each: pd.Index) -> str | None:
        if len(each) < 3:
            return None
        if (months := _months(each)) is not None:
            step = np.diff(np.sort(months)).min()
            return {1: "month", 12: "year"}.get(step, f"{step} months")
        if (step := np.median(np.diff(np.sort(_seconds(each))))) < 0.9 * DAY:
            return "part of a day"
        return "day" if step < 1.1 * DAY and _days(each) is not None else None

    if len(labels) > 1:
        found = {name: kind for name, each in labels.items() if (kind := resolution(each))}
        if len(set(found.values())) > 1:
            listed = ", and ".join(
                f"{name} has one for each {kind}" for name, kind in found.items()
            )
            raise ValueError(
                f"The samples differ in their step: {listed}. Resample or select them."
            )


class Step(NamedTuple):
    """The sampling interval."""

    size: float
    kind: str  # "month", "second", or for plain numbers "number"
    offset: int = 0  # The months by which y is off x's steps, as winter is off autumn.

    @classmethod
    def of(cls, labels: pd.Index, user: str) -> Step:
        """From sorted labels, some of which may be missing."""
        if ensembles.time_level(labels) is not None:
            labels = ensembles.times_of(labels).unique().sort_values()
        if len(labels) < 2:
            raise ValueError(f"{user} needs a series, but there is only one time.")
        if are_dates(labels) and (months := _months(labels)) is not None:
            kind, places = "month", months
        elif are_dates(labels) or isinstance(labels, pd.TimedeltaIndex):
            kind, places = "second", _seconds(labels)
        elif labels.dtype.kind in "iuf" and packed_dates(labels) is None:
            kind, places = "number", np.asarray(labels)
        elif labels.nlevels > 1:
            raise ValueError(
                f"{user} needs one level of the labels to hold the times, but they are like "
                f"{quoted(labels[0])}. Combine those that do, with pandas.to_datetime."
            )
        else:
            raise ValueError(
                f"{user} needs rows labelled by times or plain numbers, but the first is "
                f"{quoted(labels[0])}. Set such an index, with pandas.to_datetime for dates."
            )
        gaps = np.diff(places.astype(float))
        counts = np.round(gaps / np.quantile(gaps, 0.25, method="lower"))
        # Over the whole span, the rounding of single labels no longer matters.
        step = cls(float(gaps.sum() / counts.sum()), kind)
        if kind == "second" and are_dates(labels) and _days(labels) is not None:
            step = cls(float(DAY * round(step.size / DAY)), kind)  # Summer time changes nothing.
        off = (counts == 0) | (abs(gaps / step.size - counts) > 1 / 3)
        off |= abs(np.cumsum(gaps) / step.size - np.cumsum(counts)) > 1 / 3
        if off.any():
            first = off.argmax()
            raise ValueError(
                f"{user} needs even steps, but that from {quoted(labels[first])} to "
                f"{quoted(labels[first + 1])} does not fit the others. Resample the series."
            )
        return step

    @property
    def rate(self) -> tuple[float, str]:
        """How many steps there are in a unit of time, and that unit."""
        if self.kind == "month":
            return 12 / self.size, "year"
        if self.kind == "second" and self.size >= 3600:
            return DAY / self.size, "day"
        return 1 / self.size, "second" if self.kind == "second" else "unit time"

    def resembles(self, other: Step) -> bool:
        return self.kind == other.kind and abs(self.size / other.size - 1) < 0.01

    def places(self, labels: pd.Index) -> np.ndarray:
        """How many steps each label is from the first."""
        labels = ensembles.times_of(labels)
        if self.kind == "month":
            values = month_numbers(labels)
        else:
            values = _seconds(labels) if self.kind == "second" else np.asarray(labels)
        return np.round((values.astype(float) - float(values[0])) / self.size).astype(np.int64)

    def between(self, first: pd.Index, second: pd.Index) -> float | None:
        """The steps from the start of one index to another's. Only months may leave a part."""
        if self.kind == "month":
            return (month_numbers(second)[0] - month_numbers(first)[0]) / self.size
        if self.kind == "number":
            distance = float(second[0]) - float(first[0])
        elif type(a := _stamps(first)) is type(b := _stamps(second)) and a.dtype == b.dtype:
            distance = (b[0] - a[0]).total_seconds()
        else:
            return None
        steps = distance / self.size
        return round(steps) if abs(steps - round(steps)) < 0.05 else None

    def towards(self, x: pd.Index, y: pd.Index, lag: int) -> Step:
        """With the offset of these paired labels."""
        if self.kind != "month":
            return self
        first, second = (month_numbers(ensembles.times_of(each))[0] for each in (x, y))
        return self._replace(offset=int(second - first - lag * self.size))

    def shifted(self, labels: pd.Index, steps: int) -> pd.Index:
        if ensembles.time_level(labels) is not None:
            return ensembles.with_times(labels, self.shifted(ensembles.times_of(labels), steps))
        if self.kind == "number":
            shift = steps * self.size
            return labels + (int(shift) if shift.is_integer() else shift)
        stamps = _stamps(labels)
        if self.kind == "second" and self.size % DAY == 0 and getattr(stamps, "tz", None):
            moved = stamps + pd.DateOffset(days=steps * int(self.size // DAY))
        elif self.kind == "second":
            moved = stamps + datetime.timedelta(seconds=steps * self.size)
        else:
            ends = bool((np.asarray(stamps.day) == np.asarray(stamps.days_in_month)).all())
            months = steps * int(self.size) + self.offset
            moved = type(stamps)([_months_later(t, months, ends) for t in stamps])
        moved = moved.to_period(labels.freq) if isinstance(labels, pd.PeriodIndex) else moved
        return moved.rename(labels.name)


def elapsed(labels: pd.Index) -> np.ndarray | None:
    """The time from the first label, in any unit, if the labels say."""
    if are_dates(labels) and (months := _months(labels)) is not None:
        return months - months[0]
    if are_dates(labels) or isinstance(labels, pd.TimedeltaIndex):
        return _seconds(labels)
    return np.asarray(labels, float) - float(labels[0]) if labels.dtype.kind in "iuf" else None


def seasons(labels: pd.Index) -> list[tuple[np.ndarray, int]]:
    """For distinct times, their phase in each cycle that they cover, and its most harmonics."""
    if not are_dates(labels):
        is_year = labels.dtype.kind == "f" and YEARS[0] <= labels.min() <= labels.max() <= YEARS[1]
        is_year = is_year and np.ptp(labels) > 1 and (labels % 1).any()
        return [(np.asarray(labels, float) % 1, 6)] if is_year else []
    stamps, days = _stamps(labels), np.ptp(_seconds(labels)) / DAY
    if _months(labels) is not None:
        return [(np.asarray(stamps.month) / 12, 6)]
    hour = (np.asarray(stamps.hour) + np.asarray(stamps.minute) / 60) / 24
    day = (np.asarray(stamps.day) - 1 + hour) / np.asarray(stamps.days_in_month)
    year = (np.asarray(stamps.month) + day) / 12
    week = np.round(_seconds(labels) / DAY - hour + hour[0]) / 7
    cycles = [(year, 4, days > 300), (week, 3, days > 27), (hour, 6, days > 1.5)]
    return [(phase, harmonics) for phase, harmonics, is_covered in cycles if is_covered]


def _seconds(labels: pd.Index) -> np.ndarray:
    """From the first. A difference in nanoseconds has room for only 292 years."""
    stamps = _stamps(labels)
    if hasattr(stamps, "date_type"):
        return np.array([(each - stamps[0]).total_seconds() for each in stamps])
    ticks = np.timedelta64(1, "s") // np.timedelta64(1, stamps.unit)
    whole, part = np.divmod(stamps.asi8, ticks)
    return (whole - whole[0]) + (part - part[0]) / ticks


def _months_later(stamp: Any, months: int, at_end: bool) -> Any:
    year, month = divmod(stamp.year * 12 + stamp.month - 1 + months, 12)
    first = stamp.replace(year=year, month=month + 1, day=1)
    return first.replace(day=_days_in(first) if at_end else min(stamp.day, _days_in(first)))


def _days_in(stamp: Any) -> int:
    return stamp.days_in_month if isinstance(stamp, pd.Timestamp) else stamp.daysinmonth


def require_unbroken(labels: pd.Index, step: Step, user: str) -> None:
    for rows in ensembles.series_rows(labels).values():
        _require_unbroken(labels[rows], step, user)


def _require_unbroken(labels: pd.Index, step: Step, user: str) -> None:
    if (jumps := np.flatnonzero(np.diff(step.places(labels)) != 1)).size:
        raise ValueError(
            f"{user} needs every step, but some are missing in {jumps.size} "
            f"place{'s' * (jumps.size > 1)}, first between {quoted(labels[jumps[0]])} and "
            f"{quoted(labels[jumps[0] + 1])}. Fill them, or analyse an unbroken stretch."
        )
