"""Labels such as (member, time), which hold several series."""

from __future__ import annotations

import numpy as np

from jaxra._extras import pd
from jaxra._inference.dependence import numbered
from jaxra._labels.reading import times


def clock_and_members(labels: pd.Index) -> tuple[pd.Index | None, np.ndarray | None]:
    """The levels that are times, if any are, and the number of each sample's series."""
    levels = times.levels(labels)
    if spelled := times.spelled_dates(labels):
        clock, others = spelled[0], [levels[k] for k in spelled[1]]
    else:
        # Beside dates, a level such as "year" or "step" adds nothing or names a member.
        dated = [each for each in levels if times.are_dates(each)]
        chosen = dated[:1] or [each for each in levels if times.is_time(each)]
        if not chosen:
            return None, None
        clock = chosen[0] if len(chosen) == 1 else pd.MultiIndex.from_arrays(chosen)
        others = [each for each in levels if not any(each is k for k in chosen)]
        if dated and clock.is_unique:
            others = [each for each in others if not times.is_time(each)]
    return clock, members_of(others)


def members_of(levels: list[pd.Index]) -> np.ndarray | None:
    return numbered(np.column_stack([pd.factorize(each)[0] for each in levels])) if levels else None


def time_level(labels: pd.Index) -> int | None:
    """Which level has the times, if the others name members. Unless one says so, it is the last."""
    if labels.nlevels == 1 or times.spelled_dates(labels):
        return None
    clock, member = clock_and_members(labels)
    if clock is None:
        return labels.nlevels - 1
    if member is None or clock.nlevels > 1:
        return None
    return next(k for k, level in enumerate(times.levels(labels)) if level.equals(clock))


def times_of(labels: pd.Index) -> pd.Index:
    """Each sample's, without its member."""
    level = time_level(labels)
    return labels if level is None else times.level(labels, level)


def with_times(labels: pd.Index, stamps: pd.Index) -> pd.Index:
    if (level := time_level(labels)) is None:
        return stamps
    levels = [stamps if k == level else each for k, each in enumerate(times.levels(labels))]
    return pd.MultiIndex.from_arrays(levels, names=labels.names)


def series_rows(labels: pd.Index) -> dict[object, np.ndarray]:
    """Each member's rows by its name, in the order that they have."""
    if (level := time_level(labels)) is None:
        return {None: np.arange(len(labels))}
    others = [k for k in range(labels.nlevels) if k != level]
    others.sort(key=lambda k: str(labels.names[k]))  # Inputs may have them in different orders.
    numbers, names = pd.MultiIndex.from_arrays([*map(labels.get_level_values, others)]).factorize()
    return {name: np.flatnonzero(numbers == k) for k, name in enumerate(names)}
