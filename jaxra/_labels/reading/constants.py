"""Cells that are constant but for rounding, as anomalies of a cell under ice are.

Their own size no longer shows how large a number was rounded. But a field's cells share a unit.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

from jaxra._core.checks import RankWarning

NEGLIGIBLE = 1e-12  # of the field's spread: the rounding of means that are thousands of times that
SMALL = 1e-3  # The same in single precision, where real cells can be as quiet.
STEPS = 64  # Units in the last place by which the mean of a constant can be off.
MONTHS = 12


def are_rounding(
    values: np.ndarray, quantities: np.ndarray, place: Callable[[int], str]
) -> np.ndarray:
    """For each cell of (samples, cells) values. Cells of one of the `quantities` share a unit."""
    with np.errstate(all="ignore"):
        sizes = np.sqrt(np.einsum("ij,ij->j", values, values.conj()).real.astype(float))
        # No spread exceeds its size, so this settles the usual case in one pass.
        if not values[:, ~(_shares(quantities, sizes, sizes) > 2 * SMALL) | (sizes == 0)].any():
            return np.zeros(len(sizes), bool)
    changes = values - values[:1]  # A constant's are exactly zero, however large it is.
    shift = changes.mean(0)
    changes -= shift
    spreads = np.linalg.norm(changes, axis=0) / len(values) ** 0.5
    shares = _shares(quantities, np.hypot(spreads, abs(values[0] + shift)), spreads)
    found = (shares < SMALL) & (spreads > 0)
    found[found] = _are_few_units(values[:, found]) | _are_monthly(values[:, found])
    if len(unproven := np.flatnonzero(~found & (shares < NEGLIGIBLE) & (spreads > 0))):
        warnings.warn(
            f"{place(unproven[0])} is under {NEGLIGIBLE:g} of the "
            "field's spread. Such cells count as rounding error. If they have units of their own, "
            "make them separate variables of a Dataset.",
            RankWarning,
            stacklevel=8,
        )
    return found | (shares < NEGLIGIBLE)


def are_negligible(quantities: np.ndarray, sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The same from each cell's root mean square and standard deviation alone."""
    return _shares(quantities, sizes, spreads) < NEGLIGIBLE


def _shares(quantities: np.ndarray, sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The spreads set the scale, since a fill value can be the largest in size."""
    counts = np.bincount(quantities)[quantities]
    scales = np.sqrt(np.bincount(quantities, spreads**2 / counts))[quantities]
    return np.divide(sizes, scales, out=np.ones(len(sizes)), where=scales > 0)


def _are_few_units(cells: np.ndarray) -> np.ndarray:
    """A difference of nearly equal numbers is a few units in their last place.

    Counts are not, and nor are readings in eighths.
    """

    def are_multiples(unit: np.ndarray | float) -> np.ndarray:
        return (np.round(cells / unit) * unit == cells).all(0)

    largest = abs(cells).max(0, initial=0)
    unit = 2.0 ** np.ceil(np.log2(largest / STEPS))
    return (unit < 2**-7) & are_multiples(unit) & ~are_multiples(1 / 8)


def _are_monthly(cells: np.ndarray) -> np.ndarray:
    """The errors of monthly means recur each year, however they are then weighted or detrended."""
    if len(cells) < 3 * MONTHS:
        return np.zeros(cells.shape[1], bool)
    changes = cells[MONTHS:] - cells[:-MONTHS]
    within_years = abs(np.diff(cells, 2, axis=0)).max(0)
    return abs(changes - changes[0]).max(0) < SMALL * within_years
