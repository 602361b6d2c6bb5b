"""Working out how the samples depend on each other, from their labels and their values."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from jaxra._core.tables import TIME_NAME
from jaxra._extras import pd
from jaxra._inference import serial
from jaxra._inference.dependence import Dependence, numbered, share_within
from jaxra._inference.serial import shared_lines
from jaxra._labels.names import plain
from jaxra._labels.reading import steps, times
from jaxra._labels.reading.data import Data
from jaxra._labels.reading.ensembles import clock_and_members, members_of
from jaxra._labels.reading.rows import in_order

SPATIAL = re.compile(r"\b(MEM|PCNM)\d+$")
FEWEST_SPECIMENS, MOST_REPEATS = 8, 12
ALIKE = 0.25  # of the variance that x would have within groups of unrelated rows
SAME = 1e-12  # of a variance: what rounding leaves among equal values
SHORT = 36  # times. From here each harmonic needs 6 of them, and before that 12.
MOST_ROWS, RUN, MOST_COLUMNS = 5000, 50, 256  # that are looked at for serial dependence


def describe(data: Data, members: np.ndarray | None = None) -> Dependence:
    """`members` overrules the labels' own."""
    if not data.are_times:
        return Dependence(data.groups)
    clock, member = clock_and_members(data.x.labels)
    if clock is None or _is_text(clock):
        found = next(_serial_orders(data), None)
        if found is not None or clock is None:
            time, member = found or next(_orders(data))
            clock = pd.Index(time)
    distinct = clock.unique()
    distinct = distinct[in_order(distinct)]
    time = distinct.get_indexer(clock)
    elapsed = steps.elapsed(distinct)
    elapsed = np.arange(len(distinct)) if elapsed is None else elapsed
    waves = [
        wave(2 * np.pi * phase * k)
        for phase, most in _cycles(distinct)
        for k in range(1, 1 + min(most, len(distinct) // (12 if len(distinct) < SHORT else 6)))
        for wave in (np.cos, np.sin)
    ]
    if not (waves or times.are_dates(distinct) or data.y is None or data.fold_scatters):
        waves = shared_lines(data.x.values, data.y.values, time)
    cycles = np.round(np.reshape(waves, (len(waves), len(distinct))).T, 12)
    member = member if members is None else members
    if member is None and data.groups is not None and _are_interleaved(data.groups, time):
        member = data.groups
    return Dependence(
        data.groups,
        time,
        member if member is not None and member.any() else None,
        (2 * elapsed / (elapsed.max() or 1) - 1)[time],
        cycles[time][:, np.ptp(cycles, axis=0) > 0],
    )


def are_serial(data: Data) -> bool:
    """Whether the values show a series where the labels do not."""
    return next(_serial_orders(data), None) is not None


def is_inferred_series(data: Data) -> bool:
    return data.are_times and not times.are_times(data.x.labels) and are_serial(data)


def replicates(data: Data) -> np.ndarray | None:
    """Groups, if the rows come a few at a time with the same y and nearly the same x.

    They are repeated measurements of one specimen, which would predict each other.
    """
    if (
        data.y is None
        or data.fold_scatters
        or not 2 * FEWEST_SPECIMENS <= data.n_samples <= MOST_ROWS
    ):
        return None
    y = data.y.values.real
    if 3 * len(np.unique(y[:, 0])) > 2 * len(y):
        return None
    groups = numbered(y[:, :MOST_COLUMNS])
    sizes = np.bincount(groups)
    if len(sizes) < FEWEST_SPECIMENS or sizes.max() > MOST_REPEATS or 3 * len(sizes) > 2 * len(y):
        return None
    within = share_within(data.x.values[:, :: 1 + data.x.width // MOST_COLUMNS], groups)
    by_chance = (len(y) - len(sizes)) / (len(y) - 1)
    is_alike = np.isfinite(within).any() and np.nanmean(within) < ALIKE * by_chance
    return groups if is_alike else None


def require_own_responses(data: Data, dependence: Dependence) -> None:
    """Groups that share their y would train each other on the very values to be tested."""
    time, groups = dependence.time, data.groups
    assert time is not None
    assert groups is not None
    if share_within(groups[:, None], time)[0] > SAME:
        within = share_within(
            data.responses.values[:, :: 1 + data.responses.width // MOST_COLUMNS], time
        )
        if np.isfinite(within).any() and np.nanmax(within) < SAME:
            raise ValueError(
                "y is the same in all the groups at each time, so a group that is held out would "
                "still be trained on. Leave out groups=, and whole times are held out."
            )


def unordered_text(data: Data) -> str | None:
    """One of the labels, if they are times that neither they nor the values put in order."""
    clock = clock_and_members(data.x.labels)[0]
    for level in [] if clock is None else times.levels(clock):
        is_words = level.inferred_type == "string" and not level.str.contains(r"\d").all()
        if is_words and not are_serial(data):
            return level[0]
    return None


def _are_interleaved(groups: np.ndarray, time: np.ndarray) -> bool:
    """As plots that are visited in turn are, and the years of one series are not."""
    return bool(np.count_nonzero(np.diff(groups[np.argsort(time)])) > 2 * groups.max() + 2)


def _is_text(clock: pd.Index) -> bool:
    return any(level.inferred_type == "string" for level in times.levels(clock))


def _cycles(distinct: pd.Index) -> list[tuple[np.ndarray, int]]:
    """In labels such as (year, season), the last level goes round."""
    if distinct.nlevels == 1:
        return steps.seasons(distinct)
    last, places = pd.factorize(distinct.get_level_values(-1))
    return [(last / len(places), min(6, len(places) // 2))]


def _orders(data: Data) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """What each sample's time and member could be, if no label is known for a time."""
    labels, count = data.x.labels, len(data.order)
    levels = times.levels(labels)
    if len(levels) > 1:
        longest = max(levels[::-1], key=lambda level: level.nunique())
        distinct = longest.unique()
        time = distinct[in_order(distinct)].get_indexer(longest)
        yield time, members_of([each for each in levels if each is not longest])
    if data.groups is None:
        yield np.arange(count), None
    else:
        yield pd.Series(data.groups).groupby(data.groups).cumcount().to_numpy(), data.groups
    # Text need not sort as its times do, so the order that it came in may be theirs.
    if _is_text(labels) and data.groups is None and (np.diff(data.order) < 0).any():
        yield np.argsort(data.order), None


def _are_sites(data: Data) -> bool:
    """Spatial eigenvectors are smooth along any sorted coordinate, and are there to model that."""
    tables = (
        block.layout for block in (data.x, data.given) if block and block.layout.kind == "table"
    )
    names = (name for table in tables for name in table.terms[:MOST_COLUMNS].tolist())
    return any(isinstance(name, str) and SPATIAL.search(name) for name in names)


def _serial_orders(data: Data) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    if data.y is None or data.fold_scatters or _are_sites(data):
        return
    names = data.x.layout.names(np.arange(data.x.width)) if 1 < data.x.width < 100 else []
    has_clock = data.x.layout.kind == "table" and any(TIME_NAME.fullmatch(plain(k)) for k in names)
    for time, member in _orders(data):
        series = np.zeros_like(time) if member is None else member
        paths = [(np.lexsort((time, series)), series)]
        if member is not None and data.groups is None:  # Members may share what happens at a time.
            paths.append((np.lexsort((series, time)), np.zeros_like(time)))
        for rows, runs in paths:
            if len(rows) > MOST_ROWS:
                starts = np.linspace(0, len(rows) - RUN, MOST_ROWS // RUN).astype(int)
                rows = rows[(starts[:, None] + np.arange(RUN)).ravel()]
            x, y, given = (
                block and block.values[rows, :: 1 + block.width // MOST_COLUMNS]
                for block in data.blocks
            )
            if serial.are_serial(x, y, given, numbered(runs[rows]), has_clock):
                yield time, member
