"""Recognising labels that are times, however they were read."""

from __future__ import annotations

import re

import numpy as np

from jaxra._core.tables import TIME_NAME
from jaxra._extras import pd, xr
from jaxra._labels.names import plain, quoted, some

MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTHS.split(), 1) for length in (3, 4, 9)
}
PART_NAMES = {
    **dict.fromkeys(["year", "yr", "yyyy"], "year"),
    **dict.fromkeys(["month", "mon", "mo", "mm"], "month"),
    **dict.fromkeys(["day", "dy", "dd"], "day"),
    **dict.fromkeys(["hour", "hr", "hh"], "hour"),
}
YEARS = 1800, 2200  # Numbers with no name are years if they all lie between these.
OFFSET = r"(?<=:\d\d)(\.\d+)?(Z|[+-]\d\d:?\d\d)$"
ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].+)?)?")
YEAR = re.compile(r"(18|19|20|21)\d\d")
NUMBER = re.compile(r"-?\d+(\.\d*)?")
QUARTER = re.compile(r"\d{4}Q[1-4]")
DURATION = re.compile(r"\d+ days|(\d+ days )?\d\d?:\d\d:\d\d(\.\d+)?")
OTHER_DATE = re.compile(
    r"(\d{1,4}([/.-])\d\d?\2\d{1,4}|\d{4}/\d\d?|\d\d?/\d{4}"
    r"|(\d\d?[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ -][\d, ]{2,8})"
    r"( \d\d?:.+)?",
    re.IGNORECASE,
)


def are_dates(labels: pd.Index) -> bool:
    if isinstance(labels, pd.MultiIndex):
        return (found := spelled_dates(labels)) is not None and not found[1]
    return isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex) or hasattr(labels, "date_type")


def levels(labels: pd.Index) -> list[pd.Index]:
    return [level(labels, number) for number in range(labels.nlevels)]


def level(labels: pd.Index, number: int) -> pd.Index:
    """Within a MultiIndex, the dates of cftime's calendars are plain objects."""
    found = labels.get_level_values(number)
    is_calendar = found.dtype == object and len(found) and hasattr(found[0], "calendar")
    return xr.CFTimeIndex(found, name=found.name) if is_calendar and labels.nlevels > 1 else found


def spelled_dates(labels: pd.Index) -> tuple[pd.DatetimeIndex, list[int]] | None:
    """The dates of levels such as (year, month), and the numbers of any other levels."""
    if not isinstance(labels, pd.MultiIndex):
        return None
    parts, others = {}, []
    for number, (level, codes) in enumerate(zip(labels.levels, labels.codes, strict=True)):
        part = PART_NAMES.get(plain(level.name).removesuffix("s"))
        if (months := _month_numbers(level)) is not None:
            parts["month"] = months[codes]
        elif part and level.dtype.kind in "iuf" and not (level % 1).any():
            parts[part] = np.asarray(level, np.int64)[codes]
        else:
            others.append(number)
    if "year" not in parts or "month" not in parts or ("hour" in parts and "day" not in parts):
        return None
    months = ((parts["year"] - 1970) * 12 + parts["month"] - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (parts.get("day", np.int64(1)) - 1).astype("m8[D]")
    is_real = (abs(parts["year"] - 5000) < 5000) & (abs(parts["month"] - 6.5) < 6)
    if not (is_real & (days.astype("M8[M]") == months)).all():
        return None
    hours = parts.get("hour", np.int64(0)).astype("m8[h]")
    return pd.DatetimeIndex((days + hours).astype("M8[s]")), others


def _month_numbers(level: pd.Index) -> np.ndarray | None:
    """From 1, if the labels are the names of months."""
    numbers = [MONTH_NUMBERS.get(plain(name).removesuffix(".")) for name in level[:13]]
    return np.array(numbers) if len(level) <= 12 and all(numbers) else None


def is_time(level: pd.Index) -> bool:
    """Dates and durations are, and so are years, and anything under a name such as "month"."""
    by_type = are_dates(level) or isinstance(level, pd.TimedeltaIndex)
    if level.name is None and level.dtype.kind in "iuf" and len(level):
        return bool(YEARS[0] <= level.min() and level.max() <= YEARS[1])
    return by_type or level.inferred_type == "time" or bool(TIME_NAME.fullmatch(plain(level.name)))


def are_times(labels: pd.Index) -> bool:
    return any(map(is_time, levels(labels)))


def parsed(name: str, labels: pd.Index) -> pd.Index:
    """Times that were read as text, numbers or objects. Left so, they would pass for sites."""
    if isinstance(labels, pd.MultiIndex):
        labels = labels.remove_unused_levels()
        return labels.set_levels([parsed(name, level) for level in labels.levels])
    if isinstance(labels.dtype, pd.ArrowDtype):
        plainly = parsed(name, pd.Index(labels.tolist(), name=labels.name, tupleize_cols=False))
        return plainly if is_time(plainly) else labels
    if isinstance(labels, pd.CategoricalIndex) and is_time(parsed(name, labels.categories)):
        labels = labels.astype(labels.categories.dtype)
    if labels.inferred_type in ("date", "datetime") and not are_dates(labels):
        return pd.DatetimeIndex(labels)
    if labels.inferred_type in ("string", "mixed", "mixed-integer"):
        _require_no_strays(name, labels)
    if labels.inferred_type == "string":
        return _from_text(name, labels)
    dates = packed_dates(labels) if is_time(labels) else None
    return labels if dates is None else dates


def packed_dates(labels: pd.Index) -> pd.Index | None:
    """Those of numbers such as 199712 or 19971231."""
    for form, scale in [("%Y%m", 100), ("%Y%m%d", 10_000)]:
        if (
            labels.dtype.kind in "iuf"
            and 1500 * scale < labels.min() <= labels.max() < 2500 * scale
        ):
            dates = pd.to_datetime(
                labels.astype(np.int64).astype(str), format=form, errors="coerce"
            )
            return None if dates.hasnans or (labels % 1).any() else dates
    return None


def _require_no_strays(name: str, labels: pd.Index) -> None:
    """A row such as "Total" leaves a column of times as text, and is no sample."""
    numbers = [NUMBER] if is_time(labels) else [YEAR] if labels.name is None else []
    forms = [ISO_DATE, QUARTER, DURATION, OTHER_DATE, *numbers]
    are_timely = np.array([any(form.fullmatch(str(each)) for form in forms) for each in labels])
    if not are_timely.all() and are_timely.mean() > 2 / 3:
        raise ValueError(
            f"{name}'s labels are times, apart from {some(labels[~are_timely])}. Remove any rows "
            "of totals or notes. If the labels are not times, pass times=False."
        )


def _from_text(name: str, labels: pd.Index) -> pd.Index:
    def are(pattern: re.Pattern) -> bool:
        return all(pattern.fullmatch(label) for label in labels)

    if are(ISO_DATE):
        local = labels.str.replace(OFFSET, r"\1", regex=True)
        dates = pd.to_datetime(local, format="ISO8601", errors="coerce")
        if dates.hasnans:  # Codes such as 2019-17, for a year and a plot.
            return labels
        # A day is its local date, which in UTC may be the day before.
        are_days = len(np.unique(dates - dates.normalize())) == 1
        is_local = are_days or local.equals(labels)
        return dates if is_local else pd.to_datetime(labels, format="ISO8601", utc=True)
    if are(QUARTER):
        return pd.PeriodIndex(labels, freq="Q")
    if are(DURATION):
        return pd.to_timedelta(labels)
    if is_time(labels) and not (numbers := pd.to_numeric(labels, errors="coerce")).hasnans:
        return parsed(name, numbers)
    if are(OTHER_DATE):
        raise ValueError(
            f"{name}'s labels look like dates, such as {quoted(labels[0])}, but are text. Convert "
            "them with pandas.to_datetime and their format, or pass times=False."
        )
    return labels
