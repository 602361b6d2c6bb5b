"""Finding in the values what the labels do not say: serial dependence, and shared cycles."""

import numpy as np
from numpy.polynomial.legendre import legvander

from jaxra._inference.dependence import (
    basis_of,
    group_means,
    lag_one,
    numbered,
    residuals,
    standardized,
)

BEYOND_CHANCE = 2  # standard errors, for one column. Both blocks must pass it.
DIRECTIONS = 8  # The principal components in which a wide block's memory is sought.
HARMLESS = 0.04  # A product of lag-one correlations that widens a null distribution by 4 %.
MOST_RUNS = 500
PLAIN = 0.15  # That product for the blocks as they are, where no column is sorted.

MOST_LINES, MOST_COLUMNS = 6, 64
SHORTEST = 24  # times
PADDING = 8  # points of the periodogram to each Fourier frequency
REACH = 8  # Fourier frequencies on each side, whose median is the background
ABOVE = 10  # times the background. One column of noise reaches that once in 1,000 frequencies.
FEWEST_TURNS = 2.5  # What is slower counts as trend.


def are_serial(
    x: np.ndarray, y: np.ndarray, given: np.ndarray | None, member: np.ndarray, has_clock: bool
) -> bool:
    """Whether both blocks have a memory down each member's rows.

    A table that is sorted by a treatment or a response looks serial too, but each block's residuals
    on the other do not. One that `has_clock` among its columns is sorted for another reason.
    """
    follows = np.append(False, np.diff(member) == 0)
    if follows.sum() < 10:
        return False

    def within(table: np.ndarray) -> np.ndarray:
        return standardized(table - group_means(table, member)[member])

    def memory(table: np.ndarray, regressors: list[np.ndarray]) -> float:
        """The highest correlation among the residuals, if it is beyond chance."""
        basis = basis_of([table[:, :0], *regressors])
        left = table - basis @ (basis.conj().T @ table)
        left = left[:, np.linalg.norm(left, axis=0) > 1e-6 * np.linalg.norm(table, axis=0)]
        # Smooth regressors leave white noise with a negative correlation.
        df = follows.sum() - basis.shape[1]
        bias = (1 + lag_one(basis, follows).sum()) / max(df, 1)
        highest = lag_one(left, follows).max(initial=-1) + bias
        bound = BEYOND_CHANCE + np.log2(max(1, min(table.shape[1], 4 * DIRECTIONS))) / 4
        return highest if df > 5 and highest * df**0.5 > bound else 0

    def trends(table: np.ndarray) -> bool:
        line = within(np.arange(len(table))[:, None])
        errors = abs(line.T @ table).max(initial=0) * len(table) ** 0.5
        return bool(errors > BEYOND_CHANCE + 1 + np.log2(max(1, table.shape[1])) / 4)

    narrower = within(min(x, y, key=np.size))
    if not (memory(narrower, []) or trends(narrower)):  # The usual case, settled at least cost.
        return False
    totals = np.column_stack([x.sum(1), y.sum(1)])
    x, y, known = within(x), within(y), [] if given is None else [within(given)]
    is_serial, is_trending = memory(x, []) and memory(y, []), trends(x) and trends(y)
    if not (is_serial or is_trending):
        return False
    sortable = [x, y, *known], [x], [y], [standardized(totals)]
    if has_clock or not any(_sort_keys(tables, follows, True) for tables in sortable):
        # A shared trend or season leaves nothing in the residuals.
        plain = [memory(_leading(table, 1), []) for table in (x, y)]
        is_plain = min(plain) * follows.sum() ** 0.5 > BEYOND_CHANCE + 1
        if is_trending or (is_plain and plain[0] * plain[1] > PLAIN):
            return True
    few = min(DIRECTIONS, max(1, len(x) // 12))

    def own_memory(own: np.ndarray, other: np.ndarray) -> float:
        keys = _sort_keys([other, *known], follows) + _sort_keys([own], follows, True)
        return memory(_leading(own, DIRECTIONS), [_leading(other, few), *known, *keys])

    return own_memory(x, y) * own_memory(y, x) > HARMLESS


def _leading(table: np.ndarray, count: int) -> np.ndarray:
    if table.shape[1] <= count:
        return table
    if table.shape[1] < len(table):
        return table @ np.linalg.eigh(table.conj().T @ table)[1][:, -count:]
    return np.linalg.eigh(table @ table.conj().T)[1][:, -count:]


def _sort_keys(
    tables: list[np.ndarray], follows: np.ndarray, strictly: bool = False
) -> list[np.ndarray]:
    """Room for a smooth response to a sorted column, and any response to those in runs.

    `strictly`, runs count only if none recurs, so that a switch which goes on and off is a series.
    """
    table = np.hstack(tables).real
    steps, keys = np.diff(table, axis=0), []
    onward = steps[follows[1:]]
    if (is_sorted := (onward >= 0).all(0) | (onward <= 0).all(0)).any():
        keys.append(table[:, is_sorted][:, :DIRECTIONS])
        keys.append(legvander(np.linspace(-1, 1, len(table)), min(8, len(table) // 5)))
    stepwise = table[:, (steps != 0).mean(0) < 0.5]
    runs = np.append(0, np.cumsum(np.diff(stepwise, axis=0).any(1)))
    are_few = 0 < runs[-1] < min(len(table) / 2, MOST_RUNS)
    if are_few and not (strictly and numbered(stepwise).max() < runs[-1]):
        keys.append(np.eye(runs[-1] + 1)[runs])
    return keys


def shared_lines(x: np.ndarray, y: np.ndarray, time: np.ndarray) -> list[np.ndarray]:
    """A cosine and a sine over the distinct times, for each line in both periodograms."""
    steps = np.arange(time.max() + 1.0)
    if len(steps) < SHORTEST:
        return []
    blocks = [
        standardized(group_means(table[:, :: 1 + table.shape[1] // MOST_COLUMNS].real, time))
        for table in (x, y)
    ]
    waves: list[np.ndarray] = []
    for _ in range(MOST_LINES):
        known = [np.column_stack([steps, *waves])]
        powers = [_periodogram(residuals(block, known)) for block in blocks]
        height = np.minimum(*map(_over_background, powers))
        height[: int(FEWEST_TURNS * PADDING)] = 0
        if height.max() < ABOVE:
            break
        turns = _peak(powers[0] + powers[1], int(height.argmax())) / (PADDING * len(steps))
        waves = [*waves, np.cos(2 * np.pi * turns * steps), np.sin(2 * np.pi * turns * steps)]
    return waves


def _periodogram(table: np.ndarray) -> np.ndarray:
    return sum(
        (abs(np.fft.rfft(each, PADDING * len(each))) ** 2 for each in table.T),
        np.zeros(PADDING * len(table) // 2 + 1),
    )


def _over_background(power: np.ndarray) -> np.ndarray:
    coarse = np.pad(power[::PADDING], REACH, "reflect")
    medians = np.median(np.lib.stride_tricks.sliding_window_view(coarse, 2 * REACH + 1), axis=1)
    return power / (medians.repeat(PADDING)[: len(power)] + 1e-12)


def _peak(power: np.ndarray, near: int) -> float:
    """The vertex of the parabola through the highest points nearby."""
    start = max(1, near - PADDING)
    top = start + int(power[start : near + PADDING].argmax())
    before, at, after = np.append(power, power[-2])[top - 1 : top + 2]
    bend = before - 2 * at + after
    return top + (float(np.clip((before - after) / (2 * bend), -1, 1)) if bend < 0 else 0)
